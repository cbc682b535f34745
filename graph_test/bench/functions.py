"""The cases of the benchmark of functions: our call, and PyTorch's. It lists them, and then times the one whose number it is sent."""

import ctypes
import functools
import json
import sys
import time
import warnings

import torch.nn.functional as F

DEVICE = sys.argv[1]
N = 8 if DEVICE == "cuda" else 1  # times the batch
COPIES, RUNS = 4, 4  # on a GPU: of a call in a run, and between two waits
ROWS, WIDTH, WORDS = 4096 * N, 1024, 50257
torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
warnings.simplefilter("ignore")
torch.set_grad_enabled(False)
# Otherwise glibc gives each large tensor back to the system, and the next call has to fault its pages in again.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
OMP_PAUSE_HARD = 2
cases = []


@functools.cache
def floats(*shape, low=-4, high=4, number=0):
    return cooked(shape, int(low * 2**16) + 1, int((high - low) * 2**16) - 1, 2**-16, device=DEVICE)


@functools.cache
def ints(count, *shape, dtype=torch.int64, number=0):
    return cooked(shape, 0, count, dtype=dtype, device=DEVICE)


def case(call, meaning, note=""):
    cases.append((kind, f"{call.name} {note}".strip(), call, meaning))


def same(name, f, *args, note=""):
    case(getattr(ops, name)(*args), functools.partial(f, *args), note)


def table(meanings, *args):
    for name, f in meanings.items():
        same(name, f, *args)


x, y, share, positive = floats(ROWS, WIDTH), floats(ROWS, WIDTH, number=1), floats(ROWS, WIDTH, low=0, high=1), floats(ROWS, WIDTH, low=1, high=9)
mask, other_mask = ints(2, ROWS, WIDTH, dtype=torch.bool), ints(2, ROWS, WIDTH, dtype=torch.bool, number=1)
bits, counts = ints(2**20, ROWS, WIDTH, dtype=torch.int32), ints(16, ROWS, WIDTH, dtype=torch.int32)
images, logits = floats(16 * N, 64, 64, 64), floats(32 * N, WORDS)

kind = "arithmetic"
same("Pow", torch.pow, positive, y)
table({"Maximum": torch.maximum, "Minimum": torch.minimum, "Copysign": torch.copysign, "Atan2": torch.atan2, "LogAddExp": torch.logaddexp}, x, y)
table({"Fmod": torch.fmod, "XLogY": torch.xlogy}, x, positive)
table({"NanToNum": torch.nan_to_num, "Round": torch.round, "Trunc": torch.trunc}, x)
case(ops.Clamp(x, torch.tensor(0.0), torch.tensor(2.0)), lambda: x.clamp(0, 2))
same("Lerp", torch.lerp, x, y, share)
same("Select", torch.where, mask, x, y)
same("Select", torch.where, mask, bits, counts, note="int32")

kind = "logic"
for name, f in {"Eq": torch.eq, "Ne": torch.ne, "Lte": torch.le, "Gt": torch.gt, "Gte": torch.ge}.items():
    case(getattr(ops, name)(x, y, False), functools.partial(f, x, y))
case(ops.Gt(bits, counts, False), lambda: bits > counts, "int32")
case(ops.Eq(ints(9, ROWS, WIDTH), torch.tensor(3), False), lambda: ints(9, ROWS, WIDTH) == 3, "int64")
table({"IsNaN": torch.isnan, "IsInf": torch.isinf, "IsFinite": torch.isfinite}, x)
same("IsClose", torch.isclose, x, y)
table({"And": torch.bitwise_and, "Or": torch.bitwise_or, "Xor": torch.bitwise_xor}, ints(2, 4 * ROWS, WIDTH, dtype=torch.bool), ints(2, 4 * ROWS, WIDTH, dtype=torch.bool, number=1))
same("Not", torch.bitwise_not, ints(2, 4 * ROWS, WIDTH, dtype=torch.bool))
table({"ShiftLeft": torch.bitwise_left_shift, "ShiftRight": torch.bitwise_right_shift}, bits, counts)

