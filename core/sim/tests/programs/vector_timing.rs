//! The vector core's timing model: each rule of `docs/vector-timing.md`.

use crate::support::load;
use merlin_sim::{
    Core, EventKind, Machine, MatrixUnit, MemorySystem, NoCoprocessor, Timing, Traffic, VectorActivity, VectorTiming,
};
use std::ops::ControlFlow;

/// A core on its usual memory, with its own matrix unit.
#[derive(Clone, Copy)]
struct System {
    vlen: u32,
    core: Core,
}

const X60: System = System { vlen: 256, core: Core::X60 { datapath_bits: 128 } };
const SATURN: System = System { vlen: 256, core: Core::Saturn { datapath_bits: 128 } };

/// A machine whose vector unit is on, with `s0` at 8 MiB of cold memory.
fn machine(body: &str, System { vlen, core }: System) -> Machine {
    let mut machine = load(&format!(
        ".option arch, +v, +xsmtvdot; li t0, 0x600; csrs mstatus, t0; la s0, cold; {body}; li a0, 0
         .bss; .balign 8192; cold: .zero 8 << 20; results: .zero 4096"
    ));
    let (unit, memory) = match core {
        Core::Saturn { .. } => (MatrixUnit::Opu, MemorySystem::new(Timing::default())),
        _ => (
            MatrixUnit::Ime,
            MemorySystem::streaming(Timing { memory_latency: VectorTiming::for_vlen(vlen).memory_latency }),
        ),
    };
    machine.add_vector_unit_with(vlen, Some(unit)).unwrap();
    machine.start_timing(core, memory);
    machine
}

/// The cycles that each piece of code takes on its last run of `runs`, and before that its set-up.
fn time(pieces: &[(String, String)], runs: u32, system: System) -> Vec<u64> {
    let mut body = String::from("la s3, results");
    for (setup, code) in pieces {
        body += &format!(
            "\nli s1, {runs}; 9: {setup}; .balign 64; rdcycle s2; {code}; rdcycle a0
             addi s1, s1, -1; beqz s1, 8f; j 9b; 8: sub a0, a0, s2; sd a0, (s3); addi s3, s3, 8"
        );
    }
    let mut machine = machine(&body, system);
    machine.run(&mut NoCoprocessor, &mut std::io::sink(), |_, _| ControlFlow::Continue(())).unwrap();
    let results = machine.memory().read(machine.address_of("results").unwrap(), 8 * pieces.len()).unwrap();
    results.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)).collect()
}

/// Checks the cycles from one repetition of some code to the next, when warm, under a `vtype`.
#[track_caller]
fn check_on(system: System, cases: &[(&str, &str, f64)]) {
    let repeated = |&(vtype, code, _): &(&str, &str, f64)| {
        [8, 16].map(|count| (format!("vsetvli t0, zero, {vtype}, ta, ma"), format!(".rept {count}\n{code}\n.endr")))
    };
    let cycles = time(&cases.iter().flat_map(repeated).collect::<Vec<_>>(), 3, system);
    let periods = cycles.chunks(2).map(|pair| (pair[1] - pair[0]) as f64 / 8.0);
    assert_eq!(cases.iter().zip(periods).filter(|(case, period)| case.2 != *period).collect::<Vec<_>>(), []);
}

#[track_caller]
fn check(cases: &[(&str, &str, f64)]) {
    check_on(X60, cases);
}

/// Cycles for each step of a walk from `s0`, with `a1` as the pointer. Earlier runs warm the caches.
fn walk(step: &str, stride: i64, steps: u32, runs: u32) -> f64 {
    let setup =
        format!("vsetvli t0, zero, e8, m2, ta, ma; li a1, 4 << 20; add a1, a1, s0; li a2, {stride}; li a3, {steps}");
    let code = format!("1: {step}; add a1, a1, a2; addi a3, a3, -1; bnez a3, 1b");
    (time(&[(setup, code)], runs, X60)[0] as f64 / f64::from(steps)).round()
}

