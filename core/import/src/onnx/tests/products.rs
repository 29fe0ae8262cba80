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
    for (bias, steps, sums) in [(1., 19., DType::U8), (0.3, 18., DType::I32)] {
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
