//! Runs the `$ merlin` commands that the documentation shows.

use crate::support::*;
use std::fs;

/// Each must succeed, and print the last line that the page shows for it.
#[test]
fn documented_commands_work() {
    for page in [
        "README.md",
        "docs/commands.md",
        "docs/contracts.md",
        "docs/firmware.md",
        "docs/gating.md",
        "docs/reports.md",
        "docs/other-gemminis.md",
    ] {
        let sandbox = Sandbox::new();
        let text = fs::read_to_string(repository().join(page)).unwrap();
        let examples: Vec<_> = text.split("\n$ merlin ").skip(1).collect();
        assert!(!examples.is_empty(), "{page} shows no command");
        for example in examples {
            let mut lines = example.lines().take_while(|&line| line != "```");
            let output = sandbox.merlin(lines.next().unwrap()).exits(0).stdout();
            assert_contains(&output, lines.last().as_slice());
        }
    }
}