/// The traffic and the vector units' work when some code has run.
fn totals(code: &str) -> (Traffic, VectorActivity) {
    let mut machine = machine(&format!("call work; j 2f; work: {code}; ret; 2:"), X60);
    machine.watch("work").unwrap();
    let mut totals = None;
    let outcome = machine.run(&mut NoCoprocessor, &mut std::io::sink(), |event, _| {
        if event.kind == EventKind::Returned("work") {
            totals = Some((event.traffic, event.vector));
        }
        ControlFlow::Continue(())
    });
    outcome.unwrap();
    totals.unwrap()
}

#[test]
fn two_scalar_instructions_issue_in_a_cycle() {
    let cases = [
        ("add a1, t0, t0; add a2, t0, t0", 1.0),
        ("add a1, a1, a1", 1.0),
        ("lb a1, (s0); lb a2, (s0); lb a3, (s0); lb a4, (s0); sb t0, (s0); sb t0, (s0); nop; nop", 4.0),
        ("ld a1, (s0); add a1, a1, a1", 5.0),
        ("mul a1, a1, a1", 6.0),
        ("mulw a1, a1, a1", 3.0),
        ("mul a1, t0, t0; mul a2, t0, t0", 6.0),
        ("vsetvli a1, t0, e8, m1, ta, ma; mv t0, a1", 5.0),
        ("div a1, t0, t0; divw a2, t0, t0", 32.0),
        ("fadd.s f1, f1, f1", 4.0),
        ("fmadd.s f1, f1, f1, f1", 5.0),
        ("fmadd.d f1, f1, f1, f1", 6.0),
        (".irp r, 1, 2, 3, 4, 5, 6\nfadd.s f\\r, f0, f0\n.endr", 6.0),
        ("fdiv.s f1, f0, f0; fsqrt.d f2, f0", 37.0),
        ("fcvt.w.s a1, f1; fcvt.s.w f1, a1", 10.0),
        ("vsetvli zero, t0, e8, m1, ta, ma", 1.0),
        ("csrr zero, vlenb", 0.5),
        ("j 1f; 1: nop; nop", 2.0),
        ("bnez zero, 1f; 1: nop; nop", 1.5),
    ];
    check(&cases.map(|(code, cycles)| ("e8, m1", code, cycles)));
}

#[test]
fn an_instruction_takes_its_unit_for_as_long_as_its_widest_group() {
    check(&[
        ("e32, m1", ".irp r, 1, 2, 3, 4, 5, 6\nvadd.vv v\\r, v0, v0\n.endr", 6.0),
        ("e8, mf4", ".irp r, 1, 2, 3, 4, 5, 6\nvand.vv v\\r, v0, v0\n.endr", 6.0),
        ("e32, m8", "vadd.vv v8, v16, v24", 8.0),
        ("e32, m8", "vadd.vv v8, v16, v24, v0.t", 16.0),
        ("e32, m8", "vfmacc.vf v8, f0, v16", 8.0),
        ("e32, m8", "vmul.vv v8, v16, v24", 8.0),
        ("e64, m8", "vmul.vv v8, v16, v24", 32.0),
        ("e16, m4", "vwmacc.vx v8, t0, v16", 8.0),
        ("e32, m8", "vsra.vi v8, v16, 1", 16.0),
        ("e32, m8", "vsext.vf4 v8, v16", 16.0),
        ("e16, m4", "vnclip.wi v8, v16, 0", 16.0),
        ("e16, m4", "vfncvt.x.f.w v8, v16", 16.0),
        ("e8, m1", "vmv8r.v v8, v16", 16.0),
        ("e32, m8", "vslidedown.vi v8, v16, 1", 17.0),
    ]);
}

#[test]
fn a_short_vector_takes_as_long_as_a_full_one() {
    check(&[("e32, m8", "vsetivli zero, 1, e32, m8, ta, ma; vadd.vv v8, v16, v24", 8.0)]);
}

