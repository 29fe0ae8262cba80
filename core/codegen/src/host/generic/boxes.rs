//! Cuts a map into boxes in which its tests of positions are decided, as those of a concatenation or a pad are.

use crate::nest::{affine_nodes, weighted};
use merlin_buffer::generic::{Affine, Body, Comparison, Expr, NodeId};
use merlin_buffer::passes::bodies::inline;
use merlin_buffer::{Scalar, TensorType};
use std::collections::BTreeSet;
use std::ops::Range;

/// Each has code of its own. Padding three axes makes this many.
const MOST_BOXES: usize = 27;
/// Below this many elements in a box, on average, fetching its code costs more than the tests do.
const LEAST_ELEMENTS: usize = 8;

type Types<'a> = &'a dyn Fn(&str) -> TensorType;

/// The ranges of each box's loops.
pub fn of(map: &Body, shape: &[usize], types: Types) -> Vec<Vec<Range<usize>>> {
    let mut cuts: Vec<_> = shape.iter().map(|&extent| BTreeSet::from([0, extent])).collect();
    // Cuts where `position >= edge` changes.
    let mut cut = |position: &Affine, edge: i64| {
        if let [(axis, factor)] = position.terms[..]
            && factor != 0
        {
            let (distance, factor) = (i128::from(edge) - i128::from(position.offset), i128::from(factor));
            let at = if factor > 0 { (distance - 1).div_euclid(factor) } else { (-distance).div_euclid(-factor) } + 1;
            cuts[axis].insert(at.clamp(0, shape[axis] as i128) as usize);
        }
    };
    let affine = affine_nodes(map, shape);
    for node in &map.nodes {
        match &node.expr {
            Expr::Read { tensor, at, outside: Some(_) } => {
                at.iter()
                    .zip(types(tensor).shape)
                    .for_each(|(at, extent)| [0, extent as i64].into_iter().for_each(|edge| cut(at, edge)));
            }
            &Expr::Compare(op, lhs, rhs) => {
                let [below, equal, above] = outcomes(op);
                for (edge, changes) in [(0, below != equal), (1, equal != above)] {
                    difference(&affine, lhs, rhs)
                        .iter()
                        .filter(|_| changes)
                        .for_each(|difference| cut(difference, edge));
                }
            }
            _ => {}
        }
    }
    let most = (shape.iter().product::<usize>() / LEAST_ELEMENTS).min(MOST_BOXES);
    let mut boxes = vec![Vec::new()];
    for (cuts, &extent) in cuts.iter().zip(shape).rev() {
        let edges = if boxes.len() * (cuts.len() - 1) <= most { Vec::from_iter(cuts.clone()) } else { vec![0, extent] };
        let outward = |pair: &[usize]| {
            Vec::from_iter(boxes.iter().map(|inner| [std::slice::from_ref(&(pair[0]..pair[1])), inner].concat()))
        };
        boxes = edges.windows(2).flat_map(outward).collect();
    }
    boxes
}

/// The map over one box, whose loops start at zero, without what cannot happen there.
pub fn within(map: &Body, ranges: &[Range<usize>], types: Types) -> Body {
    let shifted =
        |(axis, range): (usize, &Range<usize>)| Affine { offset: range.start as i64, ..Affine::of_loop(axis) };
    let (mut body, loops) = (Body::default(), Vec::from_iter(ranges.iter().map(Range::len)));
    let value = inline(&mut body, map, &Vec::from_iter(ranges.iter().enumerate().map(shifted)));
    let (affine, mut stands_for) = (affine_nodes(&body, &loops), Vec::<NodeId>::new());
    for number in 0..body.nodes.len() {
        body.nodes[number].expr.arguments_mut().into_iter().for_each(|argument| *argument = stands_for[argument.0]);
        let known = match &body.nodes[number].expr {
            Expr::Read { tensor, at, outside } => outside.filter(|_| {
                let mut reaches = at.iter().map(|at| at.bounds(&loops)).zip(types(tensor).shape);
                reaches.any(|((low, high), extent)| high < 0 || low >= extent as i64)
            }),
            &Expr::Compare(op, lhs, rhs) => difference(&affine, lhs, rhs).and_then(|difference| {
                let (low, high) = difference.bounds(&loops);
                let possible = &outcomes(op)[(low.signum() + 1) as usize..=(high.signum() + 1) as usize];
                possible.iter().all(|&outcome| outcome == possible[0]).then(|| Scalar::Int(possible[0].into()))
            }),
            _ => None,
        };
        if let Some(value) = known {
            body.nodes[number].expr = Expr::Const(value);
        }
        stands_for.push(match body.nodes[number].expr {
            Expr::Select { condition, then, otherwise } => match body.nodes[condition.0].expr {
                Expr::Const(holds) => [otherwise, then][(holds.as_i64() & 1) as usize],
                _ => NodeId(number),
            },
            _ => NodeId(number),
        });
    }
    body.pruned(&[stands_for[value.0]])
}

fn difference(affine: &[Option<Affine>], lhs: NodeId, rhs: NodeId) -> Option<Affine> {
    Some(weighted([(affine[lhs.0].as_ref()?, 1), (affine[rhs.0].as_ref()?, -1)]))
}

/// Whether it holds when its first operand is less, equal and greater.
fn outcomes(op: Comparison) -> [bool; 3] {
    use Comparison::*;
    [matches!(op, Lt | Le | Ne), matches!(op, Eq | Le | Ge), matches!(op, Gt | Ge | Ne)]
}
