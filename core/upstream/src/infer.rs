//! Infers the type that each of upstream's opcodes yields.

use crate::document::Instruction;
use crate::op::{Combine, Im2colRecipe, RowFunction, StageName, UpstreamOp};
use merlin_buffer::verify::ops::{self, axes, check_type, product_shape};
use merlin_buffer::verify::{Check, Types};
use merlin_buffer::{DType, Scalar, TensorType, ensure};

pub fn infer(command: &Instruction, declared: Option<&TensorType>, types: Types) -> Check<TensorType> {
    let op = &command.op;
    ensure!(!command.extra.contains_key("block_scale"), "this opcode takes no block scales");
    let mut ty = unstaged(op, command, types)?;
    check_type(&ty)?;
    ops::check_stage_count(op.stages().len())?;
    for (index, stage) in op.stages().iter().enumerate() {
        let pools_twice = *stage == StageName::Maxpool && op.stages()[..index].contains(stage);
        ensure!(!pools_twice, "only one `maxpool` stage is supported");
        staged(op, *stage, &mut ty, types)?;
    }
    ty.dtype = result_dtype(op, ty.dtype, declared.map(|declared| declared.dtype))?;
    check_type(&ty)?;
    let is_shapeless = matches!(op, UpstreamOp::Movement { .. } | UpstreamOp::Vreduce { .. });
    match declared {
        Some(declared) if is_shapeless && declared.elements() == ty.elements() && declared.dtype == ty.dtype => {
            Ok(declared.clone())
        }
        _ => reconciled(ty, declared),
    }
}

pub fn patches(recipe: &Im2colRecipe, source: &TensorType, declared: Option<&TensorType>) -> Check<TensorType> {
    let image: [usize; 4] = axes(&recipe.source, &|_| source)?;
    ensure!(image[3] == recipe.kernel[2], "`{}` is {source}, but `ci` is {}", recipe.source, recipe.kernel[2]);
    let depth = recipe.kernel.into_iter().fold(1, usize::saturating_mul);
    let [batches, rows, columns, _] = ops::swept(image, &recipe.window(), image[3], 1)?;
    let ty = TensorType::new([batches * rows * columns, depth], source.dtype);
    check_type(&ty).and(reconciled(ty, declared))
}

/// A declaration may split or merge the leading axes of what is computed.
fn reconciled(ty: TensorType, declared: Option<&TensorType>) -> Check<TensorType> {
    let Some(declared) = declared else { return Ok(ty) };
    check_type(declared)?;
    let agrees = declared.as_matrix() == ty.as_matrix() && declared.dtype == ty.dtype;
    ensure!(agrees, "the result is {ty}, but is declared {declared}");
    Ok(declared.clone())
}

