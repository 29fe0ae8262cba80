//! Reductions. All go through their elements in order, which an unordered sum may do too.

use super::float::widen;
use super::integer::number;
use super::{Instruction, Masking, Reduction, State};
use crate::float::{Arithmetic, Format};
use std::cmp::Ordering;

impl State {
    pub(super) fn reduce(&mut self, instruction: &Instruction, reduction: Reduction, math: &mut Arithmetic<'_>) {
        let &Instruction { vd, vs2, vs1, masking, is_float, .. } = instruction;
        let Self { registers, scratch, .. } = self;
        let mut lanes = &mut scratch.vs2[..self.vl];
        registers.unpack(vs2, 0, lanes);
        if masking == Masking::Enable {
            let mut count = 0;
            for index in registers.active(masking, 0..self.vl) {
                lanes[count] = lanes[index];
                count += 1;
            }
            lanes = &mut lanes[..count];
        }
        if is_float && vs2.bits < vd.bits {
            widen(lanes, vs2.bits, math);
        }
        let (first, rest) = (registers.element(vs1, 0), lanes.iter().copied());
        let key = |lane: &u64| number(*lane, vs2.is_signed);
        scratch.result[0] = match reduction {
            Reduction::Sum => rest.fold(first, u64::wrapping_add),
            Reduction::And => rest.fold(first, |a, b| a & b),
            Reduction::Or => rest.fold(first, |a, b| a | b),
            Reduction::Xor => rest.fold(first, |a, b| a ^ b),
            Reduction::Min => rest.fold(first, |a, b| std::cmp::min_by_key(a, b, key)),
            Reduction::Max => rest.fold(first, |a, b| std::cmp::max_by_key(a, b, key)),
            _ if vd.bits == 16 => floats::<half::f16>(reduction, first, lanes, math),
            _ if vd.bits == 32 => floats::<f32>(reduction, first, lanes, math),
            _ => floats::<f64>(reduction, first, lanes, math),
        };
        self.write_back(vd, Masking::None, 0..1);
    }
}

fn floats<F: Format>(reduction: Reduction, first: u64, rest: &[u64], math: &mut Arithmetic<'_>) -> u64 {
    rest.iter().fold(first, |a, &b| match reduction {
        Reduction::FloatMin => math.extreme::<F>(a, b, Ordering::Less),
        Reduction::FloatMax => math.extreme::<F>(a, b, Ordering::Greater),
        _ => math.add::<F>(a, b),
    })
}
