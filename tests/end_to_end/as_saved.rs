//! Files as editors and NumPy really save them give the results of clean ones.

use crate::support::*;

const LINALG: &str = "// The same product as matmul.mlir.
func.func @f(%w: tensor<3x2xi8>, %a: tensor<2x3xi8>) -> tensor<2x2xi32> {
  %zero = arith.constant dense<0> : tensor<2x2xi32>
  %y = linalg.matmul ins(%a, %w : tensor<2x3xi8>, tensor<3x2xi8>) outs(%zero : tensor<2x2xi32>) -> tensor<2x2xi32>
  return %y : tensor<2x2xi32>
} // No line break follows.";

/// With a byte order mark and CRLF, and with no final newline.
fn from_windows(text: &[u8]) -> String {
    format!("\u{feff}{}", str::from_utf8(text).unwrap().trim_end().replace('\n', "\r\n"))
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': True, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
}

#[test]
fn programs_and_inputs() {
    let sandbox = Sandbox::new();
    sandbox.merlin("compile matmul.mlir -t rvv --emit buffer -o clean.json").exits(0);
    sandbox.write("mes modèles/buffer.json", from_windows(&sandbox.read("clean.json")));
    sandbox.write("mes modèles/linalg.mlir", from_windows(LINALG.as_bytes()));
    sandbox.write("mes modèles/capsule.interface.mlir", from_windows(&sandbox.read("matmul.mlir")));
    sandbox.write("mes modèles/capsule.yaml", from_windows(b"name: product\nstimulus_range: [0, 3]"));
    sandbox.write("entrée a.npy", npy(">i1", "(2, 3)", &[1i8, -60, 2, -57, 3, -128].map(|value| value as u8)));
    for target in ["gemmini", "rvv", "aie"] {
        for (number, program) in
            ["mes modèles/buffer.json", "mes modèles/linalg.mlir", "mes modèles"].iter().enumerate()
        {
            let saved = format!("résultat {target} {number}");
            let inputs = ["--input", "w.npy", "--input", "entrée a.npy"];
            sandbox.run_with(MERLIN, ["run", program, "-t", target, "--save", &saved].iter().chain(&inputs)).exits(0);
            assert_eq!(sandbox.read_npy::<i32>(&format!("{saved}/output_0.npy")).1, PRODUCT, "{saved}");
        }
    }
}

#[test]
fn big_endian_inputs() {
    let sandbox = Sandbox::new();
    let (_, pixels) = sandbox.read_npy::<f32>(DIGIT);
    let by_columns = (0..28 * 28).flat_map(|at| pixels[at % 28 * 28 + at / 28].to_be_bytes());
    sandbox.write("big.npy", npy(">f4", "(1, 1, 28, 28)", &by_columns.collect::<Vec<_>>()));
    let [clean, big] = [DIGIT, "big.npy"].map(|file| {
        sandbox.merlin(&format!("run {LENET} -t gemmini --input {file} --json")).exits(0).json()["outputs"].take()
    });
    assert_eq!(big, clean);
}

#[test]
fn mlir_whose_lines_end_in_carriage_returns() {
    let sandbox = Sandbox::new();
    let layer = "examples/dialect/layer.mlir";
    sandbox.edit(layer, "layer.mlir", "\n", "\r");
    let [clean, saved] = [layer, "layer.mlir"].map(|file| sandbox.merlin(&format!("run {file} -t gemmini")));
    assert_eq!(saved.exits(0).stdout(), clean.exits(0).stdout());

    sandbox.write("linalg.mlir", LINALG.replace('\n', "\r"));
    sandbox.merlin("run linalg.mlir -t rvv --input w.npy --input a.npy --save y").exits(0);
    assert_eq!(sandbox.read_npy::<i32>("y/output_0.npy").1, PRODUCT);
    sandbox.edit("linalg.mlir", "linalg.mlir", "return %y", "return %absent");
    sandbox.check_error("run linalg.mlir -t rvv", 1, &["linalg.mlir: line 5: "]);
}

#[test]
fn contracts() {
    let sandbox = Sandbox::new();
    for target in ["gemmini", "rvv", "aie"] {
        let home = repository().join(format!("targets/{target}-mlir"));
        let clean = std::fs::read(home.join("contracts/target_contract.yaml")).unwrap();
        let verdicts = [from_windows(&clean).into_bytes(), clean].map(|text| {
            sandbox.write("é/contracts/target_contract.yaml", text);
            sandbox.merlin("contract validate é/contracts/target_contract.yaml").exits(0).stdout()
        });
        assert_eq!(verdicts[0], verdicts[1]);
    }
}
