//! Runs a model, or a few of its nodes, through the importer and the reference.

use merlin_buffer::passes::{self, Pass};
use merlin_buffer::{Tensor, Verified, reference};
use merlin_import::onnx::proto::{self, Graph, Model, Node, ValueInfo};
use merlin_import::{ImportError, Options};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::thread;

/// A value for each sample, by name.
pub type Activations = HashMap<String, Vec<Tensor>>;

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

    /// A program whose inputs are the node's operands that are not constants, and whose results are `results`.
    pub fn node(
        &self,
        node: &Node,
        results: &[String],
        constants: &HashMap<String, Tensor>,
        activations: &Activations,
    ) -> Result<Verified, ImportError> {
        let (mut graph, mut options) = (Graph::default(), Options::default());
        graph.node.push(node.clone());
        graph.output = results.iter().map(|name| ValueInfo::new(name, None)).collect();
        for name in BTreeSet::from_iter(node.reads()) {
            match (constants.get(name), activations.get(name)) {
                (Some(value), _) => graph.initializer.push(proto::Tensor::new(name, value)),
                (None, Some(samples)) => {
                    graph.input.push(ValueInfo::new(name, Some(samples[0].dtype())));
                    options.input_shapes.push((Some(name.clone()), samples[0].shape().to_vec()));
                }
                (None, None) => return Err(ImportError::new(self.path, format!("'{name}' has no value"))),
            }
        }
        self.import(self.around(graph), &options)
    }

    fn around(&self, graph: Graph) -> Model {
        Model { graph: Some(graph), ..self.shell.clone() }
    }
}

/// Each result of a program that has inputs, for each sample.
pub fn run(program: &Verified, activations: &Activations) -> Vec<Vec<Tensor>> {
    let inputs: Vec<_> = program.inputs().iter().map(|name| &activations[name]).collect();
    let samples: Vec<Vec<_>> =
        (0..inputs[0].len()).map(|sample| inputs.iter().map(|input| input[sample].clone()).collect()).collect();
    let share = samples.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
    let run_all = |samples: &[Vec<_>]| samples.iter().map(|inputs| reference::run(program, inputs)).collect::<Vec<_>>();
    let by_sample: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = samples.chunks(share).map(|samples| scope.spawn(|| run_all(samples))).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("the inputs have the program's types")).collect()
    });
    (0..program.results().len()).map(|index| by_sample.iter().map(|results| results[index].clone()).collect()).collect()
}
