//! Shape arithmetic, data movement, branches, functions, open sizes and weight files.

use super::*;
use merlin_buffer::reference;
use std::fs;
use std::os::unix::fs::symlink;

/// Runs the model on 0, 1, 2 and so on.
#[track_caller]
fn check(model: &Model, shape: &[usize], expected: &[f64]) {
    let program = model.import(&Options::default()).unwrap();
    let input = Tensor::from_fn(program.type_of("x").clone(), |index| Scalar::Int(index as i64));
    assert_eq!(reference::run(&program, &[input]), [floats(shape, expected)]);
}

fn list(values: &[i64]) -> Tensor {
    crate::onnx::tensors::integers(&[values.len()], values)
}

fn node(op_type: &str, inputs: &[&str], output: &str, attribute: &[proto::Attribute]) -> proto::Node {
    let (input, output) = (inputs.iter().map(|&name| name.into()).collect(), vec![output.into()]);
    proto::Node { input, output, op_type: op_type.into(), attribute: attribute.to_vec(), ..Default::default() }
}

#[test]
fn shape_arithmetic_leaves_no_commands() {
    let mut model = Model::new(&[2, 3]);
    let [zero, one, two] = [0, 1, 2].map(|value| model.constant(&list(&[value])));
    let shape = model.node("Shape", &["x"], &[]);
    let nothing = model.node("Slice", &[&shape, &zero, &zero], &[]);
    let nothing = model.node("Mul", &[&nothing, &two], &[]);
    let columns = model.node("Gather", &[&shape, &one], &[]);
    let all = model.node("Mul", &[&columns, &two], &[]);
    let wanted = model.node("Concat", &[&nothing, &all, &one], &[int("axis", 0)]);
    model.node("Reshape", &["x", &wanted], &[]);
    check(&model, &[6, 1], &[0., 1., 2., 3., 4., 5.]);
    assert_eq!(model.import(&Options::default()).unwrap().commands().len(), 1);
}

#[test]
fn a_large_value_is_folded_when_it_is_needed() {
    let mut model = Model::new(&[2, 2]);
    let [zero, one, four, end] = [0, 1, 4, 1000].map(|value| model.constant(&list(&[value])));
    let range = model.node("Range", &[&zero, &end, &one], &[]);
    let wanted = model.node("Gather", &[&range, &four], &[]);
    model.node("Reshape", &["x", &wanted], &[]);
    check(&model, &[4], &[0., 1., 2., 3.]);
}

#[test]
fn moves() {
    let of = |op_type, lists: &[&[i64]], attributes: &[proto::Attribute]| {
        Model::of_node(op_type, &[3], &lists.iter().map(|values| list(values)).collect::<Vec<_>>(), attributes)
    };
    check(&of("Slice", &[&[i64::MAX], &[i64::MIN], &[0], &[-2]], &[]), &[2], &[2., 0.]);
    check(&of("Gather", &[&[-1, 0]], &[]), &[2], &[2., 0.]);
    check(&of("Tile", &[&[2]], &[]), &[6], &[0., 1., 2.]);
    check(&of("Expand", &[&[2, 1]], &[]), &[2, 3], &[0., 1., 2.]);
    check(&of("Unsqueeze", &[], &[ints("axes", &[-1, 0])]), &[1, 3, 1], &[0., 1., 2.]);
    check(&of("Pad", &[&[-1, 1]], &[]), &[3], &[1., 2., 0.]);
    check(&of("Pad", &[&[3, 1]], &[string("mode", "reflect")]), &[7], &[1., 2., 1., 0., 1., 2., 1.]);
    check(&of("Pad", &[&[-1, 2]], &[string("mode", "wrap")]), &[4], &[1., 2., 1., 2.]);
    check_refusal(&of("Gather", &[&[3]], &[]), "node 'n0' (Gather): the index 3 is outside the range -3 to 2");
    check_refusal(&of("Slice", &[&[1], &[1]], &[]), "output 'n0_out': it is empty: f32[0]");

    let mut many = Model::new(&[2]);
    many.node("Concat", &["x"; 65], &[int("axis", -1)]);
    check(&many, &[130], &[0., 1.]);
}

#[test]
fn resizes() {
    let of = |attributes: &[_]| Model::of_node("Resize", &[2], &[floats(&[0], &[]), floats(&[1], &[2.])], attributes);
    check(&of(&[]), &[4], &[0., 0., 1., 1.]);
    check(&of(&[string("mode", "linear")]), &[4], &[0., 0.25, 0.75, 1.]);
    let asymmetric = string("coordinate_transformation_mode", "asymmetric");
    check(&of(&[string("mode", "linear"), asymmetric]), &[4], &[0., 0.5, 1., 1.]);
}

