"""Writes vectors.jsonl.gz, the conformance vectors: values from NumPy, dtypes from PyTorch. Run it in this folder.

It needs both packages, so no go generate calls it. docs/numerics.md states the rules that it follows.
"""
import gzip
import itertools
import json

import numpy as np
import torch

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
OPS = ["hypot", "lt", "div", "trunc_div", "floor_div", "remainder"]
RANDOM = np.random.default_rng(1)
np.seterr(all="ignore")


class Refused(Exception):
    """The kind of error that a case must give."""


def tensor(values, dtype):
    return torch.tensor(values, dtype=torch.float64 if dtype in FLOATS else torch.int64).to(getattr(torch, dtype))


def is_weak(t, other):
    return t.dim() == 0 and other.dim() > 0


def on_floats(op, a, b, dtype):
    work = torch.float64 if dtype == torch.float64 else torch.float32

    def operand(t, other):
        return (t if is_weak(t, other) and op != "lt" else t.to(work).to(dtype)).to(work).numpy()

    rule = {"lt": np.less, "div": np.divide, "trunc_div": lambda x, y: np.trunc(x / y), "floor_div": np.floor_divide,
            "remainder": np.remainder, "hypot": lambda x, y: np.hypot(x, y, dtype=np.longdouble).astype(x.dtype)}[op]
    result = torch.from_numpy(np.asarray(rule(operand(a, b), operand(b, a))))
    return result if op == "lt" else result.to(dtype)


def on_integers(op, a, b, dtype):
    x, y = a.to(torch.int64).numpy(), b.to(torch.int64).numpy()
    if op == "lt":
        return torch.from_numpy(np.asarray(x < y))
    if dtype == torch.bool:
        raise Refused("dtype")
    if any(not torch.iinfo(dtype).min <= int(t) <= torch.iinfo(dtype).max for t in (x, y) if t.ndim == 0):
        raise Refused("range")
    if (y == 0).any() and np.broadcast(x, y).size > 0:
        raise Refused("zero")
    result = {"trunc_div": (x - np.fmod(x, y)) // y, "floor_div": x // y, "remainder": x % y}[op]
    return torch.from_numpy(np.asarray(result)).to(dtype)


def answer(op, a, b):
    try:
        np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise Refused("shape") from None
    dtype = torch.result_type(a, b)
    if op in ("div", "hypot") and not dtype.is_floating_point:
        dtype = torch.float32
    return (on_floats if dtype.is_floating_point else on_integers)(op, a, b, dtype)


def stored(t):
    data = bytes(t.reshape(-1).contiguous().view(torch.uint8).tolist())
    return {"dtype": str(t.dtype).removeprefix("torch."), "shape": list(t.shape), "hex": data.hex()}


def vector(name, op, a, b):
    case = {"name": name, "op": op, "a": stored(a), "b": stored(b)}
    try:
        return case | {"want": stored(answer(op, a, b)), "ulp": int(op == "hypot")}
    except Refused as kind:
        return case | {"error": str(kind)}


def moderate(dtype, *shape):
    """Values up to 100 in size, and none of them 0 unless they are bools."""
    if dtype == "bool":
        return tensor(RANDOM.integers(0, 2, shape), dtype)
    sizes = RANDOM.uniform(0.01, 100, shape) if dtype in FLOATS else RANDOM.integers(1, 100, shape)
    return tensor(sizes * (1 if dtype == "uint8" else RANDOM.choice([-1, 1], shape)), dtype)


def any_bits(dtype, count):
    t = torch.from_numpy(RANDOM.integers(0, 256, count * getattr(torch, dtype).itemsize, np.uint8)).view(getattr(torch, dtype))
    return torch.where(t == 0, torch.ones_like(t), t)


def special(dtype):
    if dtype in INTEGERS:
        low, high = torch.iinfo(getattr(torch, dtype)).min, torch.iinfo(getattr(torch, dtype)).max
        return sorted({v for v in (low, low + 1, -7, -2, -1, 0, 1, 2, 7, high - 1, high) if v >= low})
    info = torch.finfo(getattr(torch, dtype))
    sizes = [0.0, info.tiny * info.eps, info.tiny, 0.1, 1, 3, 7.5, 1 / info.eps + 1, info.max, np.inf]
    return [sign * size for size in sizes for sign in (1, -1)] + [np.nan]


def reported():
    """Cases that have gone wrong in some library, each alone and long enough for a vector kernel."""
    for name, op, dtype, a, b in [
        ("huge quotient", "remainder", "float32", [1e20], [3]),
        ("quotient overflows", "remainder", "float64", [1e308], [0.5]),
        ("sign of zero", "remainder", "float32", [-1, 2, -0.0], [1, -1, 2]),
        ("zero divisor", "remainder", "int64", [1], [0]),
        ("lowest by -1", "trunc_div", "int32", [-2**31], [-1]),
        ("narrow last", "floor_div", "bfloat16", [560], [3]),
        ("no reciprocal", "div", "float32", [169], 13),
        ("scalar beyond half", "div", "float16", [3388], 2**19),
        ("scalar beyond dtype", "lt", "uint8", [1], 256),
        ("scalar beyond dtype", "floor_div", "int16", [1], 2**15),
        ("squares overflow", "hypot", "float64", [1e303], [1e303]),
        ("infinity beats NaN", "hypot", "float32", [np.inf, np.nan], [np.nan, -np.inf]),
    ]:
        for times in (1, 67):
            yield f"reported: {name}", op, tensor(a * times, dtype), tensor(b, "int64") if isinstance(b, int) else tensor(b * times, dtype)


def of_one_dtype(op, dtype):
    divides = dtype in INTEGERS and op in OPS[3:]
    a, b = zip(*(pair for pair in itertools.product(special(dtype), repeat=2) if not divides or pair[1] != 0))
    yield "special values", op, tensor(a, dtype), tensor(b, dtype)
    for make in (moderate, any_bits):
        count = int(RANDOM.integers(64, 128))
        yield "random", op, make(dtype, count), make(dtype, count)
    for scalar in (moderate("float64"), moderate("int64").abs(), tensor(-3, "int64")):
        yield "scalar right", op, moderate(dtype, 19), scalar
        yield "scalar left", op, scalar, moderate(dtype, 19)


BROADCASTS = [((3, 4), (4,)), ((3, 1), (1, 5)), ((4,), (4, 1)), ((2, 3, 9), (3, 1)), ((1,), (1, 1)), ((), ()),
              ((2, 1, 3, 1, 2, 1), (2, 1, 2, 1, 3)), ((0, 3), (3,)), ((2, 3), (2,)), ((2, 3), (3, 2))]


def cases():
    yield from reported()
    for op in OPS:
        for dtype in FLOATS + INTEGERS:
            yield from of_one_dtype(op, dtype)
        for left, right in itertools.product(["bool"] + INTEGERS + FLOATS, repeat=2):
            yield "promotion", op, moderate(left, 3), moderate(right, 3)
        for shapes, dtype, order in itertools.product(BROADCASTS, ["float32", "float64", "int32"], (1, -1)):
            yield "broadcast", op, *(moderate(dtype, *shape) for shape in shapes[::order])


if __name__ == "__main__":
    with gzip.GzipFile("vectors.jsonl.gz", "wb", mtime=0) as out:
        for case in cases():
            out.write(json.dumps(vector(*case), separators=(",", ":")).encode() + b"\n")
