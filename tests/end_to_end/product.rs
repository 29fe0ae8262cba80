//! What any command-line tool owes its users: a doctor, manuals, versions, plain output, pipes and reproducible files.

use crate::support::*;
use std::fs;
use std::os::unix::fs::symlink;

const PROGRAMS: [&str; 4] = [MERLIN, TARGET_FETCH, TARGET_PUBLISH, GEMMINI_OPT];

#[test]
fn the_doctor_fails_only_if_a_program_cannot_run() {
    let mut sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("llvm")).unwrap();
    sandbox.set("MERLIN_LLVM_BIN", sandbox.path("llvm"));
    let advice = ["to get clang: sudo apt-get install clang-22\n", "gemmini: clang was not found"];
    assert_contains(&sandbox.merlin("doctor").exits(1).stdout(), &advice);

    symlink(llvm("clang"), sandbox.path("llvm/clang")).unwrap();
    symlink(which::which("false").unwrap(), sandbox.path("llvm/ld.lld")).unwrap();
    let report = sandbox.merlin("doctor --json").exits(1).json();
    assert_eq!(report["ready"], false);
    assert_contains(report["trials"][1]["error"].as_str().unwrap(), &["ld.lld could not build"]);

    symlink(llvm("ld.lld"), sandbox.path("llvm/ld.lld-22")).unwrap();
    let report = sandbox.merlin("doctor --json").exits(0).json();
    let tool = |name| report["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
    assert_eq!(report["ready"], true);
    assert!(tool("clang")["version"].as_str().unwrap().starts_with("22."));
    assert!(tool("mlir-opt")["path"].is_null());
}

#[test]
fn the_doctor_looks_for_mlirs_headers() {
    let mut sandbox = Sandbox::new();
    sandbox.write_script("llvm/bin/mlir-tblgen", "");
    sandbox.set("MERLIN_LLVM_BIN", sandbox.path("llvm/bin"));
    for header in ["mlir/IR/OpBase.td", "llvm/ADT/StringRef.h"] {
        assert_contains(&sandbox.merlin("doctor").stdout(), &["to get MLIR's headers: ", "libmlir-22-dev"]);
        sandbox.write(&format!("llvm/include/{header}"), "");
    }
    let report = sandbox.merlin("doctor").stdout();
    assert!(report.contains("llvm/include") && !report.contains("to get MLIR's headers"), "{report}");
}

#[test]
fn every_command_has_a_page_an_example_and_a_version() {
    let sandbox = Sandbox::new();
    let version = format!(" {}\n", env!("CARGO_PKG_VERSION"));
    sandbox.merlin("man man1").exits(0);
    let page = |name: &str| sandbox.text(&format!("man1/{name}.1"));
    for program in PROGRAMS {
        let name = program.rsplit('/').next().unwrap();
        assert_eq!(sandbox.run(program, "--version").exits(0).stdout(), format!("{name}{version}"));
        assert_contains(&page(name), &[&format!(".TH {name} 1")]);
        let help = sandbox.run(program, "--help").exits(0).stdout();
        assert_contains(help.split("\nExample").nth(1).unwrap_or(&help), &[&format!(":\n  {name} ")]);
    }
    for name in sandbox.list("man1") {
        let page = sandbox.text(&format!("man1/{name}"));
        assert!(page.contains("Example") || page.contains(".SH SUBCOMMANDS"), "{name} has no example");
    }
    assert_contains(&page("merlin-run"), &[r"\-\-require\-offload"]);
    assert_contains(&sandbox.merlin("target new --version").exits(0).stdout(), &[&version]);
}

#[test]
fn completions_know_the_flags() {
    let sandbox = Sandbox::new();
    for shell in ["zsh", "fish"] {
        assert_contains(&sandbox.merlin(&format!("completions {shell}")).exits(0).stdout(), &["require-offload"]);
    }
    for (program, typed, completed) in [
        ("merlin", "doc", "doctor\n"),
        ("merlin-target-fetch", "--no-u", "--no-update\n"),
        ("merlin-target-publish", "--exe", "--execute\n"),
    ] {
        let script = sandbox.merlin(&format!("completions bash {program}")).exits(0).stdout();
        let function = format!("$(complete -p {program} | grep -o ' _[^ ]*')");
        let tab = format!("COMP_WORDS=({program} {typed}) COMP_CWORD=1; {function} {program} {typed} {program}");
        sandbox.write("try", format!("{script}\n{tab}; echo $COMPREPLY"));
        assert_eq!(sandbox.run("bash", "try").exits(0).stdout(), completed);
    }
}

#[test]
fn no_color_wins() {
    let mut sandbox = Sandbox::new();
    let is_coloured = |sandbox: &Sandbox, program, words| {
        let outcome = sandbox.run(program, words);
        (outcome.stdout() + &outcome.stderr()).contains('\x1b')
    };
    sandbox.set("CLICOLOR_FORCE", "1");
    sandbox.set("NO_COLOR", "");
    assert!(is_coloured(&sandbox, MERLIN, "--help"));
    sandbox.set("NO_COLOR", "1");
    for program in PROGRAMS {
        assert!(!is_coloured(&sandbox, program, "--help") && !is_coloured(&sandbox, program, "a b c"), "{program}");
    }
    assert!(!is_coloured(&sandbox, MERLIN, "run matmul.mlir --target gemmini -vv"));
}

#[test]
fn closed_pipes_are_no_panic() {
    let sandbox = Sandbox::new();
    for (program, words) in [
        (MERLIN, "--help"),
        (MERLIN, "completions bash"),
        (MERLIN, "target list"),
        (MERLIN, "run matmul.mlir --target gemmini -vv"),
        (MERLIN, "run absent.onnx --target gemmini"),
        (TARGET_FETCH, "npu --print-url"),
        (TARGET_PUBLISH, "inspect --target gemmini"),
        (GEMMINI_OPT, "--help"),
        (GEMMINI_OPT, "examples/dialect/linalg-product.mlir --mlir-print-ir-after-all --canonicalize"),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(program);
        command.args(words.split(' ')).stdout(writer.try_clone().unwrap()).stderr(writer);
        let code = command.status().unwrap().code();
        assert!(matches!(code, Some(0 | 1)), "{words} ended with {code:?}");
    }
}

#[test]
fn the_same_input_gives_the_same_elf_in_any_folder() {
    for target in ["gemmini", "rvv"] {
        let [first, second] = ["a/model.onnx", "some/other place/net.onnx"].map(|name| {
            let mut sandbox = Sandbox::new();
            sandbox.write(name, sandbox.read(LENET));
            sandbox.set("TMPDIR", sandbox.path(name).parent().unwrap());
            let mut merlin = sandbox.command(MERLIN);
            merlin.arg("compile").arg(sandbox.path(name)).args(["--target", target, "--input", DIGIT, "-o", "out.elf"]);
            Outcome(merlin.output().unwrap()).exits(0);
            sandbox.read("out.elf")
        });
        assert!(first.starts_with(b"\x7fELF") && first == second, "the ELFs for {target} differ");
    }
}
