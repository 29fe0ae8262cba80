//! The specification's rules on which types an instruction has, and which registers it may name.

use crate::forms::{Data, Form, Operand, Span, Width};
use fastrand::Rng;
use std::fmt;

#[derive(Clone, Copy)]
pub struct Vtype {
    pub sew: u32,
    /// As a power of two.
    pub lmul: i32,
}

impl Vtype {
    /// Those that a core with 64-bit elements must support.
    pub fn all() -> impl Iterator<Item = Self> {
        [8, 16, 32, 64]
            .into_iter()
            .flat_map(|sew: u32| (sew.ilog2() as i32 - 6..=3).map(move |lmul| Self { sew, lmul }))
    }

    pub fn vlmax(self, vlen: u32) -> u32 {
        scaled(vlen, self.lmul) / self.sew
    }
}

impl fmt::Display for Vtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{}, m{}{}", self.sew, if self.lmul < 0 { "f" } else { "" }, 1 << self.lmul.abs())
    }
}

fn scaled(number: u32, power: i32) -> u32 {
    if power < 0 { number >> -power } else { number << power }
}

/// The registers of one vector operand.
#[derive(Clone, Copy)]
pub struct Group {
    pub data: Data,
    pub span: Span,
    /// Its EEW and EMUL.
    pub ty: Vtype,
    pub fields: u32,
    pub first: u32,
}

impl Group {
    pub const V0: Self =
        Self { data: Data::Mask, span: Span::Registers(1), ty: Vtype { sew: 1, lmul: 0 }, fields: 1, first: 0 };

    pub fn registers_per_field(&self) -> u32 {
        1 << self.ty.lmul.max(0)
    }

    pub fn end(&self) -> u32 {
        self.first + self.fields * self.registers_per_field()
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.first < other.end() && other.first < self.end()
    }

    fn may_overwrite(&self, source: &Self) -> bool {
        self.span == Span::First
            || self.ty.sew == source.ty.sew
            || (self.ty.sew < source.ty.sew && self.first == source.first)
            || (self.ty.sew > source.ty.sew && source.ty.lmul >= 0 && self.end() == source.end())
    }
}

/// The vector operands in order, all still at `v0`, or `None` if the instruction does not exist at this type.
pub fn groups(form: &Form, vtype: Vtype) -> Option<Vec<Group>> {
    let group = |(position, operand): (usize, &Operand)| {
        let &Operand::Vector(data, width, span) = operand else { return None };
        let sew = match width {
            Width::Scaled(power) => scaled(vtype.sew, power),
            Width::Bits(bits) => bits,
        };
        let lmul = match span {
            Span::Group => vtype.lmul + sew.ilog2() as i32 - vtype.sew.ilog2() as i32,
            Span::First => 0,
            Span::Registers(count) => count.ilog2() as i32,
        };
        let fields = if position == 0 { form.fields } else { 1 };
        Some(Group { data, span, ty: Vtype { sew, lmul }, fields, first: 0 })
    };
    let groups: Vec<_> = form.operands.iter().enumerate().filter_map(group).collect();
    let exists = |group: &Group| {
        let narrowest = match group.data {
            Data::Mask => 1,
            Data::Floats => 16,
            _ => 8,
        };
        (narrowest..=64).contains(&group.ty.sew) && group.ty.lmul >= -3 && group.end() <= 8
    };
    let has_byte_scalar = form.operands.contains(&Operand::Float) && vtype.sew < 16;
    (groups.iter().all(exists) && !has_byte_scalar).then_some(groups)
}

/// Moves the groups to random legal places, which often overlap.
pub fn place(form: &Form, groups: &mut [Group], reads_v0: bool, random: &mut Rng) {
    loop {
        let (crowded, near) = (random.u32(..3) == 0, 8 * random.u32(..4));
        for group in groups.iter_mut() {
            let register = if crowded { near + random.u32(..8) } else { random.u32(..32) };
            group.first = register - register % group.registers_per_field();
        }
        if is_legal(form, groups, reads_v0) {
            return;
        }
    }
}

/// The destination, if it is a vector, and the sources.
pub fn roles<'a>(form: &Form, groups: &'a [Group]) -> (Option<&'a Group>, &'a [Group]) {
    let writes = form.writes_first && matches!(form.operands[0], Operand::Vector(..));
    (writes.then(|| &groups[0]), &groups[usize::from(writes && !form.reads_first)..])
}

fn is_legal(form: &Form, groups: &[Group], reads_v0: bool) -> bool {
    let (destination, named) = roles(form, groups);
    let sources: Vec<_> = named.iter().chain(reads_v0.then_some(&Group::V0)).collect();
    let has_one_width = |a: &&Group| sources.iter().all(|b| !a.overlaps(b) || a.ty.sew == b.ty.sew);
    let may_write = |to: &Group| {
        let spoils_mask = reads_v0 && to.first == 0 && to.data != Data::Mask && to.span != Span::First;
        !spoils_mask && sources.iter().all(|from| !to.overlaps(from) || (!form.stays_apart && to.may_overwrite(from)))
    };
    groups.iter().all(|group| group.end() <= 32)
        && sources.iter().all(has_one_width)
        && destination.is_none_or(may_write)
}
