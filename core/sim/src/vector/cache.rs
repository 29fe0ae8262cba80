//! Decoded vector instructions. They cannot live in blocks, because their meaning depends on `vtype`.

use super::decode::{CONFIGURE, decode};
use super::kernels::Kernel;
use super::{Instruction, vtype::Vtype};
use crate::Fault;
use crate::op::Op;

const SLOTS: usize = 1 << 12;

#[derive(Clone, Copy)]
pub(crate) struct Prepared {
    pub instruction: Instruction,
    pub(super) kernel: Option<Kernel>,
}

impl Prepared {
    fn new(instruction: Instruction) -> Self {
        Self { instruction, kernel: Kernel::find(&instruction) }
    }
}

/// Direct-mapped by address but tagged by encoding and `vtype`, so code that changes needs no flush.
pub(super) struct Cache(Box<[(u64, Prepared)]>);

impl Cache {
    pub fn new() -> Self {
        Self(vec![(0, Prepared::new(CONFIGURE)); SLOTS].into())
    }

    #[inline(always)]
    pub fn get(&mut self, op: &Op, vtype: Vtype) -> Result<&Prepared, Fault> {
        let tag = vtype.tag(op.encoding());
        let slot = &mut self.0[(op.pc / 4) as usize % SLOTS];
        if slot.0 != tag {
            *slot = (tag, prepare(op.encoding(), vtype)?);
        }
        Ok(&slot.1)
    }
}

#[cold]
fn prepare(encoding: u32, vtype: Vtype) -> Result<Prepared, Fault> {
    decode(encoding, vtype).map(Prepared::new)
}
