//! A core and a coprocessor on one memory system, for each core and each memory system.

use crate::support::load;
use merlin_sim::{Clock, Command, Coprocessor, Core, LINE_BYTES, Memory, MemorySystem, Refusal, Response, Timing};
use std::ops::{ControlFlow, Range};

type NewSystem = fn(Timing) -> MemorySystem;

const VECTOR: Core = Core::X60 { datapath_bits: 128 };
/// Each memory system, and the cycles that its DRAM takes to deliver a line.
const SYSTEMS: [(NewSystem, u64); 2] = [(MemorySystem::new, 8), (MemorySystem::streaming, 16)];

/// Moves the `rs2` lines at `rs1` with eight requests in flight, writing if `funct` is 1. Like a real device model,
/// it lags behind the core, and it takes a command only when it has asked for all of the last.
#[derive(Default)]
struct Dma {
    lines: Range<u64>,
    writes: bool,
    in_flight: [u64; 8],
    next: u64,
}

impl Dma {
    fn run_until(&mut self, limit: u64, system: &mut MemorySystem) {
        while self.next < limit
            && let Some(line) = self.lines.next()
        {
            let request = if self.writes { MemorySystem::write } else { MemorySystem::read };
            self.in_flight.rotate_left(1);
            self.in_flight[7] = request(system, line * LINE_BYTES, LINE_BYTES, self.next);
            self.next = self.in_flight[0].max(self.next + 1);
        }
    }
}

impl Coprocessor for Dma {
    fn execute(&mut self, command: Command, _: &mut Memory, clock: Option<Clock<'_>>) -> Result<Response, Refusal> {
        let Clock { now, system } = clock.unwrap();
        self.run_until(u64::MAX, system);
        let first = command.rs1 / LINE_BYTES;
        (self.lines, self.writes, self.next) = (first..first + command.rs2, command.funct == 1, self.next.max(now));
        Ok(Response { accepted: self.next, ..Response::default() })
    }

    fn fence(&mut self, _: &mut Memory, clock: Option<Clock<'_>>) -> Result<u64, Refusal> {
        self.run_until(u64::MAX, clock.unwrap().system);
        Ok(self.in_flight.into_iter().fold(0, u64::max))
    }

    fn catch_up(&mut self, clock: Clock<'_>) {
        self.run_until(clock.now, clock.system);
    }
}

/// The cycles that `code` takes after `setup`, with `s0` and `s1` at cold memory.
fn cycles(core: Core, system: NewSystem, setup: &str, code: &str) -> u64 {
    let mut machine = load(&format!(
        ".option arch, +v; li t0, 0x600; csrs mstatus, t0; vsetvli t0, zero, e8, m2, ta, ma; la s0, first; la s1, second
         {setup}; fence; .balign 64; rdcycle s2; {code}; rdcycle a0; sub a0, a0, s2
         .bss; .balign 8192; first: .zero 0x28000; second: .zero 0x28000"
    ));
    machine.add_vector_unit(256).unwrap();
    machine.start_timing(core, system(Timing::default()));
    machine.run(&mut Dma::default(), &mut std::io::sink(), |_, _| ControlFlow::Continue(())).unwrap().code
}

fn dma_reads(lines: u64) -> String {
    format!("li a1, {lines}; .insn r 0x0b, 3, 0, x0, s1, a1")
}

fn dma_writes(lines: u64) -> String {
    format!("li a1, {lines}; .insn r 0x0b, 3, 1, x0, s1, a1")
}

/// Runs `step` with `a2` at each of the `lines` from the register `base`.
fn each_line(base: &str, lines: u64, step: &str) -> String {
    format!("mv a2, {base}; li a3, {lines}; 1: {step}; addi a2, a2, 64; addi a3, a3, -1; bnez a3, 1b")
}

#[test]
fn vector_loads_and_a_coprocessor_share_the_bandwidth_of_dram() {
    let (dma, loads) = (dma_reads(2000), each_line("s0", 2000, "vle8.v v2, (a2)"));
    for (system, line_cycles) in SYSTEMS {
        let time = |code: &str| cycles(VECTOR, system, "", code);
        let (dma_alone, loads_alone, one_stream) = (time(&format!("{dma}; fence")), time(&loads), 2000 * line_cycles);
        for alone in [dma_alone, loads_alone] {
            assert!((one_stream..one_stream * 5 / 4).contains(&alone), "{alone}");
        }
        let both = time(&format!("{dma}; {loads}; fence"));
        assert!((2 * one_stream..one_stream * 5 / 2).contains(&both), "{both}");
        // The two take turns, so the core is slowed even if it never waits for the coprocessor.
        assert!(time(&format!("{dma}; {loads}")) > loads_alone * 5 / 4);
    }
}

