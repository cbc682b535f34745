package eager_test

import (
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

func ExampleRemainder() {
	x := tensor.New(tensor.WithBacking([]int32{-7, 7}))
	_, err := eager.Remainder(x, 3, tensor.UseUnsafe())
	fmt.Println(x.Data(), err)
	_, err = eager.Remainder(x, 0, tensor.UseUnsafe())
	fmt.Println(x.Data(), errors.Is(err, ops.ErrZeroDivisor))
	// Output:
	// [2 1] <nil>
	// [2 1] true
}
