//! A certificate rests on a run of the kernel, covers the tool that ran, and says who vouches for the RTL.

use crate::champions;
use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::symlink;

const PACKAGE: &str = "out/artifacts/targets/gemmini/tiles";
const MANIFEST: &str = "out/artifacts/targets/gemmini/tiles/manifest.yaml";
const TOOL: &str = "tiles/tools/gemmini-opt";
const OUTSIDE: &str = "elsewhere/bin/real-opt";
const RECORD_CERT: &str = "record-cert --record record.json";

fn publisher(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.run(TARGET_PUBLISH, &format!("{words} --target gemmini --remote remote.git --execute"))
}

#[track_caller]
fn install(sandbox: &Sandbox) {
    sandbox.git(".", "init -q --bare -b main remote.git");
    publisher(sandbox, "materialize --source tiles").exits(0);
}

fn installed() -> Sandbox {
    let sandbox = champions::sandbox();
    install(&sandbox);
    sandbox
}

fn gate(sandbox: &Sandbox, flags: &str) -> Outcome {
    sandbox.merlin(&format!("gate ragged.mlir -t gemmini --backend {PACKAGE} --record record.json {flags}"))
}

#[track_caller]
fn check_refused(sandbox: &Sandbox, words: &str, cause: &str) {
    assert_contains(&publisher(sandbox, words).exits(1).stderr(), &[cause]);
}

fn published(sandbox: &Sandbox, file: &str) -> Value {
    serde_yaml::from_str(&sandbox.git("remote.git", &format!("show stable/tiles:{file}"))).unwrap()
}

/// Edits a JSON or YAML file.
fn rewrite(sandbox: &Sandbox, file: &str, edit: impl FnOnce(&mut Value)) {
    let mut document = serde_yaml::from_str(&sandbox.text(file)).unwrap();
    edit(&mut document);
    sandbox.write(file, document.to_string());
}

/// Leaves the record with the keys that the first ones had.
fn age_record(sandbox: &Sandbox) {
    rewrite(sandbox, "record.json", |record| _ = record.as_object_mut().unwrap().remove("outside_programs"));
}

/// The compiler is at [`OUTSIDE`], and the package's tool is a script that `command` makes of that path.
fn with_outside_tool(command: impl Fn(&str) -> String) -> Sandbox {
    let mut sandbox = champions::sandbox();
    sandbox.copy_folder(&sandbox.path("tiles"), "elsewhere");
    fs::rename(sandbox.path("elsewhere/tools"), sandbox.path("elsewhere/bin")).unwrap();
    fs::rename(sandbox.path("elsewhere/bin/gemmini-opt"), sandbox.path(OUTSIDE)).unwrap();
    let outside = sandbox.path(OUTSIDE);
    sandbox.write_script(TOOL, &format!("exec {} \"$@\"", command(outside.to_str().unwrap())));
    sandbox.edit("tiles/manifest.yaml", "tiles/manifest.yaml", "language: python", "language: cpp");
    sandbox.put_on_path(&[&outside]);
    sandbox.set("REAL_OPT", &outside);
    sandbox.set("REAL_HOME", sandbox.path("elsewhere"));
    sandbox
}

#[test]
fn a_kernel_that_never_ran_is_not_certified() {
    let sandbox = champions::sandbox();
    sandbox.edit(TOOL, TOOL, "ADD if p else 0", "0");
    install(&sandbox);
    gate(&sandbox, "--tiers L0").exits(0);
    let check = || {
        assert_contains(&publisher(&sandbox, RECORD_CERT).exits(0).stdout(), &["tiles: incomplete", "no kernel ran"]);
        check_refused(&sandbox, "promote", "its certification is incomplete");
    };
    check();

    // As earlier versions stored it, in the record and then in the manifest.
    age_record(&sandbox);
    rewrite(&sandbox, "record.json", |record| {
        (record["status"], record["cases"][0]["status"]) = (json!("passed"), json!("passed"));
        record["cases"][0]["missing_tiers"] = json!([]);
    });
    check();
    rewrite(&sandbox, MANIFEST, |manifest| manifest["publication"]["certification"] = json!("pass"));
    check_refused(&sandbox, "publish", "its gate did not run its kernels");
}

#[test]
fn certifying_keeps_the_manifests_comments() {
    let sandbox = champions::sandbox();
    sandbox.edit("tiles/manifest.yaml", "tiles/manifest.yaml", "version: 1", "# Ours.\nversion: 1 # for now");
    install(&sandbox);
    gate(&sandbox, "").exits(0);
    for action in [RECORD_CERT, RECORD_CERT, "promote"] {
        publisher(&sandbox, action).exits(0);
    }
    assert_contains(&sandbox.text(MANIFEST), &["# Ours.\nversion: 1 # for now", "certification: pass"]);
}