#[test]
fn the_datapath_sets_the_pace() {
    let cases = |cycles| [("e32, m8", "vfmacc.vf v8, f0, v16", cycles), ("e32, m4", "vle32.v v8, (s0)", cycles)];
    for vlen in [128, 1024] {
        check_on(System { vlen, core: Core::X60 { datapath_bits: vlen / 2 } }, &cases(8.0));
    }
    let narrow = VectorTiming { datapath_bits: 128, ..VectorTiming::for_vlen(1024) };
    check_on(System { vlen: 1024, ..X60 }, &cases(32.0));
    assert_eq!(narrow.macs_per_cycle(32), 8.0 * 1024.0 / 32.0 / 32.0);
}

#[test]
fn results_are_awaited_register_by_register() {
    check(&[
        ("e32, m1", "vadd.vv v8, v8, v8", 4.0),
        ("e32, m1", "vfmacc.vf v8, f0, v16", 5.0),
        ("e32, m4", "vle32.v v8, (s0); vfadd.vv v12, v8, v8; vse32.v v12, (s0)", 22.0),
        ("e32, m4", "vmslt.vv v0, v8, v8; vfadd.vv v8, v12, v12, v0.t", 16.0),
        ("e32, m1", "vl8re32.v v8, (s0); vadd.vv v15, v1, v1", 20.0),
        ("e32, m1", "vl8re32.v v8, (s0); vadd.vv v16, v1, v1", 16.0),
        ("e32, m1", "vmv.x.s a1, v8; vmv.s.x v8, a1", 10.0),
        ("e32, m1", "vfmv.f.s f1, v8; vfadd.vf v8, v9, f1", 10.0),
        ("e32, m1", "vcpop.m a1, v8; add a1, a1, a1", 7.0),
        ("e32, m1", "vsetvli zero, t0, e32, m1, ta, ma; vadd.vv v8, v8, v8", 4.0),
    ]);
}

#[test]
fn an_instruction_holds_up_all_others_until_its_last_register() {
    check(&[
        ("e32, m8", "vadd.vv v8, v0, v0; vfadd.vv v16, v0, v0; vl4re32.v v24, (s0)", 23.0),
        ("e32, m8", "vadd.vx v8, v0, a1; lb a2, (s0); nop; vadd.vx v16, v0, a3; lb a4, (s0); nop", 16.0),
        ("e32, m8", "vadd.vv v8, v0, v0; .rept 8; nop; .endr", 11.0),
        ("e32, m8", "vadd.vv v8, v0, v0; csrwi vxrm, 0", 18.0),
        (
            "e8, m1",
            "vle8.v v1, (s0); smt.vmadot v8, v4, v5; vle8.v v2, (s0); smt.vmadot v10, v4, v5; vle8.v v3, (s0); smt.vmadot v12, v4, v5",
            6.0,
        ),
    ]);
}

#[test]
fn a_new_scalar_halves_the_rate_of_a_float_product() {
    let product = |load: &str| format!("{load}; vfmacc.vf v8, f0, v16; vfmacc.vf v12, f1, v16");
    check(&[("e32, m4", &product("nop"), 8.0), ("e32, m4", &product("flw f0, (s0); flw f1, (s0)"), 18.0)]);
}

/// The steps of published products of `rows` by 32, and the cycles that each took on a board.
#[test]
fn the_loops_of_published_products_take_as_long_as_on_the_board() {
    for (rows, is_float, on_board) in
        [(1, true, 16.2), (4, true, 45.8), (7, true, 76.3), (1, false, 12.5), (7, false, 47.8)]
    {
        let each = |text: &dyn Fn(usize) -> String| (1..=rows).map(text).collect::<Vec<_>>().join("; ");
        let (vtype, weights, scalar, product) = match is_float {
            true => ("e32, m4", "vle32.v v0, (s0)", "flw f", "vfmacc.vf v{}, f{}, v0"),
            false => ("e16, m2", "vle8.v v2, (s0); vsext.vf2 v0, v2", "lb x1", "vwmacc.vx v{}, x1{}, v0"),
        };
        let scalars = each(&|row| format!("{scalar}{row}, (s0); addi t1, s0, 4"));
        let products =
            each(&|row| product.replacen("{}", &(4 * row).to_string(), 1).replacen("{}", &row.to_string(), 1));
        let (load, widen) = weights.split_once(';').unwrap_or((weights, "nop"));
        let setup = format!("vsetvli t0, zero, {vtype}, ta, ma; li t2, 64");
        let code = format!("1: {load}; {scalars}; {widen}; {products}; addi t2, t2, -1; bnez t2, 1b");
        let ratio = time(&[(setup, code)], 2, X60)[0] as f64 / 64.0 / on_board;
        assert!((0.8..=1.2).contains(&ratio), "{rows} rows, floats {is_float}: {ratio}");
    }
}

