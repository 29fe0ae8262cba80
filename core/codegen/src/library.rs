//! A kernel for someone else's firmware: C sources or an archive, and a header that documents the call.

use crate::arena::ALIGNMENT;
use crate::c::{c_type, comment};
use crate::data::{self, Contents};
use crate::ir::{Argument, Base, FunctionKind, Stmt};
use crate::vector_unit::check_name;
use crate::{Kernel, Record, Route, Toolchain, ToolchainError};
use merlin_buffer::{DType, TensorType, Verified};
use std::fmt::{self, Write};
use std::fs::{self, File};
use std::io::Write as _;

const BYTES_PER_LINE: usize = 28;
/// The kernel's own entry, which only the typed function calls.
const RUN_LAYERS: &str = "run_layers";

/// A kernel whose every global name starts with one prefix.
pub struct Library<'a> {
    kernel: Kernel,
    program: &'a Verified,
    record: Record,
}

/// One of the caller's buffers.
struct Buffer<'a> {
    parameter: String,
    tensor: &'a str,
    ty: &'a TensorType,
    is_input: bool,
}

impl<'a> Library<'a> {
    /// `prefix` is a C identifier.
    pub fn new(kernel: &Kernel, program: &'a Verified, prefix: &str) -> Self {
        let mut kernel = Kernel { entry: prefix.into(), ..kernel.clone() };
        kernel.check_vlen_on_entry();
        for entry in kernel.functions.iter_mut().filter(|function| function.kind == FunctionKind::Entry) {
            (entry.name, entry.kind) = (RUN_LAYERS.into(), FunctionKind::Layer);
        }
        Self { kernel, program, record: Record::default() }
    }

    /// Makes the header, and any firmware that links the code, say which hardware it is for.
    pub fn recording(self, record: &Record) -> Self {
        Self { record: record.clone(), ..self }
    }

    /// The code, which includes no file of ours.
    pub fn source(&self) -> String {
        format!("{}\n{}{}", include_str!("../runtime/exact.h"), self.code(), self.record.source())
    }

    /// The header's file name and text.
    pub fn header(&self) -> (String, String) {
        (format!("{}.h", self.prefix()), written(|out| self.write_header(out)))
    }

    /// The file name and text of the C that defines the constants.
    pub fn constants(&self) -> (String, String) {
        (format!("{}_constants.c", self.prefix()), written(|out| self.write_constants(out)))
    }

