"""The onnx package's node tests, and cases that they lack, whose expected values come from onnxruntime or NumPy."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]
    outputs: list[np.ndarray]
    rtol: float
    atol: float


def node_cases() -> Iterator[Case]:
    def array(value) -> np.ndarray:
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        # A model that takes a sequence or an optional is refused before its values are read.
        return np.asarray(value) if isinstance(value, np.ndarray | np.generic | int | float) else np.zeros(1)

    for test in collect_testcases():
        assert test.model and test.data_sets
        for inputs, outputs in test.data_sets:
            model = onnx.ModelProto.FromString(test.model.SerializeToString())
            named = {value.name: array(data) for value, data in zip(model.graph.input, inputs, strict=True)}
            if re.search("logsoftmax_small_log_probability.*expanded", test.name):
                # These keep LogSoftmax's values, which their own graph rounds away when it adds them to 1.
                outputs = [array(value) for value in ReferenceEvaluator(model).run(None, named)]
            elif re.search("averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True", test.name):
                # This one divides by cells beyond the padding, unlike onnxruntime.
                outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, named)
            yield Case(test.name, model, named, [array(data) for data in outputs], test.rtol, test.atol)


def edge(operator: str, *inputs: np.ndarray, opset=20, expected=None, atol=1e-6, **attributes) -> Case:
    domain, _, op_type = operator.rpartition(".")
    named = {f"x{index}": value for index, value in enumerate(inputs)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in named.items()
    ]
    node = helper.make_node(op_type, list(named), ["y"], domain=domain, **attributes)
    graph = helper.make_graph([node], "edge", declared, [onnx.ValueInfoProto(name="y")])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    if expected is None:
        [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, named)
    rtol = 1e-13 if expected.dtype == np.float64 else 1e-5
    return Case(f"edge_{op_type}_{opset}_{inputs[0].dtype}", model, named, [np.asarray(expected)], rtol, atol)


def edge_cases() -> Iterator[Case]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    image = normal(2, 6, 3, 5)
    for operator in ["Softmax", "LogSoftmax", "Hardmax"]:
        yield edge(operator, image, opset=11)
        yield edge(operator, image, opset=12, axis=-2)
    for operator in ["ReduceSum", "ReduceMean", "ReduceLogSumExp"]:
        yield edge(operator, image, opset=11, axes=[3, 1], keepdims=0)
    for operator in ["Gelu", "FastGelu", "QuickGelu"]:
        yield edge(f"com.microsoft.{operator}", image)
    for operator in ["BiasGelu", "FastGelu"]:
        yield edge(f"com.microsoft.{operator}", image, normal(5))
    yield edge("GroupNormalization", image, normal(3), normal(3), opset=18, num_groups=3)
    yield edge("LayerNormalization", image + 1000, normal(5), atol=5e-3)
    yield edge("GlobalLpPool", image, p=3)
    yield edge("CumSum", random.integers(-9, 9, (2, 37)), np.array(-1), exclusive=1, reverse=1)
    ones = np.ones(5000, np.float16)
    yield edge("ReduceMean", ones, expected=ones[:1])
    base, exponent = np.array([3, -3, 2, -1, 1, 0]), np.array([39, 39, -1, -3, -2, 0])
    yield edge("Pow", base, exponent, expected=np.array([3**39, -(3**39), 0, -1, 1, 1]))

    functions: dict[str, Callable] = {
        "Acos": np.arccos,
        "Acosh": np.arccosh,
        "Asin": np.arcsin,
        "Asinh": np.arcsinh,
        "Atan": np.arctan,
        "Atanh": np.arctanh,
        "Cosh": np.cosh,
        "Expm1": np.expm1,
        "Log1p": np.log1p,
        "Sign": np.sign,
        "Sinh": np.sinh,
        "Softplus": lambda x: np.logaddexp(x, 0),
    }
    for dtype in map(np.dtype, ["float32", "float64"]):
        limits = np.finfo(dtype)
        sizes = np.array([0, limits.tiny, 1e-9, 0.3, 0.999, 1, 1.001, 7, 80, 710, 1e20, limits.max, np.inf, np.nan])
        x = np.concatenate([sizes, -sizes]).astype(dtype)
        for operator, function in functions.items():
            yield edge(operator, x, opset=29, expected=function(x), atol=0)
        yield edge("Cast", x, to=onnx.TensorProto.BOOL)
        yield edge("Mod", x[:, None], x, opset=28, fmod=1, expected=np.fmod(x[:, None], x), atol=0)
        yield edge("Mod", x[:, None], x, opset=28, expected=np.mod(x[:, None], x), atol=0)
