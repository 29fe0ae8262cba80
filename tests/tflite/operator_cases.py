"""Seeded cases of each builtin operator that Merlin reads."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from models import Case, Tensor

random = np.random.default_rng(0)
KINDS = ["f4", "i1", "u1"]


def value(kind: str, *shape: int, scale: float = 0.03, zero: int | None = None) -> Tensor:
    """Floats, or bytes on a grid near this scale."""
    if kind == "f4":
        return Tensor(random.normal(size=shape).astype(kind))
    least = -128 if kind == "i1" else 0
    zero = int(random.integers(-60, 60)) if zero is None else zero
    values = random.integers(least, least + 256, shape).astype(kind)
    return Tensor(values, scale * random.uniform(0.7, 1.4), zero + least + 128)


def ints(*values: Any) -> Tensor:
    return Tensor(np.array(values[0] if len(values) == 1 else values, np.int32), is_constant=True)


def like(tensor: Tensor) -> Tensor:
    return replace(tensor, values=np.zeros(1, tensor.values.dtype), is_constant=False)


def plain(kind: str) -> Tensor:
    return Tensor(np.zeros(1, kind))


def layer(x: Tensor, kind: str, shape: list[int], axis: int = 0, per_channel: bool = True) -> list[Tensor | None]:
    """Weights of this kind, and a bias for `x`."""
    weights = replace(value(kind, *shape, scale=0.004, zero=0 if kind == "i1" else None), is_constant=True)
    if kind == "i1":
        weights.values = np.maximum(weights.values, -127)
    if kind == "i1" and per_channel:
        weights.scales, weights.axis = weights.scales * random.uniform(0.3, 1.5, shape[axis]), axis
    if x.scales is None:
        return [weights, replace(value("f4", shape[axis]), is_constant=True)]
    counts = random.integers(-5000, 5000, shape[axis]).astype(np.int32)
    return [weights, Tensor(counts, np.float32(x.scales) * np.float32(weights.scales), is_constant=True)]


def products() -> Iterator[Case]:
    kinds = [("f4", "f4"), ("f4", "i1"), ("i1", "i1"), ("u1", "u1")]
    for (kind, of_weights), (padding, stride, dilation, activation, zero, per_channel) in product(
        kinds, [(0, 1, 1, 0, 9, True), (0, 2, 1, 1, -128, True), (1, 1, 2, 3, -100, False), (0, 3, 1, 2, 0, False)]
    ):
        x, y = value(kind, 2, 13, 12, 6), value(kind, 1, zero=zero)
        sliding = {"padding": padding, "strideH": stride, "strideW": 1 + stride // 2}
        fused = {"fusedActivationFunction": activation}
        dilated = sliding | fused | {"dilationHFactor": dilation}
        yield Case("CONV_2D", [x, *layer(x, of_weights, [20, 3, 2, 6], 0, per_channel)], [y], "Conv2D", dilated)
        depthwise = layer(x, of_weights, [1, 3, 3, 6 * stride], 3, per_channel or kind == "f4")
        yield Case("DEPTHWISE_CONV_2D", [x, *depthwise], [y], "DepthwiseConv2D", dilated | {"depthMultiplier": stride})
        flat = fused | {"keepNumDims": not padding, "asymmetricQuantizeInputs": stride > 1}
        dense = layer(x, of_weights, [40, 6 + 66 * padding], 0, per_channel)
        yield Case("FULLY_CONNECTED", [x, *dense], [y], "FullyConnected", flat)
        if kind == of_weights:
            size = [2, 13 * stride + 2 * padding, 12 * sliding["strideW"] + 3 * padding, 5]
            weights, bias = layer(x, kind, [5, 3, 4, 6], 0, per_channel)
            yield Case("TRANSPOSE_CONV", [ints(size), weights, x, bias], [y], "TransposeConv", sliding | fused)
    for scale in [1e-4, 3e-4, 3.0]:
        x = value("i1", 1, 9, 9, 2, zero=0)
        x.values //= 64
        weights, bias = layer(x, "i1", [16, 1, 1, 2])
        assert bias
        bias.values //= 100
        yield Case("CONV_2D", [x, weights, bias], [value("i1", 1, scale=scale)], "Conv2D", {"strideH": 1, "strideW": 1})
    # Powers of two make ties.
    x, y = replace(value("i1", 50, 3), scales=0.5), replace(value("i1", 1), scales=1.0)
    halves = Tensor(random.integers(-2, 3, (9, 3)).astype("i1"), 0.5, is_constant=True)
    yield Case("FULLY_CONNECTED", [x, halves, None], [y], "FullyConnected")
    for kind, turned in product(["f4", "i1"], [False, True]):
        operands: list[Tensor | None] = [value(kind, 2, 1, 5, 5), value(kind, 3, 5, 5)]
        yield Case("BATCH_MATMUL", operands, [value(kind, 1, scale=0.2)], "BatchMatMul", {"adjX": turned, "adjY": turned})


def pools() -> Iterator[Case]:
    for kind in KINDS:
        x = value(kind, 2, 8, 6, 18)
        windows = [(1, 8, 6, 0), (1, 2, 2, 1), (1, 3, 3, 0), (0, 3, 2, 3)]
        for name, (padding, height, width, activation) in product(["AVERAGE_POOL_2D", "MAX_POOL_2D"], windows):
            options = {"padding": padding, "filterHeight": height, "filterWidth": width, "strideH": 2, "strideW": 1}
            yield Case(name, [x], [like(x)], "Pool2D", options | {"fusedActivationFunction": activation})
        for axes, keeps in [([1, 2], False), ([1, 2], True), ([-1], True), ([0, 2], False)]:
            yield Case("MEAN", [x, ints(axes)], [value(kind, 1, scale=0.01)], "Reducer", {"keepDims": keeps})
            yield Case("SUM", [x, ints(axes)], [value(kind, 1, scale=0.3)], "Reducer", {"keepDims": keeps})
        yield Case("MEAN", [x, ints([3])], [value(kind, 1, scale=1e-7)], "Reducer")
        for name in ["REDUCE_MAX", "REDUCE_MIN"]:
            yield Case(name, [x, ints([1, 3])], [like(x)], "Reducer")
        yield Case("ARG_MAX", [x, ints(-1)], [plain("i4")], "ArgMax", {"outputType": 2})
        yield Case("ARG_MIN", [x, ints(1)], [plain("i8")], "ArgMin", {"outputType": 4})
    yield Case("REDUCE_PROD", [value("f4", 3, 4), ints([1])], [plain("f4")], "Reducer")
    for name in ["REDUCE_ANY", "REDUCE_ALL"]:
        yield Case(name, [Tensor(random.random((9, 2)) < 0.5), ints([1])], [plain("?")], "Reducer")
    yield Case("CUMSUM", [value("f4", 3, 4), ints(1)], [plain("f4")], "Cumsum", {"exclusive": True, "reverse": True})


def arithmetic() -> Iterator[Case]:
    for kind in KINDS:
        x, row = value(kind, 1, 24, 24, 16), value(kind, 16)
        for name, (other, activation) in product(["Add", "Sub", "Mul"], [(value(kind, 1, 24, 24, 16), 0), (row, 1)]):
            yield Case(name.upper(), [x, other], [value(kind, 1, scale=0.05)], name, {"fusedActivationFunction": activation})
        for name in ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]:
            yield Case(name, [x], [value(kind, 1)])
        yield Case("LEAKY_RELU", [x], [value(kind, 1)], "LeakyRelu", {"alpha": 0.2})
        for scale in [0.003, 0.03, 0.3]:
            yield Case("HARD_SWISH", [value(kind, 3000, scale=scale)], [value(kind, 1, scale=scale / 2)])
        yield Case("PRELU", [x, replace(value(kind, 1, 1, 16, scale=0.004), is_constant=True)], [value(kind, 1)])
        for name in ["MAXIMUM", "MINIMUM"]:
            yield Case(name, [x, replace(x, values=row.values)], [like(x)])
        for name in ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]:
            yield Case(name, [x, replace(x, values=row.values)], [plain("?")])
        shares, signed = value(kind, 1, zero=-128), value(kind, 1, zero=0)
        if kind != "f4":
            shares.scales, signed.scales = 1 / 256, 1 / 128
            yield Case("DEQUANTIZE", [x], [plain("f4")])
            yield Case("QUANTIZE", [x], [value("i1", 1)])
            yield Case("QUANTIZE", [Tensor(np.arange(-300, 300, dtype="f") / 4)], [replace(x, scales=0.5)])
        yield Case("LOGISTIC", [x], [shares])
        yield Case("TANH", [x], [signed])
        yield Case("L2_NORMALIZATION", [x], [signed], "L2Norm", steps=1)
        for beta in [1.0, 0.5]:
            yield Case("SOFTMAX", [x], [shares], "Softmax", {"beta": beta}, steps=1)
    for kind in ["f4", "i1"]:
        x = value(kind, 40, 9)
        yield Case("SQUARED_DIFFERENCE", [x, value(kind, 9)], [value(kind, 1, scale=0.2)], steps=1)
        yield Case("ELU", [x], [value(kind, 1)], steps=1)
        for approximate in [False, True]:
            yield Case("GELU", [x], [value(kind, 1)], "Gelu", {"approximate": approximate}, steps=1)
    x, positive = value("f4", 5, 7), Tensor(random.uniform(0.1, 3, (5, 7)).astype("f"))
    for name in ["ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG_SOFTMAX", "NEG", "ROUND", "SIGN", "SIN", "SQUARE", "ZEROS_LIKE"]:
        yield Case(name, [x], [like(x)])
    for name in ["LOG", "RSQRT", "SQRT"]:
        yield Case(name, [positive], [like(x)])
    for name in ["ADD_N", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW"]:
        yield Case(name, [positive, x], [like(x)])
    whole = Tensor(np.arange(-7, 8, dtype="i4")[:, None])
    for name in ["ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MUL"]:
        yield Case(name, [whole, ints(3, -2)], [like(whole)])
    truths = [Tensor(random.random((5, 7)) < 0.5) for _ in range(2)]
    for name, count in [("LOGICAL_AND", 2), ("LOGICAL_OR", 2), ("LOGICAL_NOT", 1)]:
        yield Case(name, [*truths[:count]], [plain("?")])
    yield Case("SELECT", [Tensor(random.random(5) < 0.5), x, positive], [like(x)])
    yield Case("SELECT_V2", [Tensor(random.random(7) < 0.5), x, positive], [like(x)])
    yield Case("CAST", [x], [plain("i4")])
    yield Case("DEQUANTIZE", [Tensor(x.values.astype("f2"))], [like(x)])


def moves() -> Iterator[Case]:
    for kind in ["f4", "i1"]:
        x = value(kind, 2, 6, 4, 8)
        y, pads = [like(x)], ints([0, 0], [1, 2], [3, 0], [0, 1])
        yield Case("RESHAPE", [x, ints(-1, 3)], y)
        yield Case("RESHAPE", [x], y, "Reshape", {"newShape": [4, -1]})
        yield Case("SQUEEZE", [replace(x, values=x.values[:1, :, :1])], y, "Squeeze", {"squeezeDims": [-2]})
        yield Case("EXPAND_DIMS", [x, ints(-2)], y)
        yield Case("TRANSPOSE", [x, ints(3, 0, 2, 1)], y)
        yield Case("CONCATENATION", [x, replace(x, values=x.values[:, 2:])], y, "Concatenation", {"axis": -3})
        yield Case("PACK", [x, replace(x, values=x.values[::-1])], y, "Pack", {"valuesCount": 2, "axis": -2})
        yield Case("UNPACK", [x], y * 4, "Unpack", {"num": 4, "axis": 2})
        yield Case("SPLIT", [ints(1), x], y * 3, "Split", {"numSplits": 3})
        yield Case("SPLIT_V", [x, ints(1, -1, 4), ints(3)], y * 3, "SplitV", {"numSplits": 3})
        yield Case("SLICE", [x, ints(1, 2, 0, 3), ints(1, -1, 2, 4)], [replace(x, values=x.values[1:, 2:, :2, 3:7])])
        for masks in [{}, {"beginMask": 2, "endMask": 6}, {"shrinkAxisMask": 1}, {"ellipsisMask": 1, "newAxisMask": 2}]:
            yield Case("STRIDED_SLICE", [x, ints(1, -2, 0), ints(2, 0, 9), ints(1, -2, 3)], y, "StridedSlice", masks)
        yield Case("REVERSE_V2", [x, ints([1])], y)
        yield Case("PAD", [x, pads], y)
        yield Case("PADV2", [x, pads, replace(x, values=x.values[0, 0, 0, :1], is_constant=True)], y)
        yield Case("GATHER", [x, Tensor(np.array([[5, 0]], "i4"))], y, "Gather", {"axis": 1})
        yield Case("GATHER_ND", [x, Tensor(np.array([[1, 5], [0, 2]], "i4"))], y)
        yield Case("TILE", [x, ints(1, 2, 1, 3)], y)
        yield Case("BROADCAST_TO", [x, ints(3, 2, 6, 4, 8)], y)
        yield Case("SHAPE", [x], [plain("i4")], "Shape", {"outType": 2})
        yield Case("DEPTH_TO_SPACE", [x], y, "DepthToSpace", {"blockSize": 2})
        yield Case("SPACE_TO_DEPTH", [x], y, "SpaceToDepth", {"blockSize": 2})
        yield Case("SPACE_TO_BATCH_ND", [x, ints(2, 3), ints([1, 1], [0, 2])], y)
        yield Case("SPACE_TO_BATCH_ND", [replace(x, values=x.values[0]), ints([3]), ints([[2, 0]])], y)
        yield Case("BATCH_TO_SPACE_ND", [x, ints(1, 2), ints([1, 1], [0, 3])], y)
        for mode in [0, 1]:
            yield Case("MIRROR_PAD", [x, pads], y, "MirrorPad", {"mode": mode})
        for rule in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]:
            yield Case("RESIZE_BILINEAR", [x, ints(9, 8)], y, "ResizeBilinear", rule, steps=1)
            yield Case("RESIZE_NEAREST_NEIGHBOR", [x, ints(9, 3)], y, "ResizeNearestNeighbor", rule)
        table = layer(x, kind, [10, 4])[0]
        yield Case("EMBEDDING_LOOKUP", [Tensor(np.array([7, 0, 7], "i4")), table], [plain("f4")])
    yield Case("FILL", [ints(2, 3), value("f4")], [plain("f4")])
    yield Case("RANGE", [ints(2), ints(11), ints(3)], [plain("i4")])


def all_cases() -> list[Case]:
    return [*products(), *pools(), *arithmetic(), *moves()]
