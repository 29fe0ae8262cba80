//! The A extension, for a single core.

use crate::memory::aligned;
use crate::op::{AtomicOp, Op, field};
use crate::{Access, Fault, Memory};

/// The address of the last load-reserved, until a store-conditional uses it.
#[derive(Default)]
pub(crate) struct Reservation(Option<u64>);

impl Reservation {
    /// Returns the value for the destination register.
    #[inline(never)]
    pub fn execute(
        &mut self,
        atomic: AtomicOp,
        op: &Op,
        address: u64,
        b: u64,
        memory: &mut Memory,
    ) -> Result<u64, Fault> {
        let is_word = field(op.encoding(), 14, 12) == 2;
        let access = if atomic == AtomicOp::LoadReserved { Access::Load } else { Access::Store };
        aligned(access, address, if is_word { 4 } else { 8 })?;
        // Sign extension keeps both the signed and the unsigned order of words.
        let (old, b) = match is_word {
            true => (memory.load::<4>(address)? as i32 as u64, b as i32 as u64),
            false => (memory.load::<8>(address)?, b),
        };
        let new = match atomic {
            AtomicOp::LoadReserved => {
                self.0 = Some(address);
                return Ok(old);
            }
            AtomicOp::StoreConditional if self.0.take() != Some(address) => return Ok(1),
            AtomicOp::StoreConditional | AtomicOp::Swap => b,
            AtomicOp::Add => old.wrapping_add(b),
            AtomicOp::Xor => old ^ b,
            AtomicOp::And => old & b,
            AtomicOp::Or => old | b,
            AtomicOp::Min => (old as i64).min(b as i64) as u64,
            AtomicOp::Max => (old as i64).max(b as i64) as u64,
            AtomicOp::MinUnsigned => old.min(b),
            AtomicOp::MaxUnsigned => old.max(b),
        };
        if is_word { memory.store::<4>(address, new) } else { memory.store::<8>(address, new) }?;
        Ok(if atomic == AtomicOp::StoreConditional { 0 } else { old })
    }
}
