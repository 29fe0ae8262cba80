"""Prints our cold cycles beside those of Gemmini's own library and the array's limit.

The library's figures were measured on RTL. Ours are the built-in model's estimate, unless flags after `--` send
`merlin run` elsewhere: bench-library.py MERLIN library.csv -- --sim 'cmd:rtl {elf}' --set rtl=true
"""

import argparse
import base64
import csv
import json
import math
import random
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PEAK_MACS = 256
SMALL_MACS = 10_000_000
CONVOLUTION = re.compile(
    r"(?:batch (\d+) of )?(\d+)x(\d+)x(\d+) to (\d+) kernel (\d+) stride (\d+) pad (\d+)(?: maxpool (\d+))?"
)
Json = dict[str, Any]


def weights(shape: list[int], dtype: str, known: bool) -> Json:
    if not known:
        return {"shape": shape, "dtype": dtype, "role": "weight"}
    values = random.Random(0).randbytes(math.prod(shape))
    data = values if dtype == "i8" else b"".join(value.to_bytes(4, "little") for value in values)
    return {"shape": shape, "dtype": dtype, "role": "constant", "data_b64": base64.b64encode(data).decode()}


def program(shape: str, known: bool) -> Json:
    """As the library was measured: int8 results, and a bias and a ReLU on convolutions."""
    tensors: Json = {}
    if match := CONVOLUTION.fullmatch(shape):
        batch, height, width, channels, filters, size, stride, pad, pool = (int(x or 1) for x in match.groups())
        source, kernel = [batch, height, width, channels], [size, size, channels, filters]
        result = [batch, *(((side + 2 * pad - size) // stride + 1) // pool for side in (height, width)), filters]
        tensors["b"] = weights([filters], "i32", known)
        stages: list[Json] = [
            {"bias": "b"},
            {"scale": [0.01 / math.sqrt(size * size * channels)]},
            {"clamp": {"min": 0}},
        ]
        if pool > 1:
            stages.append({"maxpool": {"size": [pool] * 2, "stride": [pool] * 2, "pad_value": 0}})
        attributes = {"size": [size] * 2, "stride": [stride] * 2, "padding": [pad] * 4, "epilogue": stages}
        command = {"opcode": "CONVOLVE", "operands": {"input": "x", "weights": "w", "dst": "y"}}
    else:
        rows, depth, columns = map(int, shape.split("x"))
        source, kernel, result = [rows, depth], [depth, columns], [rows, columns]
        attributes = {"epilogue": [{"scale": [0.01 / math.sqrt(depth)]}]}
        command = {"opcode": "CONTRACT", "operands": {"lhs": "x", "rhs": "w", "dst": "y"}}
    tensors["x"] = {"shape": source, "dtype": "i8", "role": "input"}
    tensors["w"] = weights(kernel, "i8", known)
    tensors["y"] = {"shape": result, "dtype": "i8", "role": "output"}
    return {
        "abi_version": "0.2",
        "target": "gemmini",
        "tensors": tensors,
        "commands": [{**command, "attributes": attributes}],
        "outputs": ["y"],
        "params": {"stimulus_range": [-128, 127], "console_value_cap": 1},
    }


def run(merlin: str, buffer: Json, flags: list[str]) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layer.json")
        path.write_text(json.dumps(buffer))
        command = [merlin, "run", str(path), "--target=gemmini", "--json", *flags]
        report: Json = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("merlin")
    parser.add_argument("baseline", type=Path, help="library.csv or library_resnet18.csv")
    parser.add_argument("--only", default="", help="a pattern that shapes must contain")
    parser.add_argument("--weights-as-inputs", action="store_true", help="as in capsules: nothing is packed")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_intermixed_args()
    rows = csv.DictReader(arguments.baseline.read_text().splitlines())
    print(f"{'shape':56}{'ours':>11}{'library':>11}{'limit':>11}{'speed-up':>10}")
    small = []
    for row in (row for row in rows if row.get("function") != "exo" and re.search(arguments.only, row["shape"])):
        report = run(arguments.merlin, program(row["shape"], not arguments.weights_as_inputs), arguments.flags)
        ours, library, macs = report["metrics"]["cycles"], int(row["cold_cycles"]), int(row["macs"])
        source = "estimated" if report["cycles_estimated"] else "RTL"
        print(
            f"{row['shape']:56}{ours:11,}{library:11,}{macs // PEAK_MACS:11,}{library / ours:10.2f}  {source}",
            flush=True,
        )
        if macs < SMALL_MACS:
            small.append(library / ours)
    if small:
        print(f"geometric mean of the {len(small)} shapes under 10 M MACs: {math.prod(small) ** (1 / len(small)):.2f}")


if __name__ == "__main__":
    main()
