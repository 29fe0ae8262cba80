//! `GridSample`: the cells and weights of each sample along each axis, and then one sum over them for every channel.

use super::Node;
use crate::builder::{Result, Term, Value};
use merlin_buffer::generic::Comparison::{Ge, Le, Lt};
use merlin_buffer::generic::{Affine, Binary, Unary};
use merlin_buffer::{DType, Scalar};

/// Further from the image than this, a coordinate has no fraction, and would overflow an index.
const FARTHEST: f64 = (1 << 24) as f64;

pub fn grid_sample(node: &mut Node) -> Result<Value> {
    let (image, grid) = (node.float_input(0)?, node.float_input(1)?);
    let ([batch, channels, extents @ ..], [grid_batch, samples @ .., axes]) = (image.shape(), grid.shape()) else {
        return Err(format!("the grid {} does not fit {}", grid.ty, image.ty));
    };
    if batch != grid_batch || *axes != extents.len() || samples.len() != *axes {
        return Err(format!("the grid {} does not fit {}", grid.ty, image.ty));
    }
    let taps = match node.string("mode")?.as_deref() {
        Some("nearest") => 1,
        None | Some("linear" | "bilinear") => 2,
        Some("cubic" | "bicubic") => 4,
        Some(other) => return Err(format!("attribute 'mode' has the unknown value '{other}'")),
    };
    let (aligns, padding) = (node.flag("align_corners")?, node.string("padding_mode")?.unwrap_or("zeros".into()));
    if !["zeros", "border", "reflection"].contains(&padding.as_str()) {
        return Err(format!("attribute 'padding_mode' has the unknown value '{padding}'"));
    }
    let (count, dtype, builder) = (samples.iter().product(), image.dtype().of_sums(), node.builder());
    let grid = builder.view(&grid, &[*batch, count, *axes])?;
    let mut tables = Vec::new();
    for (axis, &extent) in extents.iter().enumerate() {
        let last = (extent - 1) as f64;
        let places = builder.tabulate(&[*batch, count, 1], |nest| {
            let at = vec![Affine::of_loop(0), Affine::of_loop(1), Affine::constant((axes - 1 - axis) as i64)];
            let x = nest.read(&grid, at, None).cast(dtype) + 1.0;
            (if aligns { x / 2.0 * last } else { (x * extent as f64 - 1.0) / 2.0 }).max(-FARTHEST).min(FARTHEST)
        })?;
        let shape = [*batch, count, taps];
        let cells = builder.tabulate(&shape, |nest| {
            let cell = cell(nest.broadcast(&places, &shape), nest.index(2), taps).cast(DType::I32);
            match padding.as_str() {
                "zeros" => cell.is(Le, last).select(cell, -1.0),
                "border" => cell.max(0.0),
                _ => reflected(cell, extent, aligns),
            }
        })?;
        let weights = builder.tabulate(&shape, |nest| {
            let x = nest.broadcast(&places, &shape);
            weight((x - cell(x, nest.index(2), taps)).abs(), taps)
        })?;
        tables.push((cells, weights));
    }
    let sums = builder.iterate(
        &[*batch, *channels, count],
        &vec![taps; *axes],
        [(dtype, Scalar::Int(0))],
        |nest, [sum]| {
            let (mut at, mut weight, mut is_inside) =
                (vec![nest.index(0), nest.index(1)], sum.number(1.0), nest.constant(DType::I1, Scalar::Int(1)));
            for (axis, (cells, weights)) in tables.iter().enumerate() {
                let cell = nest.along(cells, &[0, 2, 3 + axis]);
                (weight, is_inside) = (weight * nest.along(weights, &[0, 2, 3 + axis]), is_inside & cell.is(Ge, 0.0));
                at.push(cell);
            }
            [is_inside.select(sum + weight * nest.look_up(&image, &at).cast(dtype), sum)]
        },
    )?;
    let sums = builder.cast(&sums, image.dtype())?;
    builder.view(&sums, &[&[*batch, *channels], samples].concat())
}

fn cell<'n>(x: Term<'n>, tap: Term<'n>, taps: usize) -> Term<'n> {
    if taps == 1 {
        x.unary(Unary::RoundEven)
    } else {
        x.unary(Unary::Floor) + (tap - (taps / 2 - 1) as f64).cast(x.dtype())
    }
}

fn weight(distance: Term, taps: usize) -> Term {
    const A: f64 = -0.75;
    let d = distance;
    match taps {
        1 => d.number(1.0),
        2 => -d + 1.0,
        _ => d
            .is(Le, 1.0)
            .select((d * (A + 2.0) - (A + 3.0)) * d * d + 1.0, ((d * A - 5.0 * A) * d + 8.0 * A) * d - 4.0 * A),
    }
}

/// The mirrors stand in the middle of the outer cells if corners are aligned, and otherwise at their edges.
fn reflected(cell: Term, extent: usize, aligns: bool) -> Term {
    let (period, gap) = if aligns { ((2 * extent - 2).max(1), 0.0) } else { (2 * extent, 1.0) };
    let within = cell.is(Lt, 0.0).select(-cell - gap, cell).binary(Binary::Rem, period as f64);
    within.min(-within + (period as f64 - gap))
}
