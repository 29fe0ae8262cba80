//! Quantised products in each of their spellings: what they compute, and which integer commands compute it.

use super::*;
use merlin_buffer::{Op, reference};

/// Runs the model on 1, 2, 3, ... `sums` are the result types of its products, whose operands must all have 8 bits.
#[track_caller]
fn check(model: &Model, expected: Tensor, sums: &[DType]) {
    let program = model.import(&Options::default()).unwrap();
    let input = Tensor::from_fn(program.type_of("x").clone(), |index| Scalar::Int(index as i64 + 1));
    assert_eq!(reference::run(&program, &[input]), [expected]);
    let products = program.commands().iter().filter(|it| matches!(it.op, Op::Contract(_) | Op::Convolve(_)));
    let results = products.map(|command| {
        assert!(command.op.operands()[..2].iter().all(|name| program.type_of(name).dtype.size() == 1));
        program.type_of(&command.dst).dtype
    });
    assert_eq!(results.collect::<Vec<_>>(), sums);
}

/// Quantises in halves, with the zero point 7.
fn quantize(model: &mut Model, op_type: &str, value: &str) -> String {
    let [scale, zero_point] = [floats(&[], &[0.5]), tensor(DType::U8, &[], &[7.])].map(|it| model.constant(&it));
    model.node(op_type, &[value, &scale, &zero_point], &[])
}

fn through_grid(model: &mut Model, reals: &str) -> String {
    let integers = quantize(model, "QuantizeLinear", reals);
    quantize(model, "DequantizeLinear", &integers)
}

/// `[1, 2] x [[1, -1], [2, -2]]`, with the weights stored as floats, flat and transposed.
fn matmul() -> (Model, String) {
    let mut model = Model::new(&[1, 2]);
    let [weights, shape] =
        [floats(&[4], &[1., 2., -1., -2.]), tensor(DType::I64, &[2], &[2.])].map(|it| model.constant(&it));
    let [x, weights] = ["x", &weights].map(|reals| through_grid(&mut model, reals));
    let weights = model.node("Reshape", &[&weights, &shape], &[]);
    let weights = model.node("Transpose", &[&weights], &[]);
    let product = model.node("MatMul", &[&x, &weights], &[]);
    (model, product)
}

#[test]
fn a_product_needs_no_quantisation_after_it() {
    check(&matmul().0, floats(&[1, 2], &[5., -5.]), &[DType::I32]);
}

#[test]
fn a_float_bias_and_an_activation_join_the_epilogue_unless_rounding_would_move_the_bias() {
    for (bias, steps, sums) in [(1., 19., DType::U8), (0.3, 18., DType::I32), (0.251, 18., DType::I32)] {
        let (mut model, product) = matmul();
        let bias = model.constant(&floats(&[2], &[bias]));
        let sum = model.node("Add", &[&bias, &product], &[]);
        let active = model.node("Relu", &[&sum], &[]);
        quantize(&mut model, "QuantizeLinear", &active);
        check(&model, tensor(DType::U8, &[1, 2], &[steps, 7.]), &[sums]);
    }
}

#[test]
fn a_transposed_convolution_fills_its_gaps_with_the_zero_point() {
    let mut model = Model::new(&[1, 1, 2]);
    let weights = model.constant(&floats(&[1, 1, 2], &[1., 10.]));
    let [x, weights] = ["x", &weights].map(|reals| through_grid(&mut model, reals));
    model.node("ConvTranspose", &[&x, &weights], &[ints("strides", &[3])]);
    check(&model, floats(&[1, 1, 5], &[1., 10., 0., 2., 20.]), &[DType::I32]);
}

#[test]
fn a_zero_point_found_at_run_time_is_taken_out_of_the_image_but_not_of_its_padding() {
    let mut model = Model::new(&[1, 1, 2]);
    let [spread, weights] =
        [floats(&[2], &[-55., 100.]), tensor(DType::I8, &[1, 1, 2], &[1., 2.])].map(|it| model.constant(&it));
    let reals = model.node("Mul", &["x", &spread], &[]);
    let integers = model.node("DynamicQuantizeLinear", &[&reals], &[]);
    model.graph.node[1].output.extend(["scale".into(), "zero_point".into()]);
    model.node("ConvInteger", &[&integers, &weights, "zero_point"], &[ints("pads", &[1, 1])]);
    check(&model, tensor(DType::I32, &[1, 1, 3], &[-110., 345., 200.]), &[DType::I32; 2]);
}

/// `[1, 2] x [[1], [1]]` plus a bias, where a unit of the sums is a half, and a step of the result 2^24.
fn biased(bias: f64, op_type: &str) -> Model {
    let mut model = Model::new(&[1, 2]);
    let steps = quantize(&mut model, "QuantizeLinear", "x");
    let [weights, bias, zero, half, one, seven, step] = [
        tensor(DType::I8, &[2, 1], &[1.]),
        tensor(DType::I32, &[1], &[bias]),
        tensor(DType::I8, &[], &[0.]),
        floats(&[], &[0.5]),
        floats(&[], &[1.]),
        tensor(DType::U8, &[], &[7.]),
        floats(&[], &[16_777_216.]),
    ]
    .map(|it| model.constant(&it));
    if op_type == "QGemm" {
        model.node(op_type, &[&steps, &half, &seven, &weights, &one, &zero, &bias, &step, &zero], &[]);
        model.graph.node[1].domain = "com.microsoft".into();
    } else {
        let x = quantize(&mut model, "DequantizeLinear", &steps);
        let [weights, bias] =
            [[&weights, &one], [&bias, &half]].map(|[it, scale]| model.node("DequantizeLinear", &[it, scale], &[]));
        let product = model.node(op_type, &[&x, &weights, &bias], &[]);
        model.node("QuantizeLinear", &[&product, &step, &zero], &[]);
    }
    model
}

#[test]
fn a_bias_at_the_limit_wraps_only_where_the_operator_is_defined_on_integers() {
    let (top, steps) = (f64::from(i32::MAX), |count| tensor(DType::I8, &[1, 1], &[count]));
    // Each of the two products is at most 248.
    check(&biased(top - 496., "Gemm"), steps(64.), &[DType::I8]);
    check(&biased(top - 400., "Gemm"), steps(64.), &[DType::I8]);
    check(&biased(top, "Gemm"), steps(64.), &[DType::I8]);
    check(&biased(-top - 1., "Gemm"), steps(-64.), &[DType::I8]);
    check(&biased(top, "QGemm"), steps(-64.), &[DType::I8]);
}

#[test]
fn sums_that_could_wrap_by_themselves_are_taken_in_floats() {
    const DEPTH: usize = 1 << 17;
    let mut model = Model::new(&[1, DEPTH as i64]);
    let weights = model.constant(&floats(&[DEPTH, 1], &[124.]));
    let [x, weights] = ["x", &weights].map(|reals| through_grid(&mut model, reals));
    model.node("MatMul", &[&x, &weights], &[]);
    let outputs = reference::run(&model.import(&Options::default()).unwrap(), &[floats(&[1, DEPTH], &[124.])]);
    assert!((outputs[0].get(0).as_f64() / (124. * 124. * DEPTH as f64) - 1.).abs() < 0.01, "{outputs:?}");
}
