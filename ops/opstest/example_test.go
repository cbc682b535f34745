package opstest_test

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/ops/opstest"
)

func TestMyModel(t *testing.T) {
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		x := G.NewMatrix(g, G.Float32, G.WithShape(8, 4), G.WithName("x"), G.WithInit(G.Gaussian(0, 1)))
		w := G.NewMatrix(g, G.Float32, G.WithShape(4, 2), G.WithName("w"), G.WithInit(G.GlorotN(1)))
		cost := G.Must(G.Mean(G.Must(G.Sigmoid(G.Must(G.Mul(x, w))))))
		_, err := G.Grad(cost, w)
		return G.Nodes{cost}, err
	})
}
