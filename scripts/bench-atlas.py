"""Prints our estimated cycles on Atlas beside the published ones, and the limit of the memory or the matrix units.

A plain product is a capsule, whose weights arrive row-major at run time. The other workloads are ONNX models.
"""

import argparse
import csv
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FP8, BF16, F32 = TensorProto.FLOAT8E4M3FN, TensorProto.BFLOAT16, TensorProto.FLOAT


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        return name

    def constant(self, values: Any, dtype: int = F32) -> str:
        array = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(dtype))
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def input(self, shape: list[int], dtype: int = FP8) -> str:
        self.inputs.append(helper.make_tensor_value_info(f"input{len(self.inputs)}", dtype, shape))
        name = self.inputs[-1].name
        return self.dequantised(name, 0.25) if dtype == FP8 else self.op("Cast", name, to=F32)

    def dequantised(self, values: str, scale: float) -> str:
        return self.op("DequantizeLinear", values, self.constant(scale))

    def quantised(self, values: str, scale: float) -> str:
        return self.op("QuantizeLinear", values, self.constant(scale), self.constant(0, FP8))

    def linear(self, rows: int, depth: int, columns: int) -> str:
        weights = self.constant(np.random.default_rng(0).normal(size=(depth, columns)), FP8)
        return self.op("MatMul", self.input([rows, depth]), self.dequantised(weights, depth**-0.5))

    def model(self, result: str, dtype: int) -> bytes:
        result = self.quantised(result, 1 / 16) if dtype == FP8 else self.op("Cast", result, to=dtype)
        outputs = [helper.make_tensor_value_info(result, dtype, None)]
        graph = helper.make_graph(self.nodes, "workload", self.inputs, outputs, self.constants)
        return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString())


def silu(graph: Graph, rows: int, depth: int, columns: int) -> bytes:
    sums = graph.linear(rows, depth, columns)
    return graph.model(graph.op("Mul", sums, graph.op("Sigmoid", sums)), BF16)


def gelu(graph: Graph, rows: int, depth: int, columns: int) -> bytes:
    biased = graph.op("Add", graph.linear(rows, depth, columns), graph.constant(np.linspace(-1, 1, columns)))
    return graph.model(graph.op("Gelu", biased, approximate="tanh"), FP8)


def rms_norm(graph: Graph, rows: int, columns: int) -> bytes:
    x = graph.input([rows, columns], BF16)
    mean = graph.op("ReduceMean", graph.op("Mul", x, x), graph.constant([-1], TensorProto.INT64))
    normed = graph.op("Div", x, graph.op("Sqrt", graph.op("Add", mean, graph.constant(1e-6))))
    return graph.model(graph.op("Mul", normed, graph.constant(np.linspace(0.5, 1.5, columns))), FP8)


def attention(graph: Graph, tokens: int, heads: int, groups: int, depth: int) -> bytes:
    queries = graph.input([groups, heads // groups, tokens, depth])
    keys, values = (graph.input([groups, 1, tokens, depth]) for _ in range(2))
    scores = graph.op("MatMul", queries, graph.op("Transpose", keys, perm=[0, 1, 3, 2]))
    mask = graph.constant(np.triu(np.full((tokens, tokens), -np.inf), 1))
    weights = graph.op("Softmax", graph.op("Add", graph.op("Mul", scores, graph.constant(depth**-0.5)), mask))
    return graph.model(graph.op("MatMul", graph.dequantised(graph.quantised(weights, 2**-8), 2**-8), values), FP8)


MODELS: dict[str, Callable[..., bytes]] = {
    "matmul then SiLU": silu,
    "matmul then bias and GELU": gelu,
    "RMSNorm": rms_norm,
    "causal attention": attention,
}


def capsule(rows: int, depth: int, columns: int) -> bytes:
    a, w, sums = f"tensor<{rows}x{depth}xf8E4M3FN>", f"tensor<{depth}x{columns}xf8E4M3FN>", "!merlin_iface.acc<bf16>"
    return f"""module attributes {{
  merlin_iface.version = "0.1", merlin_iface.target = "atlas", merlin_iface.abi_version = "0.1"
}} {{
  %W = merlin_iface.tensor {{name = "W", role = "weight"}} : {w}
  %A = merlin_iface.tensor {{name = "A", role = "input"}} : {a}
  %R = merlin_iface.resident_pack %W {{layout = "packed_rhs"}} : ({w}) -> !merlin_iface.resident
  %S = merlin_iface.matmul %A, %R : ({a}, !merlin_iface.resident) -> {sums}
  %Y = merlin_iface.commit %S {{name = "Y", epilogue = [], output_dtype = "bf16"}}
    : ({sums}) -> tensor<{rows}x{columns}xbf16>
}}""".encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("merlin")
    parser.add_argument("baseline", type=Path, help="published.csv")
    parser.add_argument("--only", default="", help="a pattern that the workload and shape must contain")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the programs")
    arguments = parser.parse_args()
    print(f"{'workload':56}{'memory':>7}{'ours':>11}{'published':>11}{'limit':>11}{'speed-up':>10}{'of limit':>10}")
    for row in csv.DictReader(arguments.baseline.read_text().splitlines()):
        name, sizes = f"{row['workload']} {row['shape']}", [int(size) for size in re.findall(r"\d+", row["shape"])]
        is_model = row["workload"] in MODELS
        if not (is_model or re.fullmatch(r"\d+x\d+x\d+", row["shape"])) or not re.search(arguments.only, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(arguments.keep or folder, re.sub(r"\W+", "_", name) + (".onnx" if is_model else ".mlir"))
            path.write_bytes(MODELS[row["workload"]](Graph(), *sizes) if is_model else capsule(*sizes))
            flags = ["--target=atlas", f"--set=memory={row['memory']}", "--require-offload", "--json"]
            output = subprocess.run([arguments.merlin, "run", path, *flags], check=True, stdout=subprocess.PIPE)
        ours, theirs, limit = json.loads(output.stdout)["metrics"]["cycles"], int(row["cycles"]), int(row["limit_cycles"])
        print(
            f"{name:56}{row['memory']:>7}{ours:11,}{theirs:11,}{limit:11,}{theirs / ours:10.2f}{ours / limit:10.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
