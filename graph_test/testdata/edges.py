"""Writes edges.json.gz: what PyTorch gives in float32 at 0, infinities, NaN, saturation and empty shapes.

Each case has the name of its graph in edges_test.go. The incoming gradient is 1, 2, 3, 1, 2, 3 and so on. The functions with a
docstring are where docs/numerics.md lists a difference. It needs PyTorch, so no go generate calls it. Run it in this folder.
"""
import gzip
import itertools
import json

import torch
import torch.nn.functional as F

INF, NAN = float("inf"), float("nan")
SPECIALS = [0.0, -0.0, 1, -1, 0.5, 2, -3, INF, -INF, NAN, 1e-20, -1e-20, 20, -20, 50, -120, 89, 120, 1e20, -1e20, 3e38, -3e38]
FEW = [0.0, 1, -1, 0.5, 2, -3, INF, -INF, NAN]
ROWS = [
    [0, 0, 0, 0], [1, -2, 3, 0], [-40, 95, 94, 0], [1000, 1001, 999, 0], [-INF, 1, 2, -INF], [-INF] * 4, [INF, 1, 2, 3],
    [INF, -INF, 0, 1], [NAN, 1, 2, 3], [1, 2, NAN, 3], [-1e4, -2e4, -3e4, -1.5e4], [1234.567] * 4,
]


def pairs(first, second):
    return list(zip(*itertools.product(first, second)))


def first_of_ties(choose):
    """Gorgonia gives the gradient of a tie to the first operand, where PyTorch halves it."""
    return lambda a, b: torch.where(a == b, a, choose(a, b))


def rectify(x, slope=0.0):
    """Gorgonia's slope at 0 is 1, where PyTorch's is that of the negative side. At a NaN both sides count."""
    return torch.where(x == 0, x, F.relu(x) - slope * F.relu(-x) if slope else F.relu(x))


def sign(x):
    """A NaN stays one, where PyTorch gives 0. So does the gradient of an absolute value."""
    return torch.where(x.isnan(), NAN, x.sign())


def absolute(x):
    return x * sign(x).detach()


def mish(x):
    """It is a product, whose gradient is NaN once x times the incoming gradient overflows."""
    return x * F.softplus(x).tanh()


def hypot(a, b):
    """Its gradient at the origin is 0, where PyTorch's is NaN."""
    origin = (a == 0) & (b == 0)
    return torch.where(origin, 0, torch.hypot(torch.where(origin, 1, a), b))


def cross_entropy_of_logits(x, target):
    """An infinite logit gives the limit, where PyTorch often gives NaN."""
    loss = F.binary_cross_entropy_with_logits(x, target, reduction="none")
    with torch.no_grad():
        infinite = x.isinf()
        loss.data[infinite] = torch.where((x > 0) == target, 0, INF)[infinite]
    return loss


def in_float64(f):
    """In float32 PyTorch's norm of equal values is not 0."""
    return lambda x: f(x.double()).float()


def every_tie(x):
    """Gorgonia gives the whole gradient to each element that equals the maximum, where PyTorch shares it out."""
    largest = x.detach().amax(1)
    total = torch.where(x == largest[:, None], x, 0).sum(1)
    total.data[:] = largest
    return total


def sparsemax_by_sorting(x):
    shifted = x - x.detach().amax(1, keepdim=True)
    falling = shifted.sort(1, descending=True).values
    thresholds = (falling.cumsum(1) - 1) / torch.arange(1, x.shape[1] + 1)
    chosen = (falling > thresholds).sum(1, keepdim=True).clamp(min=1)
    undefined = shifted.isnan().any(1, keepdim=True)  # as a softmax is
    return F.relu(shifted - thresholds.gather(1, chosen - 1)) * torch.where(undefined, NAN, 1)


def image(x):
    return x.reshape(len(x), 1, 2, 2)


