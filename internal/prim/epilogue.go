package prim

import "slices"

// Epilogue is a Map that runs as part of a product or a convolution.
type Epilogue struct {
	// Then, if set, has the shape of that one's result, and the result among its operands.
	Then *Map
	// Transient means that only Then needs the result, which therefore has no memory.
	Transient bool
}

// WithEpilogue is an Op that can have one.
type WithEpilogue interface {
	Op
	// Result returns what the op itself gives, and its epilogue.
	Result() (View, Epilogue)
	// With returns a copy that has another.
	With(Epilogue) Op
}

func (e *Epilogue) reads(own []View, result View) []View {
	if e.Then == nil {
		return own
	}
	return slices.DeleteFunc(slices.Concat(own, e.Then.In), result.Equal)
}

func (e *Epilogue) writes(own []View) []View {
	switch {
	case e.Then == nil:
		return own
	case e.Transient:
		return e.Then.Out
	}
	return slices.Concat(own, e.Then.Out)
}

func (e *Epilogue) work() string {
	if e.Then == nil {
		return ""
	}
	return " then " + e.Then.Program.Summary()
}

func (e *Epilogue) text() string {
	if e.Then == nil {
		return ""
	}
	return " then " + e.Then.String()
}

// Result implements WithEpilogue.
func (m *MatMul) Result() (View, Epilogue) { return m.Out, m.Epilogue }

// With implements WithEpilogue.
func (m *MatMul) With(e Epilogue) Op {
	c := *m
	c.Epilogue = e
	return &c
}
