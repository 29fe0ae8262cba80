//! Random operands that favour the places where arithmetic goes wrong.

use fastrand::Rng;

/// How one instruction's numbers are drawn. Flags are shared by all elements, so they must often all be mild.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Small whole numbers, whose sums and products are exact and often equal.
    Small,
    /// What a model holds: results round, but seldom overflow.
    Ordinary,
    /// Ordinary, with a rare edge.
    Sprinkled,
    Edges,
    Anything,
}

impl Style {
    pub fn random(random: &mut Rng) -> Self {
        use Style::*;
        pick(random, [Small, Ordinary, Sprinkled, Edges, Edges, Anything])
    }

    fn of_element(self, random: &mut Rng) -> Self {
        match self {
            Self::Sprinkled if random.u8(..8) == 0 => Self::Edges,
            Self::Sprinkled => Self::Ordinary,
            other => other,
        }
    }

    /// The bits above `bits` are arbitrary.
    pub fn integer(self, bits: u32, random: &mut Rng) -> u64 {
        match self.of_element(random) {
            Self::Small => random.i64(-3..8) as u64,
            Self::Ordinary => (random.i64(..) >> (64 - bits / 2)) as u64,
            Self::Edges => {
                let any = random.u32(..bits);
                let power = 1u64 << pick(random, [0, bits - 1, bits - 1, bits / 2, bits / 2 - 1, any]);
                pick(random, [power, power.wrapping_neg()]).wrapping_add_signed(pick(random, [-1, 0, 0, 1]))
            }
            _ => random.u64(..),
        }
    }

    pub fn float(self, bits: u32, random: &mut Rng) -> u64 {
        let fraction_bits = [10, 23, 52][bits.ilog2() as usize - 4];
        let (top, full) = ((1u64 << (bits - 1 - fraction_bits)) - 1, (1u64 << fraction_bits) - 1);
        let (bias, half, any) = (top / 2, full / 2 + 1, random.u64(..=full));
        let (exponent, fraction) = match self.of_element(random) {
            Self::Small => (bias + 2, any & !(full >> 2)),
            Self::Ordinary => (bias + random.u64(..12) - 4, any),
            Self::Edges => {
                // The limits of the integer types, and of each float within the next.
                let integer = bias + pick(random, [14, 15, 16, 23, 30, 31, 32, 52, 62, 63, 64]);
                let single = bias.saturating_add_signed(pick(random, [127, -126, -127, -149, 15, -14, -15, -24]));
                let near_one = bias + random.u64(..5) - 2;
                let exponents = [0, 0, 1, 2, top, top, top - 1, top - 2, near_one, near_one, integer, single];
                let cut = random.u32(..fraction_bits);
                let fractions = [0, 0, 0, 1, half, half / 2, full, any, any >> cut, any >> cut << cut];
                (pick(random, exponents).min(top), pick(random, fractions))
            }
            _ => (random.u64(..=top), any),
        };
        u64::from(random.bool()) << (bits - 1) | exponent << fraction_bits | fraction
    }
}

/// An element's number: mostly within `vlmax`, sometimes just or far past it.
pub fn position(vlmax: u32, random: &mut Rng) -> u64 {
    let (vlmax, within, small) = (u64::from(vlmax), random.u64(..u64::from(vlmax)), random.u64(..4));
    let far = pick(random, [u64::MAX - small, (1 << 32) + small, (1 << 63) + small, 256 + small]);
    pick(random, [within, within, within, within, small, vlmax - 1, vlmax, far])
}

/// All clear, all set, sparse, dense or even.
pub fn mask(bytes: usize, random: &mut Rng) -> Vec<u8> {
    let set_of_16 = pick(random, [0, 16, 1, 15, 8, 8, 8, 8]);
    (0..bytes).map(|_| (0..8).fold(0, |byte, _| byte << 1 | u8::from(random.u8(..16) < set_of_16))).collect()
}

pub fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}
