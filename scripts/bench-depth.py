"""Measures how compiling grows with depth. Usage: bench-depth.py MERLIN RESNET_FILE

The large model holds ten copies of the network, each with its own weights, and adds up their results.
Then chains of 2,000 and 20,000 small layers are compiled for each target. Linear growth is a ratio of ten or less.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

COPIES = 10
CHAINS = (2_000, 20_000)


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


def chain(layers: int, width: int = 16) -> onnx.ModelProto:
    """Products of a row of bytes, each with weights of its own."""
    random = np.random.default_rng(0)
    constants: dict[str, np.ndarray] = {"scale": np.array(0.8 / width, np.float32), "zero": np.array(0, np.int8)}
    constants |= {f"w{layer}": random.integers(-127, 128, (width, width), np.int8) for layer in range(layers)}
    grid = ["scale", "zero"]
    nodes = [helper.make_node("QLinearMatMul", [f"x{n}", *grid, f"w{n}", *grid, *grid], [f"x{n + 1}"]) for n in range(layers)]
    source, result = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.INT8, [1, width]) for n in (0, layers))
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "chain", [source], [result], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])


def compile_cost(merlin: str, model: Path, target: str = "gemmini", *flags: str) -> tuple[float, float]:
    """CPU seconds, clang's and lld's included, and the peak MB of the largest process."""
    usage = model.with_suffix(".usage")
    timer = ["/usr/bin/time", "-o", str(usage), "-f", "%U %S %M"]
    command = [merlin, "compile", str(model), "--target", target, "-o", str(model.with_suffix(".elf"))]
    subprocess.run([*timer, *command, *flags], check=True, stdout=subprocess.DEVNULL)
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
        models = [Path(folder, f"chain{layers}.onnx") for layers in CHAINS]
        for layers, model in zip(CHAINS, models):
            onnx.save(chain(layers), model)
        for target in ("gemmini", "rvv"):
            short, long = (compile_cost(merlin, model, target)[0] for model in models)
            print(f"  chains on {target:8} CPU seconds {short:.2f} and {long:.2f}, ratio {long / short:.1f} of 12 allowed")
        heavy = Path(folder, "heavy.onnx")
        onnx.save(chain(12, 4096), heavy)
        for target in ("gemmini", "rvv"):
            compiling, running = (compile_cost(merlin, heavy, target, *flags)[1] for flags in ([], ["--run", "builtin"]))
            print(f"  201 MB of weights on {target:8} peak MB {compiling:.0f} of 500 to compile, {running:.0f} of 750 to run")


if __name__ == "__main__":
    main()
