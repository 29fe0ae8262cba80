//! Holds the tree to `docs/architecture.md`: its folders, which crate may use which, and that `core` names no target.

use crate::support::*;
use crate::tree;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// Each crate's folder, the crates that it may use, and those that its tests may use besides.
///
/// A name that ends in `/` is every crate under it, and `../NAME` is a crate of the same home.
const RULES: &[(&str, &str, &str)] = &[
    ("contracts", "", ""),
    ("core/buffer", "", ""),
    ("core/llvm", "", ""),
    ("core/mlir", "", ""),
    ("core/sim", "", ""),
    ("core/upstream", "core/buffer", ""),
    ("core/import", "core/buffer core/llvm core/mlir core/upstream", ""),
    ("core/quantize", "core/buffer core/import", ""),
    ("core/plugin", "core/buffer", ""),
    ("core/codegen", "core/buffer core/llvm core/mlir core/plugin", ""),
    ("core/vector", "core/buffer core/codegen", "core/llvm core/sim core/testbed"),
    ("core/cases", "core/buffer core/upstream", ""),
    ("core/testbed", "core/buffer core/cases core/codegen core/plugin core/sim", ""),
    ("registry", "contracts core/plugin", ""),
    ("targets/aie-mlir/device", "contracts core/mlir core/plugin", ""),
    ("targets/aie-mlir/emulator", "../device core/buffer core/llvm core/mlir core/plugin", ""),
    ("targets/aie-mlir/extract", "../device core/llvm core/mlir core/plugin", ""),
    ("targets/aie-mlir/plugin", "../device ../emulator ../extract contracts core/", ""),
    ("targets/aie-mlir/dylib", "../plugin core/plugin", ""),
    ("targets/atlas-mlir/hardware", "", ""),
    ("targets/atlas-mlir/device", "../hardware", ""),
    ("targets/atlas-mlir/lowering", "../hardware core/buffer", ""),
    ("targets/atlas-mlir/compiler", "../hardware ../lowering core/buffer core/codegen", ""),
    ("targets/atlas-mlir/plugin", "../compiler ../device ../hardware ../lowering contracts core/", ""),
    ("targets/atlas-mlir/dylib", "../plugin core/plugin", ""),
    // The compiler and the device model share only `hardware`, so that one can catch the other's mistakes.
    ("targets/gemmini-mlir/hardware", "", ""),
    ("targets/gemmini-mlir/lowering", "core/buffer", ""),
    ("targets/gemmini-mlir/compiler", "../hardware ../lowering core/buffer core/codegen", "../judge ../plugin core/"),
    ("targets/gemmini-mlir/device", "../hardware core/sim", ""),
    ("targets/gemmini-mlir/judge", "../compiler ../device ../hardware core/codegen core/sim", ""),
    ("targets/gemmini-mlir/dialect", "core/llvm", ""),
    ("targets/gemmini-mlir/passes", "../compiler ../hardware core/buffer core/codegen core/mlir", ""),
    (
        "targets/gemmini-mlir/plugin",
        "../compiler ../device ../dialect ../hardware ../judge ../lowering ../passes contracts core/",
        "",
    ),
    ("targets/gemmini-mlir/opt", "../dialect ../passes ../plugin contracts core/", ""),
    ("targets/gemmini-mlir/dylib", "../plugin core/plugin", ""),
    ("targets/radiance-mlir/hardware", "", ""),
    ("targets/radiance-mlir/device", "../hardware", ""),
    ("targets/radiance-mlir/lowering", "core/buffer", ""),
    ("targets/radiance-mlir/compiler", "../hardware ../lowering core/buffer core/codegen", ""),
    ("targets/radiance-mlir/plugin", "../compiler ../device ../hardware ../lowering contracts core/", ""),
    ("targets/radiance-mlir/dylib", "../plugin core/plugin", ""),
    ("targets/rvv-mlir/plugin", "contracts core/", ""),
    ("targets/rvv-mlir/dylib", "../plugin core/plugin", ""),
    ("cli/template/plugin", "contracts core/", ""),
    ("fuzz", "contracts core/ fuzz/toy", ""),
    ("fuzz/toy", "", ""),
    // The driver reaches code generation and simulation only through a plugin's table.
    (
        "driver",
        "contracts registry core/buffer core/import core/plugin core/quantize core/upstream \
         targets/aie-mlir/plugin targets/atlas-mlir/plugin targets/gemmini-mlir/plugin \
         targets/radiance-mlir/plugin targets/rvv-mlir/plugin",
        "core/llvm",
    ),
    ("iree", "driver core/buffer core/llvm core/mlir core/plugin", ""),
    (
        "cli",
        "driver iree contracts registry core/buffer core/import core/llvm core/plugin targets/gemmini-mlir/opt",
        "core/ targets/",
    ),
];

