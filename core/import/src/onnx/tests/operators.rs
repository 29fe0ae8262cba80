//! Each operator against values worked out from its definition.

use super::*;
use merlin_buffer::{Op, reference};

/// Runs the model on an input that counts 1, 2, 3, ...
#[track_caller]
fn check(model: &Model, expected: Tensor) -> Verified {
    let program = model.import(&Options::default()).unwrap();
    let input = Tensor::from_fn(program.type_of("x").clone(), |index| Scalar::Int(index as i64 + 1));
    assert_eq!(reference::run(&program, &[input]), [expected]);
    program
}

#[test]
fn conv_pads_each_side_as_told() {
    let conv = |attribute| Model::of_node("Conv", &[1, 1, 1, 3], &[floats(&[1, 1, 1, 2], &[10., 1.])], &[attribute]);
    let (before, after) = (floats(&[1, 1, 1, 3], &[1., 12., 23.]), floats(&[1, 1, 1, 3], &[12., 23., 30.]));
    check(&conv(ints("pads", &[0, 1, 0, 0])), before.clone());
    check(&conv(string("auto_pad", "SAME_LOWER")), before);
    check(&conv(string("auto_pad", "SAME_UPPER")), after);
    check(&conv(ints("dilations", &[1, 2])), floats(&[1, 1, 1, 1], &[13.]));
}

#[test]
fn grouped_conv_with_bias() {
    let constants = [floats(&[2, 1, 1, 2], &[1., 2., 3., 4.]), floats(&[2], &[0.5, -1.])];
    check(&Model::of_node("Conv", &[1, 2, 1, 2], &constants, &[int("group", 2)]), floats(&[1, 2, 1, 1], &[5.5, 24.]));
}

#[test]
fn max_pool_rounds_up_only_into_the_image() {
    let pool = |width, pads: &[i64]| {
        let window = [ints("kernel_shape", &[1, 2]), ints("strides", &[1, 2]), ints("pads", pads), int("ceil_mode", 1)];
        Model::of_node("MaxPool", &[1, 1, 1, width], &[], &window)
    };
    check(&pool(5, &[0, 0, 0, 0]), floats(&[1, 1, 1, 3], &[2., 4., 5.]));
    check(&pool(4, &[0, 0, 0, 1]), floats(&[1, 1, 1, 2], &[2., 4.]));
    check(&pool(1, &[0, 0, 0, 0]), floats(&[1, 1, 1, 1], &[1.]));
    let too_wide = Model::of_node("MaxPool", &[1, 1, 1], &[], &[ints("kernel_shape", &[2]), int("ceil_mode", 1)]);
    check_refusal(&too_wide, "node 'n0' (MaxPool): a window of 1x2 does not fit an image of 1x1");
}

#[test]
fn gemm_transposes_and_scales() {
    let constants = [floats(&[1, 2], &[1., 10.]), floats(&[2, 1], &[1., 2.])];
    let attributes = [int("transA", 1), int("transB", 1), float("alpha", 2.), float("beta", 0.5)];
    check(&Model::of_node("Gemm", &[2, 2], &constants, &attributes), floats(&[2, 1], &[62.5, 85.]));
}

#[test]
fn gemm_does_not_read_its_addend_when_beta_is_zero() {
    let constants = [floats(&[2, 1], &[1., 10.]), floats(&[1], &[f64::NAN])];
    check(&Model::of_node("Gemm", &[1, 2], &constants, &[float("beta", 0.)]), floats(&[1, 1], &[21.]));
}

#[test]
fn gemm_scales_integers_by_whole_numbers_only() {
    let gemm = |alpha| {
        let mut model = Model::new(&[1]);
        let threes = model.constant(&tensor(DType::I32, &[1, 1], &[3.]));
        model.node("Gemm", &[&threes, &threes], &[float("alpha", alpha)]);
        model
    };
    check(&gemm(-2.), tensor(DType::I32, &[1, 1], &[-18.]));
    check_refusal(
        &gemm(0.5),
        "node 'n0' (Gemm): cannot scale the integers i32[1, 1] by 0.5; cast them to floats first",
    );
}

#[test]
fn einsum_sums_halves_in_floats() {
    let mut model = Model::new(&[1]);
    let ones = model.constant(&tensor(DType::F16, &[1, 4096], &[1.]));
    model.node("Einsum", &[&ones], &[string("equation", "ij->i")]);
    check(&model, tensor(DType::F16, &[1], &[4096.]));
}

