"""Writes functions.json.gz: calls of package ops with PyTorch's results, gradients, and gradients of gradients, in float64.

Each case is our call, and then what it means in PyTorch. The operands are multiples of 1/16, which every float type holds.
"""

import gzip
import itertools
import json
import math
import pathlib
import sys
import warnings

import torch
import torch.nn.functional as F

sys.dont_write_bytecode = True
sys.path.append(str(pathlib.Path(__file__).parent.parent / "internal" / "calls"))
from calls import cooked, encode, ops, record  # noqa: E402

warnings.simplefilter("ignore")
torch.set_default_dtype(torch.float64)
INF, NAN = math.inf, math.nan
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
ROUGH = "Lgamma", "Digamma", "HardSigmoid"  # PyTorch's trigamma has nine digits, and its sixth is a float32
FACTORS = ((3_001,), 0), ((5, 2_500), 1), ((3, 1_000, 6), 1), ((700, 33), 1)  # shapes and axes whose products float32 can follow
cases = []


def fixed(*shape, low=-32, high=32):
    return cooked(shape, low, high - low, 1 / 16)


def drawn(*shape, **bounds):
    """An operand whose gradient is wanted."""
    return fixed(*shape, **bounds).requires_grad_()


def tied(*shape):
    return drawn(*shape, low=-2, high=2)


