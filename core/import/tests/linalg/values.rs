//! One program for each way of spelling a computation.

use crate::{check, check_bufferized, through};
use merlin_buffer::{Scalar, Tensor, reference};

#[test]
fn bytes_wrap_and_outs_are_accumulated_into() {
    let text = "func.func @f(%a: memref<1x2xi8>, %b: memref<2x1xi8>, %c: memref<1x1xi8>) {
        linalg.matmul ins(%a, %b : memref<1x2xi8>, memref<2x1xi8>) outs(%c : memref<1x1xi8>)
        return }";
    check(text, &[(&[1, 2], &[100., 3.]), (&[2, 1], &[2., 1.]), (&[1, 1], &[5.])], &[&[-48.]]);
}

#[test]
fn a_reduction_with_two_results_and_dynamic_sizes() {
    let text = r#"func.func @f(%a: tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xindex>) {
        %c0 = arith.constant 0 : index
        %low = arith.constant 0xFF800000 : f32
        %n = tensor.dim %a, %c0 : tensor<?x?xf32>
        %v = tensor.splat %low[%n] : tensor<?xf32>
        %w = tensor.empty(%n) : tensor<?xindex>
        %r:2 = linalg.generic {iterator_types = ["parallel", "reduction"],
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}
          ins(%a : tensor<?x?xf32>) outs(%v, %w : tensor<?xf32>, tensor<?xindex>) {
        ^bb0(%x: f32, %best: f32, %at: index):
          %j = linalg.index 1 : index
          %wins = arith.cmpf ugt, %x, %best : f32
          %m = arith.maxnumf %x, %best : f32
          %k = arith.select %wins, %j, %at : index
          linalg.yield %m, %k : f32, index
        } -> (tensor<?xf32>, tensor<?xindex>)
        return %r#0, %r#1 : tensor<?xf32>, tensor<?xindex> }"#;
    check_bufferized(text, &[(&[2, 3], &[1., 7., 3., -4., -5., -2.])], &[&[7., -2.], &[1., 2.]]);
}

#[test]
fn outs_are_written_through_any_map() {
    for (map, shape, expected) in [
        ("j, i", [2, 2], &[11., 13., 12., 14.][..]),
        ("i, i", [2, 2], &[13., 10., 10., 17.]),
        ("0, j", [1, 2], &[14., 16.]),
        ("0, i + j", [1, 3], &[11., 15., 14.]),
        ("0, i * 3 + j", [1, 5], &[11., 12., 10., 13., 14.]),
        ("(i + j) mod 2, 0", [2, 1], &[15., 15.]),
    ] {
        let ty = format!("tensor<{}x{}xi32>", shape[0], shape[1]);
        let text = format!(
            r#"func.func @f(%a: tensor<2x2xi32>, %o: {ty}) -> {ty} {{
            %r = linalg.generic {{iterator_types = ["reduction", "reduction"],
              indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ({map})>]}}
              ins(%a : tensor<2x2xi32>) outs(%o : {ty}) {{
            ^bb0(%x: i32, %y: i32):
              %s = arith.addi %x, %y : i32
              linalg.yield %s : i32
            }} -> {ty}
            return %r : {ty} }}"#
        );
        check(&text, &[(&[2, 2], &[1., 2., 3., 4.]), (&shape, &[10.; 5])], &[expected]);
    }
}

#[test]
fn tensor_ops_move_elements() {
    let text = "func.func @f(%a: tensor<2x3xi32>, %i: index) -> (tensor<8xi32>, tensor<3xi32>) {
        %nine = arith.constant 9 : i32
        %row = tensor.extract_slice %a[%i, 0][1, 2][1, 2] : tensor<2x3xi32> to tensor<2xi32>
        %p = tensor.pad %row low[1] high[0] { ^bb0(%k: index): tensor.yield %nine : i32 } : tensor<2xi32> to tensor<3xi32>
        %flat = tensor.collapse_shape %a [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
        %x = tensor.extract %flat[%i] : tensor<6xi32>
        %pair = tensor.from_elements %x, %nine : tensor<2xi32>
        %c = tensor.concat dim(0) %flat, %pair : (tensor<6xi32>, tensor<2xi32>) -> tensor<8xi32>
        %r = tensor.insert_slice %p into %c[0][3][2] : tensor<3xi32> into tensor<8xi32>
        return %r, %p : tensor<8xi32>, tensor<3xi32> }";
    let inputs = [(&[2, 3][..], &[1., 2., 3., 4., 5., 6.][..]), (&[], &[1.])];
    check_bufferized(text, &inputs, &[&[9., 2., 4., 4., 6., 6., 2., 9.], &[9., 4., 6.]]);
}

