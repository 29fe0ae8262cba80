//! Each target with the valid inputs that it starts from.

use crate::{executable, nodes};
use merlin_import::{Options, iface};
use std::path::Path;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! files {
    ($($path:literal),+) => {
        vec![$(include_bytes!(concat!("../../", $path)).to_vec()),+]
    };
}

const NODES: &str = include_str!("../seeds/nodes.txt");
const IFACE: [&str; 2] = [include_str!("../seeds/iface.mlir"), include_str!("../../tests/programs/matmul.mlir")];
const CONSOLE: &str = "boot\r\nOUT y 1 2 -128 127\nOUT z 1 2 0 18446744073709551615\nOUT y 2 1 1%Warning: slow\n2 3\n\
                       OUTSUM z 1 2 d22ba17e56b58155\nMETRIC cycles 7\nDONE\n";

pub const TARGETS: [Target; 9] = [
    Target { name: "buffer", run: crate::buffer, seeds: buffers },
    Target { name: "console", run: crate::console, seeds: || vec![CONSOLE.into()] },
    Target { name: "elf", run: crate::elf, seeds: || vec![executable::smallest()] },
    Target {
        name: "header",
        run: crate::header,
        seeds: || files!("fuzz/seeds/params.h", "tests/programs/scratchpad_32k.h"),
    },
    Target {
        name: "mlir",
        run: crate::mlir,
        seeds: || [files!("fuzz/seeds/generic.mlir"), IFACE.map(Vec::from).into()].concat(),
    },
    Target { name: "onnx", run: crate::onnx, seeds: models },
    Target { name: "onnx_nodes", run: crate::onnx_nodes, seeds: || NODES.lines().map(Vec::from).collect() },
    Target {
        name: "tflite",
        run: crate::tflite,
        seeds: || files!("tests/programs/keras_int8.tflite", "tests/programs/keras_hybrid.tflite"),
    },
    Target { name: "toy", run: crate::toy, seeds: toy_programs },
];

fn models() -> Vec<Vec<u8>> {
    NODES.lines().map(|line| nodes::encode(line).expect("a valid seed")).collect()
}

/// What the other front ends make of their seeds.
fn buffers() -> Vec<Vec<u8>> {
    let path = Path::new("seed");
    let import =
        |model: Vec<u8>| merlin_import::onnx::translate(path, model.into(), &Options::default()).map(Into::into);
    let imported = models().into_iter().map(import).chain(IFACE.map(|text| iface::import(path, text)));
    imported.map(|buffer| buffer.expect("a valid seed").to_json().into()).collect()
}

fn toy_programs() -> Vec<Vec<u8>> {
    files!(
        "examples/toy-tutorial/03-parser/examples/generic.toy",
        "examples/toy-tutorial/06-lowering/test/run/values.toy",
        "examples/toy-tutorial/08-gating/cases/ranks.toy"
    )
}