def given(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def number(value):
    return torch.tensor(value)


def ints(count, *shape, low=0, dtype=torch.int64):
    return cooked(shape, low, count - low, dtype=dtype)


def truths(*shape):
    return ints(2, *shape, dtype=torch.bool)


def extremes(dtype):
    info = torch.iinfo(dtype)
    return torch.tensor([0, 1, 2, 3, 7, 100, info.max, info.min] + ([-1, -2, -7] if info.min else []), dtype=dtype)


def edges():
    return given(0.0, -0.0, 1 / 16, -1 / 16, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 3, -3, 9, -9, INF, -INF, NAN)


def column(t):
    return t.detach().view(-1, 1).requires_grad_(t.requires_grad)


def pairs(t):
    """Every two of some values, without broadcasting, whose sums would hide a gradient beside a NaN."""
    return [side.detach().clone().requires_grad_(t.requires_grad) for side in torch.meshgrid(t, t, indexing="ij")]


def gradients(results, incoming, wanted):
    cost = sum((y * g).sum() for y, g in zip(results, incoming))
    if not torch.is_tensor(cost) or not cost.requires_grad:
        return [torch.zeros_like(t) for t in wanted]
    return torch.autograd.grad(cost, wanted, create_graph=True, materialize_grads=True)


def case(call, results, twice=True, once=True, halves=True):
    """With twice, the gradients are weighed by some directions, and differentiated by the operands and the incoming gradients."""
    operands, results = [], list(results) if isinstance(results, (tuple, list)) else [results]
    entry = {"Call": encode(call, operands), "Operands": [record(t) for t in operands], "Results": [record(y, True) for y in results]}
    entry["Halves"] = halves and max(t.numel() for t in operands + results) < 2000
    entry["Roughly"] = call.name in ROUGH
    wanted, floats = [t for t in operands if t.requires_grad], [y for y in results if y.is_floating_point()]
    if once and wanted and floats:
        incoming, directions = [drawn(*y.shape) for y in floats], [fixed(*t.shape) for t in wanted]
        first = gradients(floats, incoming, wanted)
        entry["Wanted"] = [i for i, t in enumerate(operands) if t.requires_grad]
        entry["Incoming"], entry["Gradients"] = [record(g) for g in incoming], [record(g, True) for g in first]
        if twice and entry["Halves"] and all(t.isfinite().all() for t in [*operands, *floats, *first]):
            entry["Directions"] = [record(d) for d in directions]
            entry["Second"] = [record(g, True) for g in gradients(first, directions, wanted + incoming)]
    cases.append(entry)


def same(name, meaning, *args, **how):
    """A case whose arguments are PyTorch's too."""
    case(getattr(ops, name)(*args), meaning(*args), **how)


def unary():
    domains = {
        "Erfc": (-64, 64), "Erfinv": (-15, 16), "Tan": (-22, 23), "Asin": (-15, 16), "Acos": (-15, 16), "Atan": (-99, 99), "Sinh": (-64, 64),
        "Cosh": (-64, 64), "Asinh": (-99, 99), "Acosh": (17, 99), "Atanh": (-15, 16), "Exp2": (-64, 64), "Log10": (1, 99), "Logit": (1, 16),
        "Lgamma": (1, 99), "Digamma": (1, 99), "Round": (-64, 64), "Trunc": (-64, 64), "SELU": (-64, 64), "HardSigmoid": (-64, 64),
        "HardSwish": (-64, 64), "LogSigmoid": (-99, 99), "ELU": (-64, 64), "NanToNum": (-9, 9), "IsNaN": (-9, 9), "IsInf": (-9, 9), "IsFinite": (-9, 9),
    }
    for name, (low, high) in domains.items():
        f = getattr(torch, name.lower().replace("nantonum", "nan_to_num"), None) or getattr(F, name.lower())
        for x in drawn(3, 37, low=low, high=high), drawn(9, low=low, high=min(high, low + 14)), drawn(low=low, high=high), drawn(2, 0):
            kinked = "ELU" in name and (x == 0).any()
            same(name, f, x, twice=name not in ("Digamma", "HardSigmoid") and not kinked)
        if name != "NanToNum":
            same(name, f, edges(), once=name != "Digamma")
        if hasattr(torch, name.lower()) and name not in ("SELU", "Logit"):
            x = ints(2, 5, dtype=torch.int16)
            case(getattr(ops, name)(x), f(x).float() if f(x).is_floating_point() else f(x))
    x = given(-0.25, -1.5, -2.75, -7.0625)
    same("Lgamma", torch.lgamma, x)
    same("Digamma", torch.digamma, x, twice=False)
    x, counts = edges(), ints(9, 4)
    case(ops.NanToNum(x, ops.NaNAs(2.0), ops.PosInfAs(7.0), ops.NegInfAs(-5.0)), x.nan_to_num(2, 7, -5))
    case(ops.NanToNum(counts), counts)
    case(ops.ELU(x, ops.Alpha(0.25)), F.elu(x, 0.25))
    for x, w in (drawn(2, 3, 5), drawn(3)), (drawn(7), drawn(1)), (edges(), fixed(1)), (drawn(0, 3), drawn(3)):
        same("PReLU", F.prelu, x, w, twice=(x != 0).all())
    for x, axis in (drawn(3, 10), -1), (drawn(4, 3, 5), 0), (drawn(0, 2), 1):
        same("GLU", F.glu, x, axis)


def binary():
    meanings = {
        "Pow": torch.pow, "Maximum": torch.maximum, "Minimum": torch.minimum, "Fmod": torch.fmod, "Copysign": torch.copysign,
        "Atan2": torch.atan2, "LogAddExp": torch.logaddexp, "XLogY": torch.xlogy,
    }
    for name, f in meanings.items():
        for shapes in ((3, 37), (3, 37)), ((2, 1, 5), (3, 1)), ((7,), ()), ((0, 3), (3,)):
            same(name, f, *(drawn(*shape, low=1, high=40) for shape in shapes))
        same(name, f, *pairs(given(0.0, -0.0, 0.5, 1, -1, 2, -3, INF, -INF, NAN)), once=name not in ("Atan2", "Pow"))
    same("Pow", torch.pow, *pairs(given(0.0, 1, 2, 3)), twice=False)
    same("Pow", torch.pow, drawn(40), number(3))
    same("Maximum", torch.maximum, tied(40), tied(40))
    same("Minimum", torch.minimum, truths(9), truths(9))
    same("Maximum", torch.maximum, truths(9), truths(9))
    bitwise = {
        "And": torch.bitwise_and, "Or": torch.bitwise_or, "Xor": torch.bitwise_xor,
        "ShiftLeft": torch.bitwise_left_shift, "ShiftRight": torch.bitwise_right_shift,
    }
    for dtype in INTEGERS:
        for name, f in (bitwise | {"Maximum": torch.maximum, "Minimum": torch.minimum, "Pow": torch.pow}).items():
            same(name, f, *pairs(extremes(dtype)))
        same("Fmod", torch.fmod, column(extremes(dtype)), extremes(dtype)[1:7])
        same("Not", torch.bitwise_not, extremes(dtype))
    for name in "And", "Or", "Xor":
        same(name, bitwise[name], truths(3, 70), truths(70))
        same(name, bitwise[name], truths(0), ints(9, 1, dtype=torch.int8))
    same("Not", torch.bitwise_not, truths(3, 70))
    for name, f in {"Eq": torch.eq, "Ne": torch.ne, "Lt": torch.lt, "Lte": torch.le, "Gt": torch.gt, "Gte": torch.ge}.items():
        for a, b in [pairs(given(0.0, -0.0, 1, INF, -INF, NAN)), (truths(2, 9), truths(9)), (drawn(0), drawn())] + [pairs(extremes(d)) for d in INTEGERS]:
            case(getattr(ops, name)(a, b, False), f(a, b))
        a, b = fixed(3, 1, low=0, high=3), fixed(5, low=0, high=3)
        case(getattr(ops, name)(a, b, True), f(a, b).double())
    a, b = pairs(given(0.0, 1, 1.0625, 1.25, -1, INF, -INF, NAN))
    same("IsClose", torch.isclose, a, b)
    same("IsClose", torch.isclose, ints(3, 9), ints(3, 9))
    case(ops.IsClose(a, b, ops.Tolerances(0.125, 0.0625), ops.EqualNaN()), torch.isclose(a, b, 0.125, 0.0625, True))


def ternary():
    for x, low, high in [
        (tied(3, 37), tied(37), tied(3, 1)), (drawn(40), drawn(), None), (drawn(40), None, drawn()), (edges(), number(-1.0), number(1.0)),
        (ints(9, 20), number(2), number(5)), (ints(9, 20, dtype=torch.uint8), number(2), None), (ints(9, 20), None, number(5)), (drawn(0), drawn(), drawn()),
    ]:
        same("Clamp", torch.clamp, x, low, high)
    for shapes in ((3, 37),) * 3, ((2, 1), (5,), ()), ((0,),) * 3:
        same("Lerp", torch.lerp, *(drawn(*shape) for shape in shapes))
        same("Select", torch.where, truths(*shapes[0]), drawn(*shapes[1]), drawn(*shapes[2]))
    same("Select", torch.where, truths(18), edges(), number(0.5))
    for dtype in INTEGERS + [torch.bool]:
        same("Select", torch.where, truths(3, 70), ints(2, 3, 70, dtype=dtype), ints(2, 3, 1, dtype=dtype))
    same("MaskedFill", torch.masked_fill, drawn(2, 3, 5), truths(3, 1), number(-INF))
    same("MaskedFill", torch.masked_fill, drawn(2, 5), truths(2, 5), drawn())
    same("MaskedFill", torch.masked_fill, ints(9, 2, 5, dtype=torch.int8), truths(5), number(-3))


def reductions():
    def merged(f):
        def along(x, axes, keepdim):
            rest = [1 if a in [b % x.dim() for b in axes] else size for a, size in enumerate(x.shape)]
            y = f(x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes)), -1)
            return y.reshape(rest) if keepdim else y
        return along

    meanings = {
        "Sum": torch.sum, "Mean": torch.mean, "Prod": merged(torch.prod), "Max": torch.amax, "Min": torch.amin, "ArgMax": merged(torch.argmax),
        "ArgMin": merged(torch.argmin), "Var": torch.var, "Std": torch.std, "Any": torch.any, "All": torch.all,
    }
    for name, f in meanings.items():
        def check(x, *axes, keep=False, **how):
            y = f(x, axes or tuple(range(x.dim())), keepdim=keep)
            case(getattr(ops, name)(x, ops.Along(*axes), *[ops.KeepAxes()] * keep), y, **how)

        for axes in (), (0,), (-1,), (1,), (0, 2), (1, 2):
            check(drawn(3, 2, 5, low=-20, high=20), *axes, keep=len(axes) == 2, halves=name != "Prod" or len(axes) == 1)
        check(tied(5, 4), 1, twice=name != "Std")
        check(tied(4, 37), 0, keep=True, twice=name != "Std")
        check(given([1, NAN, NAN], [INF, 2, INF], [-INF, -INF, -INF], [0.0, 0, 0], [3, 0, 2]), 1, once=name not in ("Prod", "Std", "Var"))
        check(drawn(0, 3), 1)
        if name not in ("Max", "Min", "ArgMax", "ArgMin"):
            check(drawn(3, 0), 1)
        if name not in ("Mean", "Var", "Std"):
            check(ints(4, 3, 300, low=-3, dtype=torch.int8), 0)
            check(ints(3, 3, 5, dtype=torch.int32), 1)
        if name not in ("Mean", "Var", "Std", "ArgMax", "ArgMin"):
            check(truths(9, 2), 1)
            check(truths(2, 9), 0)
        for shape, axis in FACTORS if name == "Prod" else (((300_000,), 0), ((5, 70_001), 1), ((3, 9_000, 6), 1), ((4_000, 33), 1)):
            factors = cooked(shape, 65_473, 127, 2**-16) if name == "Prod" else cooked(shape, -50_000, 100_000, 2**-14)
            check(factors.requires_grad_(), axis)
        x = drawn()
        case(getattr(ops, name)(x), f(x[None], (0,), keepdim=False), once=name not in ("Var", "Std"))
    x = drawn(3, 7)
    case(ops.Var(x, ops.Along(1), ops.Correction(0.0)), x.var(1, correction=0))
    case(ops.Std(x, ops.Correction(2.5)), x.std(correction=2.5))


