//! The host interface: a program writes a request to `tohost` to print or to exit.

use crate::{Fault, Memory};

const WRITE: u64 = 64;
const EXIT: u64 = 93;
const BAD_FILE: i64 = -9;

#[derive(Clone, Copy)]
pub(crate) struct Htif {
    pub tohost: u64,
    pub fromhost: Option<u64>,
}

pub(crate) enum Request<'memory> {
    Nothing,
    Character(u8),
    Text(&'memory [u8]),
    Exit(u64),
}

impl Htif {
    /// Takes the pending request and acknowledges it.
    pub fn take(self, memory: &mut Memory) -> Result<Request<'_>, Fault> {
        let request = memory.load::<8>(self.tohost)?;
        memory.store::<8>(self.tohost, 0)?;
        let (device, command, payload) = (request >> 56, request >> 48 & 0xff, request << 16 >> 16);
        match (device, command) {
            (0, 0) if payload == 0 => Ok(Request::Nothing),
            (0, 0) if payload & 1 == 1 => Ok(Request::Exit(payload >> 1)),
            (0, 0) => self.system_call(payload, memory),
            // A read of the console is answered when a key arrives, and none does.
            (1, 0) => Ok(Request::Nothing),
            (1, 1) => Ok(Request::Character(payload as u8)),
            // `(code << 1) | 1` with a negative code, as after `return -1` from `main`.
            (0xff, 0xff) if payload & 1 == 1 => Ok(Request::Exit((request as i64 >> 1) as u64)),
            _ => Err(Fault::UnknownRequest(request)),
        }
    }

    /// `block` holds the call's number and arguments, and receives its result.
    fn system_call(self, block: u64, memory: &mut Memory) -> Result<Request<'_>, Fault> {
        let word = |index: u64| memory.load::<8>(block + 8 * index);
        let (file, text, length) = match word(0)? {
            WRITE => (word(1)?, word(2)?, word(3)?),
            EXIT => return Ok(Request::Exit(word(1)?)),
            other => return Err(Fault::UnknownSystemCall(other)),
        };
        let is_console = matches!(file, 1 | 2);
        memory.store::<8>(block, if is_console { length } else { BAD_FILE as u64 })?;
        if let Some(fromhost) = self.fromhost {
            memory.store::<8>(fromhost, 1)?;
        }
        if !is_console || length == 0 {
            return Ok(Request::Nothing);
        }
        memory.read(text, usize::try_from(length).unwrap_or(usize::MAX)).map(Request::Text)
    }
}
