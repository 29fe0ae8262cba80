//! Each hazard, and beside it the nearest program that is safe.

use crate::support::*;
use merlin_gemmini_device::Gemmini;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{Command, Coprocessor, CoreAccess, Memory};

// Stand-ins for the CPU's own instructions.
pub const FENCE: Encoded = (200, 0, 0);
const CPU_LOAD: u8 = 201;
const CPU_STORE: u8 = 202;
/// The pc of the configuration that `check` puts before each program.
const SETUP: u64 = 99;

/// An instruction's pc is its index.
fn hazards(setup: &[Encoded], program: &[Encoded]) -> Vec<String> {
    let (mut device, mut memory) = (Gemmini::new(&Hardware::chipyard_default()), Memory::new(0x10000));
    for (&(funct, rs1, rs2), pc) in setup.iter().zip(std::iter::repeat(SETUP)).chain(program.iter().zip(0..)) {
        match funct {
            _ if funct == FENCE.0 => _ = device.fence(&mut memory, None).unwrap(),
            CPU_LOAD | CPU_STORE if !memory.watched.contains(&rs1) => {}
            CPU_LOAD | CPU_STORE => {
                device.core_access(CoreAccess { pc, address: rs1, size: 1, is_store: funct == CPU_STORE })
            }
            _ => _ = device.execute(Command { pc, ..command((funct, rs1, rs2)) }, &mut memory, None),
        }
    }
    device.hazards(|pc| pc)
}

pub fn configured(program: &[Encoded]) -> Vec<String> {
    hazards(&[config_ex(WEIGHT_STATIONARY, 1, 1, 0), config_ld(BLOCKS, 64, 1.0), config_st(0, 64, 1.0)], program)
}

#[track_caller]
pub fn check(program: &[Encoded], expected: &str) {
    assert_eq!(configured(program), [format!("hazard: {expected}")]);
}

#[track_caller]
pub fn check_safe(program: &[Encoded]) {
    assert_eq!(configured(program), [""; 0]);
}

/// Checks a hazard, and that a fence before the instruction at `pc` cures it.
#[track_caller]
pub fn check_race(program: &[Encoded], pc: usize, expected: &str) {
    check(program, &format!("{expected}; put a fence between them"));
    check_safe(&[&program[..pc], &[FENCE], &program[pc..]].concat());
}

pub fn row(address: u64) -> u64 {
    tile(address, 1, 16)
}

/// Multiplies two rows of the scratchpad, as 1x1 by 1x16.
fn product(a: u64, b: u64, result: u64) -> [Encoded; 2] {
    [preload(row(b), row(ACC | result)), compute_preloaded(tile(a, 1, 1), NOWHERE)]
}

fn reload(to: u64) -> Encoded {
    (2, OUTPUT, to)
}

/// Takes the largest of a 2x2 image.
fn config_pool() -> Encoded {
    config_st(2 << 56 | 2 << 48 | 1 << 40 | 1 << 32 | 1 << 24 | 2 << 6 | 2 << 4, 16, 1.0)
}

#[test]
fn overlapping_loads() {
    let race = |memory| format!("the mvin at 0 and the mvin at 1 both write {memory}, and may finish in either order");
    check_race(&[mvin(0, row(ACC | 5)), mvin(64, row(ACC | ADD | 5))], 1, &race("accumulator row 5"));
    check_race(&[(2, 0, row(7)), mvin(0, tile(7, 1, 3)), mvout(row(7))], 1, &race("scratchpad row 7"));
    let [preload, compute] = product(7, 7, 0);
    check_race(&[mvin(0, row(7)), mvin(64, row(7)), preload, compute, mvout(row(ACC))], 1, &race("scratchpad row 7"));
}

#[test]
fn overlapping_loads_that_are_harmless() {
    check_safe(&[mvin(0, row(7)), mvin(64, row(7))]);
    check_safe(&[mvin(0, row(7)), mvin(0, row(7)), mvout(row(7))]);
    check_safe(&[mvin(0, row(7)), mvin(64, row(7)), FENCE, mvin(0, row(7)), mvout(row(7))]);
    check_safe(&[mvin(0, row(ACC)), FENCE, mvin(0, row(ACC | ADD)), mvin(64, row(ACC | ADD)), mvout(row(ACC))]);
    check_safe(&[config_ld(BLOCKS | 2 << 8, 8, 1.0), mvin(0, tile(1, 1, 8)), mvin(8, tile(2, 1, 8)), mvout(row(1))]);
}

