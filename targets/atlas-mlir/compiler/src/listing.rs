//! Programs as text: for people, and as upstream's `kernel.S`.

use crate::link::{Mark, Program};
use crate::plan::{self, Base};
use crate::{Compiler, Dram, link, regions};
use merlin_atlas_hardware::{Instruction, Op};
use merlin_buffer::{TensorId, Verified};
use std::collections::HashMap;
use std::fmt::Write;

/// Where upstream lays out tensors that state no `base`, and how it aligns them.
const FIRST_TENSOR: u64 = 0x8000_1000;
const ALIGNMENT: u64 = 64;

impl Compiler<'_> {
    /// Each program, with labels for its routines and the names of its layers and tensors.
    pub fn listing(&self) -> String {
        let programs = self.regions.values().flat_map(|it| &it.programs);
        let listed = |(number, it): (usize, &Program)| {
            let lines = lines(self.program, it, |instruction| format!("    {instruction}"));
            format!(
                "// Program {number}, of {} words. The host fills in each tensor's address.\n{lines}\n",
                it.instructions.len()
            )
        };
        let text: String = programs.enumerate().map(listed).collect();
        if text.is_empty() { "// Nothing runs on Atlas.\n".into() } else { text }
    }
}

/// One program that needs no host, as words that any RISC-V assembler takes. The error says why there is none.
pub fn standalone(program: &Verified, dram: Dram) -> Result<String, String> {
    let [region] = &regions::regions(program)[..] else { return Err("it needs the CPU".into()) };
    let results = Vec::from_iter(program.results().iter().map(|name| region.root(program, name)));
    let is_left = |&(position, command): &(usize, &merlin_buffer::Command)| {
        region.root(program, &command.dst) == program.id(&command.dst)
            && region.commands.binary_search(&position).is_err()
    };
    if let Some((_, command)) = program.commands().iter().enumerate().find(is_left) {
        return Err(format!("{} runs on the CPU", merlin_buffer::one_line(command.name())));
    }
    if results.len() != region.exports.len() || !results.iter().all(|it| region.exports.contains(it)) {
        return Err("the CPU has to copy one of its results".into());
    }
    let plan = plan::plan(program, region, true);
    let Ok([mut linked]) = <[_; 1]>::try_from(link::programs(&plan.events, dram)) else {
        return Err("with its constants it is too long for IMEM".into());
    };

    let (mut addresses, mut end, mut text) = (HashMap::new(), FIRST_TENSOR, String::new());
    let mut lay_out = |base: Base, stated: Option<u64>, bytes: usize| {
        let address = stated.unwrap_or(end);
        end = end.max((address + bytes as u64).next_multiple_of(ALIGNMENT));
        if !address.is_multiple_of(ALIGNMENT) || end > u32::MAX.into() {
            return Err(format!(
                "{} needs a `base` below 4 GiB that is a multiple of {ALIGNMENT}",
                name(program, base)
            ));
        }
        addresses.insert(base, address as u32);
        text.extend((bytes > 0).then(|| format!("// {address:#x}: {bytes} bytes, {}\n", name(program, base))));
        Ok(())
    };
    for tensor in program.inputs().iter().chain(program.results()) {
        let stated = program.buffer().tensors[tensor].extra.get("base").and_then(|base| base.as_u64());
        lay_out(Base::Tensor(region.root(program, tensor)), stated, program.type_of(tensor).bytes())?;
    }
    lay_out(Base::Constants, None, plan.constants.len())?;
    lay_out(Base::Scratch, None, plan.scratch_bytes)?;
    for &(at, base) in &linked.relocations {
        linked.instructions[at..at + 2].copy_from_slice(&Program::relocated(addresses[&base]));
    }
    linked.instructions.iter_mut().filter(|it| it.op == Op::Ecall).for_each(|it| it.op = Op::Ebreak);
    let word =
        |it: Instruction| format!("    .word {:#010x} // {it}", it.encode().unwrap_or_else(|error| panic!("{error}")));
    Ok(format!("{text}    .text\n    .globl _start\n_start:\n{}", lines(program, &linked, word)))
}

fn lines(program: &Verified, linked: &Program, spell: impl Fn(Instruction) -> String) -> String {
    let (mut text, mut marks) = (String::new(), HashMap::<usize, Vec<&Mark>>::new());
    linked.marks.iter().for_each(|(at, mark)| marks.entry(*at).or_default().push(mark));
    let label = |at: usize| {
        marks.get(&at)?.iter().find_map(|it| if let Mark::Label(label) = it { Some(label.clone()) } else { None })
    };
    for (at, &instruction) in linked.instructions.iter().enumerate() {
        for mark in marks.get(&at).into_iter().flatten() {
            text += &match mark {
                Mark::Label(label) => format!("{label}:\n"),
                Mark::Command(position) => format!("    // layer {}\n", comment(program.commands()[*position].name())),
            };
        }
        let callee = (instruction.op == Op::Jal)
            .then(|| label(at.wrapping_add_signed(instruction.immediate as isize)))
            .flatten();
        let address = linked.relocations.iter().find(|it| it.0 == at).map(|it| name(program, it.1));
        let note = callee.or(address).map(|note| format!(" // {note}")).unwrap_or_default();
        writeln!(text, "{}{note}", spell(instruction)).expect("a string takes any text");
    }
    text
}

fn name(program: &Verified, base: Base) -> String {
    let of_tensor = |id: TensorId| format!("tensor {}", comment(program.name_of(id)));
    match base {
        Base::Tensor(id) => of_tensor(id),
        Base::Constants => "the constants".into(),
        Base::Scratch => "scratch memory".into(),
    }
}

/// A user's name, with nothing in it that a preprocessor or an assembler would act on.
fn comment(name: &str) -> String {
    name.chars().map(|it| if it.is_alphanumeric() || "_-./:@".contains(it) { it } else { '_' }).collect()
}
