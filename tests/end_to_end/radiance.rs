//! The Radiance target. `random_programs.rs` covers its cores' kernels; this has what is particular to it.

use crate::support::*;
use merlin_buffer::generic::{Binary, Expr};
use merlin_buffer::op::Scaled;
use merlin_buffer::{DType, Op, Scalar, Tensor, TensorType, reference};
use merlin_testbed::cases::{Program, nests};
use merlin_upstream::stimulus;
use serde_json::{Value, json};

const ATTENTION: &str = "examples/mx-attention.mlir";

/// The report of a run whose results have the reference's bits, and which meets no hazard.
#[track_caller]
fn verified(sandbox: &Sandbox, words: &str) -> Value {
    let report = sandbox.merlin(&format!("run {words} --json")).exits(0).json();
    assert_eq!(report["status"], "verified", "{words}");
    report
}

fn write_product(sandbox: &Sandbox, dtype: &str, [m, k, n]: [usize; 3]) {
    let tensor = |shape: [usize; 3]| json!({"role": "input", "dtype": dtype, "shape": shape});
    let attributes = if dtype.starts_with("f8") { json!({"block_scale": "e8m0"}) } else { json!({}) };
    let commands =
        [json!({"opcode": "BATCHED_MATMUL", "operands": {"a": "A", "w": "W", "dst": "Y"}, "attributes": attributes})];
    let tensors = json!({"A": tensor([1, m, k]), "W": tensor([1, k, n])});
    sandbox.write(
        "product.json",
        json!({"abi_version": "0.1", "target": "radiance", "tensors": tensors, "commands": commands}).to_string(),
    );
}

#[test]
fn the_conformance_suite_passes_with_every_claim_tested() {
    let record = Sandbox::new().merlin("target test radiance --json").exits(0).json();
    assert_eq!(record["status"], "passed");
    assert!(record["not_yet"].as_array().is_none_or(Vec::is_empty), "{}", record["not_yet"]);
}

/// Products of every format and awkward extents. Some operands and results stay in shared memory.
fn scaled_products(seed: u64, count: usize, longest: usize) -> Program {
    let mut program = Program::new(seed);
    for _ in 0..count {
        let extents = [1, 15, 16, 32, 48, 77, 130, 300].map(|extent: usize| extent.min(longest));
        let [m, n] = [(); 2].map(|()| program.random.choice(extents).unwrap());
        let (blocks, batch) = (program.random.usize(1..=longest / 16), program.random.usize(1..3));
        let (sets, k) = (if program.random.bool() { vec![batch] } else { Vec::new() }, blocks * Scaled::BLOCK);
        let copy = |name: &str, shape: &[usize], dtype| {
            let value = merlin_buffer::formula::Value { name: name.into(), ty: TensorType::new(shape, dtype) };
            Op::Generic(merlin_buffer::generic::Generic::tabulating(|nest| -nest.broadcast(&value, shape)))
        };
        let mut operand = |shape: Vec<usize>, dtypes: &[DType]| {
            let (dtype, is_constant) = (*program.random.choice(dtypes).unwrap(), program.random.bool());
            let values = Tensor::from_fn(TensorType::new(&shape[..], dtype), |_| match dtype.is_float() {
                true => Scalar::Float(program.random.f64() * 8.0 - 4.0),
                false => Scalar::Int(program.random.i64(123..133)),
            });
            let name = program.tensor(values, is_constant);
            if program.random.bool() { name } else { program.intermediate(copy(&name, &shape, dtype), &shape, dtype) }
        };
        let formats = [DType::F8E4M3, DType::F8E4M3, DType::F6E3M2, DType::F6E2M3, DType::F4E2M1];
        let [lhs, rhs] = [vec![batch, m, k], [&sets[..], &[k, n]].concat()].map(|shape| operand(shape, &formats));
        let scales = [vec![batch, blocks, m], [&sets[..], &[blocks, n]].concat()]
            .map(|shape| operand(shape, &[DType::I8, DType::U8]));
        let (mut op, shape) = (Op::Scaled(Scaled { lhs, rhs, scales }), [batch, m, n]);
        if program.random.bool() {
            op = copy(&program.intermediate(op, &shape, DType::Bf16), &shape, DType::Bf16);
        }
        program.result(op, &shape, DType::Bf16, format!("{batch} of {m}x{k}x{n}"));
    }
    program
}

fn check(program: &Program, flags: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("program.json", program.verified().buffer().to_json());
    verified(&sandbox, &format!("program.json {flags} --exact --set timing=off"));
}

#[test]
fn block_scaled_products_have_the_same_bits_on_the_array_and_on_cpus() {
    check(&scaled_products(0, 12, 300), "-t radiance");
    for target in ["rvv", "gemmini", "gemmini --set codegen=mlir"] {
        check(&scaled_products(1, 4, 16), &format!("-t {target}"));
    }
}

