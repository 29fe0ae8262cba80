//! Stops child processes: a [`Job`] with all that it started, or everything at once when the host is interrupted.
//!
//! Either way a process gets SIGTERM, and SIGKILL a second later. A daemon that has left the session, such as a
//! compiler cache or a shared SSH connection, is left alone.

use rustix::process::{Pid, Signal, getpid, kill_process};
use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// How long a process has between SIGTERM and SIGKILL, in which it may withdraw a remote job.
const GRACE: Duration = Duration::from_secs(1);
/// For work that goes on starting processes.
const LIMIT: Duration = Duration::from_secs(4);
pub(super) const POLL: Duration = Duration::from_millis(10);

/// Leads a job's process group, and ends it when its own input ends. That also happens when the host is killed, and a
/// plugin has no business with the host's signals. Unless a line came first, the program is still running.
const WARDEN: &str = "trap '' HUP TERM TTIN TTOU; read -r line || { kill -s TERM 0; sleep $0; }; kill -s KILL 0";

/// A running program. All that it started is stopped when it ends, when this is dropped, or when the host dies.
pub struct Job {
    warden: Child,
    pub(super) program: Child,
}

impl Job {
    /// Starts `command` in a process group of its own.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WARDEN, &GRACE.as_secs().to_string()]).process_group(0);
        let mut warden = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        match command.process_group(warden.id().cast_signed()).spawn() {
            Ok(program) => Ok(Self { warden, program }),
            Err(error) => warden.kill().and(warden.wait()).and(Err(error)),
        }
    }

    /// The program's own status, once it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.program.try_wait()?;
        if let Some(mut input) = self.warden.stdin.take_if(|_| status.is_some()) {
            // This fails only if the group has already been killed.
            _ = input.write_all(b"\n");
        }
        Ok(status)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Waiting closes the warden's input. The program itself may have left the group.
        _ = self.warden.wait();
        _ = self.program.kill().and(self.program.wait());
    }
}

/// For a host: makes a process whose parent dies first our child, so that [`stop_all`] still finds it.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(getpid()));
}

/// For a host that is about to die: stops every descendant, be it a [`Job`] or not, since a plugin may start any.
/// Returns when none is left, and the work that started them `has_unwound` or has had a second to do so.
pub fn stop_all(has_unwound: impl Fn() -> bool) {
    let start = Instant::now();
    let (mut asked, mut last_seen) = (HashSet::new(), start);
    while start.elapsed() < LIMIT {
        // Read first: work that has unwound starts nothing more.
        let is_over = has_unwound() || last_seen.elapsed() > GRACE;
        let alive = descendants();
        if alive.is_empty() && is_over {
            break;
        }
        for process in alive {
            last_seen = Instant::now();
            // These fail only if the process has just ended.
            if start.elapsed() > GRACE {
                _ = kill_process(process, Signal::KILL);
            } else if asked.insert(process) {
                _ = kill_process(process, Signal::TERM);
            }
        }
        thread::sleep(POLL);
    }
}

/// Those that still run in our session.
fn descendants() -> Vec<Pid> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let processes: Vec<_> = names.filter_map(|name| Process::running(name.to_str()?.parse().ok()?)).collect();
    let mut family: Vec<_> = processes.iter().filter(|it| it.id == getpid().as_raw_pid()).collect();
    let mut next = 0;
    while let Some(&elder) = family.get(next) {
        family.extend(processes.iter().filter(|it| it.parent == elder.id && it.session == elder.session));
        next += 1;
    }
    family.iter().skip(1).filter_map(|process| Pid::from_raw(process.id)).collect()
}

struct Process {
    id: i32,
    parent: i32,
    session: i32,
}

impl Process {
    fn running(id: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // These follow the name, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let [state, parent, _group, session, ..] = fields[..] else { return None };
        (state != "Z").then_some(Self { id, parent: parent.parse().ok()?, session: session.parse().ok()? })
    }
}
