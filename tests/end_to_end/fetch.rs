//! `merlin-target-fetch`, against repositories on this machine.

use crate::git_server::{Fault, PASSWORD, Server};
use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

const CONTRACT: &str = "contracts/target_contract.yaml";
const HOME: &str = "out/build/generated/npu";
const FETCH: &str = "npu --url remote";

/// A sandbox with a repository, `remote`, that is a home of `npu` whose file `notes` says "one".
fn with_remote() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.commit("remote", &[(CONTRACT, "name: npu"), ("notes", "one"), (".gitignore", "*.log")]);
    sandbox
}

/// The same, fetched, after which the remote's notes became "two".
fn out_of_date() -> Sandbox {
    let sandbox = with_remote();
    sandbox.fetch(FETCH).exits(0);
    sandbox.commit("remote", &[("notes", "two")]);
    sandbox
}

fn read(sandbox: &Sandbox, file: &str) -> String {
    sandbox.text(&format!("{HOME}/{file}"))
}

/// Checks that a fetch fails with this message, and that the home is still the first revision.
#[track_caller]
fn check_refused(sandbox: &Sandbox, words: &str, message: &str) {
    let outcome = sandbox.fetch(words);
    assert_contains(&outcome.exits(1).stderr(), &[message]);
    assert!(!outcome.stderr().contains(PASSWORD) && outcome.stdout().is_empty(), "{}", outcome.stderr());
    assert_eq!(read(sandbox, "notes"), "one");
    assert_eq!(sandbox.list("out/build/generated"), [".merlin-fetch.npu.lock".into(), "npu".into()].into());
}

