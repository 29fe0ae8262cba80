//! Generic loop nests on the CPU.

mod boxes;
mod bytes;
mod columns;
mod evaluate;
mod extremes;
mod product;
mod tiling;
mod words;

use super::{Dense, Tables};
use crate::{Contraction, LayerBuilder};
pub(crate) use product::Product;

use super::epilogue::Epilogue;
use super::lanes::Lanes;
use crate::ir::{Address, Base, Builder, Index, Value};
use crate::nest::{LinearNest, Memory};
use evaluate::Evaluator;
use merlin_buffer::generic::{Affine, Body, Expr, Generic, Node};
use merlin_buffer::passes::bodies::{as_map, as_plain_read};
use merlin_buffer::{Command, DType, Op, TensorType, Verified};
use std::collections::HashMap;
use std::ops::Range;
use tiling::Tiling;

/// The tensors that a nest reads, by name.
struct Operands {
    tensors: HashMap<String, Dense>,
    tables: Tables,
}

pub(super) fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Generic) {
    let (mut operands, result) = (Operands::of(layer, op), Dense::result(layer));
    if let Some(body) = bytes::moved(op) {
        let floats = operands.tensors.values_mut().filter(|tensor| tensor.dtype.is_float());
        floats.for_each(|tensor| tensor.dtype = DType::U8);
        return operands.map(layer, body, &Dense { dtype: DType::U8, ..result });
    }
    if op.reduce.is_empty() {
        return operands.map(layer, op.body.clone(), &result);
    }
    let nest = operands.nest(op, &result, &whole(&result));
    let Some(command @ Command { op: Op::Generic(op), .. }) = layer.companion() else {
        return emit(&mut layer.code, &[nest]);
    };
    layer.begin(command);
    let (operands, result) = (Operands::of(layer, op), Dense::result(layer));
    emit(&mut layer.code, &[nest, operands.nest(op, &result, &whole(&result))]);
}

pub(super) fn compile_product<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &Contraction<'a>, product: &Product<'a>) {
    let [(_, input), (_, weights)] = product.sources;
    let input = (input.to_owned(), Dense::operand(layer, input).flattened());
    let dense = match product.panels(layer.program()) {
        Some(panels) => {
            let shape = vec![op.channels * op.filters];
            Dense { address: layer.constant("panels", panels), shape, dtype: DType::F32 }
        }
        None => Dense::operand(layer, weights).flattened(),
    };
    let operands = Operands { tensors: [input, (weights.to_owned(), dense)].into(), tables: Tables::default() };
    let epilogue = Epilogue::new(layer, op.sums_shape(), DType::F32, op.epilogue, true);
    // The sums never reach memory, but their positions there say which they are.
    let sums = Dense { address: Address::of(Base::Null), shape: product.shape.into(), dtype: DType::F32 };
    let nest = operands.nest(&product.nest, &sums, &whole(&sums));
    compute(&mut layer.code, std::slice::from_ref(&nest), &|code, _, at, sum| {
        let steps = nest.0.result.steps.iter().map(|step| step / DType::F32.size() as i64);
        let position = at.iter().zip(steps).fold(Index::from(0), |sum, (at, step)| sum + at * step);
        let column = if product.has_panels { &position } else { &at[3] } % op.filters;
        epilogue.write_at(code, &position, &column, sum);
    });
}

/// Whether two commands find extremes of the same elements, which one pass over them can do.
pub(crate) fn share_a_pass(program: &Verified, commands: [&Command; 2], same: impl Fn(&str, &str) -> bool) -> bool {
    let [Some(a), Some(b)] = commands.map(|command| {
        let Op::Generic(op) = &command.op else { return None };
        let types = |name: &str| program.type_of(name).clone();
        let nest = (!op.reduce.is_empty()).then(|| LinearNest::new(op, program.type_of(&command.dst), &types))?;
        let term = &extremes::fold_of(&nest)?.term;
        let access =
            term.accesses.get(&term.code.yields[0]).filter(|it| it.guards.is_empty() && it.computed.is_empty())?;
        let loops = (nest.extents.clone(), nest.rank, access.position.clone());
        nest.init.accesses.is_empty().then(|| (access.tensor.clone(), loops))
    }) else {
        return false;
    };
    same(&a.0, &b.0) && a.1 == b.1
}

