//! The table's rows for products, pools and quantised operators.

use super::{
    Node, Operator, blocked, conv_transpose, einsum, functions, pooling, products, qoperators, quantization, reductions,
};
use crate::builder::{Result, Value};
use merlin_buffer::generic::Binary;

const CONV: &[&str] = &["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"];
const CONV_TRANSPOSE: &[&str] =
    &["auto_pad", "dilations", "group", "kernel_shape", "output_padding", "output_shape", "pads", "strides"];
const AVERAGE_POOL: &[&str] =
    &["auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape", "pads", "strides"];
const LP_POOL: &[&str] = &["auto_pad", "ceil_mode", "dilations", "kernel_shape", "p", "pads", "strides"];
const MAX_POOL: &[&str] = &["auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"];
const QLINEAR_POOL: &[&str] =
    &["auto_pad", "ceil_mode", "channels_last", "count_include_pad", "dilations", "kernel_shape", "pads", "strides"];
const QUANTIZE: &[&str] = &["axis", "block_size", "output_dtype", "precision", "saturate"];

pub(super) fn operator(qualified_type: &str) -> Option<Operator> {
    let row = |most_inputs, attributes, translate| Some(Operator { most_inputs, attributes, translate });
    match qualified_type {
        "AveragePool" => row(1, AVERAGE_POOL, pooling::average),
        "Conv" => row(3, CONV, products::conv),
        "ConvInteger" => row(4, CONV, qoperators::conv_integer),
        "ConvTranspose" => row(3, CONV_TRANSPOSE, conv_transpose::conv_transpose),
        "DequantizeLinear" => row(3, &["axis", "block_size", "output_dtype"], quantization::dequantize),
        "DynamicQuantizeLinear" => row(1, &[], quantization::dynamic_quantize),
        "Einsum" => row(usize::MAX, &["equation"], einsum::einsum),
        "Gemm" => row(3, &["alpha", "beta", "transA", "transB"], products::gemm),
        "GlobalAveragePool" => row(1, &[], pooling::global_average),
        "GlobalLpPool" => row(1, &["p"], pooling::global_lp),
        "GlobalMaxPool" => row(1, &[], pooling::global_max),
        "LpPool" => row(1, LP_POOL, pooling::lp),
        "MatMul" => row(2, &[], products::matmul),
        "MatMulInteger" => row(4, &[], qoperators::matmul_integer),
        "MaxPool" => row(1, MAX_POOL, pooling::max),
        "QLinearConv" => row(9, CONV, qoperators::conv),
        "QLinearMatMul" => row(8, &[], qoperators::matmul),
        "QuantizeLinear" => row(3, QUANTIZE, quantization::quantize),
        "com.microsoft.DequantizeLinear" => row(3, &["axis"], quantization::dequantize),
        "com.microsoft.DynamicQuantizeMatMul" => row(5, &[], qoperators::dynamic_matmul),
        "com.microsoft.MatMulIntegerToFloat" => row(7, &[], qoperators::matmul_integer_to_float),
        "com.microsoft.MatMulNBits" => {
            row(6, &["K", "N", "accuracy_level", "bits", "block_size", "weight_prepacked"], blocked::matmul)
        }
        "com.microsoft.QGemm" => row(9, &["alpha", "transA", "transB"], qoperators::gemm),
        "com.microsoft.QLinearAdd" => row(8, &[], |node| qoperators::arithmetic(node, Binary::Add)),
        "com.microsoft.QLinearAveragePool" => row(5, QLINEAR_POOL, qoperators::average_pool),
        "com.microsoft.QLinearConcat" => row(usize::MAX, &["axis"], qoperators::concat),
        "com.microsoft.QLinearGlobalAveragePool" => {
            row(5, &["channels_last"], |node| qoperators::unary(node, pooling::global_average))
        }
        "com.microsoft.QLinearLeakyRelu" => row(5, &["alpha"], |node| qoperators::unary(node, functions::leaky_relu)),
        "com.microsoft.QLinearMul" => row(8, &[], |node| qoperators::arithmetic(node, Binary::Mul)),
        "com.microsoft.QLinearSigmoid" => row(5, &[], |node| qoperators::unary(node, sigmoid)),
        "com.microsoft.QLinearSoftmax" => row(5, &["axis", "opset"], |node| qoperators::unary(node, softmax)),
        "com.microsoft.QLinearWhere" => row(9, &[], qoperators::select),
        "com.microsoft.QuantizeLinear" => row(3, &["axis"], quantization::quantize),
        _ => None,
    }
}

fn sigmoid(node: &mut Node) -> Result<Value> {
    functions::of_float(node, functions::sigmoid)
}

/// The quantised form names the opset whose meaning of `axis` it has.
fn softmax(node: &mut Node) -> Result<Value> {
    let stated = node.int("opset", node.scope.opset)?;
    let opset = std::mem::replace(&mut node.scope.opset, stated);
    let result = reductions::softmax(node);
    node.scope.opset = opset;
    result
}
