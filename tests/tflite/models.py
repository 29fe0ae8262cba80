"""Writes TFLite models of one operator."""

from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "int8": 9}


@dataclass
class Tensor:
    """An input with these values, a constant, or an output of their type."""

    values: np.ndarray
    scales: Any = None
    zero: int = 0
    axis: int = 0
    is_constant: bool = False


@dataclass
class Case:
    operator: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    # The name of the table of options without `Options`, and its fields.
    table: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    # By how many steps integers may differ from the reference kernel's.
    steps: int = 0


def encode(case: Case) -> bytes:
    model: Any = schema.ModelT()
    graph: Any = schema.SubGraphT()
    operator = schema.OperatorT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors, graph.operators = [], [operator]

    def declare(tensor: Tensor | None) -> int:
        if tensor is None:
            return -1
        declared: Any = schema.TensorT()
        declared.name, declared.shape = f"t{len(graph.tensors)}", list(tensor.values.shape)
        declared.type = TYPES[tensor.values.dtype.name]
        if tensor.is_constant:
            declared.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(tensor.values.tobytes(), np.uint8)
        if tensor.scales is not None:
            grid = declared.quantization = schema.QuantizationParametersT()
            scales = grid.scale = np.atleast_1d(tensor.scales).tolist()
            grid.zeroPoint, grid.quantizedDimension = [tensor.zero] * len(scales), tensor.axis
        graph.tensors.append(declared)
        return len(graph.tensors) - 1

    operator.inputs = [declare(tensor) for tensor in case.inputs]
    graph.inputs = [index for index, tensor in zip(operator.inputs, case.inputs) if tensor and not tensor.is_constant]
    graph.outputs = operator.outputs = [declare(tensor) for tensor in case.outputs]
    if case.table:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{case.table}Options")
        operator.builtinOptions = getattr(schema, f"{case.table}OptionsT")()
        for name, value in case.options.items():
            assert hasattr(operator.builtinOptions, name), name
            setattr(operator.builtinOptions, name, value)
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, case.operator)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if case.operator == "BROADCAST_TO" else 1
    model.operatorCodes = [code]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
