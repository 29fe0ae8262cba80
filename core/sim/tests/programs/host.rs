//! Printing and exiting through HTIF, and the memory that a program finds.

use crate::support::run;

#[track_caller]
fn check(code: &str, exit_code: u64, console: &str) {
    let (outcome, text) = run(code);
    assert_eq!((outcome.unwrap().code, text.as_str()), (exit_code, console));
}

/// Makes a system call on `text`, waits for the answer and leaves the result in `a0`.
fn system_call(number: u64, argument: u64) -> String {
    format!(
        r#"la t1, block; sd t1, tohost, t0; 1: ld t1, fromhost; beqz t1, 1b; ld a0, block
           .data; .balign 8; block: .dword {number}, {argument}, text, 5; text: .ascii "hello, world""#
    )
}

#[test]
fn the_system_call_proxy() {
    check(&system_call(64, 1), 5, "hello");
    check(&system_call(64, 7), -9i64 as u64, "");
    check(&system_call(93, 42), 42, "");
}

#[test]
fn the_character_device() {
    let put = |byte| format!("li t1, (0x0101 << 48) | {byte}; sd t1, tohost, t0; 1: ld t1, tohost; bnez t1, 1b;");
    check(&(put(b'o') + &put(b'k')), 0, "ok");
}

#[test]
fn exit_codes() {
    check("li a0, -1", u64::MAX, "");
    check("li t1, 7; sw t1, tohost, t0; ebreak", 3, "");
}

#[test]
fn zeroed_memory_follows_the_program() {
    check("la t0, _end + (200 << 20); andi t0, t0, -8; ld a0, (t0); addi a0, a0, 1; sd a0, (t0); ld a0, (t0)", 1, "");
}
