//! Writes a schedule as a software pipeline.
//!
//! While the array works on one step, the next step's operands arrive and the previous tile leaves. The
//! CPU stalls whenever one of Gemmini's three short queues is full, starving the other two, so those
//! transfers are spread evenly among the passes instead of being issued in bursts.
//!
//! The hardware orders instructions that touch the same local rows, except for two loads. Here a pass or a
//! store always comes between two loads of a row whose value matters, and each problem is a task of its own.

mod bundle;
mod corrections;
mod inputs;
mod loops;
mod odd;
mod padded_rows;
mod passes;
mod step;
mod sums;
mod transfers;
mod turn_back;
mod turned;
mod unpaced;
mod weights;

pub use loops::loops;
pub use odd::Odd;
pub use padded_rows::PaddedRows;
pub use step::piece;
pub use turn_back::turn_back;
pub use unpaced::unpaced;
pub use weights::{constant_term_bytes, pack as pack_weights, packed_bytes};

use crate::isa::{Conversion, Feeding, Instructions, Slot};
use crate::problem::Correction;
use crate::schedule::Schedule;
use merlin_codegen::ir::{Address, Base, Builder, Index};
use step::{Step, Tile};
use transfers::{Paced, Transfers};

/// Where a problem's tensors are.
pub struct Memory {
    pub input: Address,
    pub weights: Address,
    pub bias: Option<Address>,
    /// One transfer's worth of the value that pads the input; null for zero.
    pub padding: Address,
    /// One f32 for each filter, if stores scale them differently.
    pub scales: Option<Address>,
    /// The same for the first store of a dither.
    pub fine_scales: Option<Address>,
    /// One row of a very low sum, if the pool's padding has to lose.
    pub least: Option<Address>,
    /// [`constant_term_bytes`] for each constant term of the weights.
    pub constant_terms: Option<Address>,
    /// For a correction: a row of what is added between the two stores, or one for each fine scale, and where the other store goes.
    pub correction: Option<[Address; 2]>,
    pub odd: Option<Odd>,
    pub output: Address,
}

impl Memory {
    pub fn new(input: Address, weights: Address, output: Address) -> Self {
        let (bias, scales, fine_scales, least, constant_terms, correction, odd) = Default::default();
        let padding = Address::of(Base::Null);
        Self { input, weights, bias, padding, scales, fine_scales, least, constant_terms, correction, odd, output }
    }
}

/// Loads of weights that run ahead of their use. The load queue holds eight.
const WEIGHTS_AHEAD: usize = 6;

pub fn pipeline(code: &mut Builder, schedule: &Schedule, memory: &Memory) {
    configure(code, schedule);
    let first = Step::at(code, schedule, &0.into());
    inputs::load(code, schedule, memory, &first).issue_all(code);
    sums::seed(code, schedule, memory, &first.tile).issue_all(code);
    // No earlier step hides the first one's weights, so they arrive just ahead of the passes that use them.
    let (weights, issued) = (weights::load(code, schedule, memory, &first), code.counter("issued"));
    let fit_the_queue = weights.most() <= WEIGHTS_AHEAD + 2;
    code.when(fit_the_queue.into(), |code| weights.issue_all(code));
    steps(code, schedule, memory, &|code, pass| {
        let needed = weights::loads_for(schedule, &(pass + 1));
        code.when((!fit_the_queue).into(), |code| weights.issue_up_to(code, issued, needed + WEIGHTS_AHEAD));
    });
    let last = Tile::at(code, schedule, &(schedule.tiles() - 1).into());
    corrections::leave(code, schedule, memory, &last).issue_all(code);
}

fn steps(code: &mut Builder, schedule: &Schedule, memory: &Memory, before_pass: &dyn Fn(&mut Builder, &Index)) {
    let (steps, cycles) = (schedule.tiles() * schedule.chunks(), schedule.transfer_cycles());
    code.repeat("step", steps, |code, number| {
        let now = Step::at(code, schedule, &number);
        let (has_next, next) = (number.less(steps - 1), Step::at(code, schedule, &(&number + 1).min(steps - 1)));
        let previous = Tile::at(code, schedule, &(&now.tile.number - 1).max(0));
        let inputs = inputs::load(code, schedule, memory, &next).only_if(code, has_next.and(&next.input.is_new));
        let weights = weights::load(code, schedule, memory, &next).only_if(code, has_next.and(&next.weights.is_new));
        let following = (schedule.chunks() > 1)
            .then(|| Tile::at(code, schedule, &(&now.tile.number + 1).min(schedule.tiles() - 1)));
        let seeds = sums::seed(code, schedule, memory, following.as_ref().unwrap_or(&next.tile));
        let stores =
            corrections::leave(code, schedule, memory, &previous).only_if(code, Index::from(0).less(&now.tile.number));
        let (chunks, has_following) = (schedule.chunks(), now.tile.number.less(schedule.tiles() - 1));

        let turns = passes::turns(code, schedule, &now);
        let operands = Paced::new(code, &turns, [(inputs, cycles.input), (weights, cycles.weights)]);
        // The next tile's bias overwrites the rows that the previous tile is leaving, so it goes second.
        let sums = if schedule.interleaves() {
            let seeds = seeds.only_if(code, has_following);
            let all = stores.trailed_by(code, seeds).share(code, &now.chunk, chunks);
            [(all, cycles.store + cycles.bias), (Transfers::none(), 0)]
        } else {
            let seeds = seeds.only_if(code, has_following.and(now.chunk.equals(chunks - 1)));
            [(stores.share(code, &now.chunk, chunks), cycles.store / chunks), (seeds, cycles.bias)]
        };
        let sums = Paced::new(code, &turns, sums);
        let take_turn = |code: &mut Builder| [&operands, &sums].iter().for_each(|paced| paced.take_turn(code));
        passes::emit(code, schedule, &now, before_pass, &take_turn);
    });
}

fn configure(code: &mut Builder, schedule: &Schedule) {
    let problem = &schedule.problem;
    let [input, weights, bias] = problem.conversions;
    let sums_stride = if problem.is_turned { schedule.sums.pieces(schedule.dim) } else { 1 };
    // A dither shares the slot of the weights, on which widening has no effect.
    let weights = Conversion { widens: matches!(problem.correction, Correction::Dither { .. }), ..weights };
    code.configure_array(Feeding { sums_stride, ..problem.feeding() });
    code.configure_converting_load(Slot::Input, problem.input_row(), schedule.input_block_stride(), input);
    code.configure_converting_load(Slot::Weights, weights::row_stride(schedule), schedule.dim, weights);
    // Padding shares the bias's slot. Where the bias has a stride, the padding is zeros, which need none.
    code.configure_converting_load(Slot::Broadcast, problem.bias_row(), schedule.broadcast_block_stride(), bias);
    sums::configure(code, problem);
}
