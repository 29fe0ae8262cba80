//! Decoded vector instructions. They cannot live in blocks, because their meaning depends on `vtype`.

use super::decode::{CONFIGURE, decode};
use super::kernels::Kernel;
use super::{Instruction, MatrixUnit, vtype::Vtype};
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
pub(super) struct Cache {
    slots: Box<[(u64, Prepared)]>,
    matrix: Option<MatrixUnit>,
}

impl Cache {
    pub fn new(matrix: Option<MatrixUnit>) -> Self {
        Self { slots: vec![(0, Prepared::new(CONFIGURE)); SLOTS].into(), matrix }
    }

    #[inline(always)]
    pub fn get(&mut self, op: &Op, vtype: Vtype) -> Result<&Prepared, Fault> {
        let tag = vtype.tag(op.encoding());
        let slot = &mut self.slots[(op.pc / 4) as usize % SLOTS];
        if slot.0 != tag {
            *slot = (tag, prepare(op.encoding(), vtype, self.matrix)?);
        }
        Ok(&slot.1)
    }
}

#[cold]
fn prepare(encoding: u32, vtype: Vtype, matrix: Option<MatrixUnit>) -> Result<Prepared, Fault> {
    let of_matrix = matrix.and_then(|unit| unit.decode(encoding, vtype));
    of_matrix.unwrap_or_else(|| decode(encoding, vtype)).map(Prepared::new)
}
