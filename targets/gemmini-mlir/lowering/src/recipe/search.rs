//! Finds integers for a [`Plane`]: one step if its slopes are near fractions of small terms, and otherwise two.

use super::plane::{Plane, Slopes};
use super::{Cases, Recipe, Step, weights};

/// Beyond this, f32 no longer divides exactly.
const MAX_DIVISOR: i32 = 1 << 14;
/// As many as two steps take, with their second trip through memory.
const PASSES_OF_TWO_STEPS: usize = 5;
const MAX_PASSES: usize = 16;
/// The passes that each operand may take in the first and in the second of two steps, cheapest first.
const BUDGETS: [[i32; 2]; 5] = [[1, 1], [1, 2], [2, 2], [3, 4], [3, 8]];
/// Each costs about twice what the add does, and a table on the CPU costs thirty times that.
const MAX_EXCEPTIONS: usize = 6;
/// A candidate that the plane admits fails only by a rounding, so few are tried.
const MAX_TRIES: usize = 8;
const WEIGHT: i32 = i8::MAX as i32;

/// A recipe whose last steps keep the result within `limits`. It has been checked in every case.
pub fn recipe(cases: &Cases, limits: [i8; 2]) -> Option<Recipe> {
    let fit = |is_pinned| Plane::fit(cases, limits, is_pinned);
    if cases.operands == 1 {
        return one_step(&mut fit(false)?, MAX_PASSES);
    }
    let exact = |plane: &mut Plane| one_step(plane, PASSES_OF_TWO_STEPS).or_else(|| two_steps(plane));
    // A plane through the origin needs no seeds.
    if let Some(recipe) = fit(true).as_mut().and_then(exact) {
        return Some(recipe);
    }
    let mut plane = fit(false)?;
    if let Some(recipe) = exact(&mut plane).or_else(|| one_step(&mut plane, MAX_PASSES)) {
        return Some(recipe);
    }
    for _ in 0..MAX_EXCEPTIONS {
        plane = plane.with_exception()?;
        if let Some(recipe) = two_steps(&mut plane) {
            return Some(recipe);
        }
    }
    None
}

/// `round((multipliers · operands + seed) / divisor)`.
fn one_step(plane: &mut Plane, max_passes: usize) -> Option<Recipe> {
    let (cases, ideal) = (plane.cases, plane.slopes);
    let fractions =
        (1..=MAX_DIVISOR).map(|divisor| (ideal.map(|it| (it * f64::from(divisor)).round() as i32), divisor));
    let passes = |multipliers: &[i32; 2]| multipliers.iter().flat_map(|&it| weights(it)).count();
    let fractions = fractions.take_while(|it| passes(&it.0) <= max_passes).filter(|it| it.0 != [0; 2]);
    let candidates = fractions.filter_map(|(multipliers, divisor)| {
        let slopes = multipliers.map(|multiplier| f64::from(multiplier) / f64::from(divisor));
        // With an even divisor the sums have ties, which a power of two rounds to even and others anyhow.
        let room = if divisor.count_ones() == 1 { 0.0 } else { 0.5 / f64::from(divisor) };
        if !plane.admits(slopes, room) {
            return None;
        }
        let seeds = plane.heights(slopes).map(|heights| seed_between(heights.map(|it| it * f64::from(divisor))));
        let step = Step::new(multipliers.into_iter().enumerate(), seeds.collect(), 1.0 / divisor as f32);
        Some(Recipe { operands: cases.operands, steps: vec![step] }.limited(plane.limits))
    });
    candidates.take(8 * MAX_TRIES).find(|recipe| recipe.misses(cases).next().is_none())
}

/// Zero if it will do, since that costs nothing to add.
fn seed_between([least, most]: [f64; 2]) -> i32 {
    match (least.is_finite(), most.is_finite()) {
        _ if least < 0.0 && 0.0 < most => 0,
        (true, true) => least.midpoint(most).round() as i32,
        (true, false) => (least + 1.0).ceil() as i32,
        (false, _) => (most - 1.0).floor() as i32,
    }
}

/// `t = round((fine · operands + fine_seed) * scale)`, and then `round((coarse · operands + seed + t) / divisor)`.
///
/// The divisor is odd, so the second has no ties, and the two are one rounding of a plane whose multipliers have
/// fractions: `coarse + fine * scale`.
#[derive(Clone, Copy)]
struct Split {
    divisor: i32,
    coarse: [i32; 2],
    fine: [i32; 2],
    scale: f64,
}

fn two_steps(plane: &mut Plane) -> Option<Recipe> {
    let (ideal, room) = (Some(plane.slopes).filter(|_| plane.room > 0.0)?, plane.room);
    let splits = BUDGETS.into_iter().flat_map(|budget| Split::near(ideal, budget));
    let candidates = splits.filter_map(|split| {
        // Asking for some of the room keeps clear of the first step's own roundings.
        let seeds = plane.admits(split.slopes(), room / 8.0).then(|| split.seeds(plane))??;
        Some(split.checked(plane, seeds))
    });
    candidates.take(MAX_TRIES).flatten().next()
}

