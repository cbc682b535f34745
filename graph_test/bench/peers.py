"""Times NumPy and PyTorch for the Go benchmark, which sends one "library,op,dtype,side" a line and gets µs back."""
import functools
import json
import os
import sys
import time

# Settings that hold NumPy back on some hosts.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import torch

DEVICE = sys.argv[1]
NODES = 16
RUNS = 4  # between two waits for the device


def micros(f):
    def sample(calls):
        start = time.perf_counter()
        for _ in range(calls):
            f()
        return (time.perf_counter() - start) * 1e6 / calls

    f()
    calls = int(2000 / sample(2)) + 1
    return sorted(sample(calls) for _ in range(11))[5]


@functools.lru_cache(maxsize=1)
def operands(dtype, side):
    return [(torch.rand(side, side, device=DEVICE) * 100 + 1).to(getattr(torch, dtype)) for _ in range(3)]


def chain(a, b, c):
    return torch.remainder(torch.hypot(a, b) / c, 0.75) < torch.div(a, c, rounding_mode="floor")


compiled_chain = functools.cache(lambda: torch.compile(chain))

TORCH = {
    "hypot": torch.hypot,
    "lt": torch.lt,
    "div": torch.div,
    "trunc_div": functools.partial(torch.div, rounding_mode="trunc"),
    "floor_div": functools.partial(torch.div, rounding_mode="floor"),
    "remainder": torch.remainder,
    "zeros_like": lambda a, b, out=None: torch.zeros_like(a) if out is None else out.zero_(),
    "unsafe_view": lambda a, b, out=None: a.clone() if out is None else out.copy_(a),
}
NUMPY = {
    "hypot": np.hypot,
    "lt": np.less,
    "div": np.divide,
    "trunc_div": lambda a, b, out: np.trunc(np.divide(a, b, out=out), out=out),
    "floor_div": np.floor_divide,
    "remainder": np.remainder,
    "unsafe_view": lambda a, b, out: np.copyto(out, a),
}


def one_call(library, op, a, b, c):
    """Returns a function that does the op once, into an output that exists."""
    if op == "chain":
        f = compiled_chain() if library == "torch.compile" else chain
        return lambda: f(a, b, c)
    op, _, layout = op.partition(" ")
    if layout == "new":
        return functools.partial(TORCH[op], a, b)
    b = {"": b, "row": b[0].clone(), "column": b[:, :1].clone(), "transposed": b.T, "number": 3.0}[layout]
    out = torch.empty_like(TORCH[op](a, b), memory_format=torch.contiguous_format)
    if library == "numpy":
        return functools.partial(NUMPY[op], a.numpy(), b.numpy(), out=out.numpy())
    return functools.partial(TORCH[op], a, b, out=out)


def on_gpu(library, op, a, b, c):
    """Returns what one RunAll does, and the nodes in it."""
    if op == "200 divisions":
        near_one = b / 1000 + 1
        return lambda: functools.reduce(lambda x, _: x / near_one, range(200), a), 200
    if op in ("pageable", "pinned"):
        x, y, out = (t.cpu().pin_memory() if op == "pinned" else t.cpu() for t in (a, b, c))
        if op == "pageable":
            return lambda: (x.cuda() / y.cuda()).cpu(), 1
        return lambda: out.copy_(x.cuda(non_blocking=True) / y.cuda(non_blocking=True), non_blocking=True), 1
    calls = [one_call(library, op, a, b, c) for _ in range(NODES)]
    return lambda: [call() for call in calls], NODES


def product(op, dtype):
    """Takes "matmul BATCH M K N FORM", where FORM has a T for each operand that is stored transposed."""
    *sizes, form = op.split()[1:]
    batch, m, k, n = map(int, sizes)

    def matrices(rows, cols, stored):
        x = torch.rand(batch, *((cols, rows) if stored == "T" else (rows, cols)), dtype=getattr(torch, dtype)).squeeze(0)
        return x.mT if stored == "T" else x

    a, b = matrices(m, k, form[0]), matrices(k, n, form[1])
    return functools.partial(torch.mm if batch == 1 else torch.bmm, a, b, out=a @ b)


def measure(library, op, dtype, side):
    values = operands(dtype, int(side))
    if DEVICE == "cpu":
        result = micros(product(op, dtype) if op.startswith("matmul") else one_call(library, op, *values))
        if library == "torch":
            time.sleep(0.25)  # its OpenMP threads spin for 200 ms, which would slow whoever is next
        return result
    run, nodes = on_gpu(library, op, *values)
    runs = 1 if nodes == 1 else RUNS

    def queued():
        for _ in range(runs):
            run()
        torch.cuda.synchronize()

    return micros(queued) / (runs * nodes)


where = torch.cuda.get_device_name() if DEVICE == "cuda" else f"{torch.get_num_threads()} threads"
print(json.dumps(f"NumPy {np.__version__}, PyTorch {torch.__version__}, {where}"), flush=True)
for line in sys.stdin:
    print(measure(*line.strip().split(",")), flush=True)
