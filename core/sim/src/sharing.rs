//! Tells a coprocessor when the core touches memory that it watches.

use crate::op::{AtomicOp, Kind, Op, field};
use crate::{Coprocessor, Memory};

/// A load or store by the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreAccess {
    pub pc: u64,
    pub address: u64,
    pub size: u64,
    pub is_store: bool,
}

/// `base` is the value of the operation's first source register.
#[inline(always)]
pub(crate) fn announce(op: &Op, base: u64, memory: &Memory, coprocessor: &mut dyn Coprocessor) {
    if !memory.watched.is_empty() {
        announce_if_watched(op, base, memory, coprocessor);
    }
}

#[inline(never)]
fn announce_if_watched(op: &Op, base: u64, memory: &Memory, coprocessor: &mut dyn Coprocessor) {
    use Kind::*;
    let (address, size) = match (op.kind, base.wrapping_add(op.imm as u64)) {
        (Lb | Lbu | Sb, address) => (address, 1),
        (Lh | Lhu | Sh, address) => (address, 2),
        (Lw | Lwu | Sw | Flw | Fsw, address) => (address, 4),
        (Ld | Sd | Fld | Fsd, address) => (address, 8),
        (Atomic(_), _) => (base, 1 << field(op.encoding(), 14, 12)),
        _ => return,
    };
    if address < memory.watched.end && address.saturating_add(size) > memory.watched.start {
        let is_store = matches!(op.kind, Sb | Sh | Sw | Sd | Fsw | Fsd | Atomic(_))
            && !matches!(op.kind, Atomic(AtomicOp::LoadReserved));
        coprocessor.core_access(CoreAccess { pc: op.pc.into(), address, size, is_store });
    }
}
