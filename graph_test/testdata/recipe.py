"""Writes recipe.safetensors: a run of PyTorch's, in float64, that recipe_test.go follows.

Each of its 50 steps adds up the gradients of two batches of different sizes. It has warm-up and a cosine rate, clipping, weight decay,
a group without decay, one with half the rate, a frozen table, a batch that is discarded, and two steps whose norm is not finite.
"""

import math

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
STEPS, WARM_UP, SIZES = 50, 10, (5, 3)

shapes = {"table": (11, 6), "hidden": (16, 6), "bias": (16,), "scale": (16,), "head": (4, 16)}
w = {name: (torch.randn(shape) / 2).requires_grad_(name != "table") for name, shape in shapes.items()}
record = {name: weight.detach().clone() for name, weight in w.items()}
for size in SIZES:
    record[f"ids {size}"] = torch.randint(11, (STEPS, size))
    record[f"labels {size}"] = record[f"ids {size}"] % 4
    record[f"gains {size}"] = torch.ones(STEPS, size, 1)
record["gains 5"][17, 2], record["gains 3"][0, 1] = math.nan, math.inf


def backward(step, size):
    x = F.embedding(record[f"ids {size}"][step], w["table"]) * record[f"gains {size}"][step]
    x = F.layer_norm(F.gelu(F.linear(x, w["hidden"], w["bias"])), (16,), w["scale"])
    F.cross_entropy(F.linear(x, w["head"]), record[f"labels {size}"][step]).backward()


def rate(step):
    return (step + 1) / WARM_UP if step < WARM_UP else (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))) / 2


groups = [{"params": [w["hidden"]]}, {"params": [w["bias"], w["scale"]], "weight_decay": 0}, {"params": [w["head"]], "lr": 0.01}]
solver = torch.optim.AdamW(groups, lr=0.02, weight_decay=0.1)
schedule, norms = torch.optim.lr_scheduler.LambdaLR(solver, rate), []
for step in range(STEPS):
    if step % 7 == 3:
        backward(step - 1, 5)
        solver.zero_grad()
    for size in SIZES[: 1 if step % 5 == 4 else 2]:
        backward(step, size)
    norms.append(torch.nn.utils.clip_grad_norm_(w.values(), 2.0))
    if norms[-1].isfinite():
        solver.step()
    solver.zero_grad()
    schedule.step()

record |= {"norms": torch.stack(norms)} | {f"last {name}": weight.detach() for name, weight in w.items()}
save_file(record, "recipe.safetensors")