#[test]
fn only_the_branch_taken_is_read() {
    let branch = |name, op_type| {
        let output = vec![proto::ValueInfo { name: "y".into(), ty: None }];
        let graph = proto::Graph { node: vec![node(op_type, &["x", "x"], "y", &[])], output, ..Default::default() };
        proto::Attribute { g: Some(graph), ..attribute(name, AttributeKind::Graph) }
    };
    let model = |condition| {
        let mut model = Model::new(&[3]);
        let condition = model.constant(&tensor(DType::I1, &[], &[condition]));
        for _ in 0..2 {
            model.node("If", &[&condition], &[branch("then_branch", "Add"), branch("else_branch", "Loop")]);
        }
        model
    };
    check(&model(1.), &[3], &[0., 2., 4.]);
    check_refusal(&model(0.), "node 'n0' (If): its else_branch has unsupported operators: Loop (at 'n0/y')");
}

fn with_function(mut model: Model, nodes: Vec<proto::Node>) -> Model {
    let (input, output, attribute_proto) = (vec!["a".into()], vec!["b".into()], vec![float("by", 2.)]);
    let function =
        proto::Function { name: "F".into(), input, output, attribute_proto, node: nodes, ..Default::default() };
    model.functions.push(function);
    model
}

#[test]
fn functions_take_attributes_and_keep_their_names_to_themselves() {
    let mut model = Model::new(&[3]);
    let doubled = model.node("F", &["x"], &[]);
    model.node("F", &[&doubled], &[float("by", 5.)]);
    let factor = proto::Attribute { ref_attr_name: "by".into(), ..attribute("value_float", AttributeKind::Float) };
    let body = vec![node("Constant", &[], "x", &[factor]), node("Mul", &["a", "x"], "b", &[])];
    check(&with_function(model.clone(), body), &[3], &[0., 10., 20.]);
    check_refusal(
        &with_function(model, vec![node("F", &["a"], "b", &[])]),
        "its functions and branches nest more than 32 deep, or call themselves",
    );
}

#[test]
fn calls_cannot_copy_a_function_without_bound() {
    let mut model = Model::new(&[3]);
    (0..300).for_each(|_| _ = model.node("F", &["x"], &[]));
    let body = vec![node("Constant", &[], "b", &[ints("value_ints", &vec![0; 1 << 17])])];
    check_refusal(&with_function(model, body), "its functions and branches expand to more than 256 MiB");
}

#[test]
fn a_small_model_cannot_ask_for_much_work_at_import() {
    let as_shape = |count: i64, is_summed: bool| {
        let mut model = Model::new(&[1]);
        let count = model.constant(&list(&[count]));
        let mut shape = model.node("ConstantOfShape", &[&count], &[]);
        if is_summed {
            shape = model.node("ReduceSum", &[&shape], &[]);
        }
        model.node("Reshape", &["x", &shape], &[]);
        model
    };
    check_refusal(
        &as_shape(1 << 28, false),
        "node 'n1' (Reshape): 'n0_out' is f32[268435456], but may list at most 65536 numbers",
    );
    check_refusal(
        &as_shape(1 << 28, true),
        "node 'n2' (Reshape): 'n1_out' must be a constant, but takes over 16777216 steps to compute; \
         fix it when exporting",
    );
    let pads = [0, (1 << 27) - 1];
    for (op_type, constants, attributes) in [
        ("Pad", vec![list(&[0, 0, 0, 0, 0, pads[1]])], vec![string("mode", "edge")]),
        ("Resize", vec![floats(&[0], &[]), floats(&[3], &[1., 1., 134217728.])], vec![]),
        ("AveragePool", vec![], vec![ints("kernel_shape", &[1]), ints("pads", &pads)]),
    ] {
        check_refusal(
            &Model::of_node(op_type, &[1, 1, 1], &constants, &attributes),
            &format!("node 'n0' ({op_type}): it needs a table of 134217728 entries, and the limit is 16777216"),
        );
    }
}

#[test]
fn an_empty_tensor_has_limits_too() {
    check_refusal(
        &Model::of_node("Expand", &[1], &[list(&[1 << 28, 1 << 28, 0])], &[]),
        "node 'n0' (Expand): a tensor must have from 1 to 268435456 elements, unlike f32[268435456, 268435456, 0]",
    );
}

