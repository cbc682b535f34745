"""The served workloads for ONNX Runtime, as one contestant of the serving benchmark. See server.go."""
import itertools
import json
import os
import sys
import threading
import time

import numpy as np

SERVICE = json.loads(sys.argv[1])
C, FUSED = SERVICE["Config"], SERVICE["Form"] == "fused ops"


class Model:
    def __init__(self):
        with open(SERVICE["Data"], "rb") as data:
            self.tensors = iter([np.fromfile(data, s["Dtype"], int(np.prod(s["Shape"]))).reshape(s["Shape"]) for s in SERVICE["Tensors"]])
        self.nodes, self.constants, self.names = [], [], (f"v{i}" for i in itertools.count())

    def op(self, kind, *operands, **attributes):
        from onnx import helper, numpy_helper
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else next(self.names))
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.ascontiguousarray(operand), names[-1]))
        self.nodes.append(helper.make_node(kind, names, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def vector(self):
        return next(self.tensors).ravel()

    def linear(self, x):
        return self.op("Add", self.op("MatMul", x, next(self.tensors)), self.vector())

    def gemm(self, x):
        return self.op("Gemm", x, next(self.tensors), self.vector())

    def mlp(self, x):
        for _ in C["Widths"][2:]:
            x = self.op("Relu", self.gemm(x))
        return self.gemm(x)

    def convolution(self, x):
        return self.op("BatchNormalization", self.op("Conv", x, next(self.tensors), pads=[1] * 4), *(self.vector() for _ in range(4)))

    def conv_net(self, x):
        def pool(x):
            return self.op("MaxPool", self.op("Relu", x), kernel_shape=[2, 2], strides=[2, 2])

        x = pool(self.convolution(x))
        x = self.op("Relu", self.op("Add", x, self.convolution(x)))
        return self.gemm(self.op("Flatten", pool(self.convolution(x))))

    def attention(self, x):
        if FUSED:
            weights, biases = zip(*((next(self.tensors), self.vector()) for _ in range(3)))
            return self.op("Attention", x, np.hstack(weights), np.hstack(biases), num_heads=C["Heads"], domain="com.microsoft")
        size = C["Width"] // C["Heads"]
        query, key, value = (self.op("Transpose", self.op("Reshape", self.linear(x), np.array([0, 0, C["Heads"], size])), perm=order)
                             for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        scores = self.op("Mul", self.op("MatMul", query, key), np.float32([size**-0.5]))
        mixed = self.op("Transpose", self.op("MatMul", self.op("Softmax", scores), value), perm=[0, 2, 1, 3])
        return self.op("Reshape", mixed, np.array([0, 0, C["Width"]]))

    def residual(self, x, branch):
        """Projects a branch, adds it to x, and normalises the sum."""
        product, bias, scale, shift = self.op("MatMul", branch, next(self.tensors)), self.vector(), self.vector(), self.vector()
        if FUSED:
            return self.op("SkipLayerNormalization", product, x, scale, shift, bias, epsilon=1e-5, domain="com.microsoft")
        return self.op("LayerNormalization", self.op("Add", x, self.op("Add", product, bias)), scale, shift)

    def widen(self, x):
        if FUSED:
            return self.op("FastGelu", self.op("MatMul", x, next(self.tensors)), self.vector(), domain="com.microsoft")
        return self.op("Gelu", self.linear(x), approximate="tanh")

    def encoder(self, x):
        for _ in range(C["Layers"]):
            x = self.residual(x, self.attention(x))
            x = self.residual(x, self.widen(x))
        return self.gemm(self.op("ReduceMean", x, np.array([1]), keepdims=0))

    def serialised(self):
        from onnx import TensorProto, helper
        build, shape = {
            "MLP": lambda: (self.mlp, ["batch", C["Widths"][0]]), "Encoder": lambda: (self.encoder, ["batch", "tokens", C["Width"]]),
            "ConvNet": lambda: (self.conv_net, ["batch", 3, C["Side"], C["Side"]]),
        }[SERVICE["Model"]]()
        ports = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, s)] for name, s in (("x", shape), (build("x"), ["batch", 10])))
        graph = helper.make_graph(self.nodes, "model", *ports, self.constants)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]).SerializeToString()


def load_model():
    """Another process writes it, so that this one's memory is the runtime's alone."""
    source, sink = os.pipe()
    if os.fork() == 0:
        with open(sink, "wb") as to:
            to.write(Model().serialised())
        os._exit(0)
    os.close(sink)
    with open(source, "rb") as model:
        return model.read()


def open_session(model, threads):
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = threads, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def serve(session, load):
    count = max(int(np.prod(shape)) for shape in load["Shapes"])
    numbers = (np.arange(1, count + 1) * 7919 % 2003).astype(np.float32) / 1001 - 1
    inputs, names = [{"x": numbers[:np.prod(shape)].reshape(shape)} for shape in load["Shapes"]], [session.get_outputs()[0].name]
    results = [session.run(names, x)[0] for x in inputs][0]
    requests, start = itertools.count(), time.perf_counter()

    def call():
        while time.perf_counter() - start < load["Millis"] / 1e3:
            session.run(names, inputs[next(requests) * 37 % len(inputs)])

    callers = [threading.Thread(target=call) for _ in range(load["Callers"] - 1)]
    for caller in callers:
        caller.start()
    call()
    for caller in callers:
        caller.join()
    return {"Micros": (time.perf_counter() - start) * 1e6 / next(requests), "Results": results.ravel().tolist()}


def answer(value):
    print(json.dumps(value), flush=True)


def turn(threads, load):
    """A session's threads spin after a run, so one that has any lives for one turn."""
    session = alone if threads == 1 else open_session(model, threads)
    serve(session, load | {"Millis": 20})
    return serve(session, load)


model = load_model()
alone = open_session(model, 1)
answer("ready")
for line in sys.stdin:
    answer(min((turn(threads, json.loads(line)) for threads in SERVICE["Threads"]), key=lambda s: s["Micros"]))
