package checkpoint

import (
	"fmt"
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

// What is here is stored in users' files, and every later release must open those. docs/checkpoints.md describes the format.

const version = 1

// mostHeaderBytes bounds a header and an index. It is room for about 100,000 tensors.
const mostHeaderBytes = 16 << 20

// The keys of the metadata.
const (
	versionKey = "gorgems.version"
	solverKey  = "gorgems.solver"
	rateKey    = "gorgems.rate"
	skippedKey = "gorgems.skipped"
)

// randomName is that of an int64 matrix, with a key and a count for each random op.
const randomName = "gorgems.random"

func stepsName(weight string) string { return "gorgems.steps." + weight }

func momentName(weight string, moment int) string {
	return fmt.Sprintf("gorgems.moment%d.%s", moment+1, weight)
}

// solverNames has one name for rules whose states mean the same.
var solverNames = map[lower.SolverKind]string{
	lower.Vanilla: "vanilla", lower.Momentum: "momentum", lower.RMSProp: "rmsprop", lower.AdaGrad: "adagrad", lower.Adam: "adam", lower.AdamW: "adam",
}

var dtypes = map[safetensors.DType]dtype.Type{
	safetensors.BOOL: dtype.Bool, safetensors.U8: dtype.Uint8, safetensors.I8: dtype.Int8, safetensors.I16: dtype.Int16,
	safetensors.I32: dtype.Int32, safetensors.I64: dtype.Int64,
	safetensors.F16: dtype.Float16, safetensors.BF16: dtype.BFloat16, safetensors.F32: dtype.Float32, safetensors.F64: dtype.Float64,
}

func dtypeInFile(t dtype.Type) safetensors.DType {
	for theirs, ours := range dtypes {
		if ours == t {
			return theirs
		}
	}
	return map[int]safetensors.DType{4: safetensors.I32, 8: safetensors.I64}[t.Size()] // Go's int
}

func checkVersion(metadata map[string]string) error {
	text, isStated := metadata[versionKey]
	if number, err := strconv.Atoi(text); isStated && (err != nil || number < 1 || number > version) {
		return errs.New(errs.ErrArgument, "it has format version %q, and this gorgems reads up to %d: upgrade it", text, version)
	}
	return nil
}

// named puts a tensor's name before an error.
func named(name string, err error) error { return errs.In(strconv.Quote(name), err) }
