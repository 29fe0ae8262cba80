//! The shapes and types of ops. A front end that infers types shares the public rules.

use super::{Check, Types, ensure, limits, nest};
use crate::op::{Contract, Convolve, Scaled, Scan, Stage, Update, Window, ZeroPoints};
use crate::{Accumulation, Command, DType, Op, Scalar, TensorType, Tree};

pub(super) fn check(command: &Command, results: &[&TensorType], types: Types) -> Check {
    let dst = results[0];
    ensure!(results.len() == 1 || matches!(command.op, Op::Generic(_)), "only a nest has several results");
    accumulation(command, types)?;
    let shape = match &command.op {
        Op::Contract(op) => contract(op, dst, types)?,
        Op::Convolve(op) => convolve(op, dst, types)?,
        Op::Pool(op) => {
            let (input, dtype) = (&op.input, types(&op.input).dtype);
            ensure!(dtype.is_float() == dst.dtype.is_float(), "`{input}` is {dtype}, but the result is {}", dst.dtype);
            check_value("the padding", op.pad_value, dst.dtype)?;
            pooled(axes(input, types)?, &op.window)?.to_vec()
        }
        Op::View { src } => {
            let from = types(src);
            ensure!(
                (from.dtype, from.elements()) == (dst.dtype, dst.elements()),
                "`{src}` is {from}, not a reshaped {dst}"
            );
            return Ok(());
        }
        Op::Generic(op) => return nest::check(op, results, types),
        Op::Update(op) => update(op, dst, types)?,
        Op::Scan(op) => scan(op, dst, types)?,
        Op::Scaled(op) => scaled(op, dst, types)?,
    };
    ensure!(shape == dst.shape, "the result has shape {shape:?}, but is declared {dst}");
    Ok(())
}

fn accumulation(command: &Command, types: Types) -> Check {
    if command.accumulation == Accumulation::default() {
        return Ok(());
    }
    let is_product = matches!(command.op, Op::Contract(_) | Op::Convolve(_));
    let sums = is_product.then(|| types(command.op.operands()[0]).dtype.of_sums()).filter(|sums| sums.is_float());
    let sums = sums.ok_or("only a contraction or convolution of floats has fused multiply-adds or narrow sums")?;
    let Accumulation { narrow, flushes, tree, .. } = command.accumulation;
    let is_of_bytes = narrow.is_some() && command.op.operands()[..2].iter().all(|name| types(name).dtype.bits() == 8);
    ensure!(is_of_bytes || (!flushes && tree.is_none()), "only narrow sums of 8-bit floats flush, or have a tree");
    let fits = |tree: Tree| tree.terms > 0 && (u64::from(tree.terms) + 1) << (tree.bits.min(31) + 1) <= 1 << 31;
    ensure!(tree.is_none_or(fits), "a tree needs a term, and its sum must fit 32 bits");
    let Some(narrow) = narrow else { return Ok(()) };
    ensure!(narrow.is_float() && narrow.bits() < sums.bits(), "{narrow} is no narrower float than {sums}");
    let is_bare = match &command.op {
        Op::Contract(Contract { epilogue, .. }) | Op::Convolve(Convolve { epilogue, .. }) => epilogue.is_empty(),
        _ => false,
    };
    ensure!(is_bare && sums == DType::F32, "only a product with f32 sums and no epilogue has narrow ones");
    Ok(())
}

