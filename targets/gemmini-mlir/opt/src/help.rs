//! The text of `--help`.

use crate::{package, target};
use anyhow::Result;
use merlin_gemmini_passes::PASSES;

const INTRODUCTION: &str = "\
Runs Gemmini's passes and MLIR's own on a file, in the order given.

Usage: gemmini-opt [FILE|-] [-o FILE] [--set KEY=VALUE]... [--PASS[=\"key=value ...\"]]...

A flag may have one dash or two. Any that is not listed here goes to stock mlir-opt, in its place in the order.
";

const EXAMPLE: &str =
    "\nExample:\n  gemmini-opt model.mlir --convert-linalg-to-gemmini --lower-gemmini -o kernel.mlir\n";

const FLAGS: [(&str, &str); 12] = [
    ("-o FILE", "Write there, and only if everything succeeds"),
    ("--pass-pipeline=TEXT", "Passes as builtin.module(PASS{key=value},...)"),
    ("--split-input-file", "Treat the text between `// -----` lines as separate files"),
    ("--verify-diagnostics", "Check diagnostics against the file's expected-error and like comments"),
    ("--mlir-print-op-generic", "Print the generic form; mlir-opt's other printing flags work too"),
    ("--mlir-print-ir-after=PASS", "Show the IR on standard error after a pass"),
    ("--mlir-print-ir-before=PASS", "Likewise before it"),
    ("--mlir-print-ir-after-all", "After every pass; there is also --mlir-print-ir-before-all"),
    ("--print-dialect-plugin", "Print the path to give mlir-opt --load-dialect-plugin"),
    ("--print-dialect-reference", "Print the dialect's reference page"),
    ("--help", "Print this"),
    ("--version", "Print the version"),
];

const PACKAGE_FLAGS: [(&str, &str); 3] = [
    ("--emit-command-buffer=FILE", "Write upstream Merlin's command buffer for a merlin_iface program"),
    ("--emit-target-artifact", "Print its kernel in the LLVM dialect"),
    ("--kernel-abi=1|2", "The kernel takes padded buffers (1, the default) or dense ones (2)"),
];

/// What `--help` prints.
pub fn text() -> Result<String> {
    let row = |(name, help): (&str, &str)| format!("  {name:<30}{help}\n");
    let passes = PASSES.iter().map(|pass| (pass.name, pass.help));
    let passes = passes.chain([(package::CONVERT, "Schedule a merlin_iface program; this must be the first pass")]);
    let setting = |option: merlin_plugin::TargetOption| {
        let value = if option.choices.is_empty() { "VALUE".into() } else { option.choices.join("|") };
        row((&format!("{}={value}", option.name), &option.help))
    };
    let sections: [(&str, String); 4] = [
        ("Passes", passes.map(|(name, help)| row((&format!("--{name}"), help))).collect()),
        ("Options", FLAGS.map(row).concat()),
        ("As a compiler package", PACKAGE_FLAGS.map(row).concat()),
        ("Keys of --set", target::options()?.into_iter().map(setting).collect()),
    ];
    Ok(INTRODUCTION.to_owned() + &sections.map(|(title, rows)| format!("\n{title}:\n{rows}")).concat() + EXAMPLE)
}