def scans():
    for name, f in {"CumSum": torch.cumsum, "CumProd": torch.cumprod, "CumMax": torch.cummax, "LogCumSumExp": torch.logcumsumexp}.items():
        for x, axis in (drawn(3, 6, 5), 1), (drawn(2, 7), -1), (tied(7, 3), 0), (tied(3, 70), 1), (drawn(), 0), (drawn(2, 0), 1), (drawn(0, 2), 1):
            same(name, f, x, axis, twice=name != "LogCumSumExp")
        same(name, f, given([1, NAN, 2, NAN], [-INF, -INF, 1, 2], [1, INF, INF, 2], [24, -24, 24, 0]), 1, once=name in ("CumSum", "CumMax"))
        if name != "LogCumSumExp":
            same(name, f, ints(4, 3, 9, low=-3, dtype=torch.int8), 1)
            same(name, f, truths(9, 2), 0)
        for shape, axis in FACTORS if name == "CumProd" else (((200_003,), 0), ((7, 20_011), 1), ((2, 5_001, 9), 1), ((3_000, 41), 1)):
            x = cooked(shape, 65_533, 7, 2**-16) if name == "CumProd" else cooked(shape, -50_000, 100_000, 2**-14)
            same(name, f, x.requires_grad_(), axis)
    same("LogCumSumExp", torch.logcumsumexp, given([-INF, 1, -INF, 2], [96, -96, 96, 0]), 1, once=False)
    same("LogCumSumExp", torch.logcumsumexp, given(96, -96, 96, 0), 0, twice=False)


