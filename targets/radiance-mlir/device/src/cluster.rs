//! Runs the warps of both cores in order of time.

use crate::array::Array;
use crate::caches::Caches;
use crate::coherence::Coherence;
use crate::hazard::{Fault, Hazard, Hazards, Place};
use crate::image::Image;
use crate::memory::UNWRITTEN;
use crate::sharing::Sharing;
use crate::warp::Warp;
use merlin_radiance_hardware::{CORES, Instruction, PHYSICAL_REGISTERS, RESET, SHARED_BYTES, WARPS};

/// The instructions between two questions whether to stop.
const PATIENCE: u64 = 1 << 16;
const ALL_WARPS: u64 = (CORES * WARPS) as u64;
/// A time leaves room for a warp's number below it, so that one comparison orders both.
pub(crate) const NEVER: u64 = u64::MAX / ALL_WARPS;

/// What a run tells as it goes.
pub trait Observer {
    fn print(&mut self, _text: &[u8]) {}

    /// The first warp of the first core has come to the start of one of the image's functions.
    fn enter(&mut self, _function: &str, _counts: Counts) {}

    fn wants_to_stop(&mut self) -> bool {
        false
    }
}

impl Observer for () {}

/// Since reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub cycles: u64,
    /// One for each warp that runs it.
    pub instructions: u64,
    pub float_instructions: u64,
    pub dram_bytes: u64,
    pub array_loops: u64,
    /// The cycles in which the array multiplies, and in which its DMA loads.
    pub array_cycles: u64,
    pub dma_cycles: u64,
}

