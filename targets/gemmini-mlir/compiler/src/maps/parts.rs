//! Cuts a map into boxes, within which no read leaves its tensor and no choice depends on the position.

use merlin_buffer::generic::{Affine, Body, Expr, Generic, Node, NodeId};
use merlin_buffer::passes::bodies::{inline, rebuild};
use merlin_buffer::{Command, Op, Tensor, TensorType, Verified, reference};

/// Each has code of its own.
const MOST_PARTS: usize = 64;
/// Bounds the compiler's time.
const MOST_FIXED_VALUES: usize = 1 << 20;

/// Some elements of a map's result.
#[derive(Clone)]
pub struct Part {
    pub shape: Vec<usize>,
    /// Where they lie, in elements.
    pub offset: usize,
    pub strides: Vec<usize>,
    /// Over the part's own coordinates.
    pub body: Body,
}

/// Something that is true or false at each position of one axis.
struct Condition {
    node: usize,
    axis: usize,
    holds: Vec<bool>,
}

pub fn of(program: &Verified, body: &Body, shape: &[usize]) -> Option<Vec<Part>> {
    let (body, shape) = without_lookup(program, body, shape).unwrap_or_else(|| (body.clone(), shape.into()));
    let conditions = conditions(program, &body, &shape)?;
    let mut boxes = vec![Vec::new()];
    for (axis, &extent) in shape.iter().enumerate() {
        let flips = conditions.iter().filter(|it| it.axis == axis);
        let flips = flips.flat_map(|it| (1..extent).filter(|&at| it.holds[at - 1] != it.holds[at]));
        let edges = Vec::from_iter(flips.chain([0, extent]).collect::<std::collections::BTreeSet<_>>());
        if boxes.len() * (edges.len() - 1) > MOST_PARTS {
            return None;
        }
        let longer = |start: &Vec<_>, edge: &[usize]| [start, std::slice::from_ref(&(edge[0]..edge[1]))].concat();
        boxes = boxes.iter().flat_map(|start| edges.windows(2).map(move |edge| longer(start, edge))).collect();
    }
    let strides = TensorType::new(shape, body.dtype(body.yields[0])).strides();
    let part = |ranges: Vec<std::ops::Range<usize>>| {
        let holds = |node| {
            let own = conditions.iter().filter(|it| it.node == node);
            own.map(|it| it.holds[ranges[it.axis].start]).reduce(|all, one| all && one)
        };
        let start = |(axis, range): (usize, &std::ops::Range<usize>)| Affine {
            offset: range.start as i64,
            ..Affine::of_loop(axis)
        };
        let mut moved = Body::default();
        let value = inline(&mut moved, &decided(&body, holds), &Vec::from_iter(ranges.iter().enumerate().map(start)));
        Part {
            shape: ranges.iter().map(ExactSizeIterator::len).collect(),
            offset: ranges.iter().zip(&strides).map(|(range, stride)| range.start * stride).sum(),
            strides: strides.clone(),
            body: rebuild(&moved.yielding(value), |_, _| None),
        }
    };
    Some(boxes.into_iter().map(part).collect())
}

/// The axes that a body depends on, and its values along them. `None` unless the position alone decides those.
pub fn fixed_values(program: &Verified, body: &Body, shape: &[usize]) -> Option<(Vec<usize>, Tensor)> {
    let mut extents = vec![1; shape.len()];
    for node in &body.nodes {
        match &node.expr {
            Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } if program.constant(tensor).is_none() => {
                return None;
            }
            Expr::Read { at, .. } => at.iter().flat_map(|it| &it.terms).for_each(|it| extents[it.0] = shape[it.0]),
            &Expr::Index(axis) => extents[axis] = shape[axis],
            _ => {}
        }
    }
    let axes = (0..shape.len()).filter(|&axis| extents[axis] > 1).collect();
    let ty =
        Some(TensorType::new(extents, body.dtype(body.yields[0]))).filter(|it| it.elements() <= MOST_FIXED_VALUES)?;
    let command = Command::new(Op::Generic(Generic::map(body.clone())), "values");
    Some((axes, reference::evaluate(&command, &ty, &|name| program.constant(name).expect("it reads only constants"))))
}

