//! Operators on the integers behind dequantised values, against the same operators on the floats.

use super::*;
use merlin_buffer::generic::{Expr, Unary};
use merlin_buffer::{Op, reference, stimulus};

/// A scale, and a zero point that is u8 if it is not negative.
type Grid = (f64, f64);

fn on_grid(model: &mut Model, op_type: &str, value: &str, (scale, zero): Grid) -> String {
    let zero = tensor(if zero < 0.0 { DType::I8 } else { DType::U8 }, &[], &[zero]);
    let [scale, zero] = [floats(&[], &[scale]), zero].map(|it| model.constant(&it));
    model.node(op_type, &[value, &scale, &zero], &[])
}

fn through(model: &mut Model, reals: &str, grid: Grid) -> String {
    let integers = on_grid(model, "QuantizeLinear", reals, grid);
    on_grid(model, "DequantizeLinear", &integers, grid)
}

/// Imports `layer` between two grids. All but near ties must be as they are when adding zero hides the integers.
#[track_caller]
fn compare(shape: &[i64], [input, output]: [Grid; 2], layer: &dyn Fn(&mut Model, &str) -> String) -> Verified {
    let [plain, hidden] = [false, true].map(|hides| {
        let mut model = Model::new(shape);
        let [step, zero] = [input.0, 0.0].map(|it| model.constant(&floats(&[], &[it])));
        let reals = model.node("Mul", &["x", &step], &[]);
        let reals = through(&mut model, &reals, input);
        let reals = if hides { model.node("Add", &[&reals, &zero], &[]) } else { reals };
        let result = layer(&mut model, &reals);
        on_grid(&mut model, "QuantizeLinear", &result, output);
        model.import(&Options::default()).unwrap()
    });
    let inputs = [stimulus::generate("x", plain.type_of("x"), [-110, 110])];
    let [actual, expected] = [&plain, &hidden].map(|program| reference::run(program, &inputs).remove(0));
    let errors: Vec<u64> =
        actual.values().zip(expected.values()).map(|(a, b)| a.as_i64().abs_diff(b.as_i64())).collect();
    assert_eq!(actual.ty(), expected.ty());
    assert!(expected.values().any(|value| value != expected.get(0)));
    assert!(errors.iter().all(|&error| error <= 1) && errors.iter().sum::<u64>() <= errors.len() as u64 / 2000);
    plain
}

/// The element type of each product's first operand.
fn products(program: &Verified) -> Vec<DType> {
    let products = program.commands().iter().filter(|it| matches!(it.op, Op::Contract(_) | Op::Convolve(_)));
    products.map(|it| program.type_of(it.op.operands()[0]).dtype).collect()
}

fn count(program: &Verified, is_wanted: fn(&Expr) -> bool) -> usize {
    let bodies =
        program.commands().iter().filter_map(|it| if let Op::Generic(nest) = &it.op { Some(nest) } else { None });
    bodies.flat_map(|nest| &nest.body.nodes).filter(|node| is_wanted(&node.expr)).count()
}

#[test]
fn a_softmax_takes_no_exponential_and_long_rows_look_their_shares_up() {
    for (shape, axis, scale, output, logarithms) in [
        ([3, 50, 20], 1, 0.1, (1.0 / 256.0, -128.0), 0),
        ([3, 50, 20], 2, 2.3, (0.003, 7.0), 0),
        ([2, 300, 130], 2, 0.07, (0.0004, -128.0), 1),
        ([2, 300, 130], 1, 0.61, (1.0 / 255.0, 0.0), 1),
        ([2, 300, 130], 2, 0.02, (0.0001, -20.0), 1),
        ([2, 300, 130], 2, 0.003, (0.0001, -128.0), 0),
    ] {
        let program =
            compare(&shape, [(scale, -9.0), output], &|model, x| model.node("Softmax", &[x], &[int("axis", axis)]));
        assert_eq!(count(&program, |it| matches!(it, Expr::Unary(Unary::Exp, _))), 0);
        assert_eq!(count(&program, |it| matches!(it, Expr::Unary(Unary::Log, _))), logarithms);
    }
}

#[test]
fn a_normalisation_reduces_once() {
    for (op_type, attribute, width, operands) in [
        ("LayerNormalization", int("axis", -1), 70, 3),
        ("LayerNormalization", int("axis", 1), 70, 2),
        ("RMSNormalization", int("axis", -1), 70, 2),
        ("InstanceNormalization", float("epsilon", 0.3), 12, 3),
        ("GroupNormalization", int("num_groups", 4), 12, 3),
    ] {
        for grids in [[(0.05, -40.0), (0.02, -3.0)], [(0.001, 100.0), (0.03, 140.0)]] {
            let program = compare(&[9, 12, 70], grids, &|model, x| {
                let [scale, bias] =
                    [&[1.1, -0.7, 0.93][..], &[0.21, -0.4]].map(|it| model.constant(&floats(&[width], it)));
                model.opset = 23;
                model.node(op_type, &[x, &scale, &bias][..operands], std::slice::from_ref(&attribute))
            });
            assert_eq!(program.commands().iter().filter(|it| it.op.kind() == "reduce").count(), 1, "{op_type}");
        }
    }
}