impl Split {
    fn near(slopes: Slopes, [fine_passes, coarse_passes]: [i32; 2]) -> impl Iterator<Item = Self> {
        let steepest = slopes[0].abs().max(slopes[1].abs());
        let most = ((f64::from(coarse_passes * WEIGHT) / steepest) as i32).min(MAX_DIVISOR / 8);
        // A greater divisor makes less of an error in the fractions.
        let wholes = (1..=most).rev().filter(|divisor| divisor % 2 == 1).flat_map(move |divisor| {
            let exact = slopes.map(|slope| slope * f64::from(divisor));
            [[0, 0], [0, 1], [1, 0], [1, 1]].map(|up| {
                let coarse = [0, 1].map(|side| exact[side].floor() as i32 + up[side]);
                (divisor, coarse, [0, 1].map(|side| exact[side] - f64::from(coarse[side])))
            })
        });
        let fits_a_byte = |[a, b]: [f64; 2]| (1e-9..0.98).contains(&(a.abs() + b.abs()));
        wholes.filter(move |it| fits_a_byte(it.2)).flat_map(move |(divisor, coarse, fractions)| {
            let greater = fractions[0].abs().max(fractions[1].abs());
            // Smaller multipliers have a multiple among these.
            (fine_passes * WEIGHT / 2..=fine_passes * WEIGHT).rev().map(move |size| {
                let [a, b] =
                    fractions.map(|it| f64::from((it / greater * f64::from(size) + 0.5f64.copysign(it)) as i32));
                let scale = (a * fractions[0] + b * fractions[1]) / (a * a + b * b);
                Self { divisor, coarse, fine: [a as i32, b as i32], scale }
            })
        })
    }

    fn slopes(&self) -> Slopes {
        let multiplier = |side: usize| f64::from(self.coarse[side]) + f64::from(self.fine[side]) * self.scale;
        [0, 1].map(|side| multiplier(side) / f64::from(self.divisor))
    }

    /// Of the first step and the second. `t` may be centred anywhere that keeps it within a byte, and each place
    /// leaves another fraction.
    fn seeds(&self, plane: &Plane) -> Option<[i32; 2]> {
        if plane.is_pinned {
            return Some([0, 0]);
        }
        let [least, most] = plane.heights(self.slopes()).next()?.map(|height| height * f64::from(self.divisor));
        let middle = Some(least.midpoint(most)).filter(|middle| middle.is_finite())?;
        let reach = 128.0 * self.scale * f64::from(self.fine[0].abs() + self.fine[1].abs());
        let slack = (126.0 - reach) as i32;
        (-slack..=slack).find_map(|shift| {
            let whole = middle.round() + f64::from(shift);
            let fine = ((middle - whole) / self.scale).round();
            let is_central = (whole + fine * self.scale - middle).abs() < (most - least) / 3.0;
            (is_central && fine.abs() < 1e7).then_some([fine as i32, whole as i32])
        })
    }

    /// The recipe, if it gives every value once the plane's exceptions are nudged.
    fn checked(&self, plane: &Plane, seeds: [i32; 2]) -> Option<Recipe> {
        let (cases, plain) = (plane.cases, self.recipe(plane, seeds, &[]));
        let missed: Vec<_> = plain.misses(cases).take(plane.exceptions.len() + 1).collect();
        if missed.is_empty() || missed.len() > plane.exceptions.len() {
            return missed.is_empty().then_some(plain);
        }
        Some(self.recipe(plane, seeds, &missed)).filter(|recipe| recipe.misses(cases).next().is_none())
    }

    /// The rounding of floats put each of the `missed` cases just across a threshold, so `t` moves by one there.
    fn recipe(&self, plane: &Plane, [fine_seed, seed]: [i32; 2], missed: &[usize]) -> Recipe {
        let (mut steps, mut fine) = (Vec::new(), Vec::from_iter(self.fine.into_iter().enumerate()));
        let nudge = (1.0 / (self.scale * f64::from(WEIGHT))).ceil().min(WEIGHT.into()) as i32;
        for &case in missed {
            let ([a, b], slopes) = (plane.cases.point(case), self.slopes());
            let height = (f64::from(seed) + f64::from(fine_seed) * self.scale) / f64::from(self.divisor);
            let is_low = slopes[0] * f64::from(a) + slopes[1] * f64::from(b) + height < plane.cases.values[case].into();
            // `a + 256 b` tells all cases apart. These two saturate for the cases up to this one, and for those before it.
            for (beyond, sign) in [(1, 1), (0, -1)] {
                fine.push((2 + steps.len(), if is_low { sign * nudge } else { -sign * nudge }));
                steps.push(Step { relu: true, ..Step::new([(0, -1), (1, -256)], vec![a + 256 * b + beyond], 128.0) });
            }
        }
        let coarse = self.coarse.into_iter().enumerate().chain([(2 + steps.len(), 1)]);
        steps.push(Step::new(fine, vec![fine_seed], self.scale as f32));
        steps.push(Step::new(coarse, vec![seed], 1.0 / self.divisor as f32));
        Recipe { operands: 2, steps }.limited(plane.limits)
    }
}
