//! Loads an ELF executable into memory and keeps its symbols.

use crate::{Error, Location, MEMORY_BASE, MEMORY_LIMIT, Memory};
use object::elf::{EM_RISCV, ET_EXEC, PT_INTERP, PT_LOAD};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use std::collections::HashMap;
use std::ops::Range;

/// Memory past the last segment, where start-up code often puts its stack and heap.
const HEADROOM: u64 = 256 << 20;
/// Symbols may share the bytes of their names, so a small file can hold far more than this.
const MOST_NAME_BYTES: usize = 64 << 20;

pub(crate) struct Image {
    pub memory: Memory,
    pub entry: u64,
    pub symbols: Symbols,
}

pub(crate) fn load(bytes: &[u8]) -> Result<Image, Error> {
    let bad = |reason: &str| Error::BadElf(reason.to_owned());
    let file = ElfFile64::<Le>::parse(bytes).map_err(|error| bad(&error.to_string()))?;
    if file.elf_header().e_machine(Le) != EM_RISCV {
        return Err(bad("it is for another processor"));
    }
    let headers = file.elf_program_headers();
    if file.elf_header().e_type(Le) != ET_EXEC || headers.iter().any(|header| header.p_type(Le) == PT_INTERP) {
        return Err(bad("it is not statically linked at a fixed address"));
    }

    let segments = || headers.iter().filter(|header| header.p_type(Le) == PT_LOAD && header.p_memsz(Le) > 0);
    let mut used = 0;
    for segment in segments() {
        let size = segment.p_memsz(Le);
        let end = |address: u64| address.checked_sub(MEMORY_BASE)?.checked_add(size).filter(|&end| end <= MEMORY_LIMIT);
        let address = segment.p_paddr(Le);
        used = used.max(end(address).ok_or(Error::SegmentOutsideMemory { address, size })?);
        // Start-up code may copy a segment from its load address to the one it runs at.
        used = used.max(end(segment.p_vaddr(Le)).unwrap_or(0));
    }
    if segments().map(|segment| segment.p_filesz(Le)).fold(0, u64::saturating_add) > MEMORY_LIMIT {
        return Err(bad("its segments hold more bytes than memory does"));
    }
    let symbols = Symbols::of(&file).ok_or_else(|| bad("the names of its symbols take over 64 MiB"))?;
    let mut memory = Memory::try_new((used.next_multiple_of(4096) + HEADROOM).min(MEMORY_LIMIT) as usize)?;
    for segment in segments() {
        let data = segment.data(Le, bytes).map_err(|()| bad("a segment is cut short"))?;
        let place = memory.write(segment.p_paddr(Le), data.len());
        place.map_err(|_| bad("a segment holds more bytes than its size"))?.copy_from_slice(data);
    }
    Ok(Image { memory, entry: file.entry(), symbols })
}

/// The contents of an ELF's section, if it can be read and has one of that name.
pub fn section<'a>(elf: &'a [u8], name: &str) -> Option<&'a [u8]> {
    ElfFile64::<Le>::parse(elf).ok()?.section_by_name(name)?.data().ok()
}

/// The bytes from the start of memory to the end of an ELF's last segment, if it can be read.
pub fn memory_needed(elf: &[u8]) -> Option<u64> {
    let file = ElfFile64::<Le>::parse(elf).ok()?;
    let segments = file.elf_program_headers().iter().filter(|header| header.p_type(Le) == PT_LOAD);
    segments.filter_map(|it| it.p_paddr(Le).checked_sub(MEMORY_BASE)?.checked_add(it.p_memsz(Le))).max()
}

pub(crate) struct Symbols {
    /// The lowest of each name.
    addresses: HashMap<String, u64>,
    /// Each reaches to the end of its section. Sorted by address, with the most telling name of each address last.
    code: Vec<(String, Range<u64>)>,
}

impl Symbols {
    fn of(file: &ElfFile64<Le>) -> Option<Self> {
        let mut lengths = file.symbols().map(|symbol| symbol.name_bytes().map_or(0, <[u8]>::len));
        lengths.try_fold(MOST_NAME_BYTES, usize::checked_sub)?;
        let mut found: Vec<_> = file.symbols().filter(|symbol| !symbol.is_undefined()).collect();
        found.sort_by_key(|symbol| (symbol.address(), symbol.kind() == SymbolKind::Text, symbol.is_global()));
        let (mut addresses, mut code) = (HashMap::new(), Vec::new());
        for symbol in found {
            // `$x` and `$d` mark code and data; `.L` labels are the assembler's own.
            let Some(name) = symbol.name().ok().filter(|name| !name.is_empty() && !name.starts_with(['$', '.'])) else {
                continue;
            };
            addresses.entry(name.to_owned()).or_insert(symbol.address());
            let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
            if let Some(section) = section.filter(|section| section.kind() == SectionKind::Text) {
                code.push((name.to_owned(), symbol.address()..section.address().saturating_add(section.size())));
            }
        }
        Some(Self { addresses, code })
    }

    pub fn address(&self, name: &str) -> Result<u64, Error> {
        self.addresses.get(name).copied().ok_or_else(|| Error::MissingSymbol(name.to_owned()))
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.code.iter().map(|(name, _)| name.as_str())
    }

    pub fn locate(&self, pc: u64) -> Location {
        let nearest = self.code.iter().rfind(|(_, reach)| reach.contains(&pc));
        Location { pc, symbol: nearest.map(|(name, reach)| (name.clone(), pc - reach.start)) }
    }
}
