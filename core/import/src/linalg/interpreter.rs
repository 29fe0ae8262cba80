//! Walks a function op by op, and keeps what each of its values stands for.

use super::constants::{self, Constant};
use super::memory::{Memory, Storage};
use super::module::{self, Module, result_names};
use super::nest::Nest;
use super::{operations, types};
use crate::builder::{Builder, Result, Value};
use crate::{ImportError, Options, shape_advice};
use merlin_buffer::generic::NodeId;
use merlin_buffer::{CommandBuffer, DType, Op, Scalar, Tensor, TensorType};
use merlin_mlir::{Argument, Attribute, MAX_NESTING, Operation};
use std::collections::HashMap;

/// How many ops a program may have once its calls are inlined.
const MAX_OPS: usize = 1 << 18;
/// A larger tensor of one repeated value is computed, so that a short file cannot ask for much memory.
const MAX_STORED_SPLAT: usize = 1 << 12;

/// What an SSA value stands for.
#[derive(Clone)]
pub enum Item {
    /// A scalar that is known now, as every size must be.
    Known(DType, Scalar),
    /// A tensor or, with no axes, a scalar that is known only at run time.
    Tensor(Value),
    Memory(Memory),
}

impl Item {
    pub fn index(value: i64) -> Self {
        Self::Known(DType::I64, Scalar::Int(value))
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Known(..) => &[],
            Self::Tensor(value) => value.shape(),
            Self::Memory(memory) => &memory.shape,
        }
    }

    pub fn integer(&self) -> Result<i64> {
        match self {
            Self::Known(_, value) => Ok(value.as_i64()),
            _ => Err("a size depends on the values of an input; sizes may depend only on the shapes of inputs".into()),
        }
    }

    pub fn size(&self) -> Result<usize> {
        let size = self.integer()?;
        size.try_into().map_err(|_| format!("a size is {size}; check the shapes of the inputs"))
    }
}

pub struct Interpreter<'a> {
    pub module: &'a Module<'a>,
    pub builder: Builder,
    pub storage: Vec<Storage>,
    /// The globals that have been used, by the line that defines them.
    pub globals: HashMap<usize, Item>,
    /// The values of the function that is running.
    frame: HashMap<String, Item>,
    /// The tensors whose elements all have one known value.
    uniform: HashMap<String, Scalar>,
    ops_run: usize,
}

impl<'a> Interpreter<'a> {
    pub fn run(
        module: &'a Module<'a>,
        entry: &Operation,
        options: &Options,
    ) -> std::result::Result<CommandBuffer, ImportError> {
        let source = module.source;
        let at_entry = |cause| source.error(entry.location.as_deref(), cause);
        let block = module::block(entry).map_err(at_entry)?;
        let name = |(index, argument): (usize, &Argument)| match source.find(argument.location.as_deref()) {
            Some((_, name)) if name.starts_with(char::is_alphabetic) => name.to_owned(),
            _ => format!("arg{index}"),
        };
        let mut names: Vec<String> = Vec::new();
        for name in block.arguments.iter().enumerate().map(name) {
            names.push(unused(name, &names));
        }
        let returned = block.operations.last().map_or(0, |last| last.operands.len());
        let mut output_names = Vec::new();
        for index in 0..if returned == 0 { names.len() } else { returned } {
            let name = if returned == 0 { format!("{}_out", names[index]) } else { format!("result{index}") };
            output_names.push(unused(name, &names));
        }

        let builder = Builder::new(names.iter().chain(&output_names).cloned());
        let (globals, frame, uniform) = Default::default();
        let mut this = Self { module, builder, storage: Vec::new(), globals, frame, uniform, ops_run: 0 };
        let mut unnamed = options.input_shapes.iter().filter(|(name, _)| name.is_none());
        let mut arguments = Vec::new();
        for (argument, name) in block.arguments.iter().zip(&names) {
            let named = options.input_shapes.iter().find(|(given, _)| given.as_ref() == Some(name));
            let shape = named.or_else(|| unnamed.next()).map(|(_, shape)| shape.as_slice());
            let input = this.input(argument, name, shape);
            arguments.push(input.map_err(|cause| source.error(argument.location.as_deref(), cause))?);
        }
        let results = this.call(entry, arguments.clone(), 0)?;
        let is_result = |(item, _): &(Item, String)| returned > 0 || this.is_written(item);
        let candidates = if returned == 0 { arguments } else { results };
        let outputs: Vec<_> = candidates.into_iter().zip(output_names).filter(is_result).collect();
        this.finish(outputs).map_err(at_entry)
    }

