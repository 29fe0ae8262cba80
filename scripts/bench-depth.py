"""Measures how compiling grows with depth. Usage: bench-depth.py MERLIN RESNET_FILE

The large model holds ten copies of the network, each with its own weights, and adds up their results.
Linear growth is a ratio of ten or less.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

COPIES = 10


def repeated(model: onnx.ModelProto, copies: int) -> onnx.ModelProto:
    source, result = model.graph.input[0], model.graph.output[0]
    graph = helper.make_graph([], "repeated", [source], [result])
    for copy in range(copies):
        part = compose.add_prefix_graph(model.graph, f"{copy}/")
        for tensor in part.initializer:
            if len(tensor.dims) > 1:
                weights = np.roll(numpy_helper.to_array(tensor), copy, axis=1)
                tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
        graph.node.append(helper.make_node("Identity", [source.name], [part.input[0].name]))
        graph.node.extend(part.node)
        graph.initializer.extend(part.initializer)
    graph.node.append(helper.make_node("Sum", [f"{copy}/{result.name}" for copy in range(copies)], [result.name]))
    return helper.make_model(graph, opset_imports=model.opset_import)


def compile_cost(merlin: str, model: Path) -> tuple[float, float]:
    """CPU seconds, clang's and lld's included, and the peak MB of the largest process."""
    usage = model.with_suffix(".usage")
    timer = ["/usr/bin/time", "-o", str(usage), "-f", "%U %S %M"]
    command = [merlin, "compile", str(model), "--target", "gemmini", "-o", str(model.with_suffix(".elf"))]
    subprocess.run(timer + command, check=True, stdout=subprocess.DEVNULL)
    user, system, kibibytes = map(float, usage.read_text().split())
    return user + system, kibibytes * 1024 / 1e6


def main() -> None:
    merlin, network = sys.argv[1:]
    seconds = []
    print("depth")
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, COPIES):
            model = Path(folder, f"{copies}.onnx")
            onnx.save(repeated(onnx.load(network), copies), model)
            time, peak = compile_cost(merlin, model)
            seconds.append(time)
            budget = 5 * model.stat().st_size / 1e6 + 200
            print(f"  {copies:2} x layers, CPU seconds  {time:.2f}")
            print(f"  {copies:2} x layers, peak MB      {peak:.0f} of {budget:.0f} allowed")
    print(f"  ratio of times            {seconds[1] / seconds[0]:.1f}")


if __name__ == "__main__":
    main()
