//! Maps over bytes: adds, rescales, concatenations, pads, slices, repeats and transposes.
//!
//! A map is cut into [`parts`] that read each operand in one way. A part that does more than copy is evaluated in all
//! its [`cases`], which give a [`Recipe`]. Its memory is cut into a [`Grid`] of units, and each step of the recipe is one
//! [`sweep`] over them.

mod cases;
mod grid;
mod parts;
mod sweep;

use crate::readout::NO_SCALING;
use crate::{Accelerator, Claims};
use cases::Seeds;
use grid::{Grid, Space, Stream};
use merlin_buffer::generic::{Body, Expr, Node};
use merlin_buffer::{DType, TensorType, Verified};
use merlin_codegen::ir::Address;
use merlin_codegen::{Claim, Decline, LayerBuilder, Layout, Offer};
use merlin_gemmini_hardware::Hardware;
use merlin_gemmini_lowering::recipe::Recipe;
use parts::Part;
use std::collections::HashMap;
use sweep::Sweeps;

pub const NO_INSTRUCTION: &str = "Gemmini has no instruction for this arithmetic";

pub fn claim<'a>(offer: Offer<'_, 'a>, body: &Body, accelerator: &'a Accelerator) -> Result<Claim<'a>, Decline> {
    let (Offer { program, command, .. }, Accelerator { hardware, claims, .. }) = (offer, accelerator);
    let (ty, names) = (program.type_of(&command.dst), command.op.operands());
    let is_alike = |name: &&str| program.constant(name).is_some() || program.type_of(name).dtype == ty.dtype;
    let parts = names.iter().all(is_alike).then(|| parts::of(program, body, &ty.shape)).flatten();
    let jobs = parts.and_then(|parts| parts.iter().map(|part| Job::of(program, part, ty.dtype, &names)).collect());
    let jobs: Vec<Job> = jobs.ok_or_else(|| Decline::cannot(NO_INSTRUCTION))?;
    let only_moves = jobs.iter().all(|job| job.recipe == Recipe::copy());
    let (is_claimed, family) =
        if only_moves { (claims.movement, "movement") } else { (claims.elementwise_map, "elementwise_map") };
    Claims::require(is_claimed, family)?;
    if !hardware.features.scaled_reads {
        return Err(Decline::cannot(NO_SCALING));
    }

    // Each operand is read either where it lay before any slices and transposes, or else as it is.
    let plans = [true, false].map(|is_earlier| {
        let find = |name| if is_earlier { Layout::before_moves(program, name) } else { Layout::dense(program, name) };
        let layouts: Layouts = names.iter().map(|&name| (name, find(name))).collect();
        let sweeps = jobs.iter().map(|job| job.sweeps(&layouts, hardware)).collect::<Option<Vec<_>>>()?;
        Some((sweeps.iter().flatten().map(Sweeps::cost).sum::<u64>(), layouts, sweeps))
    });
    let on_cpu: u64 = jobs.iter().map(|job| job.cost_on_cpu(accelerator.cpu_cycles)).sum();
    let mut plans = plans.into_iter().flatten().peekable();
    plans
        .peek()
        .ok_or_else(|| Decline::cannot("its elements are not adjacent, or the local memories are too small"))?;
    let (_, layouts, sweeps) = plans
        .find(|plan| plan.0 < on_cpu)
        .ok_or_else(|| Decline::not_worth_it("it is too small or too scattered to repay starting the accelerator"))?;

    let sources: Vec<_> = names.iter().map(|name| (*name, layouts[name].clone())).collect();
    let claim = Claim::new(move |layer| {
        let result = layer.result();
        for (job, sweeps) in jobs.iter().zip(&sweeps) {
            let operands = job.operands(layer, &layouts, hardware);
            sweeps.iter().for_each(|sweeps| sweeps.emit(layer, &result, &operands, &job.seeds.rows));
        }
    });
    Ok(sources.iter().fold(claim, |claim, (name, layout)| claim.reading(name, layout)))
}

