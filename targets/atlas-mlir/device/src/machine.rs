//! The state of one Atlas, and the loop that issues its instructions.

use crate::dma::{Engine, Transfer};
use crate::hazards::{Checker, Place, Step};
use crate::scalar::Scalars;
use crate::tensor::Tensors;
use crate::{Cause, Dram, DramTiming, Fault, Hazard};
use merlin_atlas_hardware::{Instruction, LINE_BYTES, LONGEST_TRANSFER, Op, PROGRAM_WORDS, REGISTER_BYTES, VMEM_BYTES};
use std::ops::{ControlFlow, Range};

/// A run starts with what the one before left in the registers and in VMEM.
pub struct Atlas {
    scalars: Scalars,
    tensors: Tensors,
    vmem: Vec<u8>,
    timing: DramTiming,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Ecall,
    Ebreak,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub halt: Halt,
    /// From the first instruction to the halt, both counted.
    pub cycles: u64,
    pub instructions: u64,
    pub loaded_bytes: u64,
    pub stored_bytes: u64,
    /// The first hundred, each pair of instructions once. With any, the hardware's results may differ from these.
    pub hazards: Vec<Hazard>,
}

/// What an observer is told. Cycles count from the program's start.
#[derive(Clone, Debug)]
pub enum Event {
    Issued {
        op: Op,
        cycle: u64,
    },
    /// At its launch, with the cycles in which DRAM will serve it.
    Transferred {
        cycles: Range<u64>,
        bytes: u64,
    },
    /// The program has written one of its mailboxes.
    Posted {
        mailbox: i32,
        value: u32,
        cycle: u64,
    },
}

/// What lasts for one run.
struct Progress<'a> {
    pc: u32,
    /// Where a taken branch goes after its delay slot.
    target: Option<u32>,
    cycle: u64,
    /// The cycles for which the latest instruction holds the next.
    delay: u64,
    dma: Engine,
    checker: Checker<'a>,
    /// Those of the latest instruction.
    events: Vec<Event>,
}

impl Atlas {
    pub fn new(timing: DramTiming) -> Self {
        Self { scalars: Scalars::default(), tensors: Tensors::default(), vmem: vec![0; VMEM_BYTES], timing }
    }

    /// The host can reach it too.
    pub fn vmem(&mut self) -> &mut [u8] {
        &mut self.vmem
    }

    /// The CSRs `0xC10` and `0xC11`, in which a program can leave words for the host.
    pub fn mailboxes(&self) -> [u32; 2] {
        self.scalars.mailboxes
    }

