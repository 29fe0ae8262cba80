//! Muon's instructions: RV32IM with Zfinx, in 64-bit words with 32-bit immediates.

pub mod opcode {
    pub const LOAD: u8 = 0x03;
    /// Masks and warps.
    pub const SIMT: u8 = 0x0b;
    pub const FENCE: u8 = 0x0f;
    pub const IMMEDIATE: u8 = 0x13;
    pub const AUIPC: u8 = 0x17;
    pub const STORE: u8 = 0x23;
    pub const REGISTER: u8 = 0x33;
    pub const LUI: u8 = 0x37;
    /// The first of the four fused multiply-adds, which are four apart.
    pub const FMADD: u8 = 0x43;
    pub const FNMADD: u8 = 0x4f;
    pub const FLOAT: u8 = 0x53;
    pub const BARRIER: u8 = 0x5b;
    pub const BRANCH: u8 = 0x63;
    pub const JALR: u8 = 0x67;
    pub const JAL: u8 = 0x6f;
    pub const SYSTEM: u8 = 0x73;
    pub const EXPONENTIAL: u8 = 0x7b;
}

/// Values of `funct3`.
pub mod funct {
    pub const MASK: u8 = 0;
    pub const SPAWN: u8 = 1;
    pub const SPLIT: u8 = 2;
    pub const JOIN: u8 = 3;
    pub const PREDICATE: u8 = 5;

    pub const FENCE_GLOBAL: u8 = 0;
    pub const FENCE_CODE: u8 = 1;
    pub const FENCE_SHARED: u8 = 2;
}

pub mod csr {
    pub const LANE: u32 = 0xcc0;
    pub const WARP: u32 = 0xcc1;
    pub const CORE: u32 = 0xcc2;
    pub const LIVE_WARPS: u32 = 0xcc3;
    pub const ACTIVE_LANES: u32 = 0xcc4;
    pub const LANES: u32 = 0xfc0;
    pub const WARPS: u32 = 0xfc1;
    pub const CORES: u32 = 0xfc2;
    pub const THREAD: u32 = 0xf14;
    pub const CYCLES: u32 = 0xb00;
}

/// The two overlap numerically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    #[default]
    Global,
    Shared,
}

/// The fields of a word. Those that its opcode does not have are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: u8,
    pub space: Space,
    pub rd: u8,
    pub funct3: u8,
    pub rs1: u8,
    pub rs2: u8,
    pub rs3: u8,
    pub funct7: u8,
    pub immediate: u32,
}

impl Instruction {
    pub const BYTES: u32 = 8;

    pub fn register(funct3: u8, funct7: u8, [rd, rs1, rs2]: [u8; 3]) -> Self {
        Self { opcode: opcode::REGISTER, funct3, funct7, rd, rs1, rs2, ..Self::default() }
    }

    pub fn with_immediate(opcode: u8, funct3: u8, [rd, rs1]: [u8; 2], immediate: u32) -> Self {
        Self { opcode, funct3, rd, rs1, immediate, ..Self::default() }
    }

    /// One that writes no register: a store, a branch, a fence, a barrier, or a change of masks and warps.
    pub fn reading(opcode: u8, funct3: u8, [rs1, rs2]: [u8; 2], immediate: u32) -> Self {
        Self { opcode, funct3, rs1, rs2, immediate, ..Self::default() }
    }

    pub fn add_immediate(rd: u8, rs1: u8, immediate: u32) -> Self {
        Self::with_immediate(opcode::IMMEDIATE, 0, [rd, rs1], immediate)
    }

    pub fn read_csr(rd: u8, number: u32) -> Self {
        Self::with_immediate(opcode::SYSTEM, 2, [rd, 0], number)
    }

    pub fn in_shared(self) -> Self {
        Self { space: Space::Shared, ..self }
    }

