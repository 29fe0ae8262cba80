//! Runs the `$ merlin` and `$ gemmini-opt` commands that the documentation shows.

use crate::support::*;
use std::fs;

/// Each must succeed, and print the last line that the page shows for it.
#[test]
fn documented_commands_work() {
    for page in [
        "README.md",
        "docs/aie.md",
        "docs/atlas.md",
        "docs/commands.md",
        "docs/contracts.md",
        "docs/firmware.md",
        "docs/gating.md",
        "docs/gemmini-opt.md",
        "docs/getting-started.md",
        "docs/programs.md",
        "docs/radiance.md",
        "docs/reports.md",
        "docs/rvv.md",
        "docs/other-gemminis.md",
        "docs/writing-a-target.md",
    ] {
        check_commands(page);
    }
}

#[test]
#[ignore = "needs IREE"]
fn documented_iree_commands_work() {
    check_commands("docs/iree.md");
}

fn check_commands(page: &str) {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(repository().join("targets"), sandbox.path("targets")).unwrap();
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let programs = [("merlin ", MERLIN), ("gemmini-opt ", GEMMINI_OPT)];
    let ours = |example| programs.iter().find_map(|(name, path)| Some((path, str::strip_prefix(example, name)?)));
    let examples: Vec<_> = text.split("\n$ ").skip(1).filter_map(ours).collect();
    assert!(!examples.is_empty(), "{page} shows no command");
    for (program, example) in examples {
        let mut lines = example.lines().take_while(|&line| line != "```");
        let words = shlex::split(lines.next().unwrap()).unwrap();
        let output = sandbox.run_with(program, words).exits(0).stdout();
        assert_contains(&output, lines.last().as_slice());
    }
}