#[test]
#[ignore = "a long sweep"]
fn sweep_block_scaled_products() {
    (1..12).for_each(|seed| check(&scaled_products(seed, 20, 300), "-t radiance"));
}

#[test]
fn f64_in_software_is_exact_on_awkward_values() {
    let mut program = Program::new(0);
    let values = Vec::from_iter(nests::awkward(DType::F64).values());
    for (op, other) in [(Binary::Add, 0.1), (Binary::Mul, 1e-300), (Binary::Div, -3.0)] {
        nests::add_map(&mut program, DType::F64, &values, |body, x| body.with(op, x, Scalar::Float(other)));
    }
    for dtype in [DType::F32, DType::Bf16, DType::I64] {
        nests::add_map(&mut program, DType::F64, &values, |body, x| body.push(dtype, Expr::Cast(x)));
    }
    check(&program, "-t radiance");
}

#[test]
#[ignore = "a long sweep"]
fn sweep_every_scalar_operation() {
    nests::operations().iter().chain(&nests::loops()).for_each(|program| check(program, "-t radiance"));
}

#[test]
fn the_array_is_kept_busy() {
    let sandbox = Sandbox::new();
    let cycles = |program: &str| verified(&sandbox, &format!("{program} -t radiance"))["metrics"].clone();
    for (extents, most) in [([128, 2048, 128], 131_072 * 5 / 4), ([64; 3], 52_015 / 4)] {
        write_product(&sandbox, "f8E4M3FN", extents);
        assert!(cycles("product.json")["cycles"].as_u64().unwrap() <= most, "{extents:?}");
    }
    // Operands, scales and the result take 91 KiB, so no score can have left shared memory.
    let attention = cycles(ATTENTION);
    assert!(
        attention["dram_bytes"].as_u64().unwrap() < 120 << 10 && attention["cycles"].as_u64().unwrap() < 90_000,
        "{attention}"
    );
}

#[test]
fn a_branch_that_depends_on_the_lane_is_refused_and_a_missing_fence_is_reported() {
    let mut sandbox = Sandbox::new();
    write_product(&sandbox, "f32", [16; 3]);
    sandbox.begin_layers_with("if (merlin_lane() == 3) meet();");
    sandbox.check_error("run product.json -t radiance", 1, &["layer0_matmul", "depends on the lane"]);
    sandbox.corrupt_kernels("s/^  publish[(][)];$/  meet();/");
    let outcome = sandbox.merlin("run product.json -t radiance");
    assert_contains(&(outcome.exits(1).stdout() + &outcome.stderr()), &["merlin_report", "no fence on both sides"]);
}

