// Command mlp trains a classifier twice: with stock Gorgonia, and with gorgems' two added lines.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

const batch, features, classes, steps = 256, 784, 10, 20

func main() {
	fmt.Println(train(false))
	fmt.Println(train(true))
}

func train(fast bool) string {
	g, random := G.NewGraph(), rand.New(rand.NewPCG(1, 2))
	x := G.NewMatrix(g, G.Float32, G.WithShape(batch, features), G.WithName("x"))
	y := G.NewMatrix(g, G.Float32, G.WithShape(batch, classes), G.WithName("y"))
	logits, weights := layers(x, random, 1024, 512, classes)
	cost := G.Must(G.Neg(G.Must(G.Mean(G.Must(G.Sum(G.Must(G.HadamardProd(y, G.Must(G.LogSoftMax(logits)))), 1))))))
	_, err := G.Grad(cost, weights...)
	check(err)
	var loss G.Value
	G.Read(cost, &loss)

	var solver G.Solver = G.NewAdamSolver()
	if fast {
		_, err = ops.Fuse(g)
		solver = ops.FuseSolver(solver)
	}
	check(err)

	vm := G.NewTapeMachine(g, G.BindDualValues(weights...))
	defer vm.Close()
	line, spent := map[bool]string{false: "stock   loss", true: "gorgems loss"}[fast], time.Duration(0)
	for step := range steps {
		inputs, labels := sample(random)
		start := time.Now()
		check(G.Let(x, inputs))
		check(G.Let(y, labels))
		check(vm.RunAll())
		check(solver.Step(G.NodesToValueGrads(weights)))
		vm.Reset()
		if spent += time.Since(start); step%5 == 0 {
			line += fmt.Sprintf(" %.3f", loss.Data())
		}
	}
	return fmt.Sprintf("%s, %.0f ms a step", line, 1e3*spent.Seconds()/steps)
}

// layers applies linear layers of the given widths, with rectifiers between them.
func layers(x *G.Node, random *rand.Rand, widths ...int) (_ *G.Node, weights G.Nodes) {
	for i, width := range widths {
		if i > 0 {
			x = G.Must(G.Rectify(x))
		}
		in := x.Shape()[1]
		w := G.NodeFromAny(x.Graph(), noise(random, in, width, 1/math.Sqrt(float64(in))), G.WithName(fmt.Sprint("w", i)))
		b := G.NodeFromAny(x.Graph(), noise(random, 1, width, 0), G.WithName(fmt.Sprint("b", i)))
		x, weights = G.Must(G.BroadcastAdd(G.Must(G.Mul(x, w)), b, nil, []byte{0})), append(weights, w, b)
	}
	return x, weights
}

// sample makes up a batch: noise, in which every tenth feature from the class's number on is a little larger.
func sample(random *rand.Rand) (inputs, labels *tensor.Dense) {
	inputs, labels = noise(random, batch, features, 1), noise(random, batch, classes, 0)
	for row := range batch {
		class := random.IntN(classes)
		labels.Float32s()[row*classes+class] = 1
		for i := class; i < features; i += classes {
			inputs.Float32s()[row*features+i] += 0.4
		}
	}
	return inputs, labels
}

func noise(random *rand.Rand, rows, cols int, deviation float64) *tensor.Dense {
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(deviation * random.NormFloat64())
	}
	return tensor.New(tensor.WithShape(rows, cols), tensor.WithBacking(values))
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
