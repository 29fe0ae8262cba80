//! Makes programs of a region's steps and jobs: a list of calls for each side, and the subroutines that they share.

use crate::code::registers::{
    self, ARGUMENTS, JOBS_DONE, JOBS_LAUNCHED, KERNEL_PC, LINK, MOVER_PC, NOT_BEFORE, SPARE, STEPS_DONE, ZERO, mover,
};
use crate::code::{self, NOP, add_immediate, branch, of, with};
use crate::kernels::Kernel;
use crate::mover::{Dram, IDLE, PATCH_ARGUMENTS, Transfer, read_cycles, wait};
use crate::plan::{Base, Event, Job, Place, Step};
use merlin_atlas_hardware::op::{Alu, Condition, Update};
use merlin_atlas_hardware::{CHANNELS, Instruction, Op, PROGRAM_WORDS};
use std::collections::HashMap;

/// The mailbox in which a program keeps the position of the command that it is working on.
pub const COMMAND_MAILBOX: i32 = 0xc11;
/// More than the words of any call with its arguments, and of a program's start and end.
const MARGIN: usize = 128;
/// The delay slot of the jump by which the mover waits for a step. The routine is the first, so this is known.
const MOVER_WAITING: i32 = 5;

/// What Atlas runs from its start to a halt.
#[derive(Clone, Debug)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    /// Where each pair of instructions stands that sets a register to an address in DRAM, which is 0 until it is placed.
    pub relocations: Vec<(usize, Base)>,
    pub marks: Vec<(usize, Mark)>,
}

/// What a listing says before an instruction.
#[derive(Clone, Debug)]
pub enum Mark {
    Label(String),
    /// The position of the command that the following steps belong to.
    Command(usize),
}

impl Program {
    /// The two instructions of a relocation, for an address.
    pub fn relocated(address: u32) -> [Instruction; 2] {
        code::set_long(mover::SPARE, address as i32)
    }

    pub fn words(&self) -> Vec<u32> {
        self.instructions.iter().map(|it| it.encode().unwrap_or_else(|error| panic!("{error}"))).collect()
    }
}

/// As few as IMEM allows. The registers and VMEM carry over from each to the next.
pub fn programs(events: &[Event], dram: Dram) -> Vec<Program> {
    let (mut programs, mut linker, mut made) = (Vec::new(), Linker::default(), HashMap::new());
    for event in events {
        let callee = match event {
            Event::Step(step) => Routine::Kernel(step.kernel.clone()),
            Event::Job(job) => Routine::Transfer(job.transfer.clone()),
        };
        let words: &Vec<_> = made.entry(callee.clone()).or_insert_with(|| callee.instructions(dram));
        let more = if linker.routines.contains_key(&callee) { 0 } else { words.len() };
        if linker.size() + more + MARGIN > PROGRAM_WORDS {
            let next = Linker { earlier: linker.counts, counts: linker.counts, ..Linker::default() };
            programs.push(std::mem::replace(&mut linker, next).finish());
        }
        linker.define(&callee, || words.clone());
        match event {
            Event::Step(step) => linker.step(step, callee),
            Event::Job(job) => linker.job(job, callee),
        }
    }
    programs.push(linker.finish());
    programs
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Routine {
    /// Until [`mover::SPARE`] steps are done.
    AwaitSteps,
    /// Until [`SPARE`] jobs have arrived.
    AwaitJobs,
    /// Adds a tensor's address to [`mover::DRAM`].
    Locate(Base),
    Kernel(Kernel),
    Transfer(Transfer),
}

impl Routine {
    fn name(&self) -> &'static str {
        match self {
            Self::AwaitSteps => "await_steps",
            Self::AwaitJobs => "await_jobs",
            Self::Locate(_) => "locate",
            Self::Kernel(kernel) => kernel.name(),
            Self::Transfer(transfer) => transfer.name(),
        }
    }

    fn instructions(&self, dram: Dram) -> Vec<Instruction> {
        let back = |link| with(Op::Jalr, ZERO, link, 1);
        match self {
            Self::AwaitSteps => {
                vec![IDLE, NOP, branch(Condition::Lt, STEPS_DONE, mover::SPARE, -2), NOP, back(mover::LINK), NOP]
            }
            // A mover that waits for a step starts no round, and so would never learn that its last job has arrived.
            Self::AwaitJobs => {
                let (drain, [other, limit]) = (drain(), registers::COUNTERS);
                let arrived =
                    |words_left: usize| branch(Condition::Ge, JOBS_DONE, SPARE, (words_left + drain.len()) as i32);
                let (renew, if_idle) = (add_immediate(limit, SPARE, 0), add_immediate(limit, ZERO, 0));
                let turn = [with(Op::Jalr, KERNEL_PC, MOVER_PC, 1), read_cycles(NOT_BEFORE), if_idle];
                let if_busy = [branch(Condition::Lt, JOBS_DONE, limit, -3), NOP];
                let again =
                    [add_immediate(other, MOVER_PC, -MOVER_WAITING), branch(Condition::Ne, other, ZERO, -7), renew];
                [&[arrived(11), renew][..], &turn, &if_busy, &[arrived(4)], &again, &drain, &[back(LINK), NOP]].concat()
            }
            Self::Locate(_) => [
                &Program::relocated(0)[..],
                &[back(mover::LINK), of(Op::Alu(Alu::Add), mover::DRAM, mover::DRAM, mover::SPARE)],
            ]
            .concat(),
            Self::Kernel(kernel) => kernel.instructions(),
            Self::Transfer(transfer) => transfer.instructions(dram),
        }
    }

    /// How far into it a call goes.
    fn entry(&self) -> usize {
        if *self == Self::AwaitSteps { 2 } else { 0 }
    }
}