kind = "functions"
for operand, names in (x, "Erfc Tan Atan Sinh Cosh Asinh Exp2"), (share, "Erfinv Asin Acos Atanh Logit"), (positive, "Acosh Log10 Lgamma Digamma"):
    table({name: getattr(torch, name.lower()) for name in names.split()}, operand)

kind = "activations"
table({"ELU": F.elu, "SELU": F.selu, "HardSigmoid": F.hardsigmoid, "HardSwish": F.hardswish, "LogSigmoid": F.logsigmoid}, x)
same("PReLU", F.prelu, images, floats(64))
same("GLU", F.glu, x, -1)

kind = "reductions"
rare = ints(1, 4 * ROWS, WIDTH, dtype=torch.bool)
for name, f in {"Sum": torch.sum, "Mean": torch.mean, "Prod": torch.prod, "Max": torch.amax, "Min": torch.amin, "Var": torch.var, "Std": torch.std}.items():
    operand = floats(ROWS, WIDTH, low=0.99, high=1.01) if name == "Prod" else x
    case(getattr(ops, name)(operand, ops.Along(1)), functools.partial(f, operand, 1))
case(ops.Sum(x, ops.Along(0)), lambda: x.sum(0), "of columns")
case(ops.Max(x, ops.Along(0)), lambda: x.amax(0), "of columns")
case(ops.Mean(images, ops.Along(0, 2, 3)), lambda: images.mean((0, 2, 3)), "of channels")
case(ops.Sum(x), x.sum, "of all")
case(ops.ArgMax(logits, ops.Along(1)), lambda: logits.argmax(1))
case(ops.ArgMin(x, ops.Along(1)), lambda: x.argmin(1))
case(ops.Any(rare, ops.Along(1)), lambda: rare.any(1))
case(ops.All(ints(2, 4 * ROWS, WIDTH, dtype=torch.bool), ops.Along(1)), lambda: ints(2, 4 * ROWS, WIDTH, dtype=torch.bool).all(1))

kind = "scans"
table({"CumSum": torch.cumsum, "CumMax": torch.cummax, "LogCumSumExp": torch.logcumsumexp}, x, 1)
same("CumProd", torch.cumprod, floats(ROWS, WIDTH, low=0.99, high=1.01), 1)
same("CumSum", torch.cumsum, x, 0, note="of columns")
same("CumSum", torch.cumsum, logits, 1, note="of a vocabulary")

