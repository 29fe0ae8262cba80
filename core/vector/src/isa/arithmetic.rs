//! The table of arithmetic: a row for each method, and a function for each shape of instruction.

use super::VectorCode;
use super::lanes::{Convention, Fixed, Instruction, Lanes, Operand, Round, Rounding};
use super::types::{Class, Lmul, Type, Vector};

/// The mnemonics for signed, unsigned and float elements, and for masks. `_` is none, and `~` marks those that round.
#[derive(Clone, Copy)]
pub(super) struct Row(pub &'static str);

impl Row {
    pub fn pick(self, ty: Type) -> (&'static str, Rounding) {
        let cell = self.0.split_whitespace().nth(ty.class as usize).filter(|&cell| cell != "_");
        let cell = cell.unwrap_or_else(|| panic!("none of `{}` takes {ty}", self.0));
        cell.strip_suffix('~').map_or((cell, Rounding::Exact), |name| (name, Rounding::Float(Round::NearestEven)))
    }
}

macro_rules! table {
    ($($shape:ident $parameters:tt { $($(#[$doc:meta])* $method:ident $row:literal)* })*) => {
        impl Lanes<'_> {
            $($(table!(@method $(#[$doc])* $method $row $shape $parameters);)*)*
        }
    };
    (@method $(#[$doc:meta])* $method:ident $row:literal $shape:ident ($($name:ident: $ty:ty),*)) => {
        $(#[$doc])*
        pub fn $method(&mut self, $($name: $ty),*) -> Vector {
            self.$shape(Row($row), $($name.into()),*)
        }
    };
}

table! {
    binary(a: Vector, b: impl Into<Operand>) {
        add                 "vadd    vadd     vfadd~"
        sub                 "vsub    vsub     vfsub~"
        mul                 "vmul    vmul     vfmul~"
        mul_high            "vmulh   vmulhu"
        /// An integer divided by zero has every bit set.
        div                 "vdiv    vdivu    vfdiv~"
        rem                 "vrem    vremu"
        /// `b - a`, for a scalar `b`.
        rsub                "vrsub   vrsub    vfrsub~"
        /// A NaN loses, and -0 is less than +0.
        min                 "vmin    vminu    vfmin"
        /// A NaN loses, and -0 is less than +0.
        max                 "vmax    vmaxu    vfmax"
        and                 "vand    vand     _        vmand"
        or                  "vor     vor      _        vmor"
        xor                 "vxor    vxor     _        vmxor"
        saturating_add      "vsadd   vsaddu"
        copysign            "_       _        vfsgnj"
        copysign_negated    "_       _        vfsgnjn"
        xorsign             "_       _        vfsgnjx"
    }
    shift(a: Vector, bits: impl Into<Operand>) {
        shl                 "vsll    vsll"
        shr                 "vsra    vsrl"
    }
    rounding_shift(a: Vector, bits: impl Into<Operand>, mode: Fixed) {
        rounding_shr        "vssra   vssrl"
    }
    narrowing(a: Vector, bits: impl Into<Operand>) {
        narrowing_shr       "vnsra   vnsrl"
    }
    rounding_narrowing(a: Vector, bits: impl Into<Operand>, mode: Fixed) {
        /// Shifts right, and saturates to half the width.
        clip                "vnclip  vnclipu"
    }
    widening(a: Vector, b: impl Into<Operand>) {
        widening_sub        "vwsub   vwsubu"
    }
    ternary(a: Vector, s: impl Into<Operand>, b: Vector) {
        /// `a + s * b`. Floats round once.
        mul_add             "vmacc   vmacc    vfmacc~"
        /// `a - s * b`.
        mul_sub             "vnmsac  vnmsac   vfnmsac~"
    }
    reduction(x: Vector, initial: impl Into<Operand>) {
        /// Floats are added in order. As in every reduction, the result is element 0 of one register, and `initial`
        /// is a scalar or such a result.
        reduce_sum          "vredsum vredsum  vfredosum~"
        reduce_min          "vredmin vredminu vfredmin"
        reduce_max          "vredmax vredmaxu vfredmax"
        reduce_and          "vredand vredand"
        reduce_or           "vredor  vredor"
        reduce_xor          "vredxor vredxor"
    }
}

impl Lanes<'_> {
    pub fn neg(&mut self, x: Vector) -> Vector {
        if x.ty.class == Class::Float { self.copysign_negated(x, x) } else { self.rsub(x, 0) }
    }

    pub fn abs(&mut self, x: Vector) -> Vector {
        match x.ty.class {
            Class::Float => self.xorsign(x, x),
            Class::Unsigned => self.blended(|_| x),
            _ => {
                let negated = self.plain().neg(x);
                self.max(x, negated)
            }
        }
    }

    pub fn not(&mut self, x: Vector) -> Vector {
        if x.ty.class == Class::Mask { self.binary(Row("_ _ _ vmnand"), x, x.into()) } else { self.xor(x, -1) }
    }

    pub fn sqrt(&mut self, x: Vector) -> Vector {
        let (name, rounding) = Row("_ _ vfsqrt~").pick(x.ty);
        self.emit(x.ty, Instruction::new(format!("{name}_v_{}", x.ty), name, [x.into()]).rounding(rounding))
    }

    /// `sum + s * x`, where the factors are signed and half as wide as `sum`.
    pub fn widening_mul_add(&mut self, sum: Vector, s: impl Into<Operand>, x: Vector) -> Vector {
        self.multiply_into(sum.expect(x.ty.widened(), "vwmacc"), Row("vwmacc"), s.into(), x)
    }

    /// The product of signed fractions, with ties upwards.
    pub fn fractional_mul(&mut self, a: Vector, b: Vector) -> Vector {
        let instruction = Instruction::new(format!("vsmul_vv_{}", a.ty), "vsmul", [a.into(), b.into()]);
        self.emit(a.ty, instruction.rounding(Rounding::Fixed(Fixed::NearestUp)))
    }

    fn binary(&mut self, row: Row, a: Vector, b: Operand) -> Vector {
        let (name, rounding) = row.pick(a.ty);
        let (b, form) = self.operand(b, a.ty, name);
        if a.ty.class == Class::Mask {
            let instruction = Instruction::new(format!("{name}_mm_{}", a.ty), name, [a.into(), b]);
            return self.emit_unmasked(a.ty, instruction.convention(Convention::NoTail));
        }
        self.emit(a.ty, Instruction::new(format!("{name}_v{form}_{}", a.ty), name, [a.into(), b]).rounding(rounding))
    }

    fn shift(&mut self, row: Row, a: Vector, bits: Operand) -> Vector {
        self.shift_to(a.ty, row, a, bits, Rounding::Exact)
    }

    fn rounding_shift(&mut self, row: Row, a: Vector, bits: Operand, mode: Fixed) -> Vector {
        self.shift_to(a.ty, row, a, bits, Rounding::Fixed(mode))
    }

    fn narrowing(&mut self, row: Row, a: Vector, bits: Operand) -> Vector {
        self.shift_to(a.ty.narrowed(), row, a, bits, Rounding::Exact)
    }

    fn rounding_narrowing(&mut self, row: Row, a: Vector, bits: Operand, mode: Fixed) -> Vector {
        self.shift_to(a.ty.narrowed(), row, a, bits, Rounding::Fixed(mode))
    }

    fn shift_to(&mut self, ty: Type, row: Row, a: Vector, bits: Operand, rounding: Rounding) -> Vector {
        let ((name, _), (bits, form)) = (row.pick(ty), self.amount(bits, ty));
        let source = if ty == a.ty { 'v' } else { 'w' };
        let instruction = Instruction::new(format!("{name}_{source}{form}_{ty}"), name, [a.into(), bits]);
        self.emit(ty, instruction.rounding(rounding))
    }

    fn widening(&mut self, row: Row, a: Vector, b: Operand) -> Vector {
        let ((name, _), ty) = (row.pick(a.ty), a.ty.widened());
        let (b, form) = self.operand(b, a.ty, name);
        self.emit(ty, Instruction::new(format!("{name}_v{form}_{ty}"), name, [a.into(), b]))
    }

    fn ternary(&mut self, row: Row, a: Vector, s: Operand, b: Vector) -> Vector {
        self.multiply_into(a, row, s, b.expect(a.ty, "a multiply-add"))
    }

    fn multiply_into(&mut self, sum: Vector, row: Row, s: Operand, x: Vector) -> Vector {
        let ((name, rounding), ty) = (row.pick(sum.ty), sum.ty);
        let (s, form) = self.operand(s, x.ty, name);
        let instruction = Instruction::new(format!("{name}_v{form}_{ty}"), name, [s, x.into()]);
        self.emit(ty, instruction.rounding(rounding).convention(Convention::Accumulate(sum)))
    }

    fn reduction(&mut self, row: Row, x: Vector, initial: Operand) -> Vector {
        let ((name, rounding), ty) = (row.pick(x.ty), Type::grouped(x.ty.class, x.ty.bits(), Lmul::M1));
        let initial = match initial {
            Operand::Vector(vector) => vector.expect(ty, name),
            scalar => self.code.lanes(1).scalar(ty, scalar),
        };
        let instruction = Instruction::new(format!("{name}_vs_{}_{ty}", x.ty), name, [x.into(), initial.into()]);
        self.emit(ty, instruction.rounding(rounding).convention(Convention::Reduce))
    }
}
