package prim

// Attention is softmax(Scale × q kᵀ + mask) v. It takes q of (batch, heads, queries, size), k and v of (batch, key heads,
// keys, size), and then the Extras. It gives a result like q, and the statistics: for each query its largest score, and the
// logarithm of Σ exp(score - largest), which are 0 and ∞ if there is nothing to attend to. The result is then zeros.
//
// The statistics are packed, in the working type. The other views may have any strides that keep each row contiguous and
// aligned to RowAlignment, and with Builder.TensorCores they may have 16-bit floats.
type Attention struct {
	Scale float64
	// Causal hides from each query the keys that come after its own place.
	Causal bool
	// Masked, Factored, Limited and MayBeCausal say that there are such Extras.
	Masked, Factored, Limited, MayBeCausal bool
	// KeepsNaN gives a query with nothing to attend to what a softmax gives it, and not zeros.
	KeepsNaN bool
	// Decodes is for a few queries, which are packed, and no extra but Lengths. It gives no
	// statistics, and takes k and v of any one float type, whose rows need not be aligned.
	Decodes bool
	// Dropout is the share of the probabilities that are dropped, from 0 up to 1.
	Dropout   float64
	Precision Precision
}

// AttentionGradient takes the operands of an Attention, its two results and the gradient of the first. It gives the
// gradients of q, k and v, which may lie as those may.
type AttentionGradient Attention

func (Attention) name() string         { return "attention" }
func (AttentionGradient) name() string { return "∂attention" }

// WidestHead is the most elements of a head whose sums the registers of a GPU can hold.
const WidestHead = 256

// RowAlignment is in bytes.
const RowAlignment = 16

// HasAlignedRows reports whether attention can take a view of four axes.
func (v View) HasAlignedRows() bool {
	return v.Strides[3] == 1 && (v.Offset|v.Strides[0]|v.Strides[1]|v.Strides[2])*v.Type.Size()%RowAlignment == 0
}

// Extras are the operands of attention that it may lack, in their order.
type Extras[T any] struct {
	// Mask and Factors are any views of (batch, heads, queries, keys) in the working type. A score is multiplied by its
	// factor before the mask is added, and a factor of 0 clears it.
	Mask, Factors *T
	// Lengths has an int for each entry of the batch, from which on its keys are hidden and never read. An Attention fails
	// on one that is not from 0 to the number of keys.
	Lengths *T
	// Draws is the operand of a Uniform of float32, whose elements decide what dropout keeps: see DropoutShape.
	Draws *T
	// IsCausal is one number of the working type. Unless it is 0, Causal may stand for the Mask and the Factors.
	IsCausal *T
}

// ExtrasOf returns those among the operands of a, and the operands after them.
func ExtrasOf[T any](a Attention, operands []T) (e Extras[T], rest []T) {
	rest = operands[3:]
	next := func(has bool) (operand *T) {
		if has {
			operand, rest = &rest[0], rest[1:]
		}
		return operand
	}
	e = Extras[T]{next(a.Masked), next(a.Factored), next(a.Limited), next(a.Dropout > 0), next(a.MayBeCausal)}
	return e, rest
}

// AsCausal returns what a is when its IsCausal holds.
func (a Attention) AsCausal() Attention {
	a.Causal, a.Masked, a.Factored = true, false, false
	return a
}

// DropoutShape returns that of the random numbers for some matrices of probabilities. The one of query 16i + 8a + r and
// key 16j + 8b + c is at (matrix, i, j, r, c, a, b), so a thread of a GPU uses all four numbers of each draw.
func DropoutShape(matrices, queries, keys int) []int {
	return []int{matrices, (queries + 15) / 16, (keys + 15) / 16, 8, 8, 2, 2}
}
