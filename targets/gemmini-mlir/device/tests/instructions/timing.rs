//! The mechanisms of the timing model, one at a time. `tests/cycles.rs` compares the whole with RTL.

use crate::support::*;
use merlin_gemmini_device::{Gemmini, Timing, Unit};
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{Clock, Coprocessor, Memory, MemorySystem};
use proptest::prelude::*;

const WEIGHTS: u64 = 2 * 4096;
const ACC_BANK: u64 = 512;

struct Bench {
    device: Gemmini,
    memory: Memory,
    system: MemorySystem,
    now: u64,
}

impl Bench {
    fn new(dim: usize, timing: Timing) -> Self {
        let device = Gemmini::new(&Hardware { dim, ..Hardware::chipyard_default() }).with_timing(timing);
        let system = MemorySystem::new(merlin_sim::Timing::default());
        let mut bench = Self { device, memory: Memory::new(0x10000), system, now: 0 };
        bench.run(&[config_ex(WEIGHT_STATIONARY, 1, 1, 0), config_ld(16 << 16, 64, 1.0), config_st(0, 64, 1.0)]);
        bench
    }

    /// The cycles from offering the first command, at one a cycle, until the device is idle.
    fn run(&mut self, program: &[Encoded]) -> u64 {
        let start = self.now;
        for &encoded in program {
            let clock = Clock { now: self.now, system: &mut self.system };
            let response = self.device.execute(command(encoded), &mut self.memory, Some(clock)).unwrap();
            self.now = self.now.max(response.accepted) + 1;
        }
        let clock = Clock { now: self.now, system: &mut self.system };
        self.now = self.now.max(self.device.fence(&mut self.memory, Some(clock)).unwrap());
        self.now - start
    }
}

/// The cycles of `program` with its data in the L2.
fn warm(dim: usize, program: &[Encoded]) -> u64 {
    let mut bench = Bench::new(dim, Timing::On);
    bench.run(program);
    bench.run(program)
}

/// Checks the cycles that each further repetition of `body` costs, to within 3%.
#[track_caller]
fn check_rate(dim: usize, body: &[Encoded], expected: f64) {
    let rate = (warm(dim, &body.repeat(80)) - warm(dim, &body.repeat(40))) as f64 / 40.0;
    assert!((rate / expected - 1.0).abs() <= 0.03, "{rate} cycles each, expected {expected}");
}

fn multiply(dim: u64, rows: u64, weights: u64, result: u64) -> [Encoded; 2] {
    let compute = if weights == NOWHERE { compute_accumulated } else { compute_preloaded };
    [preload(tile(weights, dim, dim), tile(result, rows, dim)), compute(tile(0, rows, dim), NOWHERE)]
}

#[test]
fn the_array_takes_a_row_a_cycle_at_any_size() {
    for dim in [16, 32] {
        check_rate(dim as usize, &multiply(dim, dim, WEIGHTS, ACC), dim as f64);
        check_rate(dim as usize, &multiply(dim, 4, WEIGHTS, ACC), dim as f64);
    }
    check_rate(8, &multiply(8, 8, WEIGHTS, ACC), 8.0);
}

#[test]
fn operands_in_one_bank_take_turns() {
    check_rate(16, &multiply(16, 16, 16, ACC), 32.0);
}

#[test]
fn short_passes_wait_for_results_to_leave_the_array() {
    check_rate(16, &multiply(16, 4, NOWHERE, ACC), 7.5);
}

#[test]
fn a_configuration_drains_the_array() {
    let [first, second] = multiply(16, 16, WEIGHTS, ACC);
    check_rate(16, &[config_ex(WEIGHT_STATIONARY, 1, 1, 0), first, second], 73.0);
}

#[test]
fn loads_take_a_cycle_a_beat_unless_scaled() {
    check_rate(16, &[mvin(0, tile(0, 16, 64))], 64.0);
    check_rate(16, &[mvin(5, tile(0, 16, 64))], 96.0);
    check_rate(16, &[config_ld(16 << 16, 64, 0.5), mvin(0, tile(0, 16, 64))], 256.0);
}

