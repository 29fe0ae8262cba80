"""Writes the models and inputs of tests/end_to_end/exported.rs."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

random = np.random.default_rng(0)
node = helper.make_node


def normal(*shape):
    return random.normal(size=shape).astype("f")


def save(name, nodes, inputs, dtype=onnx.TensorProto.FLOAT, **constants):
    declared = [helper.make_tensor_value_info(key, dtype, shape) for key, shape in inputs.items()]
    weights = [numpy_helper.from_array(values, key) for key, values in constants.items()]
    graph = helper.make_graph(nodes, name, declared, [helper.make_tensor_value_info("y", dtype, None)], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), f"{name}.onnx")


nodes = [node("Min", ["image", "most"], ["least"]), node("Max", ["image", "least"], ["y"])]
save("copy", nodes, {"image": [1, 3, 8, 8], "most": [1]})
rows, columns, channels = np.indices((8, 12, 3))
pixels = (40 + 3 * rows + 5 * columns + 50 * channels).astype("u1")
plain = ((pixels[:, 2:10] / 255 - [0.5, 0.4, 0.3]) / 0.25).transpose(2, 0, 1)[None].astype("f")
Image.fromarray(pixels).save("wide.png")
Image.fromarray(pixels[:, 2:10].repeat(8, 0).repeat(8, 1)).save("large.jpg", quality=95)
np.save("plain.npy", plain)
np.save("doubles.npy", plain[0].astype("d"))
np.save("vast.npy", plain.astype("d") * 1e300)
np.savez_compressed("both.npz", most=normal(1), image=plain)
onnx.save_tensor(numpy_helper.from_array(plain), "tensor.pb")

lstm = node("LSTM", ["x", "w", "r"], ["y"], hidden_size=8)
save("lstm", [lstm], {"x": ["steps", 1, 5]}, w=normal(1, 32, 5), r=normal(1, 32, 8))
product = node("MatMul", ["x", "w"], ["y"])
save("halves", [product], {"x": [4, 8]}, onnx.TensorProto.FLOAT16, w=normal(8, 8).astype("f2"))

tall = np.where(np.arange(32) == 3, 100, 1).astype("f")
np.save("tokens.npy", normal(16, 1, 6, 32) * tall)
nodes = [
    node("MatMul", ["x", "v"], ["a"], name="first"),
    node("Relu", ["a"], ["b"]),
    node("MatMul", ["b", "w"], ["c"], name="second"),
    node("Add", ["bias", "c"], ["d"]),
    node("Add", ["d", "x"], ["e"]),
    node("Div", ["e", "tall"], ["y"]),
]
weights = {"v": normal(32, 32) / np.sqrt(tall[:, None]) / 9, "w": normal(32, 32) * tall, "bias": normal(32)}
save("outliers", nodes[::-1], {"x": [1, 6, 32]}, tall=tall, **weights)