UNARY = {
    "Abs": absolute, "Sign": sign, "Ceil": torch.ceil, "Floor": torch.floor, "Sin": torch.sin, "Cos": torch.cos,
    "Exp": torch.exp, "Log": torch.log, "Log2": torch.log2, "Neg": torch.neg, "Square": torch.square, "Sqrt": torch.sqrt,
    "Inverse": torch.reciprocal, "InverseSqrt": torch.rsqrt, "Cube": lambda x: x**3, "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid, "Log1p": torch.log1p, "Expm1": torch.expm1, "Softplus": F.softplus, "Mish": mish,
    "Rectify": rectify, "LeakyRelu": lambda x: rectify(x, 0.125), "Log of Sigmoid": F.logsigmoid,
    "Sqrt of Rectify": lambda x: rectify(x).sqrt(), "Dropout of none": lambda x: F.dropout(x, 0.0),
}
BINARY = {
    "Add": torch.add, "Sub": torch.sub, "HadamardProd": torch.mul, "HadamardDiv": torch.div, "Pow": torch.pow,
    "MinBetween": first_of_ties(torch.minimum), "MaxBetween": first_of_ties(torch.maximum),
    "ops.Hypot": hypot, "ops.Div": torch.div, "ops.Remainder": torch.remainder,
    "ops.FloorDiv": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "ops.TruncDiv": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "Sqrt of MaxBetween": lambda a, b: first_of_ties(torch.maximum)(a, b).sqrt(),
    "Lt": lambda a, b: (a < b).float(), "Gte": lambda a, b: (a >= b).float(), "Ne": lambda a, b: (a != b).float(),
    "Gt": lambda a, b: (a > b).float(), "Lte": lambda a, b: (a <= b).float(), "Eq": lambda a, b: (a == b).float(),
}
ALONG_ROWS = {
    "Sum": lambda x: x.sum(1), "Mean": lambda x: x.mean(1), "SoftMax": lambda x: x.softmax(1),
    "LogSoftMax": lambda x: x.log_softmax(1), "Log of SoftMax": lambda x: x.log_softmax(1),
    "Log of ops.SoftMax": lambda x: x.log_softmax(1), "ops.LogSumExp": lambda x: x.logsumexp(1),
    **{f"{package}Norm {p}": lambda x, p=p: torch.linalg.vector_norm(x, p, 1) for package in ("", "ops.") for p in (2, 3, 4)},
    "Norm 1": lambda x: absolute(x).sum(1), "ops.Norm 1": lambda x: absolute(x).sum(1),
}
OF_IMAGES = {
    "Max": every_tie, "MaxPool2D": lambda x: F.max_pool2d(image(x), 2), "AveragePool2D": lambda x: F.avg_pool2d(image(x), 2),
    "GlobalAveragePool2D": lambda x: F.adaptive_avg_pool2d(image(x), 1), "Upsample2D": lambda x: F.interpolate(image(x), scale_factor=2),
    "MaxPool1D": lambda x: F.max_pool2d(image(x), (1, 2)), "Im2Col": lambda x: x.clone(), "Sparsemax": sparsemax_by_sorting,
    "ByIndices": lambda x: x[[6, 0, 6, 8]], "Transpose": lambda x: x.T,
    "GroupNorm": in_float64(lambda x: F.group_norm(image(x), 1)),
    "BatchNorm": in_float64(lambda x: F.batch_norm(x.reshape(1, -1, 2, 2), None, None, training=True)),
}


def cases():
    for name, f in UNARY.items():
        yield name, f, [SPECIALS]
        yield name, f, [torch.empty(2, 0)]
    for name, f in BINARY.items():
        yield name, f, pairs(FEW, FEW)
        yield name, f, [torch.empty(0, 3)] * 2
    for name, f in ALONG_ROWS.items():
        yield name, f, [ROWS]
        yield name, f, [torch.empty(2, 0)]
        if name.startswith("ops.") or "SoftMax" in name:  # G.Sum cannot build a result that is empty
            yield name, f, [torch.empty(0, 3)]
    for name, f in OF_IMAGES.items():
        yield name, f, [ROWS]
    for row in ROWS:
        yield "LogSumExp", lambda x: x.logsumexp(0), [row]
    for package in "", "ops.":
        yield package + "BinaryXent", lambda p, t: F.binary_cross_entropy(p, t, reduction="none"), pairs([0, 1, 0.5, 1e-30, 0.99], [0, 1, 0.25])
        yield package + "BinaryXent of Sigmoid", cross_entropy_of_logits, pairs(SPECIALS, [0, 1, 0.25])
    for a, b in (ROWS[:7], [[1, 0], [0, 1], [2, -1], [1, 1]]), (torch.empty(2, 0), torch.empty(0, 3)), (torch.empty(0, 2), torch.ones(2, 3)):
        yield "Mul", torch.mm, [a, b]
    for second in FEW[::-1], FEW[:7]:
        yield "OuterProd", torch.outer, [FEW, second]
    yield "OuterProd", torch.outer, [FEW[:6], FEW[5::-1]]
    yield "BatchedMatMul", torch.bmm, [[ROWS[:4], ROWS[4:8]], [[[1, 0], [0, 1], [2, -1], [1, 1]]] * 2]
    yield "Tensordot", lambda a, b: torch.tensordot(a, b, ([1], [1])), [ROWS[:9], [[1, 0, 2, 1], [0, 1, -1, 1]]]
    yield "Conv2d", lambda x, w: F.conv2d(image(x), image(w)), [ROWS[:4], [[1, 0, -2, 1], [0, 0, 0, 0]]]
    yield "Conv1d", lambda x, w: F.conv1d(x[:, None], w[:, None]), [ROWS[:4], [[1, 0, -2], [0, 0, 0]]]
    yield "Concat", lambda a, b: torch.cat([a, b], 1), [ROWS, ROWS[::-1]]
    yield "BroadcastAdd", torch.add, [ROWS, [[0, INF, -INF, NAN]]]
    yield "BroadcastHadamardProd", torch.mul, [ROWS[:4], [[0, INF, -1, NAN]]]
    yield "ops.Concat", lambda a, b: torch.cat([a, b], 1), [ROWS, torch.empty(len(ROWS), 0)]
    yield "ops.Slice of nothing", lambda x: x[:, 1:1], [ROWS]


def spelt(t):
    return {"Shape": list(t.shape), "Values": [repr(v) for v in t.flatten().tolist()]}


def vector(name, f, operands):
    operands = [torch.as_tensor(x, dtype=torch.float32).clone().requires_grad_() for x in operands]
    y = f(*operands)
    if y.requires_grad:
        y.backward((torch.arange(y.numel()) % 3 + 1.0).reshape(y.shape))
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in operands]
    return {"Name": name, "Operands": [spelt(x) for x in operands], "Result": spelt(y), "Gradients": [spelt(g) for g in gradients]}


with gzip.GzipFile("edges.json.gz", "wb", mtime=0) as out:
    out.write(json.dumps([vector(*case) for case in cases()]).encode())
