//! Tells a coprocessor when the core touches memory that it watches.

use crate::Coprocessor;
use std::ops::Range;

/// A load or store by the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreAccess {
    pub pc: u64,
    pub address: u64,
    pub size: u64,
    pub is_store: bool,
}

impl CoreAccess {
    /// Returns the address, for the access itself.
    #[inline(always)]
    pub(crate) fn announce(self, watched: &Range<u64>, coprocessor: &mut dyn Coprocessor) -> u64 {
        if self.address < watched.end && self.address.wrapping_add(self.size) > watched.start {
            coprocessor.core_access(self);
        }
        self.address
    }
}
