"""Writes down calls of package ops, which calls.go then makes: ops.Sum(x, ops.Along(0)) stands for just that."""

import itertools
import math

import torch

BUCKETS = 251
PRIME = 2**31 - 1
seeds = itertools.count(1_000_003, 7_000_003)


class Call:
    def __init__(self, name, *args):
        self.name, self.args = name, args


class Ops:
    def __getattr__(self, name):
        return lambda *args: Call(name, *args)


ops = Ops()


def cooked(shape, low, count, unit=1, dtype=None, rises=False, device="cpu"):
    """Returns a tensor that Go makes from its recipe. Without a dtype it has the default floats."""
    seed = next(seeds) % 2**30
    at = torch.arange(math.prod(shape), device=device)
    if not rises:
        at = (at + seed) * 48271 % PRIME
        at = (at * at + 12345) % PRIME
        at = at * at % PRIME % count
    t = ((at + low).double() * unit).to(dtype or torch.get_default_dtype()).view(shape)
    t.recipe = {"Seed": seed, "Low": low, "Count": count, "Unit": unit, "Rises": rises}
    return t


def encode(call, operands):
    """Returns a call as calls.go reads it, and adds its tensors to the operands."""
    if isinstance(call, Call):
        return {"Name": call.name, "Args": [encode(a, operands) for a in call.args]}
    if isinstance(call, (list, tuple)):
        return [encode(a, operands) for a in call]
    if isinstance(call, torch.Tensor):
        if not any(call is t for t in operands):
            operands.append(call)
        return next(i for i, t in enumerate(operands) if call is t)
    if isinstance(call, torch.dtype):
        return dtype_name(call)
    return str(call) if isinstance(call, float) and not math.isfinite(call) else call


def dtype_name(dtype):
    return "float" if dtype == torch.get_default_dtype() else str(dtype).removeprefix("torch.")


def record(t, digested=False):
    """Returns a calls.Tensor."""
    head = {"Dtype": dtype_name(t.dtype), "Shape": list(t.shape)}
    if hasattr(t, "recipe") and not digested:
        return head | {"Recipe": t.recipe}
    values = t.detach().flatten()
    if digested and len(values) > BUCKETS:
        rows = torch.nn.functional.pad(values.double(), (0, -len(values) % BUCKETS)).view(-1, BUCKETS)
        values = (rows * (1 + torch.arange(len(rows), device=t.device) % 7)[:, None]).sum(0)
    spell = "{:.14g}".format if values.is_floating_point() else lambda v: str(int(v))
    return head | {"Values": " ".join(map(spell, values.tolist()))}
