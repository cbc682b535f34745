package calls

import "github.com/gorgems/gorgems/ops"

// Functions has the constructors and the options that a Call can name.
var Functions = map[string]any{
	"Pow": ops.Pow, "Maximum": ops.Maximum, "Minimum": ops.Minimum, "Fmod": ops.Fmod, "Clamp": ops.Clamp, "Lerp": ops.Lerp,
	"Select": ops.Select, "NanToNum": ops.NanToNum, "Copysign": ops.Copysign, "Atan2": ops.Atan2, "LogAddExp": ops.LogAddExp,
	"XLogY": ops.XLogY, "Round": ops.Round, "Trunc": ops.Trunc, "Eq": ops.Eq, "Ne": ops.Ne, "Lte": ops.Lte, "Gt": ops.Gt, "Gte": ops.Gte,
	"IsNaN": ops.IsNaN, "IsInf": ops.IsInf, "IsFinite": ops.IsFinite, "IsClose": ops.IsClose, "And": ops.And, "Or": ops.Or, "Xor": ops.Xor,
	"Not": ops.Not, "ShiftLeft": ops.ShiftLeft, "ShiftRight": ops.ShiftRight, "Erfc": ops.Erfc, "Erfinv": ops.Erfinv, "Tan": ops.Tan,
	"Asin": ops.Asin, "Acos": ops.Acos, "Atan": ops.Atan, "Sinh": ops.Sinh, "Cosh": ops.Cosh, "Asinh": ops.Asinh, "Acosh": ops.Acosh,
	"Atanh": ops.Atanh, "Exp2": ops.Exp2, "Log10": ops.Log10, "Logit": ops.Logit, "Lgamma": ops.Lgamma, "Digamma": ops.Digamma,
	"ELU": ops.ELU, "SELU": ops.SELU, "PReLU": ops.PReLU, "HardSigmoid": ops.HardSigmoid, "HardSwish": ops.HardSwish,
	"LogSigmoid": ops.LogSigmoid, "GLU": ops.GLU, "Sum": ops.Sum, "Mean": ops.Mean, "Prod": ops.Prod, "Max": ops.Max, "Min": ops.Min,
	"ArgMax": ops.ArgMax, "ArgMin": ops.ArgMin, "Var": ops.Var, "Std": ops.Std, "Any": ops.Any, "All": ops.All, "CumSum": ops.CumSum,
	"CumProd": ops.CumProd, "CumMax": ops.CumMax, "LogCumSumExp": ops.LogCumSumExp, "Sort": ops.Sort, "TopK": ops.TopK,
	"SearchSorted": ops.SearchSorted, "Bincount": ops.Bincount, "Gather": ops.Gather, "Scatter": ops.Scatter, "IndexAdd": ops.IndexAdd,
	"EmbeddingBag": ops.EmbeddingBag, "MaskedFill": ops.MaskedFill, "OneHot": ops.OneHot, "Tril": ops.Tril, "Triu": ops.Triu,
	"Diagonal": ops.Diagonal, "UpdateSlice": ops.UpdateSlice, "Expand": ops.Expand, "Squeeze": ops.Squeeze, "Unsqueeze": ops.Unsqueeze,
	"Stack": ops.Stack, "Pad": ops.Pad, "Flip": ops.Flip, "Roll": ops.Roll, "Tile": ops.Tile, "RepeatInterleave": ops.RepeatInterleave,
	"PixelShuffle": ops.PixelShuffle, "Detach": ops.Detach, "Arange": ops.Arange[float64], "Linspace": ops.Linspace, "Eye": ops.Eye,
	"Full": ops.Full[float64], "Randint": ops.Randint, "Bernoulli": ops.Bernoulli, "Multinomial": ops.Multinomial, "Einsum": ops.Einsum,
	"ConvTranspose": ops.ConvTranspose, "AvgPool": ops.AvgPool, "AdaptiveMaxPool": ops.AdaptiveMaxPool, "Resize": ops.Resize,
	"GridSample": ops.GridSample, "GroupNorm": ops.GroupNorm, "LSTM": ops.LSTM, "GRU": ops.GRU,
	"BinaryCrossEntropyWithLogits": ops.BinaryCrossEntropyWithLogits, "MSELoss": ops.MSELoss, "HuberLoss": ops.HuberLoss,
	"KLDiv": ops.KLDiv, "CosineSimilarity": ops.CosineSimilarity, "CDist": ops.CDist,

	"Add": ops.Add, "Mul": ops.Mul, "Lt": ops.Lt, "Cast": ops.Cast, "Reshape": ops.Reshape, "Permute": ops.Permute, "Linear": ops.Linear,
	"MatMul": ops.MatMul, "Embedding": ops.Embedding, "Conv": ops.Conv, "MaxPool": ops.MaxPool, "AdaptiveAvgPool": ops.AdaptiveAvgPool,
	"LayerNorm": ops.LayerNorm, "RMSNorm": ops.RMSNorm, "BatchNorm": ops.BatchNorm, "Attention": ops.Attention,
	"CrossEntropy": ops.CrossEntropy, "SoftMax": ops.SoftMax, "LogSoftMax": ops.LogSoftMax, "LogSumExp": ops.LogSumExp, "GELU": ops.GELU,
	"SiLU": ops.SiLU, "ReLU": ops.ReLU, "Rotary": ops.Rotary,

	"AlignCorners": ops.AlignCorners, "Along": ops.Along, "Alpha": ops.Alpha, "Ascending": ops.Ascending, "BagMax": ops.BagMax,
	"BagSum": ops.BagSum, "BatchFirst": ops.BatchFirst, "BatchMean": ops.BatchMean, "Bidirectional": ops.Bidirectional,
	"BorderPadding": ops.BorderPadding, "ByAdding": ops.ByAdding, "ByMaximum": ops.ByMaximum, "Causal": ops.Causal,
	"CeilMode": ops.CeilMode, "Circular": ops.Circular, "ClassWeights": ops.ClassWeights, "Constant": ops.Constant,
	"Correction": ops.Correction, "Cubically": ops.Cubically, "Delta": ops.Delta, "Descending": ops.Descending, "Dilation": ops.Dilation,
	"DropoutRate": ops.DropoutRate, "Epsilon": ops.Epsilon, "EqualNaN": ops.EqualNaN, "ExcludePadding": ops.ExcludePadding,
	"Groups": ops.Groups, "IgnoreLabel": ops.IgnoreLabel, "KeepAxes": ops.KeepAxes, "Lengths": ops.Lengths, "Linearly": ops.Linearly,
	"LogTargets": ops.LogTargets, "Mask": ops.Mask, "Momentum": ops.Momentum, "NaNAs": ops.NaNAs, "Nearest": ops.Nearest,
	"NearestExact": ops.NearestExact, "NegInfAs": ops.NegInfAs, "Offsets": ops.Offsets, "OutputPadding": ops.OutputPadding,
	"Padding": ops.Padding, "PosInfAs": ops.PosInfAs, "PositiveWeights": ops.PositiveWeights, "Reflect": ops.Reflect,
	"ReflectionPadding": ops.ReflectionPadding, "Replicate": ops.Replicate, "Right": ops.Right, "SampleWeights": ops.SampleWeights,
	"Scale": ops.Scale, "ScaleFactors": ops.ScaleFactors, "Smoothing": ops.Smoothing, "Stride": ops.Stride, "Summed": ops.Summed,
	"Tolerances": ops.Tolerances, "Unreduced": ops.Unreduced, "WithReplacement": ops.WithReplacement,
}