#[derive(Clone)]
struct Dependency {
    folder: String,
    is_for_tests: bool,
}

/// Each crate's folder, and the workspace's crates that its manifest asks for.
type Workspace = BTreeMap<String, Vec<Dependency>>;

fn workspace() -> Workspace {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(repository());
    let metadata: Value = serde_json::from_str(&Outcome(cargo.output().unwrap()).exits(0).stdout()).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let folder = |package: &Value| {
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        folder.strip_prefix(metadata["workspace_root"].as_str().unwrap()).unwrap().display().to_string()
    };
    let ours = |dependency: &Value| {
        let package = packages.iter().find(|package| package["name"] == dependency["name"])?;
        Some(Dependency { folder: folder(package), is_for_tests: dependency["kind"] == "dev" })
    };
    let dependencies = |package: &Value| package["dependencies"].as_array().unwrap().iter().filter_map(ours).collect();
    packages.iter().map(|package| (folder(package), dependencies(package))).collect()
}

fn allows(names: &str, user: &str, used: &str) -> bool {
    names.split_whitespace().any(|name| match name.strip_prefix("../") {
        Some(sibling) => Path::new(user).with_file_name(sibling) == Path::new(used),
        None => name == used || name.ends_with('/') && used.starts_with(name),
    })
}

fn breaches(workspace: &Workspace) -> Vec<String> {
    let gone = RULES.iter().filter(|(folder, ..)| !workspace.contains_key(*folder));
    let mut found: Vec<_> = gone.map(|(folder, ..)| format!("{folder} has a rule but is no crate")).collect();
    for (user, dependencies) in workspace {
        let Some((_, always, in_tests)) = RULES.iter().find(|(folder, ..)| folder == user) else {
            found.push(format!("{user} has no rule"));
            continue;
        };
        for Dependency { folder, is_for_tests } in dependencies {
            if !(allows(always, user, folder) || *is_for_tests && allows(in_tests, user, folder)) {
                found.push(format!("{user} may not use {folder}"));
            }
        }
    }
    found
}

#[test]
fn crates_use_only_what_their_rules_allow() {
    assert_eq!(breaches(&workspace()), [""; 0], "see RULES in {}", file!());
}

#[test]
fn a_forbidden_dependency_and_a_new_crate_are_breaches() {
    let sound = workspace();
    for (user, used, is_for_tests, expected) in [
        ("core/sim", "targets/gemmini-mlir/device", true, "core/sim may not use targets/gemmini-mlir/device"),
        ("targets/rvv-mlir/plugin", "targets/gemmini-mlir/compiler", false, "may not use targets/gemmini-mlir/"),
        ("targets/gemmini-mlir/device", "targets/gemmini-mlir/compiler", false, "device may not use"),
        ("core/vector", "core/sim", false, "vector may not use core/sim"),
        ("core/new", "core/buffer", false, "core/new has no rule"),
    ] {
        let mut changed = sound.clone();
        changed.entry(user.into()).or_default().push(Dependency { folder: used.into(), is_for_tests });
        assert_contains(&breaches(&changed).concat(), &[expected]);
    }
}