    /// Runs from word 0 until a halt.
    pub fn run(&mut self, words: &[u32], dram: &mut dyn Dram, most_cycles: u64) -> Result<Run, Fault> {
        self.run_observed(words, dram, &mut |event| match event {
            Event::Issued { cycle, .. } if cycle + 1 >= most_cycles => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }

    /// Runs from word 0 until a halt, or until `observer` breaks.
    pub fn run_observed(
        &mut self,
        words: &[u32],
        dram: &mut dyn Dram,
        observer: &mut dyn FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Run, Fault> {
        if words.len() > PROGRAM_WORDS {
            return Err(Fault { pc: PROGRAM_WORDS as u32, cause: Cause::TooLong(words.len()) });
        }
        let step = |(pc, &word)| Some(Step::new(Place { pc, instruction: Instruction::decode(word)? }));
        let steps: Vec<_> = (0..).zip(words).map(step).collect();
        let (dma, checker) = (Engine::new(self.timing), Checker::default());
        let (mut at, mut instructions) =
            (Progress { pc: 0, target: None, cycle: 0, delay: 0, dma, checker, events: Vec::new() }, 0);
        let halt = loop {
            let pc = at.pc;
            let issued = match steps.get(pc as usize) {
                _ if at.events.drain(..).any(|event| observer(event).is_break()) => Err(Cause::OutOfCycles(at.cycle)),
                None => Err(Cause::PastTheEnd),
                Some(None) => Err(Cause::Illegal(words[pc as usize])),
                Some(Some(step)) => self.issue(step, &mut at, dram),
            };
            instructions += 1;
            if let Some(halt) = issued.map_err(|cause| Fault { pc, cause })? {
                break halt;
            }
        };
        let [loaded_bytes, stored_bytes] = at.dma.moved;
        Ok(Run { halt, cycles: at.cycle + 1, instructions, loaded_bytes, stored_bytes, hazards: at.checker.finish() })
    }

    fn issue<'a>(&mut self, step: &'a Step, at: &mut Progress<'a>, dram: &mut dyn Dram) -> Result<Option<Halt>, Cause> {
        let instruction @ Instruction { op, a, immediate, .. } = step.place.instruction;
        let (channel, start) = (immediate as usize, at.cycle);
        match op {
            // A halt waits for nothing, not even a delay.
            Op::Ecall | Op::Ebreak => {
                at.checker.halt(step.place);
                return Ok(Some(if op == Op::Ecall { Halt::Ecall } else { Halt::Ebreak }));
            }
            Op::Branch(_) | Op::Jal | Op::Jalr if at.target.is_some() => return Err(Cause::JumpInDelaySlot),
            Op::DmaWait => at.cycle = at.dma.idle_at(channel).max(at.cycle + at.delay),
            _ => at.cycle += at.delay,
        }
        self.scalars.pass(at.cycle - start);
        let (bytes, mut target) = (self.vmem_bytes(instruction)?, None);
        at.checker.issue(step, at.cycle, bytes.clone());
        let memory = &mut self.vmem[bytes.clone()];
        match op {
            Op::DmaLoad | Op::DmaStore => {
                let is_load = op == Op::DmaLoad;
                let address = at.dma.address(self.scalars.x(if is_load { a } else { instruction.d }));
                let transfer = Transfer { channel, is_load, vmem: bytes, address };
                transfer.copy(memory, dram)?;
                let cycles = at.dma.launch(&transfer, at.cycle);
                at.events.push(Event::Transferred { cycles, bytes: transfer.vmem.len() as u64 });
                at.checker.launch(step.place, transfer);
            }
            Op::DmaConfig => at.dma.upper_address = self.scalars.x(a),
            Op::DmaWait => at.checker.wait(channel),
            Op::LoadTile | Op::StoreTile | Op::Transpose | Op::Matrix(..) | Op::Vector(_) => {
                self.tensors.execute(instruction, &self.scalars.scales, memory);
            }
            _ => target = self.scalars.execute(instruction, at.pc, memory),
        }
        if let (Op::Csr(_) | Op::CsrImmediate(_), mailbox @ (0xc10 | 0xc11)) = (op, immediate) {
            at.events.push(Event::Posted { mailbox, value: self.mailboxes()[mailbox as usize & 1], cycle: at.cycle });
        }
        at.events.push(Event::Issued { op, cycle: at.cycle });
        self.scalars.retire();
        at.pc = std::mem::replace(&mut at.target, target).unwrap_or(at.pc + 1);
        (at.cycle, at.delay) = (at.cycle + 1, if op == Op::Delay { immediate as u64 } else { 0 });
        Ok(None)
    }

    /// What an instruction touches of VMEM. The hardware drops the bits that are masked here.
    fn vmem_bytes(&self, Instruction { op, d, a, b, immediate }: Instruction) -> Result<Range<usize>, Cause> {
        let of_byte = |size: u8| {
            let address = self.scalars.x(a).wrapping_add_signed(immediate) as usize & 0x1f_ffff;
            (address - address % usize::from(size), size.into())
        };
        let of_word = |address: u32| (address as usize >> 3 & 0xffff) * LINE_BYTES;
        let (start, bytes) = match op {
            Op::Load(size) | Op::LoadUnsigned(size) | Op::Store(size) => of_byte(size),
            Op::LoadScale => of_byte(4),
            Op::LoadTile | Op::StoreTile => match of_word(self.scalars.x(a).wrapping_add_signed(32 * immediate)) {
                start if start.is_multiple_of(REGISTER_BYTES) => (start, REGISTER_BYTES),
                start => return Err(Cause::MisalignedTile(start)),
            },
            Op::DmaLoad | Op::DmaStore => match self.scalars.x(b) as usize / LINE_BYTES * LINE_BYTES {
                bytes @ LINE_BYTES..=LONGEST_TRANSFER => {
                    (of_word(self.scalars.x(if op == Op::DmaLoad { d } else { a })), bytes)
                }
                _ => return Err(Cause::TransferSize(self.scalars.x(b))),
            },
            _ => (0, 0),
        };
        if start + bytes > VMEM_BYTES { Err(Cause::OutsideVmem { start, bytes }) } else { Ok(start..start + bytes) }
    }
}
