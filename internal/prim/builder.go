package prim

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/structure"
)

// Builder builds a Graph. It leaves out the work on empty values.
type Builder struct {
	Graph
	// StridedProducts says that the backend's matrix products take any views, and give the same bits for all.
	StridedProducts bool
	// TensorCores says that its products, convolutions, pools and attention take 16-bit floats, and images that have their
	// channels last.
	TensorCores bool
	// Supports reports whether the backend can run a call that CallOr is asked for.
	Supports func(*Call) bool
	// Constants are the inputs that a backend may keep in forms of its own. With any, images may have their channels last.
	Constants map[Buffer]bool
	// Precision is for products and convolutions of float32.
	Precision Precision
	// LastStage is the one after which the host does no work of its own.
	LastStage int

	stage int
	// outputStage has, for each buffer that is free to become an output, the stage that writes it.
	outputStage map[Buffer]int
	made        map[string][]View // by Once
	widened     map[Buffer]View   // the 16-bit floats that each buffer is a packed copy of
	originals   map[Buffer]View   // of Reshape's copies
}

// Begin starts the primitives of a node, or goes on with those of the last.
func (b *Builder) Begin(o Origin, stage int) {
	if b.stage = stage; len(b.Origins) == 0 || b.Origins[len(b.Origins)-1] != o {
		b.Origins = append(b.Origins, o)
	}
}

// Input adds an input of the current stage.
func (b *Builder) Input(s array.Spec, place Place) View {
	v := b.buffer(s)
	v.Immediate = place == Immediate
	b.Inputs = append(b.Inputs, Port{Buffer: v.Buffer, Stage: b.stage, Place: place})
	return v
}

// StridedInput adds an input on the host that has a's layout in every run.
func (b *Builder) StridedInput(a *array.Array) View {
	if a.Count() == 0 || a.Packed() {
		return b.Input(a.Spec, OnHost)
	}
	v := View{Spec: a.Spec}.with(a.Shape, a.Strides)
	v.Buffer = b.Input(array.Spec{Type: a.Type, Shape: []int{v.End()}}, AsItLies).Buffer
	return v
}

// Output makes v an output of the current stage, by a copy unless it is all of a buffer that is not a port yet.
func (b *Builder) Output(v View, place Place) {
	if stage, free := b.outputStage[v.Buffer]; !free || stage != b.stage || !b.Covers(v) {
		v = b.Copy(v)
	}
	delete(b.outputStage, v.Buffer)
	b.Buffers[v.Buffer] = v.Spec // the shape that the caller knows it by
	b.Outputs = append(b.Outputs, Port{Buffer: v.Buffer, Stage: b.stage, Place: place})
}

// Covers reports whether v is all of its buffer, packed.
func (g *Graph) Covers(v View) bool { return v.Packed() && v.Count() == g.Buffers[v.Buffer].Count() }

func (b *Builder) buffer(s array.Spec) View {
	b.Buffers = append(b.Buffers, s)
	return Whole(Buffer(len(b.Buffers)-1), s)
}

// New adds a buffer, which the current node must fill.
func (b *Builder) New(s array.Spec) View {
	v := b.buffer(s)
	if b.outputStage == nil {
		b.outputStage = map[Buffer]int{}
	}
	b.outputStage[v.Buffer] = b.stage
	return v
}

// NewInOrder is New for a buffer that has the axes in another order, outermost first.
func (b *Builder) NewInOrder(s array.Spec, order []int) View {
	stored := Whole(0, s).Permuted(order...)
	return b.New(stored.Spec).Permuted(Inverse(order)...)
}

func (b *Builder) emit(op Op) {
	if op.Writes()[0].Count() > 0 {
		b.Steps = append(b.Steps, Step{op, b.stage, []int{len(b.Origins) - 1}})
	}
}

// MapInto runs a program with one result on operands of dst's shape.
func (b *Builder) MapInto(dst View, p *expr.Program, in ...View) { b.emit(&Map{p, in, []View{dst}}) }

// CopyInto copies the elements of v, in row-major order and in dst's type.
func (b *Builder) CopyInto(dst, v View) {
	b.MapInto(dst, expr.Convert(v.Type, dst.Type), b.Reshape(v, dst.Shape))
}

// Number returns a scalar of a float type. It is not part of any program, so kernels do not depend on it.
func (b *Builder) Number(t dtype.Type, value float64) View {
	if t.Work() == dtype.Float32 {
		return b.number(dtype.Float32, uint64(math.Float32bits(float32(value))))
	}
	return b.number(dtype.Float64, math.Float64bits(value))
}

// Integer is Number for an int64.
func (b *Builder) Integer(value int64) View { return b.number(dtype.Int64, uint64(value)) }

func (b *Builder) number(t dtype.Type, bits uint64) View {
	return b.Once(func() []View {
		v := b.buffer(array.Spec{Type: t})
		v.Immediate, b.Numbers = true, append(b.Numbers, Number{v.Buffer, bits})
		return []View{v}
	}, "number", t, bits)[0]
}

// Map returns the results of a program on operands that broadcast to a shape. It converts those that have other types
// than the program's.
func (b *Builder) Map(p *expr.Program, shape []int, in ...View) []View {
	out := make([]View, len(p.Results))
	for i := range out {
		out[i] = b.New(array.Spec{Type: p.ResultType(i), Shape: shape})
	}
	b.MapAllInto(out, p, in...)
	return out
}

