//! A program as its author meant it, before any target has a say.

use crate::error::{Context, Result, bail, ensure};
use crate::inputs::{self, Input, Samples};
use crate::limits;
use merlin_buffer::{Tensor, Verified};
use merlin_upstream::{Document, Program};
use std::sync::Arc;

/// What an importer may need to be told.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// Shapes that fix the sizes that a program leaves open. Those without a name go to the inputs in order.
    pub input_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// The places in `input_shapes` of those that are an image's rows and columns.
    pub images: Vec<usize>,
    /// Values for an ONNX model's open sizes, by name.
    pub dimensions: Vec<(String, usize)>,
    /// Whether a run must give every value, even of results for which the program asks only a digest.
    pub needs_values: bool,
}

impl LoadOptions {
    /// Fixes open sizes to those of these inputs.
    pub fn fitting(inputs: &[Input]) -> Self {
        let shape = |input: &Input| {
            input.values.shape()[..input.values.shape().len() - usize::from(input.image.is_some())].to_vec()
        };
        let input_shapes = inputs.iter().map(|input| (input.name.clone(), shape(input))).collect();
        let images = (0..inputs.len()).filter(|&at| inputs[at].image.is_some()).collect();
        Self { input_shapes, images, ..Self::default() }
    }
}

/// An imported and verified program. Clones share it.
#[derive(Clone)]
pub struct Model {
    name: String,
    pub(crate) read: Arc<Program>,
    pub(crate) prints_results: bool,
}

impl Model {
    /// `name` stands before every message about it.
    ///
    /// ```
    /// use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, TensorType};
    /// use merlin_driver::Model;
    ///
    /// let mut buffer = CommandBuffer::default();
    /// buffer.tensors.insert("x".into(), Declaration::new(TensorType::new([2, 3], DType::I8), Role::Input));
    /// buffer.tensors.insert("y".into(), Declaration::new(TensorType::new([6], DType::I8), Role::Output));
    /// buffer.commands.push(Command::new(Op::View { src: "x".into() }, "y"));
    ///
    /// let samples = Model::new("flatten", buffer)?.bind(Vec::new())?;
    /// assert_eq!(samples.generated(), ["x"]);
    /// # Ok::<(), merlin_driver::Error>(())
    /// ```
    pub fn new(name: impl Into<String>, buffer: impl Into<Document>) -> Result<Self> {
        Self::imported(name.into(), buffer.into(), &LoadOptions::default(), false)
    }

    pub(crate) fn imported(
        name: String,
        mut document: Document,
        options: &LoadOptions,
        prints_results: bool,
    ) -> Result<Self> {
        if options.needs_values {
            document.buffer.params.console_value_cap = None;
        }
        let model = Self { read: document.verify().context(&name)?.into(), name, prints_results };
        model.check_memory(1)?;
        Ok(model)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// In our own ops, whatever opcodes its file has.
    pub fn program(&self) -> &Verified {
        self.read.lowered()
    }

    /// The program as a command buffer's text, which loads as the same model.
    pub fn to_json(&self) -> String {
        self.read.document().to_json()
    }

    /// Gives each input its values. Named ones bind first, and the others in order. An input that is left gets the
    /// program's own data, or else values that are generated from its name.
    pub fn bind(&self, inputs: Vec<Input>) -> Result<Samples> {
        let (program, unbound) = (self.program(), self.program().inputs().len().saturating_sub(inputs.len()));
        let generated = program.inputs().iter().filter(|_| unbound > 0).map(|name| program.type_of(name).bytes());
        limits::check_room(generated.sum(), "making its inputs").context(&self.name)?;
        let mut samples = inputs::bind(inputs, self.program())?;
        self.check_memory(samples.values.len())?;
        let Samples { values, generated, .. } = &mut samples;
        for inputs in values.iter_mut().filter(|_| !generated.is_empty()) {
            self.program().fit_to_checks(inputs, |name| generated.iter().any(|generated| generated == name));
        }
        Ok(samples)
    }

    /// Fails on the first sample for which the program has no result. A kernel could not stop where it would.
    pub(crate) fn check(&self, samples: &Samples) -> Result<()> {
        let (name, program) = (&self.name, self.program());
        for (index, inputs) in samples.values[..samples.values.len() - samples.seeded].iter().enumerate() {
            let declared = program.inputs().iter().map(|input| program.type_of(input));
            ensure!(declared.eq(inputs.iter().map(Tensor::ty)), "{name}: these samples were bound to another model");
            if let Err(violation) = program.check_inputs(inputs) {
                let sample = if samples.values.len() > 1 { format!(", on sample {index}") } else { String::new() };
                bail!("{name}: {violation}{sample}; give valid values with «input»");
            }
        }
        Ok(())
    }

    pub(crate) fn check_memory(&self, samples: usize) -> Result<()> {
        limits::check_memory(self.program(), samples).context(&self.name)
    }
}
