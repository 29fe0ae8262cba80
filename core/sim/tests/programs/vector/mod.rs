//! The vector unit, on values worked out from the specification.

mod control;
mod faults;
mod float;
mod integer;
mod kernels;
mod matrix;
mod memory;
mod permute;

use merlin_sim::{Error, Machine, NoCoprocessor};
use std::ops::ControlFlow;

/// `put v1, byte, 1, 2` fills a register with those elements and then zeros, whatever `vtype` is.
const PRELUDE: &str = r"
    .option arch, +v
    .macro put register, directive, elements:vararg
        .data; .balign 8; 9: .\directive \elements; .zero 128
        .text; la t6, 9b; vl1re8.v \register, (t6)
    .endm
    li t0, 0x600; csrs mstatus, t0
";

/// Bytes that are kept of each case: `v8` to `v15` at the largest VLEN, and the flags.
const RECORD: usize = 1024 + 8;

/// The bits of `fflags`, and `vxsat` above them.
const NX: u8 = 1;
const UF: u8 = 2;
const OF: u8 = 4;
const DZ: u8 = 8;
const NV: u8 = 16;
const SAT: u8 = 32;

fn run(vlen: u32, body: &str) -> Result<Machine, Error> {
    let mut machine = crate::support::load(&format!("{PRELUDE}{body}"));
    machine.add_vector_unit(vlen)?;
    machine.run(&mut NoCoprocessor, &mut std::io::sink(), |_, _| ControlFlow::Break(()))?;
    Ok(machine)
}

/// The bytes from `v8` on and the flags that each piece of code leaves. Each starts with the rounding modes and flags
/// at zero, every byte of `v8` to `v15` at 7, `s0` at scratch memory, and then `setup`.
fn outcomes(vlen: u32, setup: &str, cases: &[&str]) -> Vec<(Vec<u8>, u8)> {
    let mut body = String::from("la s1, results\n");
    for code in cases {
        body += &format!(
            "csrwi fcsr, 0; csrwi vcsr, 0; la s0, scratch; vsetvli t0, zero, e8, m8, ta, ma; vmv.v.i v8, 7
             {setup}
             {code}
             vs8r.v v8, (s1); frflags t0; csrr t1, vxsat; slli t1, t1, 5; or t0, t0, t1; sb t0, 1024(s1)
             addi s1, s1, {RECORD}\n"
        );
    }
    let size = RECORD * cases.len();
    let machine = run(vlen, &format!("{body} .bss; .balign 8; results: .zero {size}")).unwrap();
    let results = machine.memory().read(machine.address_of("results").unwrap(), size).unwrap();
    results.chunks(RECORD).map(|record| (record[..1024].to_vec(), record[1024])).collect()
}

/// Checks the first elements of `v8`, which have `bits` bits, and the flags, at a VLEN of 128.
#[track_caller]
fn check(bits: usize, setup: &str, cases: &[(&str, &[i64], u8)]) {
    let codes: Vec<_> = cases.iter().map(|case| case.0).collect();
    for ((code, elements, flags), (bytes, actual_flags)) in cases.iter().zip(outcomes(128, setup, &codes)) {
        let expected: Vec<_> = elements.iter().flat_map(|element| element.to_le_bytes()[..bits / 8].to_vec()).collect();
        let actual = &bytes[..expected.len()];
        assert!(actual == expected, "`{code}` gave {actual:02x?}, not {expected:02x?}");
        assert_eq!(actual_flags, *flags, "the flags of `{code}`");
    }
}
