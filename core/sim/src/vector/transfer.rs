//! Loads and stores. As for the scalar core, each element must be naturally aligned.

use super::{Addressing, Instruction, Masking, Operation, State};
use crate::memory::aligned;
use crate::{Access, Fault, Memory};

/// Where in memory the elements of a load or store lie.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub addressing: Addressing,
    pub base: u64,
    pub stride: u64,
}

impl State {
    /// Visits the address and size of what a load or store is about to touch: all at once if that is contiguous,
    /// else each active element or segment.
    #[inline]
    pub fn accesses(&self, instruction: &Instruction, base: u64, stride: u64, mut visit: impl FnMut(u64, u64)) {
        let (Operation::Load(addressing) | Operation::Store(addressing)) = instruction.operation else { return };
        let (body, size) = (self.vstart..self.length(instruction), segment_bytes(instruction));
        let address = |index| self.address(instruction, Place { addressing, base, stride }, index);
        if !is_contiguous(instruction, addressing) {
            self.registers.active(instruction.masking, body).for_each(|index| visit(address(index), size));
        } else if !body.is_empty() {
            visit(address(body.start), body.len() as u64 * size);
        }
    }

    #[inline(always)]
    pub(super) fn load(&mut self, instruction: &Instruction, place: Place, memory: &Memory) -> Result<(), Fault> {
        if place.addressing == Addressing::FaultOnlyFirst {
            self.stop_at_fault(instruction, place.base, memory);
        }
        let (vd, body) = (instruction.vd, self.vstart..self.length(instruction));
        if body.is_empty() {
            return Ok(());
        }
        let Some(address) = place.block(instruction, body.start, Access::Load)? else {
            return self.load_elements(instruction, place, memory);
        };
        let span = self.registers.span(vd, body.clone());
        self.registers.bytes[span.clone()].copy_from_slice(memory.read(address, span.len())?);
        if place.addressing == Addressing::Mask || self.vtype.is_tail_agnostic() {
            self.registers.fill_tail(vd, body.end);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store(&self, instruction: &Instruction, place: Place, memory: &mut Memory) -> Result<(), Fault> {
        let body = self.vstart..self.length(instruction);
        if body.is_empty() {
            return Ok(());
        }
        let Some(address) = place.block(instruction, body.start, Access::Store)? else {
            return self.store_elements(instruction, place, memory);
        };
        let bytes = &self.registers.bytes[self.registers.span(instruction.vd, body)];
        memory.write(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    #[inline(never)]
    fn load_elements(&mut self, instruction: &Instruction, place: Place, memory: &Memory) -> Result<(), Fault> {
        let (size, masking) = (instruction.vd.bytes(), instruction.masking);
        for field in 0..instruction.fields {
            let place = Place { base: place.base.wrapping_add(u64::from(field) * size as u64), ..place };
            for index in self.registers.active(masking, self.vstart..self.vl) {
                let address = self.address(instruction, place, index);
                self.scratch.result[index] = match size {
                    1 => memory.load::<1>(address)?,
                    2 => memory.load::<2>(address)?,
                    4 => memory.load::<4>(address)?,
                    _ => memory.load::<8>(address)?,
                };
            }
            self.write_back(instruction.field(field), masking, self.vstart..self.vl);
        }
        Ok(())
    }

    #[inline(never)]
    fn store_elements(&self, instruction: &Instruction, place: Place, memory: &mut Memory) -> Result<(), Fault> {
        let size = instruction.vd.bytes();
        for index in self.registers.active(instruction.masking, self.vstart..self.vl) {
            let segment = self.address(instruction, place, index);
            for field in 0..instruction.fields {
                let address = segment.wrapping_add(u64::from(field) * size as u64);
                let value = self.registers.element(instruction.field(field), index);
                match size {
                    1 => memory.store::<1>(address, value)?,
                    2 => memory.store::<2>(address, value)?,
                    4 => memory.store::<4>(address, value)?,
                    _ => memory.store::<8>(address, value)?,
                }
            }
        }
        Ok(())
    }

    /// Shortens `vl` to the first active segment that would fault, unless that is segment 0.
    #[inline(never)]
    fn stop_at_fault(&mut self, instruction: &Instruction, base: u64, memory: &Memory) {
        let size = segment_bytes(instruction);
        let faults = |&index: &usize| {
            let address = base.wrapping_add(index as u64 * size);
            aligned_element(Access::Load, address, instruction.vd.bytes()).is_err()
                || memory.read(address, size as usize).is_err()
        };
        let first = self.registers.active(instruction.masking, self.vstart..self.vl).find(faults);
        if let Some(index @ 1..) = first {
            self.vl = index;
        }
    }

    /// Of an element or segment.
    #[inline(always)]
    fn address(&self, instruction: &Instruction, place: Place, index: usize) -> u64 {
        place.base.wrapping_add(match place.addressing {
            Addressing::Indexed => self.registers.element(instruction.vs2, index),
            Addressing::Strided => place.stride.wrapping_mul(index as u64),
            _ => segment_bytes(instruction) * index as u64,
        })
    }
}

impl Place {
    /// The address of element `first`, if the elements lie in memory as they do in the registers.
    #[inline(always)]
    fn block(self, instruction: &Instruction, first: usize, access: Access) -> Result<Option<u64>, Fault> {
        if instruction.fields > 1 || !is_contiguous(instruction, self.addressing) {
            return Ok(None);
        }
        let address = self.base.wrapping_add((first * instruction.vd.bytes()) as u64);
        aligned_element(access, address, instruction.vd.bytes()).map(|()| Some(address))
    }
}

#[inline(always)]
fn is_contiguous(instruction: &Instruction, addressing: Addressing) -> bool {
    instruction.masking == Masking::None && !matches!(addressing, Addressing::Strided | Addressing::Indexed)
}

#[inline(always)]
fn segment_bytes(instruction: &Instruction) -> u64 {
    u64::from(instruction.fields) * instruction.vd.bytes() as u64
}

/// Tells the optimiser that the size is a power of two, which saves a division.
#[inline(always)]
fn aligned_element(access: Access, address: u64, size: usize) -> Result<(), Fault> {
    aligned(access, address, 1 << (size.trailing_zeros() % 4))
}
