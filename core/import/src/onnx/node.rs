//! One node as its operator's function sees it: checked operands and attributes.

use super::proto::{self, AttributeKind};
use super::scope::Scope;
use super::tensors;
use crate::builder::{Builder, Result, Value};
use merlin_buffer::{Scalar, Tensor, limits};

/// Operators that exporters apply to lists of sizes, or to a decoder's first cache, which may be empty.
const MAY_BE_EMPTY: &[&str] = &[
    "Abs",
    "Add",
    "And",
    "Cast",
    "CastLike",
    "Ceil",
    "DequantizeLinear",
    "Div",
    "Equal",
    "Exp",
    "Floor",
    "Greater",
    "Less",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "Neg",
    "Not",
    "Or",
    "QuantizeLinear",
    "Sigmoid",
    "Sub",
    "Tanh",
    "Where",
];

/// The longest list of sizes, axes or scales. Only the parts of a `Split` come near it.
const MOST_LISTED: usize = 1 << 16;

pub struct Node<'s, 'g> {
    pub scope: &'s mut Scope<'g>,
    pub proto: &'g proto::Node,
}

impl<'g> Node<'_, 'g> {
    pub fn builder(&mut self) -> &mut Builder {
        &mut self.scope.builder
    }

    pub fn input_name(&self, index: usize) -> Option<&'g str> {
        self.proto.operand(index).map(String::as_str)
    }

    pub fn output_name(&self) -> &'g str {
        self.proto.output.first().map_or("", String::as_str)
    }

    pub fn optional_input(&mut self, index: usize) -> Result<Option<Value>> {
        self.input_name(index).map(|name| self.scope.value(name)).transpose()
    }

    /// An operand that may be empty, as lists of sizes sometimes are.
    pub fn any_input(&mut self, index: usize) -> Result<Value> {
        self.optional_input(index)?.ok_or_else(|| format!("input {index} is missing"))
    }

    pub fn input(&mut self, index: usize) -> Result<Value> {
        let value = self.any_input(index)?;
        let is_refused = value.ty.elements() == 0 && !MAY_BE_EMPTY.contains(&self.proto.op_type.as_str());
        if is_refused { Err(format!("'{}' is empty: {}", value.name, value.ty)) } else { Ok(value) }
    }

    pub fn float_input(&mut self, index: usize) -> Result<Value> {
        let value = self.input(index)?;
        if value.dtype().is_float() {
            Ok(value)
        } else {
            Err(format!("'{}' must be float, not {}", value.name, value.ty))
        }
    }

    /// An operand whose value is needed now. It may be computed, as long as that is from constants and shapes.
    pub fn constant_input(&mut self, index: usize) -> Result<Tensor> {
        let value = self.any_input(index)?;
        if value.ty.elements() > MOST_LISTED {
            return Err(format!("'{}' is {}, but may list at most {MOST_LISTED} numbers", value.name, value.ty));
        }
        self.scope.builder.fold(&value).ok_or_else(|| {
            let why = self.scope.builder.why_unfolded(&value);
            format!("'{}' must be a constant, but {why}; fix it when exporting", value.name)
        })
    }

    pub fn constant_ints(&mut self, index: usize) -> Result<Vec<i64>> {
        let constant = self.constant_input(index)?;
        if constant.dtype().is_float() {
            return Err(format!("input {index} must hold integers, unlike {}", constant.ty()));
        }
        Ok(constant.values().map(Scalar::as_i64).collect())
    }

    pub fn optional_ints(&mut self, index: usize) -> Result<Option<Vec<i64>>> {
        self.input_name(index).map(|_| self.constant_ints(index)).transpose()
    }

    pub fn constant_scalar(&mut self, index: usize) -> Result<Scalar> {
        match self.constant_input(index)? {
            constant if constant.ty().elements() == 1 => Ok(constant.get(0)),
            constant => Err(format!("input {index} must have one element, unlike {}", constant.ty())),
        }
    }

    /// A list that older opsets give as an attribute, and newer ones as an operand.
    pub fn ints_or_input(&mut self, name: &str, index: usize) -> Result<Option<Vec<i64>>> {
        self.optional_ints(index)?.map_or_else(|| self.ints(name), |ints| Ok(Some(ints)))
    }

    /// Whether anything reads this output.
    pub fn wants_output(&self, index: usize) -> bool {
        self.proto.output.get(index).is_some_and(|name| !name.is_empty() && self.scope.readers(name) > 0)
    }

    /// Defines an output after the first, which the operator's function returns. The old handle is spent.
    pub fn define_output(&mut self, index: usize, value: Value) -> Result<Value> {
        let Some(name) = self.proto.output.get(index).filter(|name| !name.is_empty()) else { return Ok(value) };
        self.scope.define(name, |builder| builder.name(value, name))?;
        self.scope.value(name)
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.attribute(name, AttributeKind::Ints)?.map(|attribute| attribute.ints.clone()))
    }

    /// A list that may be long, so it is not copied. It is empty if the attribute is absent.
    pub fn listed<T>(&self, name: &str, kind: AttributeKind, field: fn(&proto::Attribute) -> &[T]) -> Result<&'g [T]> {
        Ok(self.attribute(name, kind)?.map_or(&[], field))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.attribute(name, AttributeKind::Int)?.map_or(default, |attribute| attribute.i))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.attribute(name, AttributeKind::Float)?.map_or(default, |attribute| attribute.f))
    }

    pub fn string(&self, name: &str) -> Result<Option<String>> {
        let attribute = self.attribute(name, AttributeKind::String)?;
        Ok(attribute.map(|attribute| String::from_utf8_lossy(&attribute.s).into_owned()))
    }

    pub fn strings(&self, name: &str) -> Result<Vec<String>> {
        let listed = self.listed(name, AttributeKind::Strings, |it| &it.strings)?;
        Ok(listed.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
    }

    pub fn floats(&self, name: &str) -> Result<&'g [f32]> {
        self.listed(name, AttributeKind::Floats, |it| &it.floats)
    }

    /// An attribute that must be given, and be at least 1.
    pub fn count(&self, name: &str) -> Result<usize> {
        let count = tensors::extent(self.int(name, 0)?).filter(|&count| count > 0);
        count.ok_or_else(|| format!("attribute '{name}' is missing or out of range"))
    }

    /// Refuses these attributes unless they have their defaults, and these inputs if they are given.
    pub fn refuse(&self, attributes: &[(&str, i64)], inputs: &[usize]) -> Result<()> {
        for &(name, default) in attributes {
            if self.int(name, default)? != default {
                return Err(format!("attribute '{name}' is supported only as {default}"));
            }
        }
        let given = inputs.iter().find_map(|&index| Some((index, self.input_name(index)?)));
        given.map_or(Ok(()), |(index, name)| Err(format!("input {index}, '{name}', is not supported")))
    }

    pub fn tensor(&self, name: &str) -> Result<Option<Tensor>> {
        let attribute = self.attribute(name, AttributeKind::Tensor)?;
        attribute.and_then(|attribute| attribute.t.as_ref()).map(tensors::constant).transpose()
    }

    pub fn graph(&self, name: &str) -> Result<&'g proto::Graph> {
        let graph = self.attribute(name, AttributeKind::Graph)?.and_then(|attribute| attribute.g.as_ref());
        graph.ok_or_else(|| format!("attribute '{name}' is missing"))
    }

    /// A list of sizes, none of them below `least`.
    pub fn sizes(&self, name: &str, least: usize) -> Result<Option<Vec<usize>>> {
        let Some(attribute) = self.attribute(name, AttributeKind::Ints)? else { return Ok(None) };
        let sizes = attribute.ints.iter().map(|&size| tensors::extent(size).filter(|&size| size >= least));
        let sizes = sizes.collect::<Option<_>>();
        sizes.map(Some).ok_or_else(|| format!("attribute '{name}' is out of range: {:?}", attribute.ints))
    }

    /// An attribute that names one of `0..count`, from the end of `rank` axes if it is negative.
    pub fn axis(&self, name: &str, default: i64, rank: usize, count: usize) -> Result<usize> {
        let axis = self.int(name, default)?;
        let from_start = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
        from_start.filter(|&axis| axis < count).ok_or_else(|| format!("attribute '{name}' is {axis}, with {rank} axes"))
    }

    fn attribute(&self, name: &str, kind: AttributeKind) -> Result<Option<&'g proto::Attribute>> {
        match self.proto.attribute(name) {
            Some(attribute) if attribute.kind != kind as i32 => {
                Err(format!("attribute '{name}' must be of type {kind:?}"))
            }
            found => Ok(found),
        }
    }
}

/// Distinct axes of a tensor of this rank. A negative one counts from the end.
pub fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    if axes.len() > limits::RANK {
        return Err(format!("a tensor may have {} axes at most, not {}", limits::RANK, axes.len()));
    }
    let mut found = Vec::new();
    for &axis in axes {
        let axis = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
        let axis = axis.filter(|axis| *axis < rank && !found.contains(axis));
        found.push(axis.ok_or_else(|| format!("{axes:?} are not distinct axes of a tensor that has {rank}"))?);
    }
    Ok(found)
}

pub fn shape_of(sizes: &[i64]) -> Result<Vec<usize>> {
    let shape: Option<_> = sizes.iter().copied().map(tensors::extent).collect();
    shape.ok_or_else(|| format!("{sizes:?} are not sizes from 0 to {}", limits::ELEMENTS))
}
