//! The matrix units, on values worked out from their descriptions.

use super::PRELUDE;
use merlin_sim::{Error, MatrixUnit, NoCoprocessor};
use std::ops::ControlFlow;

/// Runs some code, with byte `n` of `v1` and `v2` at `n - 3`, and of `v3` at `5 - 2n`. Returns `v8` to `v15` as i32.
fn run(unit: Option<MatrixUnit>, vlen: u32, code: &str) -> Result<Vec<i32>, Error> {
    let mut machine = crate::support::load(&format!(
        "{PRELUDE} .option arch, +xsmtvdot
         vsetvli t0, zero, e8, m8, ta, ma; vmv.v.i v8, 0; vid.v v16; vadd.vi v16, v16, -3; vmv1r.v v1, v16
         vmv1r.v v2, v16; vmv2r.v v4, v16; vsetvli t0, zero, e8, m1, ta, ma; vid.v v3; vadd.vv v3, v3, v3; vrsub.vi v3, v3, 5
         {code}; la t0, results; vs8r.v v8, (t0); li a0, 0; .bss; .balign 8; results: .zero 1024"
    ));
    machine.add_vector_unit_with(vlen, unit)?;
    machine.run(&mut NoCoprocessor, &mut std::io::sink(), |_, _| ControlFlow::Break(()))?;
    let bytes = machine.memory().read(machine.address_of("results").unwrap(), vlen as usize).unwrap();
    Ok(bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word)).collect())
}

fn a(n: usize) -> i8 {
    n as i8 - 3
}

fn b(n: usize) -> i8 {
    5 - 2 * n as i8
}

/// LLVM's assembler encodes these, so the test also checks the encodings.
#[test]
fn vmadot_adds_the_products_of_rows_and_columns() {
    for (suffix, signs) in [("", [true; 2]), ("u", [false; 2]), ("su", [true, false]), ("us", [false, true])] {
        for slide in 0..4 {
            let name = if slide == 0 { "smt.vmadot".into() } else { format!("smt.vmadot{slide}") };
            let sums = run(Some(MatrixUnit::Ime), 256, &format!("{name}{suffix} v8, v4, v3; ").repeat(2)).unwrap();
            let number = |byte: i8, is_signed| if is_signed { i32::from(byte) } else { i32::from(byte as u8) };
            let product =
                |i: usize, j: usize, k| number(a(8 * (i + slide) + k), signs[0]) * number(b(8 * j + k), signs[1]);
            let expected: Vec<i32> =
                (0..16).map(|at| 2 * (0..8).map(|k| product(at / 4, at % 4, k)).sum::<i32>()).collect();
            assert_eq!(sums[..16], expected, "{name}{suffix}");
        }
    }
}

#[test]
fn an_outer_product_adds_to_what_was_written() {
    let opu = |code: &str| run(Some(MatrixUnit::Opu), 128, code).unwrap();
    let (bytes, words) = ("vsetvli t0, zero, e8, m1, ta, ma", "vsetvli t0, zero, e32, m4, ta, ma");
    let product =
        format!("{bytes}; .insn r 0x57, 2, 0x51, x2, x1, x3; {words}; li t1, 5; .insn r 0x57, 6, 0x5d, x8, t1, x2");
    for (write, start) in [
        (".insn r 0x57, 6, 0x59, x2, x0, x16", (|j| j) as fn(i32) -> i32),
        (".insn r 0x57, 6, 0x59, x18, x0, x16", |_| 5),
        ("li t1, 5; .insn r 0x57, 6, 0x55, x2, t1, x16", |j| j),
        ("li t1, 4; .insn r 0x57, 6, 0x55, x2, t1, x16", |_| -1),
    ] {
        let expected: Vec<_> = (0..16).map(|j| start(j as i32) + i32::from(a(5)) * i32::from(b(j))).collect();
        assert_eq!(opu(&format!("{words}; vid.v v16; {write}; {product}"))[..16], expected, "{write}");
    }
    let pair = "vsetvli t0, zero, e8, m2, ta, ma; .insn r 0x57, 2, 0x51, x0, x1, x2; .insn r 0x57, 6, 0x5d, x8, x0, x0";
    let expected: Vec<_> = (0..16).map(a).chain((0..16).map(b)).map(|it| i32::from(a(0)) * i32::from(it) - 1).collect();
    assert_eq!(opu(pair), expected);
}

#[test]
fn what_a_unit_lacks_is_a_fault() {
    use MatrixUnit::*;
    let (dot, outer) = ("smt.vmadot v8, v1, v3", ".insn r 0x57, 2, 0x51, x0, x1, x3");
    for (unit, vlen, code, message) in [
        (None, 256, dot.into(), "0xe230b42b"),
        (Some(Ime), 256, outer.into(), "illegal instruction"),
        (Some(Ime), 512, dot.into(), "a VLEN of 256"),
        (Some(Ime), 256, format!("vsetivli zero, 16, e8, m1, ta, ma; {dot}"), "a vl of 32"),
        (Some(Ime), 256, format!("vsetvli t0, zero, e16, m1, ta, ma; {dot}"), "e8 and m1"),
        (Some(Opu), 256, format!("vsetvli t0, zero, e32, m1, ta, ma; {outer}"), "one or two rows"),
        (Some(Opu), 256, outer.replace("x0", "x4"), "only four tiles"),
        (Some(Opu), 256, outer.replace("2, 0x51", "1, 0x4b"), "illegal instruction"),
    ] {
        let error = run(unit, vlen, &code).unwrap_err().to_string();
        assert!(error.contains(message), "`{code}`: {error}");
    }
}
