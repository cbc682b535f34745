package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// Each number of points is a shape, which the function compiles once. It keeps 512 of those.
const (
	mostPoints = 256
	mostBytes  = 64 << 10
	farthest   = 1e6
)

var errTooMany = fmt.Errorf("a request can have up to %d points, in %d bytes", mostPoints, mostBytes)

type answer struct {
	// Inside has, for each point, the probability that it is in the unit circle.
	Inside []float32 `json:"inside"`
}

func routes(predict *ops.Function) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /inside", func(w http.ResponseWriter, r *http.Request) {
		points, err := readPoints(http.MaxBytesReader(w, r.Body, mostBytes))
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		outputs, err := predict.Run(r.Context(), points)
		if err != nil {
			log.Print(err)
			http.Error(w, "the model has failed", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer{outputs[0].(*tensor.Dense).Float32s()}) // it fails only once the client has gone
	})
	return mux
}

func statusOf(err error) int {
	if errors.Is(err, errTooMany) {
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusBadRequest
}

// readPoints returns a matrix of (points, 2).
func readPoints(body io.Reader) (tensor.Tensor, error) {
	var request struct{ Points [][]*float32 } // a null must not pass for 0
	text, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(text, &request)
	}
	switch _, tooLong := errors.AsType[*http.MaxBytesError](err); {
	case tooLong || len(request.Points) > mostPoints:
		return nil, errTooMany
	case err != nil:
		return nil, err
	case len(request.Points) == 0:
		return nil, errors.New(`the request needs some points, as in {"points": [[0, 0.5], [1, 1]]}`)
	}
	var numbers []float32
	for i, p := range request.Points {
		if len(p) != 2 || p[0] == nil || p[1] == nil || math.Hypot(float64(*p[0]), float64(*p[1])) > farthest {
			return nil, fmt.Errorf("point %d is not two numbers within %g of the origin", i, farthest)
		}
		numbers = append(numbers, *p[0], *p[1])
	}
	return tensor.New(tensor.WithShape(len(request.Points), 2), tensor.WithBacking(numbers)), nil
}
