//! Models and inputs as people have them: TFLite, recurrent layers, archives, images, and files that only look like models.

use crate::support::*;
use serde_json::json;

const KERAS: &[u8] = include_bytes!("../programs/keras_int8.tflite");

fn script(sandbox: &Sandbox) {
    sandbox.write("exported.py", include_str!("../programs/exported.py"));
    sandbox.run("python3", "exported.py").exits(0);
}

#[test]
fn a_tflite_model_runs_on_each_target() {
    let sandbox = Sandbox::new();
    sandbox.write("keras/model.tflite", KERAS);
    for target in ["gemmini", "rvv"] {
        let report = sandbox.merlin(&format!("run keras --target {target} --json")).exits(0).json();
        let operators = report["layers"].as_array().unwrap().iter().map(|layer| &layer["operator"]);
        assert_eq!(report["status"], "verified");
        assert!(operators.filter(|&operator| operator == "CONV_2D").count() > 0, "{report}");
    }
    sandbox.write("cut.tflite", &KERAS[..KERAS.len() / 2]);
    sandbox.check_error("run cut.tflite -t gemmini", 1, &["cut.tflite", "truncated", "download it again"]);
}

#[test]
fn what_is_no_model_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    sandbox.check_error("run pointer.onnx -t gemmini", 1, &["Git LFS pointer", "git lfs pull"]);
    sandbox.check_error(&format!("run {LENET} -t gemmini --input pointer.onnx"), 1, &["Git LFS pointer"]);
    for (file, kind) in [("model.pt", "PyTorch's"), ("model.safetensors", "no graph")] {
        sandbox.write(file, "PK");
        sandbox.check_error(&format!("run {file} -t gemmini"), 1, &[kind, "torch.onnx.export"]);
    }
}

#[test]
#[ignore = "needs onnx and Pillow"]
fn each_kind_of_input_gives_the_same_values() {
    let sandbox = Sandbox::new();
    script(&sandbox);
    let expected = sandbox.read_npy::<f32>("plain.npy").1;
    for (input, said, slack) in [
        ("both.npz", "", 0.0),
        ("tensor.pb", "", 0.0),
        ("doubles.npy", "given a batch axis of 1, converted from f64", 0.0),
        ("wide.png --mean 0.5,0.4,0.3 --std 0.25", "cropped to its middle 8x8, RGB, channels first", 1e-6),
        ("large.jpg --mean 0.5,0.4,0.3 --std 0.25", "resized to 8x8", 0.15),
    ] {
        let outcome = sandbox.merlin(&format!("run copy.onnx -t gemmini --save out --input {input}"));
        assert_contains(&outcome.exits(0).stdout(), &[said]);
        let found = sandbox.read_npy::<f32>("out/output_0.npy").1;
        assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() <= slack), "{input}");
    }
    sandbox.check_error("run copy.onnx -t gemmini --input vast.npy", 1, &["vast.npy", "does not fit"]);
    sandbox.check_error("run copy.onnx -t gemmini --input plain.npy --mean 0.5", 1, &["PNG and JPEG"]);
}

#[test]
#[ignore = "needs onnx"]
fn the_code_of_a_recurrence_does_not_grow_with_its_length() {
    let sandbox = Sandbox::new();
    script(&sandbox);
    let lines = [40, 400].map(|steps| {
        sandbox.merlin(&format!("compile lstm.onnx -t gemmini --dim steps={steps} --emit c -o {steps}.c")).exits(0);
        sandbox.text(&format!("{steps}.c")).lines().count()
    });
    assert!(lines[1] < 2 * lines[0], "{lines:?}");
    for flags in ["-t gemmini --set codegen=mlir", "-t rvv"] {
        assert_eq!(
            sandbox.merlin(&format!("run lstm.onnx {flags} --dim steps=9 --json")).exits(0).json()["status"],
            "verified"
        );
    }
    for kind in ["lib -o library", "buffer -o lstm.json"] {
        sandbox.merlin(&format!("compile lstm.onnx -t gemmini --dim steps=9 --emit {kind}")).exits(0);
    }
    sandbox.merlin("run lstm.json -t gemmini").exits(0);
}

#[test]
#[ignore = "needs onnx"]
fn quantising_is_advised_only_where_it_works() {
    let sandbox = Sandbox::new();
    script(&sandbox);
    let advice = |model| sandbox.merlin(&format!("run {model} -t gemmini --json")).exits(0).json()["advice"].clone();
    assert_eq!([advice("lstm.onnx --dim steps=2"), advice("halves.onnx")], [json!(null), json!(null)]);
    assert!(advice("outliers.onnx").is_string());
}

/// A few channels of its values and of its weights dwarf the rest, as in a transformer. Its nodes are out of order.
#[test]
#[ignore = "needs onnx"]
fn outliers_survive_quantising_and_nodes_can_be_left_out() {
    let sandbox = Sandbox::new();
    script(&sandbox);
    let command = "quantize outliers.onnx --calibrate tokens.npy -o int8.onnx --json";
    let all = sandbox.merlin(command).exits(0).json();
    assert!(all["products"] == 2 && all["outputs"][0]["relative_error"].as_f64().unwrap() < 0.06, "{all}");
    assert_eq!(sandbox.merlin(&format!("{command} --exclude sec*")).exits(0).json()["products"], 1);
    sandbox.check_error(&format!("{command} --exclude third"), 1, &["no node is named 'third'"]);
}
