//! The register that sets the width of elements, the size of groups and the agnostic policies.

/// The low byte of a supported `vtype`, or [`Self::ILLEGAL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Vtype(pub u8);

impl Vtype {
    /// Stands for `vill`.
    pub const ILLEGAL: Self = Self(u8::MAX);

    #[inline]
    pub fn new(value: u64) -> Self {
        let vtype = Self(value as u8);
        // A fraction of a register must hold an element even if VLEN were only 64.
        if value < 256 && vtype.sew() <= 64 >> (-vtype.lmul()).max(0) { vtype } else { Self::ILLEGAL }
    }

    /// As the CSR reads.
    pub fn value(self) -> u64 {
        if self == Self::ILLEGAL { 1 << 63 } else { self.0.into() }
    }

    /// Tells apart all that a vector instruction's meaning depends on. It is never 0.
    #[inline(always)]
    pub fn tag(self, encoding: u32) -> u64 {
        u64::from(self.0) << 32 | u64::from(encoding)
    }

    /// The width of an element in bits.
    pub fn sew(self) -> u32 {
        8 << (self.0 >> 3 & 7)
    }

    /// The base-2 logarithm of the registers in a group.
    pub fn lmul(self) -> i32 {
        ((self.0 << 5) as i8 >> 5).into()
    }

    pub fn is_tail_agnostic(self) -> bool {
        self.0 & 0x40 != 0
    }

    pub fn is_mask_agnostic(self) -> bool {
        self.0 & 0x80 != 0
    }

    /// The elements in a group of registers of `vlenb` bytes, which is 0 under `vill`.
    #[inline]
    pub fn vlmax(self, vlenb: usize) -> usize {
        if self == Self::ILLEGAL { 0 } else { vlenb << (self.lmul() + 3) >> self.sew().ilog2() }
    }
}
