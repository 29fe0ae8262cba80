//! Small programs that each meet one hazard or fault, beside those that just avoid it.

use merlin_radiance_device::{Cluster, Fault, Hazard, Image, Outcome};
use merlin_radiance_hardware::array::{self, command, skip};
use merlin_radiance_hardware::opcode::*;
use merlin_radiance_hardware::{Instruction, RESET, csr, funct};

type Code = Vec<Instruction>;

/// Registers that hold the lane's number and the core's.
const LANE: u8 = 1;
const CORE: u8 = 2;
const SCRATCH: u8 = 3;
const DATA: u32 = 0x2000_0000;
const WORD: u8 = 2;

fn set(register: u8, value: u32) -> Instruction {
    Instruction::add_immediate(register, 0, value)
}

fn simt(which: u8, registers: [u8; 2]) -> Instruction {
    Instruction::reading(SIMT, which, registers, 0)
}

fn lanes(mask: u32) -> Code {
    vec![set(SCRATCH, mask), simt(funct::MASK, [SCRATCH, 0])]
}

fn load(base: u8, offset: u32) -> Instruction {
    Instruction::with_immediate(LOAD, WORD, [SCRATCH, base], offset)
}

fn store(base: u8, offset: u32) -> Instruction {
    Instruction::reading(STORE, WORD, [base, SCRATCH], offset)
}

fn fence(which: u8) -> Instruction {
    Instruction::reading(FENCE, which, [0, 0], 0)
}

fn barrier(warps: u32) -> Code {
    vec![set(SCRATCH, warps), Instruction::reading(BARRIER, 1, [0, SCRATCH], 0)]
}

fn unless_zero(register: u8, instructions: i32) -> Instruction {
    Instruction::reading(BRANCH, 1, [register, 0], (8 * instructions) as u32)
}

fn on_first_core(code: &[Instruction]) -> Code {
    [&[unless_zero(CORE, code.len() as i32 + 1)], code].concat()
}

/// So many warps of each core run the parts in turn.
fn run(warps: u32, parts: &[&[Instruction]]) -> Result<Outcome, Fault> {
    let start = [
        set(1, warps),
        set(2, RESET + 24),
        simt(funct::SPAWN, [1, 2]),
        Instruction::read_csr(LANE, csr::LANE),
        Instruction::read_csr(CORE, csr::CORE),
    ];
    let code = [&start[..], &parts.concat(), &[simt(funct::MASK, [0, 0])]].concat();
    Cluster::new(Image::of_code(&code)).run(&mut ()).map_err(|fault| fault.what)
}

#[track_caller]
fn check(warps: u32, parts: &[&[Instruction]], expected: &[Hazard]) {
    assert_eq!(Vec::from_iter(run(warps, parts).unwrap().hazards.iter().map(|it| it.what)), expected);
}

#[test]
fn lanes_may_disagree_on_a_branch_only_after_a_split() {
    let odd = Instruction::with_immediate(IMMEDIATE, 7, [LANE, LANE], 1);
    assert_eq!(run(1, &[&[odd, unless_zero(LANE, 1)]]).unwrap_err(), Fault::Divergence);
    let outcome = run(1, &[&[odd, simt(funct::SPLIT, [LANE, 0]), unless_zero(LANE, 1), simt(funct::JOIN, [0, 0])]]);
    // On each core: the start, the end, and both sides of the branch.
    assert_eq!(outcome.unwrap().counts.instructions, 2 * (5 + 2 + 2 * 2 + 1));
    assert_eq!(run(1, &[&[simt(funct::JOIN, [0, 0])]]).unwrap_err(), Fault::Nesting);
    assert_eq!(run(1, &[&barrier(3)]).unwrap_err(), Fault::Deadlock);
}

#[test]
fn eight_warps_have_31_registers_each() {
    let writing = |count: u8| run(8, &[&Vec::from_iter((1..=count).map(|register| set(register, 0)))]).err();
    assert_eq!([31, 32].map(writing), [None, Some(Fault::Registers)]);
}

#[test]
fn a_loop_of_three_instructions_takes_13_cycles_a_turn() {
    let turn = [Instruction::add_immediate(SCRATCH, SCRATCH, u32::MAX), set(4, 0), unless_zero(SCRATCH, -2)];
    let [short, long] = [10, 110]
        .map(|turns| run(1, &[&on_first_core(&[&[set(SCRATCH, turns)], &turn[..]].concat())]).unwrap().counts.cycles);
    assert_eq!(long - short, 1300);
}

