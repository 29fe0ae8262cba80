//! The Atlas target. `random_programs.rs` covers its kernels; this has what is particular to it.

use crate::support::*;
use merlin_atlas_device::{Atlas, DramTiming, Halt, Window};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use serde_json::{Value, json};

const LAYER: &str = "examples/fp8-layer.mlir";

/// The example, with other extents and no ReLU.
fn product(sandbox: &Sandbox, [rows, depth, columns]: [usize; 3]) -> &'static str {
    let shapes = [("<50x70x", [rows, depth]), ("<70x40x", [depth, columns]), ("<50x40x", [rows, columns])];
    let text = sandbox.text(LAYER).replace("\"relu\"", "");
    sandbox.write(
        "product.mlir",
        shapes.iter().fold(text, |text, (old, [a, b])| text.replace(old, &format!("<{a}x{b}x"))),
    );
    "product.mlir"
}

fn write_buffer(sandbox: &Sandbox, tensors: Value, commands: &[Value]) {
    let is_output = |(_, tensor): &(&String, &Value)| tensor["role"] == "output";
    let outputs = Vec::from_iter(tensors.as_object().unwrap().iter().filter(is_output).map(|it| it.0));
    let buffer =
        json!({"abi_version": "0.2", "target": "atlas", "tensors": tensors, "commands": commands, "outputs": outputs});
    sandbox.write("program.json", buffer.to_string());
}

#[test]
fn the_conformance_suite_passes() {
    assert_eq!(Sandbox::new().merlin("target test atlas --json").exits(0).json()["status"], "passed");
}

#[test]
fn stock_llvm_assembles_a_kernel_that_sums_as_upstreams_goldens_do() {
    let sandbox = Sandbox::new();
    sandbox.merlin(&format!("compile {LAYER} -t atlas --emit kernel.S -o kernel.S")).exits(0);
    let tool = |name: &str, words: &str| sandbox.run(llvm(name).to_str().unwrap(), words);
    tool("clang", "--target=riscv32-unknown-elf -c kernel.S").exits(0);
    tool("llvm-objcopy", "-O binary -j .text kernel.o kernel.bin").exits(0);
    let words = Vec::from_iter(sandbox.read("kernel.bin").as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));

    // No code is subnormal, or beyond 16.
    let fp8 = |shape: [usize; 2]| {
        let codes = (0..shape[0] * shape[1]).map(|at| (8 + at * at % 79 + at % 3 / 2 * 128) as u8);
        Tensor::from_bytes(TensorType::new(shape, DType::F8E4M3), Vec::from_iter(codes)).unwrap()
    };
    let (a, w, mut dram) = (fp8([50, 70]), fp8([70, 40]), Window { start: 0x8000_0000, bytes: vec![0xff; 1 << 20] });
    let mut at = 0x1000;
    for input in [&a, &w] {
        dram.bytes[at..][..input.bytes().len()].copy_from_slice(input.bytes());
        at = (at + input.bytes().len()).next_multiple_of(64);
    }
    let run = Atlas::new(DramTiming::IDEAL).run(&words, &mut dram, 1_000_000).unwrap();
    assert_eq!((run.halt, run.hazards.len()), (Halt::Ebreak, 0));

    let element = |at: usize| {
        let term = |k: usize| a.get(at / 40 * 70 + k).as_f64() * w.get(k * 40 + at % 40).as_f64();
        let sum = (0..70).fold(0.0, |sum, k| Scalar::Float(sum + term(k)).cast(DType::Bf16).as_f64());
        Scalar::Float(if sum > 0.0 { sum } else { 0.0 })
    };
    let expected = Tensor::from_fn(TensorType::new([50, 40], DType::Bf16), element);
    assert_eq!(&dram.bytes[at..][..expected.bytes().len()], expected.bytes());

    sandbox.check_error("compile matmul.mlir -t atlas --emit kernel.S -o other.S", 1, &["Atlas alone", "--emit lib"]);
}

