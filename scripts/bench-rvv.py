"""Prints the RVV target's estimated cycles, on each core and matrix unit.

Models stand beside our plain loops as clang -O3 vectorises them, and products beside the limit of the multipliers.
Flags after `--` go to every run: bench-rvv.py MERLIN MODELS -- --set vlen=128
"""

import argparse
import base64
import json
import random
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

MODELS = ["resnet18_int8_qdq_symmetric", "mobilenet_small_int8_qdq_per_channel", "transformer_block_int8_qdq_default"]
SIDE = 256
NETWORKS = ["models/resnet18_int8_qdq_symmetric", "zoo/mobilenetv2"]
SETTINGS = ["core=x60", "matrix=ime", "core=saturn", "matrix=opu"]
Json = dict[str, Any]


def run(merlin: str, arguments: list[str]) -> Json:
    """The report of a run whose results equal the reference's."""
    command = [merlin, "run", "--target=rvv", "--json", *arguments]
    report: Json = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return report


def product(dtype: str, known: bool) -> Json:
    """Int8 results are requantised."""
    square = {"shape": [SIDE, SIDE], "dtype": dtype}
    weights = {**square, "role": "weight"}
    if known:
        values = random.Random(0).randbytes(SIDE * SIDE)
        data = values if dtype == "i8" else struct.pack(f"<{len(values)}f", *(value / 64 - 2 for value in values))
        weights = {**square, "role": "constant", "data_b64": base64.b64encode(data).decode()}
    attributes = {"epilogue": [{"scale": [0.0006]}] if dtype == "i8" else []}
    return {
        "abi_version": "0.2",
        "target": "rvv",
        "tensors": {"x": {**square, "role": "input"}, "w": weights, "y": {**square, "role": "output"}},
        "commands": [{"opcode": "CONTRACT", "operands": {"lhs": "x", "rhs": "w", "dst": "y"}, "attributes": attributes}],
        "outputs": ["y"],
        "params": {"stimulus_range": [-128, 127]},
    }


def compare_models(merlin: str, folder: Path, flags: list[str]) -> None:
    print(f"{'estimated cycles':42}{'ours':>14}{'clang -O3':>16}{'speed-up':>10}")
    for name in MODELS:
        arguments = [str(folder / name / "model.onnx"), f"--input={folder / name / 'input_0.npy'}", *flags]
        ours, plain = (run(merlin, [*arguments, f"--set=kernels={x}"])["metrics"]["cycles"] for x in ("vector", "plain"))
        print(f"{name:42}{ours:14,}{plain:16,}{plain / ours:10.2f}", flush=True)


def compare_cores(merlin: str, corpus: Path, flags: list[str]) -> None:
    print(f"{'estimated cycles':42}", *(f"{setting:>14}" for setting in SETTINGS))
    for name in NETWORKS:
        reports = (run(merlin, [str(corpus / name), f"--set={setting}", *flags]) for setting in SETTINGS)
        print(f"{name:42}", *(f"{report['metrics']['cycles']:14,}" for report in reports), flush=True)


def compare_products(merlin: str, flags: list[str]) -> None:
    print(f"{f'{SIDE}x{SIDE}x{SIDE}, estimated cycles':42}{'ours':>14}{'limit':>16}{'share':>10}")
    for dtype, known in ((dtype, known) for dtype in ("i8", "f32") for known in (True, False)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "product.json")
            path.write_text(json.dumps(product(dtype, known)))
            report = run(merlin, [str(path), *flags])
        ours, limit = report["metrics"]["cycles"], round(SIDE**3 / report["peaks"]["macs_per_cycle"])
        name = f"{dtype}, weights as {'constants' if known else 'an input'}"
        print(f"{name:42}{ours:14,}{limit:16,}{limit / ours:10.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("merlin")
    parser.add_argument("models", type=Path, help="the corpus's folder of models")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_intermixed_args()
    compare_products(arguments.merlin, arguments.flags)
    compare_cores(arguments.merlin, arguments.models.parent, arguments.flags)
    compare_models(arguments.merlin, arguments.models, arguments.flags)


if __name__ == "__main__":
    main()
