//! Writes a schedule as a software pipeline.
//!
//! While the array works on one step, the next step's operands arrive and the previous tile leaves. The
//! CPU stalls whenever one of Gemmini's three short queues is full, starving the other two, so those
//! transfers are spread evenly among the passes instead of being issued in bursts.
//!
//! The hardware orders instructions that touch the same local rows, except for two loads. Here a pass or a
//! store always comes between two loads of a row whose value matters, and a fence ends each problem.

mod inputs;
mod padded_rows;
mod passes;
mod step;
mod sums;
mod transfers;
mod weights;

pub use padded_rows::PaddedRows;
pub use step::piece;
pub use weights::pack as pack_weights;

use crate::isa::{Instructions, Slot};
use crate::schedule::Schedule;
use merlin_codegen::ir::{Address, Builder, Index};
use step::{Step, Tile};
use transfers::Transfers;

/// Where a problem's tensors are.
pub struct Memory {
    pub input: Address,
    pub weights: Address,
    pub bias: Option<Address>,
    /// One transfer's worth of the value that pads the input; null for zero.
    pub padding: Address,
    pub output: Address,
}

pub fn pipeline(code: &mut Builder, schedule: &Schedule, memory: &Memory) {
    let (tiles, chunks) = (schedule.tiles(), schedule.chunks());
    let steps = tiles * chunks;
    configure(code, schedule);
    let first = Step::at(code, schedule, &0.into());
    operands(code, schedule, memory, &first).issue_all(code);
    sums::seed(code, schedule, memory, &first.tile).issue_all(code);

    code.repeat("step", steps, |code, number| {
        let now = Step::at(code, schedule, &number);
        let (has_next, next) = (number.less(steps - 1), Step::at(code, schedule, &(&number + 1).min(steps - 1)));
        let previous = Tile::at(code, schedule, &(&now.tile.number - 1).max(0));
        let loads = operands(code, schedule, memory, &next).only_if(code, has_next.clone());
        let seeds = sums::seed(code, schedule, memory, &next.tile).only_if(code, has_next.and(next.chunk.equals(0)));
        let previous_is_done = Index::from(0).less(&now.tile.number).and(now.chunk.equals(0));
        let stores = sums::store(code, schedule, memory, &previous).only_if(code, previous_is_done);

        // The next tile's bias overwrites the rows that the previous tile is leaving, so it goes second.
        let turns = passes::turns(code, schedule, &now);
        let share = if chunks == 1 { schedule.storing_share(16) } else { 16 };
        let storing = code.bind("storing", (&turns * share / 16).max(1));
        let seeding_from = if chunks == 1 { &storing - 1 } else { 0.into() };
        let paced = [
            stores.paced(code, 0.into(), storing),
            loads.paced(code, 0.into(), turns.clone()),
            seeds.paced(code, seeding_from, turns),
        ];
        passes::emit(code, schedule, &now, &|code, turn| paced.iter().for_each(|paced| paced.issue_due(code, &turn)));
    });

    let last = Tile::at(code, schedule, &(tiles - 1).into());
    sums::store(code, schedule, memory, &last).issue_all(code);
    code.fence();
}

fn configure(code: &mut Builder, schedule: &Schedule) {
    let problem = &schedule.problem;
    code.configure_weight_stationary();
    code.configure_load(Slot::Input, problem.input.pixel[1] * problem.axes[1].stride, schedule.input_block_rows());
    code.configure_load(Slot::Weights, weights::row_stride(schedule), schedule.dim);
    code.configure_load(Slot::Broadcast, 0, schedule.input_block_rows());
    code.configure_store(sums::narrowing(schedule), None);
}

/// The loads of whichever of a step's operands are not resident already.
fn operands<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, step: &'a Step) -> Transfers<'a> {
    let inputs = inputs::load(code, schedule, memory, step).only_if(code, step.input.is_new.clone());
    let weights = weights::load(code, schedule, memory, step).only_if(code, step.weights.is_new.clone());
    inputs.followed_by(weights)
}
