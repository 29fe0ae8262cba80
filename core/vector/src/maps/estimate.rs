//! Chooses the loop to vectorise and the LMUL, by writing the code for each choice and estimating its cycles.

use super::loops::{self, Striping};
use crate::isa::{Lmul, Type};
use crate::{Core, Vectors};
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Expr, Unary};
use merlin_codegen::Decline;
use merlin_codegen::host::Tables;
use merlin_codegen::ir::{
    Address, Base, Builder, Compute, FunctionKind, Input, Llvm, Output, Spelling, Stmt, Var, Vector,
};
use merlin_codegen::nest::{LinearNest, Memory};
use std::collections::HashMap;

/// No result is ready sooner, and most instructions wait for the one before.
const LATENCY: f64 = 4.0;
/// The counter, addresses and `vl` of one trip.
const TRIP: f64 = 4.0;
/// Below this many cycles, the estimates say little.
const NEGLIGIBLE: f64 = 2000.0;
/// Rows this far apart compete for a few sets of the cache.
const CONFLICTING_STRIDE: i64 = 1024;

pub fn cheapest_striping(nest: &LinearNest, Vectors { vlen, core, zvfh, .. }: Vectors) -> Result<Striping, Decline> {
    let long = |axis: &usize| nest.extents[*axis] > 1;
    let along = (nest.rank..nest.extents.len()).rfind(long).filter(|_| nest.fold.is_some());
    let mut estimates = Vec::new();
    for axis in along.into_iter().chain((0..nest.rank).rev().filter(long)) {
        // The first has room for any element, and each shows whether the next has room for those in use.
        for shape in Lmul::ALL.map(|lmul| Type::new(DType::I8, lmul)) {
            let striping = Striping { axis, shape, lanes: shape.lanes(vlen), zvfh };
            let trial = Trial::of(nest, striping, core);
            estimates.push((trial.cycles + trial.spills(), striping));
            if trial.largest_group == 8 || striping.lanes >= nest.extents[axis] {
                break;
            }
        }
    }
    let cheapest = estimates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    if core == Core::Saturn && cheapest.is_some_and(|(cycles, _)| cycles > in_scalars(nest).max(NEGLIGIBLE)) {
        return Err(Decline::not_worth_it("Saturn looks up and divides more slowly than its scalar core"));
    }
    cheapest.map(|(_, striping)| striping).ok_or_else(|| match nest.extents.iter().all(|&extent| extent == 1) {
        true => Decline::not_worth_it("it computes a single element"),
        false => Decline::cannot("its one result comes from steps that each need the one before"),
    })
}

/// The cycles of scalar loops on a core that issues two instructions at once.
fn in_scalars(nest: &LinearNest) -> f64 {
    let cost = |expr: &Expr| match expr {
        Expr::Const(_) | Expr::Accumulator(_) => 0.0,
        Expr::Binary(Binary::Div | Binary::Rem, ..) | Expr::Unary(Unary::Sqrt, _) => 15.0,
        Expr::Unary(Unary::Exp | Unary::Tanh | Unary::Erf, _) => 15.0,
        Expr::Unary(Unary::Log | Unary::Sin | Unary::Cos, _) | Expr::Binary(Binary::Pow, ..) => 100.0,
        _ => 1.0,
    };
    let steps: f64 = nest.extents.iter().map(|&extent| extent as f64).product();
    steps * (2.0 + nest.body.nodes().map(|node| cost(&node.expr)).sum::<f64>())
}

/// What a walk over the code for one striping has found.
#[derive(Default)]
struct Trial {
    core: Core,
    vlen_blocks: usize,
    /// The share of the lanes that are in use.
    filled: f64,
    cycles: f64,
    largest_group: usize,
    /// How often each vector instruction runs.
    runs: Vec<f64>,
    lives: HashMap<usize, Life>,
}

/// A vector's registers, the instruction that writes it, and the last that reads it.
struct Life {
    registers: usize,
    first: usize,
    end: usize,
}

impl Trial {
    fn of(nest: &LinearNest, striping: Striping, core: Core) -> Self {
        let (mut code, anywhere) = (Builder::default(), Address::of(Base::Arena));
        let operands = nest.tensors().map(|name| (name, anywhere.clone())).collect();
        loops::emit(
            &mut code,
            nest,
            striping,
            &Memory { operands, tables: Tables::all_at(&anywhere), result: anywhere },
        );
        let extent = nest.extents[striping.axis];
        let filled = extent as f64 / extent.next_multiple_of(striping.lanes) as f64;
        let mut trial =
            Self { core, filled, vlen_blocks: striping.lanes / striping.shape.lanes(64), ..Self::default() };
        trial.walk(&code.finish("", FunctionKind::Layer, "").body, 1.0);
        trial
    }

