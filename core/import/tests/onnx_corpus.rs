//! Real quantised models: equal to onnxruntime's integer kernels bit for bit, and lowered to the expected layers.

use merlin_buffer::op::Stage;
use merlin_buffer::passes::{Pass, lower};
use merlin_buffer::{Command, Op, Scalar, Tensor, TensorType, Verified};
use merlin_import::{Options, onnx};
use std::path::{Path, PathBuf};

/// Runs every stored sample through both forms of the model, and returns the lowered one.
fn check(case: &str) -> Verified {
    let shared = PathBuf::from(std::env::var_os("MERLIN_SHARED").expect("MERLIN_SHARED names the shared folder"));
    let folder = shared.join("corpus/models").join(case);
    let imported = onnx::import(&folder.join("model.onnx"), &Options::default()).unwrap().verify().unwrap();
    let lowered = lower(&imported, &Pass::standard(), &mut |_, _| {}).unwrap();

    let inputs = samples(&folder.join("set_input_0.npy"), imported.type_of(&imported.inputs()[0]));
    let outputs = samples(&folder.join("set_integer_0.npy"), imported.type_of(&imported.results()[0]));
    assert!(inputs.len() > 1 && inputs.len() == outputs.len());
    for (sample, (input, output)) in inputs.into_iter().zip(outputs).enumerate() {
        assert_eq!(lowered.check(&imported, &[input]).unwrap(), [output], "sample {sample}");
    }
    lowered.program
}

fn samples(path: &Path, ty: &TensorType) -> Vec<Tensor> {
    let values: Vec<f32> = npyz::NpyFile::new(&std::fs::read(path).unwrap()[..]).unwrap().into_vec().unwrap();
    let tensor = |sample: &[f32]| Tensor::from_fn(ty.clone(), |index| Scalar::Float(sample[index].into()));
    values.chunks(ty.elements()).map(tensor).collect()
}

fn outline(program: &Verified) -> String {
    let describe = |command: &Command| {
        let epilogue = match &command.op {
            Op::Convolve(op) => op.epilogue.as_slice(),
            Op::Contract(op) => &op.epilogue,
            _ => &[],
        };
        let stages = epilogue.iter().map(|stage| match stage {
            Stage::Clamp { .. } => "+relu",
            Stage::MaxPool { .. } => "+pool",
            _ => "",
        });
        format!("{}{}", command.op.kind(), stages.collect::<String>())
    };
    program.commands().iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs the shared corpus"]
fn symmetric_lenet() {
    let program = check("lenet5_int8_qdq_symmetric");
    assert_eq!(outline(&program), "map conv+relu+pool conv+relu+pool view matmul+relu matmul+relu matmul map");
    let layers: Vec<&str> = program.commands().iter().map(Command::name).collect();
    assert_eq!(layers[..5], ["input_QuantizeLinear", "node_conv2d", "node_conv2d_1", "node_view", "node_linear"]);
}

#[test]
#[ignore = "needs the shared corpus"]
fn lenets_with_zero_points() {
    for case in ["lenet5_int8_qdq_default", "lenet5_int8_qdq_per_channel"] {
        assert_eq!(outline(&check(case)), "map conv+pool conv+pool view matmul matmul matmul map");
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn symmetric_resnet() {
    let program = check("resnet18_int8_qdq_symmetric");
    let (plain, downsampling) = ("conv+relu conv map ", "conv conv+relu conv map ");
    let blocks = plain.repeat(2) + &[downsampling, plain].concat().repeat(3);
    assert_eq!(outline(&program), format!("map conv+relu+pool {blocks}view matmul view matmul map"));
    assert_eq!(program.commands().iter().filter(|command| command.name().ends_with("/Add")).count(), 8);
}
