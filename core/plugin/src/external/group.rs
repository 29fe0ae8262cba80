//! A program and all that it starts, which never outlive the run.

use crate::Host;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

/// Leads the process group, and ends it when its own input ends. That also happens when the host is interrupted or
/// killed, and a plugin has no business with the host's signals. Unless a line came first, the program is still
/// running, and gets a second to withdraw a remote job.
const WARDEN: &str = "trap '' HUP TERM TTIN TTOU; read -r line || { kill -s TERM 0; sleep 1; }; kill -s KILL 0";

const POLL: Duration = Duration::from_millis(10);

/// A daemon that left the group, such as a shared SSH connection, may hold the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// How much of each output is kept.
const KEPT_BYTES: usize = 2000;

/// A running program, which is killed with all that it started when this is dropped or the host dies.
pub struct Group {
    warden: Child,
    program: Child,
}

/// How a program ended, and its last words.
pub struct Ending {
    /// The program's own, not its group's.
    pub status: ExitStatus,
    /// The end of standard error.
    pub last_errors: Vec<u8>,
    /// The end of standard output.
    pub last_console: Vec<u8>,
}

pub(super) enum Printed {
    Console(Vec<u8>),
    Error(Vec<u8>),
}

impl Group {
    /// Starts `command` in a process group of its own, with both outputs piped.
    pub fn start(mut command: Command, input: Stdio) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WARDEN]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut warden = shell.process_group(0).spawn()?;
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        match command.process_group(warden.id().cast_signed()).spawn() {
            Ok(program) => Ok(Self { warden, program }),
            Err(error) => warden.kill().and(warden.wait()).and(Err(error)),
        }
    }

    /// Passes standard output to the host's console until the program ends, or gives `None` if the host cancels.
    pub fn finish(self, host: &dyn Host) -> io::Result<Option<Ending>> {
        self.finish_listening(host, |_| {})
    }

    /// The same, while `listen` hears all of both outputs.
    pub(super) fn finish_listening(
        mut self,
        host: &dyn Host,
        mut listen: impl FnMut(&Printed),
    ) -> io::Result<Option<Ending>> {
        let (sender, receiver) = mpsc::sync_channel(16);
        forward(self.program.stdout.take(), Printed::Console, sender.clone());
        forward(self.program.stderr.take(), Printed::Error, sender);
        let (mut last_errors, mut last_console, mut last_heard) = (Vec::new(), Vec::new(), Instant::now());
        while !host.cancelled() {
            let status = self.program.try_wait()?;
            if let Some(mut input) = self.warden.stdin.take_if(|_| status.is_some()) {
                // This fails only if the group has already been killed.
                _ = input.write_all(b"\n");
                last_heard = Instant::now();
            }
            match (receiver.recv_timeout(POLL), status) {
                (Ok(printed), _) => {
                    listen(&printed);
                    let (kept, text) = match printed {
                        Printed::Console(text) => {
                            host.console(&text);
                            (&mut last_console, text)
                        }
                        Printed::Error(text) => (&mut last_errors, text),
                    };
                    kept.extend(text);
                    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
                    last_heard = Instant::now();
                }
                (Err(RecvTimeoutError::Disconnected), None) => thread::sleep(POLL),
                (Err(RecvTimeoutError::Timeout), _) if status.is_none() || last_heard.elapsed() < LAST_WORDS => {}
                (Err(_), status) => return Ok(status.map(|status| Ending { status, last_errors, last_console })),
            }
        }
        Ok(None)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the warden's input. The program itself may have left the group.
        _ = self.warden.wait();
        _ = self.program.kill().and(self.program.wait());
    }
}

fn forward(pipe: Option<impl Read + Send + 'static>, wrap: fn(Vec<u8>) -> Printed, sender: SyncSender<Printed>) {
    let mut pipe = pipe.expect("the program's output is piped");
    thread::spawn(move || {
        let mut buffer = [0; 1 << 14];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            if sender.send(wrap(buffer[..length].into())).is_err() {
                break;
            }
        }
    });
}