    fn walk(&mut self, block: &[Stmt], runs: f64) {
        for statement in block {
            match statement {
                Stmt::For { start, end, body, .. } => {
                    let (runs, first) = (runs * (end.bounds().1 - start.bounds().0) as f64, self.runs.len());
                    self.cycles += runs * TRIP;
                    self.walk(body, runs);
                    // What the loop uses from outside is needed again on its next trip.
                    let from_outside = self.lives.values_mut().filter(|life| life.first < first && life.end >= first);
                    from_outside.for_each(|life| life.end = self.runs.len());
                }
                Stmt::If { then, .. } => self.walk(then, runs),
                Stmt::Intrinsic(output, intrinsic) => {
                    let result = output.iter().filter_map(|it| if let Output::Vector(x) = it { Some(x) } else { None });
                    let inputs = intrinsic.c.inputs.iter();
                    let sources = inputs.filter_map(|it| if let Input::Vector(x) = it { Some(x) } else { None });
                    if let Llvm::Call(call) = &intrinsic.llvm {
                        self.cycles += runs * self.cost(call, result.clone().chain(sources.clone()));
                    }
                    self.step(runs, result, sources.map(|x| x.var));
                }
                Stmt::VectorVariable { variable, initial } => self.step(runs, [variable], [*initial]),
                Stmt::AssignVector { variable, value } => self.step(runs, [], [variable.var, *value]),
                Stmt::Define(_, compute) if !matches!(compute, Compute::Const(_)) => self.cycles += runs,
                _ => {}
            }
        }
    }

    fn step<'a>(
        &mut self,
        runs: f64,
        results: impl IntoIterator<Item = &'a Vector>,
        uses: impl IntoIterator<Item = Var>,
    ) {
        let now = self.runs.len();
        for var in uses {
            self.lives.entry(var.0).and_modify(|life| life.end = now);
        }
        for result in results {
            self.largest_group = self.largest_group.max(registers(result));
            // Masks fit beside v0, in the group that it spoils.
            let registers = if result.ty.element == DType::I1 { 0 } else { registers(result) };
            self.lives.insert(result.var.0, Life { registers, first: now, end: now });
        }
        self.runs.push(runs);
    }

    /// A rough summary of the simulator's models.
    fn cost<'a>(&self, call: &Spelling, vectors: impl Iterator<Item = &'a Vector>) -> f64 {
        let (group, lanes) = vectors.fold((1, 1), |(group, lanes), x| (registers(x).max(group), x.ty.lanes.max(lanes)));
        let (group, lanes) = (group as f64, (lanes * self.vlen_blocks) as f64);
        let conflicts = call.inputs.windows(2).any(|pair| match pair {
            [Input::Address(_), Input::Index(stride)] => stride.bounds().0 % CONFLICTING_STRIDE == 0,
            _ => false,
        });
        let name = call.function.split('.').nth(2).unwrap_or_default();
        let divides = matches!(name, "vfdiv" | "vfsqrt" | "vdiv" | "vdivu" | "vrem" | "vremu");
        let cycles = match (self.core, name) {
            (Core::X60, "vlse" | "vsse") if conflicts || lanes >= 128.0 => 4.0 * lanes,
            (Core::X60, "vlse" | "vsse" | "vluxei") => lanes,
            (Core::X60, "vfredosum") => lanes * if group == 8.0 { 3.0 } else { 1.5 },
            (Core::X60, _) if divides => 32.0 * group,
            (_, name) if name.contains("red") && name != "vfredosum" => 6.0 * group + 9.0,
            (Core::X60, _) => 1.5 * group,
            (Core::Saturn, name) => {
                self.filled
                    * match name {
                        "vlse" => 1.5 * lanes,
                        "vsse" => 3.0 * lanes,
                        "vfredosum" => 5.0 * lanes,
                        "vluxei" => 15.0 * lanes,
                        _ if divides => 24.0 * lanes,
                        _ => 1.5 * group + 1.0,
                    }
            }
        };
        cycles.max(LATENCY)
    }

    /// The cycles that go to storing and loading what the registers cannot hold.
    fn spills(&self) -> f64 {
        let mut changes = vec![0; self.runs.len() + 1];
        for life in self.lives.values() {
            changes[life.first] += life.registers as i64;
            changes[life.end] -= life.registers as i64;
        }
        let mut excess = self.largest_group as i64 - 32;
        let spilt = |(runs, change): (&f64, i64)| {
            excess += change;
            runs * excess.clamp(0, self.largest_group as i64) as f64 * 4.0
        };
        self.runs.iter().zip(changes).map(spilt).sum()
    }
}

fn registers(x: &Vector) -> usize {
    if x.ty.element == DType::I1 { 1 } else { (x.ty.lanes * x.ty.element.size()).div_ceil(8) }
}
