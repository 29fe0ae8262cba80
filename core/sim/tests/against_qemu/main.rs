//! Compares the vector unit with QEMU's on seeded random sequences of legal instructions.

mod compare;
mod forms;
mod qemu_faults;
mod registers;
mod steps;
#[path = "../tools/mod.rs"]
mod tools;
mod values;

use fastrand::Rng;
use forms::Data;
use registers::Vtype;
use std::collections::BTreeSet;
use steps::{Generator, Step};

const VLENS: [u32; 3] = [128, 256, 1024];
/// The address suits both Linux and bare metal.
const LINKING: &str = "-march=rv64gcv -Wl,--image-base=0x80000000";

/// Steps in one program, which bounds the memory that snapshots take.
const BATCH: usize = 4000;

/// Each instruction at each SEW and LMUL that it has, and those on f32 four times more, in random order.
fn deck(generator: &mut Generator) -> Vec<Step> {
    let mut steps = Vec::new();
    for (form, vtype) in forms::all().iter().flat_map(|form| Vtype::all().map(move |vtype| (form, vtype))) {
        let Some(groups) = registers::groups(form, vtype) else { continue };
        steps.push(generator.step(form, vtype, false));
        if groups.iter().any(|group| group.data == Data::Floats && group.ty.sew == 32) {
            steps.extend((0..4).map(|_| generator.step(form, vtype, true)));
        }
    }
    for name in forms::CONFIGURING.repeat(4) {
        steps.extend(Vtype::all().map(|vtype| generator.configuration(name, vtype)));
    }
    steps.iter_mut().for_each(qemu_faults::avoid);
    generator.random.shuffle(&mut steps);
    steps
}

fn check(vlen: u32, seed: u64) {
    let mut generator = Generator { vlen, random: Rng::with_seed(seed << 16 | u64::from(vlen)) };
    let steps = deck(&mut generator);
    let found: Vec<_> = steps.chunks(BATCH).flat_map(|batch| compare::disagreements(&mut generator, batch)).collect();
    assert!(
        found.is_empty(),
        "with seed {seed}, {} of {} steps differ:\n{}",
        found.len(),
        steps.len(),
        found.join("\n")
    );
}

#[test]
fn every_instruction_agrees_at_every_type() {
    VLENS.into_iter().for_each(|vlen| check(vlen, 0));
}

#[test]
#[ignore = "takes minutes"]
fn sweep_of_seeds_agrees() {
    for seed in 1..=20 {
        VLENS.into_iter().for_each(|vlen| check(vlen, seed));
    }
}

/// LLVM's disassembler, given every vector encoding, knows the same mnemonics as the deck holds.
#[test]
fn the_deck_has_every_instruction() {
    let mut source = String::from(".globl _start\n_start:\n");
    // Bits 31 to 25, 14 to 12, and whichever register field extends the opcode; the other is 0 or 8. vd is 16.
    for (high, funct3, field) in (0..1 << 15).map(|bits: u32| (bits >> 8, bits >> 5 & 7, bits & 31)) {
        for (opcode, vs2, vs1) in [(0x57, 0, field), (0x57, 8, field), (0x07, field, 8), (0x27, field, 8)] {
            source +=
                &format!(".insn 4, {:#x}\n", high << 25 | vs2 << 20 | vs1 << 15 | funct3 << 12 | 16 << 7 | opcode);
        }
    }
    let folder = tools::Folder::new();
    let flags = ["-d", "-M", "no-aliases", "--no-show-raw-insn", "--no-leading-addr"];
    let listing = tools::run(tools::llvm("llvm-objdump").args(flags).arg(folder.link(&source, LINKING)));
    let listing = String::from_utf8(listing).unwrap();
    let known: BTreeSet<_> = listing.lines().filter_map(mnemonic).filter(|word| word.starts_with('v')).collect();

    let steps = deck(&mut Generator { vlen: 128, random: Rng::with_seed(0) });
    let dealt: BTreeSet<_> = steps.iter().filter_map(|step| mnemonic(&step.instruction)).collect();
    assert_eq!(known.symmetric_difference(&dealt).collect::<Vec<_>>(), Vec::<&&str>::new());
    assert_eq!(dealt.len(), 627);
}

fn mnemonic(line: &str) -> Option<&str> {
    line.split_whitespace().next()
}

/// One simulator runs a near miss of an instruction: the difference is found, and blamed on that instruction alone.
#[test]
fn planted_faults_are_found() {
    for (name, wrong, place) in [
        ("vssra.vv", "vsra.vv @", ": v"),
        ("vsadd.vv", "csrr t0, vxsat; vsadd.vv @; csrw vxsat, t0", ": vxsat"),
        ("vmflt.vv", "frflags t0; vmflt.vv @; fsflags t0", ": fflags"),
        ("vfmacc.vf", "fsrmi t0, 0; vfmacc.vf @; fsrm t0", ": "),
        ("vsse16.v", "neg a3, zero; vsse16.v @", ": memory"),
        ("vcpop.m", "vfirst.m @", ": a0"),
    ] {
        let mut generator = Generator { vlen: 128, random: Rng::with_seed(1) };
        let mut steps = deck(&mut generator);
        steps.retain(|step| [Some(name), Some("vxor.vv")].contains(&mnemonic(&step.instruction)));
        for step in &mut steps {
            step.stand_in = step.instruction.strip_prefix(name).map(|operands| wrong.replace('@', operands));
        }
        let found = compare::disagreements(&mut generator, &steps);
        let blames = |account: &String| account.starts_with(&format!("`{name} ")) && account.contains(place);
        assert!(!found.is_empty() && found.iter().all(blames), "{wrong}: {found:#?}");
    }
}
