//! Reads and writes: whole, strided, padded and indexed.

use super::strip::{Held, Strip, Term};
use crate::isa::{Lanes, Type, Vector, VectorCode};
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Comparison, Expr, NodeId};
use merlin_codegen::ir::{Address, Index};
use merlin_codegen::nest::{Access, Block, Linear};
use std::collections::HashMap;

impl Strip<'_> {
    pub fn read(&mut self, block: &Block, node: NodeId, terms: &HashMap<NodeId, Term>) -> Held {
        let (access, dtype) = (&block.accesses[&node], block.code.dtype(node));
        let mut address = self.memory.operands[access.tensor.as_str()].plus(access.position.at(self.at));
        for coordinate in &access.computed {
            if let Held::Scalar(value) = terms[&coordinate.node].held {
                address = address.plus(self.code.index_of(value).clamp(0, coordinate.extent - 1) * coordinate.stride);
            }
        }
        if let Some((first, offsets)) = self.byte_lookup(block, access, terms) {
            let bits = self.v().load_indexed(stored_type(dtype), address.plus(first), offsets);
            return Held::Vector(self.unpacked(dtype, bits));
        }
        let (step, stored) = (self.step(&access.position), stored_type(dtype));
        let (inside, lanes) = self.guarded(access);
        let bits = match (self.offsets(access, terms), access.outside.filter(|_| !access.guards.is_empty())) {
            (Some(offsets), _) => self.v().load_indexed(stored, address, offsets),
            (None, None) if step == 0 => return Held::Scalar(self.code.read_element(dtype, address)),
            (None, None) => load(self.code.lanes(&self.vl), self.shape.of(stored), address, step),
            (None, Some(outside)) => {
                let outside = self.code.constant(dtype, outside.cast(dtype));
                if step == 0 && lanes.is_none() {
                    let value = self.code.variable(outside);
                    self.code.when(inside, |code| {
                        let element = code.read_element(dtype, address);
                        code.assign(value, element);
                    });
                    return Held::Scalar(value);
                }
                let is_half = dtype.is_float() && stored != dtype;
                let outside = if is_half { self.code.bitcast(dtype, stored, outside) } else { outside };
                let outside = self.splat(stored, outside);
                let (bits, vl) = (self.code.mutable(outside), &self.vl);
                self.code.when(inside, |code| {
                    let loaded = match lanes {
                        Some(mask) => load(code.lanes(vl).masked(mask, outside), bits.ty, address, step),
                        None => load(code.lanes(vl), bits.ty, address, step),
                    };
                    code.set(bits, loaded);
                });
                bits
            }
        };
        Held::Vector(self.unpacked(dtype, bits))
    }

    pub fn write(&mut self, position: &Linear, term: Term) {
        let (address, step) = (self.memory.result.plus(position.at(self.at)), self.step(position));
        if let (Held::Scalar(value), 0) = (term.held, step) {
            return self.code.write_element(term.dtype, address, value);
        }
        let bits = self.packed(term);
        match step == term.dtype.size() as i64 {
            true => self.v().store(address, bits),
            false => self.v().store_strided(address, step, bits),
        }
    }

    /// From one lane to the next.
    fn step(&self, linear: &Linear) -> i64 {
        self.axis.map_or(0, |axis| linear.steps[axis])
    }

    /// Whether the strip may be inside the tensor and, where its lanes differ in that, which of them are.
    fn guarded(&mut self, access: &Access) -> (Index, Option<Vector>) {
        let (mut inside, mut span) = (Index::from(true), None);
        for (coordinate, extent) in &access.guards {
            let (step, first) = (self.step(coordinate), coordinate.at(self.at));
            if step == 0 {
                inside = inside.and(first.within(*extent));
                continue;
            }
            // Walking down an axis is walking up its mirror image.
            let first = if step > 0 { first } else { Index::from(extent - 1) - first };
            let [enters, leaves] = [0, *extent]
                .map(|edge| (Index::from(edge) - &first).max(0).div_ceil(step.unsigned_abs() as usize).min(&self.vl));
            span = Some(match span {
                Some((start, end)) => (enters.max(start), leaves.min(end)),
                None => (enters, leaves),
            });
        }
        let lanes = span.map(|(start, end)| {
            let ty = self.shape.of(DType::U16);
            let lanes = self.v().indices(ty);
            // Earlier lanes wrap around to large numbers.
            let past_start = self.v().sub(lanes, &start);
            self.v().compare(Comparison::Lt, past_start, (end - start).max(0))
        });
        (inside, lanes)
    }

    /// For a lookup at a byte plus scalars, the offset for the least byte and each lane's from there. The scalars then cost
    /// no vector instruction, and the lanes stay narrow.
    fn byte_lookup(
        &mut self,
        block: &Block,
        access: &Access,
        terms: &HashMap<NodeId, Term>,
    ) -> Option<(Index, Vector)> {
        let [coordinate] = &access.computed[..] else { return None };
        let is_inside = terms[&coordinate.node].bounds?.within(0.0, coordinate.extent as f64 - 1.0);
        if !is_inside || self.step(&access.position) != 0 || coordinate.stride > 256 {
            return None;
        }
        let (mut node, mut addends) = (coordinate.node, Vec::new());
        let scalar = |node: &NodeId| if let Held::Scalar(value) = terms.get(node)?.held { Some(value) } else { None };
        while terms.get(&node)?.dtype.size() > 1 {
            // Only these cannot wrap on the way.
            let own = terms[&node].dtype;
            let is_small =
                |node: &NodeId| terms.get(node).and_then(|it| it.bounds).is_some_and(|it| it.within(-1e9, 1e9));
            node = match &block.code.nodes[node.0].expr {
                _ if !matches!(own, DType::I32 | DType::I64) => return None,
                Expr::Cast(x) if !block.code.dtype(*x).is_float() && is_small(x) => *x,
                Expr::Binary(op @ (Binary::Add | Binary::Sub), a, b) if is_small(a) && is_small(b) => {
                    let (rest, addend) =
                        scalar(b).map(|it| (a, it)).or(scalar(a).filter(|_| *op == Binary::Add).map(|it| (b, it)))?;
                    addends.push((addend, if *op == Binary::Add { 1 } else { -1 }));
                    *rest
                }
                _ => return None,
            };
        }
        let Term { held: Held::Vector(byte), dtype: dtype @ (DType::I8 | DType::U8), .. } = terms[&node] else {
            return None;
        };
        let (least, _) = dtype.range().filter(|_| byte.ty.element == dtype)?;
        let first =
            addends.into_iter().fold(Index::from(least), |sum, (addend, sign)| sum + self.code.index_of(addend) * sign);
        let mut v = self.v();
        let offsets = match coordinate.stride {
            1 if least == 0 => byte,
            1 => v.xor(byte, least),
            stride => {
                let positions = v.widening_sub(byte, least);
                v.mul(positions, stride as i64)
            }
        };
        Some((first * coordinate.stride, offsets))
    }

    /// The byte offset of each lane, if a computed coordinate varies along them.
    fn offsets(&mut self, access: &Access, terms: &HashMap<NodeId, Term>) -> Option<Vector> {
        let fits = |dtype: &DType| (access.bytes as u64) < 1 << (8 * dtype.size());
        let element = [DType::U16, DType::U32].into_iter().find(fits).unwrap_or(DType::I64);
        let mut parts = Vec::new();
        for coordinate in &access.computed {
            let (term, last) = (terms[&coordinate.node], coordinate.extent as i64 - 1);
            let Held::Vector(x) = term.held else { continue };
            let x = if x.ty.element == DType::I1 { self.vector(term, DType::U8) } else { x };
            let is_inside = term.bounds.is_some_and(|bounds| bounds.within(0.0, last as f64));
            let x = if is_inside { x } else { self.clamp(x, [0, last]) };
            parts.push((self.v().convert(x, element), coordinate.stride as i64));
        }
        let step = self.step(&access.position);
        if step != 0 && !parts.is_empty() {
            let ty = self.shape.of(element);
            parts.push((self.v().indices(ty), step));
        }
        parts.into_iter().fold(None, |sum, (x, stride)| {
            let part = if stride == 1 { x } else { self.v().mul(x, stride) };
            Some(sum.map_or(part, |sum| self.v().add(sum, part)))
        })
    }
}

/// The elements of the vectors that go to memory.
pub fn stored_type(dtype: DType) -> DType {
    match dtype {
        DType::I1 => DType::U8,
        DType::F16 | DType::Bf16 => DType::U16,
        _ => dtype,
    }
}

fn load(mut v: Lanes, ty: Type, address: Address, step: i64) -> Vector {
    if step == ty.element.size() as i64 { v.load(ty, address) } else { v.load_strided(ty, address, step) }
}