#[test]
fn an_older_record_still_certifies_a_package_that_holds_its_tool() {
    let sandbox = installed();
    gate(&sandbox, "").exits(0);
    age_record(&sandbox);
    publisher(&sandbox, RECORD_CERT).exits(0);
    publisher(&sandbox, "promote").exits(0);

    let sandbox = with_outside_tool(|_| "\"$REAL_OPT\"".into());
    install(&sandbox);
    gate(&sandbox, "").exits(0);
    age_record(&sandbox);
    check_refused(&sandbox, RECORD_CERT, "its gate did not record which");
}

#[test]
fn a_claim_in_the_manifest_is_no_certificate_and_is_not_published() {
    let sandbox = installed();
    rewrite(&sandbox, MANIFEST, |manifest| {
        manifest["status"] = json!("rtl_certified");
        manifest["publication"] = json!({"certification": "pass", "tier": {"derived_from_rtl": true}});
    });
    check_refused(&sandbox, "promote", "it has no record of a gate");
    publisher(&sandbox, "publish --no-gate").exits(0);
    let [manifest, certificate] = ["manifest.yaml", ".merlin/certification.yaml"].map(|file| published(&sandbox, file));
    assert_eq!(certificate["status"], "unverified");
    let claims = [&manifest["status"], &manifest["publication"]["certification"], &certificate["tier"]];
    assert_eq!(claims, [&Value::Null; 3]);

    gate(&sandbox, "").exits(0);
    publisher(&sandbox, RECORD_CERT).exits(0);
    rewrite(&sandbox, MANIFEST, |manifest| manifest["status"] = json!("rtl_certified"));
    check_refused(&sandbox, "promote", "its gate did not run on RTL");
}

#[test]
fn part_of_a_gate_certifies_nothing() {
    let sandbox = installed();
    gate(&sandbox, "--shard 2/2").exits(0);
    fs::rename(sandbox.path("record.json"), sandbox.path("empty.json")).unwrap();
    gate(&sandbox, "matmul.mlir --shard 1/2").exits(0);
    check_refused(&sandbox, &format!("{RECORD_CERT} --record empty.json"), "1 of 2 shards");

    let home = crate::c_plugin::on_path(&[]);
    home.write("home/manifest.yaml", "{target: plainc, package_id: whole}");
    home.merlin("target publish materialize --source home -t plainc --execute").exits(0);
    let summary = home.merlin("gate matmul.mlir -t plainc --layer Y --record record.json").exits(0).stdout();
    assert_contains(&summary, &["only the layer Y was built"]);
    home.check_error(&format!("target publish {RECORD_CERT} -t plainc"), 1, &["one layer alone"]);
}

#[test]
fn a_certificate_covers_a_tool_outside_the_package() {
    for (command, name) in [
        ("real-opt", "real-opt"),
        ("\"$REAL_OPT\"", "$REAL_OPT"),
        ("python3 \"$REAL_HOME/bin/real-opt\"", "$REAL_HOME/bin/real-opt"),
        ("'PLACE'", "PLACE"),
        ("tools/link", "./tools/link"),
    ] {
        let sandbox = with_outside_tool(|place| command.replace("PLACE", place));
        let name = name.replace("PLACE", sandbox.path(OUTSIDE).to_str().unwrap());
        if command == "tools/link" {
            sandbox.edit(OUTSIDE, OUTSIDE, "Path(__file__)", "Path(__file__).resolve()");
            symlink(sandbox.path(OUTSIDE), sandbox.path("tiles/tools/link")).unwrap();
        }
        install(&sandbox);
        let digest = &sandbox.run("sha256sum", OUTSIDE).stdout()[..64];
        assert_contains(&gate(&sandbox, "").exits(0).stdout(), &["outside the package", digest]);
        assert_contains(&publisher(&sandbox, RECORD_CERT).exits(0).stdout(), &[&format!("holds only with {name}")]);
        publisher(&sandbox, "publish").exits(0);
        assert_eq!(published(&sandbox, ".merlin/certification.yaml")["outside_programs"][&name], digest);

        sandbox.edit(OUTSIDE, OUTSIDE, "ADD if p else 0", "0");
        for action in [RECORD_CERT, "promote", "publish"] {
            check_refused(&sandbox, action, &format!("it was gated with {name}, which is now missing or another"));
        }
    }
}