/// The one axis that decides a node, and its value at each position of that.
fn along_an_axis(program: &Verified, body: &Body, node: NodeId, shape: &[usize]) -> Option<(usize, Vec<i64>)> {
    let (axes, values) = fixed_values(program, &body.pruned(&[node]), shape).filter(|it| it.0.len() <= 1)?;
    let (axis, values) = (axes.first().copied().unwrap_or(0), Vec::from_iter(values.values().map(|it| it.as_i64())));
    Some((axis, values.into_iter().cycle().take(*shape.get(axis)?).collect()))
}

/// Whether each padded read is inside its tensor, and each selection that the position makes.
fn conditions(program: &Verified, body: &Body, shape: &[usize]) -> Option<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (node, Node { expr, .. }) in body.nodes.iter().enumerate() {
        match expr {
            Expr::Read { tensor, at, outside: Some(_) } => {
                for (at, &extent) in at.iter().zip(&program.type_of(tensor).shape) {
                    let (inside, (low, high)) = (0..extent as i64, at.bounds(shape));
                    let (axis, step) = match at.terms[..] {
                        _ if inside.contains(&low) && inside.contains(&high) => continue,
                        [term] => term,
                        _ => return None,
                    };
                    let holds = (0..shape[axis] as i64).map(|it| inside.contains(&(at.offset + step * it))).collect();
                    conditions.push(Condition { node, axis, holds });
                }
            }
            &Expr::Select { condition, .. } => {
                let choice = along_an_axis(program, body, condition, shape).into_iter();
                conditions.extend(choice.map(|(axis, values)| Condition {
                    node,
                    axis,
                    holds: values.iter().map(|&value| value != 0).collect(),
                }));
            }
            _ => {}
        }
    }
    Some(conditions)
}

/// The body where each node's conditions are as `holds` says.
fn decided(body: &Body, holds: impl Fn(usize) -> Option<bool>) -> Body {
    let (mut simpler, mut moved) = (Body::default(), Vec::<NodeId>::new());
    for (number, node) in body.nodes.iter().enumerate() {
        let mut expr = node.expr.clone();
        expr.arguments_mut().into_iter().for_each(|argument| *argument = moved[argument.0]);
        moved.push(match (expr, holds(number)) {
            (Expr::Select { then, otherwise, .. }, Some(holds)) => [otherwise, then][usize::from(holds)],
            (Expr::Read { outside: Some(value), .. }, Some(false)) => simpler.constant(node.dtype, value),
            (Expr::Read { tensor, at, .. }, _) => simpler.read(node.dtype, tensor, at),
            (expr, _) => simpler.push(node.dtype, expr),
        });
    }
    simpler.yielding(moved[body.yields[0].0])
}

/// Restates a lookup that repeats evenly spaced elements, as nearest upsampling does, as a read. Each axis of the
/// result becomes two, of which the second counts the repeats.
fn without_lookup(program: &Verified, body: &Body, shape: &[usize]) -> Option<(Body, Vec<usize>)> {
    let (lookup, tensor, coordinates) = body.nodes.iter().find_map(|node| match &node.expr {
        Expr::Lookup { tensor, at } if program.constant(tensor).is_none() => Some((node, tensor, at)),
        _ => None,
    })?;
    let (mut repeats, mut at) = (vec![None; shape.len()], Vec::new());
    for (&coordinate, &extent) in coordinates.iter().zip(&program.type_of(tensor).shape) {
        let (axis, mut values) = along_an_axis(program, body, coordinate, shape)?;
        values.iter_mut().for_each(|value| *value = (*value).min(extent as i64 - 1).max(0));
        let mut affine = Affine::constant(*values.first()?);
        if let Some(run) = values.iter().position(|&value| value != affine.offset) {
            let step = values[run] - affine.offset;
            let is_even =
                values.iter().enumerate().all(|(at, &value)| value == affine.offset + (at / run) as i64 * step);
            if !is_even || values.len() % run != 0 || *repeats[axis].get_or_insert(run) != run {
                return None;
            }
            affine.terms.push((2 * axis, step));
        }
        at.push(affine);
    }
    let read = Expr::Read { tensor: tensor.clone(), at, outside: None };
    let body = rebuild(body, |into, node| std::ptr::eq(node, lookup).then(|| into.push(node.dtype, read.clone())));
    let has_old_axes = |node: &Node| matches!(node.expr, Expr::Read { .. } | Expr::Index(_)) && node.expr != read;
    let split = shape.iter().zip(repeats).flat_map(|(extent, run)| [extent / run.unwrap_or(1), run.unwrap_or(1)]);
    (!body.nodes.iter().any(has_old_axes)).then(|| (body, split.collect()))
}
