//! Hands each command to the part that restates its kind, and writes what those make of it.

use crate::algebra::{Algebra, Operand, Source};
use crate::meaning::{Meaning, Table};
use crate::recipe::{Access, MOST_READS, Read, Recipe, Work, registers_for};
use merlin_buffer::generic::{Affine, Body, Generic, NodeId};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, reference};
use std::collections::{HashMap, HashSet};

/// Why a command stays on the CPU. Nothing has been written for it.
pub type Outcome<T = ()> = Result<T, String>;

pub struct Emitter<'r, 'h> {
    pub rewriter: &'r mut Rewriter<'h>,
    /// The tensors that the program's own commands write.
    computed: HashSet<String>,
    /// For a tensor of a type that Atlas cannot hold, the bf16 one that it was made from.
    twins: HashMap<String, String>,
    /// The tensors that hold no negative number.
    positives: HashSet<String>,
    /// A tensor with all its axes as one. A constant is in bf16, times the factor with these bits.
    flats: HashMap<(String, u64), String>,
    tables: HashMap<Table, String>,
}

/// Whether Atlas reads and writes tensors of this type.
pub fn is_held(dtype: DType) -> bool {
    matches!(dtype, DType::F8E4M3 | DType::Bf16 | DType::F32)
}

impl<'r, 'h> Emitter<'r, 'h> {
    pub fn new(rewriter: &'r mut Rewriter<'h>) -> Self {
        let computed = rewriter.pending().iter().flat_map(Command::results).map(String::from).collect();
        let (twins, positives, flats, tables) = Default::default();
        Self { rewriter, computed, twins, positives, flats, tables }
    }

    /// Restates the command if it can, and else says why not.
    pub fn take(&mut self, command: Command) {
        let outcome = match &command.op {
            Op::Contract(_) | Op::Convolve(_) => self.product(&command),
            Op::Generic(op) if op.reduce.is_empty() => self.map(&command, &op.body),
            Op::Generic(op) if op.is_product(&self.ty(&command.dst).shape) => self.product_nest(&command, op),
            Op::Generic(op) => self.reduction(&command, op),
            Op::Pool(op) => self.pool(&command, op),
            // The caller's buffers share no memory, so this one is a copy.
            Op::View { src } if self.rewriter.is_result(&command.dst) && !self.computed.contains(src) => {
                let (ty, at) = (self.ty(src), Affine::identity(self.ty(src).shape.len()));
                let copy = self.mapped(&command, &ty.shape, |body| body.read(ty.dtype, src, at));
                return self.keep(command.beside(Op::View { src: copy }, &command.dst));
            }
            Op::View { .. } | Op::Update(_) | Op::Scan(_) | Op::Scaled(_) => return self.keep(command),
        };
        if let Err(reason) = outcome {
            self.label(command, &Work::Declined(reason));
        }
    }

    pub fn keep(&mut self, command: Command) {
        if let Op::View { src } = &command.op
            && let Some(twin) = self.twins.get(src).cloned()
        {
            let view = self.view(&command, &twin, &self.ty(&command.dst).shape);
            self.twins.insert(command.dst.clone(), view);
        }
        self.rewriter.emit(command);
    }

    pub fn ty(&self, name: &str) -> TensorType {
        self.rewriter.ty(name).clone()
    }

