//! Restates a contraction as [`Problem`]s, and chooses the cheapest exact way to compute it.

use crate::Accelerator;
use crate::in_place::InPlace;
use crate::isa::Conversion;
use crate::known_terms::KnownTerms;
use crate::layer::Layer;
use crate::method::Method;
use crate::operands::{Operands, negated};
use crate::problem::{Axis, Correction, Pool, Problem, Readout, Strides, WeightStrides, safe_pass_depth};
use crate::readout::{Store, exact_store};
use crate::strategy::{Loops, NO_ROOM, Strategy};
use crate::{mend, odd};
use merlin_buffer::DType;
use merlin_buffer::op::Window;
use merlin_codegen::{Claim, Contraction, Decline, Offer};

/// Roughly the CPU's cycles to finish one sum, and to start.
const FINISHING: u64 = 12;
const FINISHING_OVERHEAD: u64 = 300;

pub fn claim<'a>(
    offer: Offer<'_, 'a>,
    op: Contraction<'a>,
    accelerator: &'a Accelerator,
) -> Result<Claim<'a>, Decline> {
    let (Offer { program, command, .. }, Accelerator { hardware, loops, .. }) = (offer, accelerator);
    let (bias, stages) = op.leading_bias();
    let operands = Operands::new(program, op, bias)?;
    let known = KnownTerms::of(&operands, hardware.dim, *loops != Loops::Cisc);
    let planner = Planner { offer, operands: &operands, known: known.as_ref(), accelerator };

    let can_store_sums = Store::SUMS.supported(&hardware.features);
    let store = exact_store(stages, program.type_of(&command.dst).dtype);
    let lacking = store.as_ref().and_then(|store| store.supported(&hardware.features).err());
    let stored = store.ok_or("a store scales, saturates and pools, and this epilogue does more").and_then(|store| {
        let methods = lacking.map_or_else(|| Method::all(store, &operands, can_store_sums.is_ok()), Err)?;
        methods.into_iter().filter_map(|method| planner.plan(method)).min_by_key(|plan| plan.cost).ok_or(NO_ROOM)
    });
    // Only a few sums can be cheaper to finish on the CPU, and only than by several stores.
    let finishing = FINISHING_OVERHEAD + FINISHING * planner.sums() as u64;
    let is_unbeatable = |plan: &Plan| plan.cost <= finishing || plan.is_one_store();
    let summed = (can_store_sums.is_ok() && !stored.as_ref().is_ok_and(is_unbeatable))
        .then(|| planner.plan(Method::plain(Store::SUMS)))
        .flatten();
    let (mut plan, cause) = match (stored, summed) {
        (Ok(plan), Some(summed)) if summed.cost + finishing < plan.cost => (summed, Some("they are few")),
        (Ok(plan), _) => (plan, None),
        (Err(cause), Some(summed)) => (summed, Some(cause)),
        (Err(_), None) => {
            return Err(Decline::cannot(can_store_sums.map_or_else(|it| lacking.unwrap_or(it), |()| NO_ROOM)));
        }
    };
    plan.main = accelerator.chooser.best(command.name(), &plan.problem).unwrap_or(plan.main);
    let note = cause.map(|cause| format!("the CPU finishes the sums: {cause}")).or_else(|| plan.note());
    let sources =
        [(operands.op.input, plan.in_place.input.clone()), (operands.op.weights, plan.in_place.weights.clone())];
    let layer = Layer { operands, plan, cpu_finishes: cause.is_some(), accelerator };
    let claim = note.into_iter().fold(Claim::new(move |builder| layer.emit(builder, known)), Claim::noting);
    Ok(sources.iter().fold(claim, |claim, (name, layout)| layout.iter().fold(claim, |it, at| it.reading(name, at))))
}

/// One way to compute a layer.
pub struct Plan<'a> {
    pub method: Method,
    pub in_place: InPlace<'a>,
    /// The product that takes the input's zero point out of the seeds, if the weights arrive with the inputs.
    pub seeds: Option<Strategy>,
    problem: Problem,
    pub main: Strategy,
    /// The pool, if the main problem is turned and so cannot do it.
    pub pool: Option<Strategy>,
    cost: u64,
}

