package graph

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

func says(t *testing.T, err, kind error, text string) {
	t.Helper()
	if fails(t, err, kind); !strings.Contains(err.Error(), text) {
		t.Errorf("error %q does not say %q", err, text)
	}
}

func masked() *tensor.Dense {
	return tensor.New(tensor.WithShape(2), tensor.WithBacking([]float64{1, 2}, []bool{true, false}))
}

func TestBadEagerInput(t *testing.T) {
	out := f64(7, 7)
	for _, c := range []struct {
		operand any
		kind    error
		text    string
	}{
		{nil, ops.ErrArgument, "nil"},
		{(*tensor.Dense)(nil), ops.ErrArgument, "nil"},
		{(*G.F64)(nil), ops.ErrArgument, "nil"},
		{new(tensor.Dense), ops.ErrDtype, "not set"},
		{"2", ops.ErrDtype, "string"},
		{[]float64{1, 2}, ops.ErrDtype, "[]float64"},
		{dense([]complex64{1, 2}), ops.ErrDtype, "complex64"},
		{uint16(1), ops.ErrDtype, "uint16"},
		{masked(), ops.ErrArgument, "masked"},
		{tensor.CSRFromCoord(tensor.Shape{2, 2}, []int{0}, []int{1}, []float64{1}), ops.ErrArgument, "sparse"},
		{uniform(1, 0, 1, 2, 3), ops.ErrShape, "eager.Div: shapes (2, 3) and (2) do not broadcast"},
		{dense([]float64{1}, 1, 1, 1, 1, 1, 1, 1, 1, 1), ops.ErrShape, "rank 9"},
		{uniform(1, 0, 1, 2, 2), ops.ErrShape, "does not fit"},
	} {
		_, err := eager.Div(c.operand, f64(1, 2), tensor.WithReuse(out))
		says(t, err, c.kind, c.text)
	}
	for _, opt := range []tensor.FuncOpt{nil, tensor.WithIncr(out), tensor.UseUnsafe(), tensor.WithReuse(masked())} {
		_, err := eager.Div(1.0, out, opt)
		fails(t, err, ops.ErrArgument)
	}
	_, err := eager.DivMode(out, 2, 7, tensor.UseUnsafe())
	says(t, err, ops.ErrArgument, "rounding mode 7")
	_, err = eager.ZerosLike(nil)
	fails(t, err, ops.ErrArgument)
	_, err = ops.Convert(out, tensor.Int8)
	fails(t, err, ops.ErrDtype)
	equal(t, out, 7, 7)

	_, err = eager.Div(uniform(1, 0, 1, 1<<21, 1), uniform(1, 0, 1, 1<<21))
	fails(t, err, ops.ErrOutOfMemory)
}

func TestBadNodesChangeNothing(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, f64(1, 2))
	declared := func(name string, dt tensor.Dtype, shape ...int) *G.Node {
		return G.NewTensor(g, dt, len(shape), G.WithShape(shape...), G.WithName(name))
	}
	var into G.Value
	cases := []struct {
		node *G.Node
		kind error
		text string
	}{
		{nil, ops.ErrArgument, "nil"},
		{new(G.Node), ops.ErrArgument, "no value"},
		{G.Read(x, &into), ops.ErrArgument, "no value"},
		{variable(G.NewGraph(), f64(1, 2)), ops.ErrArgument, "different graphs"},
		{G.NewVector(g, tensor.Float64, G.WithName("shapeless")), ops.ErrShape, "no shape"},
		{declared("complex", tensor.Complex128, 2), ops.ErrDtype, "complex128"},
		{declared("wide", tensor.Float64, 2, 3), ops.ErrShape, "ops.Div: shapes (2, 3) and (2) do not broadcast"},
		{declared("huge", tensor.Float64, 1<<40, 1<<40, 2), ops.ErrShape, "overflows"},
		{declared("negative", tensor.Float64, -1, 2), ops.ErrShape, "negative"},
		{declared("deep", tensor.Float64, 1, 1, 1, 1, 1, 1, 1, 1, 2), ops.ErrShape, "rank 9"},
		{G.NewConstant(masked()), ops.ErrArgument, "masked"},
		{ops.Scalar(g, "two"), ops.ErrDtype, "ops.Scalar"},
		{ops.Scalar(g, f64(1, 2)), ops.ErrShape, "not a scalar"},
		{ops.Scalar(nil, 2), ops.ErrArgument, "graph is nil"},
	}
	before := len(g.AllNodes())
	for _, c := range cases {
		_, err := ops.Div(c.node, x)
		says(t, err, c.kind, c.text)
	}
	_, err := ops.DivInPlace(G.NewConstant(f64(1, 2)), x)
	says(t, err, ops.ErrArgument, "constant")
	_, err = ops.Div(G.NewConstant(1.0), G.NewConstant(2.0))
	says(t, err, ops.ErrArgument, "no operand is in a graph")
	_, err = ops.DivMode(x, x, -1)
	says(t, err, ops.ErrArgument, "rounding mode")
	_, err = ops.ZerosLike(x, ops.ZerosDtype(tensor.String))
	says(t, err, ops.ErrDtype, "string")
	_, err = ops.ZerosLike(x, nil)
	fails(t, err, ops.ErrArgument)
	if len(g.AllNodes()) != before {
		t.Errorf("the graph grew from %d to %d nodes", before, len(g.AllNodes()))
	}
}

