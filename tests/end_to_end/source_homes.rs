//! Homes whose plugins are Rust source, built away from this repository against the crates that `merlin` carries.

use crate::support::*;
use std::path::Path;

/// Keeps compiled dependencies from one test, and one run, to the next. Unoptimised code builds faster.
pub fn with_shared_cache() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugin-cache");
    sandbox.set("CARGO_TARGET_DIR", cache.join("target"));
    sandbox.set("XDG_CACHE_HOME", cache);
    sandbox.set("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
    sandbox
}

/// Writes a home whose package, always of one name, describes itself by running `describe`.
fn write_home(sandbox: &mut Sandbox, name: &str, describe: &str) {
    let page = include_str!("../../docs/building-plugins.md");
    let manifest = page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let source = format!(
        "use merlin_plugin::*;
        struct Npu;
        impl Plugin for Npu {{
            fn describe(_: &Context) -> Result<Description> {{ {describe} }}
            fn compile(_: &Context, _: Job) -> Result<Artifact> {{ panic!(\"out of beads\") }}
            fn run(_: &Context, _: Run) -> Result<Execution> {{ Ok(Execution::default()) }}
        }}
        export!(Npu);"
    );
    let contract = format!("name: {name}\nnative_plugin: {{cargo: plugin}}");
    sandbox.write(&format!("homes/{name}/contracts/target_contract.yaml"), contract);
    sandbox.write(&format!("homes/{name}/plugin/Cargo.toml"), manifest);
    sandbox.write(&format!("homes/{name}/plugin/src/lib.rs"), source);
    sandbox.set("MERLIN_TARGET_PATH", "homes");
}

#[test]
fn gemmini_is_fetched_built_once_and_runs_lenet() {
    let mut sandbox = with_shared_cache();
    // Neither a surrounding workspace nor its configuration has a say.
    sandbox.write("Cargo.toml", "[workspace]");
    sandbox.write(".cargo/config.toml", "build.rustc = 'false'");
    sandbox.copy_folder(&repository().join("targets/gemmini-mlir"), "remote");
    let run = format!("run {LENET} --target gemmini --input {DIGIT} --require-offload --json -v");
    let linked = sandbox.merlin(&run).exits(0).json();
    sandbox.commit("remote", &[]);
    sandbox.fetch("gemmini --url remote").exits(0);

    let first = sandbox.merlin(&run);
    assert_contains(&first.exits(0).stderr(), &["Compiling merlin-gemmini-dylib", "plugin-cache/merlin/plugins/"]);
    assert_eq!(first.json()["status"], "verified");
    assert_eq!(first.json(), linked);
    assert_eq!(sandbox.git("out/build/generated/gemmini", "status --porcelain --ignored"), "");

    sandbox.set("PATH", "");
    assert_contains(&sandbox.merlin("target build gemmini").exits(0).stdout(), &["is built and loads"]);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_the_other_homes_build_from_their_folders_alone() {
    for name in ["atlas", "radiance", "rvv", "aie"] {
        let mut sandbox = with_shared_cache();
        let program = if name == "atlas" { "examples/fp8-layer.mlir" } else { "matmul.mlir" };
        let run = &format!("run {program} --target {name} --require-offload --json");
        let linked = sandbox.merlin(run).exits(0).json();
        sandbox.copy_folder(&repository().join(format!("targets/{name}-mlir")), "home");
        sandbox.set("MERLIN_TARGET_PATH", "home");
        assert_contains(&sandbox.merlin(&format!("target build {name}")).exits(0).stdout(), &["is built and loads"]);
        assert_eq!(sandbox.merlin(run).exits(0).json(), linked);
    }
}

#[test]
fn a_panic_in_a_library_is_an_error_that_names_the_plugin() {
    let mut sandbox = with_shared_cache();
    write_home(&mut sandbox, "abacus", "Ok(Description::default())");
    let outcome = sandbox.merlin("compile matmul.mlir --target abacus -o beads");
    assert_contains(&outcome.exits(1).stderr(), &["the abacus plugin broke in `compile`: it panicked: out of beads"]);
}

#[test]
fn each_home_gets_its_own_latest_code() {
    let mut sandbox = with_shared_cache();
    write_home(&mut sandbox, "one", r#"Err(Error::failed("first"))"#);
    write_home(&mut sandbox, "two", r#"Err(Error::failed("second"))"#);
    let check = |name: &str, says: &str| {
        assert_contains(&sandbox.merlin(&format!("target build {name}")).exits(1).stderr(), &[says]);
    };
    check("one", "error: first");
    check("two", "error: second");
    // This outdates our record, but not Cargo's, whose library is by now the other home's.
    sandbox.write("homes/one/Cargo.toml", "[workspace]\nmembers = ['plugin']");
    check("one", "error: first");
    sandbox.edit("homes/one/plugin/src/lib.rs", "homes/one/plugin/src/lib.rs", "first", "third");
    check("one", "error: third");
}

#[test]
fn another_version_of_our_crates_is_refused() {
    let mut sandbox = with_shared_cache();
    write_home(&mut sandbox, "npu", "todo!()");
    sandbox.edit("homes/npu/plugin/Cargo.toml", "homes/npu/plugin/Cargo.toml", r#""0.1""#, r#""9""#);
    // A folder stands in for the public registry.
    sandbox.set("CARGO_HOME", sandbox.path("cargo"));
    sandbox.write("cargo/config.toml", "[source]\ncrates-io.replace-with = 'mine'\nmine.directory = 'registry'");
    sandbox.write("registry/README", "");
    let supplied = format!("this merlin supplies version {}", env!("CARGO_PKG_VERSION"));
    assert_contains(&sandbox.merlin("target build npu").exits(1).stderr(), &["npu/plugin/Cargo.toml: ", &supplied]);

    sandbox.write("registry/namesake/Cargo.toml", "[package]\nname = 'merlin-plugin'\nversion = '9.0.0'");
    sandbox.write("registry/namesake/src/lib.rs", "");
    sandbox.write("registry/namesake/.cargo-checksum.json", r#"{"files": {}}"#);
    sandbox.check_error("target build npu", 1, &[r#"it asks for merlin-plugin "9.0.0""#, &supplied]);
}

#[test]
fn a_bundled_plugin_needs_no_building() {
    let mut sandbox = Sandbox::new();
    assert_contains(&sandbox.merlin("target build gemmini").exits(0).stdout(), &["part of this merlin"]);
    sandbox.write("home/contracts/target_contract.yaml", "name: gemmini\nplugin: {backend: backend.py}");
    sandbox.set("MERLIN_TARGET_PATH", "home");
    assert_contains(&sandbox.merlin("target build gemmini").exits(0).stdout(), &["gemmini is ready", "bundled"]);
}
