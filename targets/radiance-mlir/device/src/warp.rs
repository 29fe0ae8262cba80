//! Sixteen lanes that share their instructions.

use crate::hazard::Fault;
use merlin_radiance_hardware::{ALL_LANES, LANES, SPLIT_DEPTH};

pub type Lanes = [u32; LANES];

pub struct Warp {
    pub registers: Vec<Lanes>,
    /// When each register's latest value is there. It is 0 for a name that was never written.
    pub ready: Vec<u64>,
    pub address: u32,
    /// No lane is active in a warp that has ended, or never began.
    pub mask: u32,
    pub barrier: Option<u32>,
    /// When its float operations are over.
    pub floats_end: u64,
    splits: Vec<Split>,
}

struct Split {
    mask: u32,
    /// The lanes that have yet to go on, and from where.
    waiting: Option<(u32, u32)>,
}

impl Default for Warp {
    fn default() -> Self {
        let (registers, ready) = (vec![[0; LANES]; 256], vec![0; 256]);
        Self { registers, ready, address: 0, mask: 0, barrier: None, floats_end: 0, splits: Vec::new() }
    }
}

impl Warp {
    pub fn start(&mut self, address: u32) {
        (self.address, self.mask) = (address, ALL_LANES);
        self.splits.clear();
    }

    #[inline]
    pub fn get(&self, register: u8) -> Lanes {
        self.registers[usize::from(register)]
    }

    #[inline]
    pub fn set(&mut self, register: u8, values: Lanes) {
        let (mask, old) = (self.mask, &mut self.registers[usize::from(register)]);
        if register != 0 && mask == ALL_LANES {
            *old = values;
        } else if register != 0 {
            *old = std::array::from_fn(|lane| if mask >> lane & 1 == 1 { values[lane] } else { old[lane] });
        }
    }

    /// The value in the lowest active lane.
    pub fn leading(&self, register: u8) -> u32 {
        self.get(register)[self.mask.trailing_zeros() as usize]
    }

    #[inline]
    pub fn active(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let rests = std::iter::successors(Some(self.mask), |mask| Some(mask & mask.wrapping_sub(1)));
        rests.take_while(|&mask| mask != 0).map(|mask| mask.trailing_zeros() as usize)
    }

    /// The active lanes in which something holds.
    #[inline]
    pub fn lanes_where(&self, holds: impl Fn(usize) -> bool) -> u32 {
        (0..LANES).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane) & self.mask
    }

    /// `address` is already that of the next instruction.
    pub fn split(&mut self, chosen: u32) -> Result<(), Fault> {
        let waiting = (chosen != 0 && chosen != self.mask).then_some((self.mask & !chosen, self.address));
        self.splits.push(Split { mask: self.mask, waiting });
        self.mask = waiting.map_or(self.mask, |_| chosen);
        if self.splits.len() > SPLIT_DEPTH { Err(Fault::Nesting) } else { Ok(()) }
    }

    pub fn join(&mut self) -> Result<(), Fault> {
        let split = self.splits.last_mut().ok_or(Fault::Nesting)?;
        match split.waiting.take() {
            Some(waiting) => (self.mask, self.address) = waiting,
            None => {
                self.mask = split.mask;
                self.splits.pop();
            }
        }
        Ok(())
    }
}
