package dtype

import (
	"math"
	"strconv"
)

// BF16 is a bfloat16: the upper half of a float32.
type BF16 uint16

// ToBF16 rounds f to the nearest bfloat16, ties to even.
func ToBF16(f float32) BF16 {
	if f != f {
		return 0x7fc0
	}
	b := math.Float32bits(f)
	return BF16((b + 0x7fff + b>>16&1) >> 16)
}

// Float32 returns h exactly.
func (h BF16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

func (h BF16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }
