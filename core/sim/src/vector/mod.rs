//! The V extension, version 1.0, with elements of up to 64 bits, and the 16-bit floats of Zvfh.
//!
//! An instruction unpacks its operands into 64-bit lanes, computes there and packs its result, so each operation is
//! written once for all widths and no overlap can disturb it. The hottest forms also have [`kernels`].

mod cache;
mod decode;
mod estimate;
mod float;
mod forms;
mod instruction;
mod integer;
mod kernels;
mod lanes;
mod mask;
mod matrix;
mod permute;
mod reduce;
mod registers;
mod state;
mod transfer;
mod vtype;

pub(crate) use decode::scalars;
pub(crate) use instruction::*;
pub(crate) use matrix::IME_OPCODE;
pub use matrix::MatrixUnit;
pub(crate) use state::State;

use crate::op::Op;
use crate::{Error, Fault};
use cache::{Cache, Prepared};

/// The bounds of VLEN, in bits.
pub(crate) const MIN_VLEN: u32 = 128;
pub(crate) const MAX_VLEN: u32 = 1024;

pub(crate) struct VectorUnit {
    pub state: State,
    cache: Cache,
}

impl VectorUnit {
    pub fn new(vlen: u32, matrix: Option<MatrixUnit>) -> Result<Self, Error> {
        if !vlen.is_power_of_two() || !(MIN_VLEN..=MAX_VLEN).contains(&vlen) {
            return Err(Error::VectorLength(vlen));
        }
        let mut state = State::new(vlen as usize / 8);
        // Reset leaves them undefined, so no program should find zeros there.
        state.sums = vec![-1; matrix.map_or(0, |unit| unit.sums(state.vlenb()))];
        Ok(Self { state, cache: Cache::new(matrix) })
    }

    /// What `op` means under the current `vtype`, and the state to run it on.
    #[inline(always)]
    pub fn prepare(&mut self, op: &Op) -> Result<(&Prepared, &mut State), Fault> {
        if !self.state.enabled {
            return Err(Fault::VectorOff { encoding: op.encoding() });
        }
        Ok((self.cache.get(op, self.state.vtype)?, &mut self.state))
    }
}
