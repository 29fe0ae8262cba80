//! A loaded program, and the loop that serves it whenever the interpreter pauses.

use crate::blocks::Blocks;
use crate::elf::{self, Symbols};
use crate::hart::{Hart, Pause};
use crate::htif::{Htif, Request};
use crate::timing::Model;
use crate::vector::{MatrixUnit, VectorUnit};
use crate::watch::{Edge, Watcher};
use crate::{Coprocessor, Core, Error, Fault, Memory, MemorySystem, Timing, Traffic, VectorActivity, VectorTiming};
use std::io::Write;
use std::ops::ControlFlow;

/// Instructions, or equivalent effort, between progress events.
const PROGRESS_INTERVAL: u64 = 4_000_000;
/// The effort of leaving the interpreter, so that programs which do little else still report progress.
const PAUSE_EFFORT: u64 = 100;

/// One RV64GC core in machine mode, with its memory.
pub struct Machine {
    hart: Hart,
    memory: Memory,
    timing: Option<Model>,
    blocks: Blocks,
    symbols: Symbols,
    htif: Htif,
    watcher: Watcher,
    /// Whether the watcher has seen control arrive where it now is.
    announced: bool,
}

/// What an observer is told during a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub kind: EventKind<'a>,
    /// Zero unless the machine is timed.
    pub traffic: Traffic,
    /// Zero unless the machine has vector timing.
    pub vector: VectorActivity,
    /// Instructions retired since reset.
    pub instructions: u64,
    /// Estimated cycles since reset, on a timed machine.
    pub cycles: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind<'a> {
    /// Sent every few million instructions, or as often in time when the coprocessor does the work.
    Progress,
    /// A watched function is about to run its first instruction.
    Entered(&'a str),
    /// A watched function has run its last instruction.
    Returned(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: u64,
    /// Instructions retired since reset.
    pub instructions: u64,
    /// Estimated cycles since reset, on a timed machine.
    pub cycles: Option<u64>,
}

impl Machine {
    /// Loads a static ELF executable that has a `tohost` symbol.
    pub fn load(elf: &[u8]) -> Result<Self, Error> {
        let elf::Image { memory, entry, symbols } = elf::load(elf)?;
        let htif = Htif { tohost: symbols.address("tohost")?, fromhost: symbols.address("fromhost").ok() };
        let mut hart = Hart::new(entry, htif.tohost);
        hart.deadline = PROGRESS_INTERVAL;
        Ok(Self {
            hart,
            memory,
            timing: None,
            blocks: Blocks::new(),
            symbols,
            htif,
            watcher: Watcher::default(),
            announced: false,
        })
    }

    /// Gives the core the V extension, with registers of `vlen` bits. Without this, vector instructions are illegal.
    pub fn add_vector_unit(&mut self, vlen: u32) -> Result<(), Error> {
        self.add_vector_unit_with(vlen, None)
    }

    /// Gives the core a vector unit that has a matrix unit too.
    pub fn add_vector_unit_with(&mut self, vlen: u32, matrix: Option<MatrixUnit>) -> Result<(), Error> {
        self.hart.vector = Some(Box::new(VectorUnit::new(vlen, matrix)?));
        self.blocks.has_ime = matrix == Some(MatrixUnit::Ime);
        self.blocks.clear();
        Ok(())
    }

    /// Estimates time from here on, starting with cold caches and predictors. The core, its vector unit and the
    /// coprocessor all contend for `system`.
    pub fn start_timing(&mut self, core: Core, system: MemorySystem) {
        self.timing = Some(Model::new(core, system));
    }

    /// Times Rocket on Chipyard's memory system.
    pub fn set_timing(&mut self, timing: Timing) {
        self.start_timing(Core::Rocket, MemorySystem::new(timing));
    }

    /// Times the X60 on its board's memory system.
    pub fn set_vector_timing(&mut self, VectorTiming { datapath_bits, memory_latency }: VectorTiming) {
        self.start_timing(Core::X60 { datapath_bits }, MemorySystem::streaming(Timing { memory_latency }));
    }

    /// Reports each entry to `function` and each return from it. Other code runs no slower.
    pub fn watch(&mut self, function: &str) -> Result<(), Error> {
        self.watcher.add(function, self.symbols.address(function)?);
        self.blocks.clear();
        Ok(())
    }

    /// The names of the symbols in code, by address.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.symbols.functions()
    }

    pub fn address_of(&self, symbol: &str) -> Result<u64, Error> {
        self.symbols.address(symbol)
    }

    /// Names `pc` by the symbol before it.
    pub fn locate(&self, pc: u64) -> crate::Location {
        self.symbols.locate(pc)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The counts since reset, as a progress event would give them.
    pub fn now(&self) -> Event<'static> {
        let (cycles, traffic, vector) = self.timing.as_ref().map(Model::counts).unwrap_or_default();
        Event { kind: EventKind::Progress, instructions: self.hart.retired, cycles, traffic, vector }
    }

    /// Runs until the program exits or faults, or `observer` breaks. After a break, another call resumes.
    pub fn run<C: Coprocessor>(
        &mut self,
        coprocessor: &mut C,
        console: &mut dyn Write,
        mut observer: impl FnMut(Event<'_>, &C) -> ControlFlow<()>,
    ) -> Result<Exit, Error> {
        loop {
            let outcome = self.advance(coprocessor, console)?;
            let now @ Event { instructions, cycles, .. } = self.now();
            let kind = match outcome {
                Outcome::Exit(code) => return Ok(Exit { code, instructions, cycles }),
                Outcome::Progress => EventKind::Progress,
                Outcome::Call(Edge::Entered(function)) => EventKind::Entered(self.watcher.name(function)),
                Outcome::Call(Edge::Returned(function)) => EventKind::Returned(self.watcher.name(function)),
            };
            if observer(Event { kind, ..now }, coprocessor).is_break() {
                return Err(Error::Stopped { location: self.symbols.locate(self.hart.pc), instructions });
            }
        }
    }

    /// Not generic, so that it is compiled with this crate's optimisation level and not the caller's.
    fn advance(&mut self, coprocessor: &mut dyn Coprocessor, console: &mut dyn Write) -> Result<Outcome, Error> {
        loop {
            let Self { hart, memory, timing, blocks, watcher, symbols, .. } = self;
            let at = |pc, fault: Fault| Error::Fault { location: symbols.locate(pc), fault };
            if !std::mem::replace(&mut self.announced, true) && watcher.arrive(hart.pc, hart.x[1], hart.x[2]) {
                blocks.clear();
            }
            if let Some(edge) = watcher.next_edge() {
                return Ok(Outcome::Call(edge));
            }
            if hart.retired >= hart.deadline {
                hart.deadline = hart.retired + PROGRESS_INTERVAL;
                return Ok(Outcome::Progress);
            }
            hart.spend(PAUSE_EFFORT);

            // A wild jump is the fault of the instruction that made it.
            let first = blocks.prepare(hart.pc, memory, watcher).map_err(|fault| at(hart.last_pc, fault))?;
            self.announced = false;
            match hart.run(first, blocks, memory, coprocessor, timing.as_mut()).map_err(|fault| at(hart.pc, fault))? {
                Pause::Continue => {}
                Pause::CodeChanged => blocks.clear(),
                Pause::HostRequest => {
                    let text = match &self.htif.take(memory).map_err(|fault| at(hart.last_pc, fault))? {
                        Request::Nothing => continue,
                        Request::Exit(code) => return Ok(Outcome::Exit(*code)),
                        Request::Character(byte) => &[*byte],
                        Request::Text(text) => *text,
                    };
                    hart.spend(text.len() as u64);
                    console.write_all(text).map_err(Error::Console)?;
                }
            }
        }
    }
}

enum Outcome {
    Exit(u64),
    Progress,
    Call(Edge),
}