#[test]
fn a_line_passes_between_cores_only_with_a_fence_on_both_sides() {
    let (read, write, flush) =
        (&[load(0, DATA)][..], &on_first_core(&[store(0, DATA + 4)])[..], fence(funct::FENCE_GLOBAL));
    let (meet, first_flushes) = (&barrier(2)[..], &on_first_core(&[flush])[..]);
    check(1, &[read, meet, write, &[flush], meet, read], &[]);
    check(1, &[read, meet, write, first_flushes, meet, read], &[Hazard::Incoherent]);
    check(1, &[write, meet, read, meet, &[flush]], &[Hazard::Incoherent]);
    check(1, &[write], &[Hazard::Undrained]);
    check(2, &[&[flush]], &[Hazard::RivalFences]);
}

#[test]
fn a_barrier_alone_orders_no_shared_store() {
    let (write, read) = (&on_first_core(&[store(0, 0).in_shared()])[..], &[load(0, 0).in_shared()][..]);
    check(1, &[write, &[fence(funct::FENCE_SHARED)], &barrier(2), read], &[]);
    check(1, &[write, &barrier(2), read], &[Hazard::SharedRace]);
}

#[test]
fn lanes_share_no_global_word_and_only_two_warps_stream() {
    let bytes = on_first_core(&[Instruction { funct3: 0, ..store(LANE, DATA) }, fence(funct::FENCE_GLOBAL)]);
    check(1, &[&lanes(0x1111), &bytes], &[]);
    check(1, &[&lanes(0x0003), &bytes], &[Hazard::MergedStores]);
    let stream =
        [Instruction::read_csr(4, csr::THREAD), Instruction::with_immediate(IMMEDIATE, 1, [4, 4], 6), load(4, DATA)];
    check(2, &[&stream], &[]);
    check(3, &[&stream], &[Hazard::Streaming]);
}

#[test]
fn f32_is_narrowed_only_while_the_float_unit_is_idle() {
    let float = |funct7, registers| Instruction { opcode: FLOAT, ..Instruction::register(0, funct7, registers) };
    let add = float(0, [4, 0, 0]);
    check(1, &[&[add, float(0x22, [5, 4, 0])]], &[]);
    check(1, &[&[add, float(0x22, [5, 0, 0])]], &[Hazard::Narrowing]);
}

fn issue(which: u32, operands: [u32; 4]) -> Code {
    let words = operands.into_iter().zip((array::OPERANDS..).step_by(4)).chain([(array::issue(which), array::COMMAND)]);
    words.flat_map(|(value, address)| [set(SCRATCH, value), store(0, address).in_shared()]).collect()
}

fn poll(register: u32) -> Code {
    vec![load(0, register).in_shared(), unless_zero(SCRATCH, -1)]
}

#[test]
fn the_array_is_driven_in_one_order() {
    let scales = |offsets: [u32; 2]| offsets.map(|offset| store(0, array::SCALES[0] + offset).in_shared());
    let choose = |depth: u32| issue(command::SCALES, [0, 1 << 1 | 1 << 10 | depth << 19, 0, 0]);
    let (written, fenced, wait) =
        (scales([0, 4]), [fence(funct::FENCE_SHARED)], [poll(array::LOOPS_RUNNING), poll(array::BUSY)].concat());
    // The operands are in the first bank, and the result in the second.
    let start = [
        issue(command::BOUNDS, [0, 0, 1 << 16 | 1, 2]),
        issue(command::SCRATCHPAD, [0, 0, 64, 0]),
        issue(command::LOOP, [0, 0, skip::ON_CHIP | skip::A | skip::B | skip::BIAS, 2048]),
    ]
    .concat();
    let (result, ready) = ([load(0, 0x8000).in_shared()], [&written[..], &fenced, &choose(2), &wait].concat());
    let driving = |parts: &[&[Instruction]], expected: &[Hazard]| {
        check(1, &[&lanes(1), &on_first_core(&parts.concat())], expected)
    };

    driving(&[&ready, &start, &scales([0x800, 0x804]), &[load(0, 0x1_0000).in_shared()], &wait, &result], &[]);
    driving(&[&ready, &start, &poll(array::BUSY), &result], &[Hazard::Unfinished]);
    driving(&[&ready, &start, &poll(array::LOOPS_RUNNING), &result], &[Hazard::Unfinished]);
    driving(&[&ready, &start, &[load(0, 0x7000).in_shared()]], &[Hazard::BankClash]);
    driving(&[&ready, &start, &written], &[Hazard::ScalesInUse]);
    driving(&[&ready, &start, &choose(2)], &[Hazard::ScaleBounds]);
    driving(&[&choose(4), &wait, &start], &[Hazard::ScaleBounds]);
    driving(&[&choose(2), &start], &[Hazard::ScaleBounds]);
    driving(&[&ready, &written, &start], &[Hazard::ScaleWrite]);
    driving(&[&scales([4, 0])], &[Hazard::ScaleWrite]);
    driving(&[&lanes(3), &written], &[Hazard::ScaleWrite]);
    driving(&[&[load(0, array::SCALES[1]).in_shared()]], &[Hazard::ScaleRead]);
}
