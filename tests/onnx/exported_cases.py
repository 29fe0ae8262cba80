"""Cases of what exporters and optimisers write and the onnx package does not test, judged by onnxruntime."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from cases import Case
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(1)
NUMBERS = itertools.count()
MS = "com.microsoft."


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def whole(low: int, high: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
    return RANDOM.integers(low, high, shape).astype(dtype)


def fixed(value: Any, dtype: Any = None) -> TensorProto:
    """An operand that is an initializer."""
    return numpy_helper.from_array(np.asarray(value, dtype))


def nibbles(kind: int, values: np.ndarray) -> TensorProto:
    return fixed(values.astype(helper.tensor_dtype_to_np_dtype(kind)))


def graph(nodes: list[onnx.NodeProto], operands: dict[str, Any], opset=21, atol=2e-5, sparse=()) -> Case:
    """Its outputs are those of the last node."""
    inputs = {name: value for name, value in operands.items() if isinstance(value, np.ndarray)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in inputs.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name]
    made = helper.make_graph(nodes, "case", declared, outputs, sparse_initializer=sparse)
    for name, value in operands.items():
        if isinstance(value, TensorProto):
            made.initializer.append(value)
            made.initializer[-1].name = name
    opsets = [helper.make_opsetid(*each) for each in [("", opset), ("com.microsoft", 1), ("ai.onnx.ml", 1)]]
    model = helper.make_model(made, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # With more, DynamicQuantizeLSTM quantises each thread's rows apart.
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return Case(f"exported_{nodes[-1].op_type}_{next(NUMBERS)}", model, inputs, expected, 1e-4, atol)


def one(operator: str, *operands: Any, outputs="y", opset=21, atol=2e-5, **attributes) -> Case:
    """`outputs` has a letter for each, or a space for one that is left out."""
    domain, _, op_type = operator.rpartition(".")
    names = ["" if value is None else f"x{index}" for index, value in enumerate(operands)]
    node = helper.make_node(op_type, names, [letter.strip() for letter in outputs], domain=domain, **attributes)
    return graph([node], dict(zip(names, operands, strict=True)), opset, atol)


def old_opsets() -> Iterator[Case]:
    image = normal(1, 2, 6, 5)
    yield one("Clip", image, opset=7, min=-0.5, max=0.25)
    yield one("Pad", image, opset=9, pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5)
    yield one("Slice", image, opset=9, starts=[1, -3], ends=[5, 99], axes=[2, 3])
    yield one("TopK", image, opset=9, outputs="yz", k=2, axis=2)
    yield one("BatchNormalization", image, *(np.abs(normal(2)) for _ in range(4)), opset=7, spatial=1)
    for mode in ["nearest", "linear"]:
        yield one("Upsample", image, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        yield one("Upsample", image, fixed([1, 1, 3, 2], "f"), opset=9, mode=mode)
        yield one("Resize", image, fixed([1, 1, 0.6, 2.5], "f"), opset=10, mode=mode)
    yield one("Scatter", normal(3, 3), np.array([[1, 0, 2]]), normal(1, 3), opset=9)


def structure() -> Iterator[Case]:
    node = helper.make_node
    for indices in [[1, 5], [[0, 1], [1, 2]]]:
        sparse = helper.make_sparse_tensor(numpy_helper.from_array(normal(2), "w"), fixed(indices), [2, 3])
        yield graph([node("Add", ["x", "w"], ["y"])], {"x": normal(2, 3)}, sparse=[sparse])
    late = [node("Neg", ["b"], ["c"]), node("Exp", ["x"], ["b"]), node("Add", ["c", "b"], ["y"])]
    yield graph(late, {"x": normal(3)})
    # The branch that is not taken reads out of range.
    then, otherwise = (
        helper.make_graph([node("Gather", ["x", at], [at + "_out"])], at, [], [onnx.ValueInfoProto(name=at + "_out")])
        for at in "ij"
    )
    branch = node("If", ["c"], ["y"], then_branch=then, else_branch=otherwise)
    for holds, (i, j) in [(True, (1, 9)), (False, (9, 2))]:
        yield graph([branch], {"x": normal(3, 2), "c": np.array(holds), "i": np.array(i), "j": np.array(j)})
    for new_axis in [0, 1]:
        nodes = [
            node("SplitToSequence", ["x", "two"], ["s"], axis=1),
            node("SequenceErase", ["s", "zero"], ["t"]),
            node("SequenceAt", ["s", "zero"], ["first"]),
            node("SequenceInsert", ["t", "first"], ["u"]),
            node("ConcatFromSequence", ["u"], ["y"], axis=-1, new_axis=new_axis),
        ]
        yield graph(nodes, {"x": normal(3, 6), "two": fixed(2), "zero": fixed(0)})
    nodes = [node("SequenceEmpty", [], ["e"]), node("SequenceInsert", ["e", "x"], ["s"])]
    nodes += [node("SequenceLength", ["s"], ["n"]), node("SequenceConstruct", ["x", "z"], ["t"])]
    yield graph([*nodes, node("SequenceAt", ["t", "n"], ["y"])], {"x": normal(2), "z": normal(3)})
    nodes = [node("MatMul", ["q", "k"], ["s"]), node("MatMul", ["s", "v"], ["o"]), node("Add", ["o", "q"], ["y"])]
    yield graph(nodes, {"q": normal(2, 3, 4), "k": normal(2, 4, 0), "v": normal(2, 0, 4)})


def products() -> Iterator[Case]:
    volume = normal(2, 4, 5, 4, 6)
    window = {"strides": [2, 1, 2], "pads": [1, 0, 1, 2, 1, 0], "dilations": [2, 1, 1], "group": 2}
    yield one("Conv", volume, normal(6, 2, 2, 3, 2), normal(6), **window)
    bytes_, weights = whole(0, 256, *volume.shape, dtype="u1"), whole(0, 256, 6, 2, 2, 3, 2, dtype="u1")
    yield one("ConvInteger", bytes_, fixed(weights), fixed(99, "u1"), fixed(120, "u1"), **window)
    for rows, bits, depth, columns in [(1, 4, 70, 64), (3, 4, 64, 5), (9, 4, 96, 24), (2, 8, 64, 6), (7, 2, 64, 8)]:
        blocks, sizes = -(-depth // 32), {"K": depth, "N": columns, "bits": bits, "block_size": 32, "atol": 2e-4}
        codes, scales = fixed(whole(0, 256, columns, blocks, 4 * bits, dtype="u1")), normal(columns * blocks) / 2**bits
        zeros = fixed(whole(0, 256, columns * -(-blocks * bits // 8), dtype="u1"))
        yield one(MS + "MatMulNBits", normal(1, rows, depth), codes, fixed(scales), **sizes)
        yield one(MS + "MatMulNBits", normal(rows, depth), codes, fixed(scales), zeros, None, normal(columns), **sizes)
    for (kind, low), rows, axis in itertools.product([(TensorProto.INT4, -8), (TensorProto.UINT4, 0)], [1, 6], [0, 1]):
        grid = (5, 67) if axis == 0 else (75, 5)
        operands = {"x": normal(rows, 75), "s": fixed(normal(*grid) / 16)}
        operands |= {"q": nibbles(kind, whole(low, low + 16, 75, 67)), "z": nibbles(kind, whole(low, low + 16, *grid))}
        weights_node = helper.make_node("DequantizeLinear", ["q", "s", "z"], ["w"], axis=axis, block_size=16)
        yield graph([weights_node, helper.make_node("MatMul", ["x", "w"], ["y"])], operands, atol=2e-4)
    there = helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"])
    back = helper.make_node("DequantizeLinear", ["q", "s", "z"], ["y"])
    yield graph([there, back], {"x": normal(40), "s": fixed(0.1, "f"), "z": nibbles(TensorProto.INT4, np.array(2))})


def recurrences() -> Iterator[Case]:
    steps, batch, width, hidden = 5, 3, 7, 6
    x, lengths, state = normal(steps, batch, width), np.array([5, 2, 3], np.int32), normal(2, batch, hidden)
    both = {"direction": "bidirectional", "hidden_size": hidden}
    for name, gates, extra in [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})]:
        weights = [normal(2, gates * hidden, width), normal(2, gates * hidden, hidden) / 2, normal(2, 2 * gates * hidden)]
        outputs = "yhc" if gates == 4 else "yh"
        yield one(name, x, *map(fixed, weights), lengths, state, outputs=outputs, **both, **extra)
        yield one(name, x, *weights, outputs=" h", clip=0.7, **both, **extra)
    named = {"activations": ["HardSigmoid", "Softsign", "Tanh"] * 2, "activation_alpha": [0.3] * 2}
    peeping = [None, state, -state, normal(2, 3 * hidden)]
    yield one("LSTM", x, *weights, *peeping, outputs="yhc", activation_beta=[0.4] * 2, **both, **named)
    yield one("LSTM", x, *weights, input_forget=1, **both)
    for grid in [(2,), (2, 4 * hidden)]:
        integers = [fixed(whole(-60, 60, 2, depth, 4 * hidden, dtype="i1")) for depth in (width, hidden)]
        grids = [fixed(np.abs(normal(*grid)) / 100), fixed(np.zeros(grid, "i1"))] * 2
        yield one(MS + "DynamicQuantizeLSTM", x, *integers, fixed(weights[2]), *[None] * 4, *grids, outputs="yhc", **both)


def attentions() -> Iterator[Case]:
    x, mask = normal(2, 5, 16), np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32)
    weights, heads = [fixed(normal(16, 48) / 4), fixed(normal(48))], {"num_heads": 4}
    for given in [None, mask, np.array([3, 5], np.int32), np.array([3, 5, 1, 2], np.int32), mask[:, None].repeat(5, 1)]:
        yield one(MS + "Attention", x, *weights, given, **heads)
    yield one(MS + "Attention", x, *weights, None, normal(2, 2, 4, 3, 4), outputs="yp", unidirectional=1, **heads)
    yield one(MS + "Attention", x, *weights, mask, None, normal(1, 4, 5, 5), qkv_hidden_sizes=[12, 12, 24], **heads)
    integers = [whole(0, 256, 2, 5, 16, dtype="u1"), fixed(whole(-60, 60, 16, 48, dtype="i1")), weights[1]]
    grids = [np.array(0.01, "f"), fixed(0.01, "f"), mask, np.array(120, "u1"), fixed(0, "i1")]
    yield one(MS + "QAttention", *integers, *grids, **heads)
    yield one(MS + "MultiHeadAttention", x, normal(2, 5, 16), normal(2, 5, 24), normal(56), mask, scale=0.3, **heads)
    past = [None, None, normal(2, 1, 5, 8), normal(2, 4, 3, 4), normal(2, 4, 3, 4)]
    yield one(MS + "MultiHeadAttention", x, -x, 2 * x, *past, outputs="ykv", unidirectional=1, **heads)
    tables, grouped = [fixed(normal(20, 8)), fixed(normal(20, 8))], {"num_heads": 4, "kv_num_heads": 2, "atol": 2e-4}
    steps: list[tuple[int, int, list[int], int, dict[str, Any]]] = [
        (5, 0, [4, 4], 5, {"do_rotary": 1}),
        (1, 6, [6, 3], 7, {"do_rotary": 1, "rotary_interleaved": 1}),
        (1, 9, [4, 2], 5, {"softcap": 2.0}),
        (3, 4, [6], 7, {"local_window_size": 3}),
    ]
    for length, room, lasts, total, extra in steps:
        batch = len(lasts)
        parts = [normal(batch, length, 16 * count) for count in (4, 2, 2)]
        rest = [normal(batch, 2, room, 16), normal(batch, 2, room, 16), np.array(lasts, np.int32), fixed(total, "i")]
        rest += tables * ("do_rotary" in extra)
        packed: list[Any] = [np.concatenate(parts, -1), None, None]
        for operands in [parts, packed]:
            yield one(MS + "GroupQueryAttention", *operands, *rest, outputs="ykv", **grouped, **extra)
    yield one(MS + "RotaryEmbedding", normal(2, 5, 32), whole(0, 20, 2, 5, dtype="i8"), *tables)
    partly = {"interleaved": 1, "num_heads": 3, "rotary_embedding_dim": 16}
    yield one(MS + "RotaryEmbedding", normal(2, 3, 5, 24), np.array([4]), *tables, **partly)


def fusions() -> Iterator[Case]:
    image, filters, x = normal(1, 3, 6, 6), fixed(normal(4, 3, 3, 3)), normal(2, 5, 16)
    yield one(MS + "FusedConv", image, filters, normal(4), normal(1, 4, 4, 4), activation="Relu")
    for name, parameters in [("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.1, 0.4])]:
        yield one(MS + "FusedConv", image, filters, activation=name, activation_params=parameters)
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.3}
    yield one(MS + "FusedGemm", normal(3, 4), normal(5, 4), normal(5), transB=1, alpha=0.5, **leaky)
    yield one(MS + "FusedMatMul", normal(2, 4, 3), normal(2, 5, 4), transA=1, transB=1, alpha=0.5)
    yield one(MS + "FusedMatMul", normal(3, 2, 6, 4), normal(5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1)
    yield one(MS + "SkipLayerNormalization", x, normal(1, 5, 16), normal(16), normal(16), normal(16), outputs="y  s")
    yield one(MS + "SkipSimplifiedLayerNormalization", x, normal(2, 5, 16), normal(16), outputs="y  s", epsilon=0.1)
    yield one("SimplifiedLayerNormalization", x, normal(16), epsilon=0.1)
    tables = [normal(9, 16), normal(8, 16), normal(2, 16), normal(16), normal(16), whole(0, 2, 2, 5)]
    yield one(MS + "EmbedLayerNormalization", whole(0, 9, 2, 5), whole(0, 2, 2, 5), *tables, outputs="yms")


def others() -> Iterator[Case]:
    for dtype, largest in itertools.product(["f2", "f4", "f8", "i4", "i8"], [0, 1]):
        yield one("TopK", whole(-9, 9, 2, 70, 3, dtype=dtype), fixed([33]), outputs="yi", axis=1, largest=largest)
    for mode, padding, aligns in itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]):
        yield one("GridSample", normal(2, 2, 4, 5), normal(2, 3, 6, 2), mode=mode, padding_mode=padding, align_corners=aligns)
    x, model = normal(5, 4), {"coefficients": normal(12).tolist(), "intercepts": normal(3).tolist()}
    for transform in ["NONE", "LOGISTIC", "SOFTMAX"]:
        yield one("ai.onnx.ml.LinearClassifier", x, outputs="yp", classlabels_ints=[7, 3, 5], post_transform=transform, **model)
    binary = {"coefficients": normal(4).tolist(), "intercepts": [0.1], "classlabels_ints": [0, 1]}
    yield one("ai.onnx.ml.LinearClassifier", x, outputs="yp", post_transform="LOGISTIC", **binary)
    yield one("ai.onnx.ml.LinearRegressor", x, targets=3, **model)
    yield one("ai.onnx.ml.Scaler", x, offset=normal(4).tolist(), scale=normal(4).tolist())
    for norm in ["MAX", "L1", "L2"]:
        yield one("ai.onnx.ml.Normalizer", x, norm=norm)


def exported_cases() -> Iterator[Case]:
    onnxruntime.set_default_logger_severity(3)
    for family in [old_opsets, structure, products, recurrences, attentions, fusions, others]:
        yield from family()
