//! The array's loops, which load tiles, multiply them and store the result.

use super::{Array, arithmetic, requantise};
use crate::cluster::Cluster;
use crate::hazard::{Fault, Hazard};
use crate::latency;
use merlin_radiance_hardware::array::*;
use merlin_radiance_hardware::{HOST_OFFSET, LINE_BYTES, SHARED_BYTES};
use std::ops::Range;

impl Cluster {
    /// The loop takes effect at once. Says when the warp may go on, which is when one of the two loop units is free.
    pub(super) fn run_loop(&mut self, warp: usize, [first, second]: [u64; 2], now: u64) -> Result<u64, Fault> {
        let does = |part: u32| second as u32 & part == 0;
        if does(skip::BIAS) || does(skip::ON_CHIP) {
            return Err(Fault::Array("the model has no bias, and stores only to the scratchpad"));
        }
        let (operands, start) = (self.array.operand_ranges()?, now.max(self.array.loop_ends[0]));
        self.array.in_flight.get_or_insert_default().has_cleared = false;
        let mut end = start;
        if does(skip::PRODUCT) {
            self.check_product(warp, &operands);
        }
        for side in [0, 1].into_iter().filter(|&side| does([skip::A, skip::B][side])) {
            self.load_tiles(side, operands[side].clone())?;
            let cycles = (operands[side].len() as f64 / latency::DMA_BYTES_A_CYCLE).ceil() as u64;
            self.array.dma_end = self.array.dma_end.max(start + latency::DRAM) + cycles;
            self.counts.dma_cycles += cycles;
            self.counts.dram_bytes += operands[side].len() as u64;
            end = self.array.dma_end;
        }
        let array = &mut self.array;
        if does(skip::PRODUCT) {
            array.multiply(&self.shared, &operands, first & 1 == 1)?;
            let cycles = (array.bounds.iter().product::<usize>() * array.tile_side()) as u64;
            array.product_end = array.product_end.max(end) + cycles;
            self.counts.array_cycles += cycles;
            end = array.product_end + latency::ARRAY;
        }
        if does(skip::STORE) {
            self.store_result((second >> 32) as usize * SIDE)?;
            end = end.max(self.array.product_end) + (self.array.accumulator.len() / SIDE) as u64;
        }
        self.array.loop_ends = [self.array.loop_ends[1].min(end), self.array.loop_ends[1].max(end)];
        self.counts.array_loops += 1;
        Ok(start + 1)
    }

    fn check_product(&mut self, warp: usize, operands: &[Range<usize>; 2]) {
        let array = &mut self.array;
        self.met.note(array.scale_writer.is_some() || array.open_pair.is_some(), Hazard::ScaleWrite);
        self.met.note(array.scaling.bounds != array.bounds || array.has_new_bounds, Hazard::ScaleBounds);
        let flight = array.in_flight.get_or_insert_default();
        for (side, range) in operands.iter().enumerate() {
            self.met.note(flight.written.iter().any(|written| overlap(written, range)), Hazard::Unfinished);
            self.met.note(
                range.clone().step_by(4).any(|address| self.sharing.is_unsettled(warp, address)),
                Hazard::SharedRace,
            );
            flight.halves[side][array.scaling.halves[side]] = true;
            flight.read.extend((!flight.read.contains(range)).then(|| range.clone()));
        }
    }

    fn note_written(&mut self, range: Range<usize>) {
        let flight = self.array.in_flight.get_or_insert_default();
        self.met.note(flight.read.iter().any(|read| overlap(read, &range)), Hazard::Unfinished);
        flight.written.extend((!flight.written.contains(&range)).then_some(range));
    }

    fn load_tiles(&mut self, side: usize, range: Range<usize>) -> Result<(), Fault> {
        let Array { bounds, addresses, strides, .. } = self.array;
        let across = [bounds[2], bounds[1]][side];
        for (row, bytes) in self.shared[range.clone()].chunks_mut(SIDE).enumerate() {
            let (down, along) = (row / SIDE / across * SIDE + row % SIDE, row / SIDE % across * SIDE);
            let address = global(
                addresses[side].wrapping_add(strides[side].wrapping_mul(down as u64)).wrapping_add(along as u64),
            )?;
            let lines = [address, address.saturating_add(SIDE as u32 - 1)].map(|byte| byte / LINE_BYTES as u32);
            self.met.note(lines.iter().any(|&line| self.coherence.is_dirty(line)), Hazard::Incoherent);
            self.image.memory.read(address, bytes);
        }
        self.note_written(range);
        Ok(())
    }

