//! Merges maps into the loop nests that read them, so that their results never reach memory.

use super::bodies::{Credit, MAX_NODES, as_map, as_plain_read, inline, is_byte, rebuild};
use super::rewriter::Rewriter;
use super::transposes::Transpose;
use crate::generic::{Affine, Body, Expr, Generic};
use crate::{Command, Op};
use std::collections::HashMap;

/// A widening map of this size, a dequantisation say, costs less to repeat than to store.
const CHEAP_NODES: usize = 8;

pub fn fuse_maps(rewriter: &mut Rewriter) {
    let mut credits: HashMap<String, Credit> = HashMap::new();
    while let Some(mut command) = rewriter.next_command() {
        if let Some(copy) = view_as_copy(rewriter, &command) {
            command.op = Op::Generic(copy);
        }
        if let Op::Generic(nest) = &command.op {
            let mut credit = Credit::of(rewriter, &command, nest);
            let (nest, absorbed) = absorb_producers(rewriter, &command.dst, nest);
            absorbed.iter().for_each(|name| credit.absorb(&credits[name]));
            if !absorbed.is_empty() {
                credit.give(&mut command);
            }
            command.op = Op::Generic(nest);
            credits.insert(command.dst.clone(), credit);
        }
        if let Some(transpose) = Transpose::of_command(rewriter, &command).filter(|it| it.is_view(rewriter)) {
            command.op = Op::View { src: transpose.src };
        }
        rewriter.emit(command);
    }
}

/// A view that only adds or drops axes of extent 1, as a nest that can absorb the map before it.
fn view_as_copy(rewriter: &Rewriter, command: &Command) -> Option<Generic> {
    let Op::View { src } = &command.op else { return None };
    as_map(rewriter.producer(src)?).filter(|map| rewriter.has_one_reader(src) && map.nodes.len() < MAX_NODES)?;
    let mut loops = rewriter.ty(&command.dst).shape.iter().enumerate().filter(|&(_, &extent)| extent != 1);
    let at = rewriter.ty(src).shape.iter().map(|extent| match extent {
        1 => Some(Affine::constant(0)),
        _ => loops.next().filter(|(_, found)| *found == extent).map(|(index, _)| Affine::of_loop(index)),
    });
    let mut body = Body::default();
    let element = body.read(rewriter.ty(src).dtype, src, at.collect::<Option<_>>()?);
    Some(Generic::map(body.yielding(element)))
}

/// The nest with its producers inlined wherever that saves work, and the tensors that they wrote.
fn absorb_producers(rewriter: &Rewriter, dst: &str, nest: &Generic) -> (Generic, Vec<String>) {
    let nest = Generic { body: rebuild(&nest.body, |_, _| None), ..nest.clone() };
    let mut reads: HashMap<&str, usize> = HashMap::new();
    nest.operands().for_each(|name| *reads.entry(name).or_default() += 1);
    let steps = nest.reduce.iter().fold(rewriter.ty(dst).elements(), |steps, &extent| steps.saturating_mul(extent));
    // 8-bit tensors are the cheapest to store and are where a target takes a layer over, so they stay between
    // layers. Only a tail that keeps to integers, such as a clamp, joins the map that makes one. A table does
    // not, since a target that could compute that map could seldom look up too.
    let is_tail = nest.reduce.is_empty()
        && nest.body.nodes.iter().all(|node| !node.dtype.is_float() && !matches!(node.expr, Expr::Lookup { .. }))
        && nest.body.nodes.iter().filter(|node| matches!(node.expr, Expr::Read { .. })).count() == 1;

    let (mut size, mut absorbed) = (nest.body.nodes.len(), Vec::new());
    let body = rebuild(&nest.body, |into, node| {
        let (tensor, at) = as_plain_read(node)?;
        let map = as_map(rewriter.producer(tensor)?).filter(|map| size + map.nodes.len() <= MAX_NODES)?;
        let is_free = map.nodes.len() == 1;
        let runs_once = rewriter.has_one_reader(tensor) && reads[tensor] == 1;
        let pays = steps <= rewriter.ty(tensor).elements()
            && (runs_once || is_cheap(map))
            && (is_tail || !is_byte(node.dtype));
        (is_free || pays).then(|| {
            size += map.nodes.len();
            absorbed.push(tensor.to_owned());
            inline(into, map, at)
        })
    });
    (Generic { body, ..nest.clone() }, absorbed)
}

fn is_cheap(map: &Body) -> bool {
    let reads = map.nodes.iter().filter(|node| matches!(node.expr, Expr::Read { .. } | Expr::Lookup { .. }));
    map.nodes.len() <= CHEAP_NODES
        && reads.map(|node| node.dtype.size()).sum::<usize>() < map.dtype(map.yields[0]).size()
}