// MapAllInto is Map for results that have their places.
func (b *Builder) MapAllInto(out []View, p *expr.Program, in ...View) {
	m := &Map{Program: b.adapted(p, in), Out: out}
	for _, v := range in {
		m.In = append(m.In, v.Broadcast(out[0].Shape))
	}
	b.emit(m)
	if len(in) == 1 && in[0].Type.IsHalf() && m.In[0].Packed() && out[0].Type == dtype.Float32 && b.Covers(out[0]) && p.IsConversion() {
		if b.widened == nil {
			b.widened = map[Buffer]View{}
		}
		b.widened[out[0].Buffer] = m.In[0]
	}
}

// Unwidened returns the 16-bit floats that v is a copy of, or else v.
func (b *Builder) Unwidened(v View) View {
	if narrow, isCopy := b.widened[v.Buffer]; isCopy && b.Covers(v) {
		return b.Reshape(narrow, v.Shape)
	}
	return v
}

func (b *Builder) adapted(p *expr.Program, in []View) *expr.Program {
	if p = p.Expanded(); !slices.EqualFunc(in, p.Inputs, func(v View, t dtype.Type) bool { return v.Type == t }) {
		types := make([]dtype.Type, len(in))
		for i, v := range in {
			types[i] = v.Type
		}
		p = p.Taking(types)
	}
	if b.Precision == MixedBF16 {
		return p.Approximated()
	}
	return p
}

// Apply is Map for one result, which need not be packed: images keep their channels last where a backend likes that.
func (b *Builder) Apply(p *expr.Program, shape []int, in ...View) View {
	if len(shape) == 4 && slices.ContainsFunc(in, b.KeepsChannelsLast) {
		return b.ApplyInOrder(p, shape, ChannelsLast, in...)
	}
	return b.Map(p, shape, in...)[0]
}

// KeepsChannelsLast reports whether v has its channels last, and what is computed from it should too.
func (b *Builder) KeepsChannelsLast(v View) bool {
	return (b.TensorCores || len(b.Constants) > 0) && v.ChannelsLast()
}

// ApplyInOrder is Map for one result that has its axes in some order in memory.
func (b *Builder) ApplyInOrder(p *expr.Program, shape, order []int, in ...View) View {
	permuted := make([]View, len(in))
	for i, v := range in {
		permuted[i] = v.Broadcast(shape).Permuted(order...)
	}
	return b.Map(p, permuted[0].Shape, permuted...)[0].Permuted(Inverse(order)...)
}

// Formula is Apply for the result of f, which uses all its operands. They broadcast to the first one's shape, and are
// computed in its working type.
func (b *Builder) Formula(f func(x []expr.Value) expr.Value, in ...View) View {
	p, _ := expr.Formula(in[0].Type.Work(), len(in), func(x []expr.Value) []expr.Value { return []expr.Value{f(x)} })
	return b.Apply(p, in[0].Shape, in...)
}

// Zeros returns a new buffer of zeros.
func (b *Builder) Zeros(s array.Spec) View { return b.Map(expr.Zero(s.Type), s.Shape)[0] }

// Copy returns a packed copy.
func (b *Builder) Copy(v View) View { return b.Map(expr.Convert(v.Type, v.Type), v.Shape, v)[0] }

// Pack returns v if it is contiguous and as aligned as a buffer, and otherwise a copy.
func (b *Builder) Pack(v View) View {
	if v.Contiguous() && v.Aligned() {
		return v
	}
	return b.Once(func() []View { return []View{b.Copy(v)} }, "pack", v)[0]
}

// Once returns what an earlier call with an equal key has made, or calls f. So a gradient can ask for values
// that its op has computed on the way.
func (b *Builder) Once(f func() []View, key ...any) []View {
	text := string(structure.Append(make([]byte, 0, 256), key))
	if b.made[text] == nil {
		views := f()
		if b.made == nil {
			b.made = map[string][]View{}
		}
		b.made[text] = views
		for _, v := range views {
			if b.stage < b.LastStage { // a built-in op may overwrite an output
				delete(b.outputStage, v.Buffer)
			}
		}
	}
	return b.made[text]
}

// Convert returns v's elements in another type.
func (b *Builder) Convert(v View, to dtype.Type) View {
	if v.Type == to {
		return v
	}
	return b.Apply(expr.Conversion(v.Type, to), v.Shape, v)
}

// Widen returns 16-bit floats in float32, and any other view as it is.
func (b *Builder) Widen(v View) View {
	if v.Type.IsHalf() {
		return b.Convert(v, dtype.Float32)
	}
	return v
}

// Stored returns v's elements in some type, densely, with the axes in some order. It makes each such copy only once.
func (b *Builder) Stored(v View, t dtype.Type, order []int) View {
	if v.Type == t && v.Permuted(order...).Contiguous() && v.Aligned() {
		return v
	}
	return b.Once(func() []View { return []View{b.ApplyInOrder(expr.Convert(v.Type, t), v.Shape, order, v)} }, "stored", v, t, order)[0]
}

// Unmerged is Reshape, but goes back to a view that Reshape has had to copy, if that can have the shape.
func (b *Builder) Unmerged(v View, shape []int) View {
	if original, ok := b.Original(v).Reshaped(shape); ok {
		return original
	}
	return b.Reshape(v, shape)
}

// Reshape returns v's elements in row-major order in another shape. It copies them only if it must.
func (b *Builder) Reshape(v View, shape []int) View {
	if reshaped, ok := v.Reshaped(shape); ok {
		return reshaped
	}
	copied := b.Copy(v).Buffer
	if b.originals == nil {
		b.originals = map[Buffer]View{}
	}
	b.originals[copied] = v
	return Whole(copied, array.Spec{Type: v.Type, Shape: shape})
}

// Original returns the view that Reshape has had to copy for v, or else v. Its elements are the same, in row-major order.
func (b *Builder) Original(v View) View {
	if original, copied := b.originals[v.Buffer]; copied && b.Covers(v) {
		return original
	}
	return v
}