/// The roots whose memory a map's result could take: each element is read only by the one that would replace it.
pub(crate) fn overwritable<'a>(
    program: &Verified,
    command: &'a Command,
    root: impl Fn(&str) -> &'a str,
) -> Vec<&'a str> {
    let (Some(map), result) = (as_map(command), program.type_of(&command.dst)) else { return Vec::new() };
    let is_aligned = |node: &Node| {
        as_plain_read(node).is_some_and(|(tensor, at)| {
            let follows = |(axis, at): (usize, &Affine)| result.shape[axis] == 1 || *at == Affine::of_loop(axis);
            let ty = program.type_of(tensor);
            ty.shape == result.shape && ty.dtype.size() == result.dtype.size() && at.iter().enumerate().all(follows)
        })
    };
    let reads = map.nodes.iter().filter_map(|node| match &node.expr {
        Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => Some((root(tensor), is_aligned(node))),
        _ => None,
    });
    let reads: Vec<_> = reads.collect();
    reads.iter().map(|read| read.0).filter(|&tensor| !reads.contains(&(tensor, false))).collect()
}

impl Operands {
    fn of<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Generic) -> Self {
        let mut tensors = HashMap::new();
        for name in op.operands() {
            tensors.entry(name.to_owned()).or_insert_with(|| Dense::operand(layer, name));
        }
        Self { tensors, tables: Tables::of(layer, op) }
    }

    fn map(&mut self, layer: &mut LayerBuilder, mut body: Body, result: &Dense) {
        while let Some((node, shape)) = columns::repeated(&body, &result.shape) {
            let ty = TensorType::new(shape, body.dtype(node));
            let columns = Dense { address: layer.scratch("columns", ty.bytes()), shape: ty.shape, dtype: ty.dtype };
            self.map(layer, body.pruned(&[node]), &columns);
            let mut names = (0..).map(|number| format!("columns{number}"));
            let tensor = names.find(|name| !self.tensors.contains_key(name)).expect("there are names enough");
            let along = |(axis, &extent)| if extent == 1 { Affine::constant(0) } else { Affine::of_loop(axis) };
            let at = columns.shape.iter().enumerate().map(along).collect();
            body.nodes[node.0] =
                Node { dtype: ty.dtype, expr: Expr::Read { tensor: tensor.clone(), at, outside: None } };
            body = body.pruned(&body.yields);
            self.tensors.insert(tensor, columns);
        }
        let types = |name: &str| self.tensors[name].ty();
        for ranges in boxes::of(&body, &result.shape, &types) {
            let (mut nest, memory) = self.nest(&Generic::map(boxes::within(&body, &ranges, &types)), result, &ranges);
            words::widen(&mut nest);
            emit(&mut layer.code, &[(nest, memory)]);
        }
    }

    fn nest(&self, op: &Generic, result: &Dense, ranges: &[Range<usize>]) -> (LinearNest, Memory<'_>) {
        let operands = self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.address.clone())).collect();
        let memory = Memory { operands, result: result.address.clone(), tables: self.tables.clone() };
        (LinearNest::within(op, &result.ty(), ranges, &|name| self.tensors[name].ty()), memory)
    }
}

fn whole(result: &Dense) -> Vec<Range<usize>> {
    result.shape.iter().map(|&extent| 0..extent).collect()
}

/// One nest, or several that [share a pass](share_a_pass).
fn emit(code: &mut Builder, nests: &[(LinearNest, Memory)]) {
    compute(code, nests, &|code, number, at, element| {
        let (nest, memory) = &nests[number];
        code.write_element(nest.dtype, memory.result.plus(nest.result.at(at)), element);
    });
}

/// Hands `finish` each element, with the number of its nest and the positions of the merged loops.
fn compute<'n>(
    code: &mut Builder,
    nests: &'n [(LinearNest, Memory<'n>)],
    finish: &impl Fn(&mut Builder, usize, &[Index], Value),
) {
    let (first, tiling) = (&nests[0].0, Tiling::of(&nests[0].0));
    let hoisted = |code: &mut Builder, nests: &Vec<Evaluator<'n>>, at: &Lanes, to_come: &[usize]| {
        nests.iter().map(|nest| nest.hoisted(code, at, to_come)).collect()
    };
    let nests = nests.iter().map(|(nest, memory)| Evaluator::new(nest, memory)).collect();
    let nests = hoisted(code, &nests, &[vec![0.into(); first.rank]], &Vec::from_iter(0..first.rank));
    tiling.visit(code, first, &nests, &hoisted, &|code, nests, at| {
        let results = match extremes::fold_of(first) {
            Some(_) => extremes::elements(code, nests, at, tiling.steps),
            None => vec![nests[0].elements(code, at, tiling.steps)],
        };
        for (number, elements) in results.into_iter().enumerate() {
            at.iter().zip(elements).for_each(|(at, element)| finish(code, number, at, element));
        }
    });
}
