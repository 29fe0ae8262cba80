//! Listens to a program until it ends or the host cancels.

use super::process::{Job, POLL};
use crate::Host;
use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

/// A daemon that left the group, such as a shared SSH connection, may hold the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// How much of each output is kept.
const KEPT_BYTES: usize = 2000;

/// A running program, which is killed with all that it started when this is dropped or the host dies.
pub struct Group(Job);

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
        Job::start(command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped())).map(Self)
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
        forward(self.0.program.stdout.take(), Printed::Console, sender.clone());
        forward(self.0.program.stderr.take(), Printed::Error, sender);
        let (mut last_errors, mut last_console, mut last_heard) = (Vec::new(), Vec::new(), Instant::now());
        let mut status = None;
        while !host.cancelled() {
            if status.is_none() {
                (status, last_heard) = (self.0.try_wait()?, Instant::now());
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