#[test]
fn a_command_between_loads_orders_them_only_if_it_waits_for_the_first() {
    let around = |between: &[Encoded]| {
        let first = [mvin(0, tile(0, 2, 16)), mvin(0, row(2))];
        configured(&[&first, between, &[mvin(512, tile(1, 2, 16)), mvout(row(1))]].concat()).len()
    };
    assert_eq!(around(&product(1, 1, 0)), 0);
    assert_eq!(around(&[mvout(row(1))]), 0);
    // The second load waits for the later pass, and so for the earlier one.
    assert_eq!(around(&[product(0, 0, 0), product(2, 2, 0)].concat()), 0);
    assert_eq!(around(&product(0, 0, 0)), 1);
    assert_eq!(around(&product(2, 2, 0)), 1);
}

#[test]
fn the_banks_of_the_accumulator_share_an_adder() {
    const OTHER_BANK: u64 = 512;
    let race = |first, second| {
        format!(
            "the {first} and the {second} may add to different banks of the accumulator at once, and the banks share one adder"
        )
    };
    let ([preload, compute], adding) = (product(0, 0, ADD), mvin(0, row(ACC | ADD | OTHER_BANK)));
    check_race(&[preload, compute, adding], 2, &race("preload at 0", "mvin at 2"));
    check_race(&[adding, preload, compute], 1, &race("mvin at 0", "preload at 1"));
    check_safe(&[preload, compute, mvin(0, row(ACC | ADD | 1)), preload, compute]);
    check_safe(&[preload, compute, mvin(0, row(ACC | OTHER_BANK)), preload, compute]);
    check_safe(&[&product(0, 0, 0)[..], &[adding], &product(0, 0, 0)].concat());
    // A pass that waits for the load orders it with all later ones.
    check_safe(&[&[adding], &product(0, 0, ADD | OTHER_BANK)[..], &[preload, compute]].concat());
}

#[test]
fn a_load_after_a_store() {
    let program = [mvin(0, row(0)), mvout(row(0)), reload(row(0)), mvout(row(0))];
    check_race(&program, 2, "the mvin at 2 may read 0x8000800f before the mvout at 1 has written it");
    // The load reads past what it needs, into the output.
    let greedy = (2, OUTPUT - 8, row(1));
    check_safe(&[mvin(0, row(0)), mvout(row(0)), greedy, (3, OUTPUT + 64, tile(1, 1, 8))]);
}

#[test]
fn a_store_after_a_load() {
    let program = [mvin(0, row(0)), reload(row(1)), mvout(row(0)), (3, OUTPUT + 64, row(1))];
    check_race(&program, 2, "the mvout at 2 may overwrite 0x80008000 before the mvin at 1 has read it");
    check_safe(&program[..3]);
    let [preload, compute] = product(0, 0, 0);
    check_safe(&[reload(row(0)), preload, compute, mvout(row(ACC))]);
    let program = [mvin(0, row(1)), reload(row(0)), preload, compute, mvout(row(1))];
    check_race(&program, 4, "the mvout at 4 may overwrite 0x80008000 before the mvin at 1 has read it");
}

#[test]
fn stores_to_the_same_bytes_stay_in_order() {
    check_safe(&[mvin(0, tile(0, 2, 16)), mvout(row(0)), mvout(tile(1, 1, 15))]);
}

#[test]
fn the_cpu_runs_ahead() {
    let before = |access| [mvin(0, row(0)), mvout(row(0)), access];
    let expected = "the CPU's load at 2 may read 0x8000800f before the mvout at 1 has written it";
    check_race(&before((CPU_LOAD, OUTPUT + 15, 0)), 2, expected);
    let expected = "the mvout at 1 and the CPU's store at 2 may write 0x80008000 in either order";
    check_race(&before((CPU_STORE, OUTPUT, 0)), 2, expected);
    let expected = "the CPU's store at 2 may overwrite 0x80000003 before the mvin at 0 has read it";
    check_race(&before((CPU_STORE, INPUT + 3, 0)), 2, expected);
    check_safe(&before((CPU_LOAD, INPUT, 0)));
    check_safe(&before((CPU_STORE, INPUT + 16, 0)));
    check_safe(&before((CPU_LOAD, OUTPUT - 1, 0)));
}