def sorting():
    small = [(tied(3, 37), -1), (drawn(9, 2, 3), 0), (edges(), 0), (drawn(2, 0), 1), (drawn(0, 2), 1), (truths(9), 0), (extremes(torch.int64), 0)]
    shapes = (50_021,), (3, 9_001), (70, 1_000), (500, 64), (2, 4_096)
    large = [(cooked(shape, -5_000, 10_000, 2**-10).requires_grad_(), -1) for shape in shapes]
    large += [(cooked((2, 30_000), 0, 1, 2**-4, rises=True), 1), (ints(2**30, 3, 5_000), 1), (tied(2, 9_000), 1)]
    for (x, axis), descending in itertools.product(small + large, (False, True)):
        order = ops.Descending() if descending else ops.Ascending()
        case(ops.Sort(x, axis, order), x.sort(dim=axis, descending=descending, stable=True))
        for k in sorted({min(k, x.shape[axis]) for k in ((0, 2) if x.numel() < 200 else (5, 100, 3_000) if descending else (40,))}):
            case(ops.TopK(x, k, axis, order), [y.narrow(axis, 0, k) for y in x.sort(dim=axis, descending=descending, stable=True)])
    x = drawn()
    same("Sort", torch.sort, x, 0)
    same("TopK", torch.topk, x, 1, 0)
    for rows, values in [
        (fixed(20, low=0, high=9).sort()[0], fixed(3, 9, low=-1, high=10)), (fixed(2, 3, 7).sort()[0], fixed(2, 3, 5)), (fixed(0), fixed(3)), (fixed(3).sort()[0], fixed(0)),
        (torch.tensor([-INF, 0, 0, 1, INF]), edges().detach()), (ints(9, 7, dtype=torch.int32).sort()[0], fixed(9, low=0, high=99)),
        (cooked((5_000,), -9, 1, 2**-4, rises=True), cooked((40_000,), -99, 6_000, 2**-4)),
    ]:
        same("SearchSorted", torch.searchsorted, rows, values)
        case(ops.SearchSorted(rows, values, ops.Right()), torch.searchsorted(rows, values, right=True))
    for x, bins in (ints(7, 40, dtype=torch.uint8), 9), (ints(1, 0), 3), (ints(10, 100_003), 10), (ints(30_000, 50_000), 30_000):
        weights = drawn(len(x))
        case(ops.Bincount(x, None, bins), x.bincount(minlength=bins))
        case(ops.Bincount(x, weights, bins), torch.zeros(bins).index_add(0, x.long(), weights))


def indexing():
    for shape, axis, picked in [
        ((3, 5), 1, (3, 9)), ((4, 3, 5), 0, (7, 3, 5)), ((4, 3, 5), -2, (2, 4, 3)), ((6,), 0, (0,)), ((), 0, ()),
        ((300, 700), 1, (300, 500)), ((900, 130), 0, (700, 130)), ((60_000,), 0, (90_000,)), ((9, 30_000), 1, (9, 50)), ((3,), 0, (50_000,)),
    ]:
        index = ints(shape[axis] if shape else 1, *picked, dtype=torch.int32 if len(shape) == 3 else torch.int64)
        x, values = drawn(*shape), drawn(*picked)
        same("Gather", lambda x, axis, index: x.gather(axis, index.long()), x, axis, index)
        cropped = picked == (2, 4, 3)
        case(ops.Scatter(x, axis, index, values), x.scatter(axis, index.long(), values))
        case(ops.Scatter(x, axis, index, values, ops.ByAdding()), x.scatter_add(axis, index.long(), values))
        case(ops.Scatter(x, axis, index, values, ops.ByMaximum()), x.scatter_reduce(axis, index.long(), values, "amax"), twice=not cropped)
    x, index = drawn(3, 5), ints(5, 3, 4)
    case(ops.Scatter(x, 1, index, number(-INF)), x.scatter(1, index, -INF))
    case(ops.Gather(x, 1, ops.Expand(index[:1], 3, -1)), x.gather(1, index[:1].expand(3, -1)))
    x, index, values = given(1, NAN, 0, 0, 0, 2), torch.tensor([0, 0, 1, 2, 2, 3, 4, 4]), given(INF, 1, 5, INF, -INF, NAN, -INF, -INF)
    case(ops.Scatter(x, 0, index, values, ops.ByAdding()), x.scatter_add(0, index, values))
    case(ops.Scatter(x, 0, index, values, ops.ByMaximum()), x.scatter_reduce(0, index, values, "amax"), once=False)
    for dtype in torch.int8, torch.int64, torch.bool:
        x, index, values = ints(2, 3, 5, dtype=dtype), ints(5, 3, 9), ints(2 if dtype == torch.bool else 99, 3, 9, dtype=dtype)
        same("Gather", torch.gather, x, 1, index)
        same("Scatter", torch.scatter, x, 1, index, values)
        case(ops.Scatter(x, 1, index, values, ops.ByAdding()), x.scatter_add(1, index, values))
        case(ops.Scatter(x, 1, index, values, ops.ByMaximum()), x.scatter_reduce(1, index, values, "amax"))
        same("IndexAdd", torch.index_add, x, 1, index[0], values)
    for shape, axis, count in ((5, 3), 0, 9), ((2, 4, 3), -2, 5), ((3, 4), 1, 0), ((3_000, 40), 0, 5_000):
        x = drawn(*shape)
        same("IndexAdd", torch.index_add, x, axis, ints(shape[axis], count), drawn(*x.movedim(axis, 0)[:1].expand(count, *x.movedim(axis, 0).shape[1:]).movedim(0, axis).shape))
    for ids in ints(5, 2, 3), ints(5), ints(5, 0), ints(5, 9, dtype=torch.uint8):
        case(ops.OneHot(ids, 5), F.one_hot(ids.long(), 5))
    for x, k in itertools.product((drawn(2, 3, 5), drawn(5, 2), drawn(0, 2), truths(3, 3), given([NAN, INF], [INF, NAN])), (0, 1, -2, 9)):
        same("Tril", torch.tril, x, k)
        same("Triu", torch.triu, x, k)
        same("Diagonal", torch.diagonal, x, k, -1, 0)
    for shape, axis, count, offset in ((2, 7, 3), 1, 2, 5), ((9,), 0, 9, 0), ((3, 5), -1, 1, 2), ((3, 5), 0, 0, 1), ((6, 900, 64), 1, 3, 411):
        x = drawn(*shape)
        part = drawn(*x.narrow(axis, 0, count).shape)
        case(ops.UpdateSlice(x, axis, number(offset), part), x.slice_scatter(part, axis % x.dim(), offset, offset + count))


