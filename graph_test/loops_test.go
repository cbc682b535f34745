package graph

import (
	"cmp"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
)

// nd is a float64 tensor for plain loops, which say what each op means.
type nd struct {
	shape  []int
	values []float64
}

// at is 0 outside the tensor.
func (a nd) at(index ...int) float64 {
	flat := 0
	for axis, i := range index {
		if flat = flat*a.shape[axis] + i; i < 0 || i >= a.shape[axis] {
			return 0
		}
	}
	return a.values[flat]
}

func tabulate(shape []int, f func(i []int) float64) nd {
	a, index := nd{shape, make([]float64, array.Count(shape))}, make([]int, len(shape))
	for flat := range a.values {
		for axis, rest := len(shape)-1, flat; axis >= 0; axis-- {
			index[axis], rest = rest%shape[axis], rest/shape[axis]
		}
		a.values[flat] = f(slices.Clone(index))
	}
	return a
}

func (a nd) each(f func(float64) float64) nd {
	return tabulate(a.shape, func(i []int) float64 { return f(a.at(i...)) })
}

// line returns the elements whose indices agree with i, other than along some axes.
func (a nd) line(i []int, along ...int) []float64 {
	return tabulate(sizesOf(a.shape, along), func(j []int) float64 {
		index := slices.Clone(i)
		for k, axis := range along {
			index[axis] = j[k]
		}
		return a.at(index...)
	}).values
}

func sizesOf(shape, axes []int) (sizes []int) {
	for _, axis := range axes {
		sizes = append(sizes, shape[axis])
	}
	return sizes
}

func (a nd) reduction(f func([]float64) float64, along ...int) nd {
	shape := slices.Clone(a.shape)
	for _, axis := range along {
		shape[axis] = 1
	}
	return tabulate(shape, func(i []int) float64 { return f(a.line(i, along...)) })
}

// within gives f each element and its line.
func (a nd) within(f func(x float64, line []float64) float64, along ...int) nd {
	return tabulate(a.shape, func(i []int) float64 { return f(a.at(i...), a.line(i, along...)) })
}

func total(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func average(values []float64) float64 { return total(values) / float64(len(values)) }

func variance(values []float64) float64 {
	mean := average(values)
	return average(nd{[]int{len(values)}, values}.each(func(x float64) float64 { return (x - mean) * (x - mean) }).values)
}

func logSumExp(values []float64) float64 {
	return math.Log(total(nd{[]int{len(values)}, values}.each(math.Exp).values))
}

func standardised(x float64, line []float64) float64 {
	return (x - average(line)) / math.Sqrt(variance(line)+1e-3)
}

func sparsemax(x float64, line []float64) float64 {
	threshold, sum := 0.0, 0.0
	for k, v := range slices.SortedFunc(slices.Values(line), func(a, b float64) int { return -cmp.Compare(a, b) }) {
		if sum += v; 1+float64(k+1)*v > sum {
			threshold = (sum - 1) / float64(k+1)
		}
	}
	return max(x-threshold, 0)
}

// window has the height's number and then the width's in each field.
type window struct{ kernel, pad, stride, dilation []int }

func (w window) positions(images nd, axis int) int {
	return (images.shape[2+axis]+2*w.pad[axis]-(w.kernel[axis]-1)*w.dilation[axis]-1)/w.stride[axis] + 1
}

func (w window) under(images nd, image, channel, y, x, ky, kx int) float64 {
	return images.at(image, channel, y*w.stride[0]+ky*w.dilation[0]-w.pad[0], x*w.stride[1]+kx*w.dilation[1]-w.pad[1])
}

func (w window) convolve(x ...nd) nd {
	return tabulate([]int{x[0].shape[0], x[1].shape[0], w.positions(x[0], 0), w.positions(x[0], 1)}, func(i []int) (sum float64) {
		for c := range x[0].shape[1] {
			for tap := range w.kernel[0] * w.kernel[1] {
				ky, kx := tap/w.kernel[1], tap%w.kernel[1]
				sum += w.under(x[0], i[0], c, i[2], i[3], ky, kx) * x[1].at(i[1], c, ky, kx)
			}
		}
		return sum
	})
}

// pool takes the padding as zeros.
func (w window) pool(images nd, f func([]float64) float64) nd {
	return tabulate([]int{images.shape[0], images.shape[1], w.positions(images, 0), w.positions(images, 1)}, func(i []int) float64 {
		return f(tabulate(w.kernel, func(k []int) float64 { return w.under(images, i[0], i[1], i[2], i[3], k[0], k[1]) }).values)
	})
}

// contract is a tensordot.
func contract(a, b nd, aAxes, bAxes []int) nd {
	free := func(x nd, summed []int) (axes []int) {
		for axis := range x.shape {
			if !slices.Contains(summed, axis) {
				axes = append(axes, axis)
			}
		}
		return axes
	}
	aFree, bFree := free(a, aAxes), free(b, bAxes)
	return tabulate(slices.Concat(sizesOf(a.shape, aFree), sizesOf(b.shape, bFree)), func(i []int) (sum float64) {
		line := func(x nd, free, summed, at []int) []float64 {
			index := make([]int, len(x.shape))
			for k, axis := range free {
				index[axis] = at[k]
			}
			return x.line(index, summed...)
		}
		right := line(b, bFree, bAxes, i[len(aFree):])
		for k, v := range line(a, aFree, aAxes, i) {
			sum += v * right[k]
		}
		return sum
	})
}
