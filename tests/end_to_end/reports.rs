//! Estimated cycles, and the files of `--csv`, `--report` and `--trace`.

use crate::support::*;
use serde_json::{Value, json};

const MATMUL: &str = "run matmul.mlir --target gemmini";

fn rows(sandbox: &Sandbox, name: &str) -> Vec<csv::StringRecord> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(sandbox.path(name)).unwrap();
    reader.records().map(Result::unwrap).collect()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The slices on one row of a trace.
fn slices(sandbox: &Sandbox, row: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let id =
        &events.iter().find(|event| event["name"] == "thread_name" && event["args"]["name"] == row).unwrap()["tid"];
    events.iter().filter(|event| event["ph"] == "X" && event["tid"] == *id).cloned().collect()
}

#[test]
fn layers_share_the_estimate_and_say_what_bounds_them() {
    let report = Sandbox::new().merlin(&lenet("--json")).exits(0).json();
    assert_eq!((&report["cycles_estimated"], &report["peaks"]["macs_per_cycle"]), (&json!(true), &json!(256.0)));
    let (layers, total) = (report["layers"].as_array().unwrap(), number(&report["metrics"]["cycles"]));
    let sum: u64 = layers.iter().map(|layer| number(&layer["cycles"])).sum();
    assert!((total * 95 / 100..=total).contains(&sum), "{sum} of {total}");
    for layer in layers {
        let cycles = number(&layer["cycles"]);
        assert!(layer["busy_cycles"].as_object().unwrap().values().all(|busy| number(busy) <= cycles), "{layer}");
        if layer["placement"] == "host" {
            assert_eq!((&layer["bound"], layer.get("utilisation")), (&json!("CPU"), None));
        } else {
            assert_eq!(layer["utilisation"], number(&layer["macs"]) as f64 / (256 * cycles) as f64);
        }
    }
    // One row times a cold matrix uses each weight once.
    assert_eq!(layers.iter().find(|layer| layer["op"] == "matmul").unwrap()["bound"], "loads");
}

#[test]
fn time_is_summed_by_operator_and_explained() {
    let sandbox = Sandbox::new();
    let report = sandbox.merlin(&lenet("--json")).exits(0).json();
    let (layers, operators) = (report["layers"].as_array().unwrap(), report["operators"].as_array().unwrap());
    for layer in layers {
        let (alone, cycles) = (number(&layer["cpu_cycles"]), number(&layer["cycles"]));
        let units = ["loads", "array", "stores"].map(|unit| number(&layer["busy_cycles"][unit]));
        let (longest, all) = (*units.iter().max().unwrap(), units.iter().sum());
        assert!((longest..=all).contains(&(cycles - alone)), "{layer}");
    }
    assert_eq!(report["cpu_cycles"], layers.iter().map(|layer| number(&layer["cpu_cycles"])).sum::<u64>());
    let products = || layers.iter().filter(|layer| layer["operator"] == "Gemm");
    let sum = operators.iter().find(|sum| sum["operator"] == "Gemm").unwrap();
    assert_eq!(
        json!([sum["layers"], sum["cycles"]]),
        json!([3, products().map(|it| number(&it["cycles"])).sum::<u64>()])
    );
    assert!(operators.is_sorted_by_key(|sum| std::cmp::Reverse(number(&sum["cycles"]))));

    let table = sandbox.merlin(&lenet("--report t.html")).exits(0).stdout();
    for shown in [table, sandbox.text("t.html")] {
        let causes = ["in QuantizeLinear: the CPU quantises the input", "a larger batch would reuse the weights"];
        assert_contains(&shown, &[&causes[..], &["operator", "on the CPU alone"]].concat());
    }
}

#[test]
fn cycles_are_called_an_estimate_or_are_absent() {
    let sandbox = Sandbox::new();
    for (timing, timed) in [("on", true), ("off", false)] {
        let words = format!("{MATMUL} --set timing={timing} --csv t.csv --report t.html");
        let table = sandbox.merlin(&words).exits(0).stdout();
        for shown in [table, sandbox.text("t.csv").replace('_', " "), sandbox.text("t.html")] {
            assert_eq!((shown.contains("estimated cycles"), shown.contains("utilisation")), (timed, timed), "{shown}");
            assert_eq!(shown.matches("cycles").count(), shown.matches("estimated cycles").count(), "{shown}");
        }
        let report = sandbox.merlin(&format!("{words} --json")).exits(0).json();
        assert_eq!([&report["metrics"], &report["layers"][0]].map(|of| of.get("cycles").is_some()), [timed; 2]);
    }
}

#[test]
fn the_estimate_grows_with_latency_and_covers_one_sample() {
    let sandbox = Sandbox::new();
    let cycles =
        |flags| number(&sandbox.merlin(&format!("{MATMUL} --json {flags}")).exits(0).json()["metrics"]["cycles"]);
    let usual = cycles("");
    assert_eq!(cycles("--set latency=30"), usual);
    assert!(cycles("--set latency=100") > usual + 70);
    sandbox.write_npy("many.npy", &[20, 2, 3], &[1i8; 120]);
    assert!(cycles("--input A=many.npy") < 2 * usual);
}