/// The figures of arithmetic are published measurements of Saturn's RTL.
#[test]
fn saturn_takes_a_beat_a_cycle_in_each_unit() {
    check_on(
        SATURN,
        &[
            ("e32, m4", "vfmacc.vf v8, f0, v16", 8.0),
            ("e16, m2", "vwmacc.vx v8, t0, v16", 8.0),
            ("e16, m2", "vnclip.wi v8, v16, 0", 16.0),
            ("e32, m2", "vfredosum.vs v8, v16, v24", 82.0),
            ("e32, m2", "vredsum.vs v8, v16, v24", 12.0),
            ("e32, m8", "vadd.vv v8, v0, v0; vfadd.vv v16, v8, v8; .rept 8; nop; .endr", 16.0),
            ("e32, m8", "vsetivli zero, 16, e32, m8, ta, ma; vadd.vv v8, v16, v24", 4.0),
            ("e8, m1", ".insn r 0x57, 2, 0x51, x0, x1, x2", 4.0),
            ("e32, m1", "vluxei32.v v8, (s0), v2", 120.0),
        ],
    );
}

#[test]
fn streams_that_run_close_together_are_not_prefetched() {
    let pair = |apart: u32| {
        walk(
            &format!("lb a4, (a1); li a5, {apart}; add a5, a5, a1; lb a5, (a5); or a4, a4, a5; add a1, a1, a4"),
            128,
            900,
            1,
        )
    };
    assert!(pair(1 << 20) < 40.0 && pair(64 * 9) > 200.0, "{} {}", pair(1 << 20), pair(64 * 9));
}

#[test]
fn divisions_reductions_and_permutations_cost_by_the_element() {
    check(&[
        ("e32, m2", "vdiv.vv v8, v16, v24", 48.0),
        ("e32, m2", "vfdiv.vv v8, v16, v24", 76.0),
        ("e32, m1", "vfsqrt.v v8, v16", 34.0),
        ("e32, m4", "vfredosum.vs v8, v16, v24", 48.0),
        ("e32, m4", "vfredusum.vs v8, v16, v8", 33.0),
        ("e32, m4", "vredsum.vs v8, v16, v8", 19.0),
        ("e32, m4", "vrgather.vv v8, v16, v24", 64.0),
        ("e32, m4", "vrgather.vi v8, v16, 0", 8.0),
        ("e32, m4", "vcompress.vm v8, v16, v24", 36.0),
    ]);
}

#[test]
fn only_contiguous_accesses_fill_the_datapath() {
    check(&[
        ("e32, m8", "vle32.v v8, (s0)", 16.0),
        ("e32, m8", "vle8.v v8, (s0)", 4.0),
        ("e32, m8", "vle32ff.v v8, (s0)", 19.0),
        ("e8, mf4", "vse8.v v8, (s0)", 2.0),
        ("e8, m2", "vlse8.v v8, (s0), zero", 64.0),
        ("e32, m2", "vsse32.v v8, (s0), zero", 17.0),
        ("e32, m2", "vluxei32.v v8, (s0), v2", 16.0),
        ("e32, m2", "vlseg2e32.v v8, (s0)", 24.0),
        ("e32, m2", "vsseg2e32.v v8, (s0)", 13.0),
        ("e32, m1", "vlseg5e32.v v8, (s0)", 40.0),
    ]);
}

