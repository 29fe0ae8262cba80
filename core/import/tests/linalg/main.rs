//! linalg programs, imported and run by the reference interpreter against values worked out from their definitions.

mod checks;
mod refusals;
mod values;

use merlin_buffer::{Scalar, Tensor, Verified, reference};
use merlin_import::{Options, load};
use merlin_llvm::Llvm;
use std::path::{Path, PathBuf};

/// A shape and the elements.
type Data<'a> = (&'a [usize], &'a [f64]);

fn options(shapes: &[&[usize]]) -> Options {
    let input_shapes = shapes.iter().map(|shape| (None, shape.to_vec())).collect();
    let llvm_directory = std::env::var_os("MERLIN_LLVM_BIN").map(PathBuf::from);
    Options { input_shapes, llvm_directory, ..Options::default() }
}

fn import(text: &str, options: &Options) -> Result<Verified, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my modèle.mlir");
    std::fs::write(&path, text).unwrap();
    Ok(load(&path, options).map_err(|error| error.to_string())?.verify().unwrap().into_lowered())
}

#[track_caller]
fn check(text: &str, inputs: &[Data], expected: &[&[f64]]) {
    let program = import(text, &options(&inputs.iter().map(|input| input.0).collect::<Vec<_>>())).unwrap();
    let tensor = |(name, (_, values)): (&String, &Data)| {
        Tensor::from_fn(program.type_of(name).clone(), |index| Scalar::Float(values[index]))
    };
    let inputs: Vec<Tensor> = program.inputs().iter().zip(inputs).map(tensor).collect();
    assert_eq!(program.check_inputs(&inputs), Ok(()), "{text}");
    let outputs = reference::run(&program, &inputs);
    let found: Vec<Vec<f64>> = outputs.iter().map(|output| output.values().map(Scalar::as_f64).collect()).collect();
    assert_eq!(found, expected, "{text}");
}

/// As `check`, and again on memrefs.
#[track_caller]
fn check_bufferized(text: &str, inputs: &[Data], expected: &[&[f64]]) {
    check(text, inputs, expected);
    check(&through(text, "one-shot-bufferize{bufferize-function-boundaries}"), inputs, expected);
}

fn through(text: &str, pipeline: &str) -> String {
    let pipeline = format!("--pass-pipeline=builtin.module({pipeline})");
    Llvm::from_environment().mlir_opt(&[]).unwrap().run(Path::new("test.mlir"), text, [pipeline]).unwrap().text
}

#[test]
#[ignore = "needs the shared corpus"]
fn a_capsule_of_linalg_loads() {
    let folder = Path::new(&std::env::var("MERLIN_SHARED").unwrap()).join("corpus/upstream/capsules/AF6_add_bf16_pt");
    let program = load(&folder, &options(&[])).unwrap().verify().unwrap().into_lowered();
    assert_eq!(program.type_of(&program.results()[0]).to_string(), "bf16[16, 16]");
}
