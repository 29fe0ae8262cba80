//! Layers in upstream Merlin's opcodes.

use super::draft::Draft;
use super::maps;
use super::products::{bias, epilogue, filters, pooling, weight_type};
use merlin_buffer::DType::{self, *};
use merlin_buffer::Tensor;
use merlin_buffer::op::{Stage, Window};
use merlin_upstream::op::{Combine, Epilogue, RowFunction, Sliding, StageName, UpstreamOp};
use merlin_upstream::{Instruction, Step};

pub fn product(draft: &mut Draft, source: &str) -> String {
    let lhs = operand(draft, source);
    let dtype = weight_type(draft, &lhs);
    let wide = dtype.of_sums();
    if draft.one_in(6) {
        let (a, [batch, rows, depth]) = draft.with_rank(&lhs);
        let columns = filters(draft, batch * rows, batch * depth);
        let w = draft.leaf(&[batch, depth, columns], dtype);
        return push(draft, UpstreamOp::BatchedMatmul { a, w, output_dtype: None }, &[batch, rows, columns], wide);
    }
    let (lhs, [rows, depth]) = draft.with_rank(&lhs);
    let shape = [rows, filters(draft, rows, depth)];
    if draft.one_in(3) {
        let is_transposed = draft.one_in(2);
        let rhs = draft.leaf(&if is_transposed { [shape[1], depth] } else { [depth, shape[1]] }, dtype);
        let op = |epilogue| match is_transposed {
            true => UpstreamOp::AttentionQk { q: lhs.clone(), k: rhs.clone(), epilogue },
            false => UpstreamOp::AttentionPv { p: lhs.clone(), v: rhs.clone(), epilogue },
        };
        let sums = draft.evaluate_upstream(op(Epilogue::default()), &shape, wide);
        let (mut epilogue, dtype) = stages(draft, &sums, dtype);
        epilogue.stages.iter_mut().for_each(|stages| stages.retain(|&stage| stage != StageName::BiasAdd));
        return push(draft, op(Epilogue { bias: None, ..epilogue }), &shape, dtype);
    }
    let (mut rhs, resident) = (draft.leaf(&[depth, shape[1]], dtype), draft.one_in(2));
    if resident {
        rhs = push(draft, UpstreamOp::ResPack { src: rhs, scale: None, dequant_axis: None }, &[depth, shape[1]], dtype);
    }
    let src = push(draft, UpstreamOp::Matmul { lhs, rhs: rhs.clone(), resident }, &shape, wide);
    let (mut epilogue, dtype) = stages(draft, &draft.value(&src).clone(), dtype);
    let height = draft.divisor(rows);
    let rows = if draft.one_in(6) { add_pool(draft, &mut epilogue, [height, rows / height], dtype) } else { rows };
    let result = push(draft, UpstreamOp::Commit { src, epilogue }, &[rows, shape[1]], dtype);
    draft.steps.extend(resident.then(|| Step::Upstream(Instruction::new(UpstreamOp::Evict, rhs))));
    result
}

pub fn convolution(draft: &mut Draft, source: &str) -> String {
    let ifm = operand(draft, source);
    let (ifm, [batch, height, width, channels]) = draft.with_rank(&ifm);
    let (window, dtype) = (draft.window([height, width]), weight_type(draft, &ifm));
    let ([kh, kw], image) = (window.size, window.positions([height, width]).unwrap());
    let (pixels, depth) = (image[0] * image[1], kh * kw * channels);
    let columns = filters(draft, batch * pixels, depth);
    let (weight, kernel) = (draft.leaf(&[depth, columns], dtype), [kh, kw, channels, columns]);
    let sliding = Sliding { stride: Some(window.stride), padding: padding(&window), dilation: Some(window.dilation) };
    let op = |epilogue| UpstreamOp::Conv2d { ifm: ifm.clone(), weight: weight.clone(), kernel, sliding, epilogue };
    let sums = draft.evaluate_upstream(op(Epilogue::default()), &[batch * pixels, columns], dtype.of_sums());
    let (mut epilogue, dtype) = stages(draft, &sums, dtype);
    let pixels = if draft.one_in(3) { add_pool(draft, &mut epilogue, image, dtype) } else { pixels };
    push(draft, op(epilogue), &[batch * pixels, columns], dtype)
}

