//! Finds the slopes with which `round(slopes · operands + height)` gives a function's values.
//!
//! Each case bounds the height of its row from below and from above. The *room* between the tightest bounds is concave
//! in the slopes, so it is maximised by cutting planes: a few pairs of cases stand for all, until a scan finds another.

use super::Cases;

pub type Slopes = [f64; 2];

const STEEPEST: f64 = 256.0;
/// With less room than this, more than the rounding of floats is in the way.
const HOPELESS: f64 = -1e-3;
/// Rooms that are nearer than this count as equal.
const PRECISION: f64 = 1e-7;
/// Far more than converging takes.
const MOST_SCANS: usize = 200;

#[derive(Clone)]
pub struct Plane<'c> {
    pub cases: &'c Cases,
    /// A value at one of these may stand for any beyond it.
    pub limits: [i8; 2],
    /// Whether the height must be zero.
    pub is_pinned: bool,
    /// Those with the most room.
    pub slopes: Slopes,
    pub room: f64,
    /// The cases that are left out.
    pub exceptions: Vec<usize>,
    cuts: Vec<Cut>,
}

/// The room is at most `constant + gradient · slopes`, because of two cases.
#[derive(Clone, Copy)]
struct Cut {
    constant: f64,
    gradient: [f64; 2],
    cases: [usize; 2],
}

impl Cut {
    fn at(&self, slopes: Slopes) -> f64 {
        self.constant + self.gradient[0] * slopes[0] + self.gradient[1] * slopes[1]
    }
}

impl<'c> Plane<'c> {
    pub fn fit(cases: &'c Cases, limits: [i8; 2], is_pinned: bool) -> Option<Self> {
        let (slopes, room, exceptions, cuts) = Default::default();
        Self { cases, limits, is_pinned, slopes, room, exceptions, cuts }.converged()
    }

    /// Leaves out the case that is most in the way.
    pub fn with_exception(&self) -> Option<Self> {
        let tight = self.cuts.iter().filter(|cut| cut.at(self.slopes) < self.room + 10.0 * PRECISION);
        let mut suspects: Vec<_> = tight.rev().take(3).flat_map(|cut| cut.cases).collect();
        suspects.dedup();
        let without = |case| {
            let mut plane = self.clone();
            plane.exceptions.push(case);
            plane.cuts.retain(|cut| !cut.cases.contains(&case));
            plane.converged()
        };
        suspects.into_iter().filter_map(without).max_by(|x, y| x.room.total_cmp(&y.room))
    }

    /// Whether these slopes leave at least `room`. Each refusal makes later ones quicker.
    pub fn admits(&mut self, slopes: Slopes, room: f64) -> bool {
        if self.cuts.iter().rev().any(|cut| cut.at(slopes) < room) {
            return false;
        }
        let violated = self.tightest(slopes).filter(|cut| cut.at(slopes) < room);
        self.cuts.extend(violated);
        violated.is_none()
    }

    /// The least and the greatest height of each row. Either is infinite if no case bounds it.
    pub fn heights(&self, slopes: Slopes) -> impl Iterator<Item = [f64; 2]> {
        self.bounds(slopes).map(|bounds| bounds.map(|(height, _)| height))
    }

    fn converged(mut self) -> Option<Self> {
        for _ in 0..MOST_SCANS {
            let room = |slopes| self.cuts.iter().fold(1.0, |room: f64, cut| room.min(cut.at(slopes)));
            let second = |first| if self.cases.operands > 1 { peak(|second| room([first, second])) } else { 0.0 };
            let first = peak(|first| room([first, second(first)]));
            (self.slopes, self.room) = ([first, second(first)], room([first, second(first)]));
            if self.room < HOPELESS {
                return None;
            }
            if self.admits(self.slopes, self.room - PRECISION) {
                return Some(self);
            }
        }
        None
    }

    fn tightest(&self, slopes: Slopes) -> Option<Cut> {
        // How far the upper bound of a case lies above zero, or its lower bound below.
        let half = |case: usize, sign: f64| Cut {
            constant: 0.5 + sign * f64::from(self.cases.values[case]),
            gradient: self.cases.point(case).map(|operand| -sign * f64::from(operand)),
            cases: [case; 2],
        };
        let sum = |x: Cut, y: Cut| Cut {
            constant: x.constant + y.constant,
            gradient: [0, 1].map(|side| x.gradient[side] + y.gradient[side]),
            cases: [x.cases[0], y.cases[0]],
        };
        let cuts = self.bounds(slopes).flat_map(|[(_, lower), (_, upper)]| {
            let (lower, upper) = (lower.map(|case| half(case, -1.0)), upper.map(|case| half(case, 1.0)));
            let pairs = if self.is_pinned { [lower.zip(lower), upper.zip(upper)] } else { [lower.zip(upper), None] };
            pairs.into_iter().flatten().map(|(x, y)| sum(x, y))
        });
        cuts.min_by(|x, y| x.at(slopes).total_cmp(&y.at(slopes)))
    }

    /// For each row, its least and its greatest height, with the case that sets each.
    fn bounds(&self, slopes: Slopes) -> impl Iterator<Item = [(f64, Option<usize>); 2]> {
        let length = self.cases.row_length();
        self.cases.values.chunks(length).enumerate().map(move |(row, values)| {
            let (mut least, mut most) = ((f64::NEG_INFINITY, None), (f64::INFINITY, None));
            for (case, &value) in (row * length..).zip(values) {
                let [a, b] = self.cases.point(case);
                let height = f64::from(value) - slopes[0] * f64::from(a) - slopes[1] * f64::from(b);
                if height - 0.5 > least.0 && value > self.limits[0] && !self.exceptions.contains(&case) {
                    least = (height - 0.5, Some(case));
                }
                if height + 0.5 < most.0 && value < self.limits[1] && !self.exceptions.contains(&case) {
                    most = (height + 0.5, Some(case));
                }
            }
            [least, most]
        })
    }
}

/// The slope at which a concave function is greatest, by golden sections.
fn peak(function: impl Fn(f64) -> f64) -> f64 {
    const SHARE: f64 = 0.381_966_011_250_105;
    // `best` lies between the ends, and nearer to the first.
    let (mut near, mut far) = (-STEEPEST, STEEPEST);
    let mut best = near + SHARE * (far - near);
    let mut greatest = function(best);
    while (far - near).abs() > PRECISION / 1024.0 {
        let probe = best + SHARE * (far - best);
        match function(probe) {
            value if value > greatest => (near, best, greatest) = (best, probe, value),
            _ => (near, far) = (probe, near),
        }
    }
    best
}