    fn store_result(&mut self, start: usize) -> Result<(), Fault> {
        let array = &self.array;
        let table = |row: usize| array.table(2, row);
        let (bytes, scales) =
            requantise::stored(&array.accumulator, array.bounds[1] * array.tile_side(), array.formats[2], table);
        if let Ok(address) = global(array.scaling.address) {
            self.image.memory.write(address, &scales);
        }
        let range = start..start + bytes.len();
        self.shared.get_mut(range.clone()).ok_or(OUTSIDE)?.copy_from_slice(&bytes);
        self.note_written(range);
        Ok(())
    }
}

const OUTSIDE: Fault = Fault::Array("a loop reaches outside the scratchpad, the accumulator or the scales");

impl Array {
    /// The elements along M or N in a tile, two of which share a byte under eight bits.
    fn tile_side(&self) -> usize {
        if self.formats[0] == Format::Fp8 { SIDE } else { 2 * SIDE }
    }

    fn operand_ranges(&self) -> Result<[Range<usize>; 2], Fault> {
        let [m, n, k] = self.bounds;
        let (a, b_end) = (self.rows[0] * SIDE, self.rows[1] * SIDE);
        let ranges = [a..a + m * k * TILE_BYTES, b_end.checked_sub(k * n * TILE_BYTES).ok_or(OUTSIDE)?..b_end];
        if ranges.iter().all(|range| !range.is_empty() && range.end <= SHARED_BYTES) {
            Ok(ranges)
        } else {
            Err(OUTSIDE)
        }
    }

    /// The sixteen fp6 codes of a row or a column.
    fn table(&self, set: usize, position: usize) -> [u8; 16] {
        let mut bytes = [0; 16];
        let first = (position >> self.scaling.table_shift) % TABLES_IN_SET * TABLE_BYTES;
        bytes[..TABLE_BYTES]
            .copy_from_slice(self.tables[set].get(first..first + TABLE_BYTES).unwrap_or(&[0; TABLE_BYTES]));
        std::array::from_fn(|entry| (u128::from_le_bytes(bytes) >> (6 * entry)) as u8 & 63)
    }

    fn multiply(&mut self, shared: &[u8], operands: &[Range<usize>; 2], adds: bool) -> Result<(), Fault> {
        let (format, side) = (self.formats[0], self.tile_side());
        if format != self.formats[1] || format == Format::Bf16 || self.bounds[2] % 2 == 1 {
            return Err(Fault::Array("a product needs one format for both operands, and whole blocks of 32"));
        }
        let ([m, n], k) = ([0, 1].map(|axis| self.bounds[axis] * side), self.bounds[2] * SIDE);
        if m * n > ACCUMULATOR || m.max(n) * k / 32 > SCALE_HALF {
            return Err(OUTSIDE);
        }
        // `position` is along M or N, where two elements may share a byte.
        let element = |which: usize, position: usize, depth: usize| {
            let packed = position / (side / SIDE);
            let ([row, column], across) = [([packed, depth], self.bounds[2]), ([depth, packed], self.bounds[1])][which];
            let byte = shared[operands[which].start
                + (row / SIDE * across + column / SIDE) * TILE_BYTES
                + row % SIDE * SIDE
                + column % SIDE];
            let nibble = byte >> (position % 2 * 4) & 15;
            arithmetic::value(
                format,
                match format {
                    Format::Fp6 => self.table(which, position)[usize::from(nibble)],
                    Format::Fp4 => nibble,
                    _ => byte,
                },
            )
        };
        let a = Vec::from_iter((0..m * k).map(|at| element(0, at / k, at % k)));
        let b = Vec::from_iter((0..k * n).map(|at| element(1, at % n, at / n)));
        let scale = |which: usize, at: usize| {
            self.scales[which].get(self.scaling.halves[which] * SCALE_HALF + at).copied().unwrap_or(0)
        };
        if !adds {
            self.accumulator.clear();
        }
        self.accumulator.resize(m * n, 0.0);
        for (row, totals) in self.accumulator.chunks_mut(n).enumerate() {
            for first in (0..k).step_by(SIDE) {
                let sums = arithmetic::run(&a[row * k + first..][..SIDE], &b[first * n..][..SIDE * n]);
                for (column, (total, sum)) in totals.iter_mut().zip(sums).enumerate() {
                    *total = arithmetic::accumulated(
                        *total,
                        sum,
                        [scale(0, first / 32 * m + row), scale(1, first / 32 * n + column)],
                    );
                }
            }
        }
        Ok(())
    }
}

fn global(host: u64) -> Result<u32, Fault> {
    let address = host.checked_sub(HOST_OFFSET).and_then(|address| address.try_into().ok());
    address.ok_or(Fault::Array("the DMA takes host addresses, which are 2^32 above a core's"))
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