impl Plan<'_> {
    fn is_one_store(&self) -> bool {
        self.method.correction == Correction::None && self.method.store.scales.is_none()
    }

    fn note(&self) -> Option<String> {
        let causes = [
            (self.method.store.scales.is_some(), "a scale for each channel"),
            (self.method.correction != Correction::None, "the result's zero point"),
        ];
        let causes: Vec<_> = causes.into_iter().filter_map(|(holds, cause)| holds.then_some(cause)).collect();
        let cure = "symmetric activations and one scale for all weights need only one";
        (!causes.is_empty()).then(|| format!("it is stored several times, for {}; {cure}", causes.join(" and ")))
    }
}

struct Planner<'p, 'a> {
    offer: Offer<'p, 'a>,
    operands: &'p Operands<'a>,
    known: Option<&'p KnownTerms>,
    accelerator: &'a Accelerator<'a>,
}

impl<'a> Planner<'_, 'a> {
    fn sums(&self) -> usize {
        self.operands.op.sums_shape().iter().product()
    }

    /// `None` if no tile fits.
    fn plan(&self, method: Method) -> Option<Plan<'a>> {
        let (operands, Accelerator { hardware, chooser, .. }) = (self.operands, self.accelerator);
        let best = |problem| chooser.estimated(self.offer.command.name(), &problem);
        let [own_pool, later_pool] =
            [false, true].map(|turned| method.store.pool.filter(|_| method.is_turned == turned));
        let op = if own_pool.is_some() { &operands.op } else { &operands.op.flattened() };

        let is_unchanged = operands.zero_of_unchanged_weights().is_some();
        let multiplies_for_seeds = is_unchanged
            && operands.input_zero != 0
            && op.window.size == [1, 1]
            && operands.constant_bias(&[]).is_some()
            && method.shifts.len() <= 1
            && hardware.features.full_width_reads;
        let in_place =
            InPlace::of(self.offer.program, op, multiplies_for_seeds || (is_unchanged && operands.input_zero == 0));
        let mut problem = self.problem(op, &method, own_pool);
        in_place.apply(&mut problem, op.batched_weights);

        let seeds = if multiplies_for_seeds {
            Some(best(seeds_of(&problem, negated(operands.input_zero).len(), op.batched_weights))?)
        } else {
            None
        };
        let pool = match later_pool {
            Some(pool) => Some(best(pool_after(&problem, &operands.op, pool, hardware.dim))?),
            None => None,
        };
        let values = problem.images * problem.axes[0].outputs * problem.axes[1].outputs * op.all_filters();
        let mending =
            if method.correction == Correction::Bracket { mend::cost(values, method.share_to_mend()) } else { 0 };
        let odd = odd::cost(&method) * (method.odd.len() * values / op.all_filters()) as u64;
        let main = best(problem.clone())?;
        let cost = seeds.iter().chain(&pool).chain([&main]).map(Strategy::cost).sum::<u64>() + mending + odd;
        let (layer, Method { correction, is_turned, .. }) = (self.offer.command.name(), &method);
        tracing::debug!(layer, ?correction, is_turned, odd = method.odd.len(), mending, cost, "planned");
        Some(Plan { method, in_place, seeds, problem, main, pool, cost })
    }

    fn problem(&self, op: &Contraction, method: &Method, pool: Option<(Window, [Pool; 2])>) -> Problem {
        let (operands, known, dim) = (self.operands, self.known, self.accelerator.hardware.dim);
        let (merged, is_diagonal) = known.map_or((1, false), |known| (known.merged_groups, known.is_diagonal));
        let (channels, bytes) = (op.channels * merged, method.store.readout.element_bytes());
        let filters = if is_diagonal { op.all_filters() } else { op.filters * merged };
        let axes = axes(op, pool);
        let mut input = Strides::dense(channels, op.image, op.all_channels());
        let mut output = Strides::dense(filters * bytes, axes.map(|axis| axis.outputs), op.all_filters() * bytes);
        let (instances, images) =
            if op.batched_weights { (op.batch, 1) } else { (op.all_filters() / filters, op.batch) };
        if op.batched_weights {
            (input.instance, output.instance) = (input.image, output.image);
        }
        let can_overflow = !is_diagonal && known.is_none_or(|known| dim > 32 || known.reach_the_least());
        let has_seeds = operands.has_bias() || !method.shifts.is_empty();
        Problem {
            instances,
            images,
            axes,
            channels,
            filters,
            terms: operands.terms,
            has_constant_terms: operands.zero_of_unchanged_weights().is_some_and(|zero| zero != 0),
            is_diagonal,
            pass_depth: if can_overflow { safe_pass_depth(dim) } else { dim },
            input,
            transposed_input: None,
            pads_with_zero: operands.input_zero == 0,
            output,
            weights: known.map_or_else(|| operands.weight_strides(), |known| known.strides),
            weights_are_known: known.is_some(),
            bias: has_seeds.then_some(Strides { instance: filters * DType::I32.size(), image: 0, pixel: [0, 0] }),
            conversions: [Conversion::NONE; 3],
            scale_stride: if op.batched_weights { 0 } else { filters * DType::F32.size() },
            readout: method.store.readout,
            correction: method.correction,
            is_turned: method.is_turned,
            output_stationary: false,
        }
    }
}

