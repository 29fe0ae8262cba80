//! Whatever a tensor or a layer is called, its name stays text and stays its own.

use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const NAMES: [&str; 7] =
    ["=\"*/ %n <script>\x1b[2J\r\n#error é ??/\n%Warning\nDONE\n\\", "a\nb", "a\\nb", "a b", "a_b", "=x", "'=x"];

/// A product for each name, whose first value is that name's number.
fn sandbox() -> Sandbox {
    let (input, mut commands) = (format!("x{}", NAMES[0]), Vec::new());
    let mut tensors = json!({&input: {"shape": [1, 2], "dtype": "i8", "role": "input", "data": [[1, 2]]}});
    for (number, name) in NAMES.into_iter().enumerate() {
        let weights = format!("w{name}");
        tensors[&weights] = json!({"shape": [2, 2], "dtype": "i8", "role": "constant", "data": [[number, 1], [0, 1]]});
        tensors[name] = json!({"shape": [1, 2], "dtype": "i32", "role": "output"});
        let operands = json!({"lhs": input, "rhs": weights, "dst": name});
        commands.push(json!({"opcode": "CONTRACT", "operands": operands, "attributes": {"layer": name}}));
    }
    let sandbox = Sandbox::new();
    let buffer = json!({"abi_version": "0.2", "target": "any", "tensors": tensors, "commands": commands});
    sandbox.write("p.json", buffer.to_string());
    sandbox
}

#[track_caller]
fn assert_inert(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    let is_forged = |line: &str| line.trim_start().starts_with("#error é");
    assert!(!text.contains(['\x1b', '\r']) && !text.lines().any(is_forged), "{text}");
}

#[test]
fn results_and_reports_on_every_target() {
    for target in ["gemmini", "rvv", "aie", "gemmini --set codegen=mlir", "rvv --set codegen=mlir"] {
        let sandbox = sandbox();
        let outcome = sandbox.merlin(&format!("run p.json -t {target} --save out --csv t.csv --report t.html"));
        let (table, page) = (outcome.exits(0).stdout(), sandbox.text("t.html"));
        for number in 0..NAMES.len() {
            assert_eq!(sandbox.read_npy::<i32>(&format!("out/output_{number}.npy")).1, [number as i32, 3]);
        }
        assert_inert(table.as_bytes());
        assert_contains(&table, &["\na\\nb  ", "\na\\\\nb  ", "\na\\nb: i32", "\na\\\\nb: i32"]);
        assert_inert(page.as_bytes());
        assert_contains(&page, &["<td>a\\nb</td>", "<td>a\\\\nb</td>", "&lt;script&gt;"]);
        assert!(!page.contains("<script"));
        let rows = csv::Reader::from_path(sandbox.path("t.csv")).unwrap().into_records();
        let cells: BTreeSet<_> = rows.map(|row| row.unwrap()[0].to_owned()).collect();
        assert!(cells.len() == NAMES.len() && !cells.iter().any(|cell| cell.starts_with('=')), "{cells:?}");
    }
}

#[test]
fn generated_sources() {
    let sandbox = sandbox();
    for (target, kinds) in [("gemmini", "c asm mlir llvm lib"), ("rvv", "c asm mlir llvm lib"), ("aie", "mlir")] {
        for kind in kinds.split(' ') {
            let folder = format!("{target}-{kind}");
            std::fs::create_dir(sandbox.path(&folder)).unwrap();
            sandbox.merlin(&format!("compile p.json -t {target} --emit {kind} -o {folder}")).exits(0);
            let mut files = sandbox.list(&folder);
            files.remove("p.a");
            assert!(!files.is_empty());
            for file in files {
                let text = sandbox.text(&format!("{folder}/{file}"));
                assert_inert(text.as_bytes());
                assert!(!(file.ends_with(['c', 'h']) && text.contains("*/ %n")), "{file}");
            }
        }
    }
    let header = sandbox.text("rvv-lib/p.h");
    let quoted = header.lines().filter_map(|line| Some(line.strip_prefix("/* output")?.split_once(" is ")?.1));
    assert_eq!(quoted.collect::<BTreeSet<_>>().len(), NAMES.len(), "{header}");
}

#[test]
fn traces() {
    let sandbox = sandbox();
    sandbox.merlin("run p.json -t gemmini --trace t.json").exits(0);
    let trace: Value = serde_json::from_slice(&sandbox.read("t.json")).unwrap();
    let layers = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X" && it["tid"] == 1);
    assert_eq!(layers.map(|layer| layer["name"].as_str().unwrap()).collect::<Vec<_>>(), NAMES);
}

#[test]
fn no_error_breaks_its_line_at_a_name() {
    let sandbox = sandbox();
    for (from, to) in [("\"i32\"", "\"f32\""), ("\"i32\"", "\"i33\""), ("\"i8\"", "\"i16\"")] {
        sandbox.edit("p.json", "bad.json", from, to);
        let outcome = sandbox.merlin("compile bad.json -t gemmini --require-offload");
        assert_contains(&outcome.exits(1).stderr(), &["<script>\\u{1b}[2J\\r\\n#error"]);
        assert_inert(&outcome.0.stderr);
        assert_inert(&sandbox.merlin("gate bad.json -t gemmini --require-offload").exits(1).0.stdout);
    }
}

#[test]
fn junit() {
    let sandbox = sandbox();
    for name in ["a\n<b>", "a\\n<b>"] {
        sandbox.edit("p.json", &format!("cases/{name}.json"), "\"i32\"", "\"f32\"");
    }
    assert_inert(&sandbox.merlin("gate cases -t rvv --junit t.xml").exits(1).0.stdout);
    let xml = sandbox.text("t.xml");
    assert!(!xml.contains(['\x1b', '\r']) && !xml.contains("<script"), "{xml}");
    assert_contains(&xml, &[r#""a\n&lt;b&gt;.json""#, r#""a\\n&lt;b&gt;.json""#, "&lt;script&gt;"]);
}
