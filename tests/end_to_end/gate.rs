//! `merlin gate` and `merlin target test`.

use crate::c_plugin::on_path;
use crate::support::*;
use serde_json::{Value, json};

const GATE: &str = "gate cases --target gemmini";
const PLAINC_CONTRACT: &str = "home/contracts/target_contract.yaml";

/// Writes a capsule around the sandbox's matmul.
fn capsule(sandbox: &Sandbox, name: &str, manifest: &str) {
    sandbox.write(&format!("cases/{name}/capsule.interface.mlir"), sandbox.read("matmul.mlir"));
    sandbox.write(&format!("cases/{name}/capsule.yaml"), manifest);
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

/// Gates one capsule, whose record must have this status and a problem that holds `problem`, or none.
#[track_caller]
fn check(sandbox: &Sandbox, flags: &str, manifest: &str, status: &str, problem: &str) -> Value {
    capsule(sandbox, "one", manifest);
    let record = sandbox.merlin(&format!("gate cases/one --json {flags}")).exits((!problem.is_empty()).into()).json();
    let case = &record["cases"][0];
    assert_eq!((&record["status"], &case["status"]), (&json!(status), &json!(status)), "{case}");
    assert_contains(case["problems"][0].as_str().unwrap_or_default(), &[problem]);
    case.clone()
}

#[test]
fn folders_are_searched_and_shards_share_them_out() {
    let sandbox = Sandbox::new();
    capsule(&sandbox, "a", "\u{feff}required_oracle_tiers: [L0, L1, L2, L3]\r\n");
    for copy in ["cases/b/model.mlir", "cases/c/d.mlir", "cases/.hidden/e.mlir"] {
        sandbox.write(copy, sandbox.read("matmul.mlir"));
    }
    sandbox.write("cases/b/input_0.npy", sandbox.read("w.npy"));
    sandbox.write("cases/b/input_1.npy", sandbox.read("a.npy"));
    std::os::unix::fs::symlink("..", sandbox.path("cases/c/circle")).unwrap();

    let record = sandbox.merlin(&format!("{GATE} cases/a --json --record cases/record.json --save y")).exits(0).json();
    assert_eq!(column(&record["cases"], "name"), json!(["a", "b", "c/d.mlir"]));
    assert_eq!(column(&record["cases"], "status"), json!(["incomplete", "passed", "passed"]));
    assert_eq!((&record["format_version"], &record["status"]), (&json!(1), &json!("incomplete")));
    assert_eq!(column(&record["cases"][0]["tiers"], "tier"), json!(["L0", "L1", "L2"]));
    assert_eq!(record["cases"][0]["missing_tiers"], json!(["L3"]));
    assert_eq!(serde_json::from_slice::<Value>(&sandbox.read("cases/record.json")).unwrap(), record);
    let (shape, values) = sandbox.read_npy::<i32>("y/b/output_0.npy");
    assert_eq!((shape, &values[..4]), (vec![4, 2, 2], &PRODUCT[..]));

    let shard = |share| sandbox.merlin(&format!("{GATE} --json --jobs 1 --shard {share}")).exits(0).json();
    assert_eq!(shard("1/2")["cases"], json!([record["cases"][0], record["cases"][2]]));
    assert_eq!(shard("2/2")["cases"], json!([record["cases"][1]]));
    assert_eq!(shard("4/4")["status"], "incomplete");
}

#[test]
fn instruction_classes_are_checked() {
    let (sandbox, flags) = (Sandbox::new(), "--target gemmini");
    let wanted = "expected: {instruction_classes: [FLUSH, MVIN, PRELOAD, MVOUT], forbidden_classes: [LOOP_WS]}";
    assert_eq!(check(&sandbox, flags, wanted, "passed", "")["instruction_classes"]["MVOUT"], 1);
    let absent = "expected: {instruction_classes: [COMPUTE_ACCUMULATE]}";
    check(&sandbox, flags, absent, "failed", "L1: the capsule expects COMPUTE_ACCUMULATE instructions, but none ran");
    check(&sandbox, flags, "expected: {forbidden_classes: [MVOUT]}", "failed", "forbids MVOUT instructions, but 1 ran");
    check(&on_path(&[]), "--target plainc", wanted, "failed", "names instruction classes, but builtin counts none");
}

#[test]
fn seeded_inputs_find_what_the_default_ones_miss() {
    let unsigned = on_path(&[("(a[row * p.k + i] *", "((uint8_t)a[row * p.k + i] *")]);
    check(&unsigned, "--target plainc --samples 0", "{}", "passed", "");
    let case = check(&unsigned, "--target plainc", "{}", "failed", "L1: sample 1 (seeded inputs): Y[");
    assert_eq!(column(&case["tiers"], "passed"), json!([true, false]));
    assert_ne!(check(&unsigned, "--target plainc --seed 7", "{}", "failed", "seeded")["problems"], case["problems"]);
}

#[test]
fn the_numeric_policy_sets_the_bound() {
    let (off_by_two, flags) = (on_path(&[("uint32_t sum = 0;", "uint32_t sum = 2;")]), "--target plainc");
    let bounded =
        |lsb| format!("numeric_policy: {{compare: bounded_int}}\noperation: {{attributes: {{bound_lsb: {lsb}}}}}");
    check(&off_by_two, flags, "numeric_policy: {compare: exact_int}", "failed", "sample 0 (default inputs): Y[0, 0]");
    check(&off_by_two, flags, &bounded(1), "failed", "Y[0, 0]");
    check(&off_by_two, flags, &bounded(2), "passed", "");
    check(&off_by_two, flags, "numeric_policy: {compare: tolerance_float, atol: 2.5}", "passed", "");
    check(&off_by_two, flags, "numeric_policy: {compare: roughly}", "failed", "capsule.yaml: numeric_policy.compare");
}

#[test]
fn must_accelerate_is_checked() {
    let sandbox = on_path(&[(r#"\"accelerator\""#, r#"\"host\""#)]);
    check(&sandbox, "--target plainc", "{}", "passed", "");
    check(&sandbox, "--target plainc", "semantic: {must_accelerate: true}", "failed", "must_accelerate, but Y runs on");
}

#[test]
fn only_rtl_certifies() {
    let required = "required_oracle_tiers: [L0, L1, L3]";
    let with_tiers = |sandbox: Sandbox| {
        sandbox.edit(
            PLAINC_CONTRACT,
            PLAINC_CONTRACT,
            "\nruntime:",
            "\nrunner: {tier_sim: {L3: rtl, L4: vcs}}\nruntime:",
        );
        sandbox
    };
    let offers_rtl = (r#"[\"builtin\"]"#, r#"[\"builtin\", \"rtl\"]"#);
    let model = with_tiers(on_path(&[offers_rtl]));
    check(&model, "--target plainc", required, "incomplete", "");
    check(&model, "--target plainc --tiers L1,L3", required, "failed", "L3 needs RTL, but rtl is not derived from it");
    let gate = "gate cases --target plainc --tiers";
    model.check_error(&format!("{gate} L4"), 1, &[r#"L4 runs on "vcs", which the plainc plugin does not offer"#]);
    model.check_error(&format!("{gate} L5"), 1, &["plainc has no simulator for L5"]);

    let rtl = with_tiers(on_path(&[offers_rtl, (r#"rtl\": false"#, r#"rtl\": true"#)]));
    check(&rtl, "--target plainc", required, "incomplete", "");
    check(&rtl, "--target plainc --tiers L1,L3", required, "certified", "");
    check(&rtl, "--target plainc --sim rtl", required, "certified", "");
}

#[test]
fn a_declined_or_broken_case_fails_alone_and_shows_in_junit() {
    let sandbox = on_path(&[]);
    capsule(&sandbox, "good", "{}");
    sandbox.edit("matmul.mlir", "cases/<relu&\u{1}>.mlir", "epilogue = []", r#"epilogue = ["relu"]"#);
    sandbox.write("cases/torn.json", "{");
    let outcome = sandbox.merlin("gate cases --target plainc --junit reports/gate.xml");
    assert_contains(&outcome.exits(1).stdout(), &["has an epilogue", "1 passed, 1 declined, 1 failed"]);
    assert_contains(
        &sandbox.text("reports/gate.xml"),
        &[r#"tests="3" failures="2""#, r#"name="&lt;relu&amp;\u{1}&gt;.mlir""#, r#"<failure type="declined""#],
    );
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::new();
    sandbox.check_error(GATE, 1, &["cases: No such file"]);
    sandbox.write("cases/notes.txt", "");
    sandbox.check_error(GATE, 1, &["cases: there is no case here"]);
    sandbox.check_error(&format!("{GATE} --shard 0/2"), 2, &["from 1/N to N/N"]);
    sandbox.check_error(&format!("{GATE} --tiers L9"), 2, &["from L0 to L5"]);
    sandbox.check_error(&format!("{GATE} --no-verify"), 2, &["a gate always verifies"]);
}

#[test]
fn gemmini_conforms_and_offloads_every_contraction() {
    let record = Sandbox::new().merlin("target test gemmini --json").exits(0).json();
    assert_eq!(record["status"], "passed");
    assert_eq!(column(&record["not_yet"], "name"), json!(["elementwise_map/i8/add", "elementwise_map/i8/multiply"]));
    assert_contains(&column(&record["cases"], "name").to_string(), &["i8/tails", "conv_padded", "scale_per_tensor"]);
}

#[test]
fn a_plain_matmul_conforms_until_its_contract_claims_more() {
    let sandbox = on_path(&[]);
    let record = sandbox.merlin("target test plainc --json --keep-cases kept").exits(0).json();
    assert_contains(&record["not_yet"].to_string(), &["contraction/i8/conv_padded", "is not a matmul"]);
    assert_contains(
        &record["never"].to_string(),
        &["contraction/i8/scale_per_tensor", "no compute unit claims movement"],
    );
    sandbox.merlin("gate kept/contraction/i8/tails.json --target plainc").exits(0);

    sandbox.edit(PLAINC_CONTRACT, PLAINC_CONTRACT, "scaling: none", "scaling: per_tensor");
    assert_contains(&sandbox.merlin("target test plainc").exits(1).stdout(), &["i8/scale_per_tensor declined"]);
    sandbox.edit(PLAINC_CONTRACT, PLAINC_CONTRACT, "ops: [matmul]", "ops: []");
    sandbox.check_error("target test plainc", 1, &["claims nothing that the suite can test"]);
}

#[test]
fn a_claim_of_movement_is_tested_though_a_copy_is_only_a_view() {
    let accepts_all = ("if (why) return refuse", "if (why && 0) return refuse");
    let no_tape = ("if (tape_stream) write_tape", "if (0) write_tape");
    let sandbox = on_path(&[accepts_all, no_tape, (r#"\"accelerator\""#, r#"\"host\""#)]);
    sandbox.edit(PLAINC_CONTRACT, PLAINC_CONTRACT, "ops: [matmul]", "ops: [movement]");
    let output = sandbox.merlin("target test plainc").exits(1).stdout();
    assert_contains(&output, &["movement/i8/tails declined:\n  Y runs on the CPU"]);
}

#[test]
fn a_claim_must_be_offloaded_and_right() {
    for (from, to, problem) in [
        (r#"\"accelerator\""#, r#"\"host\""#, "Y runs on the CPU"),
        (r#"\"exit_status\": 0"#, r#"\"instruction_classes\": {}"#, "the accelerator did nothing"),
        ("uint32_t sum = 0;", "uint32_t sum = p.k % 2;", "contraction/i8/tails failed"),
    ] {
        assert_contains(&on_path(&[(from, to)]).merlin("target test plainc").exits(1).stdout(), &[problem]);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn upstream_capsules_are_right_and_lack_only_rtl() {
    let sandbox = Sandbox::with_corpus("cases", "upstream/capsules");
    let cases = "cases/A0_config_smoke cases/B1s_linear_relu_signed_i8 cases/GQ2_conv2d_pad_requant_relu_i8";
    let record = sandbox.merlin(&format!("gate {cases} --target gemmini --json")).exits(0).json();
    assert_eq!(column(&record["cases"], "missing_tiers"), json!([["L3"], ["L3"], ["L3"]]));
}

#[test]
fn exports_and_samples_past_the_memory_limit_are_refused() {
    let sandbox = Sandbox::new();
    for flag in ["--csv", "--report", "--trace"] {
        sandbox.check_error(&format!("gate matmul.mlir -t rvv {flag} file"), 2, &[flag, "to `merlin run`"]);
    }
    sandbox.edit("matmul.mlir", "tall.mlir", "<2x", "<1000000x");
    let output = sandbox.merlin("gate tall.mlir -t rvv --samples 1000").exits(1).stdout();
    assert_contains(&output, &["tall.mlir: its tensors need", "over the limit of 2048 MiB"]);
}
