//! What cannot be compiled is named, with its line.

use crate::{import, options};
use merlin_import::Options;

#[track_caller]
fn check(text: &str, options: &Options, expected: &str) {
    let error = import(text, options).unwrap_err();
    assert!(error.contains("my modèle.mlir: ") && error.contains(expected), "{error}");
}

#[test]
fn faults_name_the_line_of_the_file() {
    for (body, expected) in [
        (
            "%b = math.atan %a : f32 loc(\"net.py\":70:1)\n%r = arith.remf %b, %a : f32",
            "unsupported ops: math.atan (line 2), arith.remf (line 3)",
        ),
        ("%r = arith.addf %a, %b : f32", "line 2: use of undeclared SSA value"),
        ("%r = torch.aten.relu %a : f32", "lower the model to linalg first"),
        ("%r = func.call @f(%a) : (f32) -> f32", "line 2 (func.call): calls nest deeper"),
        (
            "%b = arith.truncf %a : f32 to f8E8M0FNU\n%r = arith.extf %b : f8E8M0FNU to f32",
            "f8E8M0FNU is not supported",
        ),
    ] {
        check(&format!("func.func @f(%a: f32) -> f32 {{\n{body}\nreturn %r : f32 }}"), &options(&[]), expected);
    }
}

#[test]
fn dynamic_sizes_must_be_given_and_agree() {
    let text = "func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
        %r = linalg.exp ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) -> tensor<?xf32>
        return %r : tensor<?xf32> }";
    check(text, &options(&[]), "line 1 (a): tensor<?xf32> has dynamic sizes");
    check(text, &options(&[&[2], &[3]]), "line 2 (linalg.exp): the operands' shapes [[2], [3]] do not fit");
}

#[test]
fn the_entry_must_be_clear() {
    check("func.func @f() { return } func.func @g() { return }", &options(&[]), "any of @f, @g could be the model");
    check("", &options(&[]), "defines no function");
    let twice = "module { func.func @main() { return } }\n".repeat(2);
    check(&twice, &options(&[]), "line 2 (func.func): @main is defined in two modules");
}

#[test]
fn a_missing_tool_gives_the_install_command() {
    let empty = tempfile::tempdir().unwrap();
    check("", &Options { llvm_directory: Some(empty.path().into()), ..options(&[]) }, "apt-get install mlir-22-tools");
}