fn update(op: &Update, dst: &TensorType, types: Types) -> Check<Vec<usize>> {
    let (base, slices, starts) = (types(&op.base), types(&op.slices), types(&op.starts));
    let [count, depth] = axes(&op.starts, types)?;
    ensure!(
        !starts.dtype.is_float() && depth <= base.shape.len(),
        "`{}` is {starts}, which are no coordinates in {base}",
        op.starts
    );
    let fits = |slice: &[usize]| slice.len() == base.shape.len() && slice.iter().zip(&base.shape).all(|(a, b)| a <= b);
    let suits = slices.dtype == base.dtype && slices.shape.first() == Some(&count) && fits(&slices.shape[1..]);
    ensure!(suits, "`{}` is {slices}, which is not {count} slices of {base}", op.slices);
    ensure!(dst.dtype == base.dtype, "`{}` is {base}, but the result is {dst}", op.base);
    let is_known = |combine| base.dtype != DType::I1 && Update::COMBINATIONS.iter().any(|it| it.1 == combine);
    ensure!(op.combine.is_none_or(is_known), "an update combines only numbers, by add, mul, min or max");
    Ok(base.shape.clone())
}

fn scan(op: &Scan, dst: &TensorType, types: Types) -> Check<Vec<usize>> {
    let (state, sequence, step) = (types(&op.initial), types(&op.sequence), &op.step);
    let (&steps, item) =
        sequence.shape.split_first().ok_or_else(|| format!("`{}` has no axis to follow", op.sequence))?;
    let item = TensorType::new(item, sequence.dtype);
    let given = [state, &item].into_iter().chain(op.shared.iter().map(|name| types(name)));
    ensure!(
        given.eq(step.inputs().iter().map(|name| step.type_of(name))),
        "its step must take the state {state}, the item {item}, and then the shared tensors"
    );
    let gives_state = matches!(step.results(), [result] if step.type_of(result) == state) && dst.dtype == state.dtype;
    ensure!(gives_state, "its step must give one {state}, which the result holds for each step");
    let is_plain =
        |it: &Command| !matches!(it.op, Op::Scan(_)) && it.further.is_empty() && it.accumulation.narrow.is_none();
    ensure!(
        step.commands().iter().all(is_plain) && step.buffer().checks.is_empty(),
        "its step may have no scans, checks, several results or narrow sums"
    );
    ensure!(crate::reference::scan_steps(op, steps) <= limits::STEPS, "it takes over {} steps", limits::STEPS);
    Ok([&[steps], &state.shape[..]].concat())
}

fn contract(op: &Contract, dst: &TensorType, types: Types) -> Check<Vec<usize>> {
    let shape = product_shape([&op.lhs, &op.rhs], types)?;
    let columns = shape[shape.len() - 1];
    let sums = sum_type([&op.lhs, &op.rhs], &op.zero_points, columns, dst, types)?;
    check_stage_count(op.epilogue.len())?;
    check_order(&op.epilogue)?;
    for stage in &op.epilogue {
        ensure!(!matches!(stage, Stage::MaxPool { .. }), "only a convolution can pool");
        check_stage(stage, sums, columns, types)?;
    }
    Ok(shape)
}

fn scaled(op: &Scaled, dst: &TensorType, types: Types) -> Check<Vec<usize>> {
    let shape = product_shape([&op.lhs, &op.rhs], types)?;
    let (rank, depth) = (shape.len(), types(&op.lhs).as_matrix().1);
    ensure!(depth % Scaled::BLOCK == 0, "its sums have {depth} terms; pad them with zeros to whole blocks of 32");
    for (side, (name, scales)) in [&op.lhs, &op.rhs].into_iter().zip(&op.scales).enumerate() {
        let (ty, given) = (types(name), types(scales));
        let is_mx = ty.dtype.is_minifloat() && ty.dtype != DType::F8E5M2;
        ensure!(is_mx, "`{name}` is {ty}, but only f8E4M3FN and floats of six or four bits are block-scaled");
        let wanted = [&ty.shape[..ty.shape.len() - 2], &[depth / Scaled::BLOCK, shape[rank - 2 + side]]].concat();
        let suits = given.shape == wanted && matches!(given.dtype, DType::I8 | DType::U8);
        ensure!(suits, "`{scales}` is {given}, but the scales of `{name}` are bytes of shape {wanted:?}");
    }
    ensure!(dst.dtype == DType::Bf16, "a block-scaled product is bf16, but the result is {dst}");
    Ok(shape)
}