fn drain() -> Vec<Instruction> {
    (0..CHANNELS).map(wait).chain([add_immediate(JOBS_DONE, JOBS_LAUNCHED, 0)]).collect()
}

/// Straight code whose calls have yet to be aimed.
#[derive(Default)]
struct Side {
    words: Vec<Instruction>,
    /// Each with the position in the library that it calls.
    calls: Vec<(usize, usize)>,
    /// The most that it has waited for.
    awaited: usize,
}

#[derive(Default)]
struct Linker {
    steps: Side,
    jobs: Side,
    library: Vec<Instruction>,
    routines: HashMap<Routine, usize>,
    commands: Vec<(usize, usize)>,
    /// The steps and the jobs of the programs before this one, and of all so far.
    earlier: [usize; 2],
    counts: [usize; 2],
}

impl Side {
    /// The last of the instructions that set its arguments goes into the delay slot.
    fn call(&mut self, link: u8, target: usize, mut arguments: Vec<Instruction>) {
        let last = arguments.pop().unwrap_or(NOP);
        self.words.extend(arguments);
        self.calls.push((self.words.len(), target));
        self.words.extend([with(Op::Jal, link, 0, 0), last]);
    }
}

impl Linker {
    fn size(&self) -> usize {
        self.steps.words.len() + self.jobs.words.len() + self.library.len()
    }

    fn define(&mut self, routine: &Routine, words: impl FnOnce() -> Vec<Instruction>) -> usize {
        if self.library.is_empty() {
            self.library = Routine::AwaitSteps.instructions(Dram::SOC);
            self.routines.insert(Routine::AwaitSteps, 0);
        }
        if !self.routines.contains_key(routine) {
            self.routines.insert(routine.clone(), self.library.len());
            self.library.extend(words());
        }
        self.routines[routine] + routine.entry()
    }

    /// One that is the same for any memory.
    fn helper(&mut self, routine: Routine) -> usize {
        self.define(&routine, || routine.instructions(Dram::SOC))
    }

    fn await_jobs(&mut self, count: usize) {
        let count = count.saturating_sub(self.earlier[1]);
        if count > self.steps.awaited {
            let routine = self.helper(Routine::AwaitJobs);
            self.steps.call(LINK, routine, code::set(SPARE, count as i32));
            self.steps.awaited = count;
        }
    }

