//! What the vector unit refuses, and in which words.

use super::run;

/// The last instruction of `code` is at fault, under `vtype`.
#[track_caller]
fn check(vtype: &str, code: &str, message: &str) {
    let (setup, last) = code.rsplit_once(';').unwrap_or(("", code));
    let error = run(128, &format!("vsetivli zero, 2, {vtype}, ta, ma; {setup}; here: {last}")).err();
    let error = error.unwrap_or_else(|| panic!("`{code}` ran")).to_string();
    assert!(error.contains("(here+0x0): ") && error.contains(message), "`{code}`: {error}");
}

/// An arithmetic instruction that the assembler would refuse.
fn raw(funct6: u32, is_masked: bool, funct3: u32, [vd, vs2, vs1]: [u32; 3]) -> String {
    format!(".insn r 0x57, {funct3}, {}, x{vd}, x{vs1}, x{vs2}", funct6 << 1 | u32::from(!is_masked))
}

#[test]
fn a_core_has_no_unit_by_default() {
    for code in ["vsetivli zero, 1, e8, m1, ta, ma", "vl1r.v v0, (sp)", "csrr a0, vlenb"] {
        let error = crate::support::run(&format!(".option arch, +v; li t0, 0x600; csrs mstatus, t0; {code}")).0;
        assert!(error.unwrap_err().to_string().contains("illegal instruction 0x"), "{code}");
    }
    crate::support::check(&[("csrr a0, misa; srli a0, a0, 21; andi a0, a0, 1", 0)]);
}

#[test]
fn unsupported_lengths() {
    for vlen in [64, 384, 2048] {
        let message = format!("a VLEN of {vlen} is not supported; choose a power of two from 128 to 1024");
        assert_eq!(run(vlen, "").err().unwrap().to_string(), message);
    }
}

#[test]
fn state_that_forbids_an_instruction() {
    let off = "while the unit is off; set mstatus.VS first";
    check("e8, m1", "li t0, 0x600; csrc mstatus, t0; vadd.vv v1, v1, v1", off);
    check("e8, m1", "li t0, 0x600; csrc mstatus, t0; csrr a0, vl", off);
    check("e8, m1", "csrw vl, zero", "illegal instruction");
    check("e32, m1", "fsflagsi 1; li t0, 0x6000; csrc mstatus, t0; vfadd.vv v1, v1, v1", "set mstatus.FS first");
    check("e32, m1", "fsrmi 5; vfmv.v.f v1, f0", "frm holds no rounding mode");
    check("e64, mf2", "vadd.vv v1, v1, v1", "illegal vector instruction 0x021080d7: vtype.vill is set");
    check("e8, m1", "csrwi vstart, 1; vredsum.vs v1, v1, v1", "it needs vstart to be 0");
}

#[test]
fn groups_and_widths() {
    let unaligned = "a group must start at a multiple of its number of registers";
    check("e8, m2", "vadd.vv v2, v4, v7", unaligned);
    check("e8, m1", "vwadd.vv v1, v4, v5", unaligned);
    check("e8, m1", "vle32.v v2, (sp)", unaligned);
    check("e8, m8", "vwadd.vv v0, v16, v24", "a group must have 1, 2, 4 or 8 registers");
    check("e8, m2", "vluxei64.v v0, (sp), v16", "a group must have 1, 2, 4 or 8 registers");
    check("e8, m1", &raw(0x27, false, 3, [0, 0, 2]), "a group must have 1, 2, 4 or 8 registers");
    check("e64, m1", "vnsrl.wi v1, v2, 0", "fewer than 8 bits or more than 64");
    check("e16, m1", "vsext.vf4 v1, v2", "fewer than 8 bits or more than 64");
    check("e8, m1", "vfadd.vv v1, v1, v1", "its floats would have fewer than 16 bits");
    check("e8, m1", "vfwcvt.x.f.v v2, v1", "its floats would have fewer than 16 bits");
    check("e8, m4", "vlseg3e8.v v0, (sp)", "more than 8 registers, or pass v31");
    check("e8, m1", "vsseg2e8.v v31, (sp)", "more than 8 registers, or pass v31");
}

#[test]
fn overlaps() {
    let highest = "only a source of whole registers may overlap a wider destination, in its highest part";
    check("e8, m1", &raw(0x31, false, 2, [2, 2, 4]), highest);
    check("e8, mf2", &raw(0x31, false, 2, [2, 2, 4]), highest);
    check("e32, m4", "vsext.vf4 v4, v6", highest);
    check("e8, m1", "vnsrl.wi v3, v2, 0", "a narrower destination may overlap only the lowest part of a source");
    check("e8, m2", "vmseq.vi v3, v2, 0", "a narrower destination may overlap only the lowest part of a source");
    check("e8, m1", &raw(0x00, true, 0, [0, 1, 2]), "its destination overlaps the mask in v0");
    check("e8, m1", &raw(0x17, true, 0, [0, 1, 2]), "its destination overlaps the mask in v0");
    check("e8, m1", &raw(0x0e, false, 3, [1, 1, 1]), "its destination overlaps a source");
    check("e8, m1", "vluxseg2ei8.v v1, (sp), v2", "its destination overlaps a source");
    let legal = "vsetivli zero, 2, e8, m2, ta, ma; vnsrl.wi v4, v4, 0; vmseq.vi v0, v2, 0, v0.t; vwadd.vv v4, v6, v6
                 vredsum.vs v0, v2, v0, v0.t; vslidedown.vi v2, v2, 1";
    run(128, legal).unwrap();
}

#[test]
fn unassigned_encodings() {
    // `vsub` with an immediate, `vadc` without a carry, `vsetvl` with a stray bit, and a load with `mew` set.
    for code in [&raw(0x02, false, 3, [1; 3]), &raw(0x10, false, 0, [1; 3]), ".word 0x82007057", ".word 0x12010087"] {
        check("e8, m1", code, "illegal instruction");
    }
    check("e8, m1", &raw(0x19, true, 2, [1; 3]), "it cannot be masked");
    check("e8, m1", &raw(0x17, false, 0, [1; 3]), "its vs2 field must be 0");
}

#[test]
fn bad_accesses() {
    check("e32, m1", "vle32.v v1, (zero)", "8-byte load at 0x0 is outside memory");
    check("e32, m1", "vle32ff.v v1, (zero)", "8-byte load at 0x0 is outside memory");
    check("e32, m1", "li t0, 0x80000002; vse32.v v1, (t0)", "4-byte store at 0x80000002 is misaligned");
    check("e16, m1", "li t0, 0x80000000; li t1, 3; vlse16.v v1, (t0), t1", "2-byte load at 0x80000003 is misaligned");
}
