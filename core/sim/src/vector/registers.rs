//! The 32 vector registers, as bytes. A group is contiguous.

use super::{MAX_VLEN, Masking, Operand};
use std::ops::Range;

pub(super) const FILE_BYTES: usize = 32 * MAX_VLEN as usize / 8;
/// Room for one step of a kernel from any offset in the file, which spares it the bounds checks.
const SLACK: usize = 64;

#[repr(C, align(64))]
pub(super) struct Registers {
    pub bytes: [u8; FILE_BYTES + SLACK],
    pub vlenb: usize,
}

impl Registers {
    pub fn new(vlenb: usize) -> Self {
        Self { bytes: [0; FILE_BYTES + SLACK], vlenb }
    }

    #[inline]
    pub fn start(&self, operand: Operand) -> usize {
        usize::from(operand.first) * self.vlenb
    }

    /// Where some elements lie in [`Self::bytes`].
    #[inline]
    pub fn span(&self, operand: Operand, elements: Range<usize>) -> Range<usize> {
        let at = |index| self.start(operand) + index * operand.bytes();
        at(elements.start)..at(elements.end)
    }

    #[inline]
    pub fn bit(&self, mask: Operand, index: usize) -> bool {
        self.bytes[self.start(mask) + index / 8] >> (index % 8) & 1 == 1
    }

    /// Those of the elements that the mask, if there is one, enables.
    #[inline]
    pub fn active(&self, masking: Masking, elements: Range<usize>) -> impl Iterator<Item = usize> {
        elements.filter(move |&index| masking != Masking::Enable || self.bit(Operand::MASK, index))
    }

    /// One element, extended to 64 bits.
    #[inline]
    pub fn element(&self, operand: Operand, index: usize) -> u64 {
        if operand.bits == 1 {
            return self.bit(operand, index).into();
        }
        let bytes = &self.bytes[self.start(operand) + index * operand.bytes()..];
        operand.extend(u64::from_le_bytes(*bytes.first_chunk().expect("the file has slack")))
    }

    /// Extends the elements from `start` on into `lanes`.
    pub fn unpack(&self, operand: Operand, start: usize, lanes: &mut [u64]) {
        let bytes = &self.bytes[self.span(operand, start..start + lanes.len())];
        macro_rules! extend {
            ($element:ty) => {
                for (lane, bytes) in lanes.iter_mut().zip(bytes.as_chunks().0) {
                    *lane = <$element>::from_le_bytes(*bytes) as u64;
                }
            };
        }
        match (operand.bits, operand.is_signed) {
            (1, _) => lanes.iter_mut().zip(start..).for_each(|(lane, index)| *lane = self.bit(operand, index).into()),
            (8, false) => extend!(u8),
            (8, true) => extend!(i8),
            (16, false) => extend!(u16),
            (16, true) => extend!(i16),
            (32, false) => extend!(u32),
            (32, true) => extend!(i32),
            _ => extend!(i64),
        }
    }

    /// Truncates `lanes` into the elements from `start` on.
    pub fn pack(&mut self, operand: Operand, start: usize, lanes: &[u64]) {
        let span = self.span(operand, start..start + lanes.len());
        macro_rules! truncate {
            ($element:ty) => {
                for (bytes, &lane) in self.bytes[span].as_chunks_mut().0.iter_mut().zip(lanes) {
                    *bytes = (lane as $element).to_le_bytes();
                }
            };
        }
        match operand.bits {
            1 => {
                for (&lane, index) in lanes.iter().zip(start..) {
                    let byte = &mut self.bytes[span.start + index / 8];
                    *byte = *byte & !(1 << (index % 8)) | (lane as u8 & 1) << (index % 8);
                }
            }
            8 => truncate!(u8),
            16 => truncate!(u16),
            32 => truncate!(u32),
            _ => truncate!(i64),
        }
    }

    /// Sets every bit from element `start` to the end of the last register.
    #[inline(always)]
    pub fn fill_tail(&mut self, operand: Operand, start: usize) {
        let (base, bit) = (self.start(operand), start * usize::from(operand.bits));
        let size = usize::from(operand.count) * self.vlenb;
        if bit < 8 * size {
            self.bytes[base + bit / 8] |= u8::MAX << (bit % 8);
            self.bytes[base + bit / 8 + 1..base + size].fill(u8::MAX);
        }
    }
}
