//! The MX Gemmini as a core sees it: registers, tables and scales in the shared space.

mod arithmetic;
mod loops;
mod requantise;

use crate::cluster::Cluster;
use crate::hazard::{Fault, Hazard, Hazards};
use crate::latency;
use merlin_radiance_hardware::BANK_BYTES;
use merlin_radiance_hardware::array::*;
use std::ops::Range;

const TABLE_SET: usize = TABLES_IN_SET * TABLE_BYTES;

#[derive(Default)]
pub struct Array {
    operands: [u32; 4],
    formats: [Format; 3],
    /// Tiles along M, N and K.
    bounds: [usize; 3],
    addresses: [u64; 2],
    strides: [u64; 2],
    /// The first row of A, and the one after B's last.
    rows: [usize; 2],
    scaling: Scaling,
    scales: [Vec<u8>; 2],
    tables: [Vec<u8>; 3],
    accumulator: Vec<f32>,

    /// When the last two loops end, and when each unit is free.
    loop_ends: [u64; 2],
    dma_end: u64,
    product_end: u64,
    scale_port: u64,

    /// What the loops use that the program has not yet seen to end.
    in_flight: Option<InFlight>,
    /// The warp that has written scales and not fenced, and the address of any first word of a pair.
    scale_writer: Option<usize>,
    open_pair: Option<u32>,
    has_new_bounds: bool,
}

/// What the scales' command set.
#[derive(Clone, Copy, Default)]
struct Scaling {
    bounds: [usize; 3],
    halves: [usize; 2],
    /// Where a requantised result's scales go.
    address: u64,
    /// Rows or columns share an fp6 table if they differ only in so many low bits.
    table_shift: u32,
}

#[derive(Default)]
struct InFlight {
    read: Vec<Range<usize>>,
    written: Vec<Range<usize>>,
    halves: [[bool; 2]; 2],
    /// Whether the program has seen that no loop is running.
    has_cleared: bool,
}

impl Array {
    /// Sees an access of a core to shared memory.
    #[inline]
    pub fn watch(&self, address: u32, stores: bool, hazards: &mut Hazards) {
        let (Some(InFlight { read, written, .. }), address) = (&self.in_flight, address as usize) else { return };
        let within = |ranges: &[Range<usize>]| ranges.iter().any(|range| range.contains(&address));
        hazards.note(within(written) || (stores && within(read)), Hazard::Unfinished);
        let is_in_bank = |range: &Range<usize>| {
            (range.start / BANK_BYTES..range.end.div_ceil(BANK_BYTES)).contains(&(address / BANK_BYTES))
        };
        hazards.note(!stores && read.iter().any(is_in_bank), Hazard::BankClash);
    }

    pub fn read(&mut self, address: u32, now: u64, hazards: &mut Hazards) -> Result<u32, Fault> {
        Ok(match address {
            READY => (self.loop_ends[0] <= now).into(),
            LOOPS_RUNNING => {
                let running = self.loop_ends.iter().filter(|&&end| end > now + latency::LOOP_CLEARS_EARLY).count();
                self.in_flight.iter_mut().for_each(|it| it.has_cleared |= running == 0);
                running as u32
            }
            BUSY if self.loop_ends.iter().any(|&end| end > now) => 1,
            BUSY => {
                self.in_flight.take_if(|it| it.has_cleared);
                self.has_new_bounds = false;
                0
            }
            _ if find(&SCALES, 2 * SCALE_HALF, address).is_some() => {
                hazards.note(true, Hazard::ScaleRead);
                0
            }
            _ => return Err(Fault::Address(address)),
        })
    }

    /// Says when the warp's scales have landed.
    pub fn fence(&mut self, warp: usize) -> u64 {
        self.scale_writer.take_if(|writer| *writer == warp).map_or(0, |_| self.scale_port)
    }

