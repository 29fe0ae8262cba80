//! The parameters of one Gemmini instance, shared by the compiler and the device model.

/// One elaborated Gemmini with int8 inputs and int32 accumulators.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hardware {
    /// Rows and columns of the systolic array, and elements in a local row.
    pub dim: usize,
    pub scratchpad: Memory,
    pub accumulator: Memory,
    /// The most bytes that one row of a load or store may move.
    pub dma_bytes: usize,
}

/// A banked local memory, addressed in rows of [`Hardware::dim`] elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub banks: usize,
    pub bank_rows: usize,
}

impl Memory {
    pub fn rows(self) -> usize {
        self.banks * self.bank_rows
    }
}

impl Hardware {
    /// Chipyard's `GemminiRocketConfig`, for tests and examples. The plugin reads its home's facts.
    pub fn chipyard_default() -> Self {
        Self {
            dim: 16,
            scratchpad: Memory { banks: 4, bank_rows: 4096 },
            accumulator: Memory { banks: 2, bank_rows: 512 },
            dma_bytes: 64,
        }
    }
}
