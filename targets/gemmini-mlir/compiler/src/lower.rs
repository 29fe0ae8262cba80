//! Restates a contraction as the cheapest [`Problem`], and surrounds it with whatever the CPU must add.

use crate::emit::{self, Memory, PaddedRows};
use crate::isa::Instructions;
use crate::operands::Operands;
use crate::problem::{Axis, Pool, Problem, Strides, WeightStrides};
use crate::readout::{Store, exact_store};
use crate::schedule::{self, Schedule};
use merlin_buffer::DType;
use merlin_buffer::op::{Stage, Window};
use merlin_codegen::ir::{Address, Base};
use merlin_codegen::{Contraction, LayerBuilder, host};
use merlin_gemmini_hardware::Hardware;

/// Partial sums inside the array wrap at 20 bits, which 32 products of -128 by -128 reach.
const SAFE_PASS_DEPTH: usize = 31;

pub fn contraction<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    op: &Contraction<'a>,
    hardware: &Hardware,
) -> Result<(), String> {
    let program = layer.program();
    let (bias, stages) = match op.epilogue {
        [Stage::Bias(name), rest @ ..] => (Some(name.as_str()), rest),
        stages => (None, stages),
    };
    let operands = Operands::new(program, op, bias)?;
    let known = operands.known_terms().map(|terms| KnownWeights::new(op, &operands, terms, hardware.dim));
    let plan_with = |store: &Store| best_plan(problem(op, &operands, known.as_ref(), store, hardware), hardware);
    let exact = exact_store(stages, program.type_of(&layer.command.dst).dtype);
    let lacking = exact.as_ref().and_then(|store| store.supported(&hardware.features).err());
    let complete = exact.as_ref().filter(|_| lacking.is_none()).and_then(plan_with);
    let cpu_finishes = complete.is_none();
    if cpu_finishes {
        Store::SUMS.supported(&hardware.features).map_err(|reason| lacking.unwrap_or(reason))?;
    }
    let (schedule, padded) = complete
        .or_else(|| plan_with(&Store::SUMS))
        .ok_or("the scratchpad or the accumulator cannot hold two tiles")?;
    tracing::debug!(layer = layer.command.name(), tiling = ?schedule.tiling, cpu_finishes, "scheduled");

    let mut input = operands.input(layer);
    let weights = match known {
        Some(known) => layer.constant("weights", emit::pack_weights(&schedule, &known.terms, known.strides)),
        None => operands.runtime_terms(layer),
    };
    let bias = operands.bias(layer);
    let scales = exact
        .filter(|_| !cpu_finishes)
        .and_then(|store| store.scales)
        .map(|scales| layer.constant("scales", scales.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>()));
    let pads_low = schedule.problem.axes[0].pool.pads_low;
    let least = pads_low.then(|| layer.constant("least", i32::MIN.to_le_bytes().repeat(hardware.dim)));
    let padding = match operands.input_zero {
        0 => Address::of(Base::Null),
        zero => layer.constant("padding", vec![zero as u8; hardware.dma_bytes]),
    };
    let sums_bytes = op.sums_shape().iter().product::<usize>() * DType::I32.size();
    let output = if cpu_finishes { layer.scratch("sums", sums_bytes) } else { layer.result() };
    layer.code.fence();
    layer.code.flush();
    if let Some(rows) = padded {
        let copy = layer.scratch("padded", rows.count * rows.pitch);
        rows.emit(&mut layer.code, hardware, &input, &padding, &copy);
        input = copy;
    }
    emit::pipeline(
        &mut layer.code,
        &schedule,
        &Memory { input, weights, bias, padding, scales, least, output: output.clone() },
    );
    if cpu_finishes {
        host::finish_sums(layer, output, op.sums_shape(), DType::I32, stages);
    }
    Ok(())
}

/// Constant int8 terms. Narrow groups are merged into block-diagonal ones that fill the array.
struct KnownWeights {
    terms: Vec<u8>,
    strides: WeightStrides,
    merged_groups: usize,
}

impl KnownWeights {
    fn new(op: &Contraction, operands: &Operands, terms: Vec<u8>, dim: usize) -> Self {
        let fills = |count: &usize| op.groups.is_multiple_of(*count) && count * op.channels.min(op.filters) <= dim;
        let (merged_groups, strides) = ((1..=dim).rfind(fills).unwrap_or(1), operands.weight_strides());
        if merged_groups == 1 {
            return Self { terms, strides, merged_groups };
        }
        let mut diagonal = vec![0; terms.len() * merged_groups];
        for (run, weights) in terms.chunks(op.filters).enumerate() {
            let (row, group) = (run / op.groups, run % op.groups);
            let merged_row =
                (row / op.channels * merged_groups + group % merged_groups) * op.channels + row % op.channels;
            diagonal[merged_row * strides.row + group * op.filters..][..op.filters].copy_from_slice(weights);
        }
        let (instance, term) = (strides.instance * merged_groups, strides.term * merged_groups);
        Self { terms: diagonal, strides: WeightStrides { instance, term, ..strides }, merged_groups }
    }
}

