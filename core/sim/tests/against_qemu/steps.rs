//! Turns an instruction into a step: random legal operands, and the code that sets them up.

use crate::forms::{Data, Form, Operand};
use crate::registers::{self, Group, Vtype};
use crate::values::{self, Style, pick};
use fastrand::Rng;

/// One instruction under test. It finds scalars in `a1` and `fa1`, an address in `a2` and a stride in `a3`, and leaves
/// scalars in `a0` and `fa0`.
#[derive(Default)]
pub struct Step {
    /// Registers to fill first, each with its number.
    pub fills: Vec<(u32, Vec<u8>)>,
    pub setup: String,
    pub instruction: String,
    /// What QEMU runs in its place.
    pub stand_in: Option<String>,
}

pub struct Generator {
    pub vlen: u32,
    pub random: Rng,
}

/// What the operands of one step share.
struct Setting {
    vtype: Vtype,
    vl: u32,
    style: Style,
}

impl Generator {
    /// The bytes that loads and stores may touch, from `s0`. They are as many as the registers hold.
    pub fn window(&self) -> u32 {
        4 * self.vlen
    }

    /// A model's floats are unmasked, round to nearest and have the inexact flag set, which opens short cuts.
    pub fn step(&mut self, form: &Form, vtype: Vtype, as_in_models: bool) -> Step {
        let random = &mut self.random;
        let vlmax = vtype.vlmax(self.vlen);
        let (any, few) = (random.u32(..=vlmax), random.u32(..=vlmax.min(4)));
        let vl = pick(random, [vlmax, vlmax, vlmax - 1, any, any, any, any, few, few, 1]);
        let setting = Setting { vtype, vl, style: Style::random(random) };

        let is_masked = form.takes_mask && !as_in_models && random.bool();
        let reads_v0 = is_masked || form.operands.contains(&Operand::Selector);
        let mut groups = registers::groups(form, vtype).expect("the instruction exists at this type");
        registers::place(form, &mut groups, reads_v0, random);

        let mut step = Step::default();
        // Offsets come last and are always fresh, so that they stay within the window. Others may be earlier results.
        for group in reads_v0.then_some(&Group::V0).into_iter().chain(&groups) {
            if group.data == Data::Offsets || self.random.u8(..8) != 0 {
                step.fills.extend((group.first..group.end()).map(|number| (number, self.register(group, &setting))));
            }
        }
        let mut named = groups.iter();
        let mut operands = Vec::new();
        for (position, operand) in form.operands.iter().enumerate() {
            operands.push(match operand {
                Operand::Vector(..) => format!("v{}", named.next().unwrap().first),
                Operand::Selector => "v0".into(),
                Operand::Integer if position == 0 => "a0".into(),
                Operand::Float if position == 0 => "fa0".into(),
                Operand::Address => self.address(form, &groups[0], &setting, &mut step.setup),
                Operand::Stride => "a3".into(),
                scalar => self.scalar(*scalar, &setting, &mut step.setup),
            });
        }
        operands.extend(is_masked.then(|| "v0.t".into()));
        let modes = if as_in_models { "csrwi fcsr, 1".into() } else { self.modes() };
        step.setup += &format!("{modes}; li t0, {vl}; vsetvli zero, t0, {vtype}, {}", self.policies());
        step.instruction = format!("{} {}", form.name, operands.join(", "));
        step
    }

