//! Restates a contraction as a [`Problem`], and surrounds it with whatever the CPU must add.

use crate::emit::Memory;
use crate::in_place::InPlace;
use crate::isa::Conversion;
use crate::known_terms::KnownTerms;
use crate::operands::Operands;
use crate::problem::{Axis, Pool, Problem, Strides, safe_pass_depth};
use crate::readout::{Store, exact_store};
use crate::strategy::{Loops, NO_ROOM, Strategy};
use merlin_buffer::DType;
use merlin_buffer::op::Window;
use merlin_codegen::ir::{Address, Base};
use merlin_codegen::{Claim, Contraction, Decline, LayerBuilder, Offer, host};
use merlin_gemmini_hardware::Hardware;

pub fn claim<'a>(
    Offer { program, command, .. }: Offer<'_, 'a>,
    op: Contraction<'a>,
    hardware: &'a Hardware,
    loops: Loops,
) -> Result<Claim<'a>, Decline> {
    let (name, (bias, stages)) = (command.name(), op.leading_bias());
    let operands = Operands::new(program, op, bias)?;
    let known = KnownTerms::of(&operands, hardware.dim);
    let strategy_with = |store: &Store| {
        let op = if store.pool.is_some() { &operands.op } else { &operands.op.flattened() };
        let mut problem = problem(op, &operands, known.as_ref(), store, hardware);
        let in_place = InPlace::of(program, &operands, op);
        in_place.apply(&mut problem, op.batched_weights);
        Some((Strategy::best(name, problem, hardware, loops)?, in_place))
    };
    let exact = exact_store(stages, program.type_of(&command.dst).dtype);
    let lacking = exact.as_ref().and_then(|store| store.supported(&hardware.features).err());
    let ((strategy, in_place), store) = match exact.as_ref().filter(|_| lacking.is_none()).and_then(strategy_with) {
        Some(strategy) => (strategy, exact),
        None => {
            Store::SUMS.supported(&hardware.features).map_err(|reason| Decline::cannot(lacking.unwrap_or(reason)))?;
            let strategy = strategy_with(&Store::SUMS).ok_or_else(|| Decline::cannot(NO_ROOM))?;
            tracing::debug!(layer = name, "the CPU finishes the sums");
            (strategy, None)
        }
    };
    let sources = [(operands.op.input, in_place.input.clone()), (operands.op.weights, in_place.weights.clone())];
    let claim = Claim::new(move |layer| emit(layer, &operands, known, (&strategy, in_place), store, hardware));
    Ok(sources.iter().fold(claim, |claim, (name, layout)| layout.iter().fold(claim, |it, at| it.reading(name, at))))
}

/// With no `store` that completes the result, the array leaves sums for the CPU to finish.
fn emit<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    operands: &Operands<'a>,
    known: Option<KnownTerms>,
    (strategy, in_place): (&Strategy, InPlace<'a>),
    store: Option<Store>,
    hardware: &Hardware,
) {
    let (op, cpu_finishes, store) = (&operands.op, store.is_none(), store.unwrap_or(Store::SUMS));
    let [input, weights] =
        [in_place.input, in_place.weights].map(|it| it.map(|at| layer.operand(at.tensor).plus(at.offset)));
    let input = input.unwrap_or_else(|| operands.input(layer));
    let weights = match known {
        Some(known) => layer.constant("weights", strategy.arrange_weights(known)),
        None => weights.unwrap_or_else(|| operands.runtime_terms(layer)),
    };
    let bias = operands.bias(layer);
    let scales = store
        .scales
        .map(|scales| layer.constant("scales", scales.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>()));
    let pads_low = store.pool.is_some_and(|(_, [rows, _])| rows.pads_low);
    let least = pads_low.then(|| layer.constant("least", i32::MIN.to_le_bytes().repeat(hardware.dim)));
    let padding = match operands.input_zero {
        0 => Address::of(Base::Null),
        zero => layer.constant("padding", vec![zero as u8; hardware.dma_bytes]),
    };
    let sums_bytes = op.sums_shape().iter().product::<usize>() * DType::I32.size();
    let output = if cpu_finishes { layer.scratch("sums", sums_bytes) } else { layer.result() };
    let copies = strategy
        .scratch_bytes()
        .map(|bytes| if bytes > 0 { layer.scratch("copy", bytes) } else { Address::of(Base::Null) });
    let memory = Memory { input, weights, bias, padding, scales, least, output: output.clone() };
    strategy.emit(&mut layer.code, hardware, memory, copies);
    if cpu_finishes {
        host::finish_sums(layer, output, op.sums_shape(), DType::I32, op.leading_bias().1);
    }
}

fn problem(
    op: &Contraction,
    operands: &Operands,
    known: Option<&KnownTerms>,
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
    let can_overflow = known.is_none_or(|known| hardware.dim > 32 || known.reach_the_least());
    Problem {
        instances,
        images,
        axes,
        channels,
        filters,
        terms: operands.terms,
        pass_depth: if can_overflow { safe_pass_depth(hardware.dim) } else { hardware.dim },
        input,
        transposed_input: None,
        pads_with_zero: operands.input_zero == 0,
        output,
        weights: known.map_or_else(|| operands.weight_strides(), |known| known.strides),
        weights_are_known: known.is_some(),
        bias: operands.has_bias().then_some(Strides { instance: filters * DType::I32.size(), image: 0, pixel: [0, 0] }),
        conversions: [Conversion::NONE; 3],
        scale_stride: if op.batched_weights { 0 } else { filters * DType::F32.size() },
        readout: store.readout,
        output_stationary: false,
    }
}