#[test]
fn rows_never_written() {
    let cure = "load or zero them first";
    let unwritten = |reader, row| format!("the {reader} reads elements of {row} that were never written");
    check(
        &[mvin(0, tile(3, 1, 15)), mvout(row(3))],
        &format!("{}; {cure}", unwritten("mvout at 1", "scratchpad row 3")),
    );
    for (a, b, result, reader, place) in [
        (1, 0, 0, "compute at 2", "scratchpad row 1"),
        (0, 1, 0, "preload at 1", "scratchpad row 1"),
        (0, 0, ADD, "compute at 2", "accumulator row 0"),
    ] {
        let [preload, compute] = product(a, b, result);
        let program = [mvin(0, row(0)), preload, compute, mvout(row(ACC))];
        check(&program, &format!("{}, and the mvout at 3 stores the result; {cure}", unwritten(reader, place)));
        check_safe(&program[..3]);
    }
}

#[test]
fn unwritten_elements_that_reach_no_store() {
    let pass = |stored| {
        let pass = [preload(row(0), tile(ACC, 2, 16)), compute_preloaded(tile(0, 2, 16), NOWHERE)];
        configured(&[mvin(0, tile(0, 1, 8)), pass[0], pass[1], mvout(stored)]).len()
    };
    assert_eq!([tile(ACC, 1, 8), tile(ACC, 1, 9), tile(ACC | 1, 1, 8)].map(pass), [0, 1, 1]);
}

#[test]
fn pooling_is_tracked_within_one_accumulator_bank() {
    let race = |first, second, row| {
        format!(
            "the {first} and the {second} may use {row} in either order, as pooling is tracked only within one bank of the accumulator"
        )
    };
    let program = |first| [config_pool(), mvin(0, tile(first, 3, 16)), mvin(0, row(first + 3)), mvout(row(first))];
    check_race(&program(0), 3, &race("mvin at 2", "mvout at 3", "scratchpad row 3"));
    check_race(&program(ACC | 509), 3, &race("mvin at 2", "mvout at 3", "accumulator row 512"));
    check_safe(&program(ACC | 508));
    let program = [config_pool(), mvin(0, tile(0, 4, 16)), FENCE, mvout(row(0)), mvin(0, row(2))];
    check_race(&program, 4, &race("mvout at 3", "mvin at 4", "scratchpad row 2"));
    let [preload, compute] = product(0, 0, 512);
    let program =
        [config_pool(), mvin(0, row(0)), mvin(0, tile(ACC | 509, 3, 16)), preload, compute, mvout(row(ACC | 509))];
    check_race(&program, 5, &race("compute at 4", "mvout at 5", "accumulator row 512"));
}

#[test]
fn addresses_out_of_range_and_oversized_transfers() {
    check(
        &[mvin(0, tile(16383, 2, 1))],
        "the mvin at 0, set up by the config_ld at 99, leaves its memory: scratchpad row 16384 is out of range; \
         there are 16384 rows; lower its address, size or stride",
    );
    check(
        &[mvout(tile(0, 1, 65))],
        "the mvout at 0, set up by the config_st at 99, is oversized: 65 bytes per row are too many for one \
         instruction; the limit is 64; split it",
    );
}

#[test]
fn missing_configuration() {
    let [preload, compute] = product(0, 0, 0);
    let missing =
        |what| format!("hazard: the {what} before it, and reset leaves that state undefined; issue one first");
    let expected =
        ["mvin2 at 0 has no config_ld for its slot", "compute at 2 has no config_ex", "mvout at 3 has no config_st"];
    let found = hazards(&[config_ld(0, 0, 1.0)], &[(1, INPUT, row(0)), preload, compute, mvout(row(0))]);
    assert_eq!(found, expected.map(missing));
    assert_eq!(configured(&[compute]), [missing("compute at 0 has no preload")]);
    check(
        &[preload, compute, compute],
        "the compute at 2 follows the compute at 1 with no preload of its own; put one between them",
    );
}

#[test]
fn repeats_are_folded_and_the_list_is_bounded() {
    assert!(matches!(&configured(&[mvout(tile(0, 16, 16))])[..], [only] if only.ends_with("first (16 times)")));
    let found = configured(&[mvout(row(0)); 60]);
    assert_eq!((found.len(), found[50].as_str()), (51, "hazard: 10 more, not listed; cure those above"));
}

#[test]
fn the_gaps_of_a_wide_load_count_as_its_span() {
    // Its two blocks go to rows 0 and 300.
    let wide = |offset| mvin(offset, tile(0, 1, 32));
    let around = |at| {
        let first = [config_ld(300 << 16, 64, 1.0), mvin(0, row(at)), FENCE, wide(0)];
        configured(&[&first[..], &product(at, at, 0), &[wide(64), mvout(row(300))]].concat()).len()
    };
    assert_eq!([1, 150, 299, 301].map(around), [0, 0, 0, 1]);
}