def bags():
    modes = {"mean": [], "sum": [ops.BagSum()], "max": [ops.BagMax()]}
    for (mode, option), width in itertools.product(modes.items(), (3, 40)):
        table, ids, offsets = drawn(7, width, low=-4, high=4), ints(7, 12), torch.tensor([0, 3, 3, 8, 12])
        case(ops.EmbeddingBag(ids, table, ops.Offsets(offsets), *option), F.embedding_bag(ids, table, offsets, mode=mode), twice=False)
        ids = ints(7, 3, 5, dtype=torch.int32)
        case(ops.EmbeddingBag(ids, table, *option), F.embedding_bag(ids, table, mode=mode), twice=False)
    for table, ids in (drawn(7, 3), ints(7, 3, 5)), (drawn(7, 3), ints(7, 0, 5)), (drawn(2_000, 72), ints(2_000, 900, 11)):
        weights = drawn(*ids.shape)
        case(ops.EmbeddingBag(ids, table, ops.BagSum(), ops.SampleWeights(weights)), (F.embedding(ids, table) * weights[..., None]).sum(1), twice=len(ids) > 0)


def shapes():
    for x in drawn(2, 1, 3), ints(9, 2, 1, 3, dtype=torch.int16), drawn(2, 1, 0):
        case(ops.Expand(x, 4, -1, 5, -1), x.expand(4, -1, 5, -1))
        case(ops.Squeeze(x), x.squeeze())
        case(ops.Squeeze(x, 0, -2), x.squeeze((0, -2)))
        same("Unsqueeze", torch.unsqueeze, x, -1)
        case(ops.Stack(-2, x, x, x), torch.stack([x] * 3, -2))
        case(ops.Flip(x, 0, -1), x.flip(0, -1))
        case(ops.Roll(x, [5, -1], 0, 2), x.roll((5, -1), (0, 2)))
        case(ops.Roll(x, [4]), x.roll(4))
        case(ops.Tile(x, 2, 1, 3, 2), x.tile(2, 1, 3, 2))
        case(ops.Tile(x, 0), x.tile(0))
        same("RepeatInterleave", torch.repeat_interleave, x, 3, -1)
        same("RepeatInterleave", torch.repeat_interleave, x, 2, 0)
        case(ops.Mul(ops.Detach(x), x), x.detach() * x)
    a, b, x = drawn(), drawn(), drawn(2, 2, 2, 2, 2)
    case(ops.Stack(0, a, b), torch.stack([a, b]))
    case(ops.Tile(x, 2, 2, 2, 2, 2), x.tile(2, 2, 2, 2, 2))
    for x in drawn(2, 8, 3, 5), drawn(4, 1, 2), drawn(3, 16, 33, 40):
        same("PixelShuffle", F.pixel_shuffle, x, 2)
        case(ops.Flip(x, -1, -2), x.flip(-1, -2))
        case(ops.Flip(x, 0), x.flip(0))
    modes = {"constant": ops.Constant(1.5), "reflect": ops.Reflect(), "replicate": ops.Replicate(), "circular": ops.Circular()}
    for mode, option in modes.items():
        for x, padding in [
            (drawn(2, 3, 5), [2, 4]), (drawn(1, 2, 4, 5), [1, 2, 3, 0]), (drawn(1, 2, 3, 3, 4), [1, 1, 0, 2, 2, 1]), (drawn(1, 2, 7), [-2, 1]),
            (drawn(0, 2, 3), [1, 1]), (drawn(2, 5, 70, 90), [3, 3, 3, 3]),
        ]:
            case(ops.Pad(x, padding, option), F.pad(x, padding, mode, 1.5 if mode == "constant" else None))
    same("Pad", F.pad, ints(9, 2, 3, dtype=torch.uint8), [0, 1, 2, -1])
    same("Pad", F.pad, drawn(0), [1, 2])