fn convolve(op: &Convolve, dst: &TensorType, types: Types) -> Check<Vec<usize>> {
    let (image, [rows, columns, depth, filters]) = (axes(&op.input, types)?, axes(&op.weights, types)?);
    let (weights, groups) = (&op.weights, op.groups);
    ensure!(
        [rows, columns] == op.window.size && depth.checked_mul(groups) == Some(image[3]) && filters % groups == 0,
        "`{weights}` is {}, which does not suit a {:?} window on {} channels in {groups} groups",
        types(weights),
        op.window.size,
        image[3]
    );
    let sums = sum_type([&op.input, weights], &op.zero_points, filters, dst, types)?;
    let mut shape = swept(image, &op.window, filters, depth)?;
    check_stage_count(op.epilogue.len())?;
    check_order(&op.epilogue)?;
    for stage in &op.epilogue {
        check_stage(stage, sums, filters, types)?;
        if let Stage::MaxPool { window, .. } = stage {
            shape = pooled(shape, window)?;
        }
    }
    Ok(shape.to_vec())
}

/// The shape of `[.., M, K] x [.., K, N]`.
pub fn product_shape([lhs, rhs]: [&str; 2], types: Types) -> Check<Vec<usize>> {
    match (&types(lhs).shape[..], &types(rhs).shape[..]) {
        ([batch @ .., m, k], [rhs_batch @ .., depth, n])
            if k == depth && (rhs_batch.is_empty() || rhs_batch == batch) =>
        {
            check_steps([types(lhs).elements(), *n])?;
            Ok([batch, &[*m, *n]].concat())
        }
        _ => Err(format!("cannot multiply `{lhs}`, {}, by `{rhs}`, {}", types(lhs), types(rhs))),
    }
}

fn sum_type(
    [lhs, rhs]: [&str; 2],
    zeros: &ZeroPoints,
    channels: usize,
    dst: &TensorType,
    types: Types,
) -> Check<DType> {
    let (a, b) = (types(lhs).dtype, types(rhs).dtype);
    let sums = a.of_sums();
    ensure!(b.of_sums() == sums, "`{lhs}` is {a} and `{rhs}` is {b}, which are not summed in one type");
    ensure!(a != DType::I64 && b != DType::I64, "`{lhs}` or `{rhs}` is i64, but integers are summed in i32");
    ensure!(sums.is_float() == dst.dtype.is_float(), "the sums are {sums}, but the result is {}", dst.dtype);
    ensure!(!sums.is_float() || (zeros.lhs == 0 && zeros.rhs.iter().all(|&z| z == 0)), "floats have no zero points");
    let count = zeros.rhs.len();
    ensure!(count <= 1 || count == channels, "`{rhs}` has {count} zero points for {channels} channels");
    Ok(sums)
}

pub fn check_stage_count(count: usize) -> Check {
    ensure!(count <= limits::STAGES, "{count} stages are over the limit of {}; split the command", limits::STAGES);
    Ok(())
}

fn check_order(stages: &[Stage]) -> Check {
    let Some(at) = stages.iter().position(|stage| matches!(stage, Stage::Rescale(_))) else { return Ok(()) };
    let may_follow = |stage: &Stage| matches!(stage, Stage::Offset(_) | Stage::Clamp { .. } | Stage::MaxPool { .. });
    ensure!(matches!(stages[..at], [] | [Stage::Bias(_)]), "only a bias may come before a rescale");
    ensure!(stages[at + 1..].iter().all(may_follow), "only offsets, clamps and pools may follow a rescale");
    Ok(())
}