#[test]
fn a_stride_of_zero_repeats_and_a_tensor_without_axes_is_copied() {
    let text = "func.func @f(%a: tensor<2xi32>, %b: tensor<i32>) -> (tensor<2xi32>, tensor<i32>) {
        %r = tensor.extract_slice %a[0][2][0] : tensor<2xi32> to tensor<2xi32>
        %c = bufferization.alloc_tensor() copy(%b) : tensor<i32>
        return %r, %c : tensor<2xi32>, tensor<i32> }";
    check(text, &[(&[2], &[1., 2.]), (&[], &[3.])], &[&[1., 1.], &[3.]]);
}

#[test]
fn iree_functions_globals_and_resources_in_a_windows_file() {
    let text = r#"module @m {
        util.global private @w.0 {noinline} = dense_resource<blob> : tensor<2xf32>
        util.func private @scale(%x: tensor<2xf32>) -> tensor<2xf32> {
          %w = util.global.load immutable @w.0 : tensor<2xf32>
          %mask = arith.constant dense<[false, true]> : tensor<2xi1>
          %y = arith.mulf %x, %w : tensor<2xf32> loc("net.py":1:2)
          %z = arith.select %mask, %y, %w : tensor<2xi1>, tensor<2xf32>
          util.return %z : tensor<2xf32> }
        util.func public @run(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = util.call @scale(%x) : (tensor<2xf32>) -> tensor<2xf32>
          util.return %y : tensor<2xf32> } }
        {-# dialect_resources: { builtin: { blob: "0x040000000000803F00000040" } } #-}"#;
    check(&format!("\u{feff}{}", text.replace('\n', "\r\n")), &[(&[2], &[3., 4.])], &[&[1., 8.]]);
}