#[test]
fn cyclotron_runs_once_for_the_results_and_once_for_the_cycles() {
    let mut sandbox = Sandbox::new();
    write_product(&sandbox, "f32", [1; 3]);
    let words = "run product.json -t radiance --sim cyclotron --input one.npy --input one.npy";
    sandbox.write_npy("one.npy", &[1, 1, 1], &[1f32]);
    sandbox.check_error(words, 1, &["MERLIN_CYCLOTRON is not set"]);
    sandbox.set("MERLIN_CYCLOTRON", "my cyclotron");
    sandbox.write("my cyclotron/config.toml", "[sim]\ntimeout = 1\n[timing]\ninclude = ['a.toml']\n");
    let script = "grep -q 'cyclotron/a.toml' \"$1\" && ! grep -qx 'timeout = 1' \"$1\" && test -s \"$3\" || exit 9
        if [ \"$4\" = --timing ]; then echo simulation finished after 77 cycles; else printf 'OUT Y 1 1 1065353216\\nDONE\\n'; fi";
    sandbox.write_script("my cyclotron/target/release/cyclotron", script);
    assert_eq!(verified(&sandbox, &words[4..])["metrics"]["cycles"], 77);
    sandbox.check_error(&format!("run {ATTENTION} -t radiance --sim cyclotron"), 1, &["MX array", "--sim builtin"]);
}

#[test]
fn scales_that_no_product_would_apply_are_refused() {
    let sandbox = Sandbox::new();
    for (from, to, expected) in [
        ("scale_of = \"V\", block = 32", "scale_of = \"V\", block = 16", "only a `block` of 32"),
        ("scale_of = \"V\"", "scale_of = \"W\"", "it scales `W`, which no matrix product reads"),
        ("tensor<8x128xi8>", "tensor<128x8xi8>", "bytes of shape [8, 128]"),
        ("axis = 1,", "axis = 1, causal = true,", "with no mask"),
    ] {
        sandbox.edit(ATTENTION, "wrong.mlir", from, to);
        sandbox.check_error("run wrong.mlir -t radiance", 1, &[expected]);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_capsules_pass_under_either_contract() {
    let mut sandbox = Sandbox::with_corpus("corpus", ".");
    let others = ["R4_rmsnorm_fp32", "RF1_rope_qkv_bf16", "SY_attention_mxfp4_aligned", "SY_rank_contraction_batched"];
    let others = others.map(|name| format!("corpus/upstream/capsules/{name}")).join(" ");
    let record = sandbox.merlin(&format!("gate corpus/radiance/capsules {others} -t radiance --json")).json();
    assert_eq!(record["cases"].as_array().unwrap().len(), sandbox.list("corpus/radiance/capsules").len() + 4);
    for case in record["cases"].as_array().unwrap() {
        assert_eq!(case["tiers"][2]["passed"], true, "{case}");
        let is_scaled = case["name"].as_str().unwrap().contains("_mx");
        assert_eq!(is_scaled, case["instruction_classes"]["array_loop"] != 0, "{case}");
    }
    // Upstream publishes the residual without the facts that it reads from the RTL.
    let residual = "contracts/residual.yaml";
    sandbox.edit(
        &format!("corpus/radiance/{residual}"),
        &format!("theirs/radiance/{residual}"),
        "\nfacts_source: simt",
        "",
    );
    sandbox.merlin("contract derive theirs/radiance --write").exits(0);
    sandbox.set("MERLIN_TARGET_PATH", "theirs");
    assert_contains(&sandbox.merlin("target show radiance").exits(0).stdout(), &["theirs", "bundled radiance"]);
    verified(&sandbox, "corpus/radiance/capsules/R8_flash_attention_mx -t radiance");
    verified(&sandbox, "corpus/radiance/capsules/R12_flash_attn_mx_fp6 -t rvv");
}

/// A capsule's `ceiling_atol` follows from its private golden: how far the best constant answer is outside `rtol`.
#[test]
#[ignore = "needs the corpus"]
fn the_fingerprints_of_upstreams_goldens_are_reproduced() {
    let sandbox = Sandbox::with_corpus("corpus", ".");
    for (folder, name, stated) in [
        ("radiance", "R5_mx_tile_mxfp8", 570.9375),
        ("radiance", "SY_contraction_mxfp6_aligned", 1823.0),
        ("upstream", "SY_attention_mxfp4_aligned", 31.5),
        ("radiance", "SY_geometry_gemv_like", 33.803568080067635),
        ("radiance", "SY_regime_spills", 248.12790942192078),
    ] {
        let document =
            merlin_import::load(&sandbox.path(&format!("corpus/{folder}/capsules/{name}")), &Default::default());
        let program = document.unwrap().verify().unwrap().into_lowered();
        let input = |tensor: &String| match program.type_of(tensor) {
            ty if ty.dtype == DType::Bf16 => {
                stimulus::floats(&format!("{name}|{tensor}"), ty, stimulus::PLAIN_MAGNITUDE)
            }
            _ => program.default_input(tensor),
        };
        let golden = Vec::from_iter(
            reference::run(&program, &Vec::from_iter(program.inputs().iter().map(input)))[0]
                .values()
                .map(Scalar::as_f64),
        );
        let ends = [f64::min, f64::max].map(|pick| golden.iter().copied().reduce(pick).unwrap());
        let middle = (ends[0] + ends[1]) / 2.0;
        let ceiling = golden.iter().map(|y| (y - middle).abs() - y.abs() / 64.0).fold(0.0, f64::max);
        // The array's arithmetic has one order. Sums of plain floats have none, so their last bits may differ.
        let slack = if name.contains("_mx") { 0.0 } else { stated * f64::from(f32::EPSILON) * 4.0 };
        assert!((ceiling - stated).abs() <= slack, "{name}: {ceiling} is not {stated}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn float_models_run_whole_and_quantise_to_blocks_that_the_array_multiplies() {
    for case in ["lenet5_fp32", "transformer_block_fp32"] {
        let sandbox = Sandbox::with_corpus("case", &format!("models/{case}"));
        let float = verified(&sandbox, "case/model.onnx -t radiance --input case/input_0.npy --require-offload");
        sandbox.merlin("quantize case/model.onnx -t radiance --calibrate case/input_0.npy -o mx.onnx").exits(0);
        sandbox.write("quantize.py", include_str!("../programs/quantize.py"));
        let facts =
            sandbox.run("python3", "quantize.py compare case/model.onnx mx.onnx case/set_input_0.npy").exits(0).json();
        assert!(facts["error"].as_f64().unwrap() < 0.05, "{case}: {facts}");

        let report = verified(&sandbox, "mx.onnx -t radiance --input case/input_0.npy");
        assert!(report["precision"]["worst_layer_error"].as_f64().unwrap() < 0.06, "{}", report["precision"]);
        assert_eq!(
            (float["instruction_classes"]["array_loop"] == 0, report["instruction_classes"]["array_loop"] == 0),
            (true, false)
        );
        assert_eq!(report["metrics"]["macs"], float["metrics"]["macs"]);
    }
}