fn problem(
    op: &Contraction,
    operands: &Operands,
    known: Option<&KnownWeights>,
    store: &Store,
    hardware: &Hardware,
) -> Problem {
    let merged = known.map_or(1, |known| known.merged_groups);
    let (channels, filters, bytes) = (op.channels * merged, op.filters * merged, store.readout.element_bytes());
    let (pool_window, pools) = store.pool.unwrap_or((Window::dense([1, 1]), [Pool::NONE; 2]));
    let outputs = pool_window.positions(op.positions).expect("the verifier checked the window");
    let axes = [0, 1].map(|axis| Axis {
        input: op.image[axis],
        taps: op.window.size[axis],
        stride: op.window.stride[axis],
        dilation: op.window.dilation[axis],
        pad: op.window.pad_before[axis],
        sums: op.positions[axis],
        pool: pools[axis],
        outputs: outputs[axis],
    });
    let mut input = Strides::dense(channels, op.image, op.all_channels());
    let mut output = Strides::dense(filters * bytes, outputs, op.all_filters() * bytes);
    let (instances, images) = if op.batched_weights { (op.batch, 1) } else { (op.groups / merged, op.batch) };
    if op.batched_weights {
        (input.instance, output.instance) = (input.image, output.image);
    }
    let can_overflow = known.is_none_or(|known| hardware.dim > 32 || known.terms.contains(&(i8::MIN as u8)));
    Problem {
        instances,
        images,
        axes,
        channels,
        filters,
        terms: operands.terms,
        pass_depth: if can_overflow { hardware.dim.min(SAFE_PASS_DEPTH) } else { hardware.dim },
        input,
        output,
        dense_weights: known.is_none().then(|| operands.weight_strides()),
        bias_stride: operands.has_bias().then_some(filters * DType::I32.size()),
        scale_stride: if op.batched_weights { 0 } else { filters * DType::F32.size() },
        readout: store.readout,
    }
}

fn best_plan(problem: Problem, hardware: &Hardware) -> Option<(Schedule, Option<PaddedRows>)> {
    let folded = with_kernel_rows_as_channels(&problem);
    let forms = [(as_one_row(problem), None)].into_iter().chain(folded);
    let plans = forms.filter_map(|(problem, padded)| Some((schedule::search(&problem, hardware)?, padded)));
    plans.min_by_key(|(schedule, padded)| schedule.cost() + padded.as_ref().map_or(0, PaddedRows::cost))
}

/// A convolution in which no pixel meets another is a matrix product, free to ignore the image's edges.
fn as_one_row(mut problem: Problem) -> Problem {
    let is_pointwise = |axis: &Axis| axis.taps == 1 && axis.stride == 1 && !axis.is_padded();
    if problem.axes.iter().all(is_pointwise) && !problem.is_pooled() {
        let pixels = problem.images * problem.axes[0].input * problem.axes[1].input;
        (problem.images, problem.axes) = (1, [1, pixels].map(Axis::pointwise));
    }
    problem
}

/// With few channels, the array is fuller if it takes a whole row of the window in one pass. That row is
/// contiguous in memory, once any padding at the sides is there too.
fn with_kernel_rows_as_channels(problem: &Problem) -> Option<(Problem, Option<PaddedRows>)> {
    let ([rows, columns], pixel) = (problem.axes, problem.channels);
    let passes = |channels: usize| channels.div_ceil(problem.pass_depth);
    if columns.dilation != 1 || problem.instances > 1 || passes(columns.taps * pixel) >= columns.taps * passes(pixel) {
        return None;
    }
    let padded = columns.is_padded().then(|| {
        PaddedRows::new(
            problem.images * rows.input,
            columns.pad * pixel,
            columns.input * pixel,
            columns.reach() * pixel,
        )
    });
    let pitch = padded.as_ref().map_or(problem.input.pixel[0], |padded| padded.pitch);
    let folded = Problem {
        axes: [rows, Axis { pool: columns.pool, outputs: columns.outputs, ..Axis::pointwise(columns.sums) }],
        channels: columns.taps * pixel,
        input: Strides { instance: 0, image: rows.input * pitch, pixel: [pitch, columns.stride * pixel] },
        ..problem.clone()
    };
    Some((folded, padded))
}
