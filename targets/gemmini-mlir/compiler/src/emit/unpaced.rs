//! Writes a schedule as a pipeline whose transfers come in bursts, between the steps.
//!
//! Each kind of work is then written once, and nothing is counted out. That suits a small layer: its bursts fit
//! Gemmini's queues, and fetching cold code is much of its time.

use super::step::Step;
use super::{Memory, configure, corrections, inputs, passes, sums, weights};
use crate::schedule::Schedule;
use merlin_codegen::ir::{Builder, Index};

/// Each round loads one step, and then computes the one before it.
pub fn unpaced(code: &mut Builder, schedule: &Schedule, memory: &Memory) {
    configure(code, schedule);
    let steps = schedule.tiles() * schedule.chunks();
    code.repeat_rolled("round", steps + 1, |code, round| {
        code.when(round.less(steps), |code| {
            let number = code.bind_within("step", round.clone(), steps);
            let next = Step::at(code, schedule, &number);
            code.when(next.input.is_new.clone(), |code| inputs::load(code, schedule, memory, &next).issue_all(code));
            code.when(next.weights.is_new.clone(), |code| weights::load(code, schedule, memory, &next).issue_all(code));
            code.when(next.chunk.equals(0), |code| sums::seed(code, schedule, memory, &next.tile).issue_all(code));
        });
        code.when(Index::from(0).less(&round), |code| {
            let number = code.bind_within("step", &round - 1, steps);
            let now = Step::at(code, schedule, &number);
            passes::emit(code, schedule, &now, &|_, _| {}, &|_| {});
            code.when(now.chunk.equals(schedule.chunks() - 1), |code| {
                corrections::leave(code, schedule, memory, &now.tile).issue_all(code);
            });
        });
    });
}