fn axes(op: &Contraction, pool: Option<(Window, [Pool; 2])>) -> [Axis; 2] {
    let (pool_window, pools) = pool.unwrap_or((Window::dense([1, 1]), [Pool::NONE; 2]));
    let outputs = pool_window.positions(op.positions).expect("the verifier checked the window");
    [0, 1].map(|axis| Axis {
        input: op.image[axis],
        taps: op.window.size[axis],
        stride: op.window.stride[axis],
        dilation: op.window.dilation[axis],
        pad: op.window.pad_before[axis],
        sums: op.positions[axis],
        pool: pools[axis],
        outputs: outputs[axis],
    })
}

/// A problem with the same sizes and weights, one term and one store.
fn plain(problem: &Problem, readout: Readout) -> Problem {
    Problem {
        terms: 1,
        has_constant_terms: false,
        readout,
        correction: Correction::None,
        is_turned: false,
        ..problem.clone()
    }
}

/// The product of a matrix's weights and one pixel, which is the sum of `rows` constant ones.
fn seeds_of(problem: &Problem, rows: usize, shares_bias: bool) -> Problem {
    let bytes = problem.filters * DType::I32.size();
    let fixed = Strides { instance: 0, image: 0, pixel: [0, 0] };
    Problem {
        images: 1,
        axes: [Axis::pointwise(1), Axis { input: rows, taps: rows, ..Axis::pointwise(1) }],
        input: Strides { pixel: [0, problem.channels], ..fixed },
        pads_with_zero: true,
        output: Strides { instance: bytes, image: 0, pixel: [bytes; 2] },
        weights: WeightStrides { tap: [0, 0], ..problem.weights },
        bias: Some(Strides { instance: if shares_bias { 0 } else { bytes }, ..fixed }),
        ..plain(problem, Readout::Sums)
    }
}

/// Pools the bytes of `op`, as they pass an identity.
fn pool_after(problem: &Problem, op: &Contraction, pool: (Window, [Pool; 2]), dim: usize) -> Problem {
    let filters = op.all_filters();
    let axes = axes(&Contraction { image: op.positions, window: Window::dense([1, 1]), ..op.clone() }, Some(pool));
    Problem {
        instances: 1,
        images: op.batch,
        axes,
        channels: dim,
        filters,
        is_diagonal: true,
        pass_depth: dim,
        input: Strides::dense(0, op.positions, filters),
        pads_with_zero: true,
        output: Strides::dense(0, axes.map(|axis| axis.outputs), filters),
        weights: WeightStrides::dense(0, 0, 1, dim, filters),
        bias: None,
        ..plain(problem, Readout::Scaled { scale: 1.0, relu: false })
    }
}