#[test]
fn removing_a_delay_is_caught() {
    let sandbox = Sandbox::new();
    let program = product(&sandbox, [32; 3]);
    sandbox.merlin(&format!("compile {program} -t atlas --set memory=ideal -o good.elf")).exits(0);
    sandbox.merlin("run good.elf -t atlas --set memory=ideal").exits(0);

    let word = |text: &str| text.parse::<merlin_atlas_hardware::Instruction>().unwrap().encode().unwrap().to_le_bytes();
    let mut elf = sandbox.read("good.elf");
    let pop = elf.windows(4).position(|it| it == word("vmatpop.bf16.mxu0 m28, acc0")).unwrap();
    assert_eq!(elf[pop - 4..][..2], word("delay 0")[..2]);
    elf[pop - 4..pop].copy_from_slice(&word("addi x0, x0, 0"));
    sandbox.write("hurried.elf", elf);
    let outcome = sandbox.merlin("run hurried.elf -t atlas --set memory=ideal");
    assert_contains(
        &(outcome.exits(1).stdout() + &outcome.stderr()),
        &["vmatpop.bf16.mxu0", "vmatmul.mxu0", "more cycles"],
    );
}

#[test]
fn products_are_near_the_limit_of_the_memory() {
    let sandbox = Sandbox::new();
    // The last has operands beyond VMEM.
    for [rows, depth, columns] in [[96, 640, 544], [64, 256, 2048], [32, 32768, 32]] {
        let words = format!("run {} -t atlas --require-offload --json", product(&sandbox, [rows, depth, columns]));
        let metrics = &sandbox.merlin(&words).exits(0).json()["metrics"];
        let limit = (23.474 * (depth * (rows + columns)) as f64 + 21.666 * (2 * rows * columns) as f64) / 32.0;
        assert!((0.98..1.05).contains(&(metrics["cycles"].as_f64().unwrap() / limit)), "{metrics}, {limit}");
    }
}

#[test]
fn what_outgrows_vmem_is_spilled_and_what_outgrows_imem_is_several_programs() {
    let sandbox = Sandbox::new();
    let tensor = |role: &str, shape: &[usize]| json!({"role": role, "dtype": "bf16", "shape": shape});
    let map = |from: &str, to: &str, body: &[&str]| json!({"opcode": "GENERIC", "operands": {"in0": from, "dst": to}, "attributes": {"body": body}});
    // Each element waits for the greatest of all, so a tensor of 2 MiB stays live.
    let greatest = json!({
        "opcode": "GENERIC", "operands": {"in0": "square", "dst": "peak"},
        "attributes": {"reduce": [32], "init": ["%0 = const.bf16 0.0", "yield %0"],
            "body": ["%0 = read.bf16 in0[1023, d0]", "%1 = acc.bf16 0", "%2 = max.bf16 %1, %0", "yield %2"]}
    });
    let shifted = json!({
        "opcode": "GENERIC", "operands": {"in0": "square", "in1": "peak", "dst": "y"},
        "attributes": {"body": ["%0 = read.bf16 in0[d0, d1]", "%1 = read.bf16 in1[]", "%2 = add.bf16 %0, %1", "yield %2"]}
    });
    let square = map("x", "square", &["%0 = read.bf16 in0[d0, d1]", "%1 = mul.bf16 %0, %0", "yield %1"]);
    let [x, y, between] = ["input", "output", "intermediate"].map(|role| tensor(role, &[1024, 1024]));
    let tensors = json!({"x": x, "y": y, "square": between, "peak": tensor("intermediate", &[])});
    write_buffer(&sandbox, tensors, &[square, greatest, shifted]);
    let report = sandbox.merlin("run program.json -t atlas --set memory=ideal --json").exits(0).json();
    assert_eq!(report["status"], "verified");
    assert!(report["metrics"]["dram_bytes"].as_u64().unwrap() > 5 << 20, "{}", report["metrics"]);

    let (mut tensors, mut commands) = (json!({"x": tensor("input", &[64, 128])}), Vec::new());
    for factor in 3..220 {
        let (name, constant) = (format!("y{factor}"), format!("%1 = const.bf16 {factor}.0"));
        commands.push(map(
            "x",
            &name,
            &["%0 = read.bf16 in0[d0, d1]", &constant, "%2 = mul.bf16 %0, %1", "%3 = tanh.bf16 %2", "yield %3"],
        ));
        tensors[name] = tensor("output", &[64, 128]);
    }
    write_buffer(&sandbox, tensors, &commands);
    sandbox.merlin("compile program.json -t atlas --emit asm -o long.s").exits(0);
    assert_contains(&sandbox.text("long.s"), &["// Program 1,", "// layer y159", "// tensor x"]);
    assert_eq!(sandbox.merlin("run program.json -t atlas --json").exits(0).json()["status"], "verified");
}