    /// Code and constants as a static library, with no date or path in it.
    pub fn archive(&self, toolchain: &Toolchain) -> Result<Vec<u8>, ToolchainError> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        let kernel = match toolchain.route() {
            Route::C => fs::write(folder.join("kernel.c"), self.code()).map(|()| vec!["kernel.c"])?,
            // LLVM's pointers have no types, so the kernel's own entry can be the header's function.
            Route::Mlir => toolchain.print(folder, &self.exporting_its_entry())?.into(),
        };
        // Not with the data, which a linker leaves in the archive if the model has no constants.
        let record = if toolchain.route() == Route::C { self.record.source() } else { self.record.llvm() };
        File::options().append(true).open(folder.join(kernel[kernel.len() - 1]))?.write_all(record.as_bytes())?;
        data::write(folder, self.kernel.constant_symbols(), Contents::Bytes)?;
        toolchain.for_cpu(self.kernel.cpu).clang(folder, &[&["-c", "data.S"], &kernel[..]].concat())?;
        toolchain.run("llvm-ar", folder, &["--format=gnu", "rcsD", "library.a", "kernel.o", "data.o"])?;
        Ok(fs::read(folder.join("library.a"))?)
    }

    fn prefix(&self) -> &str {
        &self.kernel.entry
    }

    fn exporting_its_entry(&self) -> Kernel {
        let mut kernel = self.kernel.clone();
        for entry in kernel.functions.iter_mut().filter(|function| function.name == RUN_LAYERS) {
            (entry.name, entry.kind) = (format!("{}_run", self.prefix()), FunctionKind::Entry);
        }
        kernel
    }

    fn code(&self) -> String {
        let cast = |buffer: Buffer| format!("({}char *){}", buffer.qualifier(), buffer.parameter);
        let arguments = self.buffers().map(cast).collect::<Vec<_>>().join(", ");
        format!("{}\n{} {{\n  {RUN_LAYERS}({arguments});\n}}\n", self.kernel.to_c(), self.signature())
    }

    fn signature(&self) -> String {
        let declare = |buffer: Buffer| format!("{}{} *{}", buffer.qualifier(), buffer.element(), buffer.parameter);
        format!("void {}_run({})", self.prefix(), self.buffers().map(declare).collect::<Vec<_>>().join(", "))
    }

    fn buffers(&self) -> impl Iterator<Item = Buffer<'a>> {
        let program = self.program;
        let sides = [("input", program.inputs(), true), ("output", program.results(), false)];
        sides.into_iter().flat_map(move |(side, tensors, is_input)| {
            tensors.iter().enumerate().map(move |(number, tensor)| Buffer {
                parameter: format!("{side}{number}"),
                tensor,
                ty: program.type_of(tensor),
                is_input,
            })
        })
    }

    fn write_header(&self, out: &mut String) -> fmt::Result {
        let upper = self.prefix().to_uppercase();
        let constants: usize = self.kernel.constants.iter().map(|data| data.size().next_multiple_of(ALIGNMENT)).sum();
        writeln!(
            out,
            "/* A model that Merlin compiled for {} and the {} ABI. */",
            self.kernel.cpu.arch.to_uppercase(),
            self.kernel.cpu.abi
        )?;
        writeln!(out, "#ifndef MERLIN_{upper}_H\n#define MERLIN_{upper}_H\n\n#include <stdint.h>\n")?;
        writeln!(out, "/* Every buffer starts at a multiple of this many bytes. */")?;
        writeln!(out, "#define {upper}_ALIGNMENT {ALIGNMENT}")?;
        writeln!(out, "/* Read-only data: the weights and tables. */\n#define {upper}_CONSTANT_BYTES {constants}")?;
        writeln!(out, "/* Static memory in .bss for intermediate results. It need not be cleared. */")?;
        writeln!(out, "#define {upper}_ARENA_BYTES {}", self.kernel.arena_bytes)?;
        let vlen = self.kernel.cpu.least_vlen();
        if let Some(vlen) = vlen {
            writeln!(out, "/* With shorter vector registers, a call stops at an ebreak in {}. */", check_name(vlen))?;
            writeln!(out, "#define {upper}_MIN_VLEN {vlen}")?;
        }
        self.record.write_header(out, &upper)?;
        for Buffer { parameter, tensor, ty, .. } in self.buffers() {
            let name = format!("{upper}_{}", parameter.to_uppercase());
            let note = match ty.dtype {
                dtype if dtype.is_float() && dtype.size() < 4 => ", as bit patterns",
                DType::I1 => ", as bytes that hold 0 or 1",
                _ => "",
            };
            writeln!(out, "\n/* {parameter} is \"{}\": {ty}{note}. */", comment(tensor))?;
            writeln!(out, "#define {name}_RANK {}", ty.shape.len())?;
            if !ty.shape.is_empty() {
                let extents: Vec<_> = ty.shape.iter().map(usize::to_string).collect();
                writeln!(out, "#define {name}_SHAPE {{{}}}", extents.join(", "))?;
            }
            writeln!(out, "#define {name}_ELEMENTS {}\n#define {name}_BYTES {}", ty.elements(), ty.bytes())?;
        }
        writeln!(
            out,
            "\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
             /* Runs the model once, and returns when the outputs are in memory.\n   \
             Buffers are dense and row-major, and an output overlaps no other buffer.\n   \
             The FPU must be on and rounding to nearest, and {}.\n   \
             Calls share the arena, so only one may be under way at a time. */\n\
             {};\n\n#ifdef __cplusplus\n}}\n#endif\n\n#endif",
            if vlen.is_some() { "the vector unit on" } else { "the accelerator on and idle" },
            self.signature()
        )
    }

    /// As strings, which compilers read many times faster than lists of numbers.
    fn write_constants(&self, out: &mut String) -> fmt::Result {
        writeln!(out, "/* The weights and tables of {}_run, laid out as its layers read them. */", self.prefix())?;
        for (number, (constant, reader)) in self.kernel.constants.iter().zip(self.first_readers()).enumerate() {
            let (symbol, bytes) = (self.kernel.constant_symbol(number), constant.bytes());
            write!(out, "\n/* For {reader}. */\n_Alignas({ALIGNMENT}) const char {symbol}[{}] =", bytes.len())?;
            for line in bytes.chunks(BYTES_PER_LINE) {
                out.push_str("\n  \"");
                line.iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))?;
                out.push('"');
            }
            out.push_str(if bytes.is_empty() { " {};\n" } else { ";\n" });
        }
        Ok(())
    }

    /// For each constant, the first function that is given it.
    fn first_readers(&self) -> Vec<&str> {
        let mut readers = vec![RUN_LAYERS; self.kernel.constants.len()];
        for statement in self.kernel.functions.iter().flat_map(|caller| &caller.body).rev() {
            let Stmt::Call { function, arguments } = statement else { continue };
            for argument in arguments {
                if let Argument::Address(address) = argument
                    && let Base::Constant(number) = address.base
                {
                    readers[number] = function;
                }
            }
        }
        readers
    }
}

impl Buffer<'_> {
    fn qualifier(&self) -> &'static str {
        if self.is_input { "const " } else { "" }
    }

    fn element(&self) -> &'static str {
        match self.ty.dtype {
            DType::F16 | DType::Bf16 => "uint16_t",
            dtype if dtype.is_minifloat() => "uint8_t",
            dtype => c_type(dtype),
        }
    }
}

fn written(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    write(&mut text).expect("a string takes any text");
    text
}