/// Any opcode that multiplies no matrices.
pub fn map(draft: &mut Draft, source: &str) -> String {
    let src = if draft.ty(source).dtype == I32 { source.into() } else { operand(draft, source) };
    let (src, shape @ [rows, columns]) = draft.with_rank(&src);
    let (own, relu) = (draft.ty(&src).dtype, draft.one_in(3).then(|| vec![StageName::Relu]));
    let wide = own.of_sums();
    match draft.random().u8(..10) {
        0 => {
            let bias = bias(draft, &draft.value(&src).clone());
            push(draft, UpstreamOp::BiasAdd { src, bias, epilogue: Epilogue::default() }, &shape, wide)
        }
        1 | 2 => {
            let (rhs, scales) = (draft.partner(&src), [(); 2].map(|()| draft.near(0.6)));
            let epilogue = Epilogue { stages: relu, output_dtype: Some(own), ..Epilogue::default() };
            push(draft, UpstreamOp::ResidualAdd { lhs: src, rhs, scales, bound_lsb: 0, epilogue }, &shape, own)
        }
        3 => {
            let dtype = draft.pick(&[own, wide]);
            push(draft, UpstreamOp::Movement { src, output_dtype: Some(dtype) }, &shape, dtype)
        }
        4 => {
            let (rhs, combine) = (Some(draft.partner(&src)), Some(draft.pick(&[Combine::Add, Combine::Mul])));
            push(draft, UpstreamOp::VectorMap { lhs: src, rhs, combine, activation: relu }, &shape, wide)
        }
        5 => push(draft, UpstreamOp::Vreduce { src }, &[1], wide),
        6 => {
            let (mut epilogue, height) =
                (Epilogue { output_dtype: Some(own), ..Epilogue::default() }, draft.divisor(rows));
            let rows = add_pool(draft, &mut epilogue, [height, rows / height], own);
            push(draft, UpstreamOp::MaxPool2d { src, epilogue }, &[rows, columns], own)
        }
        7 => {
            let op = UpstreamOp::RowMajorView { src, source_shape: shape.into(), shape: vec![columns, rows] };
            push(draft, op, &[columns, rows], own)
        }
        _ => {
            let src = if own.is_float() { src } else { maps::dequantised(draft, &src, F32) };
            let function = match draft.random().u8(..5) {
                0 => RowFunction::RmsNorm { gamma: draft.leaf(&[columns], F32), eps: None },
                1 => RowFunction::Softcap { cap: 3.0 },
                2 if columns.is_multiple_of(2) => RowFunction::Rope { theta: None },
                3 => RowFunction::Gelu,
                _ => RowFunction::Softmax { scale: (rows > 2).then_some(0.3), softcap: (columns > 4).then_some(2.0) },
            };
            push(draft, UpstreamOp::RowWise { src, function, output_dtype: None }, &shape, F32)
        }
    }
}

fn push(draft: &mut Draft, op: UpstreamOp, shape: &[usize], dtype: DType) -> String {
    draft.add(draft.evaluate_upstream(op.clone(), shape, dtype), |name| Step::Upstream(Instruction::new(op, name)))
}

/// These opcodes compute in 32 bits.
fn operand(draft: &mut Draft, source: &str) -> String {
    let name = maps::operand(draft, source);
    if draft.ty(&name).dtype == F64 { maps::dequantised(draft, &name, F32) } else { name }
}

/// As much of an [`epilogue`] as upstream can say.
fn stages(draft: &mut Draft, sums: &Tensor, operand: DType) -> (Epilogue, DType) {
    let (stages, dtype) = epilogue(draft, sums, operand);
    let (mut epilogue, mut names) = (Epilogue { output_dtype: Some(dtype), ..Epilogue::default() }, Vec::new());
    for stage in stages {
        names.push(match stage {
            Stage::Bias(name) => {
                epilogue.bias = Some(name);
                StageName::BiasAdd
            }
            Stage::Shift(shift) => {
                epilogue.requant_shift = Some(shift.into());
                StageName::Requant
            }
            Stage::Scale(factors) => {
                epilogue.acc_scale = Some(factors[0].into());
                StageName::AccScale
            }
            Stage::Clamp { .. } => StageName::Relu,
            Stage::Offset(_) | Stage::Rescale(_) | Stage::MaxPool { .. } => continue,
        });
    }
    (Epilogue { stages: Some(names), ..epilogue }, dtype)
}

/// Gives the pixels that are left of each image.
fn add_pool(draft: &mut Draft, epilogue: &mut Epilogue, image: [usize; 2], dtype: DType) -> usize {
    let (window, pad_value) = pooling(draft, image, dtype);
    let window = Window { dilation: [1, 1], ..window };
    epilogue.stages.get_or_insert_default().push(StageName::Maxpool);
    (epilogue.pool_in_dims, epilogue.pool_size) = (Some(image), Some(window.size));
    (epilogue.pool_stride, epilogue.pool_padding) = (Some(window.stride), padding(&window));
    epilogue.pool_pad_value = Some(pad_value);
    window.positions(image).unwrap().iter().product()
}

fn padding(window: &Window) -> Option<[usize; 4]> {
    [window.pad_before, window.pad_after].concat().try_into().ok()
}
