"""Runs the corpus's differential.py, and asks again about a graph on which onnxruntime contradicts itself.

On an x86 processor without VNNI, onnxruntime saturates pairs of uint8 by int8 products to 16 bits. The same weights as
uint8 give the exact sums. A graph that was judged wrong passes only if that changes onnxruntime's answer, to Merlin's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

# The places of the weights and of their zero point among each product's inputs.
PRODUCTS = {"QLinearConv": (3, 5), "QLinearMatMul": (3, 5), "QGemm": (3, 5), "ConvInteger": (1, 3), "MatMulInteger": (1, 3)}


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    names = {node.input[place] for node in model.graph.node for place in PRODUCTS.get(node.op_type, ())}
    for constant in model.graph.initializer:
        if constant.name in names and constant.data_type == onnx.TensorProto.INT8:
            unsigned = (numpy_helper.to_array(constant).astype(int) + 128).astype(np.uint8)
            constant.CopyFrom(numpy_helper.from_array(unsigned, constant.name))
    del model.graph.value_info[:]
    return model


def was_misjudged(case: Path, merlin: str, mode: str) -> bool:
    model, samples = case / "model.onnx", case / "set_input_0.npy"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(with_unsigned_weights(onnx.load(model)).SerializeToString(), options)
    exact = np.stack([session.run(None, {"x": sample})[0] for sample in np.load(samples)])
    command = [merlin, "run", str(model), f"--input={samples}", f"--save={case / 'out'}", "--target", *mode.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    step = json.loads((case / "case.json").read_text())["tolerance"]["abs"]
    first, ours = (np.abs(np.load(case / name) - exact).max() for name in ("set_expected_0.npy", "out/output_0.npy"))
    return bool(ours <= step < first)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("differential", help="the script, which also gets any other flags")
    parser.add_argument("--merlin", required=True)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = [sys.executable, arguments.differential, f"--merlin={arguments.merlin}", f"--keep={folder}", f"--log={log}"]
        done = subprocess.run([*command, *flags], check=False, stderr=subprocess.PIPE, text=True)
        print(done.stderr, end="", file=sys.stderr)
        if done.returncode == 0 or "Traceback" in done.stderr or not log.exists():
            return done.returncode
        rows = map(json.loads, log.read_text().splitlines())
        faults = [row for row in rows if row["verdict"] in ("wrong", "refused", "crashed")]
        for row in faults:
            case = Path(folder, f"seed_{row['seed']}")
            if row["verdict"] != "wrong" or not was_misjudged(case, arguments.merlin, row["mode"]):
                print(f"FAILED seed {row['seed']}, {row['mode']}")
                return 1
            print(f"seed {row['seed']}, {row['mode']}: onnxruntime saturated, and agrees once its weights are uint8")
    return 0 if faults else done.returncode


if __name__ == "__main__":
    sys.exit(main())