kind = "sorting"
case(ops.Sort(floats(ROWS // 4, WIDTH), 1), lambda: floats(ROWS // 4, WIDTH).sort(dim=1, stable=True))
case(ops.Sort(logits, 1, ops.Descending()), lambda: logits.sort(dim=1, descending=True, stable=True), "of a vocabulary")
same("TopK", torch.topk, logits, 50, 1, note="of a vocabulary")
same("TopK", torch.topk, floats(4 * ROWS, 64), 2, 1, note="of experts")
same("SearchSorted", torch.searchsorted, cooked((1024,), -512, 1, 2**-7, rises=True, device=DEVICE), floats(ROWS // 4, WIDTH))
case(ops.Bincount(ints(1000, ROWS * WIDTH), None, 1000), lambda: ints(1000, ROWS * WIDTH).bincount(minlength=1000))

kind = "indexing"
index, rows = ints(WIDTH, ROWS, WIDTH), ints(ROWS, ROWS)
same("Gather", torch.gather, x, 1, index)
same("Scatter", torch.scatter, x, 1, index, y)
case(ops.Scatter(x, 1, index, y, ops.ByAdding()), lambda: x.scatter_add(1, index, y), "by adding")
case(ops.Scatter(x, 1, index, y, ops.ByMaximum()), lambda: x.scatter_reduce(1, index, y, "amax"), "by maximum")
same("IndexAdd", torch.index_add, x, 0, rows, y)
case(ops.EmbeddingBag(ints(100_000, ROWS, 32), floats(100_000, 128)), lambda: F.embedding_bag(ints(100_000, ROWS, 32), floats(100_000, 128)))
case(ops.MaskedFill(x, mask, torch.tensor(-1e9)), lambda: x.masked_fill(mask, -1e9))
same("OneHot", F.one_hot, ints(1000, ROWS // 2), 1000)
table({"Tril": torch.tril, "Triu": torch.triu}, floats(4 * N, 1024, 1024), 0)
case(ops.Diagonal(floats(1024 * N, 64, 64), 0, 1, 2), lambda: floats(1024 * N, 64, 64).diagonal(0, 1, 2).clone(memory_format=torch.contiguous_format))
cache, part = floats(4 * N, 16, 1024, 64), floats(4 * N, 16, 1, 64)
case(ops.UpdateSlice(cache, 2, torch.tensor(500), part), lambda: cache.slice_scatter(part, 2, 500, 501))

kind = "shapes"  # a view is copied, since our results are
case(ops.Expand(floats(WIDTH), ROWS, -1), lambda: floats(WIDTH).expand(ROWS, -1).contiguous())
case(ops.Squeeze(floats(ROWS, 1, WIDTH)), lambda: floats(ROWS, 1, WIDTH).squeeze().clone())
case(ops.Unsqueeze(x, 1), lambda: x.unsqueeze(1).clone())
case(ops.Detach(x), lambda: x.detach().clone())
case(ops.Stack(1, x, y), lambda: torch.stack((x, y), 1))
for mode, option in {"constant": ops.Constant(0.0), "reflect": ops.Reflect(), "replicate": ops.Replicate(), "circular": ops.Circular()}.items():
    case(ops.Pad(images, [2, 2, 2, 2], option), functools.partial(F.pad, images, [2, 2, 2, 2], mode), mode)
case(ops.Flip(images, 3), lambda: images.flip(3))
case(ops.Roll(floats(16 * N, 56, 56, 96), [3, 3], 1, 2), lambda: floats(16 * N, 56, 56, 96).roll((3, 3), (1, 2)))
case(ops.Tile(floats(ROWS // 2, WIDTH // 2), 2, 2), lambda: floats(ROWS // 2, WIDTH // 2).tile(2, 2))
same("RepeatInterleave", torch.repeat_interleave, floats(4 * N, 4, 1024, 64), 4, 1)
same("PixelShuffle", F.pixel_shuffle, images, 2)

kind = "new values"
TALL = ROWS * (COPIES if DEVICE == "cuda" else 1)  # since calls without operands would be one node
case(ops.Arange(torch.float32, 0.0, TALL * 256.0, 1.0), lambda: torch.arange(0.0, TALL * 256.0, device=DEVICE))
case(ops.Linspace(torch.float32, 0.0, 1.0, TALL * 256), lambda: torch.linspace(0, 1, TALL * 256, device=DEVICE))
case(ops.Eye(torch.float32, TALL, WIDTH), lambda: torch.eye(TALL, WIDTH, device=DEVICE))
case(ops.Full(torch.float32, 1.5, TALL, WIDTH), lambda: torch.full((TALL, WIDTH), 1.5, device=DEVICE))
case(ops.Randint(torch.int64, 0, 1000, TALL // 2, WIDTH), lambda: torch.randint(1000, (TALL // 2, WIDTH), device=DEVICE))
same("Bernoulli", torch.bernoulli, share)
same("Multinomial", torch.multinomial, floats(32 * N, WORDS, low=0, high=1), 1)

kind = "products"
same("Einsum", torch.einsum, "bhqd,bhkd->bhqk", floats(N, 12, 512, 64), floats(N, 12, 512, 64, number=1), note="of heads")
same("Einsum", torch.einsum, "btd,dhe->bhte", floats(2 * N, 512, 512), floats(512, 8, 64), note="to heads")
same("Einsum", torch.einsum, "bn,anm,bm->ba", floats(256 * N, 128), floats(64, 128, 128), floats(256 * N, 128, number=1), note="bilinear")

kind = "images"
small, grid = floats(16 * N, 64, 32, 32), floats(16 * N, 64, 64, 2, low=-1, high=1)
case(ops.ConvTranspose(small, floats(64, 32, 2, 2), floats(32), ops.Stride(2)), lambda: F.conv_transpose2d(small, floats(64, 32, 2, 2), floats(32), 2), "2×2")
case(ops.ConvTranspose(small, floats(64, 32, 4, 4), None, ops.Stride(2), ops.Padding(1)), lambda: F.conv_transpose2d(small, floats(64, 32, 4, 4), None, 2, 1), "4×4")
same("AvgPool", F.avg_pool2d, images, [2], note="2×2")
case(ops.AvgPool(images, [3], ops.Stride(1), ops.Padding(1)), lambda: F.avg_pool2d(images, 3, 1, 1), "3×3")
case(ops.AdaptiveMaxPool(images, 7), lambda: F.adaptive_max_pool2d(images, 7))
case(ops.AdaptiveMaxPool(images, 12), lambda: F.adaptive_max_pool2d(images, 12), "unevenly")
for mode, option in {"nearest": ops.Nearest(), "bilinear": ops.Linearly(), "bicubic": ops.Cubically()}.items():
    case(ops.Resize(small, [64], option), functools.partial(F.interpolate, small, 64, mode=mode), mode)
case(ops.GridSample(images, grid), lambda: F.grid_sample(images, grid, align_corners=False))

kind = "layers"
same("GroupNorm", F.group_norm, images, 32, floats(64), floats(64, number=1))
sequences = floats(64, 32 * min(N, 2), 512)
for name, gates in ("LSTM", 4), ("GRU", 3):
    weights = [floats(gates * 512, *rest, low=-1 / 16, high=1 / 16, number=i) for i, rest in enumerate([[512], [512], [], []])]
    module = getattr(torch.nn, name)(512, 512, device=DEVICE)
    module.load_state_dict(dict(zip(module.state_dict(), weights)))
    case(getattr(ops, name)(sequences, *[None] * (gates - 2), [weights]), functools.partial(module, sequences))

kind = "losses"
table({"BinaryCrossEntropyWithLogits": F.binary_cross_entropy_with_logits, "KLDiv": functools.partial(F.kl_div, reduction="mean")}, x, share)
table({"MSELoss": F.mse_loss, "HuberLoss": F.huber_loss}, x, y)
same("CosineSimilarity", F.cosine_similarity, x, y, 1)
same("CDist", torch.cdist, floats(1024 * N, 128), floats(1024, 128, number=1), 2.0)
same("CDist", torch.cdist, floats(256 * N, 128), floats(256, 128, number=1), 1.0, note="Manhattan")


def replayed(name, f):
    """Returns some calls of f as a CUDA graph, unless it waits for the device."""
    def copies():
        for _ in range(COPIES):
            f()

    copies()
    if name == "Bincount":
        return copies
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copies()
    return graph.replay


def micros(f, runs):
    def sample(calls):
        start = time.perf_counter()
        for _ in range(calls):
            for _ in range(runs):
                f()
            if DEVICE == "cuda":
                torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / (calls * runs)

    f()
    calls = int(2000 / (runs * sample(2))) + 1
    return sorted(sample(calls) for _ in range(11))[5]


def describe(kind, name, call, _):
    operands = []
    return {"Kind": kind, "Name": name, "Call": encode(call, operands), "Operands": [record(t) for t in operands]}


where = torch.cuda.get_device_name() if DEVICE == "cuda" else f"{torch.get_num_threads()} threads"
print(json.dumps({"About": f"PyTorch {torch.__version__}, {where}", "Cases": [describe(*c) for c in cases]}), flush=True)
for line in sys.stdin:
    _, name, _, f = cases[int(line)]
    run, runs, copies = (replayed(name, f), RUNS, COPIES) if DEVICE == "cuda" else (f, 1, 1)
    micros(run, runs)  # to warm the cache, as we do
    each = micros(run, runs) / copies
    ctypes.CDLL(None).omp_pause_resource_all(OMP_PAUSE_HARD)  # or its threads would spin during our turn
    print(each, flush=True)
