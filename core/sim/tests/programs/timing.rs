//! The timing model. The cycles in the tables are those of the same programs on Rocket's RTL.

use crate::support::load;
use merlin_sim::{Clock, Command, Coprocessor, Exit, MEMORY_BASE, Memory, MemorySystem, Refusal, Response, Timing};
use std::ops::ControlFlow;

/// Accepts each command after `rs2` cycles, having written the line at `rs1` if there is one.
#[derive(Default)]
struct Writer {
    idle: u64,
    caught_up: usize,
}

impl Coprocessor for Writer {
    fn execute(&mut self, command: Command, _: &mut Memory, clock: Option<Clock<'_>>) -> Result<Response, Refusal> {
        let Clock { now, system } = clock.unwrap();
        self.idle = if command.rs1 == 0 { now } else { system.write(command.rs1, 64, now) };
        Ok(Response { accepted: now + command.rs2, ..Response::default() })
    }

    fn fence(&mut self, _: &mut Memory, _: Option<Clock<'_>>) -> Result<u64, Refusal> {
        Ok(self.idle)
    }

    fn catch_up(&mut self, _: Clock<'_>) {
        self.caught_up += 1;
    }
}

/// Exits with the cycles from one `rdcycle` to the next, around the twentieth run of `code`.
fn run(code: &str, timing: Timing, writer: &mut Writer) -> Exit {
    let mut machine = load(&format!(
        "la s0, scratch; li s1, 20; li t0, 1234567; li t1, 89; neg t2, t1
         fcvt.s.w ft0, t0; fcvt.s.w ft1, t1; fcvt.d.w ft2, t0; fcvt.d.w ft3, t1
         .balign 64; 1: rdcycle s2; {code}; rdcycle a0; addi s1, s1, -1; bnez s1, 1b; sub a0, a0, s2"
    ));
    machine.set_timing(timing);
    machine.run(writer, &mut std::io::sink(), |_, _| ControlFlow::Break(())).unwrap()
}

fn cycles(code: &str) -> u64 {
    run(code, Timing::default(), &mut Writer::default()).code
}

#[track_caller]
fn check(cases: &[(&str, u64)]) {
    let wrong: Vec<_> = cases.iter().map(|&(code, rtl)| (code, rtl, cycles(code))).filter(|c| c.1 != c.2).collect();
    assert_eq!(wrong, []);
}

#[test]
fn results_take_their_units_latency() {
    check(&[
        ("", 1),
        ("add a1, t0, t1; add a1, a1, a1", 3),
        ("ld a1, (s0); add a1, a1, a1", 4),
        ("lbu a1, (s0); add a1, a1, a1", 5),
        ("flw fa0, (s0); fsw fa0, 8(s0)", 6),
        ("fadd.s fa0, ft0, ft1; fadd.s fa0, fa0, fa0", 6),
        ("fadd.d fa0, ft2, ft3; fadd.d fa0, fa0, fa0", 9),
        ("fcvt.w.s a1, ft0; add a1, a1, a1", 5),
    ]);
}

#[test]
fn iterative_units_depend_on_their_operands() {
    check(&[
        ("mul a1, t0, t1; mv a2, a1", 8),
        ("mul a1, t1, t0; mv a2, a1", 6),
        ("mul a1, t2, t0; mv a2, a1", 12),
        ("mulw a1, t2, t0; mv a2, a1", 8),
        ("mulh a1, t1, t1; mv a2, a1", 12),
        ("div a1, t0, t1; mv a2, a1", 21),
        ("div a1, t1, t0; mv a2, a1", 57),
        ("div a1, t0, t2; mv a2, a1", 23),
        ("remu a1, t0, zero; mv a2, a1", 69),
        ("mul a1, t1, t1; li a3, 1; li a3, 2; li a3, 3; mv a2, a1", 9),
        ("fdiv.s fa0, ft0, ft1; fmv.x.w a1, fa0", 31),
        ("fdiv.s fa0, ft1, ft0; fmv.x.w a1, fa0", 30),
        ("fdiv.d fa0, ft2, ft3; fmv.x.w a1, fa0", 60),
        ("fsqrt.s fa0, ft0; fmv.x.w a1, fa0", 30),
        ("fsqrt.d fa0, ft2; fmv.x.w a1, fa0", 59),
    ]);
}