    fn await_steps(&mut self, count: usize) {
        let count = count.saturating_sub(self.earlier[0]);
        if count > self.jobs.awaited {
            let routine = self.helper(Routine::AwaitSteps);
            self.jobs.call(mover::LINK, routine, code::set(mover::SPARE, count as i32));
            self.jobs.awaited = count;
        }
    }

    fn step(&mut self, step: &Step, kernel: Routine) {
        if self.commands.last().is_none_or(|&(_, command)| command != step.command) {
            self.commands.push((self.steps.words.len(), step.command));
            self.steps.words.extend(code::set(SPARE, step.command as i32));
            self.steps.words.push(with(Op::Csr(Update::Write), ZERO, SPARE, COMMAND_MAILBOX));
        }
        self.await_jobs(step.after_jobs);
        let address =
            |(register, &bytes): (u8, &usize)| code::set(register, (bytes / step.kernel.address_unit()) as i32);
        let arguments = ARGUMENTS.into_iter().zip(&step.addresses).flat_map(address).collect();
        self.steps.call(LINK, self.routines[&kernel], arguments);
        self.counts[0] += 1;
    }

    fn job(&mut self, job: &Job, transfer: Routine) {
        if let Some(([y, x, left], padding)) = job.patches {
            self.locate(padding);
            self.jobs.words.push(add_immediate(PATCH_ARGUMENTS[3], mover::DRAM, 0));
            self.jobs.words.extend(
                PATCH_ARGUMENTS.into_iter().zip([y, x, left]).flat_map(|(register, it)| code::set(register, it)),
            );
        }
        self.locate(job.dram);
        self.await_steps(job.after_steps);
        self.jobs.words.extend(job.drains.then(drain).into_iter().flatten());
        self.jobs.call(mover::LINK, self.routines[&transfer], code::set(mover::VMEM, job.vmem as i32));
        self.counts[1] += 1;
    }

    fn locate(&mut self, Place { base, offset }: Place) {
        let routine = self.helper(Routine::Locate(base));
        self.jobs.call(mover::LINK, routine, code::set(mover::DRAM, offset as i32));
    }

    fn finish(mut self) -> Program {
        self.await_jobs(self.counts[1]);
        self.await_steps(i32::MAX as usize);
        let counters = [STEPS_DONE, JOBS_LAUNCHED, JOBS_DONE].map(|register| add_immediate(register, ZERO, 0));
        let steps =
            [&counters[..], &[read_cycles(NOT_BEFORE)], &self.steps.words, &[Instruction::new(Op::Ecall)]].concat();
        // The first jump tells the mover to start at the second.
        const START: usize = 4;
        let (jobs_at, first_call) = (START + self.library.len(), counters.len() + 1);
        let steps_at = jobs_at + self.jobs.words.len();
        let start = [
            with(Op::Jal, MOVER_PC, 0, steps_at as i32),
            Instruction::new(Op::DmaConfig),
            with(Op::Jal, ZERO, 0, jobs_at as i32 - 2),
            NOP,
        ];
        let mut instructions = [&start[..], &self.library, &self.jobs.words, &steps].concat();
        for (side, at) in [(&self.jobs, jobs_at), (&self.steps, steps_at + first_call)] {
            side.calls.iter().for_each(|&(call, target)| {
                instructions[at + call].immediate = (START + target) as i32 - (at + call) as i32
            });
        }

        let mut routines = Vec::from_iter(self.routines.iter().map(|(routine, at)| (START + at, routine)));
        routines.sort_by_key(|it| it.0);
        let relocation = |&(at, routine): &(usize, &Routine)| {
            if let Routine::Locate(base) = routine { Some((at, *base)) } else { None }
        };
        let label = |(number, (at, routine)): (usize, &(usize, &Routine))| {
            (at + routine.entry(), Mark::Label(format!("{}{number}", routine.name())))
        };
        let mut marks = Vec::from_iter(routines.iter().enumerate().map(label));
        marks.extend([(jobs_at, Mark::Label("jobs".into())), (steps_at, Mark::Label("steps".into()))]);
        marks.extend(self.commands.iter().map(|&(at, command)| (steps_at + first_call + at, Mark::Command(command))));
        Program { instructions, relocations: routines.iter().filter_map(relocation).collect(), marks }
    }
}
