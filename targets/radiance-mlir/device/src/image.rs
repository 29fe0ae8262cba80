//! A program as it lies in global memory.

use crate::memory::Global;
use merlin_radiance_hardware::{HOST_OFFSET, Instruction, RESET, Space, array, opcode};
use object::{Architecture, Object, ObjectSegment, ObjectSymbol, SegmentFlags, SymbolKind, elf};

/// An RV64 file does not say which of Muon's segments are code.
const MOST_CODE_BYTES: u32 = 64 << 20;

pub struct Image {
    pub(crate) memory: Global,
    /// From [`RESET`] on.
    pub(crate) code: Vec<Instruction>,
    /// In order of address.
    pub functions: Vec<(u32, String)>,
}

impl Image {
    pub fn of_code(code: &[Instruction]) -> Self {
        Self {
            memory: Global::default(),
            code: code.iter().map(|it| Instruction::decode(it.encode())).collect(),
            functions: Vec::new(),
        }
    }

    /// Reads Muon's own ELF, or one for the host that holds its segments at their host addresses.
    pub fn of_elf(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |error| format!("it is no readable ELF: {error}");
        let (file, mut image) = (object::File::parse(bytes).map_err(damaged)?, Self::of_code(&[]));
        let offset = if file.architecture() == Architecture::Riscv32 { 0 } else { HOST_OFFSET };
        let global = |address: u64| u32::try_from(address.checked_sub(offset)?).ok();
        let mut end = RESET;
        for (address, segment) in file.segments().filter_map(|it| Some((global(it.address())?, it))) {
            let bytes = segment.data().map_err(damaged)?;
            image.memory.write(address, bytes);
            let is_code =
                offset != 0 || matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & elf::PF_X != 0);
            if is_code && (RESET..RESET + MOST_CODE_BYTES).contains(&address) {
                end = end.max(address + bytes.len().min(MOST_CODE_BYTES as usize) as u32);
            }
        }
        let word = |at: u32| u64::from(image.memory.word(at)) | u64::from(image.memory.word(at + 4)) << 32;
        image.code = (RESET..end).step_by(Instruction::BYTES as usize).map(word).map(Instruction::decode).collect();
        if image.code.is_empty() {
            return Err(format!("it has no code at {RESET:#x}, where Muon starts; compile it for radiance"));
        }
        let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        image.functions =
            functions.filter_map(|it| Some((global(it.address())?, it.name().ok()?.to_owned()))).collect();
        image.functions.sort();
        Ok(image)
    }

    /// Whether some instruction stores to the array's register for commands, by its address alone.
    pub fn drives_the_array(&self) -> bool {
        self.code.iter().any(|it| (it.opcode, it.space, it.immediate) == (opcode::STORE, Space::Shared, array::COMMAND))
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) {
        self.memory.write(address, bytes);
    }
}