type Layouts<'a> = HashMap<&'a str, Layout<'a>>;

/// What the accelerator does for one part.
struct Job<'a> {
    part: Part,
    dtype: DType,
    /// The recipe's operands: each tensor, and the node that reads it.
    reads: Vec<(&'a str, Node)>,
    /// The one element of a part that reads nothing.
    fill: Option<Vec<u8>>,
    recipe: Recipe,
    seeds: Seeds,
}

impl<'a> Job<'a> {
    fn of(program: &Verified, part: &Part, dtype: DType, names: &[&'a str]) -> Option<Self> {
        let nodes = &part.body.nodes;
        let read = |node: &Node| match &node.expr {
            Expr::Read { tensor, .. } if nodes.len() == 1 || program.constant(tensor).is_none() => {
                Some((*names.iter().find(|name| *name == tensor)?, node.clone()))
            }
            _ => None,
        };
        let reads: Vec<_> = nodes.iter().filter_map(read).collect();
        let (recipe, seeds) = (Recipe::copy(), Seeds::uniform(part.shape.len()));
        let copy = Self { part: part.clone(), dtype, reads, fill: None, recipe, seeds };
        match copy.reads.len() {
            0 => {
                let (axes, value) = parts::fixed_values(program, &part.body, &part.shape)?;
                axes.is_empty().then(|| Self { fill: Some(value.bytes().to_vec()), ..copy })
            }
            1 if nodes.len() == 1 => Some(copy),
            1 | 2 if dtype == DType::I8 => {
                let reads: Vec<_> = copy.reads.iter().map(|read| &read.1).collect();
                let (recipe, seeds) = cases::recipe(program, part, &reads)?;
                Some(Self { recipe, seeds, ..copy })
            }
            _ => None,
        }
    }

    fn cost_on_cpu(&self, cycles: [f64; 3]) -> u64 {
        let inputs = if self.part.body.nodes.len() == 1 { 0 } else { self.reads.len() };
        let elements = TensorType::new(&self.part.shape[..], self.dtype).elements();
        (cycles[if self.seeds.rows.len() > 1 { 2 } else { inputs }] * elements as f64) as u64
    }

    /// `None` if loads cannot reach the operands, or they do not fit.
    fn sweeps(&self, layouts: &Layouts, hardware: &Hardware) -> Option<Vec<Sweeps>> {
        let (shape, size) = (&self.part.shape, self.dtype.size());
        // An element's bytes are one more axis.
        let in_bytes = |offset: usize, strides: &[usize], last: usize| Stream {
            offset: offset * size,
            strides: strides.iter().map(|stride| stride * size).chain([last]).collect(),
        };
        let mut streams = vec![in_bytes(self.part.offset, &self.part.strides, 1), in_bytes(0, &self.seeds.strides, 0)];
        for (name, node) in &self.reads {
            let Expr::Read { at, .. } = &node.expr else { return None };
            let layout = layouts[name].read_at(at, shape)?;
            streams.push(in_bytes(layout.offset, &layout.strides, 1));
        }
        streams.extend(self.fill.iter().map(|_| in_bytes(0, &vec![0; shape.len()], 0)));
        let space = Space { shape: [shape, &[size][..]].concat(), streams };
        let width = Sweeps::width(&self.recipe, hardware).filter(|width| self.fill.is_none() || width % size == 0)?;
        let grids = Grid::over(space, [hardware.dim, width], self.fill.is_some())?;
        grids.into_iter().map(|grid| Sweeps::new(grid, &self.recipe, hardware)).collect()
    }

    fn operands(&self, layer: &mut LayerBuilder<'_, 'a>, layouts: &Layouts<'a>, hardware: &Hardware) -> Vec<Address> {
        match &self.fill {
            Some(element) => vec![layer.constant("fill", element.repeat(hardware.dma_bytes.max(hardware.dim)))],
            None => self.reads.iter().map(|(name, _)| layer.operand(layouts[name].tensor)).collect(),
        }
    }
}
