//! Finds the [`ScaledSum`] that equals a function of two bytes, or that comes closest.

use super::ScaledSum;

/// The greatest multiplier that one int8 weight holds.
const TERM: i32 = i8::MAX as i32;
/// How far the fitted plane's slopes and height may be from those of an exact sum, in output steps.
const SLOPE_ERROR: f64 = 5e-4;
const HEIGHT_ERROR: f64 = 0.01;
/// Keeps every sum far inside i32, and the constants to try few.
const MIN_SLOPES: f64 = 1.0 / 16.0;
/// How many of the best ratios are counted out over all pairs.
const FINALISTS: usize = 6;
/// A function that differs on more pairs than this is not an add.
const MAX_DIFFERING: usize = (1 << 16) / 8;

type Pair = [i32; 2];

/// A function of two i8, and the plane `slopes · pair + height` that fits it best where it is not saturated.
pub struct Surface {
    cells: Vec<(Pair, i8)>,
    relu: bool,
    slopes: [f64; 2],
    height: f64,
}

impl Surface {
    /// `None` unless the function rises with both operands.
    pub fn fit(function: impl Fn(i8, i8) -> i8) -> Option<Self> {
        let pairs = (i8::MIN..=i8::MAX).flat_map(|a| (i8::MIN..=i8::MAX).map(move |b| (a, b)));
        let cells: Vec<(Pair, i8)> = pairs.map(|(a, b)| ([a.into(), b.into()], function(a, b))).collect();
        let relu = cells.iter().map(|cell| cell.1).min() == Some(0);
        let floor = if relu { 0 } else { i8::MIN };

        let (mut count, mut sums, mut products) = (0.0, [0.0; 3], [[0.0; 3]; 2]);
        for &([a, b], value) in cells.iter().filter(|cell| floor < cell.1 && cell.1 < i8::MAX) {
            let point = [f64::from(a), f64::from(b), f64::from(value)];
            count += 1.0;
            for (axis, coordinate) in point.into_iter().enumerate() {
                sums[axis] += coordinate;
                products[0][axis] += point[0] * coordinate;
                products[1][axis] += point[1] * coordinate;
            }
        }
        let [[aa, ab, ay], [_, bb, by]] = [0, 1].map(|i| [0, 1, 2].map(|j| products[i][j] - sums[i] * sums[j] / count));
        let slopes = [ay * bb - by * ab, by * aa - ay * ab].map(|minor| minor / (aa * bb - ab * ab));
        let height = (sums[2] - slopes[0] * sums[0] - slopes[1] * sums[1]) / count;
        let rises = slopes.iter().all(|slope| (0.0..256.0).contains(slope)) && slopes[0] + slopes[1] >= MIN_SLOPES;
        rises.then_some(Self { cells, relu, slopes, height })
    }

    /// The sum of fewest int8 terms, and at most `max_terms`, that gives the same value for every pair.
    pub fn exact(&self, max_terms: i32) -> Option<ScaledSum> {
        let levels = self.levels();
        let mut candidates = self.multipliers(max_terms, |total| SLOPE_ERROR * total / self.steepness());
        candidates.sort_by_key(|&multipliers| terms(multipliers));
        let mut sums = candidates.into_iter().filter_map(|multipliers| self.exact_with(multipliers, &levels));
        sums.find(|sum| self.differing(sum) == Some(0))
    }

    /// A sum of at most `max_terms` that is never more than one step away, and seldom that.
    pub fn closest(&self, max_terms: i32) -> Option<ScaledSum> {
        let error = |&[a, b]: &Pair| (f64::from(a) / f64::from(a + b) - self.slopes[0] / self.steepness()).abs();
        let mut candidates = self.multipliers(max_terms, |_| 1.0);
        candidates.sort_by(|x, y| error(x).total_cmp(&error(y)));
        let counted = candidates.into_iter().take(FINALISTS).filter_map(|multipliers| {
            let scale = self.scale_for(multipliers);
            let constant = if self.height.abs() < HEIGHT_ERROR { 0 } else { (self.height / scale).round() as i32 };
            let sum = ScaledSum { multipliers, constant, scale: scale as f32, relu: self.relu };
            Some((self.differing(&sum).filter(|&count| count <= MAX_DIFFERING)?, sum))
        });
        counted.min_by_key(|&(count, _)| count).map(|(_, sum)| sum)
    }

    fn steepness(&self) -> f64 {
        self.slopes[0] + self.slopes[1]
    }

    fn scale_for(&self, [a, b]: Pair) -> f64 {
        self.steepness() / f64::from(a + b)
    }