func TestBadValuesFailTheRunAndTheNextOneWorks(t *testing.T) {
	g := G.NewGraph()
	x := G.NewVector(g, tensor.Int32, G.WithShape(2), G.WithName("x"))
	n := must(ops.FloorDiv(ops.Scalar(g, 12), x))
	rerun := machine(t, g)
	if err := rerun(); err == nil || !strings.Contains(err.Error(), "No value bound") {
		t.Errorf("an unbound variable gave %v", err)
	}
	shrunk := dense([]int32{1, 2})
	for _, c := range []struct {
		value any
		kind  error
		text  string
	}{
		{int32(1), ops.ErrShape, "declared as int32 (2)"}, // G.Let does not check a Go number
		{1.5, ops.ErrDtype, "float64"},
		{tensor.New(tensor.WithShape(2), tensor.WithBacking([]int32{1, 2}, []bool{true, false})), ops.ErrArgument, "masked"},
		{shrunk, ops.ErrShape, "needs 8 bytes"},
		{dense([]int32{3, 0}), ops.ErrZeroDivisor, "ops.FloorDiv"},
	} {
		ok(t, G.Let(x, c.value))
		shrunk.Raw = shrunk.Raw[:4]
		says(t, rerun(), c.kind, c.text)
		ok(t, G.Let(x, dense([]int32{3, -5})))
		ok(t, rerun())
		equal(t, n.Value(), 4, -3)
	}
}

func TestBadDefinitions(t *testing.T) {
	x := ops.Arg(0)
	long := x
	for range 300 {
		long = long.Add(x)
	}
	for text, body := range map[string]ops.Expr{
		"empty": {}, "no op named": ops.Call("cosine", x), "takes 2": ops.Call("add", x), "argument 0": ops.Arg(1),
		"index -1": ops.Arg(-1), "does not use": ops.Const(1), "steps": long,
	} {
		_, err := ops.Define("f", body)
		says(t, err, ops.ErrArgument, text)
	}
	f := get(ops.Define("f", x.Add(x)))
	_, err := f.Apply()
	says(t, err, ops.ErrArgument, "got 0 operands")
	_, err = (*ops.Func)(nil).Apply(nil)
	fails(t, err, ops.ErrArgument)
	for _, pattern := range []ops.Expr{{}, x, x.Add(ops.Arg(1)), ops.Call("hypot", x, x)} {
		fails(t, ops.Register(pattern, f), ops.ErrArgument)
	}
	fails(t, ops.Register(x.Add(x), nil), ops.ErrArgument)
}

func TestAFailedRewriteLeavesTheGraphAsItWas(t *testing.T) {
	for _, rewrite := range rewriters {
		g := G.NewGraph()
		n := must(G.Neg(must(ops.Div(variable(g, f64(2, 4)), ops.Scalar(g, 2)))))
		op := n.Op()
		for _, opt := range []ops.Option{nil, ops.Skip("cosine"), ops.Keep(nil), ops.Keep(variable(G.NewGraph(), f64(1)))} {
			_, err := rewrite(g, opt)
			fails(t, err, ops.ErrArgument)
		}
		for _, bad := range []*G.ExprGraph{nil, g.SubgraphRoots(n)} {
			_, err := rewrite(bad)
			fails(t, err, ops.ErrArgument)
		}
		if n.Op() != op {
			t.Error("the node has another op")
		}
		run(t, g)
		equal(t, n.Value(), -1, -2)
	}
}

func TestAMistypedInstructionSetIsAnError(t *testing.T) {
	if os.Getenv("GORGEMS_ISA") != "avx-2" {
		rerunWith(t, "GORGEMS_ISA=avx-2")
		return
	}
	g := G.NewGraph()
	_, fromEager := eager.Div(f64(1), f64(2))
	_, fromNode := ops.Div(variable(g, f64(1)), variable(g, f64(2)))
	_, fromFuse := ops.Fuse(g)
	for _, err := range []error{fromEager, fromNode, fromFuse} {
		says(t, err, ops.ErrArgument, `GORGEMS_ISA is "avx-2", but must be one of portable, avx2`)
	}
}

// rerunWith runs the test again in a process of its own, with one more environment variable, and returns its output.
func rerunWith(t *testing.T, setting string) string {
	child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
	child.Env = append(os.Environ(), setting)
	out, err := child.CombinedOutput()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("skipped: an emulated test cannot start itself")
	} else if err != nil {
		t.Errorf("%v: %s", err, out)
	}
	return string(out)
}

func TestThreadedOpsEndUnderSynctest(t *testing.T) {
	if G.CUDA {
		t.Skip("skipped: the CUDA machine's goroutines outlive any bubble")
	}
	x := uniform(1, 1, 2, 512, 512)
	want := floats(get(eager.Hypot(x, x))) // which leaves helpers running outside the bubble
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			equal(t, get(eager.Hypot(x, x)), want...)
			synctest.Wait()
			g := G.NewGraph()
			n := must(G.Mul(variable(g, x), variable(g, x)))
			get(ops.Fuse(g))
			run(t, g)
			time.Sleep(time.Hour)
			if n.Value() == nil {
				t.Error("the product has no value")
			}
		})
	}
}