/// The type before any stage or narrowing.
fn unstaged(op: &UpstreamOp, command: &Instruction, types: Types) -> Check<TensorType> {
    let sums = || {
        op.keyed_operands().into_iter().try_fold(DType::I32, |sums, (_, name)| {
            let dtype = types(name).dtype;
            ensure!(dtype.bits() <= 32, "`{name}` is {dtype}, but this opcode computes in 32 bits");
            Ok(if dtype.is_float() { DType::F32 } else { sums })
        })
    };
    let matrices = |names: [&str; 2]| names.into_iter().try_for_each(|name| axes::<2>(name, types).map(drop));
    let alike = |lhs: &str, rhs: &str| {
        let (a, b) = (types(lhs), types(rhs));
        ensure!(a.shape == b.shape && a.dtype.is_float() == b.dtype.is_float(), "`{lhs}` is {a}, but `{rhs}` is {b}");
        Ok(a.shape.clone())
    };
    let shape = match op {
        UpstreamOp::ResPack { src, scale: None, .. } | UpstreamOp::Movement { src, .. } => {
            return Ok(types(src).clone());
        }
        UpstreamOp::ResPack { src, scale: Some(scale), dequant_axis } => {
            let shape: [usize; 2] = axes(src, types)?;
            let count = *shape.get(dequant_axis.unwrap_or(1)).ok_or("`dequant_axis` must be 0 or 1")?;
            ensure!(types(scale).elements() == count, "`{scale}` is {}, but must hold {count} scales", types(scale));
            return Ok(TensorType::new(shape, DType::F32));
        }
        UpstreamOp::Matmul { lhs, rhs, .. } | UpstreamOp::AttentionPv { p: lhs, v: rhs, .. } => {
            matrices([lhs, rhs]).and(product_shape([lhs, rhs], types))?
        }
        UpstreamOp::BatchedMatmul { a, w, .. } => {
            let rank = types(a).shape.len();
            ensure!(rank >= 3 && types(w).shape.len() == rank, "`{a}` and `{w}` need the same rank, of 3 or more");
            product_shape([a, w], types)?
        }
        UpstreamOp::AttentionQk { q, k, .. } => {
            let ([rows, depth], [columns, key_depth]) = (axes(q, types)?, axes(k, types)?);
            ensure!(depth == key_depth, "`{q}` has {depth} columns, but `{k}` has {key_depth}");
            ops::check_steps([rows, columns, depth]).map(|()| vec![rows, columns])?
        }
        UpstreamOp::Conv2d { ifm, weight, kernel: kernel @ [kh, kw, ci, co], sliding, epilogue } => {
            let image: [usize; 4] = axes(ifm, types)?;
            ensure!(image[3] == *ci, "`{ifm}` is {}, but `kernel` is {kernel:?}", types(ifm));
            let expected = [kh.saturating_mul(*kw).saturating_mul(*ci), *co];
            ensure!(
                types(weight).shape == expected,
                "`{weight}` is {}, but `kernel` needs {expected:?}",
                types(weight)
            );
            let [batches, rows, columns, _] = ops::swept(image, &sliding.window([*kh, *kw]), *co, *ci)?;
            let pooled = epilogue.pool_in_dims.filter(|_| op.stages().contains(&StageName::Maxpool));
            ensure!(pooled.is_none_or(|dims| dims == [rows, columns]), "`pool_in_dims` must be [{rows}, {columns}]");
            vec![batches * rows * columns, *co]
        }
        UpstreamOp::Commit { src, .. } | UpstreamOp::MaxPool2d { src, .. } => {
            <[usize; 2]>::from(types(src).as_matrix()).to_vec()
        }
        UpstreamOp::BiasAdd { src, bias, epilogue } => {
            ensure!(epilogue.stages().iter().all(|&stage| stage == StageName::BiasAdd), "BIAS_ADD takes no stages");
            ops::check_bias(bias, types(src).dtype.of_sums(), types(src).as_matrix().1, types)?;
            types(src).shape.clone()
        }
        UpstreamOp::ResidualAdd { lhs, rhs, .. } => alike(lhs, rhs)?,
        UpstreamOp::VectorMap { lhs, combine: Some(Combine::Identity), .. } => {
            return sums().map(|_| types(lhs).clone());
        }
        UpstreamOp::VectorMap { lhs, rhs, .. } => alike(lhs, rhs.as_ref().ok_or("the operand `rhs` is missing")?)?,
        UpstreamOp::Vreduce { .. } => vec![1],
        UpstreamOp::RowMajorView { src, source_shape, shape } => {
            let [from, to] = [source_shape, shape].map(|shape| TensorType::new(&shape[..], types(src).dtype));
            let is_whole = [from.elements(), to.elements()] == [types(src).elements(); 2];
            ensure!(is_whole, "`{src}` is {}, which cannot go from {source_shape:?} to {shape:?}", types(src));
            return Ok(to);
        }
        UpstreamOp::RowWise { src, function, .. } => {
            check_row_function(function, command, types(src), types)?;
            return Ok(TensorType::new(&types(src).shape[..], DType::F32));
        }
        UpstreamOp::Evict => unreachable!("EVICT yields nothing"),
    };
    Ok(TensorType::new(shape, sums()?))
}

