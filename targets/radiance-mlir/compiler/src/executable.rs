//! Builds a kernel and its harness into the ELF that Muon runs.

use crate::residence::MOST_STACK_BYTES;
use crate::transcode::{Code, OWN_STACK_BYTES, transcode};
use crate::{Compiled, EVERYONE, Error, MOVERS, MUON, compile};
use merlin_buffer::{Tensor, Verified};
use merlin_codegen::ir::FunctionKind;
use merlin_codegen::{Kernel, RESULT_HEADERS, Toolchain, ToolchainError, results_source};
use merlin_radiance_hardware::{ALL_LANES, CONSOLE, Instruction, LINE_BYTES, RESET, array, csr, funct, opcode};
use object::{Object, ObjectSection, ObjectSymbol};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// The function that every warp enters when a call of the kernel has ended.
pub const DONE: &str = "merlin_done";
const INPUTS: &str = "inputs";

/// After the code come the inputs and the constants, and then what C defines. The stacks end where upstream's do.
const TENSORS: u32 = RESET + (64 << 20);
const STACKS: u32 = 0x7f00_0000 - OWN_STACK_BYTES as u32;
/// What the harness and a layer that spills a few registers take, with a word for each thread.
const USUAL_STACK_BYTES: usize = 12 << 10;

const FLAGS: &[&str] = &[
    "-mcmodel=medlow",
    "-mno-relax",
    "-msmall-data-limit=0",
    "-fno-jump-tables",
    "-fno-optimize-sibling-calls",
    // Every lane of every warp would otherwise save its registers in each layer's function.
    "-mllvm=-enable-ipra",
    "-mllvm=-force-attribute=norecurse",
    "-mllvm=-enable-shrink-wrap=false",
];

pub struct Executable {
    pub kernel: Kernel,
    /// The kernel and its harness in C.
    pub source: String,
    pub elf: Vec<u8>,
    /// Where the file holds each input of each sample.
    pub input_offsets: Vec<Vec<usize>>,
}

/// Where the tensors lie, from [`TENSORS`].
struct Layout {
    /// Within a sample.
    inputs: Vec<usize>,
    sample_bytes: usize,
    constants: Vec<usize>,
    end: usize,
}

impl Executable {
    pub fn build(program: &Verified, samples: &[Vec<Tensor>], toolchain: &Toolchain) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(ToolchainError::from)?;
        let (folder, toolchain, mut stack_bytes) = (folder.path(), toolchain.for_cpu(MUON), USUAL_STACK_BYTES);
        // Only LLVM's code shows how much stack it needs, and shared memory is planned before that.
        loop {
            let compiled = compile(program, stack_bytes)?;
            let layout = Layout::of(program, &compiled.kernel, samples.len())?;
            let source = source(&compiled.kernel, program, &layout, samples.len());
            let narrow = link_narrow(folder, &toolchain, &source, &compiled, &layout)?;
            let code = transcode(&narrow, STACKS)?;
            if code.stack_bytes > MOST_STACK_BYTES {
                return Err(Error::Unsuitable {
                    function: "the kernel".into(),
                    cause: "its stacks do not fit shared memory".into(),
                });
            }
            if code.stack_bytes <= stack_bytes {
                write_data(&folder.join("data.bin"), &compiled.kernel, samples, &narrow)
                    .map_err(ToolchainError::from)?;
                let elf = link_wide(folder, &toolchain, &code)?;
                let start = offset_of(&elf, INPUTS).expect("the data has this name");
                let offsets =
                    |sample: usize| layout.inputs.iter().map(|at| start + sample * layout.sample_bytes + at).collect();
                return Ok(Self {
                    input_offsets: (0..samples.len()).map(offsets).collect(),
                    kernel: compiled.kernel,
                    source,
                    elf,
                });
            }
            stack_bytes = code.stack_bytes;
        }
    }
}

/// The same program, but ending with its first call of the kernel and printing nothing. `None` if it is not ours.
pub fn silenced(elf: &[u8]) -> Option<Vec<u8>> {
    let (offset, mut elf) = (offset_of(elf, DONE)?, elf.to_vec());
    *elf.get_mut(offset..)?.first_chunk_mut()? =
        Instruction::reading(opcode::SIMT, funct::MASK, [0, 0], 0).encode().to_le_bytes();
    Some(elf)
}

fn offset_of(elf: &[u8], symbol: &str) -> Option<usize> {
    let file = object::File::parse(elf).ok()?;
    let symbol = file.symbol_by_name(symbol)?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    section.file_range()?.0.checked_add(symbol.address().checked_sub(section.address())?)?.try_into().ok()
}

impl Layout {
    fn of(program: &Verified, kernel: &Kernel, samples: usize) -> Result<Self, Error> {
        let bytes = |name: &String| program.type_of(name).bytes();
        let (inputs, sample_bytes) = packed(0, program.inputs().iter().map(bytes));
        let (constants, end) = packed(samples * sample_bytes, kernel.constants.iter().map(|constant| constant.size()));
        // The rest of a mebibyte is for the harness.
        let mebibytes = (packed(end + kernel.arena_bytes, program.results().iter().map(bytes)).1 >> 20) + 2;
        if mebibytes > (STACKS - TENSORS) as usize >> 20 {
            return Err(Error::TooLarge(mebibytes));
        }
        Ok(Self { inputs, sample_bytes, constants, end })
    }
}

/// The offsets of buffers that each start a line, and their end.
fn packed(mut end: usize, sizes: impl Iterator<Item = usize>) -> (Vec<usize>, usize) {
    let place = |bytes: usize| {
        let next = end + bytes.next_multiple_of(LINE_BYTES);
        std::mem::replace(&mut end, next)
    };
    (sizes.map(place).collect(), end)
}