    fn input(&mut self, argument: &Argument, name: &str, given: Option<&[usize]>) -> Result<Item> {
        let declared = types::extents(&argument.ty);
        let ty = match given.filter(|_| declared.contains(&None)) {
            Some(given) => {
                // A file of several samples has one more axis in front.
                let shape = if given.len() == declared.len() + 1 { &given[1..] } else { given };
                let misfit =
                    |_| format!("the shape {shape:?} does not fit {}; {}", argument.ty, shape_advice(declared, given));
                types::check_shape(&argument.ty, shape).map_err(misfit)?;
                TensorType::new(shape, types::dtype(&argument.ty)?)
            }
            None => types::fixed(&argument.ty, [])?,
        };
        let value = self.builder.input(name, ty)?;
        Ok(if types::is_memref(&argument.ty) { self.allocate(value) } else { Item::Tensor(value) })
    }

    fn finish(mut self, outputs: Vec<(Item, String)>) -> Result<CommandBuffer> {
        if outputs.is_empty() {
            return Err("the function returns nothing and writes to none of its arguments".into());
        }
        let values = outputs.iter().map(|(item, _)| self.tensor(item)).collect::<Result<Vec<_>>>()?;
        let mut named = Vec::new();
        for (value, (_, name)) in values.iter().zip(&outputs) {
            let is_shared = values.iter().filter(|other| other.name == value.name).count() > 1;
            let own = if is_shared || self.builder.constant_value(value).is_some() {
                self.builder.push(Op::View { src: value.name.clone() }, value.ty.clone())?
            } else {
                value.clone()
            };
            named.push(self.builder.name(own, name)?);
        }
        Ok(self.builder.finish(&named))
    }

    fn call(
        &mut self,
        function: &Operation,
        arguments: Vec<Item>,
        depth: usize,
    ) -> std::result::Result<Vec<Item>, ImportError> {
        let source = self.module.source;
        let block = module::block(function).map_err(|cause| source.error(function.location.as_deref(), cause))?;
        let frame = block.arguments.iter().map(|argument| argument.name.clone()).zip(arguments).collect();
        let caller = std::mem::replace(&mut self.frame, frame);
        let mut results = Vec::new();
        for op in &block.operations {
            let fault = |cause: String| source.error(op.location.as_deref(), cause);
            let operands = op.operands.iter().map(|name| self.item(name).cloned()).collect::<Result<Vec<_>>>();
            let operands = operands.map_err(fault)?;
            self.ops_run += 1;
            results = match op.name.as_str() {
                _ if self.ops_run > MAX_OPS => Err(format!("the program is over the limit of {MAX_OPS} ops")),
                "func.return" => Ok(operands),
                "func.call" if depth == MAX_NESTING => Err(format!("calls nest deeper than the limit of {depth}")),
                "func.call" => Ok(self.call(self.module.symbol(op, "callee").map_err(fault)?, operands, depth + 1)?),
                _ => self.execute(op, &operands),
            }
            .map_err(fault)?;
            self.frame.extend(result_names(op).zip(results.iter().cloned()));
        }
        self.frame = caller;
        Ok(results)
    }

    fn execute(&mut self, op: &Operation, operands: &[Item]) -> Result<Vec<Item>> {
        let short = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
        // These make no command, and leave the layer before them free to name its result.
        if !matches!((op.name.as_str(), operands), ("memref.dealloc", _) | ("cf.assert", [Item::Known(..)])) {
            let place = self.module.source.find(op.location.as_deref());
            let layer = place.map_or(short(&op.name), |(line, name)| format!("{}@{line}", short(name)));
            self.builder.begin_layer(&layer, place.map_or(&op.name, |(_, name)| name));
        }
        op.result_types.iter().try_for_each(|ty| types::dtype(ty).map(drop))?;
        let results = operations::find(&op.name).unwrap_or(|this, op, x| this.elementwise(op, x))(self, op, operands)?;
        op.result_types.iter().zip(&results).try_for_each(|(ty, item)| types::check_shape(ty, item.shape()))?;
        Ok(results)
    }

