"""Writes layers.json.gz: PyTorch's results and gradients for the cases of layers_test.go, in float64.

The operands are multiples of 1/16, which every float type holds exactly.
"""

import gzip
import json
import math

import torch
import torch.nn.functional as F
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM
from transformers.models.gptj.modeling_gptj import rotate_every_two
from transformers.models.llama.modeling_llama import rotate_half

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
INF, NAN = math.inf, math.nan


def fixed(*shape, low=-32, high=32):
    return torch.randint(low, high, shape) / 16


def drawn(*shape, **bounds):
    """An operand whose gradient is wanted."""
    return fixed(*shape, **bounds).requires_grad_()


def given(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def distinct(*shape):
    count = math.prod(shape)
    return ((torch.randperm(count) - count // 2) / 16).view(shape).requires_grad_()


def ints(count, *shape, dtype=torch.int64):
    return torch.randint(count, shape, dtype=dtype)


def holding(t, where, value):
    with torch.no_grad():
        t[where] = value
    return t


def attention(**options):
    return lambda q, k, v, mask=None: F.scaled_dot_product_attention(q, k, v, mask, **options)


def within(q, k, v, lengths, causal=False):
    seen = torch.arange(k.shape[-2]) < lengths.view(-1, 1, 1, 1)
    if causal:
        seen = seen & torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()
    return F.scaled_dot_product_attention(q, k.nan_to_num(), v.nan_to_num(), seen)


def rotary(x, positions=None, base=1e4, frequencies=None, interleaved=False):
    size = x.shape[-1]
    positions = torch.arange(x.shape[-2]) if positions is None else positions
    angles = positions[..., None] * (torch.tensor(frequencies) if frequencies else base ** -(torch.arange(0, size, 2) / size))
    if interleaved:
        angles = angles.repeat_interleave(2, -1)
        return x * angles.cos() + rotate_every_two(x) * angles.sin()
    angles = torch.cat((angles, angles), -1)
    return x * angles.cos() + rotate_half(x) * angles.sin()


def entropy(**options):
    return lambda x, y, weight=None: F.cross_entropy(x, y if y.is_floating_point() else y.long(), weight, **options)


def heads(batch=2, count=2, key_heads=2, queries=5, keys=5, size=8, value_size=8):
    return [drawn(batch, count, queries, size), drawn(batch, key_heads, keys, size), drawn(batch, key_heads, keys, value_size)]


def edges():
    return given(0.0, -0.0, 1 / 16, -1 / 16, 3, -3, 9, -9, 96, -96, NAN)


CASES = {
    "Add": (torch.add, [drawn(2, 1, 3), drawn(4, 1)]),
    "Sub": (torch.sub, [drawn(3), drawn(2, 3)]),
    "Mul": (torch.mul, [drawn(2, 3), drawn(2, 1)]),
    "Cast": (lambda x: x * x.long(), [drawn(2, 9)]),
    "Erf": (torch.erf, [drawn(40, low=-64, high=64)]),
    "Erf at edges": (torch.erf, [given(0.0, -0.0, 9, -96, INF, -INF, NAN)]),
    "Reshape": (lambda x: x.reshape(4, -1), [drawn(2, 3, 4)]),
    "Permute": (lambda x: x.permute(-1, 0, 3, 2, 1), [drawn(2, 3, 1, 2, 4)]),
    "Narrow": (lambda x: x.narrow(-2, -2, 1), [drawn(2, 4, 3)]),
    "Split evenly": (lambda x: (lambda a, b, c: a * b * c)(*x.split(2, -1)), [drawn(3, 5)]),
    "Split by sizes": (lambda x: (lambda a, b, c: a * b * c)(*x.split([1, 1, 4], 0)), [drawn(6, 2)]),
    "MatMul": (torch.matmul, [drawn(3, 4), drawn(4, 5)]),
    "MatMul of stacks": (torch.matmul, [drawn(2, 1, 3, 4), drawn(3, 4, 2)]),
    "MatMul of a stack and a matrix": (torch.matmul, [drawn(2, 3, 4), drawn(1, 1, 4, 2)]),
    "MatMul of a vector and a stack": (torch.matmul, [drawn(4), drawn(3, 4, 2)]),
    "MatMul of a stack and a vector": (torch.matmul, [drawn(2, 3, 4), drawn(4)]),
    "MatMul of vectors": (torch.matmul, [drawn(4), drawn(4)]),
    "Linear": (F.linear, [drawn(2, 9, 24), drawn(17, 24), drawn(17)]),
    "Linear of a vector": (F.linear, [drawn(4), drawn(3, 4), drawn(3)]),
    "Linear without a bias": (F.linear, [drawn(5, 4), drawn(3, 4)]),
    "Embedding": (F.embedding, [ints(5, 2, 3, 2), drawn(6, 4)]),
    "Embedding of bytes": (lambda ids, table: F.embedding(ids.long(), table), [ints(3, 7, dtype=torch.uint8), drawn(3, 5)]),
    "ReLU": (F.relu, [given(0.0, 1 / 16, -1 / 16, 3, INF, -INF, NAN)]),
    "GELU": (F.gelu, [drawn(40, low=-80, high=80)]),
    "GELU at edges": (F.gelu, [edges()]),
    "GELU by tanh": (lambda x: F.gelu(x, approximate="tanh"), [drawn(40, low=-80, high=80)]),
    "GELU by tanh at edges": (lambda x: F.gelu(x, approximate="tanh"), [edges()]),
    "SiLU": (F.silu, [drawn(40, low=-80, high=80)]),
    "SiLU at edges": (F.silu, [edges()]),
    "LayerNorm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), [drawn(2, 3, 12), drawn(12), drawn(12)]),
    "LayerNorm of two axes": (lambda x, w: F.layer_norm(x, w.shape, w, eps=0.5), [drawn(2, 3, 5), drawn(3, 5)]),
    "LayerNorm without weights": (lambda x: F.layer_norm(x, [7]), [drawn(3, 7, low=96, high=128)]),
    "RMSNorm": (lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), [drawn(2, 3, 12), drawn(12)]),
    "RMSNorm without a weight": (lambda x: F.rms_norm(x, [7]), [drawn(3, 7)]),
    "BatchNorm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [drawn(3, 4, 2, 5), drawn(4), drawn(4)]),
    "BatchNorm of rows": (lambda x: F.batch_norm(x, None, None, training=True, eps=0.25), [drawn(6, 3)]),
    "BatchNorm after Conv": (lambda x, f, w, b: F.batch_norm(F.conv2d(x, f), None, None, w, b, True),
                             [drawn(2, 3, 4, 4), drawn(8, 3, 2, 2), drawn(8), drawn(8)]),
    "Attention": (attention(), heads(keys=7)),
    "Attention of matrices": (attention(scale=-0.25), [drawn(3, 5), drawn(4, 5), drawn(4, 2)]),
    "Attention that broadcasts": (attention(), [drawn(2, 1, 2, 3, 4), drawn(2, 1, 5, 4), drawn(1, 5, 4)]),
    "causal Attention": (attention(is_causal=True), heads(queries=18, keys=18)),
    "causal Attention to more keys": (attention(is_causal=True), heads(keys=7, value_size=12)),
    "causal Attention to fewer keys": (attention(is_causal=True), heads(keys=3)),
    "grouped Attention": (attention(is_causal=True, enable_gqa=True), heads(count=6)),
    "Attention with bools": (attention(), heads() + [holding(torch.rand(2, 1, 5, 5) < 0.7, (0, 0, 2), False)]),
    "Attention with a bias": (attention(), heads() + [holding(drawn(2, 5, 5), (0, 1, 3), -INF)]),
    "Attention with lengths": (within, [holding(t, (0, ..., slice(3, None), slice(None)), NAN) if i else t for i, t in enumerate(heads(3))]
                               + [torch.tensor([3, 0, 5], dtype=torch.int32)]),
    "causal Attention with lengths": (lambda *x: within(*x, causal=True), heads() + [torch.tensor([2, 4])]),
    "Rotary": (rotary, [drawn(2, 3, 5, 8)]),
    "Rotary at positions": (lambda x, at: rotary(x, at[:, None], 500), [drawn(2, 3, 5, 4), ints(40, 2, 5)]),
    "interleaved Rotary": (lambda x: rotary(x, frequencies=[1, 0.25, 0.125], interleaved=True), [drawn(1, 2, 5, 6)]),
    "CrossEntropy": (entropy(), [drawn(6, 5), holding(ints(5, 6), 2, -100)]),
    "CrossEntropy of one row": (entropy(), [drawn(5), torch.tensor(3, dtype=torch.int16)]),
    "CrossEntropy with -inf": (entropy(), [holding(drawn(3, 4), (..., 1), -INF), torch.tensor([0, 2, 3])]),
    "CrossEntropy of nothing": (entropy(), [drawn(2, 3), torch.tensor([-100, -100])]),
    "CrossEntropy of pixels": (entropy(ignore_index=1, label_smoothing=0.25), [drawn(2, 4, 3, 2), ints(4, 2, 3, 2), fixed(4, low=1)]),
    "summed CrossEntropy": (entropy(reduction="sum"), [drawn(6, 5), ints(5, 6, dtype=torch.uint8), fixed(5, low=1)]),
    "unreduced CrossEntropy": (entropy(reduction="none", label_smoothing=0.125), [drawn(6, 5), holding(ints(5, 6), 2, -100)]),
    "CrossEntropy of probabilities": (entropy(), [drawn(6, 5), drawn(6, 5, low=0, high=8)]),
    "smooth CrossEntropy of probabilities": (entropy(label_smoothing=0.25), [drawn(3, 5, 2), drawn(3, 5, 2, low=0, high=8), fixed(5, low=1)]),
    "Conv of lines": (lambda *x: F.conv1d(*x, 2, 1), [drawn(2, 3, 9), drawn(4, 3, 3), drawn(4)]),
    "Conv": (lambda *x: F.conv2d(*x, (2, 1), (1, 2), (1, 2)), [drawn(2, 3, 6, 5), drawn(4, 3, 3, 2), drawn(4)]),
    "Conv in groups": (lambda x, f: F.conv2d(x, f, stride=2, groups=2), [drawn(2, 4, 5, 5), drawn(6, 2, 2, 3)]),
    "depthwise Conv": (lambda *x: F.conv2d(*x, padding=1, groups=8), [drawn(2, 8, 4, 3), drawn(8, 1, 3, 3), drawn(8)]),
    "Conv of volumes": (lambda *x: F.conv3d(*x, (2, 1, 1), (1, 0, 1), (1, 2, 1), 2), [drawn(2, 4, 4, 4, 3), drawn(2, 2, 3, 2, 2), drawn(2)]),
    "MaxPool of lines": (lambda x: F.max_pool1d(x, 2, ceil_mode=True), [distinct(2, 3, 7)]),
    "MaxPool": (lambda x: F.max_pool2d(x, 3, 2, 1), [distinct(2, 2, 7, 6)]),
    "MaxPool with ties": (lambda x: F.max_pool2d(x, (2, 3), 1), [holding(drawn(1, 2, 4, 5, low=0, high=2), (0, 0, 1, 1), NAN)]),
    "MaxPool in ceil mode": (lambda x: F.max_pool2d(x, (3, 2), (2, 3), (1, 0), ceil_mode=True), [distinct(2, 2, 6, 6)]),
    "dilated MaxPool": (lambda x: F.max_pool2d(x, 2, (1, 2), 1, (3, 2)), [distinct(1, 2, 7, 8)]),
    "MaxPool of volumes": (lambda x: F.max_pool3d(x, (3, 2, 2), (2, 1, 2), (1, 0, 1), ceil_mode=True), [distinct(2, 2, 4, 3, 4)]),
    "MaxPool after Conv": (lambda x, f: F.max_pool2d(F.conv2d(x, f), 3, 2, 1), [distinct(1, 2, 5, 6), (torch.eye(2).repeat(4, 1).view(8, 2, 1, 1)).requires_grad_()]),
    "global AdaptiveAvgPool": (lambda x: F.adaptive_avg_pool2d(x, 1), [drawn(2, 3, 4, 5)]),
    "AdaptiveAvgPool": (lambda x: F.adaptive_avg_pool2d(x, (3, 2)), [drawn(2, 3, 7, 6)]),
    "AdaptiveAvgPool up": (lambda x: F.adaptive_avg_pool1d(x, 7), [holding(drawn(2, 2, 3), (0, 0, 0), INF)]),
    "AdaptiveAvgPool of volumes": (lambda x: F.adaptive_avg_pool3d(x, (2, 1, 4)), [drawn(1, 2, 5, 3, 6)]),
}


def spelt(t):
    return None if t is None else {"Dtype": str(t.dtype)[6:], "Shape": list(t.shape), "Values": " ".join(f"{v:.15g}" for v in t.flatten().tolist())}


def case(name, result, operands, incoming):
    (result * incoming).sum().backward()
    return {"Name": name, "Operands": [spelt(t) for t in operands], "Gradients": [spelt(t.grad) for t in operands],
            "Result": spelt(result), "Incoming": spelt(incoming)}


def layer(name, function, operands):
    result = function(*operands)
    return case(name, result, operands, fixed(*result.shape, low=4, high=32) * (-1) ** ints(2, *result.shape))


def model(name, net, transposed=()):
    """The weights come in the order of their use, which for these two is that of their classes, but for Llama's norms."""
    def use(item):
        layer, _, rest = item[0].partition("layers.")[2].partition(".")
        order = ["input_layernorm", "self_attn", "post_attention_layernorm", "mlp"]
        return (1, int(layer), order.index(rest.split(".")[0])) if layer else (0 if "embed" in item[0] else 2,)

    named = sorted(net.eval().named_parameters(), key=use)
    with torch.no_grad():
        for _, weight in named:
            weight.copy_(fixed(*weight.shape, low=-6, high=7) + (weight.mean() == 1))
    tokens, labels = ints(23, 2, 7), ints(23, 14)
    logits = net(tokens).logits.flatten(0, 1)
    loss = F.cross_entropy(logits, labels)
    loss.backward()
    stored = [(w.T, w.grad.T) if w.dim() == 2 and any(part in n for part in transposed) else (w, w.grad) for n, w in named]
    return {"Name": name, "Operands": [spelt(t) for t in (tokens, labels, *(w for w, _ in stored))],
            "Gradients": [None, None] + [spelt(g) for _, g in stored], "Result": spelt(logits), "Incoming": spelt(loss)}


def running_statistics():
    """Two steps of training, and then one of evaluation."""
    x, weight, bias = drawn(3, 4, 5), drawn(4), drawn(4)
    mean, variance = torch.zeros(4), torch.ones(4)
    for _ in range(2):
        F.batch_norm(x, mean, variance, weight, bias, True, 0.25)
    return case("running statistics", F.batch_norm(x, mean, variance, weight, bias), [x, weight, bias, mean, variance], fixed(3, 4, 5))


cases = [layer(name, *parts) for name, parts in CASES.items()] + [running_statistics()]
cases.append(model("GPT-2", GPT2LMHeadModel(GPT2Config(vocab_size=23, n_positions=7, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)), [".c_"]))
cases.append(model("Llama", LlamaForCausalLM(LlamaConfig(vocab_size=23, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=4,
                                                         num_key_value_heads=2, rms_norm_eps=1e-5))))
with gzip.GzipFile("layers.json.gz", "wb", mtime=0) as file:
    file.write(json.dumps(cases).encode())