#[test]
fn open_sizes() {
    let mut model = Model::of_node("Relu", &[-1, -1], &[], &[]);
    let ty = model.graph.input[0].ty.as_mut().unwrap().tensor_type.as_mut().unwrap();
    ty.shape.as_mut().unwrap().dim[0].dim_param = "batch".into();
    model.graph.input.push(proto::ValueInfo { name: "mask".into(), ..model.graph.input[0].clone() });
    let check = |flags: &[(&str, usize)], file: &[usize], expected: &str| {
        let dimensions = flags.iter().map(|&(name, size)| (name.into(), size)).collect();
        let input_shapes = Vec::from_iter((!file.is_empty()).then(|| (None, file.to_vec())));
        let found = match model.import(&Options { input_shapes, dimensions, ..Options::default() }) {
            Ok(program) => format!("{} {}", program.type_of("x"), program.type_of("mask")),
            Err(error) => error.cause,
        };
        assert_eq!(found, expected);
    };
    check(&[("batch", 2), ("x:1", 3), ("mask:1", 4)], &[], "f32[2, 3] f32[2, 4]");
    check(&[("mask:1", 4)], &[2, 3], "f32[2, 3] f32[2, 4]");
    check(&[("mask:1", 4)], &[9, 2, 3], "f32[2, 3] f32[2, 4]");
    check(
        &[],
        &[2, 3],
        "input 'mask': its shape [batch, mask:1] is not fixed; give a sample with «input», or «dim mask:1=N»",
    );
    check(
        &[("batch", 1)],
        &[2, 3],
        "input 'x': the model takes the shape [batch, x:1], not [2, 3], given the sizes of «dim»; \
         drop «dim», or give a set of samples one more axis in front",
    );
    check(&[("n", 1)], &[], r#"«dim n»: the inputs have no such open size; they have ["batch", "x:1", "mask:1"]"#);
    check(&[("batch", 1), ("batch", 2)], &[], "«dim batch» is given two values");
}

#[test]
fn weight_files_stay_inside_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    fs::create_dir_all(folder.join("data")).unwrap();
    let (inside, outside) = (folder.join("data/w"), root.path().join("w"));
    for file in [&inside, &outside] {
        fs::write(file, floats(&[3], &[1., 2., 3.]).bytes()).unwrap();
    }
    symlink(&inside, folder.join("near")).unwrap();
    symlink(&outside, folder.join("far")).unwrap();
    symlink(root.path(), folder.join("up")).unwrap();
    let import = |location: &str, offset: &str| {
        let mut model = Model::of_node("Add", &[2], &[floats(&[2], &[0.])], &[]);
        let entries = [("location", location), ("offset", offset), ("length", "8")];
        let weights = &mut model.graph.initializer[0];
        weights.external_data =
            entries.map(|(key, value)| proto::Entry { key: key.into(), value: value.into() }).into();
        (weights.is_external, weights.raw_data) = (true, None);
        fs::write(folder.join("m.onnx"), model.bytes()).unwrap();
        let buffer = crate::onnx::import(&folder.join("m.onnx"), &Options::default()).map_err(|error| error.cause)?;
        Ok::<_, String>(buffer.tensors["c0"].data.clone().unwrap())
    };
    for location in ["data/w", "./data/w", "near"] {
        assert_eq!(import(location, "4"), Ok(floats(&[2], &[2., 3.])));
    }
    for location in ["../w", outside.to_str().unwrap(), "far", "up/w"] {
        let advice = "is outside the model's folder; save the model with its weights beside it";
        assert_eq!(import(location, "4"), Err(format!("tensor 'c0': the weight file '{location}' {advice}")));
    }
    let refusal = |location, offset| import(location, offset).unwrap_err();
    assert_eq!(refusal("near", "8"), "tensor 'c0': the weight file 'near' has 12 bytes, but needs 16; copy it again");
    assert_eq!(refusal("data", "0"), "tensor 'c0': the weight file 'data' is not an ordinary file");
    assert!(refusal("gone", "0").starts_with("tensor 'c0': the weight file 'gone' cannot be read"));
}

#[test]
fn a_weight_keeps_no_other_alive_unless_their_ranges_overlap() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("w"), floats(&[4], &[1., 2., 3., 4.]).bytes()).unwrap();
    // For each weight: its first value, and whether its memory is shared.
    let import = |offsets: &[usize]| {
        let mut model = Model::of_node("Sum", &[2], &[1., 3., 5.].map(|first| floats(&[2], &[first])), &[]);
        for (weights, offset) in model.graph.initializer.iter_mut().zip(offsets) {
            let entries = [("location", "w"), ("offset", &offset.to_string()), ("length", "8")];
            weights.external_data =
                entries.map(|(key, value)| proto::Entry { key: key.into(), value: value.into() }).into();
            (weights.is_external, weights.raw_data) = (true, None);
        }
        fs::write(folder.path().join("m.onnx"), model.bytes()).unwrap();
        let buffer = crate::onnx::import(&folder.path().join("m.onnx"), &Options::default()).unwrap();
        let weights = ["c0", "c1", "c2"].map(|name| buffer.tensors[name].data.as_ref().unwrap());
        weights.map(|weights| (weights.get(0).as_f64(), !weights.bytes().is_unique()))
    };
    assert_eq!(import(&[]), [(1., false), (3., false), (5., false)]);
    assert_eq!(import(&[8, 0]), [(3., false), (1., false), (5., false)]);
    assert_eq!(import(&[8, 8, 0]), [(3., true), (3., true), (1., false)]);
    assert_eq!(import(&[0, 8, 4]).map(|(first, _)| first), [1., 3., 2.]);
}
