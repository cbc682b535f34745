"""The PyTorch twins of graph_test/internal/workloads, as one contestant of the training benchmark. See trainee.go."""
import ctypes
import functools
import json
import statistics
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

JOB = json.loads(sys.argv[1])
C, DEVICE = JOB["Config"], "cuda" if JOB["GPU"] else "cpu"
LAYOUT = torch.channels_last if JOB["Form"] == "channels last" else torch.contiguous_format
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = JOB["Precision"] != "exact"
torch.backends.cudnn.benchmark = True
# Otherwise glibc gives each large tensor back to the system, and the next step has to fault its pages in again.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)


def holding(layer, **values):
    for name, value in values.items():
        getattr(layer, name).data = value.reshape(getattr(layer, name).shape).contiguous()
    return layer


def linear(w, side_by_side=1):
    weights, biases = zip(*((next(w), next(w)) for _ in range(side_by_side)))
    weight = torch.cat(weights, 1)
    return holding(nn.Linear(*weight.shape), weight=weight.T, bias=torch.cat(biases, 1))


def mlp(w):
    return nn.Sequential(*[layer for _ in C["Widths"][1:] for layer in (nn.ReLU(inplace=True), linear(w))][1:])


def convolution(w):
    filters = next(w)
    conv = holding(nn.Conv2d(filters.shape[1], len(filters), 3, padding=1, bias=False), weight=filters)
    norm = holding(nn.BatchNorm2d(len(filters), track_running_stats=False), weight=next(w), bias=next(w))
    return nn.Sequential(conv, norm)


