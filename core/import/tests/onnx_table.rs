//! The table of operators in docs/onnx.md equals the importer's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

#[test]
fn the_manual_lists_exactly_the_operators_that_are_imported() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut imported = BTreeSet::new();
    for file in fs::read_dir(root.join("src/onnx/operators")).unwrap() {
        let source = fs::read_to_string(file.unwrap().path()).unwrap();
        // A table is a function that matches on the operator's name.
        for table in source.split("-> Option<Operator> {").skip(1) {
            let arms = table.lines().take_while(|&line| line != "}").filter(|line| line.starts_with("        \""));
            imported.extend(arms.flat_map(|arm| quoted(arm.split("=>").next().unwrap(), '"')));
        }
    }
    let page = fs::read_to_string(root.join("../../docs/onnx.md")).unwrap();
    let table = page.split("\n## ").find(|section| section.starts_with("Operators")).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix('|')?.split('|').nth(1));
    let listed: BTreeSet<String> = cells.flat_map(|cell| quoted(cell, '`')).collect();
    assert!(imported.contains("Conv"));
    let differing: Vec<_> = imported.symmetric_difference(&listed).collect();
    assert!(differing.is_empty(), "docs/onnx.md and the importer disagree about {differing:?}");
}

fn quoted(text: &str, quote: char) -> impl Iterator<Item = String> {
    text.split(quote).skip(1).step_by(2).map(String::from)
}