#[test]
fn the_url_comes_from_the_flag_the_target_the_template_or_the_default() {
    let mut sandbox = Sandbox::new();
    let url = |sandbox: &Sandbox, flag| sandbox.fetch(&format!("my-npu --print-url {flag}")).exits(0).stdout();
    assert_eq!(url(&sandbox, ""), "https://github.com/ucb-bar/my-npu-mlir.git\n");
    sandbox.set("MERLIN_TARGET_REPO_TEMPLATE", "/srv/{target}.git");
    assert_eq!(url(&sandbox, ""), "/srv/my-npu.git\n");
    sandbox.set("MERLIN_TARGET_REPO_MY_NPU", "https://token@localhost/a.git");
    assert_eq!(url(&sandbox, ""), "https://localhost/a.git\n");
    assert_eq!(url(&sandbox, "--url other"), "other\n");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn the_output_root_follows_the_environment() {
    let mut sandbox = with_remote();
    for (variable, value, root) in [
        ("MERLIN_OUT_ROOT", "", "out"),
        ("MERLIN_REPO_ROOT", "a", "a/out"),
        ("MERLIN_WORK_DIR", "b", "b/out"),
        ("MERLIN_OUT_ROOT", "c", "c"),
    ] {
        sandbox.set(variable, value);
        let printed = sandbox.fetch(FETCH).exits(0).stdout();
        let home = sandbox.path(root).join("build/generated/npu").canonicalize().unwrap();
        assert_eq!(printed, format!("{}\n", home.display()));
    }
    assert_contains(&sandbox.fetch("npu --url remote --dest mine").exits(0).stderr(), &["MERLIN_TARGET_PATH"]);
    assert!(sandbox.path("mine").join(CONTRACT).is_file());
}

#[test]
fn a_second_fetch_updates_and_keeps_ignored_files() {
    let sandbox = out_of_date();
    sandbox.write(&format!("{HOME}/contracts/run.log"), "mine");
    sandbox.fetch("npu --url remote --no-update").exits(0);
    assert_eq!(read(&sandbox, "notes"), "one");
    sandbox.merlin("target fetch npu --url ./remote/").exits(0);
    assert_eq!([read(&sandbox, "notes"), read(&sandbox, "contracts/run.log")], ["two", "mine"]);
    assert_eq!(sandbox.git(HOME, "rev-parse HEAD"), sandbox.git("remote", "rev-parse HEAD"));
    assert_eq!(sandbox.git(HOME, "status --porcelain --branch"), "## HEAD (no branch)");
    assert_contains(&sandbox.fetch(FETCH).exits(0).stderr(), &["npu is already at"]);
}

#[test]
fn a_champion_is_a_branch_or_tag_and_an_orphan_borrows_the_default_branch() {
    let sandbox = with_remote();
    sandbox.git("remote", "tag -a v1 -m first");
    sandbox.commit("remote", &[("notes", "two"), ("manifest.yaml", "main's")]);
    sandbox.commit_orphan("remote", "stable/fast", &[("manifest.yaml", "fast"), ("contracts/extra", "")]);
    sandbox.commit_orphan("remote", "baseline", &[(".merlin/CHAMPION", "hand")]);
    for (champion, notes, manifest) in
        [("v1", "one", None), ("stable/fast", "two", Some("fast")), ("baseline", "two", None)]
    {
        sandbox.fetch(&format!("{FETCH} --champion {champion}")).exits(0);
        assert_eq!([read(&sandbox, "notes"), read(&sandbox, CONTRACT)], [notes, "name: npu"]);
        assert_eq!(fs::read_to_string(sandbox.path(HOME).join("manifest.yaml")).ok().as_deref(), manifest);
        assert_eq!(sandbox.git(HOME, "status --porcelain"), "");
    }
}

#[test]
fn a_failed_fetch_leaves_the_previous_home() {
    let sandbox = out_of_date();
    sandbox.commit_orphan("remote", "garbled", &[(CONTRACT, "name: [")]);
    check_refused(&sandbox, "npu --url remote --champion garbled", "remote: contracts/target_contract.yaml: ");
    check_refused(&sandbox, "npu --url remote --champion mian", r#""mian"; --champion can be: garbled, main"#);
    check_refused(&sandbox, "npu --url remote --champion=-x", "is not the name of a branch or tag");
    check_refused(&sandbox, "npu --url remote --champion a:b", "is not the name of a branch or tag");
    check_refused(&sandbox, "npu --url other", "it has another origin");
    fs::remove_file(sandbox.path("remote").join(CONTRACT)).unwrap();
    symlink("../notes", sandbox.path("remote").join(CONTRACT)).unwrap();
    sandbox.commit("remote", &[]);
    check_refused(&sandbox, FETCH, "it has no regular file contracts/target_contract.yaml");
    fs::remove_dir_all(sandbox.path("remote")).unwrap();
    check_refused(&sandbox, FETCH, "cannot fetch remote: there is no such folder");
}

#[test]
fn local_work_is_never_overwritten() {
    for (file, commands, message) in [
        (CONTRACT, &[][..], r#"local changes ("contracts/target_contract.yaml")"#),
        ("new", &[], r#"local changes ("new")"#),
        ("new", &["add new"], "local changes"),
        (CONTRACT, &["commit -qam mine"], "local history"),
        (CONTRACT, &["stash -q"], "local history"),
        (CONTRACT, &["switch -qc mine", "commit -qam mine", "switch -q --detach HEAD~"], "local history"),
    ] {
        let sandbox = out_of_date();
        sandbox.write(&format!("{HOME}/{file}"), "name: mine");
        commands.iter().for_each(|words| _ = sandbox.git(HOME, words));
        check_refused(&sandbox, FETCH, message);
    }
    let sandbox = out_of_date();
    sandbox.write(&format!("{HOME}/a.log"), "mine");
    sandbox.commit("remote", &[(".gitignore", ""), ("a.log", "theirs")]);
    check_refused(&sandbox, FETCH, "a.log: cannot keep this in the new revision");
    fs::remove_dir_all(sandbox.path(HOME).join(".git")).unwrap();
    check_refused(&sandbox, FETCH, "is not a git clone");
}

#[test]
fn an_edit_that_is_hidden_from_git_is_not_overwritten() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        let sandbox = out_of_date();
        sandbox.git(HOME, &format!("update-index {flag} {CONTRACT}"));
        let flags = sandbox.git(HOME, "ls-files -v");
        sandbox.write(&format!("{HOME}/{CONTRACT}"), "name: own");
        check_refused(&sandbox, FETCH, r#"local changes ("contracts/target_contract.yaml")"#);
        sandbox.write(&format!("{HOME}/{CONTRACT}"), "name: npu");
        sandbox.fetch(FETCH).exits(0);
        assert_eq!([read(&sandbox, "notes"), sandbox.git(HOME, "ls-files -v")], ["two", &flags]);
    }
}

#[test]
fn all_that_the_user_put_in_the_repository_outlives_fetches() {
    let mut sandbox = with_remote();
    sandbox.set("HOME", sandbox.path("user"));
    sandbox.commit("remote", &[]);
    let server = Server::start(sandbox.path("remote"));
    let words = format!("npu --url {}", server.url(PASSWORD));
    sandbox.fetch(&words).exits(0);
    for words in [
        "remote add fork ../fork",
        "config alias.mine status",
        "tag light",
        "branch mine",
        "notes add -m remark",
        "commit -q --allow-empty -m tagged",
        "tag -a heavy -m why",
        "commit -q --allow-empty -m abandoned",
        "switch -q mine",
        "worktree add -q --detach ../../../../linked",
        "gc -q",
    ] {
        sandbox.git(HOME, words);
    }
    sandbox.commit("linked", &[("draft", "committed")]);
    sandbox.write("linked/draft", "staged");
    sandbox.git("linked", "add draft");
    _ = fs::remove_dir_all(sandbox.path(HOME).join(".git/hooks"));
    fs::create_dir(sandbox.path("hooks")).unwrap();
    symlink(sandbox.path("hooks"), sandbox.path(HOME).join(".git/hooks")).unwrap();
    let files = [".git/hooks/pre-push", ".git/info/exclude", "private/key", "private/.git/x", "contracts/run.log"];
    files.iter().for_each(|file| sandbox.write(&format!("{HOME}/{file}"), "private\n"));
    fs::create_dir(sandbox.path(HOME).join("empty")).unwrap();
    sandbox.run("chmod", &format!("700 {HOME}/private")).exits(0);
    let state = || {
        let asked =
            ["config --local --list", "show light heavy mine", "notes list", "log -g --grep=abandoned --format=%H"];
        let linked = ["log -p", "diff --cached"].map(|words| sandbox.git("linked", words));
        (
            asked.map(|words| sandbox.git(HOME, words)),
            linked,
            sandbox.run("stat", &format!("-c %a {HOME}/private")).stdout(),
        )
    };
    let before = state();
    for notes in ["two", "three"] {
        sandbox.commit("remote", &[]);
        sandbox.commit("remote", &[("notes", notes)]);
        sandbox.fetch(&words).exits(0);
        assert_eq!((read(&sandbox, "notes"), state()), (notes.into(), before.clone()));
        assert!(files.iter().all(|file| read(&sandbox, file).starts_with("private\n")));
        assert!(sandbox.path(HOME).join("empty").is_dir());
        assert_eq!(sandbox.git(HOME, "status --porcelain"), "");
        sandbox.git(HOME, "fsck --strict");
    }
}

#[test]
fn a_submodule_keeps_its_files_and_its_history() {
    let sandbox = with_remote();
    sandbox.commit("library", &[("a", "theirs")]);
    let submodule =
        |folder, words: &str| sandbox.git(folder, &format!("-c protocol.file.allow=always submodule -q {words}"));
    submodule("remote", "add ../library used");
    submodule("remote", "add ../library unused");
    sandbox.commit("remote", &[]);
    sandbox.fetch(FETCH).exits(0);
    submodule(HOME, "update --init used");
    sandbox.git(&format!("{HOME}/used"), "branch mine");
    // Git's status does not look into a submodule that is not checked out.
    sandbox.write(&format!("{HOME}/unused/draft"), "mine");
    sandbox.commit("remote", &[("notes", "two")]);
    sandbox.fetch(FETCH).exits(0);
    assert_eq!(["notes", "used/a", "unused/draft"].map(|file| read(&sandbox, file)), ["two", "theirs", "mine"]);
    sandbox.git(&format!("{HOME}/used"), "rev-parse --verify mine");
}

#[test]
fn a_clone_that_cannot_be_taken_over_stays() {
    let sandbox = out_of_date();
    sandbox.git(HOME, "bisect start");
    check_refused(&sandbox, FETCH, "git has work in progress");
    sandbox.git(HOME, "bisect reset");

    // A fetch would come to trust what it carries over.
    sandbox.merlin("target trust npu --revoke").exits(0);
    sandbox.git(HOME, "config core.pager less");
    sandbox.write(&format!("{HOME}/.git/hooks/pre-push"), "");
    check_refused(&sandbox, FETCH, r#"local changes (".git/config" and 1 more)"#);

    sandbox.git(HOME, "worktree add -q --detach ../../../../linked");
    assert_contains(&sandbox.fetch(&format!("{FETCH} --dest linked")).exits(1).stderr(), &["lies elsewhere"]);
}

#[test]
fn a_name_cannot_escape_the_folder() {
    let sandbox = with_remote();
    for name in ["..", ".", "../npu", "a/b", "a\\b", ".git"] {
        sandbox.check_error(&format!("target fetch {name} --url remote"), 1, &["is not a target's name"]);
    }
    fs::create_dir_all(sandbox.path("out/build/generated")).unwrap();
    symlink(sandbox.path("elsewhere"), sandbox.path(HOME)).unwrap();
    sandbox.check_error("target fetch npu --url remote", 1, &["symbolic link"]);
}

#[test]
fn fetches_at_once_take_turns() {
    let sandbox = out_of_date();
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let fetches: Vec<_> = (0..6).map(|_| scope.spawn(|| sandbox.fetch(FETCH))).collect();
        fetches.into_iter().map(|fetch| fetch.join().unwrap().exits(0).stderr()).collect()
    });
    assert_eq!(outcomes.iter().filter(|said| said.contains("fetched npu")).count(), 1, "{outcomes:?}");
    assert_eq!(read(&sandbox, "notes"), "two");
}

#[test]
fn credentials_reach_the_server_and_nothing_else() {
    let mut sandbox = with_remote();
    sandbox.set("HOME", sandbox.path("user"));
    sandbox.commit("remote", &[]);
    sandbox.commit_orphan("remote", "baseline", &[("manifest.yaml", "")]);
    let server = Server::start(sandbox.path("remote"));
    for (flags, commits) in [("", "1"), ("--champion baseline --depth 0", "4"), ("", "2")] {
        let outcome = sandbox.fetch(&format!("npu --url {} {flags}", server.url(PASSWORD)));
        assert_contains(&outcome.exits(0).stderr(), &[&format!("from http://{}/npu.git", server.address)]);
        assert_eq!(sandbox.git(HOME, "rev-list --count HEAD"), commits);
    }
    sandbox.run("grep", &format!("-r {PASSWORD} out")).exits(1);
    check_refused(&sandbox, &format!("npu --url {}", server.url("s3cret-old")), "authentication failed");
    check_refused(&sandbox, &format!("npu --url {}", server.url("s3cret/x")), "percent-encode");

    let misplaced = sandbox.fetch(&format!("npu {}", server.url(PASSWORD))).exits(2).stderr();
    assert_contains(&misplaced, &["unexpected argument 'http://127.0.0.1:"]);
    let misplaced = sandbox.run(TARGET_PUBLISH, &format!("-t npu {}", server.url(PASSWORD))).exits(2).stderr();
    assert_contains(&misplaced, &["invalid value 'http://127.0.0.1:"]);

    let bare = format!("npu --url http://{}/npu.git", server.address);
    check_refused(&sandbox, &bare, "set up a git credential helper");
    let helper = format!("[credential]\nhelper = \"!f() {{ echo username=me; echo password={PASSWORD}; }}; f\"\n");
    sandbox.write("user/.gitconfig", helper);
    sandbox.fetch(&bare).exits(0);
}

#[test]
fn an_interrupted_fetch_leaves_the_previous_home() {
    let sandbox = with_remote();
    let server = Server::start(sandbox.path("remote"));
    let words = format!("npu --url {}", server.url(PASSWORD));
    sandbox.fetch(&words).exits(0);
    sandbox.commit("remote", &[("notes", "two")]);
    *server.fault.lock().unwrap() = Fault::HangUp;
    check_refused(&sandbox, &words, "cannot fetch http://127.0.0.1:");

    *server.fault.lock().unwrap() = Fault::Stall;
    // Only a process that is killed outright leaves its download, for the next fetch to remove.
    for (signal, leftovers) in [(Signal::TERM, 0), (Signal::KILL, 1)] {
        let mut fetch = sandbox.command(TARGET_FETCH).args(words.split(' ')).stdout(Stdio::null()).spawn().unwrap();
        let connection = server.stalled.recv_timeout(Duration::from_secs(60));
        kill_process(Pid::from_child(&fetch), signal).unwrap();
        assert_eq!(fetch.wait().unwrap().signal(), Some(signal.as_raw()));
        connection.unwrap();
        assert_eq!((read(&sandbox, "notes"), sandbox.list("out/build/generated").len()), ("one".into(), 2 + leftovers));
        assert_eq!(sandbox.merlin("target show npu --json").exits(0).json()["trusted"], true);
    }

    *server.fault.lock().unwrap() = Fault::None;
    sandbox.fetch(&words).exits(0);
    assert_eq!(read(&sandbox, "notes"), "two");
    assert_eq!(sandbox.list("out/build/generated").len(), 2);
}
