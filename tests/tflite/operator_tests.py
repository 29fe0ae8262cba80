"""Compares Merlin with TFLite's reference kernels, one operator at a time."""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

sys.dont_write_bytecode = True
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from models import Case, encode
from operator_cases import all_cases

TABLE = Path(__file__).parents[2] / "core/import/src/tflite/table.rs"
# These have arithmetic of their own on each target, so they also run compiled.
COMPILED = re.compile("CONV|CONNECTED|MATMUL|AVERAGE|MEAN|^ADD$")


def judge(model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(case: Case, arguments: argparse.Namespace, folder: Path) -> None:
    inputs = [tensor.values for tensor in case.inputs if tensor and not tensor.is_constant]
    model = encode(case)
    expected = judge(model, inputs)
    (folder / "model.tflite").write_bytes(model)
    for index, values in enumerate(inputs):
        (folder / f"input_{index}.bin").write_bytes(values.tobytes())
        np.save(folder / f"input_{index}.npy", values)

    def compare(who: str, found: np.ndarray, wanted: np.ndarray) -> None:
        rtol, atol = (1e-4, 1e-4) if wanted.dtype.kind == "f" else (0, case.steps)
        np.testing.assert_allclose(found.astype(float), wanted.astype(float), rtol, atol, err_msg=who, strict=True)

    types = run(arguments.evaluate, folder).splitlines()
    for index, (stated, wanted) in enumerate(zip(types, expected, strict=True)):
        shape = [int(extent) for extent in re.findall(r"\d+", stated.partition("[")[2])]
        compare("the reference", np.fromfile(folder / f"output_{index}.bin", wanted.dtype).reshape(shape), wanted)
    is_compiled = arguments.merlin and COMPILED.search(case.operator) and expected[0].dtype.kind != "f"
    for flags in arguments.flags if is_compiled else []:
        run(arguments.merlin, "run", folder, *flags.split(), "--save", folder / "out")
        compare(flags, np.load(folder / "out/output_0.npy"), expected[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluate", required=True, help="the example of merlin-import")
    parser.add_argument("--merlin", help="also run the integer products on targets")
    parser.add_argument("--flags", nargs="+", default=["--target gemmini", "--target rvv"], help="of each run")
    parser.add_argument("--only", default="", help="a pattern of the operators to run")
    arguments = parser.parse_args()
    cases = {f"{case.operator}_{number}": case for number, case in enumerate(all_cases())}
    untried = set(re.findall(r'\(\d+, "(\w+)", ', TABLE.read_text())) - {case.operator for case in cases.values()}

    def failure(name: str) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(cases[name], arguments, Path(folder))
            except (AssertionError, RuntimeError, ValueError) as error:
                return f"{name}: {' '.join(str(error).split())}"
        return None

    names = [name for name in cases if re.search(arguments.only, name)]
    with ThreadPoolExecutor(cpu_count()) as pool:
        failures = [*filter(None, pool.map(failure, names)), *(f"{name} has no case" for name in untried)]
    print(*(f"FAILED {failure}" for failure in failures), f"{len(names)} cases, {len(failures)} failed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