def values():
    for dtype in torch.float64, torch.int16:
        for args in (0.0, 9.0, 2.0), (5.0, -4.0, -3.0), (2.0, 2.0, 1.0), (0.0, 20_000.0, 1.0):
            case(ops.Arange(dtype, *args), torch.arange(*args, dtype=dtype))
        case(ops.Eye(dtype, 3, 5), torch.eye(3, 5, dtype=dtype))
        case(ops.Full(dtype, -7.0, 2, 3), torch.full((2, 3), -7, dtype=dtype))
    case(ops.Arange(torch.float64, 0.5, 2.0, 0.125), torch.arange(0.5, 2, 0.125))
    case(ops.Eye(torch.bool, 2, 0), torch.eye(2, 0, dtype=torch.bool))
    case(ops.Full(torch.float64, -INF), torch.full((), -INF))
    for count in 0, 1, 2, 7:
        case(ops.Linspace(torch.float64, -1.0, 2.0, count), torch.linspace(-1, 2, count))


def einsums():
    for equation, *shapes in [
        ("ij,jk->ik", (3, 4), (4, 5)), ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)), ("ji,jk", (4, 3), (4, 5)), ("ii", (4, 4)), ("...ii->...i", (2, 3, 3)),
        ("i,i", (7,), (7,)), ("i,j", (3,), (4,)), ("Ba,ab", (2, 3), (3, 4)), ("ij->j", (3, 4)), ("ijk->kij", (2, 3, 4)), ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
        ("bn,anm,bm->ba", (2, 5), (3, 5, 4), (2, 4)), ("ij,ij->i", (3, 4), (3, 1)), ("ij,jk->ik", (3, 0), (0, 2)), (",i->i", (), (3,)), ("a...,a...->a", (2, 3, 4), (2, 4)),
        ("bqhd,bkhd->bhqk", (2, 30, 3, 16), (2, 40, 3, 16)), ("ij,kl,jk,lm", (2, 3), (4, 5), (3, 4), (5, 2)),
    ]:
        same("Einsum", torch.einsum, equation, *(drawn(*shape) for shape in shapes))


def windows():
    spread = {3: F.conv_transpose1d, 4: F.conv_transpose2d, 5: F.conv_transpose3d}
    for shape, filters, stride, padding, extra, groups, dilation in [
        ((2, 3, 5), (3, 2, 3), [2], [1], [1], 1, [1]), ((2, 4, 3, 4), (4, 3, 2, 3), [2, 1], [0, 1], [1, 0], 2, [1, 2]), ((1, 2, 3, 3), (2, 2, 2, 2), [1], [0], [1], 1, [2]),
        ((1, 2, 2, 3, 2), (2, 2, 2, 3, 2), [2, 1, 3], [1, 1, 0], [1, 0, 2], 1, [2, 1, 1]), ((0, 2, 3, 3), (2, 2, 2, 2), [2], [0], [0], 1, [1]),
        ((3, 32, 14, 15), (32, 16, 2, 2), [2], [0], [0], 1, [1]), ((2, 24, 9, 11), (24, 20, 4, 4), [2], [1], [0], 1, [1]), ((2, 8, 9, 11), (8, 8, 3, 3), [1], [1], [0], 1, [1]),
    ]:
        x, w, bias = drawn(*shape), drawn(*filters), drawn(filters[1] * groups) if shape[0] > 1 else None
        options = ops.Stride(*stride), ops.Padding(*padding), ops.OutputPadding(*extra), ops.Groups(groups), ops.Dilation(*dilation)
        case(ops.ConvTranspose(x, w, bias, *options), spread[x.dim()](x, w, bias, stride, padding, extra, groups, dilation))
    for shape, window, stride, padding in [
        ((2, 3, 9), [2], [2], [0]), ((2, 2, 7, 6), [3], [2], [1]), ((1, 2, 5, 6), [2, 3], [1, 3], [1, 0]), ((1, 2, 4, 5, 4), [2, 3, 2], [2, 1, 3], [1, 1, 0]),
        ((0, 2, 4, 4), [2], [2], [0]), ((3, 20, 45, 50), [3], [2], [1]), ((4, 30, 14, 14), [2], [2], [0]),
    ]:
        x = drawn(*shape)
        for ceil, counted in (False, True), (True, True), (True, False):
            options = [ops.Stride(*stride), ops.Padding(*padding)] + [ops.CeilMode()] * ceil + [ops.ExcludePadding()] * (not counted)
            case(ops.AvgPool(x, window, *options), getattr(F, f"avg_pool{x.dim() - 2}d")(x, window, stride, padding, ceil, counted))
    x = given([[1, INF, 2, 3, NAN, 4, 5]])
    case(ops.AvgPool(x, [2], ops.Padding(1)), F.avg_pool1d(x, 2, padding=1))
    for x, sizes in (drawn(2, 2, 7), [3]), (tied(2, 2, 7, 5), [3, 4]), (tied(1, 2, 4, 6), [2, 3]), (tied(2, 3, 4, 5), [1, 1]), (drawn(1, 2, 3, 4, 5), [2, 5, 3]), (drawn(0, 2, 3), [2]):
        case(ops.AdaptiveMaxPool(x, *sizes), getattr(F, f"adaptive_max_pool{x.dim() - 2}d")(x, sizes))
        case(ops.AdaptiveAvgPool(x, *sizes), getattr(F, f"adaptive_avg_pool{x.dim() - 2}d")(x, sizes))


