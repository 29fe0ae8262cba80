use super::*;

/// A scale and a zero point.
type Quantisation = (f32, i32);

fn draw(random: &mut fastrand::Rng, is_symmetric: bool) -> Quantisation {
    (0.02 * 6f32.powf(random.f32()), if is_symmetric { 0 } else { random.i32(-128..100) })
}

fn real(byte: i32, (scale, zero): Quantisation) -> f32 {
    (byte - zero) as f32 * scale
}

fn byte(real: f32, (scale, zero): Quantisation) -> i8 {
    ((real / scale).round_ties_even() + zero as f32) as i8
}

fn of_pairs(function: impl Fn(i32, i32) -> i8) -> Cases {
    Cases { operands: 2, values: (0..1 << 16).map(|case| function(case % 256 - 128, case / 256 - 128)).collect() }
}

fn of_rows(rows: i32, function: impl Fn(i32, i32) -> i8) -> Cases {
    Cases { operands: 1, values: (0..rows * 256).map(|case| function(case % 256 - 128, case / 256)).collect() }
}

/// The number of steps, once the recipe is shown to be right by arithmetic of this test's own.
#[track_caller]
fn steps(cases: &Cases) -> Option<usize> {
    let recipe = Recipe::of(cases)?;
    for (case, &expected) in cases.values.iter().enumerate() {
        let mut values = cases.point(case)[..cases.operands].to_vec();
        for step in &recipe.steps {
            let products: i32 = step.passes().map(|(value, weight)| values[value] * i32::from(weight)).sum();
            let sum = (products + step.seed(case / cases.row_length())).max(if step.relu { 0 } else { i32::MIN });
            values.push(((sum as f32 * step.scale).round_ties_even() as i8).into());
        }
        assert_eq!(values.pop(), Some(expected.into()), "case {case} of {recipe:?}");
    }
    Some(recipe.steps.len())
}

#[test]
fn every_add_has_a_recipe_and_most_take_two_steps() {
    let mut random = fastrand::Rng::with_seed(0);
    let counts = (0..100).map(|number| {
        let [x, y, z] = [(); 3].map(|()| draw(&mut random, number % 3 == 0));
        let (floor, sign) = (if number % 6 == 0 { 0 } else { i8::MIN }, if number % 5 == 0 { -1.0 } else { 1.0 });
        steps(&of_pairs(|a, b| byte(real(a, x) + sign * real(b, y), z).max(floor))).unwrap()
    });
    let counts: Vec<_> = counts.collect();
    assert!(counts.iter().filter(|&&count| count == 2).count() >= 90);
    assert!(counts.iter().any(|&count| count > 2), "none had an exception");
}

#[test]
fn simple_ratios_take_one_step_and_keep_their_ties() {
    assert_eq!(steps(&of_pairs(|a, b| byte(real(a, (0.3, 5)) + real(b, (0.3, -9)), (0.3, 40)))), Some(1));
    assert_eq!(steps(&of_pairs(|a, b| byte(real(a, (0.25, 0)) + real(b, (0.125, 0)), (0.5, 0)))), Some(1));
}

#[test]
fn a_rescale_takes_one_step_whatever_constants_are_added() {
    let mut random = fastrand::Rng::with_seed(0);
    for rows in [1, 200].repeat(20) {
        let [x, y, z] = [(); 3].map(|()| draw(&mut random, false));
        assert_eq!(steps(&of_rows(rows, |a, row| byte(real(a, x) + real(row - 128, y), z))), Some(1), "{x:?} {z:?}");
    }
}

#[test]
fn other_limits_than_a_stores_take_further_steps() {
    let hard_sigmoid = |a, _| byte((real(a, (0.07, 3)) / 6.0 + 0.5).clamp(0.0, 1.0), (0.011, -20));
    assert_eq!(steps(&of_rows(1, hard_sigmoid)), Some(3));
    assert_eq!(
        steps(&of_pairs(|a, b| byte((real(a, (0.31173, 5)) + real(b, (0.17291, 0))).max(0.0), (0.40137, -30)))),
        Some(4)
    );
}

#[test]
fn a_table_takes_a_step_for_each_corner_and_one_more() {
    assert_eq!(steps(&of_rows(1, |a, _| (a - 9).abs().min(127) as i8)), Some(2));
    assert_eq!(steps(&of_rows(1, |a, _| if a < 20 { -3 } else { 90 })), Some(3));
    let mut random = fastrand::Rng::with_seed(0);
    let hard_swish = |x: f32| x * (x / 6.0 + 0.5).clamp(0.0, 1.0);
    type Curve = fn(f32) -> f32;
    let curves: [(Curve, usize); 3] = [(|x| x.max(0.1 * x), 5), (hard_swish, 10), (|x| x / (1.0 + (-x).exp()), 12)];
    for (curve, most) in curves.repeat(10) {
        let input = (0.2 + 0.3 * random.f32(), random.i32(-40..40));
        let output = (input.0 * (0.4 + 0.5 * random.f32()), random.i32(-127..-100));
        let count = steps(&of_rows(1, |a, _| byte(curve(real(a, input)), output)));
        assert!(count.is_some_and(|count| count <= most), "{count:?} for {input:?} to {output:?}");
    }
}

#[test]
fn what_is_no_plane_and_has_many_corners_has_none() {
    assert_eq!(steps(&of_pairs(|a, b| (a * b / 128) as i8)), None);
    assert_eq!(steps(&of_pairs(|a, b| a.max(b) as i8)), None);
    assert_eq!(steps(&of_rows(1, |a, _| (a * a) as i8)), None);
    assert_eq!(steps(&of_rows(2, |a, row| (a / (row + 1)) as i8)), None);
}
