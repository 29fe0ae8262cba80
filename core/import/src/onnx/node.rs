//! One node as its operator's function sees it: checked operands and attributes.

use super::proto::{self, AttributeKind};
use super::scope::Scope;
use super::tensors;
use crate::builder::{Builder, Result, Value};
use merlin_buffer::Tensor;

pub struct Node<'s, 'g> {
    pub scope: &'s mut Scope<'g>,
    pub proto: &'g proto::Node,
}

impl<'g> Node<'_, 'g> {
    pub fn builder(&mut self) -> &mut Builder {
        &mut self.scope.builder
    }

    /// An operand that is left out has no name, or an empty one.
    pub fn input_name(&self, index: usize) -> Option<&'g str> {
        self.proto.input.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn output_name(&self) -> &'g str {
        self.proto.output.first().map_or("", String::as_str)
    }

    pub fn optional_input(&mut self, index: usize) -> Result<Option<Value>> {
        self.input_name(index).map(|name| self.scope.value(name)).transpose()
    }

    pub fn input(&mut self, index: usize) -> Result<Value> {
        let value = self.optional_input(index)?.ok_or_else(|| format!("input {index} is missing"))?;
        if value.ty.elements() == 0 { Err(format!("'{}' is empty: {}", value.name, value.ty)) } else { Ok(value) }
    }

    pub fn float_input(&mut self, index: usize) -> Result<Value> {
        let value = self.input(index)?;
        if value.dtype().is_float() {
            Ok(value)
        } else {
            Err(format!("'{}' must be float, not {}", value.name, value.ty))
        }
    }

    pub fn constant_input(&mut self, index: usize) -> Result<Tensor> {
        let value = self.optional_input(index)?.ok_or_else(|| format!("input {index} is missing"))?;
        let constant = self.scope.builder.constant_value(&value).cloned();
        constant.ok_or_else(|| format!("'{}' must be a constant; simplify the model with onnxsim", value.name))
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

    pub fn tensor(&self, name: &str) -> Result<Option<Tensor>> {
        let attribute = self.attribute(name, AttributeKind::Tensor)?;
        attribute.and_then(|attribute| attribute.t.as_ref()).map(tensors::constant).transpose()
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
        match self.proto.attribute.iter().find(|attribute| attribute.name == name) {
            Some(attribute) if attribute.kind != kind as i32 => {
                Err(format!("attribute '{name}' must be of type {kind:?}"))
            }
            found => Ok(found),
        }
    }
}
