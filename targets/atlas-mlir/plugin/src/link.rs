//! Atlas as its host sees it: words at addresses.

use crate::usage::Usage;
use merlin_atlas_device::{Atlas, Dram, DramTiming, Halt};
use merlin_atlas_hardware::host::{IMEM, START, STATUS};
use merlin_atlas_hardware::{LINE_BYTES, PROGRAM_WORDS};
use merlin_plugin::Host;
use merlin_sim::{Clock, Command, Coprocessor, Memory, Refusal, Response};
use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;

pub struct Link<'a> {
    atlas: Atlas,
    /// As far as it has been written.
    imem: Vec<u32>,
    /// What the status register holds, and from which cycle.
    status: (u32, u64),
    host: &'a dyn Host,
    pub usage: Rc<RefCell<Usage>>,
    pub hazards: Vec<String>,
}

struct Shared<'m>(&'m mut Memory);

impl Dram for Shared<'_> {
    fn beat(&mut self, address: u64) -> Option<&mut [u8; LINE_BYTES]> {
        self.0.write(address, LINE_BYTES).ok()?.first_chunk_mut()
    }
}

impl<'a> Link<'a> {
    pub fn new(timing: DramTiming, host: &'a dyn Host, usage: Rc<RefCell<Usage>>) -> Self {
        Self { atlas: Atlas::new(timing), imem: Vec::new(), status: (1, 0), host, usage, hazards: Vec::new() }
    }

    /// The program runs to its halt at once. The host learns of that no sooner than it would.
    fn start(&mut self, memory: &mut Memory, now: u64) -> Result<u64, Refusal> {
        let (host, mut usage) = (self.host, self.usage.borrow_mut());
        usage.start(now);
        let run = self.atlas.run_observed(&self.imem, &mut Shared(memory), &mut |event| {
            let is_due = usage.note(event);
            if is_due && host.cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let run = match run {
            // The host's own simulator sees that too, and says so.
            Err(_) if host.cancelled() => return Ok(u64::MAX),
            run => run.map_err(|fault| Refusal::Fault(format!("Atlas, {fault}")))?,
        };
        usage.halt(run.cycles);
        for hazard in run.hazards.iter().map(|hazard| format!("Atlas, {hazard}")) {
            self.hazards.extend((!self.hazards.contains(&hazard)).then_some(hazard));
        }
        self.status = (1 | if run.halt == Halt::Ecall { 2 } else { 3 } << 1, now + run.cycles);
        Ok(run.instructions)
    }
}

impl Coprocessor for Link<'_> {
    fn execute(&mut self, _: Command, _: &mut Memory, _: Option<Clock<'_>>) -> Result<Response, Refusal> {
        Err(Refusal::Illegal)
    }

    fn mapped_word(
        &mut self,
        address: u64,
        stores: Option<u32>,
        memory: &mut Memory,
        now: u64,
    ) -> Result<Response, Refusal> {
        let word = address.checked_sub(IMEM).map(|offset| offset as usize / 4).filter(|&word| word < PROGRAM_WORDS);
        match (address, stores, word) {
            (STATUS, None, _) => {
                return Ok(Response { result: self.status.0.into(), effort: 0, accepted: self.status.1 });
            }
            (START, Some(1), _) => return Ok(Response { effort: self.start(memory, now)?, ..Response::default() }),
            (START, Some(0), _) => {}
            (_, Some(value), Some(word)) => {
                self.imem.resize(self.imem.len().max(word + 1), 0);
                self.imem[word] = value;
            }
            _ => return Err(Refusal::Illegal),
        }
        Ok(Response::default())
    }
}