    /// Positive multipliers that split their total as the slopes do, give or take `slack(total)`.
    fn multipliers(&self, max_terms: i32, slack: impl Fn(f64) -> f64) -> Vec<Pair> {
        let splits = (2..=max_terms * TERM).flat_map(|total| {
            let (ideal, slack) = (f64::from(total) * self.slopes[0] / self.steepness(), slack(total.into()));
            let (low, high) = ((ideal - slack).ceil() as i32, (ideal + slack).floor() as i32);
            (low.max(1)..=high.min(total - 1)).map(move |a| [a, total - a])
        });
        splits.filter(|&multipliers| terms(multipliers) <= max_terms).collect()
    }

    /// On how many pairs the sum differs; `None` if it is ever more than one step away.
    fn differing(&self, sum: &ScaledSum) -> Option<usize> {
        self.cells.iter().try_fold(0, |count, &(pair, value)| {
            let distance = sum.narrow(dot(sum.multipliers, pair)).abs_diff(value);
            (distance <= 1).then_some(count + usize::from(distance))
        })
    }

    /// Each value, rising, with the corners of the hull of its pairs. Any weighted sum has its extremes there.
    fn levels(&self) -> Vec<(i8, Vec<Pair>)> {
        let mut chains = vec![[Vec::<Pair>::new(), Vec::new()]; 256];
        for &(pair, value) in &self.cells {
            for (chain, side) in chains[usize::from(value.abs_diff(i8::MIN))].iter_mut().zip([1, -1]) {
                while let [.., p, q] = chain[..]
                    && side * ((q[0] - p[0]) * (pair[1] - p[1]) - (q[1] - p[1]) * (pair[0] - p[0])) <= 0
                {
                    chain.pop();
                }
                chain.push(pair);
            }
        }
        let levels = (i8::MIN..=i8::MAX).zip(chains).map(|(value, chains)| (value, chains.concat()));
        levels.filter(|(_, corners)| !corners.is_empty()).collect()
    }

    fn exact_with(&self, multipliers: Pair, levels: &[(i8, Vec<Pair>)]) -> Option<ScaledSum> {
        let mut spans: Vec<(i8, Pair)> = Vec::new();
        for (value, corners) in levels {
            let sums = corners.iter().map(|&corner| dot(multipliers, corner));
            let span = [sums.clone().min()?, sums.max()?];
            // Nearly every wrong ratio ends here, within a few levels.
            if spans.last().is_some_and(|(_, below)| below[1] >= span[0]) {
                return None;
            }
            spans.push((*value, span));
        }
        let step = self.scale_for(multipliers);
        let (middle, reach) = ((self.height / step).round() as i32, (HEIGHT_ERROR / step) as i32 + 1);
        // Zero comes first, because it costs nothing to add.
        [0].into_iter().chain(middle - reach..=middle + reach).find_map(|constant| {
            let scale = self.scale_between(&spans, constant)?;
            let sums = [scale, scale.next_down(), scale.next_up()].map(|scale| ScaledSum {
                multipliers,
                constant,
                scale,
                relu: self.relu,
            });
            sums.into_iter()
                .find(|sum| spans.iter().all(|&(value, span)| span.map(|end| sum.narrow(end)) == [value; 2]))
        })
    }

    /// The middle of the scales that round each span of sums to its value, if there are any.
    fn scale_between(&self, spans: &[(i8, Pair)], constant: i32) -> Option<f32> {
        let (floor, mut least, mut most) = (if self.relu { 0 } else { i8::MIN }, 0.0, f64::MAX);
        for &(value, [low, high]) in spans {
            // Each says that `sum * scale` is at least `bound`.
            let from_below = (value > floor).then_some((low + constant, f64::from(value) - 0.5));
            let from_above = (value < i8::MAX).then_some((-high - constant, -f64::from(value) - 0.5));
            for (sum, bound) in from_below.into_iter().chain(from_above) {
                match sum {
                    1.. => least = f64::max(least, bound / f64::from(sum)),
                    ..0 => most = f64::min(most, bound / f64::from(sum)),
                    0 => {}
                }
            }
            if least > most * (1.0 + f64::from(f32::EPSILON)) {
                return None;
            }
        }
        Some(f64::midpoint(least, most) as f32).filter(|scale| scale.is_normal() && *scale > 0.0)
    }
}

fn dot(multipliers: Pair, pair: Pair) -> i32 {
    multipliers[0] * pair[0] + multipliers[1] * pair[1]
}

/// How many int8 weights add up to the multipliers.
fn terms(multipliers: Pair) -> i32 {
    multipliers.iter().map(|multiplier| (multiplier + TERM - 1) / TERM).sum()
}
