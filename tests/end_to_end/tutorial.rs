//! Follows docs/tutorial from an empty folder, as its reader would.

use crate::source_homes::with_shared_cache;
use crate::support::*;
use crate::transcript::{self, Step};
use std::fs;

const CHECKOUT: &str = r#""$TUTORIAL/checkout.sh""#;

/// One shell session: exported variables and the current folder last from one command to the next.
struct Reader(Sandbox);

impl Reader {
    /// Does what the index asks before the first chapter.
    fn new() -> Self {
        let mut sandbox = with_shared_cache();
        sandbox.put_on_path(&[MERLIN.as_ref(), &llvm("mlir-opt").canonicalize().unwrap()]);
        sandbox.set("TUTORIAL", repository().join("examples/toy-tutorial"));
        sandbox.set("SESSION", sandbox.path("session"));
        sandbox.set("GIT_CONFIG_GLOBAL", sandbox.path("gitconfig"));
        sandbox.write("gitconfig", "[user]\nname = reader\nemail = reader@localhost\n");
        sandbox.write("session", "mkdir tutorial && cd tutorial");
        Self(sandbox)
    }

    /// Both streams arrive as standard output, as on a terminal.
    fn enter(&self, command: &str) -> Outcome {
        let resume = r#"exec 2>&1; . "$SESSION""#;
        let suspend = r#"{ export -p; printf 'cd %q\n' "$PWD"; } >"$SESSION""#;
        let script = format!("{resume}\n{command}\nstatus=$?; {suspend}; exit $status");
        Outcome(self.0.command("bash").env_remove("MERLIN_OUT_ROOT").args(["-c", &script]).output().unwrap())
    }

    /// How the page differs from what happens. A command fails if, and only if, the page shows an error.
    fn follow(&self, step: &Step) -> Option<String> {
        match step {
            Step::Run { command, shown } => {
                let outcome = self.enter(command);
                let (status, printed) = (outcome.0.status, without_progress(&outcome.stdout()));
                let fails = shown.iter().any(|line| line.contains("error: "));
                let agrees = status.success() != fails && transcript::is_output(shown, &printed);
                (!agrees)
                    .then(|| format!("$ {command}\n{printed}({status}), but the page shows:\n{}", shown.join("\n")))
            }
            Step::Quote { file, shown } => {
                let text = fs::read_to_string(self.0.path("tutorial").join(file)).unwrap_or_default();
                (!transcript::is_excerpt(shown, &text)).then(|| format!("{file} lacks:\n{}", shown.join("\n")))
            }
        }
    }

    /// How the reader's home differs from the one that `checkout.sh` makes for the chapter.
    fn compare(&self, chapter: usize) -> Option<String> {
        let state = format!(r#""$SESSION-{chapter}""#);
        self.enter(&format!("{CHECKOUT} {chapter} {state}")).exits(0);
        let git = format!(r#"git --git-dir={state}/.git --work-tree="${{SESSION%/*}}/tutorial/toy-mlir""#);
        let changes = self.enter(&format!("{git} status --porcelain")).exits(0).stdout();
        (!changes.is_empty()).then(|| format!("the reader's files are not those of checkout.sh:\n{changes}"))
    }
}

/// What a build says depends on what is in the cache.
fn without_progress(printed: &str) -> String {
    let words = ["Compiling", "Checking", "Finished", "Blocking", "Updating", "Locking", "Adding", "Download"];
    let is_cargo = |line: &str| line.starts_with(' ') && words.iter().any(|word| line.trim_start().starts_with(word));
    printed
        .split_inclusive('\n')
        .filter(|line| !is_cargo(line) && !line.contains("waiting for another merlin"))
        .collect()
}

#[test]
#[ignore = "it builds a home for each chapter; `make test-tutorial` runs it"]
fn every_chapter_does_what_it_shows() {
    let reader = Reader::new();
    let folder = repository().join("docs/tutorial");
    let mut pages: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    pages.retain(|page| page != "README.md");
    pages.sort();
    assert_eq!(pages.len(), 9);

    let mut faults = 0;
    for (chapter, page) in (1..).zip(pages) {
        let steps = transcript::steps(&fs::read_to_string(folder.join(&page)).unwrap());
        assert!(steps.iter().any(|step| matches!(step, Step::Run { .. })), "{page:?} shows no command");
        let mut found: Vec<_> = steps.iter().filter_map(|step| reader.follow(step)).collect();
        if chapter > 1 {
            found.extend(reader.compare(chapter));
        }
        found.iter().for_each(|fault| eprintln!("{}: {fault}\n", page.display()));
        faults += found.len();
    }
    assert_eq!(faults, 0, "the tutorial is wrong in the places above");
}