    /// One of the three instructions that set `vl` and `vtype`.
    pub fn configuration(&mut self, name: &str, vtype: Vtype) -> Step {
        let (policies, random) = (self.policies(), &mut self.random);
        let length = values::position(vtype.vlmax(self.vlen), random) << random.u8(..2);
        let (result, source) =
            pick(random, [("a0", "a1"), ("a0", "a1"), ("zero", "a1"), ("a0", "zero"), ("zero", "zero")]);
        // To keep `vl`, the type before must have the same VLMAX.
        let peers: Vec<_> = Vtype::all().filter(|other| other.vlmax(self.vlen) == vtype.vlmax(self.vlen)).collect();
        let mut setup = format!("li a1, {length}; vsetvli zero, a1, {}, tu, mu", random.choice(peers).unwrap());
        let instruction = match name {
            "vsetvli" => format!("vsetvli {result}, {source}, {vtype}, {policies}"),
            "vsetivli" => format!("vsetivli {result}, {}, {vtype}, {policies}", random.u8(..32)),
            _ => {
                let legal = random.u64(..4) << 6 | u64::from(vtype.sew.ilog2() - 3) << 3 | (vtype.lmul & 7) as u64;
                let reserved_bit = 1 << random.u8(8..64);
                let illegal = pick(random, [legal & !7 | 4, legal | 4 << 3, legal | reserved_bit]);
                setup += &format!("; li a3, {}", pick(random, [legal, legal, illegal]));
                format!("vsetvl {result}, {source}, a3")
            }
        };
        Step { setup, instruction, ..Step::default() }
    }

    fn policies(&mut self) -> &'static str {
        pick(&mut self.random, ["ta, ma", "ta, mu", "tu, ma", "tu, mu"])
    }

    /// Rounding modes, and flags that are mostly clear.
    fn modes(&mut self) -> String {
        let random = &mut self.random;
        let any = random.u8(..32);
        let fcsr = pick(random, [0, 0, 1, 2, 3, 4]) << 5 | pick(random, [0, 0, 0, 0, 0, 0, 1, any]);
        let vcsr = random.u8(..4) << 1 | u8::from(random.u8(..8) == 0);
        format!("li t0, {fcsr}; csrw fcsr, t0; csrwi vcsr, {vcsr}")
    }

    fn register(&mut self, group: &Group, &Setting { vtype, style, .. }: &Setting) -> Vec<u8> {
        let (bits, window, random) = (group.ty.sew, self.window(), &mut self.random);
        if group.data == Data::Mask {
            return values::mask(self.vlen as usize / 8, random);
        }
        let element = |_| {
            let value = match group.data {
                Data::Floats => style.float(bits, random),
                Data::Positions => values::position(vtype.vlmax(self.vlen), random),
                Data::Offsets => (random.u32(..window / 2) & !(vtype.sew / 8 - 1)).into(),
                _ => style.integer(bits, random),
            };
            value.to_le_bytes().into_iter().take(bits as usize / 8)
        };
        (0..self.vlen / bits).flat_map(element).collect()
    }

    fn scalar(&mut self, operand: Operand, &Setting { vtype, style, .. }: &Setting, setup: &mut String) -> String {
        let random = &mut self.random;
        let value = match operand {
            Operand::Signed => return random.i8(-16..16).to_string(),
            Operand::Unsigned => return random.u8(..32).to_string(),
            Operand::Float => {
                // A single that is not boxed reads as NaN.
                let boxing = if vtype.sew < 64 && random.u8(..16) != 0 { u64::MAX << vtype.sew } else { 0 };
                *setup += &format!("li t0, {:#x}; fmv.d.x fa1, t0; ", boxing | style.float(vtype.sew, random));
                return "fa1".into();
            }
            _ if random.u8(..16) == 0 => return "zero".into(),
            Operand::Position => values::position(vtype.vlmax(self.vlen), random),
            _ => style.integer(vtype.sew, random),
        };
        *setup += &format!("li a1, {value:#x}; ");
        "a1".into()
    }

    /// A base, and a stride of either sign or none, that keep each element aligned and within the window.
    fn address(&mut self, form: &Form, data: &Group, setting: &Setting, setup: &mut String) -> String {
        let (window, size) = (self.window() as i32, data.ty.sew.div_ceil(8) as i32);
        let mut base = size * self.random.i32(0..window / 4 / size);
        if form.operands.contains(&Operand::Stride) {
            let widest = (window / 2 / size / setting.vl.max(1) as i32).min(20);
            let stride = size * self.random.i32(-widest..=widest);
            base += if stride < 0 { window / 2 } else { 0 };
            *setup += &format!("li a3, {stride}; ");
        }
        *setup += &format!("li a2, {base}; add a2, a2, s0; ");
        "(a2)".into()
    }
}
