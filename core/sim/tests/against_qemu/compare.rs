//! Runs steps on both simulators from one ELF, and finds where their states part.

use crate::steps::{Generator, Step};
use crate::tools::{Folder, run};
use merlin_sim::{Machine, NoCoprocessor};
use std::fmt::Write;
use std::ops::ControlFlow;
use std::process::Command;

/// Steps between fresh registers and memory. A disagreement spoils only the rest of its sequence.
const SEQUENCE: usize = 8;

/// What a snapshot holds before the vector registers and the memory.
const SCALARS: [(&str, &str); 8] = [
    ("vl", "csrr t0, vl"),
    ("vtype", "csrr t0, vtype"),
    ("vstart", "csrr t0, vstart"),
    ("vxsat", "csrr t0, vxsat"),
    ("fflags", "csrr t0, fflags"),
    ("the rounding modes", "csrr t0, vxrm; csrr t1, frm; slli t0, t0, 8; or t0, t0, t1"),
    ("a0", "mv t0, a0"),
    ("fa0", "fmv.x.d t0, fa0"),
];

/// An account of the first step that differs in each sequence.
pub fn disagreements(generator: &mut Generator, steps: &[Step]) -> Vec<String> {
    let (vlen, size) = (generator.vlen, 8 * SCALARS.len() + 2 * generator.window() as usize);
    let folder = Folder::new();
    let (source, data) = program(generator, steps, size);
    folder.write("data.bin", data);
    let elf = folder.link(&source, crate::LINKING);

    let cpu = format!("rv64,v=true,vext_spec=v1.0,vlen={vlen},rvv_ta_all_1s=true,rvv_ma_all_1s=true");
    let theirs = run(Command::new("qemu-riscv64").args(["-cpu", &cpu]).arg(&elf));
    assert_eq!(theirs.len(), size * steps.len());

    let mut machine = Machine::load(&std::fs::read(elf).unwrap()).unwrap();
    machine.add_vector_unit(vlen).unwrap();
    if let Err(error) = machine.run(&mut NoCoprocessor, &mut std::io::sink(), |_, _| ControlFlow::Continue(())) {
        let step = error.to_string().split_once("(step").and_then(|(_, rest)| rest.split('+').next()?.parse().ok());
        panic!("{error}\n{}", step.map(|number: usize| describe(&steps[number], vlen)).unwrap_or_default());
    }
    let ours = machine.memory().read(machine.address_of("snapshots").unwrap(), theirs.len()).unwrap();

    let snapshots: Vec<_> = steps.iter().zip(ours.chunks(size).zip(theirs.chunks(size))).collect();
    let first = snapshots.chunks(SEQUENCE).filter_map(|sequence| sequence.iter().find(|(_, (a, b))| a != b));
    first.map(|(step, (ours, theirs))| describe(step, vlen) + &difference(ours, theirs, vlen)).collect()
}

fn describe(step: &Step, vlen: u32) -> String {
    format!("`{}` at VLEN {vlen}, after `{}`", step.instruction, step.setup)
}

fn difference(ours: &[u8], theirs: &[u8], vlen: u32) -> String {
    let at = ours.iter().zip(theirs).position(|(a, b)| a != b).unwrap() / 8 * 8;
    let bytes = vlen as usize / 8;
    let place = match at.checked_sub(8 * SCALARS.len()) {
        None => SCALARS[at / 8].0.into(),
        Some(at) if at < 32 * bytes => format!("v{} from byte {}", at / bytes, at % bytes),
        Some(at) => format!("memory from byte {}", at - 32 * bytes),
    };
    let word = |snapshot: &[u8]| u64::from_le_bytes(snapshot[at..at + 8].try_into().unwrap());
    format!(": {place} is {:#018x}, and QEMU has {:#018x}", word(ours), word(theirs))
}

/// The assembly and its data. `s0` is the window, `s1` the next snapshot, `s2` the next data, and `s3` is zero on ours.
fn program(generator: &mut Generator, steps: &[Step], size: usize) -> (String, Vec<u8>) {
    let (bytes, window, total) = (generator.vlen / 8, generator.window(), size * steps.len());
    // Linux gives a process a stack and its units. Ours starts with neither.
    let mut source = String::from(
        ".globl _start
         _start: mv s3, sp; bnez s3, 1f; li t0, 0x6600; csrs mstatus, t0
         1: la s0, window; la s1, snapshots; la s2, data; li a0, 0; fmv.d.x fa0, zero; csrwi fcsr, 0\n",
    );
    let mut data = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        writeln!(source, "step{number}:").unwrap();
        if number % SEQUENCE == 0 {
            data.extend((0..window / 4).flat_map(|_| generator.random.u64(..).to_le_bytes()));
            source += "call refresh\n";
        }
        for (register, contents) in &step.fills {
            writeln!(source, "vl1re64.v v{register}, (s2); addi s2, s2, {bytes}").unwrap();
            data.extend(contents);
        }
        let Step { setup, instruction, .. } = step;
        match &step.stand_in {
            None => writeln!(source, "{setup}; {instruction}; call snapshot"),
            Some(other) => writeln!(source, "{setup}; bnez s3, 1f; {instruction}; j 2f; 1: {other}; 2: call snapshot"),
        }
        .unwrap();
    }
    let each_group = |access: &str, pointer: &str| {
        let next = format!("addi {pointer}, {pointer}, {}\n", 8 * bytes);
        [0, 8, 16, 24].map(|first| format!("{access} v{first}, ({pointer}); {next}")).concat()
    };
    let copy = |from: &str, to: &str| {
        format!(
            "li t1, {window}; 1: ld t0, ({from}); sd t0, ({to}); addi {from}, {from}, 8; addi {to}, {to}, 8
                 addi t1, t1, -8; bnez t1, 1b"
        )
    };
    let scalars = SCALARS.map(|(_, read)| format!("{read}; sd t0, (s1); addi s1, s1, 8\n")).concat();
    source += &format!(
        "bnez s3, 1f; li t0, 1; sd t0, tohost, t1; j .
         1: li a0, 1; la a1, snapshots; li a2, {total}; li a7, 64; ecall; li a0, 0; li a7, 93; ecall
         refresh: {} mv t2, s0; {}; li a0, 0; fmv.d.x fa0, zero; csrwi fcsr, 0; csrwi vcsr, 0; ret
         snapshot: {scalars} {} mv t2, s0; {}; ret
         .data; .balign 4096; tohost: .dword 0; data: .incbin \"data.bin\"
         .bss; .balign 4096; window: .zero {window}; snapshots: .zero {total}\n",
        each_group("vl8re64.v", "s2"),
        copy("s2", "t2"),
        each_group("vs8r.v", "s1"),
        copy("t2", "s1"),
    );
    (source, data)
}
