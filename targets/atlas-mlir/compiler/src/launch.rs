//! The host's part: it writes each program into IMEM with its addresses filled in, starts it, and waits for the halt.

use crate::link::Program;
use crate::plan::Base;
use crate::{Compiled, Compiler};
use merlin_atlas_hardware::host::{CONTROL, IMEM, START, STATUS};
use merlin_atlas_lowering::Work;
use merlin_buffer::Command;
use merlin_codegen::ir::{Builder, Register};
use merlin_codegen::{Claim, Decline, LayerBuilder, Offer, Unit};
use std::collections::HashMap;

impl Unit for Compiler<'_> {
    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
        let Offer { program, command, .. } = offer;
        // The step of a scan is a program of its own.
        let position = program.producer(program.id(&command.dst)).filter(|_| std::ptr::eq(program, self.program));
        let Some(compiled) = position.and_then(|position| self.regions.get(&position)) else {
            return Err(Decline::cannot(why_not(offer, command)));
        };
        let later = compiled.region.commands[1..].iter().map(|&position| &program.commands()[position]);
        Ok(Claim::new(move |layer| emit(layer, compiled)).spanning(later))
    }
}

fn why_not(Offer { program, .. }: Offer, command: &Command) -> String {
    if let Some(Work::Declined(reason)) = Work::of(program, command) {
        return reason;
    }
    let mut tensors = command.op.operands().into_iter().chain(command.results());
    match tensors.find(|name| !program.type_of(name).dtype.is_float()) {
        Some(_) => "Atlas has no integer tensors".into(),
        None => "Atlas would round it to fp8 or bf16, and in its own way".into(),
    }
}

fn emit<'a>(layer: &mut LayerBuilder<'_, 'a>, compiled: &'a Compiled) {
    let (program, mut addresses) = (layer.program(), HashMap::new());
    for &(_, base) in compiled.programs.iter().flat_map(|it| &it.relocations) {
        addresses.entry(base).or_insert_with(|| match base {
            Base::Constants => layer.constant("constants", compiled.constants.clone()),
            Base::Scratch => layer.scratch("scratch", compiled.scratch_bytes),
            Base::Tensor(id) if compiled.region.exports.contains(&id) => {
                layer.command = &program.commands()[program.producer(id).expect("the region computes it")];
                layer.result()
            }
            Base::Tensor(id) => layer.operand(program.name_of(id)),
        });
    }
    for it in &compiled.programs {
        let words = layer.constant("program", Vec::from_iter(it.words().into_iter().flat_map(u32::to_le_bytes)));
        let copy = format!(
            "mv t0, %0\nli t1, {IMEM}\nli t2, {}\n1: lw t3, 0(t0)\nsw t3, 0(t1)\naddi t0, t0, 4\naddi t1, t1, 4\nbne t1, t2, 1b",
            word(it.instructions.len())
        );
        assembly(&mut layer.code, copy, vec![Register::Address(words)]);
        let [high, low] = Program::relocated(0).map(|it| it.encode().expect("they are plain instructions"));
        for (at, base) in &it.relocations {
            // The low twelve bits are signed, so the others are rounded.
            let upper =
                format!("li t0, 0x800\nadd t0, t0, %0\nsrli t0, t0, 12\nslli t0, t0, 12\nli t3, {high}\nor t0, t0, t3");
            let lower = format!("slli t2, %0, 20\nli t3, {low}\nor t2, t2, t3");
            let text = format!("{upper}\n{lower}\nli t1, {}\nsw t0, 0(t1)\nsw t2, 4(t1)", word(*at));
            assembly(&mut layer.code, text, vec![Register::Address(addresses[base].clone())]);
        }
        let [start, status] = [START, STATUS].map(|register| register - CONTROL);
        let run = format!(
            "fence\nli t1, {CONTROL}\nli t0, 1\nsw t0, {start}(t1)\n1: lw t0, {status}(t1)\nandi t0, t0, 1\nbeqz t0, 1b\nfence"
        );
        assembly(&mut layer.code, run, Vec::new());
    }
}

fn word(number: usize) -> u64 {
    IMEM + 4 * number as u64
}

fn assembly(code: &mut Builder, text: String, operands: Vec<Register>) {
    code.assembly_overwriting(text, operands, ["t0", "t1", "t2", "t3"].map(String::from).into());
}
