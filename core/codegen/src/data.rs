//! Constants and inputs as one binary file, because compilers are slow to read long arrays.

use crate::arena::ALIGNMENT;
use crate::ir::Constant;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

const FILE: &str = "data.bin";
/// No C name, so it is none of a kernel's.
const START: &str = "merlin.data";

/// What `data.S` holds beside the symbols.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    Bytes,
    /// Only room, for [`fill`]. The assembler and the linker would each hold the bytes twice.
    Room,
}

/// Writes the file and `data.S` in `folder`. Each symbol names its pieces, which are aligned one after another.
/// They are hidden, so that code which finds them by their distance can be part of a shared library.
pub(crate) fn write(
    folder: &Path,
    symbols: impl Iterator<Item = (String, Vec<Constant>)>,
    contents: Contents,
) -> io::Result<()> {
    let mut data = io::BufWriter::new(File::create(folder.join(FILE))?);
    let (mut names, mut offset) = (String::new(), 0);
    for (symbol, pieces) in symbols {
        names += &format!(".globl {symbol}\n.hidden {symbol}\n.set {symbol}, {START} + {offset}\n");
        for piece in pieces {
            let padded = piece.size().next_multiple_of(ALIGNMENT);
            data.write_all(&piece.bytes())?;
            data.write_all(&[0; ALIGNMENT][..padded - piece.size()])?;
            offset += padded;
        }
    }
    data.flush()?;
    let (kind, body) = match contents {
        Contents::Bytes => ("progbits", format!(".incbin \"{FILE}\"")),
        Contents::Room => ("nobits", format!(".zero {offset}")),
    };
    let section = format!(".section .rodata.data, \"a\", @{kind}\n.balign {ALIGNMENT}\n{START}:\n{body}\n");
    // Without this note, a linker for Linux makes the stack executable.
    fs::write(folder.join("data.S"), section + &names + ".section .note.GNU-stack, \"\", @progbits\n")
}

/// Puts the folder's data in the room that an executable has for it. The linker drops room that no code names.
pub(crate) fn fill(folder: &Path, elf: &mut [u8]) -> io::Result<()> {
    let damaged = || io::Error::other("the linker left no room for the constants");
    let Some(&start) = offsets(elf).ok_or_else(damaged)?.get(START) else { return Ok(()) };
    let mut data = File::open(folder.join(FILE))?;
    let end = start + data.metadata()?.len() as usize;
    data.read_exact(elf.get_mut(start..end).ok_or_else(damaged)?)
}

/// Where an executable's file holds each symbol of its read-only data.
pub(crate) fn offsets(elf: &[u8]) -> Option<HashMap<&str, usize>> {
    let file = ElfFile64::<LittleEndian>::parse(elf).ok()?;
    let section = file.section_by_name(".rodata")?;
    let (start, _) = section.file_range()?;
    let symbols = file.symbols().filter(|symbol| symbol.section_index() == Some(section.index()));
    symbols.map(|it| Some((it.name().ok()?, (start + it.address().checked_sub(section.address())?) as usize))).collect()
}
