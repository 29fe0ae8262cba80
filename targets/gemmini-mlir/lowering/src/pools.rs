//! Restates pools of bytes as depthwise convolutions, since Gemmini pools only what it stores from one.

use merlin_buffer::op::{Convolve, Pool, PoolKind, Stage, Window, ZeroPoints};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType};

/// The greatest window and stride of a store's pool.
pub const POOL_LIMIT: usize = 3;
/// With fewer cells in all windows together, starting the accelerator takes longer than the CPU would.
const WORTHWHILE_CELLS: usize = 1024;
/// Bounds the stores that one pool becomes, and the weights.
const WIDEST: usize = 32;

pub fn convolve_pools(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        let op = match &command.op {
            _ if rewriter.is_named(&command.dst) => None,
            Op::Pool(pool) => of_pool(rewriter, &command, pool),
            Op::Convolve(op) => with_narrow_pools(rewriter, &command, op),
            _ => None,
        };
        if let Some(op) = op {
            rewriter.note_macs(&command.dst, &op, 0);
            command.op = op;
        }
        rewriter.emit(command);
    }
}

fn of_pool(rewriter: &mut Rewriter, command: &Command, pool: &Pool) -> Option<Op> {
    let (input, result, window) = (rewriter.ty(&pool.input).clone(), rewriter.ty(&command.dst), pool.window);
    let is_padded = [window.pad_before, window.pad_after] != [[0; 2]; 2];
    let padding = if is_padded { pool.pad_value.as_i64() } else { i8::MIN.into() };
    let suits = input.dtype == DType::I8 && window.size.iter().all(|&size| size <= WIDEST);
    if !suits || result.elements() * window.size[0] * window.size[1] < WORTHWHILE_CELLS {
        return None;
    }
    match (pool.kind, result.dtype) {
        (PoolKind::Sum, DType::I32) if !is_padded || padding == 0 => {
            Some(Op::Convolve(of_ones(rewriter, command, &pool.input, window)))
        }
        (PoolKind::Max, DType::I8) if [0, i8::MIN.into()].contains(&padding) => {
            // A square window over a single row covers only padding besides.
            let is_row = input.shape[1] == 1 && result.shape[1] == 1 && window.size[0] == 1 && padding != 0;
            let window = if is_row { squared(window) } else { window };
            let windows = narrow_windows(window, [input.shape[1], input.shape[2]])?;
            let copy = of_ones(rewriter, command, &pool.input, Window::dense([1, 1]));
            Some(pooled(rewriter, command, copy, &windows, Scalar::Int(padding)))
        }
        _ => None,
    }
}

/// Takes apart a fused pool that is too wide for one store.
fn with_narrow_pools(rewriter: &mut Rewriter, command: &Command, op: &Convolve) -> Option<Op> {
    let (&Stage::MaxPool { window, pad_value }, earlier) = op.epilogue.split_last()? else { return None };
    let suits = rewriter.ty(&command.dst).dtype == DType::I8
        && (POOL_LIMIT + 1..=WIDEST).contains(&window.size[0])
        && !earlier.iter().any(|stage| matches!(stage, Stage::MaxPool { .. }));
    let image = &rewriter.ty(&op.input).shape;
    let windows = narrow_windows(window, op.window.positions([image[1], image[2]]).filter(|_| suits)?)?;
    let pad_value = Scalar::Int(pad_value.as_i64().clamp(i8::MIN.into(), i8::MAX.into()));
    Some(pooled(rewriter, command, Convolve { epilogue: earlier.into(), ..op.clone() }, &windows, pad_value))
}

fn squared(row: Window) -> Window {
    let ([_, size], [_, stride]) = (row.size, row.stride);
    let (pad_before, pad_after) = ([0, row.pad_before[1]], [size - 1, row.pad_after[1]]);
    Window { size: [size; 2], stride: [stride; 2], pad_before, pad_after, ..row }
}

/// Windows of a store, each with its positions, whose maxima in turn are those of a square window.
///
/// Each has less padding than its size, so it always holds the outermost real position, which covers any beyond that.
fn narrow_windows(window: Window, mut image: [usize; 2]) -> Option<Vec<(Window, [usize; 2])>> {
    let ([size, _], [stride, _]) = (window.size, window.stride);
    let is_square = (window.size, window.stride, window.dilation) == ([size; 2], [stride; 2], [1; 2]);
    let pads = [window.pad_before, window.pad_after];
    if !is_square || stride > POOL_LIMIT || pads.as_flattened().iter().any(|&pad| pad >= size) {
        return None;
    }
    let count = (size - 1).div_ceil(POOL_LIMIT - 1).max(1);
    let narrow = |number: usize| {
        // The windows so far, and with this one, reach this far beyond a cell. Padding is shared out likewise.
        let [from, to] = [number, number + 1].map(|windows| (windows * (POOL_LIMIT - 1)).min(size - 1));
        let share = |pad: usize| (pad * to).div_ceil((size - 1).max(1)) - (pad * from).div_ceil((size - 1).max(1));
        let [pad_before, pad_after] = pads.map(|pads| pads.map(share));
        let stride = [if number + 1 == count { stride } else { 1 }; 2];
        let window = Window { stride, pad_before, pad_after, ..Window::dense([to - from + 1; 2]) };
        image = window.positions(image)?;
        Some((window, image))
    };
    (0..count).map(narrow).collect()
}

/// `op` with the first window, and a copy with each of the others.
fn pooled(
    rewriter: &mut Rewriter,
    command: &Command,
    mut op: Convolve,
    windows: &[(Window, [usize; 2])],
    pad_value: Scalar,
) -> Op {
    let shape = rewriter.ty(&command.dst).shape.clone();
    for (number, &(window, [rows, columns])) in windows.iter().enumerate() {
        op.epilogue.push(Stage::MaxPool { window, pad_value });
        if number + 1 < windows.len() {
            let ty = TensorType::new([shape[0], rows, columns, shape[3]], DType::I8);
            let (is_copy, pool) = (number > 0 || matches!(command.op, Op::Pool(_)), Op::Convolve(op));
            let so_far = rewriter.emit_beside(command, "pooled", pool.clone(), ty);
            if is_copy {
                rewriter.note_macs(&so_far, &pool, 0);
            }
            op = of_ones(rewriter, command, &so_far, Window::dense([1, 1]));
        }
    }
    Op::Convolve(op)
}

fn of_ones(rewriter: &mut Rewriter, command: &Command, input: &str, window: Window) -> Convolve {
    let groups = rewriter.ty(input).shape[3];
    let ones =
        Tensor::from_fn(TensorType::new([window.size[0], window.size[1], 1, groups], DType::I8), |_| Scalar::Int(1));
    let weights = rewriter.declare(&command.dst, "ones", Declaration::constant(ones));
    Convolve { input: input.into(), weights, window, groups, zero_points: ZeroPoints::default(), epilogue: Vec::new() }
}
