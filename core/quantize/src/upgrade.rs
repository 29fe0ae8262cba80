//! Restates an older model's nodes for the first opset that has 8-bit floats, or block scales.

use crate::writer::Writer;
use merlin_buffer::{DType, Scalar, Tensor, TensorType, Verified};
use merlin_import::onnx::proto::{Attribute, Node};

pub const FLOAT8_OPSET: i64 = 19;
pub const FLOAT8_IR_VERSION: i64 = 9;
pub const BLOCKS_OPSET: i64 = 21;
pub const BLOCKS_IR_VERSION: i64 = 10;
/// Too much changed before it.
pub const OLDEST_UPGRADED: i64 = 11;

/// The node as `wanted` spells it, if that differs from how `opset` has it. The error says why it has no spelling.
pub fn upgraded(
    node: &Node,
    [opset, wanted]: [i64; 2],
    program: &Verified,
    writer: &mut Writer,
) -> Result<Option<Node>, String> {
    let mut new = node.clone();
    let mut take = |name: &str| new.attribute.extract_if(.., |it| it.name == name).next();
    let (kind, stem) = (node.kind(), node.label());
    let mut as_input = |attribute: Attribute| {
        let ty = TensorType::new([attribute.ints.len()], DType::I64);
        writer.constant(stem, &attribute.name, &Tensor::from_fn(ty, |at| Scalar::Int(attribute.ints[at])))
    };
    let (mut input, mut attribute) = (None, None);
    match kind {
        "DFT" if opset < 20 && wanted >= 20 => return Err("its axis has become an input".into()),
        "GroupNormalization" if opset < 21 && wanted >= 21 => {
            return Err("its gains have become one for each channel".into());
        }
        "GridSample" if opset < 20 && wanted >= 20 => {
            attribute = take("mode")
                .map(|mode| Attribute { s: mode.s.slice(if mode.s.starts_with(b"bi") { 2.. } else { 0.. }), ..mode });
        }
        _ if opset < wanted && node.attribute.iter().any(|it| it.g.is_some()) => {
            return Err("it holds a graph".into());
        }
        "Squeeze" | "Unsqueeze" | "ReduceSum" if opset < 13 => input = take("axes").map(as_input),
        _ if kind.starts_with("Reduce") && kind != "ReduceSum" && opset < 18 => input = take("axes").map(as_input),
        "Split" if opset < 18 && node.operand(1).is_none() => {
            input = take("split").map(&mut as_input);
            attribute = input.is_none().then(|| Attribute::int("num_outputs", node.output.len() as i64));
        }
        // These once flattened all axes from theirs on.
        "Softmax" | "LogSoftmax" | "Hardmax" if opset < 13 => {
            let rank = program.buffer().tensors.get(&node.input[0]).map(|it| it.ty.shape.len() as i64);
            let axis = take("axis").map_or(1, |it| it.i);
            if axis != -1 && rank.is_some_and(|rank| axis != rank - 1) {
                return Err("it spans several axes".into());
            }
        }
        // Outside training the ratio does nothing.
        "Dropout" if opset < 12 => _ = take("ratio"),
        "Resize"
            if node.attribute("coordinate_transformation_mode").is_some_and(|it| it.s == "tf_half_pixel_for_nn") =>
        {
            return Err("later opsets lack its coordinates".into());
        }
        _ => {}
    }
    if input.is_some() {
        new.input.truncate(1);
    }
    new.input.extend(input);
    new.attribute.extend(attribute);
    Ok((new != *node).then_some(new))
}
