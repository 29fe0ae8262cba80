//! The words of each refusal.

use super::{check_refusal as check, *};
use crate::onnx::translate;

fn conv(attributes: &[proto::Attribute]) -> Model {
    Model::of_node("Conv", &[1, 2, 4, 4], &[floats(&[2, 2, 3, 3], &[1.])], attributes)
}

#[test]
fn unsupported_nodes_are_listed_at_once() {
    let mut model = Model::new(&[1]);
    for op_type in ["Loop", "Relu", "Relu", "Loop"] {
        model.node(op_type, &["x"], &[]);
    }
    model.graph.node[2].domain = "com.example".into();
    check(
        &model,
        "unsupported operators: Loop (at 'n0', 'n3'), com.example.Relu (at 'n2'); \
         replace these nodes, or cut the model before them with onnx.utils.extract_model",
    );
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let bytes = conv(&[]).bytes();
    for length in 0..bytes.len() {
        let error = translate(Path::new("m.onnx"), bytes[..length].to_vec().into(), &Options::default()).unwrap_err();
        assert!(error.to_string().starts_with("m.onnx: this is not an ONNX model, or it is truncated"), "{error}");
    }
}

#[test]
fn a_file_with_any_one_byte_changed_is_refused_or_verifies() {
    let bytes = super::lowering::example().bytes();
    for (index, flip) in (0..bytes.len()).flat_map(|index| [1, 2, 0x7f].map(|flip| (index, flip))) {
        let mut damaged = bytes.clone();
        damaged[index] ^= flip;
        if let Ok(buffer) = translate(Path::new("m.onnx"), damaged.into(), &Options::default()) {
            assert_eq!(buffer.verify().err(), None, "byte {index} ^ {flip}");
        }
    }
}

#[test]
fn bad_attributes() {
    for (attribute, cause) in [
        (ints("strides", &[0, 1]), "attribute 'strides' is out of range: [0, 1]"),
        (ints("pads", &[1, 1]), "attribute 'pads' must have 4 values, not [1, 1]"),
        (int("pads", 1), "attribute 'pads' must be of type Ints"),
        (int("stride", 2), "attribute 'stride' is not supported"),
        (int("group", 0), "attribute 'group' is out of range"),
        (int("group", 2), "2 filters over 2 channels each, in 2 groups, do not fit an input of 2 channels"),
        (string("auto_pad", "SAME"), "attribute 'auto_pad' has the unknown value 'SAME'"),
        (ints("kernel_shape", &[2, 2]), "attribute 'kernel_shape' is [2, 2], but the weights are [3, 3]"),
        (ints("dilations", &[2, 2]), "a window of 3x3 does not fit an image of 4x4"),
    ] {
        check(&conv(&[attribute]), &format!("node 'n0' (Conv): {cause}"));
    }
}

#[test]
fn bad_operands() {
    for (op_type, operand, cause) in [
        ("Add", floats(&[2], &[1.]), "the shapes [2, 3] and [2] do not broadcast together"),
        ("Add", tensor(DType::I8, &[], &[1.]), "the operands must have one element type, but are f32[2, 3] and i8[]"),
        ("Relu", floats(&[], &[1.]), "it has 2 inputs, but takes at most 1"),
        ("Reshape", tensor(DType::I64, &[2], &[-1.]), "cannot reshape f32[2, 3] to [-1, -1]"),
        ("QuantizeLinear", floats(&[2], &[1.]), "2 scales do not fit axis 1 of f32[2, 3]"),
        ("Conv", floats(&[1, 3], &[1.]), "expected at least 3 axes, but 'c0' is f32[1, 3]"),
        (
            "MatMul",
            floats(&[2, 3], &[1.]),
            "cannot multiply f32[2, 3] by f32[2, 3]: expected [.., M, K] by [K, N] or [.., K, N]",
        ),
    ] {
        check(&Model::of_node(op_type, &[2, 3], &[operand], &[]), &format!("node 'n0' ({op_type}): {cause}"));
    }
}

#[test]
fn bad_graphs() {
    let edited = |edit: fn(&mut proto::Graph)| {
        let mut model = conv(&[]);
        edit(&mut model.graph);
        model
    };
    let check_node = |edit, cause| check(&edited(edit), &format!("node 'n0' (Conv): {cause}"));
    check_node(|graph| graph.node[0].input[0] = "y".into(), "no earlier node or input defines 'y'");
    check_node(|graph| graph.node[0].output[0] = "x".into(), "'x' is defined twice");
    check_node(
        |graph| graph.initializer[0].dims[0] = 3,
        "initializer 'c0': f32[3, 2, 3, 3] takes 216 bytes, but it has 144",
    );
    check(
        &edited(|graph| graph.output[0] = proto::ValueInfo::new("n0_out", Some(merlin_buffer::DType::I8))),
        "output 'n0_out': it is declared as i8, but the graph computes f32[1, 2, 2, 2]",
    );
    check(&Model { opset: 6, ..conv(&[]) }, "opset 6 is too old; export the model with opset 7 or later");
}

#[test]
fn bad_inputs() {
    let relu = |shape| Model::of_node("Relu", shape, &[], &[]);
    check(&relu(&[-1, 2]), "input 'x': its shape [x:0, 2] is not fixed; give a sample with «input», or «dim x:0=N»");
    check(
        &relu(&[65536, 65536]),
        "input 'x': a tensor must have from 1 to 268435456 elements, unlike f32[65536, 65536]",
    );
    let error = relu(&[-1, 2])
        .import(&Options { input_shapes: vec![(Some("x".into()), vec![2, 3])], ..Options::default() })
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "m.onnx: input 'x': the model takes the shape [x:0, 2], not [2, 3]; its axes are in another order, so transpose it with x.transpose(1, 0)"
    );
}

#[test]
fn a_newer_opset_may_mean_something_else() {
    let model = Model { opset: 30, ..conv(&[]) };
    check(&model, "opset 30 is newer than this Merlin knows; export the model with opset 29 or earlier");
}

#[test]
fn an_attribute_has_one_value() {
    check(&conv(&[int("group", 1), int("group", 2)]), "node 'n0' (Conv): attribute 'group' is given twice");
}