#[test]
fn the_page_lists_the_folders_that_there_are() {
    let page = tree::text("docs/architecture.md");
    let table = page.split("\n## ").find(|section| section.starts_with("The folders")).unwrap();
    let listed: Vec<_> = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    for folder in &listed {
        assert!(repository().join(folder).is_dir(), "docs/architecture.md lists {folder}, which is gone");
    }
    for folder in workspace().keys() {
        let is_listed = listed.iter().any(|row| Path::new(folder).starts_with(row));
        assert!(is_listed, "docs/architecture.md does not list {folder}");
    }
}

/// The first bundled target that is a word of `text`, or part of an identifier.
fn named_target(text: &str) -> Option<String> {
    let mut spaced = String::new();
    for (previous, letter) in " ".chars().chain(text.chars()).zip(text.chars()) {
        spaced.extend((previous.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
    }
    let homes = std::fs::read_dir(repository().join("targets")).unwrap();
    let mut names =
        homes.filter_map(|home| Some(home.unwrap().file_name().to_str()?.strip_suffix("-mlir")?.to_owned()));
    names.find(|name| spaced.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| word == name))
}

#[test]
fn core_names_no_target() {
    assert_eq!(named_target("if is_gemmini {").as_deref(), Some("gemmini"));
    assert_eq!(named_target("struct ForAieTiles;").as_deref(), Some("aie"));
    for path in tree::files("core") {
        // RVV is also the name of the specification, which the simulator's tests cite, and starts two of QEMU's options.
        let text = tree::text(&path).replace("RVV 1.0", "").replace(",rvv_", "");
        assert_eq!(named_target(&text), None, "{path} names a target");
    }
}

/// For each top-level module of a crate, the others that its files name.
fn imports(source: &str) -> BTreeMap<String, Vec<String>> {
    let mut imports = BTreeMap::<_, Vec<_>>::new();
    for path in tree::files(source).into_iter().filter(|path| path.ends_with(".rs")) {
        let module = path[source.len() + 1..].split(['/', '.']).next().unwrap().to_owned();
        let text = tree::text(&path);
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let first_word = |path: &str| path.trim().chars().take_while(|&it| it.is_alphanumeric() || it == '_').collect();
        let named = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').map(first_word).collect(),
            None => vec![first_word(rest)],
        });
        imports.entry(module.clone()).or_default().extend(named.filter(|name: &String| *name != module));
    }
    imports
}

/// The modules that are left when those that depend on no other are taken away, again and again.
fn circling(mut imports: BTreeMap<String, Vec<String>>) -> Vec<String> {
    while let Some(leaf) = imports.keys().find(|&name| imports[name].iter().all(|used| !imports.contains_key(used))) {
        imports.remove(&leaf.clone());
    }
    imports.into_keys().collect()
}

#[test]
fn the_modules_of_the_command_and_the_driver_form_no_circle() {
    for source in ["cli/src", "driver/src"] {
        assert_eq!(circling(imports(source)), [""; 0], "in {source}");
    }
    let mut circular = imports("cli/src");
    circular.get_mut("files").unwrap().push("terminal".into());
    assert!(circling(circular).contains(&"terminal".into()));
}

#[test]
fn no_crate_below_the_command_names_its_flags() {
    let flags = ["--input", "--set ", "--timeout", "--dump-dir", "--emit ", "--backend", "--approximate", "--sim "];
    let sources = ["core", "driver", "registry", "contracts"].into_iter().flat_map(tree::files);
    for path in sources.filter(|path| path.contains("/src/") && path.ends_with(".rs")) {
        let text = tree::text(&path);
        let mut code = text.lines().filter(|line| !line.trim_start().starts_with("//") && !line.contains("`merlin "));
        assert_eq!(code.find(|line| flags.iter().any(|flag| line.contains(flag))), None, "in {path}");
    }
}
