//! Assembles and runs test programs.

use crate::tools::Folder;
use merlin_sim::{Error, Exit, Machine, NoCoprocessor};
use std::ops::ControlFlow;

const LAYOUT: &str =
    "SECTIONS { . = 0x80000000; .text : { *(.text) } .data : { *(.data) } .bss : { *(.bss) } _end = .; }";

/// `body` follows the label `main`, with both units on, and runs on into `exit`, which exits with `a0`.
pub fn assemble(body: &str) -> Vec<u8> {
    let source = format!(
        ".globl _start
         _start: li t0, 0xa000; csrs mstatus, t0; la sp, _end + 0x100000; andi sp, sp, -16
         main: {body}
         .text
         exit: slli a0, a0, 1; ori a0, a0, 1; sd a0, tohost, t0; j .
         .data; .balign 8
         tohost: .dword 0
         fromhost: .dword 0
         scratch: .zero 512\n"
    );
    let folder = Folder::new();
    folder.write("test.ld", LAYOUT);
    std::fs::read(folder.link(&source, "-march=rv64gc -T test.ld")).unwrap()
}

pub fn load(body: &str) -> Machine {
    Machine::load(&assemble(body)).unwrap()
}

/// Returns the outcome and the console's text. A runaway program is stopped.
pub fn run(body: &str) -> (Result<Exit, Error>, String) {
    let mut console = Vec::new();
    let outcome = load(body).run(&mut NoCoprocessor, &mut console, |_, _| ControlFlow::Break(()));
    (outcome, String::from_utf8(console).unwrap())
}

/// Checks what each piece of code leaves in `a0`. All run in one program, with `s0` at scratch memory.
#[track_caller]
pub fn check(cases: &[(impl AsRef<str>, i64)]) {
    let mut body = String::from("la s1, results\n");
    for (code, _) in cases {
        body += &format!("la s0, scratch; {}\nsd a0, (s1); addi s1, s1, 8\n", code.as_ref());
    }
    let mut machine = load(&format!("{body} li a0, 0; .bss; .balign 8; results: .zero {}", 8 * cases.len()));
    machine.run(&mut NoCoprocessor, &mut std::io::sink(), |_, _| ControlFlow::Break(())).unwrap();
    let results = machine.memory().read(machine.address_of("results").unwrap(), 8 * cases.len()).unwrap();
    for ((code, expected), actual) in cases.iter().zip(results.as_chunks().0) {
        let actual = i64::from_le_bytes(*actual);
        assert_eq!(actual, *expected, "`{}` gave {actual:#x}, not {expected:#x}", code.as_ref());
    }
}
