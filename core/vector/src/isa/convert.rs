//! Changes of type: of the elements' values, and of the view that is taken of registers.

use super::lanes::{Fixed, Instruction, Lanes, Round, Rounding, c_call};
use super::types::Class::{self, Float, Mask, Signed, Unsigned};
use super::types::{Type, Vector};
use merlin_buffer::DType;
use merlin_buffer::generic::Comparison;
use merlin_codegen::ir::{Builder, Intrinsic, Llvm};
use std::cmp::Ordering::{Equal, Greater, Less};

impl Lanes<'_> {
    /// An integer extends by its own sign or keeps its low bits. Floats round to nearest, ties to even; as an integer
    /// a float saturates, and a NaN is the greatest value.
    pub fn convert(&mut self, x: Vector, to: DType) -> Vector {
        self.convert_rounding(x, to, Round::NearestEven)
    }

    /// As [`convert`](Self::convert), with another mode swapped into `frm`.
    pub fn convert_rounding(&mut self, x: Vector, to: DType, mode: Round) -> Vector {
        self.blended(|v| v.convert_to(x, x.ty.of(to), mode))
    }

    fn convert_to(&mut self, x: Vector, to: Type, mode: Round) -> Vector {
        let from = x.ty;
        match (from.class, to.class) {
            _ if from == to => x,
            (Mask, _) | (_, Mask) => panic!("{from} does not convert to {to}; select or compare"),
            (Signed | Unsigned, Signed | Unsigned) => {
                let resized = self.resize(x, to.bits());
                reinterpret(self.code, resized, to)
            }
            (_, Float) if 2 * from.bits() < to.bits() => {
                let half = self.resize(x, to.bits() / 2);
                self.convert_once(half, to, mode)
            }
            (Float, _) if from.bits() > 2 * to.bits() => {
                let double = self.convert_to(x, to.widened(), mode);
                self.clip(double, 0, Fixed::NearestUp)
            }
            // LLVM spells this mode as an `.rtz` instruction, which crashes QEMU 7.2. Unsigned results saturate at 0.
            (Float, Unsigned) if mode == Round::TowardZero => self.convert_once(x, to, Round::Down),
            (Float, Signed) if mode == Round::TowardZero => {
                let (floor, negative) = (self.convert_once(x, to, Round::Down), self.compare(Comparison::Lt, x, 0));
                self.masked(negative, floor).convert_once(x, to, Round::Up)
            }
            _ => self.convert_once(x, to, mode),
        }
    }

    fn resize(&mut self, x: Vector, bits: usize) -> Vector {
        match bits.cmp(&x.ty.bits()) {
            Equal => x,
            Less => {
                let half = self.narrowing_shr(x, 0);
                self.resize(half, bits)
            }
            Greater => {
                let (name, ty) = (if x.ty.class == Signed { "vsext" } else { "vzext" }, x.ty.with(x.ty.class, bits));
                self.emit(ty, Instruction::new(format!("{name}_vf{}_{ty}", bits / x.ty.bits()), name, [x.into()]))
            }
        }
    }

    /// To or from floats, at most doubling or halving the width.
    fn convert_once(&mut self, x: Vector, to: Type, mode: Round) -> Vector {
        let widths = to.bits().cmp(&x.ty.bits());
        let (stem, form) = match widths {
            Less => ("vfncvt", 'w'),
            Equal => ("vfcvt", 'v'),
            Greater => ("vfwcvt", 'v'),
        };
        let (stem, rounding) = match mode {
            _ if widths == Greater && to.class == Float => (stem, Rounding::Exact),
            Round::Odd if x.ty.class == to.class => ("vfncvt.rod", Rounding::Exact),
            Round::Odd => panic!("{} does not round to odd as {to}", x.ty),
            _ => (stem, Rounding::Float(mode)),
        };
        let letters = |class: Class| ["x", "xu", "f"][class as usize];
        let name = format!("{stem}.{}.{}.{form}", letters(to.class), letters(x.ty.class));
        let instruction = Instruction::new(format!("{}_{to}", name.replace('.', "_")), &name, [x.into()]);
        self.emit(to, instruction.rounding(rounding))
    }
}

pub(super) fn reinterpret(code: &mut Builder, x: Vector, to: Type) -> Vector {
    let from = x.ty;
    if from == to {
        return x;
    }
    assert!(from.lmul() == to.lmul() && from.class != Mask && to.class != Mask, "{from} cannot be seen as {to}");
    // C changes either the class, or the width of integers.
    let ty = match from.class {
        _ if from.bits() == to.bits() => to,
        Float => from.unsigned(),
        class => Type::grouped(class, to.bits(), to.lmul()),
    };
    let c = c_call(&format!("vreinterpret_v_{from}_{ty}"), vec![x.into()]);
    let var = code.vector_intrinsic(ty.into(), Intrinsic { c, llvm: Llvm::Bitcast(x.into()) }).var;
    reinterpret(code, Vector { var, ty }, to)
}