fn check_stage(stage: &Stage, sums: DType, channels: usize, types: Types) -> Check {
    match stage {
        Stage::Bias(name) => check_bias(name, sums, channels, types)?,
        Stage::Scale(factors) => {
            ensure!(sums != DType::F64, "f64 sums cannot be scaled in f32");
            ensure!(
                [1, channels].contains(&factors.len()),
                "there are {} scales for {channels} channels",
                factors.len()
            );
        }
        Stage::Shift(_) | Stage::Offset(_) if sums.is_float() => return Err("floats take no shift or offset".into()),
        Stage::Shift(shift) => ensure!((1..=62).contains(shift), "a shift of {shift} is not from 1 to 62"),
        Stage::Rescale(crate::Rescale { multipliers, .. }) => {
            ensure!(!sums.is_float(), "floats take no rescale");
            ensure!(
                [1, channels].contains(&multipliers.len()),
                "there are {} multipliers for {channels} channels",
                multipliers.len()
            );
            ensure!(
                multipliers.iter().all(|it| it.is_valid()),
                "a multiplier needs a factor of 0 or at least 2^29, and a shift from 16 to 62"
            );
        }
        Stage::Offset(_) => {}
        Stage::Clamp { min, max } => min.iter().chain(max).try_for_each(|&x| check_value("the bound", x, sums))?,
        Stage::MaxPool { pad_value, .. } => check_value("the padding", *pad_value, sums)?,
    }
    Ok(())
}

pub fn check_bias(name: &str, sums: DType, channels: usize, types: Types) -> Check {
    let bias = types(name);
    let suits = bias.shape == [channels] && bias.dtype.is_float() == sums.is_float();
    ensure!(suits, "the bias `{name}` is {bias}, but the sums need {sums}[{channels}]");
    Ok(())
}

/// Any number serves as a float, and is rounded.
pub fn check_value(what: &str, value: Scalar, dtype: DType) -> Check {
    ensure!(dtype.is_float() || value.cast(dtype) == value, "{what} {value} is not a value of type {dtype}");
    Ok(())
}

pub fn axes<const RANK: usize>(name: &str, types: Types) -> Check<[usize; RANK]> {
    types(name).shape[..].try_into().map_err(|_| format!("`{name}` is {}, but must have {RANK} axes", types(name)))
}

pub fn pooled(image: [usize; 4], window: &Window) -> Check<[usize; 4]> {
    swept(image, window, image[3], 1)
}

/// The shape that a window leaves on an NHWC image, when each of its cells costs `depth` steps.
pub fn swept(image: [usize; 4], window: &Window, channels: usize, depth: usize) -> Check<[usize; 4]> {
    let [batches, height, width, _] = image;
    let steps = [window.size, window.stride, window.dilation].concat();
    ensure!(!steps.contains(&0), "a window's size, stride and dilation must be at least 1");
    let largest = [&steps[..], &window.pad_before, &window.pad_after].concat().into_iter().max().unwrap_or(0);
    ensure!(largest <= limits::ELEMENTS, "the window's {largest} is over the limit of {}", limits::ELEMENTS);
    let [rows, columns] = window
        .positions([height, width])
        .ok_or_else(|| format!("a {:?} window does not fit a padded {height}x{width} image", window.size))?;
    let shape = [batches, rows, columns, channels];
    check_shape(&shape)?;
    check_steps(shape.into_iter().chain(window.size).chain([depth]))?;
    Ok(shape)
}

pub fn check_steps(extents: impl IntoIterator<Item = usize>) -> Check {
    let steps = extents.into_iter().fold(1, usize::saturating_mul);
    ensure!(steps <= limits::STEPS, "it takes more than the limit of {} steps", limits::STEPS);
    Ok(())
}

pub fn check_type(ty: &TensorType) -> Check {
    check_shape(&ty.shape)
}

fn check_shape(shape: &[usize]) -> Check {
    ensure!(shape.len() <= limits::RANK, "{} axes are over the limit of {}", shape.len(), limits::RANK);
    ensure!(!shape.contains(&0), "the shape {shape:?} is empty; every extent must be at least 1");
    let elements = shape.iter().copied().fold(1, usize::saturating_mul);
    ensure!(elements <= limits::ELEMENTS, "the shape {shape:?} is over the limit of {} elements", limits::ELEMENTS);
    Ok(())
}
