//! Runs a model, or a few of its nodes, through the importer and the reference.

use crate::products;
use merlin_buffer::generic::{Affine, Generic};
use merlin_buffer::passes::{self, Pass};
use merlin_buffer::reference::{self, Operands};
use merlin_buffer::{Op, Tensor, TensorType, Verified};
use merlin_import::onnx::proto::{self, Graph, Model, Node, ValueInfo};
use merlin_import::{ImportError, Options};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

pub struct Evaluator<'a> {
    pub path: &'a Path,
    /// The user's model without its graph.
    pub shell: &'a Model,
}

impl Evaluator<'_> {
    pub fn import(&self, model: Model, options: &Options) -> Result<Verified, ImportError> {
        let buffer = merlin_import::onnx::load_model(self.path, model, options)?.buffer;
        let program = buffer.verify().map_err(|error| ImportError::new(self.path, error))?;
        // Lowering rearranges the weights once, instead of once for each sample.
        let lowered = passes::lower(&program, &Pass::standard(), &mut |_, _| {});
        Ok(lowered.map_err(|error| ImportError::new(self.path, error))?.program)
    }

    /// An initializer's value, wherever and however it is stored.
    pub fn initializer(&self, initializer: &proto::Tensor) -> Result<Tensor, ImportError> {
        let mut graph = Graph::default();
        graph.initializer.push(initializer.clone());
        graph.output.push(ValueInfo::new(&initializer.name, None));
        let program = self.import(self.around(graph), &Options::default())?;
        Ok(reference::run(&program, &[]).remove(0))
    }

    /// These results of a node, all of whose operands have values.
    pub fn node(
        &self,
        node: &Node,
        results: &[String],
        values: &HashMap<String, Tensor>,
    ) -> Result<Vec<Tensor>, ImportError> {
        let mut graph = Graph::default();
        graph.node.push(node.clone());
        graph.output = results.iter().map(|name| ValueInfo::new(name, None)).collect();
        graph.initializer =
            BTreeSet::from_iter(node.reads()).into_iter().map(|name| proto::Tensor::new(name, &values[name])).collect();
        Ok(reference::run(&self.import(self.around(graph), &Options::default())?, &[]))
    }

    pub fn around(&self, graph: Graph) -> Model {
        Model { graph: Some(graph), ..self.shell.clone() }
    }
}

/// Shows `observe` each result as soon as it is there, and holds no value for longer than the program needs it.
pub fn run(program: &Verified, inputs: &[Tensor], mut observe: impl FnMut(&str, &Tensor)) {
    let commands = program.commands().iter().enumerate();
    let last_reads: HashMap<_, _> =
        commands.clone().flat_map(|(step, it)| it.op.operands().into_iter().map(move |name| (name, step))).collect();
    let results: BTreeSet<_> = program.results().iter().map(String::as_str).collect();
    let mut values: HashMap<&str, Tensor> =
        program.inputs().iter().map(String::as_str).zip(inputs.iter().cloned()).collect();
    results
        .iter()
        .filter_map(|&name| Some((name, values.get(name).or(program.constant(name))?)))
        .for_each(|(name, value)| observe(name, value));
    for (step, command) in commands {
        let types = Vec::from_iter(command.results().map(|name| program.type_of(name)));
        let operand =
            |name: &str| values.get(name).or(program.constant(name)).expect("it is written before it is read");
        let quick =
            products::evaluate(&command.op, types[0], &operand).or_else(|| transpose(&command.op, types[0], &operand));
        let quick = quick.filter(|_| types.len() == 1).map(|value| vec![value]);
        for (name, value) in
            command.results().zip(quick.unwrap_or_else(|| reference::evaluate_all(command, &types, &operand)))
        {
            if results.contains(name) {
                observe(name, &value);
            }
            values.insert(name, value);
        }
        values.retain(|name, _| last_reads.get(name) > Some(&step));
    }
}

/// Each image that is observed is turned to ONNX's layout, which a general loop nest does slowly.
fn transpose(op: &Op, result: &TensorType, operand: Operands) -> Option<Tensor> {
    let Op::Generic(Generic { reduce, body, .. }) = op else { return None };
    let ([], [read]) = (&reduce[..], &body.nodes[..]) else { return None };
    let (source, at) = passes::bodies::as_plain_read(read).filter(|(_, at)| at.len() == result.shape.len())?;
    let order: Vec<_> =
        (0..at.len()).map(|axis| at.iter().position(|at| *at == Affine::of_loop(axis))).collect::<Option<_>>()?;
    Some(passes::transposed(operand(source), &order)).filter(|it| it.ty() == result)
}