#[test]
fn the_reference_multiplies_a_nan_as_the_hardware_does() {
    let sandbox = Sandbox::new();
    let program = product(&sandbox, [2, 1, 1]);
    sandbox.write_npy("a.npy", &[2, 1], &[f32::NAN, 3.0]);
    sandbox.write_npy("w.npy", &[1, 1], &[2f32]);
    sandbox.merlin(&format!("run {program} -t atlas --input a.npy --input w.npy --save out")).exits(0);
    assert_eq!(sandbox.read_npy::<f32>("out/output_0.npy").1, [960.0, 6.0]);
}

#[test]
fn a_result_far_from_the_ideal_is_not_called_verified() {
    let sandbox = Sandbox::new();
    let tensor = |role: &str, dtype: &str, shape: [usize; 2]| json!({"role": role, "dtype": dtype, "shape": shape});
    let mut tensors = json!({
        "a": tensor("input", "bf16", [1, 2]), "b": tensor("input", "bf16", [2, 1]), "y": tensor("output", "f32", [1, 1]),
    });
    // The outlier meets a zero, and leaves no bits for the term that counts.
    (tensors["a"]["data"], tensors["b"]["data"]) = (json!([0, 1]), json!([1e9, 1]));
    write_buffer(&sandbox, tensors, &[json!({"opcode": "CONTRACT", "operands": {"lhs": "a", "rhs": "b", "dst": "y"}})]);
    let report = sandbox.merlin("run program.json -t atlas --json").json();
    assert_eq!((&report["status"], &report["precision"]["worst_layer_error"]), (&json!("approximate"), &json!(1.0)));
    assert_contains(&sandbox.merlin("gate program.json -t atlas").exits(1).stdout(), &["moves y by 100.0%", "--exact"]);

    let report = sandbox.merlin("run program.json -t atlas --exact --json").exits(0).json();
    assert_eq!((&report["status"], &report["layers"][0]["placement"]), (&json!("verified"), &json!("host")));
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_capsules_pass_under_either_contract_with_their_products_offloaded() {
    let mut sandbox = Sandbox::with_corpus("atlas", "atlas");
    for memory in ["soc", "ideal"] {
        let record =
            sandbox.merlin(&format!("gate atlas/capsules -t atlas --set memory={memory} --json")).exits(0).json();
        assert_eq!(record["cases"].as_array().unwrap().len(), sandbox.list("atlas/capsules").len());
        for case in record["cases"].as_array().unwrap() {
            assert_eq!(case["tiers"][2]["passed"], true, "{case}");
            assert_eq!(case["metrics"]["macs"], case["metrics"]["macs_on_accelerator"], "{case}");
            assert_eq!(
                case["metrics"]["macs"] != 0,
                case["instruction_classes"]["MXUMatMul"].as_u64() > Some(0),
                "{case}"
            );
        }
        sandbox
            .write("theirs/atlas/contracts/target_contract.yaml", sandbox.read("atlas/contracts/target_contract.yaml"));
        sandbox.set("MERLIN_TARGET_PATH", "theirs");
    }
    assert_contains(&sandbox.merlin("target show atlas").exits(0).stdout(), &["theirs", "bundled atlas"]);
}

#[test]
#[ignore = "needs the corpus"]
fn float_models_quantise_to_fp8_and_run_with_every_product_offloaded() {
    for case in ["lenet5_fp32", "mobilenet_small_fp32", "transformer_block_fp32"] {
        let sandbox = Sandbox::with_corpus("case", &format!("models/{case}"));
        sandbox.merlin("quantize case/model.onnx -t atlas --calibrate case/set_input_0.npy -o fp8.onnx").exits(0);
        sandbox.write("quantize.py", include_str!("../programs/quantize.py"));
        let facts =
            sandbox.run("python3", "quantize.py compare case/model.onnx fp8.onnx case/set_input_0.npy").exits(0).json();
        assert!(facts["error"].as_f64().unwrap() < 0.2, "{case}: {facts}");

        let words = "run fp8.onnx -t atlas --input case/input_0.npy --require-offload --json --trace trace.json";
        let report = sandbox.merlin(words).exits(0).json();
        assert_eq!(report["status"], "verified");
        assert!(report["precision"]["results"][0]["relative_error"].as_f64().unwrap() < 0.2, "{}", report["precision"]);
        assert_contains(&sandbox.text("trace.json"), &["MXU1", "VPU", "DMA"]);

        let layers = report["layers"].as_array().unwrap();
        let product = layers.iter().rfind(|it| it["macs"] != 0).unwrap()["name"].as_str().unwrap();
        let alone = sandbox.merlin(&format!("run fp8.onnx -t atlas --input case/input_0.npy --layer {product} --json"));
        assert_eq!(alone.exits(0).json()["status"], "verified");
    }
}
