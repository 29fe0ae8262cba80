//! Serves one repository over git's smart HTTP, on loopback, behind a password.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::thread;

pub const PASSWORD: &str = "s3cret";
const AUTHORIZATION: &str = "Basic bWU6czNjcmV0"; // me:s3cret

/// What happens halfway through each pack.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    HangUp,
    Stall,
}

pub struct Server {
    pub address: String,
    pub fault: Arc<Mutex<Fault>>,
    /// The connections that have stalled, which stay open until dropped.
    pub stalled: Receiver<TcpStream>,
}

impl Server {
    pub fn start(repository: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (sender, stalled) = channel();
        let fault = Arc::new(Mutex::new(Fault::None));
        let server = Self { address: listener.local_addr().unwrap().to_string(), fault: fault.clone(), stalled };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let fault = *fault.lock().unwrap();
                if answer(&stream, &repository, fault).is_ok_and(|whole| !whole) && fault == Fault::Stall {
                    _ = sender.send(stream);
                }
            }
        });
        server
    }

    pub fn url(&self, password: &str) -> String {
        format!("http://me:{password}@{}/npu.git", self.address)
    }
}

/// Answers one request, and says whether the answer was whole.
fn answer(mut stream: &TcpStream, repository: &Path, fault: Fault) -> io::Result<bool> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let mut request = vec![0; header("Content-Length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut request)?;
    let mut respond = |status: &str, header: &str, length: usize, body: &[u8]| {
        write!(stream, "HTTP/1.1 {status}\r\n{header}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")?;
        stream.write_all(body).map(|()| body.len() == length)
    };
    if header("Authorization: ") != Some(AUTHORIZATION) {
        return respond("401 Unauthorized", "WWW-Authenticate: Basic realm=\"git\"", 0, b"");
    }
    let (kind, flags, prefix) = match header("GET ") {
        Some(_) => ("advertisement", &["--advertise-refs"][..], "001e# service=git-upload-pack\n0000"),
        None => ("result", &[][..], ""),
    };
    let mut git = Command::new("git");
    git.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(repository);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    git.stdin.take().unwrap().write_all(&request)?;
    let body = [prefix.as_bytes(), &git.wait_with_output()?.stdout].concat();
    let is_cut = fault != Fault::None && body.windows(4).any(|word| word == b"PACK");
    let sent = if is_cut { body.len() / 2 } else { body.len() };
    respond("200 OK", &format!("Content-Type: application/x-git-upload-pack-{kind}"), body.len(), &body[..sent])
}