def sampling():
    modes = {"nearest": ops.Nearest(), "nearest-exact": ops.NearestExact(), "linear": ops.Linearly(), "bicubic": ops.Cubically()}
    for (mode, option), aligned in itertools.product(modes.items(), (False, True)):
        for shape, sizes in ((2, 2, 5), [8]), ((1, 2, 4, 5), [7, 3]), ((1, 1, 3, 2), [1, 4]), ((1, 2, 2, 3, 4), [4, 3, 5]), ((0, 2, 2, 2), [3, 3]), ((2, 19, 20, 24), [40, 48]):
            if (aligned and "nearest" in mode) or (mode == "bicubic" and len(sizes) != 2):
                continue
            name = ["", "bi", "tri"][len(sizes) - 1] + mode if mode == "linear" else mode
            x, options, corners = drawn(*shape), [option] + [ops.AlignCorners()] * aligned, None if "nearest" in mode else aligned
            case(ops.Resize(x, sizes, *options), F.interpolate(x, sizes, mode=name, align_corners=corners))
            if shape[0] == 1:
                case(ops.Resize(x, None, ops.ScaleFactors(1.75), *options), F.interpolate(x, None, 1.75, name, corners))
    same("Resize", F.interpolate, ints(99, 1, 2, 3, 3, dtype=torch.uint8), [5, 4])
    paddings = {"zeros": [], "border": [ops.BorderPadding()], "reflection": [ops.ReflectionPadding()]}
    modes = {"nearest": ops.Nearest(), "bilinear": ops.Linearly(), "bicubic": ops.Cubically()}
    for (mode, option), (padding, outside), aligned in itertools.product(modes.items(), paddings.items(), (False, True)):
        large = [((2, 40, 21, 23), (2, 30, 31, 2)), ((0, 1, 2, 2), (0, 2, 2, 2))] * (padding == "zeros" and not aligned)
        for shape, places in [((2, 2, 4, 5), (2, 3, 7, 2))] + [((1, 2, 3, 1, 4), (1, 2, 3, 4, 3))] * (mode != "bicubic") + large:
            x, grid = drawn(*shape), drawn(*places, low=-40, high=40)
            call = ops.GridSample(x, grid, option, *outside, *[ops.AlignCorners()] * aligned)
            case(call, F.grid_sample(x, grid, mode, padding, aligned), twice=False)


def layers():
    for shape, groups, affine in ((2, 6, 3, 2), 3, True), ((3, 4), 1, False), ((2, 4, 5), 4, True), ((0, 4, 2), 2, False), ((3, 32, 20, 21), 8, True):
        same("GroupNorm", F.group_norm, drawn(*shape), groups, *([drawn(shape[1]), drawn(shape[1])] if affine else [None, None]), twice=shape[0] > 0)
    for name, count, bidirectional, batch_first, started, biased, steps, batch, size in [
        (name, *rest) for name in ("LSTM", "GRU") for rest in [
            (1, False, False, False, True, 4, 3, 5), (2, True, True, True, True, 3, 2, 3), (2, False, False, True, False, 1, 1, 4), (2, True, False, True, True, 9, 16, 32),
        ]
    ]:
        module = getattr(torch.nn, name)(6, size, count, biased, batch_first, bidirectional=bidirectional)
        weights = {key: drawn(*p.shape, low=-4, high=5) for key, p in module.named_parameters()}
        sets = [list(group) + [None] * (4 - len(group)) for group in itertools.batched(weights.values(), 4 if biased else 2)]
        x = drawn(batch, steps, 6) if batch_first else drawn(steps, batch, 6)
        states = [drawn(len(sets), batch, size) if started else None for _ in range(1 + (name == "LSTM"))]
        y, last = torch.func.functional_call(module, weights, (x, (tuple(states) if name == "LSTM" else states[0]) if started else None))
        call = getattr(ops, name)(x, *states, sets, *[ops.Bidirectional()] * bidirectional, *[ops.BatchFirst()] * batch_first)
        case(call, [y, *last] if name == "LSTM" else [y, last], twice=False)


