//! `mvin`: from main memory to the scratchpad or the accumulator.

use crate::fault::{Fault, at_most};
use crate::instruction::{LoadConfig, LocalAddress, Tile};
use crate::local::{Local, deposit};
use crate::scale::scale;
use merlin_sim::Memory;

/// Returns the bytes read from main memory.
pub(crate) fn load(config: &LoadConfig, from: u64, to: Tile, local: &mut Local, memory: &Memory) -> Result<u64, Fault> {
    let is_int32 = config.reads_int32(to);
    let element_bytes = if is_int32 { 4 } else { 1 };
    local.check_transfer(to, element_bytes)?;
    if config.pixel_repeats > 1 {
        at_most("columns of repeated pixels", config.pixel_repeats * to.cols, local.dim)?;
    }
    let transfer =
        Transfer { config, from, to, memory, dim: local.dim, element_bytes, half: local.scratchpad.rows / 2 };
    let int8 = |byte: &u8| scale((*byte as i8).into(), config.scale);

    match to.address {
        LocalAddress::Nowhere => return Err(Fault::Unsupported("a load to the local address of all ones; name a row")),
        LocalAddress::Scratchpad { row } => transfer.for_each_piece(row, |row, col, bytes| {
            let pairs = local.scratchpad.row_mut(row)?[col..].iter_mut().zip(bytes);
            if config.scale == 1.0 {
                pairs.for_each(|(element, byte)| *element = *byte as i8);
            } else {
                pairs.for_each(|(element, byte)| *element = int8(byte));
            }
            Ok(())
        })?,
        LocalAddress::Accumulator { row, accumulate, .. } => transfer.for_each_piece(row, |row, col, bytes| {
            let elements = &mut local.accumulator.row_mut(row)?[col..];
            if is_int32 {
                deposit(elements, bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word)), accumulate);
            } else {
                deposit(elements, bytes.iter().map(|byte| int8(byte).into()), accumulate);
            }
            Ok(())
        })?,
    }
    let rows_read = match (from, config.stride) {
        (0, _) => 0,
        (_, 0) => to.rows.min(1),
        _ => to.rows,
    };
    Ok((rows_read * to.cols * element_bytes) as u64)
}

struct Transfer<'a> {
    config: &'a LoadConfig,
    from: u64,
    to: Tile,
    memory: &'a Memory,
    dim: usize,
    element_bytes: usize,
    half: usize,
}

impl Transfer<'_> {
    /// Calls `write` with a local row, a first column and the bytes that go there.
    fn for_each_piece(
        &self,
        first_row: usize,
        mut write: impl FnMut(usize, usize, &[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Self { config, from, to, .. } = *self;
        let row_bytes = to.cols * self.element_bytes;
        let zeros = vec![0; if from == 0 { row_bytes } else { 0 }];
        for index in 0..to.rows {
            let address = from.wrapping_add(config.stride.wrapping_mul(index as u64));
            let bytes = if from == 0 { &zeros } else { self.memory.read(address, row_bytes)? };
            for (block, piece) in bytes.chunks(self.dim * self.element_bytes).enumerate() {
                let row = first_row + index + block * config.block_stride;
                for repeat in 0..config.repeats_at(row, self.half) {
                    write(row - repeat, repeat * to.cols, piece)?;
                }
            }
        }
        Ok(())
    }
}