#[test]
fn a_long_loop_mispredicts_its_exit_and_a_short_one_learns_it() {
    let looping = |trips| (format!("li a1, {trips}"), "1: addi a1, a1, -1; bnez a1, 1b".to_owned());
    let cycles = time(&[looping(4), looping(20)], 8, X60);
    assert_eq!(cycles[1] - cycles[0], 16 * 2 + 9);
}

#[test]
fn each_level_of_memory_has_its_size_and_latency() {
    // 33 lines are too long a stride for the prefetcher, and visit every set.
    let chase = |lines, runs| walk("lb a4, (a1); add a1, a1, a4", 33 * 64, lines, runs);
    assert_eq!([chase(512, 2), chase(1024, 2), chase(1024, 1)], [7.0, 37.0, 237.0]);
    let stream = |lines| walk("vle8.v v8, (a1)", 64, lines, 2);
    assert_eq!([stream(256), stream(4096), stream(16384)], [5.0, 15.0, 16.0]);
}

#[test]
fn a_set_holds_four_lines() {
    let in_one_set = |lines| {
        let loads = (0..lines).map(|line| format!("li a5, {line} << 13; add a5, a5, a1; lb a4, (a5); add a1, a1, a4"));
        walk(&loads.collect::<Vec<_>>().join("; "), 0, 100, 2) / f64::from(lines)
    };
    assert!(in_one_set(4) < 8.0 && in_one_set(5) > 30.0);
}

#[test]
fn streams_of_constant_stride_are_prefetched() {
    let cold = |stride| walk("lb a4, (a1); add a1, a1, a4", stride, 1900, 1);
    assert_eq!([cold(64), cold(-64), cold(32 * 64), cold(33 * 64)], [17.0, 17.0, 17.0, 237.0]);
}

#[test]
fn stores_cost_bandwidth_and_not_latency() {
    assert_eq!(walk("vse8.v v8, (a1)", 64, 4096, 1), 7.0);
    assert_eq!(walk("sb zero, (a1)", 128, 2048, 1), 16.0);
    let fill = |store, stride| {
        let code = format!("vsetvli t0, zero, e8, m2, ta, ma; li a3, 32768; 1: {store}; addi s0, s0, {stride}");
        let Traffic { read, written } = totals(&format!("{code}; addi a3, a3, -1; bnez a3, 1b")).0;
        [read, written].map(|bytes| (bytes as f64 / f64::from(1 << 19)).round())
    };
    // In halves of a MiB, of which the L2 keeps one.
    assert_eq!(fill("vse8.v v8, (s0)", 192), [0.0, 3.0]);
    assert_eq!(fill("sb zero, (s0)", 64), [0.0, 3.0]);
    assert_eq!(fill("sb zero, (s0)", 192), [4.0, 3.0]);
}

#[test]
fn events_count_the_units_work() {
    let code = "vsetvli t0, zero, e32, m4, ta, ma; vadd.vv v8, v8, v8; vfdiv.vv v8, v8, v8; vse32.v v8, (s0)";
    assert_eq!(totals(code).1, VectorActivity { instructions: 3, integer: 4, float: 152, memory: 10, matrix: 0 });
}

#[test]
fn copies_and_fills_slow_down_with_each_level() {
    let bytes_per_cycle = |load: &str| {
        let piece = |bytes: u32| {
            let setup = format!("vsetvli t0, zero, e8, m8, ta, ma; mv a1, s0; li a3, {bytes}; add a2, a1, a3");
            let advance = "add a1, a1, t0; add a2, a2, t0; sub a3, a3, t0";
            (setup, format!("1: {load}; vse8.v v8, (a2); {advance}; bnez a3, 1b"))
        };
        let sizes = [12 << 10, 100 << 10, 4 << 20];
        let cycles = time(&sizes.map(piece), 2, X60);
        [0, 1, 2].map(|level| format!("{:.1}", f64::from(sizes[level]) / cycles[level] as f64)).join(" ")
    };
    assert_eq!([bytes_per_cycle(""), bytes_per_cycle("vle8.v v8, (a1)")], ["13.3 9.1 4.6", "5.4 4.3 1.7"]);
}
