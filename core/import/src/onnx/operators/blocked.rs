//! Weights of a few bits with a scale for each block of a column. They stay packed, and a product reads them as they are.

use super::Node;
use super::fused::plus_input;
use crate::builder::{Arithmetic, Builder, Formulas, Result, Term, Value};
use crate::onnx::tensors::{self, Nibbles};
use merlin_buffer::generic::{Affine, Binary};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// With more rows it is quicker to dequantise the weights once.
const MOST_ROWS: usize = 4;
/// Columns that lie side by side, for a vector or a few registers to take together.
const PANEL: usize = 32;

#[derive(Clone)]
pub struct Blocked {
    /// `[columns, blocks, bytes]` of u8, with the first code in the lowest bits.
    codes: Value,
    bits: usize,
    /// `[columns, blocks]` of floats, as are the zero points unless they are all alike.
    scales: Value,
    zero_points: Value,
    depth: usize,
}

/// `com.microsoft.MatMulNBits`. It is computed in floats, whatever its `accuracy_level` would allow.
pub fn matmul(node: &mut Node) -> Result<Value> {
    node.refuse(&[("weight_prepacked", 0)], &[4])?;
    let (depth, columns, block) = (node.count("K")?, node.count("N")?, node.count("block_size")?);
    let bits = tensors::extent(node.int("bits", 4)?).filter(|bits| [2, 4, 8].contains(bits) && block % (8 / bits) == 0);
    let (bits, blocks) =
        (bits.ok_or("attribute 'bits' must be 2, 4 or 8, and fill whole bytes")?, depth.div_ceil(block));
    let (input, codes, scales) = (node.float_input(0)?, node.input(1)?, node.float_input(2)?);
    let (zero_points, builder) = (node.optional_input(3)?, node.builder());
    if codes.dtype() != DType::U8 {
        return Err(format!("the weights must be packed in u8, not {}", codes.ty));
    }
    let zero_points = match zero_points {
        None => alike(builder, 1 << (bits - 1)),
        Some(packed) if packed.dtype() == DType::U8 => {
            let packed = builder.view(&packed, &[columns, blocks.div_ceil(8 / bits)])?;
            builder.tabulate(&[columns, blocks], |nest| {
                let bit = nest.index(1) * bits as f64;
                let byte = nest.look_up(&packed, &[nest.index(0), bit.binary(Binary::Shr, 3.0)]);
                code(byte, (bit & 7.0).cast(DType::U8), bits)
            })?
        }
        Some(floats) => builder.view(&floats, &[columns, blocks])?,
    };
    let (codes, scales) =
        (builder.view(&codes, &[columns, blocks, block * bits / 8])?, builder.view(&scales, &[columns, blocks])?);
    let sums = Blocked { codes, bits, scales, zero_points, depth }.multiply(builder, &input)?;
    plus_input(node, sums, 5)
}

impl Blocked {
    /// The weights of a `DequantizeLinear`, if they are a constant matrix of 4-bit integers in blocks along its columns.
    pub fn of_dequantize(node: &mut Node) -> Result<Option<Self>> {
        let tensor = node.input_name(0).and_then(|name| node.scope.nibbles.get(name)).copied();
        let Some(nibbles) = tensor.map(Nibbles::of).transpose()?.flatten() else { return Ok(None) };
        let (block, axis) = (tensors::extent(node.int("block_size", 0)?).unwrap_or(0), node.int("axis", 1)?);
        let (&[depth, columns], 0 | -2, 1.., 0) = (&nibbles.ty.shape[..], axis, block, block % 2) else {
            return Ok(None);
        };
        let (blocks, scales, zero_points) = (depth.div_ceil(block), node.float_input(1)?, node.optional_input(2)?);
        if block > depth || scales.shape() != [blocks, columns] || node.int("output_dtype", 0)? != 0 {
            return Ok(None);
        }
        let (offset, bytes, builder) =
            (if nibbles.ty.dtype == DType::I8 { 8 } else { 0 }, blocks * block / 2, node.builder());
        let codes = Tensor::from_fn(TensorType::new([columns, blocks, block / 2], DType::U8), |at| {
            let code =
                |row: usize| if row < depth { i64::from(nibbles.get(row * columns + at / bytes)) + offset } else { 0 };
            Scalar::Int(code(at % bytes * 2) | code(at % bytes * 2 + 1) << 4)
        });
        let zero_points = match zero_points.filter(|it| it.shape() == scales.shape()) {
            Some(points) => builder
                .tabulate(&[columns, blocks], |nest| (nest.along(&points, &[1, 0]) + offset as f64).cast(DType::U8))?,
            None if node.input_name(2).is_some() => return Ok(None),
            None => alike(node.builder(), offset),
        };
        let (codes, scales) = (node.builder().unnamed_constant(codes), node.builder().transpose(&scales, &[1, 0])?);
        Ok(Some(Self { codes, bits: 4, scales, zero_points, depth }))
    }