#[test]
fn a_clash_replays() {
    check(&[
        ("sd t0, (s0); ld a1, (s0)", 8),
        ("sd t0, (s0); ld a1, 8(s0)", 3),
        ("sd t0, (s0); nop; nop; ld a1, (s0)", 5),
        ("sd t0, (s0); nop; ld a2, 8(s0); ld a1, (s0)", 10),
        ("fadd.s fa0, ft0, ft1; fcvt.s.w fa1, t0", 8),
        ("fdiv.s fa0, ft0, ft1; flw fa1, (s0)", 28),
        ("fsflags zero", 6),
    ]);
}

#[test]
fn branches_cost_only_when_they_surprise() {
    check(&[
        ("j 2f; nop; nop; 2:", 3),
        ("j 2f; .balign 4; nop; 2:", 3),
        ("jal 2f; j 3f; .balign 4; 2: ret; nop; 3:", 4),
        ("bnez t0, 2f; nop; nop; 2:", 2),
        ("li a1, 1; beq s1, a1, 2f; nop; nop; 2:", 7),
    ]);
}

#[test]
fn misses_block() {
    check(&[
        ("addi s0, s0, 64; ld a1, (s0)", 52),
        ("addi s0, s0, 64; sd t0, (s0)", 52),
        ("addi s0, s0, 64; ld a1, (s0); sd t0, (s0); sd t0, 8(s0)", 60),
        ("fence.i", 18),
        ("li a1, 1; bne s1, a1, 3f; j 2f; .balign 128; 2: nop; 3:", 9),
    ]);
}

#[test]
fn each_miss_in_the_l2_pays_the_memory_latency_and_lets_the_coprocessor_catch_up() {
    let miss = "addi s0, s0, 64; ld a1, (s0)";
    let (mut hitting, mut missing) = (Writer::default(), Writer::default());
    let slow = run(miss, Timing { memory_latency: 100 }, &mut missing);
    assert_eq!(slow.code, cycles(miss) + 70);
    assert!(slow.cycles.unwrap() > 20 * slow.code);
    run("addi s0, s0, 0; ld a1, (s0)", Timing::default(), &mut hitting);
    assert_eq!(missing.caught_up, hitting.caught_up + 20);
}

#[test]
fn the_core_stalls_only_when_two_commands_wait() {
    let command = ".insn r 0x0b, 1, 0, x0, x0, t1";
    let queued = |count| cycles(&format!("fence; rdcycle s2; .rept {count}; {command}; .endr"));
    assert_eq!((queued(2), queued(3) > 89), (3, true));
    let drained = |count| cycles(&format!(".rept {count}; {command}; .endr; fence"));
    assert_eq!(drained(3) - drained(2), 90);
}

#[test]
fn a_line_that_the_coprocessor_writes_leaves_the_l1() {
    let reload =
        |written| cycles(&format!("addi a1, s0, {written}; .insn r 0x0b, 2, 0, x0, a1, x0; fence; ld a1, (s0)"));
    // The write waits for a probe, and the load for the L2.
    assert_eq!(reload(0), reload(64) + 6 + 12);
}

#[test]
fn dram_is_as_fast_as_its_bus_and_whole_lines_are_written_without_it() {
    let mut system = MemorySystem::new(Timing::default());
    let line = |index: u64| MEMORY_BASE + 64 * index;
    let cold: Vec<_> = (0..16).map(|index| system.read(line(index), 64, index)).collect();
    assert_eq!(cold, (0..16).map(|index| 49 + 8 * index).collect::<Vec<_>>());
    assert_eq!(system.read(line(15), 16, 1000), 1009);
    assert_eq!(system.write(line(20), 64, 2000), 2013);
    assert_eq!(system.traffic().read, 16 * 64);
    // More lines than one set has ways.
    for index in 1..=9 {
        system.write(line(20 + 1024 * index), 64, 3000 * index);
    }
    assert!(system.traffic().written >= 2 * 64);
}

#[test]
fn a_stream_slows_down_once_it_must_evict() {
    let mut system = MemorySystem::new(Timing::default());
    let mut in_flight = [0; 16];
    let mut tenths_per_line = |lines: std::ops::Range<u64>| {
        let start = in_flight[15];
        for line in lines.clone() {
            in_flight.rotate_left(1);
            in_flight[15] = system.read(MEMORY_BASE + 64 * line, 64, in_flight[15]);
        }
        10 * (in_flight[15] - start) / (lines.end - lines.start)
    };
    assert_eq!(tenths_per_line(0..1024), 80);
    tenths_per_line(1024..8192);
    // RTL takes 10.1 cycles a line here.
    assert!((97..=105).contains(&tenths_per_line(8192..12288)));
}
