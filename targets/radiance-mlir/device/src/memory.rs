//! Global memory, which has pages only where something was written.

const PAGE: usize = 1 << 16;
/// What memory holds before that, so that a missing store does not look right by chance.
pub const UNWRITTEN: u8 = 0xa5;

pub struct Global(Vec<Option<Box<[u8]>>>);

impl Default for Global {
    fn default() -> Self {
        Self(vec![None; (1 << 32) / PAGE])
    }
}

impl Global {
    /// An aligned word.
    #[inline]
    pub fn word(&self, address: u32) -> u32 {
        let page = self.0[address as usize / PAGE].as_ref();
        u32::from_le_bytes(page.map_or([UNWRITTEN; 4], |page| page.as_chunks().0[address as usize % PAGE / 4]))
    }

    pub fn read(&self, address: u32, bytes: &mut [u8]) {
        for (byte, at) in bytes.iter_mut().zip(0..) {
            let at = address.wrapping_add(at);
            *byte = self.word(at).to_le_bytes()[at as usize % 4];
        }
    }

    #[inline]
    pub fn write(&mut self, mut address: u32, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let page = self.0[address as usize / PAGE].get_or_insert_with(|| vec![UNWRITTEN; PAGE].into());
            let room = &mut page[address as usize % PAGE..];
            let (now, later) = bytes.split_at(bytes.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            (address, bytes) = (address.wrapping_add(now.len() as u32), later);
        }
    }
}
