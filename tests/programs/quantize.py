"""What the tests of `merlin quantize` ask of onnx and onnxruntime."""

import copy
import json
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def make():
    """Writes a residual network whose channels differ a thousandfold in size, with samples for it."""
    random = np.random.default_rng(0)
    sizes = np.logspace(-3, 0, 8)
    weights = {
        "w1": random.normal(size=(8, 3, 3, 3)),
        "gain": sizes,
        "offset": sizes * random.normal(size=8),
        "mean": random.normal(size=8),
        "variance": random.uniform(20, 30, 8),
        "w2": random.normal(size=(3, 8, 1, 1)) / sizes[:, None, None],
        "w3": random.normal(size=(48, 10)),
        "b3": random.normal(size=(1, 10)),
    }
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], "first", "a node's note", pads=[1] * 4),
        helper.make_node("BatchNormalization", ["a", "gain", "offset", "mean", "variance"], ["b"]),
        helper.make_node("Relu", ["b"], ["b_scale"]),
        helper.make_node("Conv", ["b_scale", "w2"], ["c"]),
        helper.make_node("Conv", ["x", "w1_skip"], ["d"]),
        helper.make_node("Add", ["c", "d"], ["e"]),
        helper.make_node("Flatten", ["e"], ["f"]),
        helper.make_node("Gemm", ["f", "w3", "b3"], ["g"], alpha=0.5, beta=20.0),
        helper.make_node("Constant", [], ["half"], value=numpy_helper.from_array(np.array([0.5], "f4"))),
        helper.make_node("Mul", ["g", "half"], ["y"]),
    ]
    weights["w1_skip"] = random.normal(size=(3, 3, 1, 1))
    tensors = [numpy_helper.from_array(value.astype("f4"), name) for name, value in weights.items()]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 3, 4, 4])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "residual", [x], [y], tensors, "a graph's note")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="test")
    helper.set_model_props(model, {"licence": "Apache-2.0"})
    apart = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    filled = copy.deepcopy(model)
    onnx.save(model, "model.onnx", location="model.data", **apart)
    filled.graph.initializer.append(numpy_helper.from_array(np.array([1]), "one"))
    value = filled.graph.node[-2].attribute[0].t
    filled.graph.node[-2].CopyFrom(helper.make_node("ConstantOfShape", ["one"], ["half"], "fill", value=value))
    onnx.save(filled, "filled.onnx", location="filled.data", **apart)
    np.save("samples.npy", random.normal(size=(64, 3, 4, 4)).astype("f4"))
    np.save("others.npy", random.normal(size=(1, 64, 3, 4, 4)).astype("f4"))
    np.save("nan.npy", np.full((1, 3, 4, 4), np.nan, "f4"))


def run(path, samples):
    options = onnxruntime.SessionOptions()
    # The fused int8 kernels saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(path)
    session = onnxruntime.InferenceSession(path, options)
    return np.stack([session.run(None, {session.get_inputs()[0].name: sample})[0] for sample in np.load(samples)])


def described(model):
    notes = [node.doc_string for node in model.graph.node if node.doc_string]
    graph = model.graph
    return [notes, graph.name, graph.doc_string, graph.input, graph.output, model.metadata_props, model.producer_name]


def compare(original, quantized, samples):
    """Prints facts about the quantised model, and saves onnxruntime's results for it."""
    model = onnx.load(quantized, load_external_data=False)
    assert b"model.data" not in model.SerializeToString()
    onnx.checker.check_model(model, full_check=True)
    assert described(model) == described(onnx.load(original))
    expected, found = run(original, samples), run(quantized, samples)
    np.save("onnxruntime.npy", found)
    floats = [tensor for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT]
    facts = {
        "error": float(np.linalg.norm(found - expected) / np.linalg.norm(expected)),
        "operators": sorted({node.op_type for node in model.graph.node}),
        "longest_float": max(int(np.prod(tensor.dims)) for tensor in floats),
    }
    print(json.dumps(facts))


{"make": make, "compare": compare}[sys.argv[1]](*sys.argv[2:])
