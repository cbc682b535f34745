"""The PyTorch twins of graph_test/internal/workloads, as one contestant of the training benchmark. See trainee.go."""
import ctypes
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
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = JOB["Precision"] in ("tf32", "bf16")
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


MODELS = {"MLP": mlp, "ConvNet": ConvNet, "LSTM": LibraryLSTM if JOB["Form"] == "nn.LSTM" else LoopLSTM, "Transformer": Transformer}


class Eager:
    def __init__(self, weights, batches):
        self.model = MODELS[JOB["Model"]](iter(weights)).to(DEVICE, memory_format=LAYOUT)
        self.batches, self.steps = [[x, *(one_hot.argmax(1) for one_hot in labels)] for x, *labels in batches], 0
        if JOB["GPU"]:
            self.batches = [[t.pin_memory() for t in batch] for batch in self.batches]
        trained = [w for w in self.model.parameters() if w.requires_grad]
        self.solver = torch.optim.Adam(trained, fused=True, capturable=isinstance(self, Replayed))
        if JOB["Contestant"] == "PyTorch compiled":
            self.cost = torch.compile(self.cost)

    def cost(self, x, labels):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=JOB["Precision"] == "bf16", cache_enabled=False):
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

    def run(self, batch):
        if self.steps <= 3:
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                loss = super().run(batch).detach()
            torch.cuda.synchronize()
            return loss
        if self.graph is None:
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
answer({"First": first, "Losses": losses, "DeviceMiB": free - free_mib()})
for line in sys.stdin:
    mean = mean_millis(trainer.step, float(line))
    time.sleep(0 if JOB["GPU"] else 0.25)  # its OpenMP threads spin for 200 ms, which would slow whoever is next
    answer(mean)