fn source(kernel: &Kernel, program: &Verified, layout: &Layout, samples: usize) -> String {
    let numbers = [
        ("LANES", EVERYONE.lanes as u32),
        ("ALL_LANES", ALL_LANES),
        ("ALL_WARPS", EVERYONE.warps as u32),
        ("MOVERS", MOVERS.warps as u32),
        ("LINE_BYTES", LINE_BYTES as u32),
        ("CONSOLE", CONSOLE),
        ("CSR_LANE", csr::LANE),
        ("CSR_WARP", csr::WARP),
        ("CSR_CORE", csr::CORE),
        ("ARRAY_COMMAND", array::COMMAND),
        ("ARRAY_ISSUE", array::issue(0)),
        ("ARRAY_OPERANDS", array::OPERANDS),
        ("ARRAY_BUSY", array::BUSY),
        ("ARRAY_LOOPS_RUNNING", array::LOOPS_RUNNING),
        ("SAMPLES", samples as u32),
        ("SAMPLE_BYTES", layout.sample_bytes as u32),
    ];
    let numbers: String = numbers.iter().map(|(name, value)| format!("#define {name} {value:#x}\n")).collect();
    // Inlined, the entry hands each layer constant addresses, and keeps nothing on the stack.
    let mut kernel = kernel.clone();
    kernel
        .functions
        .iter_mut()
        .filter(|it| it.kind == FunctionKind::Entry)
        .for_each(|entry| entry.kind = FunctionKind::TargetOp);
    let inputs = layout.inputs.iter().map(|offset| format!("{INPUTS} + {offset}"));
    let arguments =
        Vec::from_iter(inputs.chain((0..program.results().len()).map(|number| format!("output{number}")))).join(", ");
    format!(
        "{}\n#include \"harness.h\"\n\nextern char {INPUTS}[];\n{}#define CALL_KERNEL() {}({arguments})\n\n{}",
        kernel.to_lockstep_c(&format!("{numbers}\n{}", include_str!("../runtime/muon.h"))),
        results_source(program),
        kernel.entry,
        include_str!("../runtime/main.c"),
    )
}

/// An ordinary RV32 executable, whose data is where Muon's will be.
fn link_narrow(
    folder: &Path,
    toolchain: &Toolchain,
    source: &str,
    compiled: &Compiled,
    layout: &Layout,
) -> Result<Vec<u8>, ToolchainError> {
    let constants = layout
        .constants
        .iter()
        .enumerate()
        .map(|(number, offset)| format!("{} = {INPUTS} + {offset};\n", compiled.kernel.constant_symbol(number)));
    let script = format!(
        "ENTRY(merlin_main)\n{INPUTS} = {TENSORS:#x};\n{}SECTIONS {{\n\
           .lockstep {RESET:#x} : {{ *(.lockstep*) }}\n.text : {{ *(.text*) }}\n\
           . = {:#x};\n.data : {{ *(.rodata* .srodata* .data* .sdata*) }}\n.bss : ALIGN({LINE_BYTES}) {{ *(.bss* .sbss*) }}\n}}\n",
        constants.collect::<String>(),
        TENSORS as usize + layout.end,
    );
    let files = [("kernel.c", source), ("wide.c", include_str!("../runtime/wide.c")), ("narrow.ld", &script)];
    files.iter().chain(&RESULT_HEADERS).try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    let units = 1 + usize::from(compiled.is_wide);
    toolchain.clang(folder, &[FLAGS, &["-c"], &["kernel.c", "wide.c"][..units]].concat())?;
    toolchain.link(
        folder,
        &[&["-T", "narrow.ld", "--no-relax", "--gc-sections", "-o", "narrow.elf"], &["kernel.o", "wide.o"][..units]]
            .concat(),
    )?;
    Ok(fs::read(folder.join("narrow.elf"))?)
}

fn write_data(path: &Path, kernel: &Kernel, samples: &[Vec<Tensor>], narrow: &[u8]) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for bytes in samples
        .iter()
        .flatten()
        .map(|input| input.bytes().clone())
        .chain(kernel.constants.iter().map(|constant| constant.bytes()))
    {
        file.write_all(&bytes)?;
        file.write_all(&[0; LINE_BYTES][..bytes.len().next_multiple_of(LINE_BYTES) - bytes.len()])?;
    }
    let narrow = object::File::parse(narrow).map_err(io::Error::other)?;
    file.write_all(narrow.section_by_name(".data").and_then(|section| section.data().ok()).unwrap_or_default())?;
    file.flush()
}

/// To the assembler, Muon's code is only data with names.
fn link_wide(folder: &Path, toolchain: &Toolchain, code: &Code) -> Result<Vec<u8>, ToolchainError> {
    fs::write(
        folder.join("code.bin"),
        Vec::from_iter(code.instructions.iter().flat_map(|it| it.encode().to_le_bytes())),
    )?;
    let names = code
        .functions
        .iter()
        .map(|(name, address)| format!(".type {name}, @function\n.set {name}, .Lcode + {}\n", address - RESET));
    let text = format!(
        ".text\n.Lcode: .incbin \"code.bin\"\n{}.data\n{INPUTS}: .incbin \"data.bin\"\n",
        names.collect::<String>()
    );
    fs::write(folder.join("muon.s"), text)?;
    let script = format!("SECTIONS {{ .text {RESET:#x} : {{ *(.text) }} .data {TENSORS:#x} : {{ *(.data) }} }}\n");
    fs::write(folder.join("muon.ld"), script)?;
    toolchain.clang(folder, &["-c", "-Qunused-arguments", "muon.s"])?;
    toolchain.link(folder, &["-T", "muon.ld", "-e", &RESET.to_string(), "-o", "muon.elf", "muon.o"])?;
    Ok(fs::read(folder.join("muon.elf"))?)
}
