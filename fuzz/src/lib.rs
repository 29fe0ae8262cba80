//! The fuzz targets. Each takes any bytes, says whether its parser accepted them, and panics only at a fault.

mod executable;
mod nodes;
mod program;
mod seeds;

pub use seeds::{TARGETS, Target};

use merlin_buffer::{DType, TensorType};
use merlin_contracts::GemminiParams;
use merlin_import::{Options, iface};
use merlin_mlir::Document;
use merlin_plugin::{Output, Transcript};
use merlin_sim::{Machine, NoCoprocessor};
use std::ops::ControlFlow;
use std::path::Path;

/// MLIR text, in the generic form and as `merlin_iface`. What parses prints as text that parses to the same.
pub fn mlir(data: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(data) else { return false };
    _ = (merlin_mlir::check_nesting(text), merlin_mlir::has_op_of(text, "linalg"));
    if let Ok(buffer) = iface::import(Path::new("fuzz.mlir"), text) {
        return buffer.verify().inspect(program::exercise).is_ok();
    }
    let Ok(document) = Document::parse(text) else { return false };
    document.walk(&mut |op| {
        _ = (op.source(), op.operand_values(), op.result_values());
        for ty in op.operand_types.iter().chain(&op.result_types).map(|ty| document.resolve_type(ty)) {
            _ = (ty.scalar(), ty.memref().map(|memref| (memref.is_dense(), memref.to_type())));
        }
        for value in op.properties.values().chain(op.attributes.values()).map(|value| document.resolve(value)) {
            _ = (value.as_i64(), value.as_f64(), value.as_integers(), value.affine_map());
        }
    });
    let printed = document.to_string();
    let again = Document::parse(&printed).unwrap_or_else(|error| panic!("{error} in the printed text:\n{printed}"));
    assert_eq!(again.to_string(), printed);
    true
}

/// An ONNX file.
pub fn onnx(data: &[u8]) -> bool {
    // The folder does not exist, so no model can name a file of weights.
    let path = Path::new("no such folder/fuzz.onnx");
    let Ok(buffer) = merlin_import::onnx::translate(path, data.to_vec().into(), &Options::default()) else {
        return false;
    };
    merlin_upstream::Document::from(buffer).verify().inspect(program::exercise).is_ok()
}

/// An ONNX graph written as text. Most changes to a file break its encoding; these reach the operators.
pub fn onnx_nodes(data: &[u8]) -> bool {
    str::from_utf8(data).ok().and_then(nodes::encode).is_some_and(|model| onnx(&model))
}

/// A TFLite file.
pub fn tflite(data: &[u8]) -> bool {
    let buffer = merlin_import::tflite::translate(Path::new("fuzz.tflite"), &data.to_vec().into(), &Options::default());
    buffer.is_ok_and(|buffer| merlin_upstream::Document::from(buffer).verify().inspect(program::exercise).is_ok())
}

/// A command buffer as JSON.
pub fn buffer(data: &[u8]) -> bool {
    let Some(buffer) = str::from_utf8(data).ok().and_then(|text| merlin_upstream::Document::from_json(text).ok())
    else {
        return false;
    };
    program::round_trip(&buffer);
    buffer.verify().inspect(program::exercise).is_ok()
}

/// An executable, which is loaded and then run until its first report of progress.
pub fn elf(data: &[u8]) -> bool {
    let Ok(mut machine) = Machine::load(data) else { return false };
    machine.add_vector_unit(128).expect("a valid length");
    _ = machine.watch("main");
    _ = machine.run(&mut NoCoprocessor, &mut std::io::sink(), |event, _| match event.kind {
        merlin_sim::EventKind::Progress => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    true
}

/// What a program with two results prints.
pub fn console(data: &[u8]) -> bool {
    let types = [("y", TensorType::new([2], DType::I8)), ("z", TensorType::new([1, 2], DType::F64))];
    let outputs = types.clone().map(|(name, ty)| Output { name: name.into(), ty }).into();
    let transcript = Transcript { console: data.to_vec().into(), outputs, samples: 2 };
    let Ok(readings) = merlin_plugin::console::parse(&transcript) else { return false };
    assert_eq!(Vec::from_iter(readings.samples.iter().map(Vec::len)), [types.len(); 2]);
    true
}

/// A `gemmini_params.h`.
pub fn header(data: &[u8]) -> bool {
    GemminiParams::from_header(&String::from_utf8_lossy(data)).map(|params| params.to_facts()).is_ok()
}

/// A program in the tutorial's language, as far as its shapes.
pub fn toy(data: &[u8]) -> bool {
    let text = String::from_utf8_lossy(data);
    let checked = merlin_fuzz_toy::parse(&text).and_then(|module| {
        _ = module.to_string();
        let (functions, main) = merlin_fuzz_toy::resolve(&module)?;
        merlin_fuzz_toy::specialise(&functions, main)
    });
    checked.map_err(|diagnostic| diagnostic.render("fuzz.toy", &text)).is_ok()
}