#[test]
fn arithmetic_broadcasts() {
    let model = Model::of_node("Sub", &[2, 1], &[floats(&[3], &[0., 1., 2.])], &[]);
    check(&model, floats(&[2, 3], &[1., 0., -1., 2., 1., 0.]));
}

#[test]
fn global_average_keeps_the_rank() {
    check(&Model::of_node("GlobalAveragePool", &[1, 2, 1, 2], &[], &[]), floats(&[1, 2, 1, 1], &[1.5, 3.5]));
}

#[test]
fn shapes() {
    let counting = [1., 2., 3., 4., 5., 6.];
    let wanted = tensor(DType::I64, &[3], &[0., 1., -1.]);
    check(&Model::of_node("Reshape", &[2, 3], &[wanted], &[]), floats(&[2, 1, 3], &counting));
    check(&Model::of_node("Flatten", &[2, 1, 3], &[], &[int("axis", -1)]), floats(&[2, 3], &counting));
    check(&Model::of_node("Identity", &[6], &[], &[]), floats(&[6], &counting));
    let rotate = Model::of_node("Transpose", &[2, 1, 3], &[], &[ints("perm", &[2, 0, 1])]);
    check(&rotate, floats(&[3, 2, 1], &[1., 4., 2., 5., 3., 6.]));
}

#[test]
fn quantize_rounds_to_even_before_the_zero_point_and_saturates() {
    let grid = [floats(&[], &[2.]), tensor(DType::I8, &[], &[125.])];
    let expected = tensor(DType::I8, &[6], &[125., 126., 127., 127., 127., 127.]);
    check(&Model::of_node("QuantizeLinear", &[6], &grid, &[]), expected);
    let per_row = Model::of_node("QuantizeLinear", &[2, 2], &[floats(&[2], &[-1., 0.5])], &[int("axis", 0)]);
    check(&per_row, tensor(DType::U8, &[2, 2], &[0., 0., 6., 8.]));
}

#[test]
fn constants_may_be_nodes_and_hold_typed_fields() {
    let mut model = Model::new(&[1]);
    let value = proto::Tensor { dims: vec![2], data_type: 3, int32_data: vec![-128, 5], ..Default::default() };
    let value = proto::Attribute { t: Some(value), ..attribute("value", AttributeKind::Tensor) };
    let integers = model.node("Constant", &[], &[value]);
    model.node("DequantizeLinear", &[&integers, "x"], &[]);
    check(&model, floats(&[2], &[-128., 5.]));
}

/// `[1, 2] x [[1], [2]] + bias` through QDQ pairs, where the sums count in quarters.
fn quantized_gemm(bias_scale: f64) -> Model {
    let mut model = Model::new(&[1, 2]);
    let [half, zero_point, weights, bias, bias_scale] = [
        floats(&[], &[0.5]),
        tensor(DType::U8, &[], &[7.]),
        tensor(DType::U8, &[2, 1], &[9., 11.]),
        tensor(DType::I32, &[1], &[4.]),
        floats(&[], &[bias_scale]),
    ]
    .map(|constant| model.constant(&constant));
    let input = model.node("QuantizeLinear", &["x", &half, &zero_point], &[]);
    let [input, weights] = [input, weights].map(|it| model.node("DequantizeLinear", &[&it, &half, &zero_point], &[]));
    let bias = model.node("DequantizeLinear", &[&bias, &bias_scale], &[]);
    let product = model.node("Gemm", &[&input, &weights, &bias], &[]);
    model.node("QuantizeLinear", &[&product, &half, &zero_point], &[]);
    model
}

#[test]
fn a_quantized_product_runs_in_integers_whatever_the_scale_of_its_bias() {
    for (bias_scale, steps) in [(0.25, 19.), (1., 25.)] {
        let program = check(&quantized_gemm(bias_scale), tensor(DType::U8, &[1, 1], &[steps]));
        let products = program.commands().iter().filter_map(|command| match &command.op {
            Op::Contract(op) => Some((command.name(), program.type_of(&op.lhs).dtype)),
            _ => None,
        });
        assert_eq!(products.collect::<Vec<_>>(), [("n4", DType::U8)]);
    }
}