    pub fn item(&self, name: &str) -> Result<&Item> {
        self.frame.get(name).ok_or_else(|| "an operand is defined outside the function".into())
    }

    /// The present contents of a value, as a tensor.
    pub fn tensor(&mut self, item: &Item) -> Result<Value> {
        match item {
            Item::Known(dtype, value) => self.filled(TensorType::new([], *dtype), *value),
            Item::Tensor(value) => Ok(value.clone()),
            Item::Memory(memory) => self.load(memory),
        }
    }

    /// One element of a value. A scalar ignores the coordinates.
    pub fn element(&mut self, nest: &mut Nest, item: &Item, at: &[NodeId]) -> Result<NodeId> {
        if let Item::Known(dtype, value) = *item {
            return Ok(nest.constant(dtype, value));
        }
        let value = self.tensor(item)?;
        let at = &at[..value.rank()];
        Ok(match self.known_element(nest, &value, at) {
            Some(known) => nest.constant(value.dtype(), known),
            None => nest.read(&value, at, None),
        })
    }

    fn known_element(&self, nest: &Nest, value: &Value, at: &[NodeId]) -> Option<Scalar> {
        let flat = at.iter().zip(value.shape()).try_fold(0, |flat, (&x, &extent)| {
            let coordinate = if extent == 1 { 0 } else { usize::try_from(nest.known(x)?.as_i64()).ok()? };
            (coordinate < extent).then_some(flat * extent + coordinate)
        })?;
        self.uniform(value).or_else(|| Some(self.builder.constant_value(value)?.get(flat)))
    }

    pub fn uniform(&self, value: &Value) -> Option<Scalar> {
        self.uniform.get(&value.name).copied()
    }

    /// The tensor of this shape whose elements `element` gives from their coordinates.
    pub fn generate(
        &mut self,
        shape: &[usize],
        element: impl FnOnce(&mut Self, &mut Nest, &[NodeId]) -> Result<NodeId>,
    ) -> Result<Value> {
        let (mut nest, at) = Nest::new(shape);
        let element = element(self, &mut nest, &at)?;
        self.check_map(&mut nest, shape)?;
        self.push_map(&nest, element, shape)
    }

    /// Turns what a nest with no reduction requires into checks of the program.
    pub fn check_map(&mut self, nest: &mut Nest, shape: &[usize]) -> Result<()> {
        nest.take_requirements().into_iter().try_for_each(|(value, rule)| {
            let values = self.push_map(nest, value, shape)?;
            self.builder.require(&values, rule)
        })
    }

    pub fn push_map(&mut self, nest: &Nest, element: NodeId, shape: &[usize]) -> Result<Value> {
        let value = self.builder.push(Op::Generic(nest.map(element)), TensorType::new(shape, nest.dtype(element)))?;
        self.uniform.extend(nest.known(element).map(|known| (value.name.clone(), known)));
        Ok(value)
    }

    pub fn filled(&mut self, ty: TensorType, value: Scalar) -> Result<Value> {
        self.generate(&ty.shape, |_, nest, _| Ok(nest.constant(ty.dtype, value)))
    }

    pub fn constant(&mut self, attribute: &Attribute) -> Result<Item> {
        Ok(Item::Tensor(match constants::read(attribute, &self.module.source.resources)? {
            Constant::Scalar(dtype, value) => return Ok(Item::Known(dtype, value)),
            Constant::Splat(ty, value) if !(1..=MAX_STORED_SPLAT).contains(&ty.elements()) => self.filled(ty, value)?,
            Constant::Splat(ty, value) => {
                let stored = self.builder.unnamed_constant(Tensor::from_fn(ty, |_| value));
                self.uniform.insert(stored.name.clone(), value);
                stored
            }
            Constant::Dense(tensor) => self.builder.unnamed_constant(tensor),
        }))
    }
}

fn unused(mut name: String, taken: &[String]) -> String {
    while taken.contains(&name) {
        name.push('_');
    }
    name
}