#[test]
fn means_and_gains_are_integer_products() {
    let (shape, grids) = ([1, 6, 9, 7], [(0.05, -40.0), (0.01373, -3.0)]);
    let window = [ints("kernel_shape", &[3, 3]), ints("pads", &[1; 4]), int("count_include_pad", 1)];
    for (op_type, attributes, expected) in [
        ("GlobalAveragePool", &[][..], 1),
        ("AveragePool", &window, 1),
        ("AveragePool", &window[..2], 1),
        ("ReduceMean", &[ints("axes", &[1, 2])], 1),
        ("ReduceMean", &[ints("axes", &[-1]), int("keepdims", 0)], 1),
        ("ReduceMean", &[ints("axes", &[1, 3])], 0),
    ] {
        let program = compare(&shape, grids, &|model, x| model.node(op_type, &[x], attributes));
        assert_eq!(products(&program), vec![DType::I8; expected], "{op_type}");
    }
    let excited = compare(&shape, grids, &|model, x| {
        let gains = model.node("GlobalAveragePool", &[x], &[]);
        let gains = through(model, &gains, (0.00391, -100.0));
        model.node("Mul", &[&gains, x], &[])
    });
    assert_eq!(products(&excited), [DType::I8; 2]);
}

#[test]
fn a_product_reads_integers_through_whatever_only_picks_among_them() {
    let list = |values: &[f64]| tensor(DType::I64, &[values.len()], values);
    let (pads, scalar) = (list(&[0., 0., 1., 2., 0., 0., 2., 1.]), |value| floats(&[], &[value]));
    for (op_type, constants, attributes, dtype) in [
        ("Relu", vec![], vec![], DType::I8),
        ("Clip", vec![scalar(-0.75), scalar(99.0)], vec![], DType::I8),
        ("Clip", vec![scalar(-0.7)], vec![], DType::F32),
        ("MaxPool", vec![], vec![ints("kernel_shape", &[3, 3]), ints("pads", &[1; 4])], DType::I8),
        ("GlobalMaxPool", vec![], vec![], DType::I8),
        ("Pad", vec![pads.clone()], vec![], DType::I8),
        ("Pad", vec![pads.clone(), scalar(0.1)], vec![], DType::F32),
        ("Pad", vec![pads], vec![string("mode", "reflect")], DType::I8),
        ("Slice", vec![list(&[1.]), list(&[5.]), list(&[2.])], vec![], DType::I8),
        ("Gather", vec![list(&[3., 0.])], vec![int("axis", 3)], DType::I8),
        ("Resize", vec![floats(&[0], &[]), floats(&[4], &[1., 1., 2., 2.])], vec![], DType::I8),
        (
            "Resize",
            vec![floats(&[0], &[]), floats(&[4], &[1., 1., 1.5, 2.])],
            vec![string("mode", "linear")],
            DType::F32,
        ),
        ("Concat", vec![], vec![int("axis", 2)], DType::I8),
    ] {
        let program = compare(&[2, 3, 6, 5], [(0.25, -9.0), (0.3719, -3.0)], &|model, x| {
            let mut inputs = vec![x.to_owned()];
            inputs.extend(constants.iter().map(|it| model.constant(it)));
            inputs.extend((op_type == "Concat").then(|| model.node("Relu", &[x], &[])));
            let picked = model.node(op_type, &Vec::from_iter(inputs.iter().map(String::as_str)), &attributes);
            let weights = model.constant(&floats(&[4, 3, 1, 1], &[0.5, -1.0, 0.25, 0.75, -0.5]));
            let weights = through(model, &weights, (0.25, -1.0));
            model.node("Conv", &[&picked, &weights], &[])
        });
        assert_eq!(products(&program), [dtype], "{op_type}");
    }
}

#[test]
fn bilinear_upsampling_by_whole_factors_is_an_integer_product() {
    for (rule, [down, across], expected) in [
        ("half_pixel", [2., 2.], 1),
        ("pytorch_half_pixel", [3., 4.], 1),
        ("asymmetric", [2., 5.], 1),
        ("half_pixel", [1., 2.], 1),
        ("half_pixel", [2., 9.], 0),
        ("half_pixel", [2., 2.5], 0),
        ("align_corners", [2., 2.], 0),
    ] {
        let program = compare(&[2, 3, 6, 5], [(0.25, -9.0), (0.3719, -3.0)], &|model, x| {
            let [region, scales] =
                [floats(&[0], &[]), floats(&[4], &[1., 1., down, across])].map(|it| model.constant(&it));
            let attributes = [string("mode", "linear"), string("coordinate_transformation_mode", rule)];
            model.node("Resize", &[x, &region, &scales], &attributes)
        });
        assert_eq!(products(&program), vec![DType::I8; expected], "{rule} {down} {across}");
    }
}

#[test]
fn a_transposed_convolution_stretches_its_image_with_the_zero_point() {
    let program = compare(&[2, 3, 6, 5], [(0.25, -9.0), (0.3719, -3.0)], &|model, x| {
        let weights = model.constant(&floats(&[3, 4, 3, 2], &[0.5, -1.0, 0.25, 0.75, -0.5]));
        let weights = through(model, &weights, (0.25, -1.0));
        model.node("ConvTranspose", &[x, &weights], &[ints("strides", &[2, 3]), ints("pads", &[1, 0, 1, 1])])
    });
    assert_eq!(products(&program), [DType::I8]);
}

#[test]
fn copies_of_a_quantisation_share_their_product() {
    let mut model = Model::new(&[3, 3]);
    let x = through(&mut model, "x", (0.1, -9.0));
    let product = model.node("MatMul", &[&x, &x], &[]);
    let first = on_grid(&mut model, "QuantizeLinear", &product, (0.3, -1.0));
    let inputs = model.graph.node[3].input.clone();
    let second = model.node("QuantizeLinear", &Vec::from_iter(inputs.iter().map(String::as_str)), &[]);
    model.node("Concat", &[&first, &second], &[int("axis", 0)]);
    let program = model.import(&Options::default()).unwrap();
    assert_eq!(Vec::from_iter(program.commands().iter().map(|it| it.op.kind())), ["map", "matmul", "view", "map"]);
}
