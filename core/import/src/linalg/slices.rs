//! Reads and replaces a strided box of a tensor.

use super::interpreter::{Interpreter, Item};
use super::module::list;
use super::types;
use crate::builder::{Result, Value};
use merlin_buffer::checks::Rule;
use merlin_buffer::generic::{Binary, Comparison};
use merlin_mlir::{Operation, Type};

/// In a list of static sizes, this stands for the next operand.
const DYNAMIC: i64 = i64::MIN;

#[derive(Clone)]
pub struct Slice(Vec<Range>);

#[derive(Clone)]
struct Range {
    /// Only this may be unknown until run time.
    offset: Item,
    size: usize,
    stride: i64,
    /// Whether the slice has this axis; one of size 1 may be dropped.
    is_kept: bool,
}

/// A list whose dynamic entries are taken from `operands`.
pub fn mixed<'i>(op: &Operation, name: &str, operands: &mut impl Iterator<Item = &'i Item>) -> Vec<Item> {
    let entry = |entry| if entry == DYNAMIC { operands.next().cloned() } else { Some(Item::index(entry)) };
    list(op, name).iter().filter_map(|entry| entry.as_i64()).filter_map(entry).collect()
}

impl Slice {
    /// The box that an op describes, whose contents have the type `part`.
    pub fn of(op: &Operation, dynamic: &[Item], part: &Type) -> Result<Self> {
        let mut dynamic = dynamic.iter();
        let [offsets, sizes, strides] =
            ["static_offsets", "static_sizes", "static_strides"].map(|name| mixed(op, name, &mut dynamic));
        let mut kept = types::extents(part).iter().peekable();
        let mut ranges = Vec::new();
        for (axis, offset) in offsets.into_iter().enumerate() {
            let is_unit = list(op, "static_sizes")[axis].as_i64() == Some(1);
            let is_kept = kept.next_if(|extent| !is_unit || **extent == Some(1)).is_some();
            ranges.push(Range { offset, size: sizes[axis].size()?, stride: strides[axis].integer()?, is_kept });
        }
        Ok(Self(ranges))
    }

    /// The box of one element.
    pub fn point(at: &[Item]) -> Self {
        let range = |offset: &Item| Range { offset: offset.clone(), size: 1, stride: 1, is_kept: false };
        Self(at.iter().map(range).collect())
    }

    pub fn dense(offsets: &[Item], sizes: &[usize]) -> Self {
        let range = |(offset, &size): (&Item, _)| Range { offset: offset.clone(), size, stride: 1, is_kept: true };
        Self(offsets.iter().zip(sizes).map(range).collect())
    }

    pub fn shape(&self) -> Vec<usize> {
        self.0.iter().filter(|range| range.is_kept).map(|range| range.size).collect()
    }

    fn covers(&self, whole: &[usize]) -> bool {
        let covers = |(range, &extent): (&Range, _)| {
            range.size == extent && range.offset.integer() == Ok(0) && (range.stride == 1 || extent == 1)
        };
        self.0.iter().zip(whole).all(covers)
    }
}

impl Interpreter<'_> {
    /// The slice, which must lie within the shape `whole`. An offset that is known late becomes a check.
    pub fn inside(&mut self, slice: Slice, whole: &[usize]) -> Result<Slice> {
        for (axis, (range, &extent)) in slice.0.iter().zip(whole).enumerate() {
            let reach = range.stride.saturating_mul((range.size as i64 - 1).max(0));
            let [low, high] = [reach.min(0).saturating_neg(), extent as i64 - 1 - reach.max(0)];
            match &range.offset {
                Item::Tensor(offset) if low <= high => self.builder.require(offset, Rule::IndexRange([low, high]))?,
                Item::Known(_, first) if (low..=high).contains(&first.as_i64()) => {}
                offset => {
                    let first = offset.integer().unwrap_or(0);
                    let last = first.saturating_add(reach);
                    return Err(format!("the slice takes {first} to {last} on axis {axis} of the shape {whole:?}"));
                }
            }
        }
        Ok(slice)
    }

    pub fn extract(&mut self, whole: &Value, slice: &Slice) -> Result<Value> {
        if slice.covers(whole.shape()) {
            return self.builder.view(whole, &slice.shape());
        }
        self.generate(&slice.shape(), |this, nest, at| {
            let (mut kept, mut source) = (at.iter(), Vec::new());
            for range in &slice.0 {
                let offset = this.element(nest, &range.offset, &[])?;
                source.push(range.is_kept.then(|| kept.next()).flatten().map_or(offset, |&position| {
                    let distance = nest.binary_with(Binary::Mul, position, range.stride);
                    nest.binary(Binary::Add, distance, offset)
                }));
            }
            this.element(nest, &Item::Tensor(whole.clone()), &source)
        })
    }

    /// `whole` with `part` in the place of the slice, which may overhang it.
    pub fn insert(&mut self, whole: &Value, slice: &Slice, part: &Value) -> Result<Value> {
        if part.shape() != slice.shape() {
            return Err(format!(
                "{} does not fit the shape {:?}; check the shapes of the inputs",
                part.ty,
                slice.shape()
            ));
        }
        if slice.covers(whole.shape()) {
            return self.builder.view(part, whole.shape());
        }
        let is_plain = slice.0.iter().all(|range| range.is_kept && range.stride == 1 && range.offset.integer().is_ok());
        let padding = self.uniform(whole).filter(|_| is_plain);
        self.generate(whole.shape(), |this, nest, at| {
            let (mut source, mut conditions) = (Vec::new(), Vec::new());
            for (range, &position) in slice.0.iter().zip(at) {
                let offset = this.element(nest, &range.offset, &[])?;
                let distance = nest.binary(Binary::Sub, position, offset);
                let steps = nest.binary_with(Binary::Div, distance, range.stride);
                conditions.push(nest.is_within(steps, range.size));
                if range.stride != 1 {
                    let reached = nest.binary_with(Binary::Mul, steps, range.stride);
                    conditions.push(nest.compare(Comparison::Eq, reached, distance));
                }
                source.extend(range.is_kept.then_some(steps));
            }
            let new = nest.read(part, &source, padding);
            if padding.is_some() {
                return Ok(new);
            }
            let (is_inside, old) = (nest.all(conditions), nest.read(whole, at, None));
            Ok(nest.select(is_inside, new, old))
        })
    }
}
