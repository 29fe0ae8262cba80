//! Every kernel that this host has against the portable one, and that against plain arithmetic.

use super::*;
use std::hash::{DefaultHasher, Hash, Hasher};

const DIMS: [usize; 4] = [4, 8, 16, 32];

fn matrix<T: Copy + Default>(dim: usize, cols: usize, element: impl Fn(usize, usize) -> T) -> Matrix<T> {
    let mut matrix = Matrix::new(dim);
    (0..dim).for_each(|row| (0..cols).for_each(|col| matrix.row_mut(row)[col] = element(row, col)));
    matrix
}

/// Runs three passes, so that large sums wrap at every size of array but the smallest, where `seed` makes them.
#[track_caller]
fn check(
    dim: usize,
    (rows, depth): (usize, usize),
    seed: i32,
    a: impl Fn(usize, usize) -> i8,
    b: impl Fn(usize, usize) -> i8,
) {
    let (left, right) = (matrix(dim, depth, &a), matrix(dim, dim, &b));
    let run = |kernel| {
        let mut sums = matrix(dim, dim, |_, _| seed);
        (0..3).for_each(|_| by_blocks(kernel, &mut sums, &left, &right, rows, depth));
        sums.elements
    };
    let expected = matrix(dim, dim, |row, col| {
        let pass: i32 = (0..depth).filter(|_| row < rows).map(|k| i32::from(a(row, k)) * i32::from(b(k, col))).sum();
        (seed + 3 * pass + (1 << 19)).rem_euclid(1 << 20) - (1 << 19)
    });
    let plain = run(portable);
    assert_eq!(plain, expected.elements, "portable at dim {dim}");
    for (name, kernel) in kernels() {
        assert_eq!(run(kernel), plain, "{name} at dim {dim}, {rows} rows, depth {depth}");
    }
}

#[test]
fn extremes_neither_saturate_nor_escape_20_bits() {
    for dim in DIMS {
        for (a, b) in [(-128, -128), (-128, 127), (127, -128), (127, 127)] {
            for seed in [0, (1 << 19) - 1, -(1 << 19)] {
                check(dim, (dim, dim), seed, |_, _| a, |_, _| b);
            }
        }
    }
}

#[test]
fn every_shape_of_mixed_values() {
    let noise = |key: [usize; 4]| {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let [choice, value, ..] = hasher.finish().to_le_bytes();
        [-128, 127, value as i8, value as i8][usize::from(choice % 4)]
    };
    for dim in DIMS {
        for rows in [0, 1, dim - 1, dim] {
            for depth in 0..=dim {
                check(dim, (rows, depth), -5, |i, k| noise([0, depth, i, k]), |k, j| noise([1, depth, k, j]));
            }
        }
    }
}
