//! Our own compiler as a champion: `targets/gemmini-mlir/package`, which launches `gemmini-opt`.

use crate::champions;
use crate::support::*;
use std::fs;
use std::os::unix::fs::symlink;

const INSTALLED: &str = "out/artifacts/targets/gemmini/merlin_rs";

/// Copies the package to `package`. For version 2 of the kernel ABI, `home` says that the harness uses it too.
fn add_package(sandbox: &mut Sandbox, abi: u8) {
    let home = repository().join("targets/gemmini-mlir");
    sandbox.copy_folder(&home.join("package"), "package");
    sandbox.put_on_path(&[GEMMINI_OPT.as_ref()]);
    if abi == 2 {
        sandbox.edit("package/flags.txt", "package/flags.txt", "abi=1", "abi=2");
        let contract = fs::read_to_string(home.join("contracts/target_contract.yaml")).unwrap();
        let contract = contract.replace("native_plugin:\n  cargo: dylib\n", "");
        sandbox.write(
            "home/contracts/target_contract.yaml",
            contract.replace("harness_abi:", "harness_abi:\n  version: 2"),
        );
        sandbox.set("MERLIN_TARGET_PATH", sandbox.path("home"));
    }
}

#[test]
fn it_is_published_fetched_and_gated_under_each_kernel_abi() {
    for abi in [1, 2] {
        let mut sandbox = champions::sandbox();
        add_package(&mut sandbox, abi);
        sandbox.git(".", "init -q --bare -b main remote.git");
        let publisher = |words: &str| {
            sandbox.merlin(&format!("target publish {words} --target gemmini --execute")).exits(0);
        };
        publisher("materialize --source package");
        sandbox.merlin(&format!("gate matmul.mlir -t gemmini --backend {INSTALLED} --record record.json")).exits(0);
        publisher("record-cert --champion merlin_rs --record record.json");
        publisher("publish --remote remote.git");
        let certificate = sandbox.git("remote.git", "show stable/merlin_rs:.merlin/certification.yaml");
        let digest = sandbox.run_with("sha256sum", [GEMMINI_OPT]).exits(0).stdout();
        assert_contains(&certificate, &[&format!("gemmini-opt: {}", &digest[..64])]);

        sandbox.set("MERLIN_TARGET_PATH", "");
        sandbox.fetch("gemmini --url remote.git --champion stable/merlin_rs").exits(0);
        let record = sandbox.merlin("gate ragged.mlir -t gemmini --json").exits(0).json();
        assert_eq!((&record["package"], &record["status"]), (&"merlin_rs".into(), &"passed".into()));
        assert!(record["cases"][0]["instruction_classes"]["MVOUT"].as_u64() > Some(0));

        // The two conventions really differ: a kernel for the other one fails.
        let flags = "out/build/generated/gemmini/flags.txt";
        sandbox.edit(flags, flags, &format!("abi={abi}"), &format!("abi={}", 3 - abi));
        let other = sandbox.merlin("run ragged.mlir -t gemmini --backend out/build/generated/gemmini --json");
        assert_eq!(other.exits(1).json()["status"], "mismatch");
    }
}

#[test]
fn the_launcher_prefers_the_packages_own_copy_of_the_tool() {
    let mut sandbox = Sandbox::new();
    add_package(&mut sandbox, 1);
    fs::create_dir(sandbox.path("package/bin")).unwrap();
    symlink(which::which("echo").unwrap(), sandbox.path("package/bin/gemmini-opt")).unwrap();
    sandbox.write("package/flags.txt", "\u{feff}--kernel-abi=2\r\n\r\n--set=params={package}/params.h\r\n");
    let header = sandbox.path("package").canonicalize().unwrap().join("params.h");
    let words = sandbox.run(sandbox.path("package/launcher.py").to_str().unwrap(), "in.mlir").exits(0).stdout();
    assert_eq!(words, format!("--kernel-abi=2 --set=params={} in.mlir\n", header.display()));
}

#[test]
#[ignore = "needs the corpus"]
fn upstreams_integer_capsules_give_their_digests_under_each_kernel_abi() {
    for abi in [1, 2] {
        let mut sandbox = crate::corpus::with_upstream();
        add_package(&mut sandbox, abi);
        let expected = sandbox.text("upstream/capsules/expected.txt");
        let lines: Vec<Vec<_>> = expected.lines().map(|line| line.split(' ').collect()).collect();
        assert!(!lines.is_empty());
        for results in lines.chunk_by(|a, b| a[0] == b[0]) {
            let capsule = results[0][0];
            let run = format!("run upstream/capsules/{capsule} -t gemmini --backend package --set timing=off --json");
            let report = sandbox.merlin(&run).exits(0).json();
            for (output, line) in results.iter().enumerate() {
                assert_eq!(report["outputs"][output]["digest"], line[5], "{capsule} under version {abi}");
            }
            // Upstream's grader fails a kernel that does not drive the accelerator.
            assert!(report["metrics"]["accelerator_instructions"].as_u64() > Some(0), "{capsule}");
        }
    }
}