#[test]
fn tosa_lowered_to_linalg() {
    let text = r#"func.func @f(%a: tensor<1x2x2xi8>, %b: tensor<1x2x1xi8>) -> tensor<1x2x1xi8> {
        %one = "tosa.const"() {values = dense<1> : tensor<1xi8>} : () -> tensor<1xi8>
        %zero = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
        %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
        %s = "tosa.const"() {values = dense<32> : tensor<1xi8>} : () -> tensor<1xi8>
        %p = tosa.matmul %a, %b, %one, %one
          : (tensor<1x2x2xi8>, tensor<1x2x1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x1xi32>
        %r = tosa.rescale %p, %m, %s, %zero, %one {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false,
          input_unsigned = false, output_unsigned = false}
          : (tensor<1x2x1xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x2x1xi8>
        return %r : tensor<1x2x1xi8> }"#;
    let lowered = through(text, "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith)");
    assert!(lowered.contains("tosa.apply_scale"), "{lowered}");
    check_bufferized(&lowered, &[(&[1, 2, 2], &[2., 3., 101., 101.]), (&[1, 2, 1], &[3., 5.])], &[&[4., 127.]]);
}

#[test]
fn scalar_ops() {
    for (op, ty, result, [a, b], expected) in [
        ("arith.divui %a, %b : i8", "i8", "i8", [-2., 3.], 84.),
        ("arith.remui %a, %b : i64", "i64", "i64", [-1., 10.], 5.),
        ("arith.shrui %a, %b : i64", "i64", "i64", [-1., 60.], 15.),
        ("arith.cmpi ult, %a, %b : i64", "i64", "i1", [1., -1.], 1.),
        ("arith.floordivsi %a, %b : i32", "i32", "i32", [-7., 2.], -4.),
        ("arith.ceildivsi %a, %b : i32", "i32", "i32", [7., 2.], 4.),
        ("arith.extsi %a : i1 to i32", "i1", "i32", [1., 0.], -1.),
        ("arith.uitofp %a : i8 to f32", "i8", "f32", [-1., 0.], 255.),
        ("arith.fptoui %a : f32 to i8", "f32", "i8", [200., 0.], -56.),
        ("arith.cmpf ule, %a, %b : f32", "f32", "i1", [f64::NAN, 0.], 1.),
        ("arith.minnumf %a, %b : f32", "f32", "f32", [f64::NAN, 2.], 2.),
        ("math.round %a : f32", "f32", "f32", [-2.5, 0.], -3.),
        ("math.copysign %a, %b : f32", "f32", "f32", [2., -0.], -2.),
        ("math.log2 %a : f32", "f32", "f32", [8., 0.], 3.),
        ("math.ipowi %a, %b : i32", "i32", "i32", [-3., 5.], -243.),
        ("math.ctlz %a : i32", "i32", "i32", [5., 0.], 29.),
    ] {
        let text = format!("func.func @f(%a: {ty}, %b: {ty}) -> {result} {{ %r = {op}\nreturn %r : {result} }}");
        check(&text, &[(&[], &[a]), (&[], &[b])], &[&[expected]]);
    }
}

#[test]
fn softmax() {
    let text = "func.func @f(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
        %r = linalg.softmax dimension(0) ins(%a : tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
        return %r : tensor<2x2xf32> }";
    check(text, &[(&[2, 2], &[3., 500., 3., 0.])], &[&[0.5, 1., 0.5, 0.]]);
}

#[test]
fn a_fused_multiply_add_of_doubles_keeps_the_whole_product() {
    let text = "func.func @f(%a: tensor<3xf64>, %b: tensor<3xf64>, %c: tensor<3xf64>) -> tensor<3xf64> {
        %r = math.fma %a, %b, %c : tensor<3xf64>
        return %r : tensor<3xf64> }";
    let (a, b, c) = ([0.1, 1e305, 1. / 3.], [10., 0.5, 0.7], [-1., 1., 5.]);
    let fused: Vec<f64> = (0..3).map(|at| f64::mul_add(a[at], b[at], c[at])).collect();
    check(text, &[(&[3], &a), (&[3], &b), (&[3], &c)], &[&fused]);
}

#[test]
fn composed_functions_of_doubles_neither_cancel_nor_overflow() {
    let points = [-0.9, -2e-5, 0., 1e-300, 1.1e-5, 0.3, 0.99, 5., 40., 710.];
    let functions = [f64::exp_m1, f64::ln_1p, f64::sinh, f64::cosh];
    for (name, exact) in ["expm1", "log1p", "sinh", "cosh"].into_iter().zip(functions) {
        let ty = "tensor<10xf64>";
        let text = format!("func.func @f(%a: {ty}) -> {ty} {{ %r = math.{name} %a : {ty}\nreturn %r : {ty} }}");
        let program = crate::import(&text, &crate::options(&[])).unwrap();
        let input = Tensor::from_fn(program.type_of(&program.inputs()[0]).clone(), |at| Scalar::Float(points[at]));
        for (x, found) in points.into_iter().zip(reference::run(&program, &[input])[0].values().map(Scalar::as_f64)) {
            assert!(found.to_bits().abs_diff(exact(x).to_bits()) <= 4, "{name}({x}) is {}, not {found}", exact(x));
        }
    }
}

#[test]
fn upstreams_quantisation_rounds_to_even_and_scales_each_channel() {
    let text = r#"func.func @f(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
        %s = arith.constant dense<[0.5, 2.0]> : tensor<2xf32>
        %z = arith.constant dense<[1, 0]> : tensor<2xi32>
        %q = "quant_ext.quantize_per_channel"(%x, %s, %z) <{axis = 1 : i64, quant_min = -7 : i64, quant_max = 7 : i64}>
            : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xi32>) -> tensor<2x2xi8>
        %r = "quant_ext.dequantize_per_channel"(%q, %s, %z) <{axis = 1 : i64}>
            : (tensor<2x2xi8>, tensor<2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
        return %r : tensor<2x2xf32> }"#;
    check(text, &[(&[2, 2], &[1.25, 3., 9., -99.])], &[&[1., 4., 3., -14.]]);
}
