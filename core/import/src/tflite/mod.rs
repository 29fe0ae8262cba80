//! Reads a TFLite model. Integer products, adds and pools follow its reference kernels; most else is an ONNX operator.

mod activations;
mod arithmetic;
mod call;
mod images;
mod moves;
mod pools;
mod products;
mod quantization;
mod schema;
mod table;

use crate::builder::{Builder, Result, Value};
use crate::onnx::{proto, signature};
use crate::{ImportError, Options, file};
use bytes::Bytes;
use call::{Call, Held};
use indexmap::IndexMap;
use merlin_buffer::{CommandBuffer, Tensor, TensorType};
use schema::{Model, Operator};
use std::collections::HashSet;
use std::path::Path;

/// The buffer's inputs and outputs are those of the main subgraph, with its names, shapes and types.
pub fn import(path: &Path, options: &Options) -> std::result::Result<CommandBuffer, ImportError> {
    let bytes = file::read(path, file::BINARY_LIMIT).map_err(|error| ImportError::new(path, error))?;
    translate(path, &bytes.into(), options)
}

/// As [`import`], for the bytes of a model that stands for the file at `path`. The buffer's weights share them.
pub fn translate(path: &Path, bytes: &Bytes, options: &Options) -> std::result::Result<CommandBuffer, ImportError> {
    let refusal = |cause: String| ImportError::new(path, cause);
    let mut model = Model::read(bytes).map_err(refusal)?;
    shorten_names(&mut model);
    check_supported(&model).map_err(refusal)?;
    let builder = Builder::new(model.tensors.iter().map(|tensor| tensor.name.clone())).folding_early();
    let mut graph = Graph { values: vec![None; model.tensors.len()], tensors: &model.tensors, builder };
    for (&input, ty) in model.inputs.iter().zip(input_types(&model, options).map_err(refusal)?) {
        graph.define(input, |builder, name| builder.input(name, ty)).map_err(refusal)?;
    }
    for operator in &model.operators {
        let place = || format!("operator '{}' ({})", label(&model.tensors, operator), table::name(operator));
        graph.add(operator).map_err(|cause| refusal(cause).at(place()))?;
    }
    let outputs =
        model.outputs.iter().map(|&output| graph.value(output)).collect::<Result<Vec<_>>>().map_err(refusal)?;
    match outputs.iter().find(|output| output.ty.elements() == 0) {
        Some(empty) => Err(refusal(format!("output '{}' is empty: {}", empty.name, empty.ty))),
        None => Ok(graph.builder.finish(&outputs)),
    }
}

struct Graph<'m> {
    builder: Builder,
    tensors: &'m [schema::Tensor],
    values: Vec<Option<Value>>,
}

impl Graph<'_> {
    /// A constant is declared when it is first read.
    fn value(&mut self, index: usize) -> Result<Value> {
        if let Some(value) = &self.values[index] {
            return Ok(value.clone());
        }
        let tensor @ schema::Tensor { name, data, .. } = &self.tensors[index];
        let ty = tensor.ty()?;
        let constant = Tensor::from_bytes(ty.clone(), data.clone()).ok_or_else(|| match data.len() {
            0 => format!("no earlier operator or input defines '{name}'"),
            size => format!("'{name}' is {ty}, but holds {size} bytes"),
        })?;
        Ok(self.values[index].insert(self.builder.constant(name, constant)).clone())
    }

    fn define(&mut self, index: usize, value: impl FnOnce(&mut Builder, &str) -> Result<Value>) -> Result<()> {
        let (tensor, is_defined) = (&self.tensors[index], self.values[index].is_some());
        if is_defined {
            return Err(format!("'{}' is defined twice", tensor.name));
        }
        let (dtype, value) = (tensor.dtype()?, value(&mut self.builder, &tensor.name)?);
        if dtype != value.dtype() {
            return Err(format!("'{}' is declared as {dtype}, but is computed as {}", tensor.name, value.ty));
        }
        self.values[index] = Some(value);
        Ok(())
    }

    fn add(&mut self, operator: &Operator) -> Result<()> {
        let (tensors, translate) = (self.tensors, table::translation(operator).expect("all were looked up"));
        self.builder.begin_layer(label(tensors, operator), &table::name(operator));
        let mut held = |index: usize| Ok(Held { value: self.value(index)?, tensor: &tensors[index] });
        let inputs = operator.inputs.iter().map(|index| index.map(&mut held).transpose()).collect::<Result<_>>()?;
        let output = &tensors[*operator.outputs.first().ok_or("it has no output")?];
        let (options, results) = (operator.options, operator.outputs.len());
        let mut call = Call { builder: &mut self.builder, inputs, output, options, results, further: Vec::new() };
        let values = [vec![translate(&mut call)?], call.further].concat();
        if values.len() != results {
            return Err(format!("it has {results} outputs, but gives {}", values.len()));
        }
        let mut outputs = operator.outputs.iter().zip(values).rev();
        outputs.try_for_each(|(&index, value)| self.define(index, |builder, name| builder.name(value, name)))
    }
}

/// The converter names a tensor after all that it fused, with semicolons between. Names need not be distinct, either.
fn shorten_names(model: &mut Model) {
    let ends: HashSet<usize> = model.inputs.iter().chain(&model.outputs).copied().collect();
    let (mut order, mut taken) = (Vec::from_iter(0..model.tensors.len()), HashSet::new());
    order.sort_by_key(|index| !ends.contains(index));
    for index in order {
        let name = &mut model.tensors[index].name;
        name.truncate(name.find(';').filter(|_| !ends.contains(&index)).unwrap_or(name.len()));
        while name.is_empty() || !taken.insert(name.clone()) {
            *name += &format!("#{index}");
        }
    }
}

fn label<'m>(tensors: &'m [schema::Tensor], operator: &Operator) -> &'m str {
    operator.outputs.first().map_or("", |&output| &tensors[output].name)
}

/// Lists every kind of unsupported operator at once.
fn check_supported(model: &Model) -> Result<()> {
    let mut first = IndexMap::new();
    for operator in model.operators.iter().filter(|operator| table::translation(operator).is_none()) {
        first.entry(table::name(operator)).or_insert(label(&model.tensors, operator));
    }
    let list = Vec::from_iter(first.iter().map(|(name, at)| format!("{name} (at '{at}')"))).join(", ");
    let next_step = "convert the model without them, with recurrent layers unrolled, or export it as ONNX";
    if first.is_empty() { Ok(()) } else { Err(format!("unsupported operators: {list}; {next_step}")) }
}

/// Open sizes are fixed as an ONNX model's are. If the user says nothing, they keep the values in the file.
fn input_types(model: &Model, options: &Options) -> Result<Vec<TensorType>> {
    let is_told = options.input_shapes.len() + options.dimensions.len() > 0;
    let declare = |&index: &usize| {
        let (tensor, ty) = (&model.tensors[index], model.tensors[index].ty()?);
        let extent = |(axis, &extent): (usize, &usize)| {
            let is_open = is_told && tensor.signature.get(axis) == Some(&-1);
            proto::Dimension { dim_value: (!is_open).then_some(extent as i64), ..Default::default() }
        };
        let mut input = proto::ValueInfo::new(&tensor.name, Some(ty.dtype));
        let declared = input.ty.get_or_insert_default().tensor_type.get_or_insert_default();
        declared.shape = Some(proto::Shape { dim: ty.shape.iter().enumerate().map(extent).collect() });
        Ok(input)
    };
    let inputs = model.inputs.iter().map(declare).collect::<Result<Vec<_>>>()?;
    signature::input_types(&Vec::from_iter(&inputs), options)
}
