//! Physical memory: one flat range, with no translation.

use crate::{Access, Error, Fault};

/// The lowest address of memory.
pub const MEMORY_BASE: u64 = 0x8000_0000;
/// The most bytes of memory that a program can have.
pub const MEMORY_LIMIT: u64 = 2 << 30;

pub struct Memory {
    bytes: Box<[u8]>,
    /// The addresses whose use by the core the coprocessor wants to hear of.
    pub watched: std::ops::Range<u64>,
}

impl Memory {
    /// Zeroed memory at [`MEMORY_BASE`]. The host commits a page only when it is written.
    pub fn new(size: usize) -> Self {
        Self { bytes: vec![0; size].into_boxed_slice(), watched: 0..0 }
    }

    /// As [`Self::new`], for a size that a user's file chooses and the host may refuse.
    pub(crate) fn try_new(size: usize) -> Result<Self, Error> {
        let bytes = bytemuck::try_zeroed_slice_box(size).map_err(|()| Error::HostMemory { size })?;
        Ok(Self { bytes, watched: 0..0 })
    }

    #[inline]
    pub fn read(&self, address: u64, size: usize) -> Result<&[u8], Fault> {
        self.bytes.get(span(address, size)).ok_or_else(|| outside(Access::Load, address, size))
    }

    /// The bytes at `address`, for the caller to overwrite.
    #[inline]
    pub fn write(&mut self, address: u64, size: usize) -> Result<&mut [u8], Fault> {
        self.bytes.get_mut(span(address, size)).ok_or_else(|| outside(Access::Store, address, size))
    }

    /// A zero-extended load by the core, which like Rocket demands natural alignment.
    #[inline(always)]
    pub(crate) fn load<const SIZE: usize>(&self, address: u64) -> Result<u64, Fault> {
        aligned(Access::Load, address, SIZE as u64)?;
        let mut word = [0; 8];
        word[..SIZE].copy_from_slice(self.read(address, SIZE)?);
        Ok(u64::from_le_bytes(word))
    }

    #[inline(always)]
    pub(crate) fn store<const SIZE: usize>(&mut self, address: u64, value: u64) -> Result<(), Fault> {
        aligned(Access::Store, address, SIZE as u64)?;
        self.write(address, SIZE)?.copy_from_slice(&value.to_le_bytes()[..SIZE]);
        Ok(())
    }

    /// The instruction at `pc`: 16 bits if it is compressed, else 32.
    pub(crate) fn fetch(&self, pc: u64) -> Result<u32, Fault> {
        aligned(Access::Fetch, pc, 2)?;
        let parcel = |at| self.load::<2>(at).map(|bits| bits as u32).map_err(|_| outside(Access::Fetch, at, 2));
        let low = parcel(pc)?;
        Ok(if low & 3 == 3 { low | parcel(pc + 2)? << 16 } else { low })
    }
}

/// An address below memory wraps to a range that no slice contains.
#[inline(always)]
fn span(address: u64, size: usize) -> std::ops::Range<usize> {
    let start = usize::try_from(address.wrapping_sub(MEMORY_BASE)).unwrap_or(usize::MAX);
    start..start.wrapping_add(size)
}

#[inline(always)]
fn outside(access: Access, address: u64, size: usize) -> Fault {
    Fault::OutsideMemory { access, address, size: size as u64 }
}

#[inline(always)]
pub(crate) fn aligned(access: Access, address: u64, size: u64) -> Result<(), Fault> {
    if address.is_multiple_of(size) { Ok(()) } else { Err(Fault::Misaligned { access, address, size }) }
}