def losses():
    for (reduction, option), shape in itertools.product({"mean": [], "sum": [ops.Summed()], "none": [ops.Unreduced()]}.items(), ((3, 7), (0, 2), ())):
        x, y, p = drawn(*shape), drawn(*shape), drawn(*shape, low=1, high=16)
        case(ops.BinaryCrossEntropyWithLogits(x, p, *option), F.binary_cross_entropy_with_logits(x, p, reduction=reduction))
        case(ops.MSELoss(x, y, *option), F.mse_loss(x, y, reduction=reduction))
        case(ops.HuberLoss(x, y, ops.Delta(0.7), *option), F.huber_loss(x, y, reduction, 0.7))
        case(ops.KLDiv(x, p, *option), F.kl_div(x, p, reduction=reduction))
    x, p, weights, positive = drawn(3, 7), drawn(3, 7, low=0, high=17), fixed(3, 1), fixed(7)
    case(ops.BinaryCrossEntropyWithLogits(x, p, ops.ClassWeights(weights), ops.PositiveWeights(positive)), F.binary_cross_entropy_with_logits(x, p, weights, pos_weight=positive))
    case(ops.KLDiv(x, p, ops.LogTargets(), ops.BatchMean()), F.kl_div(x, p, reduction="batchmean", log_target=True))
    x, p = given(0.0, 96, -96, 96, -96), torch.tensor([0.5, 0, 0, 1, 1])
    case(ops.BinaryCrossEntropyWithLogits(x, p, ops.Unreduced()), F.binary_cross_entropy_with_logits(x, p, reduction="none"), twice=False)
    case(ops.KLDiv(x, p, ops.Unreduced()), F.kl_div(x, p, reduction="none"))
    x = edges()
    case(ops.HuberLoss(x, number(0.0), ops.Unreduced()), F.huber_loss(x, torch.zeros(18), "none"), once=False)
    same("MSELoss", F.mse_loss, drawn(4, 1), drawn(3))
    same("MSELoss", F.mse_loss, drawn(300, 1_024), drawn(300, 1_024))
    for a, b, axis in (drawn(3, 7), drawn(3, 7), 1), (drawn(4, 1, 5), drawn(3, 5), -1), (drawn(4, 3), drawn(3), 0), (drawn(0, 3), drawn(0, 3), 1), (drawn(2, 0), drawn(2, 0), 1):
        same("CosineSimilarity", F.cosine_similarity, a, b, axis)
    a, b = given([0.0, 0], [0.0625, 0]), given([1.0, 2], [3, 4])
    case(ops.CosineSimilarity(a, b, 1, ops.Epsilon(0.5)), F.cosine_similarity(a, b, 1, 0.5), twice=False)
    for p, (first, second) in itertools.product((0.0, 0.5, 1.0, 2.0, 3.0, INF), (((3, 4), (5, 4)), ((2, 1, 30, 3), (2, 4, 3)), ((0, 3), (2, 3)))):
        a, b = tied(*first), tied(*second)
        case(ops.CDist(a, b, p), torch.cdist(a, b, p, "donot_use_mm_for_euclid_dist"), twice=False)


def large_models():
    """layers.py has the values of these. Here they are for the gradients of their gradients."""
    x, w, b = drawn(3, 4, 6), drawn(6), drawn(6)
    case(ops.LayerNorm(x, w, b), F.layer_norm(x, (6,), w, b))
    case(ops.RMSNorm(x, w, ops.Epsilon(0.5)), F.rms_norm(x, (6,), w, 0.5))
    case(ops.SoftMax(x, 1), x.softmax(1))
    case(ops.LogSoftMax(x, 2), x.log_softmax(2))
    for name, f in ("GELU", F.gelu), ("SiLU", F.silu), ("ReLU", F.relu):
        same(name, f, x)
    same("LogSumExp", torch.logsumexp, x, 1)
    same("Linear", F.linear, x, drawn(5, 6), drawn(5))
    same("Embedding", F.embedding, ints(5, 7), drawn(5, 3))
    images, w, b = drawn(2, 3, 6, 5), drawn(3), drawn(3)
    case(ops.BatchNorm(images, None, None, w, b), F.batch_norm(images, None, None, w, b, True))
    case(ops.MaxPool(images, [3], ops.Stride(2), ops.Padding(1)), F.max_pool2d(images, 3, 2, 1))
    same("Conv", F.conv2d, images, drawn(3, 3, 2, 2), b)
    logits, labels, shares, weights = drawn(5, 4), ints(4, 5), drawn(5, 4, low=1, high=9), fixed(4, low=1)
    case(ops.CrossEntropy(logits, labels, ops.ClassWeights(weights), ops.Smoothing(0.25), ops.IgnoreLabel(1)), F.cross_entropy(logits, labels, weights, ignore_index=1, label_smoothing=0.25))
    case(ops.CrossEntropy(logits, shares, ops.Unreduced()), F.cross_entropy(logits, shares, reduction="none"))
    q, k, v, mask = drawn(2, 4, 3, 8), drawn(2, 2, 5, 8), drawn(2, 2, 5, 4), drawn(3, 5)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        case(ops.Attention(q, k, v, ops.Causal()), F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True))
        case(ops.Attention(q, k, v, ops.Mask(mask)), F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True))
        lengths = torch.tensor([0, 3])
        case(ops.Attention(q, k, v, ops.Lengths(lengths)), F.scaled_dot_product_attention(q, k, v, torch.arange(5) < lengths.view(2, 1, 1, 1), enable_gqa=True))


for kind in unary, binary, ternary, reductions, scans, sorting, indexing, bags, shapes, values, einsums, windows, sampling, layers, losses, large_models:
    kind()
with gzip.GzipFile(pathlib.Path(__file__).with_name("functions.json.gz"), "wb", mtime=0) as file:
    file.write(json.dumps(cases, separators=(",", ":")).encode())
print(len(cases), "cases")
