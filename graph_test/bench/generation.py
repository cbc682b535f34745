"""Times a step of GPT-2 124M for the Go benchmark, which sends one "dtype length" a line and gets µs back. On a GPU the step is a
CUDA graph that is made for that one length. The line "read" gets the best rate of reading memory, in bytes a µs."""
import functools
import json
import sys
import time

import torch
import torch.nn.functional as F

DEVICE = sys.argv[1]
WIDTH, HEADS, LAYERS, VOCABULARY = 768, 12, 12, 50257
torch.set_grad_enabled(False)


def micros(f, calls):
    def sample():
        start = time.perf_counter()
        for _ in range(calls):
            f()
        return (time.perf_counter() - start) * 1e6 / calls

    return sorted(sample() for _ in range(11))[5]


@functools.lru_cache(maxsize=1)
def model(dtype):
    def weight(*shape):
        return (torch.randn(*shape, device=DEVICE) * 0.02).to(dtype)

    def linear(out, size):
        return functools.partial(F.linear, weight=weight(out, size), bias=weight(out))

    def norm():
        return functools.partial(F.layer_norm, normalized_shape=[WIDTH], weight=weight(WIDTH) + 1, bias=weight(WIDTH))

    layers = [(norm(), linear(3 * WIDTH, WIDTH), linear(WIDTH, WIDTH), norm(), linear(4 * WIDTH, WIDTH), linear(WIDTH, 4 * WIDTH)) for _ in range(LAYERS)]
    return weight(VOCABULARY, WIDTH), weight(WIDTH), layers, norm()


@functools.lru_cache(maxsize=1)
def stepper(dtype, length):
    table, place, layers, last_norm = model(dtype)
    caches = torch.zeros(LAYERS, 2, 1, HEADS, length, WIDTH // HEADS, device=DEVICE, dtype=dtype)
    host, token = torch.zeros(1, 1, dtype=torch.int64), torch.zeros(1, 1, dtype=torch.int64, device=DEVICE)

    def step():
        x = F.embedding(token, table) + place
        for cache, (first_norm, qkv, out, second_norm, up, down) in zip(caches, layers):
            heads = qkv(first_norm(x)).view(3, 1, HEADS, 1, -1)
            cache[:, :, :, -1:] = heads[1:]
            x = x + out(F.scaled_dot_product_attention(heads[0], cache[0], cache[1]).reshape(1, 1, WIDTH))
            x = x + down(F.gelu(up(second_norm(x)), approximate="tanh"))
        return F.linear(last_norm(x), table).argmax(-1)

    step()
    if DEVICE == "cpu":
        return step
    host, graph = host.pin_memory(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        token.copy_(host, non_blocking=True)
        host.copy_(step(), non_blocking=True)
    return lambda keep=step: (graph.replay(), torch.cuda.synchronize())


def read_rate():
    x, row = torch.ones(1 << 17, 1024, device=DEVICE), torch.ones(1024, device=DEVICE)
    return x.nbytes / min(micros(lambda: f().sum().item(), 1) for f in (x.sum, x.amax, lambda: x @ row))


print(json.dumps(f"PyTorch {torch.__version__}"), flush=True)
for line in sys.stdin:
    dtype, *length = line.split()
    result = micros(stepper({"float32": torch.float32, "bf16": torch.bfloat16}[dtype], int(*length)), 1 if DEVICE == "cpu" else 10) if length else read_rate()
    time.sleep(0.25 if DEVICE == "cpu" else 0)  # its OpenMP threads spin for 200 ms
    print(result, flush=True)
