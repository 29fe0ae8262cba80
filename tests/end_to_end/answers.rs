//! A run gives the program's own answer, or says why there is none.

use crate::support::Sandbox;

/// Looks up two rows of a table of two, as a BERT's token types do.
const EMBEDDING: &str = "func.func @f(%ids: tensor<8xi64>, %table: tensor<2xi32>) -> tensor<8xi32> {
    %e = tensor.empty() : tensor<8xi32>
    %r = linalg.map ins(%ids : tensor<8xi64>) outs(%e : tensor<8xi32>) (%id: i64, %o: i32) {
      %at = arith.index_cast %id : i64 to index
      %y = tensor.extract %table[%at] : tensor<2xi32>
      linalg.yield %y : i32 }
    return %r : tensor<8xi32> }";

#[test]
fn an_index_out_of_range_fails_the_run_and_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("embed.mlir", EMBEDDING);
    sandbox.write_npy("ids.npy", &[2, 8], &[[1i64; 8], [0, 1, 2, 0, 0, 0, 0, 0]].concat());
    sandbox.merlin("compile embed.mlir --target gemmini --emit buffer -o embed.json").exits(0);
    for words in ["run embed.mlir", "run embed.mlir --no-verify --save out", "compile embed.mlir", "run embed.json"] {
        let fault = "map@3: the index 2 is outside the range 0 to 1, on sample 1; give valid values with --input";
        sandbox.check_error(&format!("{words} --target gemmini --input ids.npy"), 1, &[fault]);
    }
}

#[test]
fn generated_and_seeded_indices_are_in_range() {
    let sandbox = Sandbox::new();
    sandbox.write("embed.mlir", EMBEDDING);
    assert_eq!(sandbox.merlin("run embed.mlir --target rvv --json").exits(0).json()["status"], "verified");
    sandbox.merlin("gate embed.mlir --target rvv").exits(0);
}

#[test]
fn a_whole_power_is_not_one_short() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "power.mlir",
        "func.func @f(%x: tensor<1000xf64>, %y: tensor<1000xf64>) -> tensor<1000xi64> {
           %p = math.powf %x, %y : tensor<1000xf64>
           %r = arith.fptosi %p : tensor<1000xf64> to tensor<1000xi64>
           return %r : tensor<1000xi64> }",
    );
    // The root `n` to the power `p` is given, and the root to the power `q` is wanted.
    let cases = (1..=250i64).flat_map(|n| [(2, 1), (2, 3), (4, 1), (4, 5)].map(|(p, q)| (n, p, q)));
    let (bases, exponents): (Vec<f64>, Vec<f64>) =
        cases.clone().map(|(n, p, q)| (n.pow(p) as f64, f64::from(q) / f64::from(p))).unzip();
    sandbox.write_npy("x.npy", &[1000], &bases);
    sandbox.write_npy("y.npy", &[1000], &exponents);
    for target in ["gemmini", "gemmini --set codegen=mlir", "rvv"] {
        sandbox.merlin(&format!("run power.mlir --input x.npy --input y.npy --save out --target {target}")).exits(0);
        assert_eq!(
            sandbox.read_npy::<i64>("out/output_0.npy").1,
            Vec::from_iter(cases.clone().map(|(n, _, q)| n.pow(q)))
        );
    }
}

#[test]
fn an_array_in_another_layout_is_to_be_transposed() {
    let sandbox = Sandbox::new();
    let parts = ["its axes are in another order, so transpose it with x.transpose(1, 0)"];
    sandbox.check_error("run matmul.mlir --target gemmini --input a.npy --input w.npy", 1, &parts);
}