    fn set_scaling(&mut self, [first, second]: [u64; 2], hazards: &mut Hazards) {
        let bounds = SCALE_BOUND_BITS.map(|bit| (first >> bit) as usize & 0x1ff);
        hazards.note(self.in_flight.is_some(), Hazard::ScaleBounds);
        self.has_new_bounds |= bounds != self.scaling.bounds;
        let halves = SCALE_HALF_BITS.map(|bit| (first >> bit) as usize & 1);
        self.scaling = Scaling { bounds, halves, address: first & ((1 << 33) - 1), table_shift: second as u32 & 31 };
    }
}

impl Cluster {
    /// Says when the warp may go on. It is `alone` with one active lane, and `quiet` if no other warp has work.
    pub(crate) fn write_to_array(
        &mut self,
        warp: usize,
        [address, value]: [u32; 2],
        [alone, quiet]: [bool; 2],
        now: u64,
    ) -> Result<u64, Fault> {
        let array = &mut self.array;
        if address == COMMAND {
            return self.command(warp, value >> 25, now);
        }
        if let Some((_, offset)) = find(&[OPERANDS], 16, address) {
            array.operands[offset / 4] = value;
        } else if let Some((set, offset)) = find(&TABLES, TABLE_SET, address) {
            put(&mut array.tables[set], TABLE_SET, offset, value);
        } else if let Some((side, offset)) = find(&SCALES, 2 * SCALE_HALF, address) {
            let expected = std::mem::replace(&mut array.open_pair, address.is_multiple_of(8).then_some(address));
            self.met.note(!alone || expected != (!address.is_multiple_of(8)).then(|| address - 4), Hazard::ScaleWrite);
            self.met.note(
                array.in_flight.as_ref().is_some_and(|it| it.halves[side][offset / SCALE_HALF]),
                Hazard::ScalesInUse,
            );
            put(&mut array.scales[side], 2 * SCALE_HALF, offset, value);
            let start = array.scale_port.max(now);
            (array.scale_writer, array.scale_port) = (Some(warp), start + latency::SCALE_WORD[usize::from(!quiet)]);
            return Ok(start + 1);
        } else {
            return Err(Fault::Address(address));
        }
        Ok(now + 1)
    }

    fn command(&mut self, warp: usize, which: u32, now: u64) -> Result<u64, Fault> {
        let array = &mut self.array;
        let operands @ [first, second] =
            [0, 2].map(|at| u64::from(array.operands[at]) | u64::from(array.operands[at + 1]) << 32);
        match which {
            command::CONFIGURE if first & 3 == 0 => {
                let formats = [Format::Fp8, Format::Fp6, Format::Fp4, Format::Bf16];
                array.formats = configure::FORMAT_BITS.map(|bit| formats[(first >> bit) as usize & 3]);
            }
            command::CONFIGURE | command::FLUSH => {}
            command::BOUNDS if first != 0 => return Err(Fault::Array("the model has no padding")),
            command::BOUNDS => array.bounds = [0, 16, 32].map(|bit| usize::from((second >> bit) as u16)),
            command::ADDRESSES => array.addresses = operands,
            command::STRIDES => array.strides = operands,
            command::SCRATCHPAD => array.rows = operands.map(|row| row as u32 as usize),
            command::SCALES => array.set_scaling(operands, &mut self.met),
            command::LOOP => return self.run_loop(warp, operands, now),
            // The addresses and strides of a bias and a result in global memory, which no loop here uses.
            11 | 13 => {}
            _ => return Err(Fault::Array("the model has only loops that work in the scratchpad")),
        }
        Ok(now + 1)
    }
}

/// Which of some regions holds an address, and how far into it.
fn find(starts: &[u32], bytes: usize, address: u32) -> Option<(usize, usize)> {
    starts.iter().map(|&start| address.wrapping_sub(start) as usize).enumerate().find(|&(_, offset)| offset < bytes)
}

fn put(memory: &mut Vec<u8>, bytes: usize, offset: usize, word: u32) {
    memory.resize(bytes, 0);
    memory[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
}
