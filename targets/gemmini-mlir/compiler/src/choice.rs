//! Chooses among the strategies for a problem: by their estimates, and for small layers by timing the best few.
//!
//! Both are done once for each shape, however many layers have it.

use crate::problem::{Correction, Problem, Readout};
use crate::strategy::{Loops, Strategy};
use merlin_codegen::ir::Function;
use merlin_gemmini_hardware::Hardware;
use std::cell::RefCell;
use std::collections::HashMap;

/// The cycles that are played to the judge for one shape, which bounds the time that compiling takes.
const JUDGED_CYCLES: u64 = 300_000;
/// An estimate is never off by so much that a strategy with this many times the best one's could win.
const HOPELESS: u64 = 2;
const MOST_JUDGED: usize = 64;
/// A judge errs too, so the lowest estimate gives way only to a gain of one part in this many.
const MARGIN: u64 = 32;

/// Something that knows the hardware's timing better than the search's estimate does.
pub trait Judge {
    /// How long a cold call takes, whose parameters point at separate tensors. `None` if it takes `limit` cycles or
    /// more, or cannot be timed.
    fn cycles(&self, schedule: &Function, limit: u64) -> Option<u64>;
}

pub struct Chooser<'h> {
    hardware: &'h Hardware,
    loops: Loops,
    pub judge: Option<&'h dyn Judge>,
    /// By [`shape_of`] the problem.
    shortlists: RefCell<HashMap<String, Shortlist>>,
}

struct Shortlist {
    /// The lowest estimate comes first.
    strategies: Vec<Strategy>,
    /// The place of the judge's favourite, once it has been asked.
    verdict: Option<usize>,
}

impl<'h> Chooser<'h> {
    pub fn new(hardware: &'h Hardware, loops: Loops) -> Self {
        Self { hardware, loops, judge: None, shortlists: RefCell::default() }
    }

    /// The strategy with the lowest estimate. `None` if no tile fits. `name` is for the log.
    pub fn estimated(&self, name: &str, problem: &Problem) -> Option<Strategy> {
        self.with_shortlist(name, problem, |_| 0)
    }

    /// The same, unless the judge finds another quicker. This one is logged.
    pub fn best(&self, name: &str, problem: &Problem) -> Option<Strategy> {
        let place = |list: &mut Shortlist| *list.verdict.get_or_insert_with(|| self.quickest(&list.strategies));
        self.with_shortlist(name, problem, place).inspect(|strategy| strategy.log(name))
    }

    fn with_shortlist(
        &self,
        name: &str,
        problem: &Problem,
        pick: impl FnOnce(&mut Shortlist) -> usize,
    ) -> Option<Strategy> {
        let mut shortlists = self.shortlists.borrow_mut();
        let list = shortlists.entry(shape_of(problem)).or_insert_with(|| {
            let mut strategies = Strategy::candidates(name, problem, self.hardware, self.loops);
            let least = strategies.first().map_or(0, Strategy::cost);
            strategies.retain(|strategy| strategy.cost() <= HOPELESS * least);
            strategies = strategies.into_iter().flat_map(|it| [Some(it.clone()), it.unpaced()]).flatten().collect();
            strategies.truncate(((JUDGED_CYCLES / least.max(1)) as usize).clamp(1, MOST_JUDGED));
            Shortlist { strategies, verdict: None }
        });
        let place = pick(list);
        Some(list.strategies.get(place)?.with_scales_of(problem))
    }

    fn quickest(&self, strategies: &[Strategy]) -> usize {
        let Some(judge) = self.judge.filter(|_| strategies.len() > 1) else { return 0 };
        let (mut quickest, mut limit) = (0, u64::MAX);
        for (place, strategy) in strategies.iter().enumerate() {
            if let Some(cycles) = judge.cycles(&strategy.rehearsal(self.hardware), limit) {
                (quickest, limit) = (place, if place == 0 { cycles - cycles / MARGIN } else { cycles });
            }
        }
        quickest
    }
}

/// All of a problem but its scales, on which no schedule depends.
fn shape_of(problem: &Problem) -> String {
    let mut shape = problem.clone();
    if let Readout::Scaled { scale, .. } = &mut shape.readout {
        *scale = 1.0;
    }
    if let Correction::Dither { scale: Some(scale) } = &mut shape.correction {
        *scale = 1.0;
    }
    format!("{shape:?}")
}
