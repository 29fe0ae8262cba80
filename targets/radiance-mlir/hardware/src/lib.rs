//! The facts of one Radiance cluster as taped out: two Muon SIMT cores and an MX Gemmini around one shared memory.

pub mod array;
mod instruction;

pub use instruction::{Instruction, Space, csr, funct, opcode};

pub const CORES: usize = 2;
/// In each core.
pub const WARPS: usize = 8;
/// In each warp.
pub const LANES: usize = 16;
pub const ALL_LANES: u32 = (1 << LANES) - 1;
/// The names that the warps of one core may write together. A warp keeps a register for each until reset.
pub const PHYSICAL_REGISTERS: usize = 254;
pub const BARRIERS: usize = 16;
/// How many splits may be open at once.
pub const SPLIT_DEPTH: usize = 8;

/// Where every core starts its first warp, with all lanes.
pub const RESET: u32 = 0x1000_0000;
/// Each byte that is stored here is printed. Only simulators have it.
pub const CONSOLE: u32 = 0xff08_0000;
/// The host and the array's DMA find a global address so much higher.
pub const HOST_OFFSET: u64 = 1 << 32;
/// Of a core's L0, which writes whole lines back.
pub const LINE_BYTES: usize = 64;
/// More warps of one core must not stream loads from global memory.
pub const STREAMING_WARPS: usize = 2;

/// It is also the array's scratchpad.
pub const SHARED_BYTES: usize = 128 << 10;
pub const BANK_BYTES: usize = 32 << 10;

/// The cycles that shared memory takes to serve one word to each lane: the most words in one column of a bank.
pub fn shared_turns(addresses: impl IntoIterator<Item = u32>) -> u64 {
    const COLUMNS: usize = SHARED_BYTES / BANK_BYTES * LANES;
    let (mut latest, mut counts) = ([u32::MAX; COLUMNS], [0u8; COLUMNS]);
    let mut most = 1;
    for word in addresses.into_iter().map(|address| address / 4) {
        let column = (word as usize / (BANK_BYTES / 4) * LANES + word as usize % LANES) % COLUMNS;
        counts[column] += u8::from(std::mem::replace(&mut latest[column], word) != word);
        most = most.max(counts[column]);
    }
    most.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_different_words_of_one_column_wait_for_each_other() {
        let turns = |step: u32| super::shared_turns((0..16).map(|lane| lane * step));
        assert_eq!([0, 1, 4, 8, 64, 68].map(turns), [1, 1, 1, 2, 16, 1]);
    }
}
