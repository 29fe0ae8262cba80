"""Prints our cycles on Radiance beside the published ones.

Figures from RTL stand beside our own model's estimates, and those from Cyclotron beside Cyclotron's, if
MERLIN_CYCLOTRON is set.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

ELEMENTS = {"mxfp8": "f8E4M3FN", "mxfp6": "f6E3M2FN", "mxfp4": "f4E2M1FN"}


def program(kernel: str, sizes: list[int], dtype: str) -> str:
    scaled = {"block_scale": "e8m0", "output_dtype": "bf16"} if dtype in ELEMENTS else {"output_dtype": dtype}
    steps: list[tuple[str, dict[str, str], object]]
    if kernel == "mx_attention":
        queries, keys, depth = sizes
        shapes = {"Q": [queries, depth], "K": [keys, depth], "V": [keys, depth]}
        steps = [
            ("ATTENTION_QK", {"q": "Q", "k": "K", "dst": "S"}, scaled),
            ("SOFTMAX", {"src": "S", "dst": "P"}, {"scale": depth**-0.5}),
            ("ATTENTION_PV", {"p": "P", "v": "V", "dst": "Y"}, scaled),
        ]
    else:
        shapes = {"A": [1, *sizes[:2]], "W": [1, *sizes[1:]]}
        steps = [("BATCHED_MATMUL", {"a": "A", "w": "W", "dst": "Y"}, scaled)]
    tensors = {name: {"shape": shape, "dtype": ELEMENTS.get(dtype, dtype)} for name, shape in shapes.items()}
    commands = [dict(zip(["opcode", "operands", "attributes"], step, strict=True)) for step in steps]
    return json.dumps({"abi_version": "0.1", "target": "radiance", "tensors": tensors, "commands": commands})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("merlin")
    parser.add_argument("baselines", type=Path, help="baselines.csv")
    arguments = parser.parse_args()
    print(f"{'workload':38}{'engine':>18}{'ours':>10}{'theirs':>10}{'speed-up':>10}  note")
    for row in csv.DictReader(arguments.baselines.read_text().splitlines()):
        on_cyclotron = row["engine"] == "cyclotron_356fa57" and bool(os.environ.get("MERLIN_CYCLOTRON"))
        is_comparable = on_cyclotron or row["engine"].startswith("rtl")
        if row["kernel"] not in ("matmul", "mx_matmul", "mx_attention") or not row["cycles"] or not is_comparable:
            continue
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            file.write(program(row["kernel"], [int(size) for size in re.findall(r"\d+", row["shape"])], row["dtype"]))
            file.flush()
            flags = ["--target=radiance", "--json", f"--sim={'cyclotron' if on_cyclotron else 'builtin'}"]
            output = subprocess.run([arguments.merlin, "run", file.name, *flags], check=True, stdout=subprocess.PIPE)
        ours, theirs = json.loads(output.stdout)["metrics"].get("cycles"), int(row["cycles"])
        name = f"{row['dtype']} {row['kernel']} {row['shape']}"
        figures = f"{ours:10,}{theirs:10,}{theirs / ours:10.2f}" if ours else f"{'no end':>10}{theirs:10,}{'':10}"
        print(f"{name:38}{row['engine']:>18}{figures}  {row['note']}", flush=True)


if __name__ == "__main__":
    main()
