//! `mvout`: from the scratchpad or the accumulator to main memory.

use crate::fault::{Fault, at_most};
use crate::grid;
use crate::instruction::{Activation, LocalAddress, Pooling, StoreConfig, Tile};
use crate::local::Local;
use crate::normaliser::Normaliser;
use crate::scale::{floor, scale};
use merlin_sim::Memory;

/// Returns the bytes written to main memory.
pub(crate) fn store(
    config: &StoreConfig,
    normaliser: &Normaliser,
    from: Tile,
    to: u64,
    local: &Local,
    memory: &mut Memory,
) -> Result<u64, Fault> {
    let source = Source { config, normaliser, address: from.address, local };
    let is_int32 = from.address.is_full_width();
    match config.pooling {
        Some(_) if is_int32 => return Err(Fault::Unsupported("pooling in a full-width store; pool scaled values")),
        Some(pooling) => return source.pool(pooling, from.cols, to, memory),
        None => {}
    }
    let element_bytes = if is_int32 { 4 } else { 1 };
    local.check_transfer(from, element_bytes)?;
    let row_bytes = from.cols * element_bytes;
    for index in 0..from.rows {
        let bytes = memory.write(to.wrapping_add(config.stride * index as u64), row_bytes)?;
        for (block, piece) in bytes.chunks_mut(local.dim * element_bytes).enumerate() {
            source.read(index + block * local.dim, piece)?;
        }
    }
    Ok((from.rows * row_bytes) as u64)
}

/// Stores int8 rows to the scratchpad, from row `to` on.
pub(crate) fn store_local(
    config: &StoreConfig,
    normaliser: &Normaliser,
    from: Tile,
    (to, stride): (usize, usize),
    local: &mut Local,
) -> Result<(), Fault> {
    if config.pooling.is_some() || from.address.is_full_width() {
        return Err(Fault::Unsupported("pooling or int32 in a store to the scratchpad; store to main memory"));
    }
    local.check_block(from)?;
    let mut bytes = vec![0; from.cols];
    for index in 0..from.rows {
        Source { config, normaliser, address: from.address, local }.read(index, &mut bytes)?;
        for (element, byte) in local.scratchpad.row_mut(to + index * stride)?.iter_mut().zip(&bytes) {
            *element = *byte as i8;
        }
    }
    Ok(())
}

struct Source<'a> {
    config: &'a StoreConfig,
    normaliser: &'a Normaliser,
    address: LocalAddress,
    local: &'a Local,
}

impl Source<'_> {
    /// Fills `bytes` from the local row that lies `offset` past the first.
    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Fault> {
        match self.address {
            LocalAddress::Nowhere => {
                return Err(Fault::Unsupported("a store from the local address of all ones; name a row"));
            }
            LocalAddress::Scratchpad { row } => {
                for (byte, element) in bytes.iter_mut().zip(self.local.scratchpad.row(row + offset)?) {
                    *byte = *element as u8;
                }
            }
            LocalAddress::Accumulator { row, full_width: true, .. } => {
                for (word, sum) in bytes.as_chunks_mut().0.iter_mut().zip(self.local.accumulator.row(row + offset)?) {
                    *word = sum.to_le_bytes();
                }
            }
            LocalAddress::Accumulator { row, full_width: false, .. } => {
                let StoreConfig { scale: factor, activation, .. } = *self.config;
                let floor = floor(activation == Activation::Relu);
                let pairs = bytes.iter_mut().zip(self.local.accumulator.row(row + offset)?);
                match self.normaliser.function(activation, factor) {
                    Some(function) => pairs.for_each(|(byte, sum)| *byte = function(*sum) as u8),
                    None => pairs.for_each(|(byte, sum)| *byte = scale(floor.max(*sum), factor) as u8),
                }
            }
        }
        Ok(())
    }

    fn pool(&self, pooling: Pooling, channels: usize, to: u64, memory: &mut Memory) -> Result<u64, Fault> {
        at_most("pooled columns", channels, self.local.dim)?;
        let mut pixel = vec![0; channels];
        for (y, x) in grid(pooling.output_rows, pooling.output_cols) {
            let offset = self.config.stride * (y * pooling.output_pitch + x) as u64;
            let largest = memory.write(to.wrapping_add(offset), channels)?;
            largest.fill(i8::MIN as u8);
            for (dy, dx) in grid(pooling.window, pooling.window) {
                let row =
                    (y * pooling.stride + dy).checked_sub(pooling.pad_top).filter(|&row| row < pooling.input_rows);
                let col =
                    (x * pooling.stride + dx).checked_sub(pooling.pad_left).filter(|&col| col < pooling.input_cols);
                match row.zip(col) {
                    Some((row, col)) => self.read(row * pooling.input_cols + col, &mut pixel)?,
                    // The hardware pads with zero, not with the minimum.
                    None => pixel.fill(0),
                }
                for (best, value) in largest.iter_mut().zip(&pixel) {
                    *best = (*best as i8).max(*value as i8) as u8;
                }
            }
        }
        Ok((pooling.output_rows * pooling.output_cols * channels) as u64)
    }
}
