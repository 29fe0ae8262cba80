//! Runs the model in FOLDER through the reference, for the scripts in tests/onnx and tests/tflite.
//!
//! Reads the bare elements of `input_N.bin`, writes `output_N.bin`, and prints the type of each output.
//! A refusal exits with 1; anything else that goes wrong panics.

use merlin_buffer::Tensor;
use merlin_buffer::passes::{Pass, lower};
use merlin_import::{Options, onnx, tflite};
use std::{env, fs, path::PathBuf, process};

fn main() {
    let folder = PathBuf::from(env::args_os().nth(1).expect("a folder"));
    let [of_onnx, of_tflite] = ["model.onnx", "model.tflite"].map(|name| folder.join(name));
    let options = Options::default();
    let buffer = if of_onnx.exists() { onnx::import(&of_onnx, &options) } else { tflite::import(&of_tflite, &options) };
    let buffer = buffer.unwrap_or_else(|refusal| {
        eprintln!("{refusal}");
        process::exit(1)
    });
    let imported = buffer.verify().expect("the importer's buffer verifies");
    let read = |(index, name): (usize, &String)| {
        let bytes = fs::read(folder.join(format!("input_{index}.bin"))).expect("a file for each input");
        Tensor::from_bytes(imported.type_of(name).clone(), bytes).expect("an input of the model's type")
    };
    let inputs: Vec<Tensor> = imported.inputs().iter().enumerate().map(read).collect();
    let lowered = lower(&imported, &Pass::standard(), &mut |_, _| {}).expect("lowering succeeds");
    for (index, output) in lowered.check(&imported, &inputs).expect("lowering keeps the results").iter().enumerate() {
        fs::write(folder.join(format!("output_{index}.bin")), output.bytes()).expect("a writable folder");
        println!("{}", output.ty());
    }
}
