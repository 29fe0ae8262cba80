//! The instructions on masks.

use super::{Instruction, MaskOp, State};

impl State {
    /// The indices of the active bits of `vs2` that are set.
    pub(super) fn set_bits(&self, instruction: &Instruction) -> impl Iterator<Item = usize> {
        let &Instruction { vs2, masking, .. } = instruction;
        self.registers.active(masking, 0..self.vl).filter(move |&index| self.registers.bit(vs2, index))
    }

    pub(super) fn mask(&mut self, instruction: &Instruction, op: MaskOp) {
        if op == MaskOp::Index {
            self.scratch.result[..self.vl].iter_mut().zip(0..).for_each(|(lane, index)| *lane = index);
            return self.write_back(instruction.vd, instruction.masking, self.vstart..self.vl);
        }
        // The active bits of `vs2` so far that are set.
        let mut count = 0;
        self.elementwise(instruction, 0, &mut |lanes| {
            lanes.map(|a, b, _| {
                let before = count;
                count += a;
                match op {
                    MaskOp::Logic(table) => u64::from(table) >> (2 * a + b),
                    MaskOp::BeforeFirst => (count == 0).into(),
                    MaskOp::IncludingFirst => (before == 0).into(),
                    MaskOp::OnlyFirst => (before == 0 && a == 1).into(),
                    _ => before,
                }
            });
        });
    }
}