    pub fn decode(word: u64) -> Self {
        let field = |low: u32, bits: u32| (word >> low & ((1 << bits) - 1)) as u8;
        let mut this = Self {
            opcode: field(0, 7),
            space: if field(7, 2) == 1 { Space::Shared } else { Space::Global },
            rd: field(9, 8),
            funct3: field(17, 3),
            rs1: field(20, 8),
            rs2: field(28, 8),
            ..Self::default()
        };
        let low = (word >> 36) as u32 & 0xff_ffff;
        match this.layout() {
            Layout::Registers => (this.rs3, this.funct7) = (field(36, 8), field(52, 7)),
            Layout::Shift => (this.immediate, this.funct7) = (low & 31, field(52, 7)),
            Layout::TopInRd => this.immediate = low | u32::from(std::mem::take(&mut this.rd)) << 24,
            Layout::TopInRs2 => this.immediate = low | u32::from(std::mem::take(&mut this.rs2)) << 24,
        }
        this
    }

    pub fn encode(self) -> u64 {
        let (low, top) = (u64::from(self.immediate & 0xff_ffff) << 36, u64::from(self.immediate >> 24));
        let fields = [
            (self.opcode, 0),
            (self.space as u8, 7),
            (self.rd, 9),
            (self.funct3, 17),
            (self.rs1, 20),
            (self.rs2, 28),
            (self.rs3, 36),
            (self.funct7, 52),
        ];
        let word = fields.into_iter().fold(low, |word, (field, bit)| word | u64::from(field) << bit);
        match (self.opcode, self.layout()) {
            // A barrier is one of a family of synchronising operations, whose modes these bits choose.
            (opcode::BARRIER, _) => word | 0x0fd0 << 48,
            (_, Layout::TopInRd) => word | top << 9,
            _ => word | top << 28,
        }
    }

    /// The registers that it reads, with `x0` for those that it lacks.
    #[inline]
    pub fn sources(&self) -> [u8; 3] {
        use opcode::*;
        match (self.opcode, self.funct3) {
            (LUI | AUIPC | JAL | FENCE, _) | (SYSTEM, 5..) | (SIMT, funct::JOIN) => [0; 3],
            (FMADD..=FNMADD, _) => [self.rs1, self.rs2, self.rs3],
            // In roots and conversions the field is part of the opcode.
            (FLOAT, _) if matches!(self.funct7 >> 2, 0x08 | 0x0b | 0x18..) => [self.rs1, 0, 0],
            (EXPONENTIAL, _) | (SIMT, funct::SPLIT) => [self.rs1, 0, 0],
            _ => [self.rs1, self.rs2, 0],
        }
    }

    /// The register that it writes, or `x0`.
    #[inline]
    pub fn destination(&self) -> u8 {
        if matches!(self.opcode, opcode::SIMT | opcode::BARRIER | opcode::FENCE) { 0 } else { self.rd }
    }

    fn layout(&self) -> Layout {
        use opcode::*;
        match self.opcode {
            IMMEDIATE if self.funct3 & 3 == 1 => Layout::Shift,
            LOAD | IMMEDIATE | AUIPC | LUI | JAL | JALR | SYSTEM => Layout::TopInRs2,
            STORE | BRANCH => Layout::TopInRd,
            _ => Layout::Registers,
        }
    }
}

/// Where a word keeps its immediate's top byte, if it has one.
enum Layout {
    Registers,
    Shift,
    TopInRd,
    TopInRs2,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_words_come_out_and_read_back() {
        for (instruction, word) in [
            (Instruction::add_immediate(2, 2, 16), 0x0000_0100_0020_0413),
            (Instruction::with_immediate(opcode::LOAD, 2, [12, 10], 4), 0x0000_0040_00a4_1803),
            (Instruction::with_immediate(opcode::JALR, 0, [0, 1], 0), 0x0000_0000_0010_0067),
            (Instruction::reading(opcode::STORE, 2, [1, 2], -4i32 as u32).in_shared(), 0x0fff_ffc0_2015_fea3),
        ] {
            assert_eq!((instruction.encode(), Instruction::decode(word)), (word, instruction));
        }
        assert_eq!(Instruction::reading(opcode::BARRIER, 1, [0, 0], 0).encode(), 0x0fd0_0000_0002_005b);
    }
}
