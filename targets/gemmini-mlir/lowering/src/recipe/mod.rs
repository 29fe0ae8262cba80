//! Restates a function of one or two bytes as weighted sums that a store rounds, with the same value in every case.

mod hinges;
mod plane;
mod search;
#[cfg(test)]
mod tests;

/// The values of a function. The first operand varies fastest, from -128 up.
///
/// A function of one byte may have several *rows*, one for each constant that it meets. They differ only in their seeds.
#[derive(Clone)]
pub struct Cases {
    pub operands: usize,
    pub values: Vec<i8>,
}

/// The operands are values 0 and up, and each step makes the next. The last is the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub operands: usize,
    pub steps: Vec<Step>,
}

/// `saturate(round_even(f32(seed + sum of multiplier * value) * scale))`.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Each value with its multiplier, which is not zero.
    pub terms: Vec<(usize, i32)>,
    /// One for each row, or one for all.
    pub seeds: Vec<i32>,
    pub scale: f32,
    pub relu: bool,
}

impl Cases {
    /// Whether further rows could leave it with a recipe.
    pub fn may_be_plane(&self) -> bool {
        self.extremes().is_some_and(|limits| plane::Plane::fit(self, limits, false).is_some())
    }

    fn extremes(&self) -> Option<[i8; 2]> {
        Some([*self.values.iter().min()?, *self.values.iter().max()?])
    }

    fn row_length(&self) -> usize {
        1 << (8 * self.operands)
    }

    /// The operands of a case. One that the function lacks is zero.
    fn point(&self, case: usize) -> [i32; 2] {
        [0, 1].map(|side| if side < self.operands { (case >> (8 * side) & 255) as i32 - 128 } else { 0 })
    }
}

impl Recipe {
    pub fn copy() -> Self {
        Self { operands: 1, steps: vec![Step::shift(0, 0)] }
    }

    /// `None` unless the function is a rounded plane between two limits, in all but a few cases, or a table of one
    /// byte with few corners.
    pub fn of(cases: &Cases) -> Option<Self> {
        let [low, high] = cases.extremes()?;
        // Each limit that a store lacks takes a step, so it is tried without.
        let highs = [i8::MAX].into_iter().chain((high != i8::MAX).then_some(high));
        let lows = [if low == 0 { 0 } else { i8::MIN }].into_iter().chain((low != 0 && low != i8::MIN).then_some(low));
        let mut limits = highs.flat_map(|high| lows.clone().map(move |low| [low, high]));
        match limits.find_map(|limits| search::recipe(cases, limits)) {
            Some(plane) if plane.steps.len() <= 2 => Some(plane),
            plane => plane.into_iter().chain(hinges::recipe(cases)).min_by_key(|recipe| recipe.steps.len()),
        }
    }

    /// Appends what keeps the result within two limits. A store knows only zero and the ends of a byte, so any other
    /// limit is shifted there and back.
    fn limited(mut self, [low, high]: [i8; 2]) -> Self {
        self.steps.last_mut().into_iter().for_each(|last| last.relu = low == 0);
        let down = if low == 0 { 0 } else { i32::from(i8::MIN) - i32::from(low) };
        let mut shifted = 0;
        for shift in [down, i32::from(i8::MAX) - i32::from(high)].into_iter().filter(|&it| it != 0).chain([0]) {
            if shift != shifted {
                self.steps.push(Step::shift(self.operands + self.steps.len() - 1, shift - shifted));
            }
            shifted = shift;
        }
        self
    }

    /// The cases in which it gives another value.
    fn misses<'c>(&'c self, cases: &'c Cases) -> impl Iterator<Item = usize> + 'c {
        let mut values = vec![0; self.operands + self.steps.len()];
        (0..cases.values.len()).filter(move |&case| {
            values[..self.operands].copy_from_slice(&cases.point(case)[..self.operands]);
            for (number, step) in self.steps.iter().enumerate() {
                let seed = step.seed(case / cases.row_length());
                let sum = step.terms.iter().fold(seed, |sum, &(value, by)| sum.wrapping_add(by * values[value]));
                values[self.operands + number] = step.stored(sum).into();
            }
            values.last() != Some(&cases.values[case].into())
        })
    }
}

impl Step {
    fn new(terms: impl IntoIterator<Item = (usize, i32)>, seeds: Vec<i32>, scale: f32) -> Self {
        Self { terms: terms.into_iter().filter(|term| term.1 != 0).collect(), seeds, scale, relu: false }
    }

    fn shift(value: usize, by: i32) -> Self {
        Self::new([(value, 1)], vec![by], 1.0)
    }

    pub fn seed(&self, row: usize) -> i32 {
        *self.seeds.get(row).unwrap_or(&self.seeds[0])
    }

    pub fn is_seeded(&self) -> bool {
        self.seeds.iter().any(|&seed| seed != 0)
    }

    /// Each value with an int8 weight, as many times as its multiplier takes.
    pub fn passes(&self) -> impl Iterator<Item = (usize, i8)> {
        self.terms.iter().flat_map(|&(value, multiplier)| weights(multiplier).map(move |weight| (value, weight)))
    }

    fn stored(&self, sum: i32) -> i8 {
        // Adding this rounds to even, without a call to the maths library.
        const ROUNDER: f32 = (3 << 22) as f32;
        let scaled = (sum as f32 * self.scale).clamp(if self.relu { 0.0 } else { -128.0 }, 127.0);
        (scaled + ROUNDER - ROUNDER) as i8
    }
}

/// The fewest that add up to the multiplier.
fn weights(mut multiplier: i32) -> impl Iterator<Item = i8> {
    std::iter::from_fn(move || {
        let weight = multiplier.clamp(i8::MIN.into(), i8::MAX.into());
        multiplier -= weight;
        (weight != 0).then_some(weight as i8)
    })
}