#[test]
fn a_sample_or_a_set_of_samples_fixes_open_sizes() {
    for given in [vec![3, 2], vec![9, 3, 2]] {
        let options = Options { input_shapes: vec![(None, given)], ..Options::default() };
        let program = Model::of_node("Relu", &[-1, 2], &[], &[]).import(&options).unwrap();
        assert_eq!(program.type_of("n0_out").shape, [3, 2]);
    }
}

#[test]
fn nearest_resize_keeps_ties_that_f32_rounds_away() {
    // From 20 to 6, the second pixel lies exactly between the fifth and the sixth.
    for (mode, tie) in [("round_prefer_ceil", 6.), ("round_prefer_floor", 5.)] {
        let mut model = Model::new(&[20]);
        let sizes = model.constant(&tensor(DType::I64, &[1], &[6.]));
        model.node("Resize", &["x", "", "", &sizes], &[string("nearest_mode", mode)]);
        check(&model, floats(&[6], &[2., tie, 9., 12., tie + 10., 19.]));
    }
}

#[test]
fn a_quantised_average_counts_its_overhang_and_rounds_after_its_zero_point() {
    // The windows hold 1 and 2, and 3 alone.
    for (counts_padding, expected) in [(1, [2., 2.]), (0, [2., 4.])] {
        let mut model = Model::new(&[1, 1, 3]);
        let [scale, zero] = [floats(&[], &[1.]), tensor(DType::U8, &[], &[1.])].map(|it| model.constant(&it));
        let steps = model.node("QuantizeLinear", &["x", &scale, &zero], &[]);
        let window = [ints("kernel_shape", &[2]), ints("strides", &[2]), int("ceil_mode", 1)];
        let attributes = [&window[..], &[int("count_include_pad", counts_padding)]].concat();
        model.node("QLinearAveragePool", &[&steps, &scale, &zero, &scale, &zero], &attributes);
        model.graph.node[1].domain = "com.microsoft".into();
        check(&model, tensor(DType::U8, &[1, 1, 2], &expected));
    }
}

#[test]
fn the_highest_of_two_opsets_binds() {
    // Before opset 13, a softmax over the axis 0 would be over all four values.
    let mut model =
        proto::Model::decode(&Model::of_node("Softmax", &[1, 4], &[], &[int("axis", 0)]).bytes()[..]).unwrap();
    model.opset_import.insert(0, proto::OperatorSet { domain: "ai.onnx".into(), version: 11 });
    let buffer = crate::onnx::translate(Path::new("m.onnx"), model.encode_to_vec().into(), &Options::default());
    let outputs = reference::run(&buffer.unwrap().verify().unwrap(), &[floats(&[1, 4], &[0.])]);
    assert_eq!(outputs, [floats(&[1, 4], &[1.])]);
}

#[test]
fn an_index_or_a_divisor_that_is_known_late_is_checked() {
    let (table, row) = (floats(&[3, 5], &[0.]), floats(&[1, 5], &[0.]));
    for (op_type, constants, shape, valid, invalid, fault) in [
        ("Gather", vec![&table], [1, 2], [-3., 2.], [0., 3.], "the index 3 is outside the range -3 to 2"),
        ("GatherElements", vec![&table], [1, 2], [2., -3.], [-4., 0.], "the index -4 is outside the range -3 to 2"),
        ("GatherND", vec![&table], [1, 2], [2., 4.], [4., 2.], "the index 4 is outside the range -3 to 2"),
        ("ScatterND", vec![&table, &row], [1, 1], [2., 2.], [7., 7.], "the index 7 is outside the range -3 to 2"),
        ("Div", vec![&tensor(DType::I64, &[], &[6.])], [1, 2], [1., -1.], [1., 0.], "an integer is divided by zero"),
        ("Mod", vec![&tensor(DType::I64, &[], &[6.])], [1, 2], [1., -1.], [0., 1.], "an integer is divided by zero"),
    ] {
        let mut model = Model::new(&shape);
        let mut operands: Vec<String> = constants.into_iter().map(|it| model.constant(it)).collect();
        operands.insert(1, model.node("Cast", &["x"], &[int("to", 7)]));
        model.node(op_type, &Vec::from_iter(operands.iter().map(String::as_str)), &[]);
        let program = model.import(&Options::default()).unwrap();
        let outcome = |values: [f64; 2]| program.check_inputs(&[floats(&shape.map(|it| it as usize), &values)]);
        assert_eq!(outcome(valid), Ok(()), "{op_type}");
        assert_eq!(outcome(invalid).unwrap_err().to_string(), format!("n1: {fault}"));
    }
}
