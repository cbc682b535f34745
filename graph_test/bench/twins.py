"""The PyTorch twins of internal/workloads, as one contestant of the training benchmark. See trainee.go."""
import json
import statistics
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F

JOB = json.loads(sys.argv[1])
C, DEVICE = JOB["Config"], "cuda" if JOB["GPU"] else "cpu"
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = JOB["Precision"] in ("tf32", "bf16")


def linear(w):
    weights, bias = next(w), next(w)
    return lambda x: torch.addmm(bias, x, weights)


def mlp(w, x):
    for i in range(len(C["Widths"]) - 1):
        x = linear(w)(F.relu(x) if i else x)
    return x


def conv_net(w, x):
    def convolution(x):
        x = F.conv2d(x, next(w), padding=1)
        running = RUNNING[x.shape[1]] if JOB["Serve"] else (None, None)
        return F.batch_norm(x, *running, next(w).view(-1), next(w).view(-1), training=not JOB["Serve"])

    x = F.max_pool2d(F.relu(convolution(x)), 2)
    x = F.relu(x + convolution(x))
    x = F.max_pool2d(F.relu(convolution(x)), 2)
    return linear(w)(F.dropout(x.flatten(1), C["Dropout"], training=not JOB["Serve"]))


def lstm(w, sequence):
    from_input, recurrent = linear(w), next(w)
    hidden = cell = sequence.new_zeros(C["Batch"], C["Width"])
    for x in sequence:
        i, f, g, o = torch.addmm(from_input(x), hidden, recurrent).chunk(4, 1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
    return linear(w)(hidden)


def transformer(w, tokens):
    batch, length, width = C["Batch"], C["Tokens"], C["Width"]

    def norm(x):
        return F.layer_norm(x, (width,), next(w).view(-1), next(w).view(-1))

    def heads(x):
        return linear(w)(x).view(batch, length, C["Heads"], -1).transpose(1, 2)

    x = (F.embedding(tokens, next(w)).view(batch, -1) + next(w)).view(-1, width)
    for _ in range(C["Layers"]):
        normal = norm(x)
        mixed = F.scaled_dot_product_attention(heads(normal), heads(normal), heads(normal), is_causal=True)
        x = x + linear(w)(mixed.transpose(1, 2).reshape(-1, width))
        normal = norm(x)
        wide = F.relu(linear(w)(normal))
        x = x + linear(w)(wide)
    normal = norm(x)
    return linear(w)(normal)


MODEL = {"MLP": mlp, "ConvNet": conv_net, "LSTM": lstm, "Transformer": transformer}[JOB["Model"]]
# Gorgonia's statistics are zeros until a machine trains.
RUNNING = {n: (torch.zeros(n), torch.zeros(n)) for n in (C.get("Channels", 0), 2 * C.get("Channels", 0))}


def cost(weights, x, labels):
    with torch.autocast(DEVICE, torch.bfloat16, enabled=JOB["Precision"] == "bf16", cache_enabled=False):
        return F.cross_entropy(MODEL(iter(weights), x), labels)


class Eager:
    capturable, cost = False, staticmethod(cost)

    def __init__(self, weights, batches):
        self.weights, self.batches, self.steps = [w.to(DEVICE).requires_grad_() for w in weights], batches, 0
        fast = {"fused": True, "capturable": True} if self.capturable else {}
        self.solver = torch.optim.Adam(self.weights, **fast)

    def train(self, x, labels):
        self.solver.zero_grad()
        loss = self.cost(self.weights, x, labels)
        loss.backward()
        self.solver.step()
        return loss

    def run(self, batch):
        return self.train(*(t.to(DEVICE) for t in batch))

    def step(self):
        self.steps += 1
        return self.run(self.batches[(self.steps - 1) % len(self.batches)]).item()


class Replayed(Eager):
    """The whole step, with the fused Adam, as one CUDA graph. The first three steps are its warm-up."""

    capturable, graph = True, None

    def run(self, batch):
        if self.steps <= 3:
            with torch.cuda.stream(torch.cuda.Stream()):
                loss = super().run(batch).detach()
            torch.cuda.synchronize()
            return loss
        if self.graph is None:
            self.graph, self.inputs = torch.cuda.CUDAGraph(), [t.to(DEVICE) for t in batch]
            with torch.cuda.graph(self.graph):
                self.loss = self.train(*self.inputs)
        for to, t in zip(self.inputs, batch):
            to.copy_(t)
        self.graph.replay()
        return self.loss


class Compiled(Replayed):
    """The same, with the forward and backward passes from torch.compile."""

    def __init__(self, *data):
        super().__init__(*data)
        self.cost = torch.compile(cost)


class Served(Eager):
    @torch.inference_mode()
    def run(self, batch):
        return MODEL(iter(self.weights), *batch)[0, 0]


def free_mib():
    return torch.cuda.mem_get_info()[0] >> 20 if JOB["GPU"] else 0


def load():
    with open(JOB["Data"], "rb") as data:
        def read(spec):
            return torch.from_numpy(np.fromfile(data, spec["Dtype"], int(np.prod(spec["Shape"]))).reshape(spec["Shape"]))

        return [read(s) for s in JOB["Weights"]], [[read(s) for s in batch] for batch in JOB["Batches"]]


def answer(value):
    print(json.dumps(value), flush=True)


def millis(step):
    start = time.perf_counter()
    step()
    return (time.perf_counter() - start) * 1e3


torch.optim.Adam([torch.zeros(1)])  # the first one imports for seconds, which is no part of a step
answer("ready")
sys.stdin.readline()
free, start = free_mib(), time.perf_counter()
kind = {"PyTorch": Served if JOB["Serve"] else Eager, "PyTorch graph": Replayed, "PyTorch compiled": Compiled}[JOB["Contestant"]]
trainer = kind(*load())
losses = [trainer.step()]
first = time.perf_counter() - start
losses += [trainer.step() for _ in range(JOB["Steps"] - 1)]
answer({"First": first, "Losses": losses, "DeviceMiB": free - free_mib()})
for line in sys.stdin:
    samples = []
    while len(samples) < 3 or sum(samples) < float(line):
        samples.append(millis(trainer.step))
    time.sleep(0.25)  # its OpenMP threads spin for 200 ms, which would slow whoever is next
    answer(statistics.fmean(samples))