#[test]
fn vector_arithmetic_hides_behind_a_coprocessor() {
    let (dma, work) = (dma_reads(2000), each_line("s0", 2000, "vadd.vv v2, v2, v2"));
    for (system, _) in SYSTEMS {
        let time = |code: &str| cycles(VECTOR, system, "", code);
        let alone = time(&format!("{dma}; fence"));
        assert!(time(&work) > alone / 5);
        assert!(time(&format!("{dma}; {work}; fence")).abs_diff(alone) < 100);
    }
}

#[test]
fn each_core_shares_lines_with_a_coprocessor_on_each_system() {
    let (loads, stores) = (each_line("s1", 16, "ld t0, (a2); add t0, t0, t0"), each_line("s1", 16, "sd t0, (a2)"));
    for (core, (system, _)) in [Core::Rocket, VECTOR].into_iter().flat_map(|core| SYSTEMS.map(|it| (core, it))) {
        let loads_after = |setup: &str| cycles(core, system, setup, &loads);
        let [cold, in_l2, in_l1] = ["", &dma_reads(16), &loads].map(loads_after);
        assert!(cold > in_l2 && in_l2 > in_l1, "{core:?}: {cold}, {in_l2}, {in_l1}");
        assert!(loads_after(&format!("{loads}; {}", dma_reads(16))) < in_l2, "{core:?}");
        assert!(loads_after(&format!("{loads}; {}", dma_writes(16))) > in_l1 + 16, "{core:?}");

        // Lines that the coprocessor has read are dirty again after a store, and must be fetched from the L1.
        let dma_after = |last: &str| {
            let setup = format!("{stores}; {}; fence; {last}", dma_reads(16));
            cycles(core, system, &setup, &format!("{}; fence", dma_reads(16)))
        };
        assert!(dma_after(&stores) > dma_after(&loads) + 16, "{core:?}");
    }
}

#[test]
fn rocket_waits_while_a_coprocessor_takes_its_dirty_lines() {
    let (stores, load) = (each_line("s1", 8, "sd t0, (a2)"), "ld t0, (s0)");
    let loads = format!("li a3, 100; 2: {load}; addi a3, a3, -1; bnez a3, 2b");
    let beside_writes = |setup: &str| {
        cycles(Core::Rocket, MemorySystem::new, &format!("{setup}; {load}"), &format!("{}; {loads}", dma_writes(8)))
    };
    assert!(beside_writes(&stores) > beside_writes("") + 40);
}

/// The cycles of the answers to reads of these addresses, posted one a cycle once the lines are in the L2.
fn posted(bytes: u64, offsets: &[u64]) -> Vec<u64> {
    let mut system = MemorySystem::new(Timing::default());
    let addresses = || offsets.iter().map(|offset| merlin_sim::MEMORY_BASE + offset);
    addresses().for_each(|address| _ = system.read(address, bytes, 0));
    addresses().zip(0..).for_each(|(address, ticket)| system.post_read(address, bytes, 1000 + ticket as u64, ticket));
    let mut answers: Vec<_> = std::iter::from_fn(|| system.next_answer()).collect();
    answers.sort_by_key(|answer| answer.ticket);
    answers.iter().map(|answer| answer.cycle).collect()
}

#[test]
fn requests_to_one_line_let_later_ones_to_other_lines_pass() {
    assert!(posted(LINE_BYTES, &[0, 64, 128, 192]).is_sorted());
    let answers = posted(LINE_BYTES, &[0, 0, 0, 64]);
    assert!(answers[..3].is_sorted() && answers[3] < answers[2], "{answers:?}");
}

#[test]
fn a_vector_core_stalls_only_when_two_commands_wait() {
    let queued = |count| cycles(VECTOR, MemorySystem::new, "", &format!(".rept {count}; {}; .endr", dma_reads(1000)));
    // The coprocessor takes the first at once.
    assert!(queued(3) < 100 && queued(4) > 7000);
}