impl Counts {
    pub fn since(self, before: Self) -> Self {
        Self {
            cycles: self.cycles - before.cycles,
            instructions: self.instructions - before.instructions,
            float_instructions: self.float_instructions - before.float_instructions,
            dram_bytes: self.dram_bytes - before.dram_bytes,
            array_loops: self.array_loops - before.array_loops,
            array_cycles: self.array_cycles - before.array_cycles,
            dma_cycles: self.dma_cycles - before.dma_cycles,
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub counts: Counts,
    /// What the program's `exit` reported, or 0.
    pub status: u32,
    /// The first of each kind in each function.
    pub hazards: Vec<Place<Hazard>>,
}

/// When each of a core's units can take another instruction.
#[derive(Default)]
pub(crate) struct Core {
    pub issue: u64,
    pub float: u64,
    pub divider: u64,
    pub memory: u64,
    registers: usize,
}

pub struct Cluster {
    pub(crate) image: Image,
    pub(crate) shared: Vec<u8>,
    /// Those of the first core, then of the second.
    pub(crate) warps: Vec<Warp>,
    /// When each warp can issue its next instruction.
    pub(crate) due: [u64; CORES * WARPS],
    pub(crate) cores: [Core; CORES],
    /// When shared memory can take another access.
    pub(crate) shared_port: u64,
    pub(crate) array: Array,
    pub(crate) caches: Caches,
    pub(crate) coherence: Coherence,
    pub(crate) sharing: Sharing,
    pub(crate) met: Hazards,
    pub(crate) printed: Vec<u8>,
    pub(crate) status: u32,
    pub(crate) counts: Counts,
}

impl Cluster {
    pub fn new(image: Image) -> Self {
        let (array, caches, coherence, sharing, met, printed, counts, cores) = Default::default();
        let (warps, due) = ((0..CORES * WARPS).map(|_| Warp::default()).collect(), [NEVER; CORES * WARPS]);
        let shared = vec![UNWRITTEN; SHARED_BYTES];
        let mut this = Self {
            image,
            shared,
            warps,
            due,
            cores,
            shared_port: 0,
            array,
            caches,
            coherence,
            sharing,
            met,
            printed,
            status: 0,
            counts,
        };
        for core in 0..CORES {
            this.warps[core * WARPS].start(RESET);
            this.wake(core * WARPS, 0);
        }
        this
    }

    /// Runs until every warp has ended.
    pub fn run(&mut self, observer: &mut dyn Observer) -> Result<Outcome, Place<Fault>> {
        let mut starts = vec![false; self.image.code.len()];
        for (address, _) in &self.image.functions {
            starts
                .get_mut((address.wrapping_sub(RESET) / Instruction::BYTES) as usize)
                .into_iter()
                .for_each(|it| *it = true);
        }
        let mut hazards = Vec::<Place<Hazard>>::new();
        let ending = loop {
            let (warp, now) = self.earliest();
            if now == NEVER {
                let waiting = self.warps.iter().position(|warp| warp.barrier.is_some());
                break waiting.map_or(Ok(()), |warp| {
                    Err(self.place(Fault::Deadlock, warp, self.warps[warp].address - Instruction::BYTES))
                });
            }
            let address = self.warps[warp].address;
            let position = (address.wrapping_sub(RESET) / Instruction::BYTES) as usize;
            if warp == 0 && starts.get(position) == Some(&true) {
                observer.enter(self.function_at(address).unwrap_or_default(), Counts { cycles: now, ..self.counts() });
            }
            let mut outcome = self.step(warp, position, now);
            if self.counts.instructions.is_multiple_of(PATIENCE) {
                observer.print(&std::mem::take(&mut self.printed));
                outcome = outcome.and(if observer.wants_to_stop() { Err(Fault::Stopped) } else { Ok(()) });
            }
            while let Some(hazard) = self.met.0.pop() {
                if !hazards.iter().any(|it| it.what == hazard && it.function.as_deref() == self.function_at(address)) {
                    hazards.push(self.place(hazard, warp, address));
                }
            }
            if let Err(fault) = outcome {
                break Err(self.place(fault, warp, address));
            }
        };
        observer.print(&std::mem::take(&mut self.printed));
        ending.map(|()| Outcome { counts: self.counts(), status: self.status, hazards })
    }

    pub fn read_global(&self, address: u32, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.image.memory.read(address, &mut bytes);
        bytes
    }

    pub fn shared_memory(&self) -> &[u8] {
        &self.shared
    }

    fn counts(&self) -> Counts {
        Counts { dram_bytes: self.counts.dram_bytes + self.caches.dram_bytes, ..self.counts }
    }

    /// The warp that is due first, and when. In a tree, the comparisons need not wait for each other.
    #[inline]
    fn earliest(&self) -> (usize, u64) {
        let key = |warp: usize| self.due[warp] * ALL_WARPS + warp as u64;
        let quarters: [u64; CORES * WARPS / 4] =
            std::array::from_fn(|at| key(4 * at).min(key(4 * at + 1)).min(key(4 * at + 2).min(key(4 * at + 3))));
        let least = quarters[0].min(quarters[1]).min(quarters[2].min(quarters[3]));
        ((least % ALL_WARPS) as usize, least / ALL_WARPS)
    }

    #[inline]
    fn step(&mut self, warp: usize, position: usize, now: u64) -> Result<(), Fault> {
        let (core, address) = (warp / WARPS, self.warps[warp].address);
        let &instruction = self
            .image
            .code
            .get(position)
            .filter(|_| address.is_multiple_of(Instruction::BYTES))
            .ok_or(Fault::Address(address))?;
        let now = self.cores[core].issue.max(now);
        self.cores[core].issue = now + 1;
        self.counts.instructions += 1;
        self.warps[warp].address += Instruction::BYTES;
        self.due[warp] = NEVER;
        let [next, result] = self.execute(warp, &instruction, now)?;
        self.counts.cycles = self.counts.cycles.max(next);
        let rd = usize::from(instruction.destination());
        if rd != 0 && std::mem::replace(&mut self.warps[warp].ready[rd], result) == 0 {
            self.cores[core].registers += 1;
        }
        self.wake(warp, next);
        if self.cores[core].registers > PHYSICAL_REGISTERS { Err(Fault::Registers) } else { Ok(()) }
    }

    /// Makes a warp due once its next instruction and that one's operands are there, unless it waits or has ended.
    #[inline]
    pub(crate) fn wake(&mut self, number: usize, earliest: u64) {
        let warp = &self.warps[number];
        if warp.mask != 0 && warp.barrier.is_none() {
            let next = self.image.code.get((warp.address.wrapping_sub(RESET) / Instruction::BYTES) as usize);
            let operands = next.map_or([0; 3], |it| it.sources().map(|register| warp.ready[usize::from(register)]));
            self.due[number] =
                operands.into_iter().fold(self.caches.fetch(number / WARPS, warp.address, earliest), u64::max);
        }
    }

    fn function_at(&self, address: u32) -> Option<&str> {
        let functions = &self.image.functions;
        functions[..functions.partition_point(|it| it.0 <= address)].last().map(|it| it.1.as_str())
    }

    fn place<T>(&self, what: T, warp: usize, address: u32) -> Place<T> {
        Place {
            what,
            core: warp / WARPS,
            warp: warp % WARPS,
            address,
            function: self.function_at(address).map(Into::into),
        }
    }
}