class ConvNet(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.first, self.residual, self.wider, self.last = convolution(w), convolution(w), convolution(w), linear(w)

    def forward(self, x):
        x = F.max_pool2d(self.first(x.contiguous(memory_format=LAYOUT)).relu_(), 2)
        x = (x + self.residual(x)).relu_()
        x = F.max_pool2d(self.wider(x).relu_(), 2)
        return self.last(F.dropout(x.flatten(1), C["Dropout"], self.training))


class LoopLSTM(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.from_input, self.recurrent, self.last = linear(w), nn.Parameter(next(w)), linear(w)

    def forward(self, sequence):
        hidden = cell = sequence.new_zeros(C["Batch"], C["Width"])
        for gates in self.from_input(sequence).unbind():
            i, f, g, o = torch.addmm(gates, hidden, self.recurrent).chunk(4, 1)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            hidden = o.sigmoid() * cell.tanh()
        return self.last(hidden)


class LibraryLSTM(nn.Module):
    """cuDNN's or oneDNN's. Its second bias stays at zero."""

    def __init__(self, w):
        super().__init__()
        self.cells = holding(nn.LSTM(C["Features"], C["Width"]), weight_ih_l0=next(w).T, bias_ih_l0=next(w), weight_hh_l0=next(w).T)
        self.cells.bias_hh_l0.requires_grad_(False).zero_()
        self.last = linear(w)

    def forward(self, sequence):
        return self.last(self.cells(sequence)[1][0][0])


def layer_norm(w):
    return holding(nn.LayerNorm(C["Width"]), weight=next(w), bias=next(w))


class Block(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.project, self.merge = nn.Sequential(layer_norm(w), linear(w, 3)), linear(w)
        self.feed_forward = nn.Sequential(layer_norm(w), linear(w), nn.ReLU(inplace=True), linear(w))

    def forward(self, x):
        heads = (t.transpose(1, 2) for t in self.project(x).view(C["Batch"], C["Tokens"], 3, C["Heads"], -1).unbind(2))
        x = x + self.merge(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).reshape(x.shape))
        return x + self.feed_forward(x)


class Transformer(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.symbols, self.places = nn.Parameter(next(w)), nn.Parameter(next(w))
        self.layers = nn.Sequential(*(Block(w) for _ in range(C["Layers"])), layer_norm(w), linear(w))

    def forward(self, tokens):
        return self.layers((F.embedding(tokens, self.symbols).view(C["Batch"], -1) + self.places).view(-1, C["Width"]))


def projection(w, bias=True):
    """The large models' weights lie as PyTorch's do."""
    weight = next(w)
    layer = holding(nn.Linear(*weight.shape[::-1], bias=bias, device="meta").to_empty(device="cpu"), weight=weight)
    return holding(layer, bias=next(w)) if bias else layer


def split_heads(x):
    return x.view(C["Batch"], C["Tokens"], -1, C["Width"] // C["Heads"]).transpose(1, 2)


def attend(q, k, v):
    if q.dtype == torch.float32 and q.is_cuda and q.shape != k.shape:  # there only the unfused form takes groups
        k, v = (t.repeat_interleave(C["Heads"] // C["KeyHeads"], 1) for t in (k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=q.shape != k.shape).transpose(1, 2).flatten(2)


class GPT2Block(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.project, self.merge = nn.Sequential(layer_norm(w), projection(w)), projection(w)
        self.feed_forward = nn.Sequential(layer_norm(w), projection(w), nn.GELU("tanh"), projection(w))

    def forward(self, x):
        x = x + self.merge(attend(*map(split_heads, self.project(x).split(C["Width"], -1))))
        return x + self.feed_forward(x)


class GPT2(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.symbols, self.places = nn.Parameter(next(w)), nn.Parameter(next(w))
        self.layers = nn.Sequential(*(GPT2Block(w) for _ in range(C["Layers"])), layer_norm(w))

    def forward(self, tokens):
        return F.linear(self.layers(F.embedding(tokens, self.symbols) + self.places), self.symbols).flatten(0, 1)


def rms_norm(w):
    return holding(nn.RMSNorm(C["Width"], 1e-5), weight=next(w))


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1).type_as(x)


class LlamaBlock(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.first_norm, self.q, self.k, self.v, self.merge = rms_norm(w), *(projection(w, False) for _ in range(4))
        self.second_norm, self.gate, self.up, self.down = rms_norm(w), *(projection(w, False) for _ in range(3))

    def forward(self, x, cos, sin):
        h = self.first_norm(x)
        q, k, v = (split_heads(layer(h)) for layer in (self.q, self.k, self.v))
        x = x + self.merge(attend(rotate(q, cos, sin), rotate(k, cos, sin), v))
        h = self.second_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.symbols, self.blocks = nn.Parameter(next(w)), nn.ModuleList(LlamaBlock(w) for _ in range(C["Layers"]))
        self.last = nn.Sequential(rms_norm(w), projection(w, False))
        pairs = C["Width"] // C["Heads"] // 2
        angles = torch.outer(torch.arange(C["Tokens"]), 1e4 ** -(torch.arange(pairs) / pairs))
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, tokens):
        x = F.embedding(tokens, self.symbols)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return self.last(x).flatten(0, 1)


def normed_conv(w, stride=1, depthwise=False):
    filters = next(w)
    count, channels, side, _ = filters.shape
    conv = holding(nn.Conv2d(count if depthwise else channels, count, side, stride, side // 2, groups=count if depthwise else 1, bias=False), weight=filters)
    return nn.Sequential(conv, holding(nn.BatchNorm2d(count), weight=next(w), bias=next(w)))


class ResidualBlock(nn.Module):
    def __init__(self, w, stride, widens):
        super().__init__()
        strides = (1, stride, 1) if C["Bottleneck"] else (stride, 1)
        self.layers = nn.Sequential(*[layer for s in strides for layer in (nn.ReLU(inplace=True), normed_conv(w, s))][1:])
        self.shortcut = normed_conv(w, stride) if widens else nn.Identity()

    def forward(self, x):
        return self.layers(x).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, w):
        super().__init__()
        stem = normed_conv(w, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        blocks = [ResidualBlock(w, 2 if stage and not block else 1, not block and (stage or C["Bottleneck"]))
                  for stage, count in enumerate(C["Blocks"]) for block in range(count)]
        self.layers = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), projection(w))

    def forward(self, x):
        return self.layers(x.contiguous(memory_format=LAYOUT))


class InvertedBlock(nn.Module):
    def __init__(self, w, expands, stride):
        super().__init__()
        first = [normed_conv(w), nn.ReLU6(inplace=True)] if expands else []
        self.layers = nn.Sequential(*first, normed_conv(w, stride, True), nn.ReLU6(inplace=True), normed_conv(w))

    def forward(self, x):
        y = self.layers(x)
        return x + y if x.shape == y.shape else y


class MobileNet(nn.Module):
    def __init__(self, w):
        super().__init__()
        stem = normed_conv(w, 2), nn.ReLU6(inplace=True)
        blocks = [InvertedBlock(w, times > 1, 1 if block else stride) for times, _, count, stride in C["Stages"] for block in range(count)]
        self.layers = nn.Sequential(*stem, *blocks, normed_conv(w), nn.ReLU6(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), projection(w))

    def forward(self, x):
        return self.layers(x.contiguous(memory_format=LAYOUT))


def twice(w):
    return nn.Sequential(normed_conv(w), nn.ReLU(inplace=True), normed_conv(w), nn.ReLU(inplace=True))


class Level(nn.Module):
    def __init__(self, w, level):
        super().__init__()
        self.down, self.below, channels = twice(w), None, C["Channels"] << level
        if level < C["Levels"]:
            below = Level(w, level + 1)
            self.below = nn.Sequential(nn.MaxPool2d(2), below, holding(nn.ConvTranspose2d(2 * channels, channels, 2, 2), weight=next(w), bias=next(w)))
            self.up = twice(w)

    def forward(self, x):
        x = self.down(x)
        return self.up(torch.cat((x, self.below(x)), 1)) if self.below else x


class UNet(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.layers = nn.Sequential(Level(w, 0), holding(nn.Conv2d(C["Channels"], C["Classes"], 1), weight=next(w), bias=next(w)))

    def forward(self, x):
        return self.layers(x.contiguous(memory_format=LAYOUT))


class StackedLSTM(nn.Module):
    def __init__(self, w):
        super().__init__()
        self.symbols, cells = nn.Parameter(next(w)), nn.LSTM(C["Width"], C["Width"], C["Layers"])
        self.cells, self.last = holding(cells, **{name: next(w) for name in cells.state_dict()}), projection(w)

    def forward(self, tokens):
        return self.last(self.cells(F.embedding(tokens, self.symbols))[0]).flatten(0, 1)


MODELS = {model.__name__: model for model in (GPT2, Llama, ResNet, MobileNet, UNet, StackedLSTM, ConvNet, Transformer)}
MODELS |= {"MLP": mlp, "LSTM": LibraryLSTM if JOB["Form"] == "nn.LSTM" else LoopLSTM}


class Eager:
    def __init__(self, weights, batches):
        self.model = MODELS[JOB["Model"]](iter(weights)).to(DEVICE, memory_format=LAYOUT)
        self.batches, self.steps = [[x, y if JOB["Large"] else y.argmax(1)] for x, y in batches], 0
        if JOB["GPU"]:
            self.batches = [[t.pin_memory() for t in batch] for batch in self.batches]
        trained = [w for w in self.model.parameters() if w.requires_grad]
        solver = functools.partial(torch.optim.AdamW, lr=1e-4) if JOB["Large"] else torch.optim.Adam
        self.solver = solver(trained, fused=True, capturable=isinstance(self, Replayed))
        if JOB["Contestant"] == "PyTorch compiled":
            self.cost = torch.compile(self.cost)

    def cost(self, x, labels):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=JOB["Precision"] in ("bf16", "mixed"), cache_enabled=False):
            return F.cross_entropy(self.model(x), labels)

    def train(self, x, labels):
        self.solver.zero_grad()
        loss = self.cost(x, labels)
        loss.backward()
        self.solver.step()
        return loss

    def run(self, batch):
        return self.train(*(t.to(DEVICE, non_blocking=True) for t in batch))

    def step(self):
        self.steps += 1
        return self.run(self.batches[(self.steps - 1) % len(self.batches)]).item()


class Replayed(Eager):
    """The whole step as one CUDA graph. The first three steps are its warm-up."""

    graph = None

    def __init__(self, weights, batches):
        super().__init__(weights, batches)
        self.aside = torch.cuda.Stream()

    def run(self, batch):
        if self.steps <= 3:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.aside):
                loss = super().run(batch).detach()
            torch.cuda.synchronize()
            return loss
        if self.graph is None:
            self.free_before = free_mib()  # a capture takes memory of its own, which would not be needed without it
            self.graph, self.inputs = torch.cuda.CUDAGraph(), [t.to(DEVICE) for t in batch]
            with torch.cuda.graph(self.graph):
                self.loss = self.train(*self.inputs)
        for to, t in zip(self.inputs, batch):
            to.copy_(t, non_blocking=True)
        self.graph.replay()
        return self.loss


def free_mib():
    return torch.cuda.mem_get_info()[0] >> 20 if JOB["GPU"] else 0


def load():
    with open(JOB["Data"], "rb") as data:
        def read(spec):
            return torch.from_numpy(np.fromfile(data, spec["Dtype"], int(np.prod(spec["Shape"]))).reshape(spec["Shape"]))

        return [read(s) for s in JOB["Weights"]], [[read(s) for s in batch] for batch in JOB["Batches"]]


def answer(value):
    print(json.dumps(value), flush=True)


def mean_millis(step, total):
    samples = []
    while len(samples) < 3 or sum(samples) < total:
        start = time.perf_counter()
        step()
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.fmean(samples)


def choose_threads(step):
    def millis_with(threads):
        torch.set_num_threads(threads)
        step()
        return mean_millis(step, 200)

    torch.set_num_threads(min({max(torch.get_num_threads() // n, 1) for n in (1, 2, 4)}, key=millis_with))


torch.optim.Adam([torch.zeros(1)])  # the first one imports for seconds, which is no part of a step
answer("ready")
sys.stdin.readline()
free, start = free_mib(), time.perf_counter()
kind = Replayed if JOB["GPU"] and JOB["Contestant"] != "PyTorch" else Eager
trainer = kind(*load())
losses = [trainer.step()]
first = time.perf_counter() - start
losses += [trainer.step() for _ in range(JOB["Steps"] - 1)]
if not JOB["GPU"]:
    choose_threads(trainer.step)
answer({"First": first, "Losses": losses, "DeviceMiB": free - getattr(trainer, "free_before", free_mib()),
        "Card": torch.cuda.get_device_name() if JOB["GPU"] else ""})
for line in sys.stdin:
    mean = mean_millis(trainer.step, float(line))
    time.sleep(0 if JOB["GPU"] else 0.25)  # its OpenMP threads spin for 200 ms, which would slow whoever is next
    answer(mean)
