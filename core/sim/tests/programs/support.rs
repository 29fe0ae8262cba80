//! Assembles and runs test programs.

use merlin_sim::{Error, Exit, Machine, NoCoprocessor};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::Command;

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
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("test.s"), source).unwrap();
    std::fs::write(folder.path().join("test.ld"), LAYOUT).unwrap();
    let flags =
        "--target=riscv64-unknown-elf -march=rv64gc -mno-relax -nostdlib -fuse-ld=lld -T test.ld test.s -o test.elf";
    let llvm = std::env::var_os("MERLIN_LLVM_BIN").map(PathBuf::from).unwrap_or_default();
    let clang = |name| Command::new(llvm.join(name)).args(flags.split(' ')).current_dir(&folder).output();
    let output = clang("clang-22").or_else(|_| clang("clang")).expect("clang and lld, on PATH or in MERLIN_LLVM_BIN");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("test.elf")).unwrap()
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