    /// The tensor to read for this one's values.
    pub fn held<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        self.twins.get(name).map(String::as_str).or(is_held(self.ty(name).dtype).then_some(name))
    }

    /// A command of the same layer that writes a fresh tensor. It has yet to be emitted.
    pub fn beside(&mut self, command: &Command, op: Op, ty: TensorType) -> Command {
        let dst = self.rewriter.declare(command.name(), "atlas", Declaration::new(ty, Role::Intermediate));
        command.beside(op, dst)
    }

    /// Takes a further op of the command's layer, or computes it now if it reads only constants.
    pub fn helper(&mut self, command: &Command, op: Op, ty: TensorType) -> String {
        let helper = self.beside(command, op, ty);
        let name = helper.dst.clone();
        if let Some(helper) = self.unless_constant(helper) {
            self.take(helper);
        }
        name
    }

    /// As [`Self::helper`], for a map.
    pub fn mapped(&mut self, command: &Command, shape: &[usize], element: impl FnOnce(&mut Body) -> NodeId) -> String {
        let mut body = Body::default();
        let value = element(&mut body);
        let ty = TensorType::new(shape, body.dtype(value));
        self.helper(command, Op::Generic(Generic::map(body.yielding(value))), ty)
    }

    /// Takes a map that gives the command's own result.
    pub fn finish_with(&mut self, command: &Command, element: impl FnOnce(&mut Body) -> NodeId) {
        let mut body = Body::default();
        let value = element(&mut body);
        let value = body.cast(self.ty(&command.dst).dtype, value);
        self.take(command.beside(Op::Generic(Generic::map(body.yielding(value))), &command.dst));
    }

    pub fn view(&mut self, command: &Command, name: &str, shape: &[usize]) -> String {
        let ty = self.ty(name);
        if ty.shape == shape {
            return name.into();
        }
        self.helper(command, Op::View { src: name.into() }, TensorType::new(shape, ty.dtype))
    }

    fn unless_constant(&mut self, command: Command) -> Option<Command> {
        let rewriter = &*self.rewriter;
        if command.op.operands().iter().any(|name| rewriter.constant(name).is_none()) {
            return Some(command);
        }
        let value = reference::evaluate(&command, rewriter.ty(&command.dst), &|name| {
            rewriter.constant(name).expect("each operand is a constant")
        });
        self.rewriter.fix(&command.dst, value);
        None
    }

    /// Has the recipe write the command's result. `build` gets the type to [yield](Algebra::yielding).
    pub fn write(&mut self, command: &Command, build: impl FnOnce(&Self, DType) -> Outcome<Algebra>) -> Outcome {
        let ty = self.ty(&command.dst);
        let dtype = if is_held(ty.dtype) { ty.dtype } else { DType::Bf16 };
        let is_positive = |operand: &Operand| {
            let is_padded = matches!(operand.access, Access::Window { .. } | Access::Strided { ragged: Some(_), .. });
            !is_padded && matches!(&operand.source, Source::Tensor(name) if self.positives.contains(name))
        };
        let (Algebra { operands, steps, .. }, is_positive) = build(self, dtype)?.without_needless_floors(is_positive);
        if operands.len() > MOST_READS || registers_for(&steps).is_none() {
            return Err("it needs more registers than Atlas has".into());
        }
        let recipe = Recipe { reads: operands.into_iter().map(|operand| self.read(command, operand)).collect(), steps };
        let dtypes = recipe.reads.iter().map(|read| self.ty(&read.tensor).dtype).collect();
        let tables = recipe.steps.iter().map(|&step| Table::of(step).map(|table| self.table(table))).collect();
        let op = Op::Generic(Generic::map(
            Meaning { recipe: &recipe, dtypes, tables, body: Body::default() }.yielding(dtype),
        ));

        let own = match dtype == ty.dtype {
            true => command.beside(op, &command.dst),
            false => self.beside(command, op, TensorType::new(&ty.shape[..], dtype)),
        };
        let written = own.dst.clone();
        self.positives.extend(is_positive.then(|| written.clone()));
        self.rewriter.note_inexact(&written);
        self.label(own, &Work::Recipe(recipe));
        if written != command.dst {
            let mut body = Body::default();
            let value = body.read(dtype, &written, Affine::identity(ty.shape.len()));
            let value = body.cast(ty.dtype, value);
            let conversion = command.beside(Op::Generic(Generic::map(body.yielding(value))), &command.dst);
            self.label(conversion, &Work::Declined(format!("Atlas has no {}", ty.dtype)));
            self.twins.insert(command.dst.clone(), written);
        }
        Ok(())
    }

    /// As [`Self::write`], into a fresh tensor, for a recipe that is known to fit.
    pub fn written(&mut self, command: &Command, ty: TensorType, algebra: Algebra) -> String {
        let helper = self.beside(command, command.op.clone(), ty);
        self.write(&helper, |_, _| Ok(algebra)).expect("the recipe is small");
        helper.dst
    }

    /// As [`Self::written`], in bf16.
    pub fn written_wide(&mut self, command: &Command, shape: &[usize], algebra: Algebra) -> String {
        self.written(command, TensorType::new(shape, DType::Bf16), algebra)
    }

    fn label(&mut self, command: Command, work: &Work) {
        let mut operands = command.op.operands();
        operands.retain(|name| self.rewriter.constant(name).is_none());
        operands.sort_unstable();
        operands.dedup();
        self.rewriter.name(work.composite(operands.into_iter().map(String::from).collect(), &command.dst));
        self.rewriter.emit(command);
    }

    fn read(&mut self, command: &Command, Operand { source, is_fp8, access }: Operand) -> Read {
        let tensor = match source {
            Source::Tensor(name) if matches!(access, Access::Window { .. }) => name,
            Source::Tensor(name) => self.flat(command, name, None),
            Source::Scaled(name, factor) => self.flat(command, name, Some(factor)),
            Source::Computed(body, shape) => {
                let ty = TensorType::new(shape, body.dtype(body.yields[0]));
                let helper = self.beside(command, Op::Generic(Generic::map(body)), ty);
                let name = helper.dst.clone();
                if let Some(helper) = self.unless_constant(helper) {
                    self.label(helper, &Work::Declined(crate::maps::PICKS.into()));
                }
                self.flat(command, name, None)
            }
        };
        Read { tensor, is_fp8, access }
    }

    fn flat(&mut self, command: &Command, name: String, factor: Option<f64>) -> String {
        let key = (name, factor.map_or(0, |it| !it.to_bits()));
        if let Some(flat) = self.flats.get(&key) {
            return flat.clone();
        }
        let shape = [self.ty(&key.0).elements()];
        let flat = match self.rewriter.constant(&key.0).zip(factor) {
            Some((values, factor)) => {
                let scaled = |at| Scalar::Float(values.get(at).as_f64() * factor);
                let scaled = Tensor::from_fn(TensorType::new(shape, DType::Bf16), scaled);
                self.rewriter.declare(&key.0, "bf16", Declaration::constant(scaled))
            }
            None => self.view(command, &key.0, &shape),
        };
        self.flats.insert(key, flat.clone());
        flat
    }

    fn table(&mut self, table: Table) -> String {
        let declare = || self.rewriter.declare("atlas", "table", Declaration::constant(table.values()));
        self.tables.entry(table).or_insert_with(declare).clone()
    }
}