    /// `[.., depth]` by the weights.
    pub fn multiply(&self, builder: &mut Builder, input: &Value) -> Result<Value> {
        let ([columns, blocks, bytes], (rows, depth)) = (self.codes.extents()?, input.ty.as_matrix());
        if depth != self.depth || input.rank() == 0 || !input.dtype().is_float() {
            return Err(format!("cannot multiply {} by weights of {} rows", input.ty, self.depth));
        }
        let (each, width) = (8 / self.bits, PANEL.min(1 << columns.trailing_zeros()));
        let (panels, dtype) = (columns / width, input.dtype().of_sums());
        // The columns of a panel become the last axis.
        let in_panels = |builder: &mut Builder, value: &Value| {
            let split = builder.view(value, &[&[panels, width], &value.shape()[1..]].concat())?;
            builder.transpose(&split, &Vec::from_iter([0].into_iter().chain(2..split.rank()).chain([1])))
        };
        let (codes, scales) = (in_panels(builder, &self.codes)?, in_panels(builder, &self.scales)?);
        let zero_points = if self.zero_points.rank() == 0 {
            self.zero_points.clone()
        } else {
            in_panels(builder, &self.zero_points)?
        };
        let x = builder.view(input, &[rows, depth]).and_then(|x| builder.cast(&x, dtype))?;
        let x = builder.extended(&x, 1, blocks * bytes * each, Scalar::Int(0))?;
        let steps = Steps { codes: &codes, zero_points: &zero_points, bits: self.bits, dtype };

        let sums = if rows > MOST_ROWS {
            let weights = builder.tabulate(&[blocks, bytes, each, panels, width], |nest| {
                let shift = (nest.index(2) * self.bits as f64).cast(DType::U8);
                steps.at(nest, [3, 0, 1, 4], shift) * nest.along(&scales, &[3, 0, 4]).cast(dtype)
            })?;
            let weights = builder.view(&weights, &[blocks * bytes * each, columns])?;
            builder.contract(&x, &weights, Arithmetic::plain(dtype))?
        } else {
            let (x, zero) = (builder.view(&x, &[rows, blocks, bytes, each])?, [(dtype, Scalar::Int(0))]);
            let parts = builder.iterate(&[rows, panels, blocks, width], &[bytes], zero, |nest, [sum]| {
                [(0..each).fold(sum, |sum, part| {
                    let at =
                        [0, 2, 4].map(Affine::of_loop).into_iter().chain([Affine::constant(part as i64)]).collect();
                    let shift = nest.constant(DType::U8, Scalar::Int((part * self.bits) as i64));
                    sum + nest.read(&x, at, None) * steps.at(nest, [1, 2, 4, 3], shift)
                })]
            })?;
            builder.iterate(&[rows, panels, width], &[blocks], zero, |nest, [sum]| {
                [sum + nest.along(&parts, &[0, 1, 3, 2]) * nest.along(&scales, &[1, 3, 2]).cast(dtype)]
            })?
        };
        let sums = builder.cast(&sums, input.dtype())?;
        builder.view(&sums, &[&input.shape()[..input.rank() - 1], &[columns]].concat())
    }
}

/// Codes and zero points in panels.
struct Steps<'v> {
    codes: &'v Value,
    zero_points: &'v Value,
    bits: usize,
    dtype: DType,
}

impl Steps<'_> {
    /// A code less its zero point. The loops are those of its panel, block, byte and column.
    fn at<'n>(&self, nest: &'n Formulas, loops @ [panel, block, _, column]: [usize; 4], shift: Term<'n>) -> Term<'n> {
        let zero_point = nest.along(self.zero_points, &[panel, block, column][..self.zero_points.rank()]);
        code(nest.along(self.codes, &loops), shift, self.bits).cast(self.dtype) - zero_point.cast(self.dtype)
    }
}

fn code<'n>(byte: Term<'n>, shift: Term<'n>, bits: usize) -> Term<'n> {
    byte.binary(Binary::Shr, shift) & f64::from((1u32 << bits) - 1)
}

fn alike(builder: &mut Builder, zero_point: i64) -> Value {
    super::operand::filled(builder, &[], DType::U8, zero_point)
}

/// The values with a byte each, which the program works out when it runs.
pub fn unpacked(builder: &mut Builder, nibbles: &Nibbles, name: &str) -> Result<Value> {
    let packed = builder.unnamed_constant(nibbles.packed.clone());
    let pairs = builder.tabulate(&[packed.ty.elements(), 2], |nest| {
        let code = code(nest.along(&packed, &[0]), (nest.index(1) * 4.0).cast(DType::U8), 4);
        if nibbles.ty.dtype == DType::I8 { (code ^ 8.0).cast(DType::I8) - 8.0 } else { code }
    })?;
    builder.keep_unfolded(&pairs);
    let mut values = builder.view(&pairs, &[pairs.ty.elements()])?;
    if values.ty.elements() > nibbles.ty.elements() {
        values = builder.slice(&values, 0, 0..nibbles.ty.elements())?;
    }
    builder.view(&values, &nibbles.ty.shape).and_then(|values| builder.name(values, name))
}