#[test]
fn stores_go_at_the_pace_of_the_scaler_or_the_writer() {
    check_rate(16, &[mvout(tile(ACC, 16, 16))], 25.6);
    check_rate(16, &[mvout(tile(ACC, 16, 64))], 112.0);
    check_rate(16, &[mvout(tile(ACC | FULL, 16, 16))], 64.0);
}

#[test]
fn units_overlap_unless_their_rows_do() {
    let with_load = |row| warm(16, &[&[mvin(0, tile(row, 16, 64))][..], &multiply(16, 16, WEIGHTS, ACC)].concat());
    let (load, product) = (warm(16, &[mvin(0, tile(0, 16, 64))]), warm(16, &multiply(16, 16, WEIGHTS, ACC)));
    assert!(with_load(4096) <= load.max(product) + 1);
    assert!(with_load(0) >= load + product - 24);
}

#[test]
fn loads_take_their_bank_from_the_array() {
    let body = |row| [&[mvin(0, tile(row, 16, 16))][..], &multiply(16, 16, WEIGHTS, ACC).repeat(2)].concat();
    check_rate(16, &body(4096), 32.0);
    check_rate(16, &body(256), 48.0);
}

#[test]
fn accumulating_keeps_stores_out_of_its_bank() {
    let time = |row| {
        let products = multiply(16, 16, WEIGHTS, ACC | ADD).repeat(6);
        warm(16, &[&products[..], &[mvout(tile(ACC | row, 16, 64)); 2]].concat())
    };
    assert!(time(256) >= time(ACC_BANK) + 64);
}

#[test]
fn a_preload_with_no_compute_does_not_hang() {
    let program = [&[preload(tile(WEIGHTS, 16, 16), tile(ACC, 16, 16))][..], &[mvout(tile(ACC, 16, 16)); 20]].concat();
    assert!(Bench::new(16, Timing::On).run(&program) >= 20 * 16);
}

#[test]
fn with_timing_off_commands_take_no_time() {
    let mut bench = Bench::new(16, Timing::Off);
    assert_eq!(bench.run(&[mvin(0, tile(0, 16, 64)); 40]), 40);
    assert_eq!(bench.device.counters().busy_cycles(Unit::Load), 0);
}

fn action(dim: u64) -> impl Strategy<Value = Vec<Encoded>> {
    (0..7, 0..200u64, 1..=dim, 1..=dim.min(16), any::<bool>()).prop_map(move |(kind, row, rows, cols, flag)| {
        let either = if flag { ACC | row } else { row };
        match kind {
            0 => vec![mvin(row, tile(either, rows, cols))],
            1 => vec![(2, 0, tile(either, rows, cols))],
            2 => vec![mvout(tile(either, rows, cols))],
            3 => vec![config_ld(16 << 16, if flag { row } else { 0 }, 0.5)],
            4 => vec![config_ex(if flag { WEIGHT_STATIONARY } else { 0 }, 1, 1, 0), config_st(0, row, 1.0)],
            _ => multiply(dim, rows, if flag { row } else { NOWHERE }, ACC | ADD | row).to_vec(),
        }
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn spans_are_in_order_and_add_up(
        (dim, actions) in prop::sample::select(&[4, 8, 16, 32][..])
            .prop_flat_map(|dim| (Just(dim), prop::collection::vec(action(dim), 1..80)))
    ) {
        let (program, mut bench) = (actions.concat(), Bench::new(dim as usize, Timing::Traced));
        prop_assert_eq!(bench.run(&program), Bench::new(dim as usize, Timing::On).run(&program));
        for (unit, funct) in [(Unit::Load, 2), (Unit::Execute, 6), (Unit::Store, 3)] {
            let spans: Vec<_> = bench.device.timeline().iter().filter(|span| span.unit == unit).collect();
            prop_assert!(spans.windows(2).all(|pair| pair[0].end <= pair[1].start));
            prop_assert!(spans.iter().all(|span| span.start < span.end && span.end <= bench.now));
            let busy: u64 = spans.iter().map(|span| span.end - span.start).sum();
            prop_assert_eq!(busy, bench.device.counters().busy_cycles(unit));
            prop_assert_eq!(busy > 0, program.iter().any(|command| command.0 == funct));
        }
    }
}
