"""Runs the onnx package's node tests, and our edge cases, for every operator that docs/onnx.md lists."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from cases import Case, edge_cases, node_cases
from exported_cases import exported_cases
from onnx import numpy_helper

# A refusal passes only if its words match one of these, and the case's name matches too.
REFUSALS = {
    "an element type that we lack": (r"element type \d+ is not supported", ""),
    "a sequence or an optional": (r"only tensors are supported", "sequence|_seq|_opt"),
    "an empty tensor": (r"is empty|from the empty|must have from 1 to", "empty|zero|out_of_bounds|_shape_|causal_conv"),
    "random dropout": (r"drops values at random", "training_dropout"),
    "a scatter's mean": (r"the reduction 'mean' is not supported", "scatter.*mean"),
}
TYPES = {"i1": "bool", "bf16": "bfloat16", "f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}
KINDS = {"i": "int", "u": "uint", "f": "float"}
QUANTISED = r"com\.microsoft\.(QLinear|QGemm|.*uantizeLinear|DynamicQuantizeMatMul|MatMulIntegerToFloat)|ZipMap"
PASSED = "passed"


def claimed() -> set[str]:
    page = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    table = next(section for section in page.split("\n## ") if section.startswith("Operators"))
    cells = [row.split("|")[2] for row in table.splitlines() if row.startswith("|")]
    return set(re.findall(r"`(.+?)`", " ".join(cells)))


def operators(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        for attribute in node.attribute:
            yield from operators(attribute.g)


def freeze(case: Case, names: list[str]) -> None:
    """Turns inputs into initializers, as an exporter writes shapes, axes and scales."""
    graph = case.model.graph
    for name in names:
        graph.initializer.append(numpy_helper.from_array(case.inputs.pop(name), name))
        graph.input.remove(next(value for value in graph.input if value.name == name))


def needed_as_constants(case: Case, refusal: str) -> list[str]:
    """The inputs behind the value that a refusal wants constant, apart from those that give only their shape."""
    wanted = set(re.findall(r"'([^']+)' must be a constant", refusal))
    for node in reversed(case.model.graph.node):
        if wanted.intersection(node.output) and node.op_type not in ("Shape", "Size"):
            wanted.update(node.input)
    # The trail ends at a branch, whose operands are not listed; there, sizes are told by their type.
    sizes = [name for name, value in case.inputs.items() if wanted and value.dtype == np.int64]
    return [name for name in case.inputs if name in wanted] or sizes


def compare(case: Case, found: list[np.ndarray]) -> None:
    for actual, expected in zip(found, case.outputs, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
            f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
        )
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        else:
            # The expected values of 16-bit floats are rounded at every step; allow two units in the last place.
            rtol = max(case.rtol, {"bfloat16": 2**-6, "float16": 2**-9}.get(expected.dtype.name, 0))
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=rtol, atol=case.atol)


def read_output(path: Path, tensor_type: str) -> np.ndarray:
    element, shape = tensor_type.split("[")
    dtype = np.dtype(TYPES.get(element) or KINDS[element[0]] + element[1:])
    return np.frombuffer(path.read_bytes(), dtype).reshape(json.loads("[" + shape))


def evaluate(case: Case, folder: Path, program: str) -> str:
    """Returns PASSED or the reason for an allowed refusal."""
    freeze(case, [name for name, value in case.inputs.items() if value.size == 0])
    while True:
        onnx.save(case.model, folder / "model.onnx")
        for index, value in enumerate(case.inputs.values()):
            (folder / f"input_{index}.bin").write_bytes(value.tobytes())
        result = subprocess.run([program, folder], capture_output=True, text=True, timeout=300, check=False)
        if not (constants := needed_as_constants(case, result.stderr)):
            break
        freeze(case, constants)
    for reason, (words, names) in REFUSALS.items():
        if result.returncode == 1 and re.search(words, result.stderr) and re.search(names, case.name):
            return f"refused: {reason}"
    assert result.returncode == 0, result.stderr
    types = result.stdout.splitlines()
    compare(case, [read_output(folder / f"output_{index}.bin", ty) for index, ty in enumerate(types)])
    return PASSED


def simulate(case: Case, folder: Path, merlin: str) -> str:
    onnx.save(case.model, folder / "model.onnx")
    command = [merlin, "run", str(folder / "model.onnx"), "--target", "gemmini", "--save", str(folder / "out")]
    for index, value in enumerate(case.inputs.values()):
        np.save(folder / f"input_{index}.npy", value)
        command += ["--input", str(folder / f"input_{index}.npy")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr + result.stdout
    compare(case, [np.load(folder / f"out/output_{index}.npy") for index in range(len(case.outputs))])
    return PASSED


def run_all(cases: list[Case], run, program: str) -> list[str]:
    def outcome(case: Case) -> str:
        with tempfile.TemporaryDirectory() as folder:
            try:
                return run(case, Path(folder), program)
            except (AssertionError, subprocess.TimeoutExpired) as failure:
                print(f"FAILED {case.name} ({run.__name__}): {' '.join(str(failure).split())[:400]}", flush=True)
                return "FAILED"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(outcome, cases))
    for name, count in sorted(Counter(outcomes).items()):
        print(f"{run.__name__}: {count} {name}", flush=True)
    return outcomes


def one_for_each_operator(cases: list[Case]) -> dict[str, Case]:
    """Prefers a case of one node that has inputs, since constants would be folded. A .npy file has no bf16 or fp8."""
    chosen: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: (len(case.model.graph.node), not case.inputs)):
        if all(not re.match("bfloat16|float8", value.dtype.name) for value in [*case.inputs.values(), *case.outputs]):
            for name in operators(case.model.graph):
                chosen.setdefault(name, case)
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluate", required=True, help="the example of that name in core/import")
    parser.add_argument("--merlin", help="also compile and simulate one case for each operator")
    parser.add_argument("--only", default="", help="a pattern for the names of the cases to run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    ours = claimed()
    cases = [case for case in [*node_cases(), *edge_cases(), *exported_cases()] if re.search(arguments.only, case.name)]
    cases = [case for case in cases if ours.issuperset(operators(case.model.graph))]
    for case in cases:
        # An operator that has not changed since before opset 7 is tested at its old version.
        for entry in case.model.opset_import:
            entry.version = max(entry.version, 7) if entry.domain == "" else entry.version
    outcomes = run_all(cases, evaluate, arguments.evaluate)
    chosen = one_for_each_operator([case for case, outcome in zip(cases, outcomes, strict=True) if outcome == PASSED])
    if arguments.merlin:
        outcomes += run_all(list({case.name: case for case in chosen.values()}.values()), simulate, arguments.merlin)
    # The quantised ones among onnxruntime's own operators are tested in core/import.
    untested = [] if arguments.only else sorted(name for name in ours - set(chosen) if not re.search(QUANTISED, name))
    if untested:
        print(f"FAILED: no case passes for {', '.join(untested)}")
    return int("FAILED" in outcomes or bool(untested) or not cases)


if __name__ == "__main__":
    sys.exit(main())