fn check_row_function(function: &RowFunction, command: &Instruction, src: &TensorType, types: Types) -> Check {
    let is_last = command.extra.get("axis").is_none_or(|axis| axis == -1 || axis == src.shape.len() as i64 - 1);
    ensure!(is_last, "only the last `axis` is supported");
    let columns = src.as_matrix().1;
    match function {
        RowFunction::RmsNorm { gamma, .. } => {
            ensure!(types(gamma).as_matrix() == (1, columns), "`{gamma}` is {}, not a row of {columns}", types(gamma));
        }
        RowFunction::Softmax { softcap, .. } => {
            ensure!(*softcap != Some(0.0), "`softcap` is 0; leave it out for no cap");
        }
        RowFunction::Rope { .. } => {
            ensure!(columns.is_multiple_of(2), "rotation needs an even number of columns, not {columns}")
        }
        RowFunction::Gelu | RowFunction::Softcap { .. } => {}
    }
    Ok(())
}

fn staged(op: &UpstreamOp, stage: StageName, ty: &mut TensorType, types: Types) -> Check {
    let is_allowed = match op {
        UpstreamOp::AttentionQk { .. } | UpstreamOp::AttentionPv { .. } => {
            !matches!(stage, StageName::BiasAdd | StageName::Maxpool)
        }
        UpstreamOp::ResidualAdd { .. } | UpstreamOp::VectorMap { .. } => stage == StageName::Relu,
        UpstreamOp::MaxPool2d { .. } => stage != StageName::BiasAdd,
        _ => true,
    };
    ensure!(is_allowed, "this opcode takes no {} stage", serde_json::json!(stage));
    let (rows, columns) = ty.as_matrix();
    match (stage, op.epilogue()) {
        (StageName::BiasAdd, _) => {
            ops::check_bias(op.bias().ok_or("the `bias_add` stage needs `bias`")?, ty.dtype, columns, types)?;
        }
        (StageName::Requant, _) => ensure!(!ty.dtype.is_float(), "the `requant` stage needs integer sums"),
        (StageName::AccScale, Some(epilogue)) => {
            ensure!(epilogue.acc_scale.is_some(), "the `acc_scale` stage needs the attribute `acc_scale`");
        }
        (StageName::Maxpool, Some(epilogue)) => {
            let ([height, width], window) =
                epilogue.pooling().ok_or("the `maxpool` stage needs `pool_in_dims`, `pool_size` and `pool_stride`")?;
            let is_padded = epilogue.pool_padding.is_some_and(|padding| padding != [0; 4]);
            ensure!(!is_padded || epilogue.pool_pad_value.is_some(), "`pool_padding` needs `pool_pad_value`");
            ops::check_value("`pool_pad_value`", epilogue.pool_pad_value.unwrap_or(Scalar::Int(0)), ty.dtype)?;
            let pixels = height.saturating_mul(width);
            ensure!(rows.checked_rem(pixels) == Some(0), "{rows} rows are not whole images of {height}x{width}");
            let [batches, height, width, _] = ops::pooled([rows / pixels, height, width, columns], &window)?;
            ty.shape = vec![batches * height * width, columns];
        }
        _ => {}
    }
    Ok(())
}

fn result_dtype(op: &UpstreamOp, computed: DType, declared: Option<DType>) -> Check<DType> {
    let named = match op {
        UpstreamOp::ResPack { .. } | UpstreamOp::Matmul { .. } | UpstreamOp::RowMajorView { .. } => {
            return Ok(computed);
        }
        UpstreamOp::MaxPool2d { .. } => op.output_dtype().or(Some(DType::I8)),
        _ => op.output_dtype(),
    };
    let dtype = named.or(declared).unwrap_or(computed);
    let holds = match (computed.range(), dtype.range()) {
        (Some(_), Some(_)) if op.epilogue().is_some() && named.is_some() => true,
        (Some((low, high)), Some((least, greatest))) => least <= low && high <= greatest,
        (_, range) => range.is_none(),
    };
    ensure!(holds, "nothing here narrows {computed} values to {dtype}; make the result {computed}");
    Ok(dtype)
}