#[test]
fn the_sheet_and_the_page_show_every_layer() {
    let sandbox = Sandbox::new();
    let report = sandbox.merlin(&lenet("--json --csv t.csv --report t.html")).exits(0).json();
    let (layers, rows, page) = (report["layers"].as_array().unwrap(), rows(&sandbox, "t.csv"), sandbox.text("t.html"));
    let headings = "layer,op,placement,macs,estimated_cycles,dram_bytes,instructions,utilisation,bound,reason,\
        operator,cpu_share,advice";
    assert_eq!(rows[0], headings.split(',').collect::<Vec<_>>());
    assert_eq!(rows.len(), layers.len() + 1);
    for (row, layer) in rows[1..].iter().zip(layers) {
        assert_eq!((&row[0], &row[8]), (layer["name"].as_str().unwrap(), layer["bound"].as_str().unwrap()));
        assert_eq!([&row[4], &row[5]], [layer["cycles"].to_string(), layer["dram_bytes"].to_string()]);
    }
    let offloaded = layers.iter().filter(|layer| layer["placement"] == "accelerator").count();
    assert_eq!((page.matches("<rect").count(), page.matches("<circle").count()), (layers.len(), offloaded));
    for absent in ["<script", "src=", "href", "url(", "NaN", "inf"] {
        assert!(!page.contains(absent), "{absent}");
    }
}

#[test]
fn names_stay_text() {
    for (name, cell) in [("=1+1", "'=1+1"), ("@é", "'@é"), (" -2", "' -2"), ("<b>a,\"&\n", "<b>a,\"&\n")] {
        let sandbox = Sandbox::new();
        sandbox.merlin("compile matmul.mlir --target gemmini --emit buffer -o plain.json").exits(0);
        sandbox.edit("plain.json", "<i>.json", "\"Y\"", &json!(name).to_string());
        sandbox.merlin("run <i>.json --target gemmini --csv t.csv --report t.html --trace trace.json").exits(0);
        assert_eq!(&rows(&sandbox, "t.csv")[1][0], cell);
        assert_eq!(slices(&sandbox, "layers")[0]["name"], name);
        let page = sandbox.text("t.html");
        assert!(!page.contains("<b>a") && !page.contains("<i>") && page.contains("&lt;i&gt;.json"), "{page}");
    }
}

#[test]
fn the_trace_agrees_with_the_table() {
    let sandbox = Sandbox::new();
    let report = sandbox.merlin(&lenet("--json --trace trace.json")).exits(0).json();
    assert_eq!(report, sandbox.merlin(&lenet("--json")).exits(0).json());
    let layers = report["layers"].as_array().unwrap();
    let spans: Vec<_> = slices(&sandbox, "layers").iter().map(|slice| json!([slice["name"], slice["dur"]])).collect();
    assert_eq!(spans, layers.iter().map(|layer| json!([layer["name"], layer["cycles"]])).collect::<Vec<_>>());
    for (row, unit) in [("load", "loads"), ("execute", "array"), ("store", "stores")] {
        let (mut end, mut busy) = (0, 0);
        for slice in slices(&sandbox, row) {
            assert!(number(&slice["ts"]) >= end, "{slice}");
            end = number(&slice["ts"]) + number(&slice["dur"]);
            busy += number(&slice["dur"]);
        }
        assert!((1..=number(&report["metrics"]["cycles"])).contains(&end));
        assert_eq!(busy, layers.iter().map(|layer| number(&layer["busy_cycles"][unit])).sum::<u64>(), "{row}");
    }
}

#[test]
fn a_finished_executable_is_timed_as_a_whole() {
    let sandbox = Sandbox::new();
    let kernel = sandbox.merlin("compile matmul.mlir --target gemmini -o m.elf --run builtin --json").exits(0).json();
    let whole = sandbox.merlin("run m.elf --target gemmini --json --trace trace.json").exits(0).json();
    assert!(number(&whole["metrics"]["cycles"]) > number(&kernel["metrics"]["cycles"]));
    assert!(slices(&sandbox, "layers").is_empty() && !slices(&sandbox, "execute").is_empty());
    sandbox.check_error("run m.elf --target gemmini --csv t.csv", 2, &["--csv and --report need the model"]);
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for (flags, status, cause) in [
        ("--set latency=fast", 1, "a whole number of cycles"),
        ("--set latency=100001", 1, "from 0 to 100000"),
        ("--set timing=no", 2, "choose from: on, off"),
        ("--set timing=off --csv t.csv --trace t.json", 1, "drop --set timing=off"),
        ("--trace ./matmul.mlir", 2, "this command reads it"),
        ("--csv t --report t", 2, "two of this command's outputs have that name"),
        ("--csv nowhere/t.csv", 2, "its folder does not exist"),
        ("--report examples", 2, "that is a folder"),
        ("--csv -", 2, "standard output is taken"),
    ] {
        sandbox.check_error(&format!("{MATMUL} {flags}"), status, &[cause]);
    }
    sandbox.check_error("compile matmul.mlir --target gemmini --trace t.json", 2, &["add --run builtin"]);
    sandbox.check_error("compile matmul.mlir --target gemmini -o - --csv t.csv", 2, &["name a file"]);
}