#[test]
fn a_file_that_would_not_be_published_plays_no_part_in_a_record() {
    let sandbox = champions::sandbox();
    sandbox.write("tiles/.gitignore", "payload/\n");
    let gate = "gate ragged.mlir -t gemmini --backend tiles";
    sandbox.merlin(gate).exits(0);
    let summary = sandbox.merlin(&format!("{gate} --record record.json")).exits(1).stdout();
    assert_contains(&summary, &["tiles/payload/knobs.json", "a copy of the files that would be published"]);
}

#[test]
fn a_record_is_of_the_tool_that_the_sources_build() {
    let sandbox = champions::sandbox();
    let right = sandbox.read(TOOL);
    sandbox.edit(TOOL, TOOL, "ADD if p else 0", "0");
    let build = "build: {command: [cp, tools/gemmini-opt, build/opt], tool_output: build/opt}\ncommands:";
    sandbox.edit("tiles/manifest.yaml", "tiles/manifest.yaml", "commands:", build);
    sandbox.merlin("compile ragged.mlir -t gemmini --backend tiles").exits(0);
    sandbox.write("tiles/build/opt", right);
    assert_eq!(
        sandbox.merlin("gate ragged.mlir -t gemmini --backend tiles --json").exits(1).json()["status"],
        "failed"
    );
}

#[test]
fn a_tool_that_the_build_takes_from_outside_is_covered() {
    let sandbox = with_outside_tool(|_| "false".into());
    let build = "build: {command: [sh, -c, 'ln -s \"$(command -v real-opt)\" build/opt'], tool_output: build/opt}";
    sandbox.edit("tiles/manifest.yaml", "tiles/manifest.yaml", "commands:", &format!("{build}\ncommands:"));
    let record = sandbox.merlin("gate ragged.mlir -t gemmini --backend tiles --json").exits(0).json();
    assert_eq!(record["outside_programs"]["real-opt"], sandbox.run("sha256sum", OUTSIDE).stdout()[..64]);
}

#[test]
fn a_change_during_the_gate_leaves_no_record() {
    for (file, cause) in
        [("\"$0\"", "changed its own files during the gate"), ("\"$REAL_OPT\"", "it changed during the gate")]
    {
        let sandbox = with_outside_tool(|_| "real-opt".into());
        sandbox.write_script(TOOL, &format!("echo '#' >> {file}\nexec real-opt \"$@\""));
        sandbox.check_error("gate ragged.mlir -t gemmini --backend tiles --record record.json", 1, &[cause]);
    }
    let home = crate::c_plugin::on_path(&[]);
    home.write("home/manifest.yaml", "{target: plainc, package_id: whole}");
    let gate = "gate matmul.mlir -t plainc --record record.json --dump-dir home/dumps";
    home.check_error(gate, 1, &["package whole changed during the gate"]);
}

#[test]
fn a_package_with_mistyped_commands_is_not_passed_over() {
    let sandbox = champions::sandbox();
    sandbox.edit("tiles/manifest.yaml", "tiles/manifest.yaml", "commands:", "comands:");
    assert_contains(&sandbox.merlin("gate matmul.mlir -t gemmini --backend tiles").exits(1).stdout(), &["`commands`?"]);
}

#[test]
fn rtl_on_the_users_word_is_called_that_everywhere() {
    let sandbox = installed();
    sandbox.write_script("sim", &format!("exec '{MERLIN}' run \"$1\" -t gemmini"));
    let words = format!("gate ragged.mlir -t gemmini --backend {PACKAGE} --tiers L3 --set rtl=true");
    let words = words + " --record record.json --junit gate.xml --sim";
    let summary = sandbox.run_with(MERLIN, words.split(' ').chain(["cmd:./sim {elf}"])).exits(0).stdout();
    for text in [summary, sandbox.text("gate.xml"), publisher(&sandbox, RECORD_CERT).exits(0).stdout()] {
        assert_contains(&text, &["certified", "RTL is only the user"]);
    }
    assert_contains(&sandbox.text("record.json"), &[r#""rtl_on_users_word": true"#]);
    publisher(&sandbox, "publish").exits(0);
    let tier =
        json!({"derived_from_rtl": true, "rtl_on_users_word": true, "cycle_accurate": false, "oracles": ["cmd"]});
    assert_eq!(published(&sandbox, ".merlin/certification.yaml")["tier"], tier);
    assert_contains(&publisher(&sandbox, "index").exits(0).stdout(), &["| `pass` | `on the publisher's word` |"]);
}
