//! A judge's choice among the search's best few.

use crate::cramped;
use crate::zero_points::{every_method, shapes};
use merlin_buffer::op::Stage;
use merlin_buffer::{DType, Verified};
use merlin_codegen::ir::Function;
use merlin_codegen::{Kernel, LayerError};
use merlin_gemmini::Chip;
use merlin_gemmini_compiler::{Accelerator, Claims, Judge, Loops};
use merlin_gemmini_hardware::Hardware;
use merlin_gemmini_judge::Rehearsal;
use merlin_testbed::Board;
use merlin_testbed::cases::{Case, Check, Program, Subject};
use std::cell::{Cell, RefCell};

struct Judged<'a>(&'a Hardware, Option<&'a dyn Judge>);

impl std::fmt::Debug for Judged<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Subject for Judged<'_> {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        let accelerator = Accelerator::new(self.0, Claims::ALL, Loops::default());
        self.1.into_iter().fold(accelerator, Accelerator::judged_by).compile(program)
    }

    fn board(&self) -> impl Board {
        Chip(self.0, None)
    }
}

/// Picks any candidate, having checked that the real judge can time it.
struct Whim<'a> {
    real: Rehearsal<'a>,
    random: RefCell<fastrand::Rng>,
    asked: Cell<usize>,
}

impl<'a> Whim<'a> {
    fn on(hardware: &'a Hardware, seed: u64) -> Self {
        Self { real: Rehearsal::on(hardware), random: fastrand::Rng::with_seed(seed).into(), asked: 0.into() }
    }
}

impl Judge for Whim<'_> {
    fn cycles(&self, schedule: &Function, limit: u64) -> Option<u64> {
        assert!(self.real.cycles(schedule, u64::MAX).is_some());
        self.asked.set(self.asked.get() + 1);
        Some(self.random.borrow_mut().u64(..1000)).filter(|&cycles| cycles < limit)
    }
}

fn program(seed: u64, cases: &[Case]) -> Program {
    let mut program = Program::new(seed);
    cases.iter().for_each(|case| case.add_to(&mut program));
    program
}

fn scaled([rows, channels, filters]: [usize; 3], scale: f32) -> Case {
    let stages = vec![Stage::Scale(vec![scale])];
    Case { stages, result: DType::I8, known_weights: true, ..Case::product(rows, channels, filters) }
}

fn check_any_choice(hardware: &Hardware, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut cases: Vec<_> = (0..8).map(|_| Case::random(&mut random)).collect();
    cases.extend(every_method(&random.choice(shapes()).unwrap(), &[]));
    program(seed, &cases).check(&Judged(hardware, Some(&Whim::on(hardware, seed))));
}

#[test]
fn any_candidate_is_right() {
    check_any_choice(&Hardware::chipyard_default(), 0);
    check_any_choice(&cramped(8), 1);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_candidates() {
    for hardware in [4, 16].map(cramped).into_iter().chain([Hardware::chipyard_default()]) {
        (10..20).for_each(|seed| check_any_choice(&hardware, seed));
    }
}

#[test]
fn timing_beats_the_estimate_where_code_is_most_of_the_time() {
    let hardware = Hardware::chipyard_default();
    let program = program(0, &[scaled([100, 30, 70], 0.001)]);
    let [estimated, timed] =
        [None, Some(&Rehearsal::on(&hardware) as &dyn Judge)].map(|judge| program.cycles(&Judged(&hardware, judge))[0]);
    assert!(timed < estimated * 4 / 5, "{timed} against {estimated}");
}

#[test]
fn layers_of_one_shape_are_judged_once_and_keep_their_scales() {
    let hardware = Hardware::chipyard_default();
    let asked = |cases: &[Case]| {
        let whim = Whim::on(&hardware, 0);
        program(0, cases).check(&Judged(&hardware, Some(&whim)));
        whim.asked.get()
    };
    let (first, again, other) = (scaled([40, 30, 70], 0.001), scaled([40, 30, 70], 0.003), scaled([41, 30, 70], 0.001));
    let once = asked(std::slice::from_ref(&first));
    assert!(once > 1 && asked(&[first.clone(), again]) == once && asked(&[first, other]) > once);
}
