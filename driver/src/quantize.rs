//! Turns a float ONNX model into an 8-bit one.

use crate::error::{Context, Result, ensure};
use crate::frontend::Frontend;
use crate::inputs::{Input, Samples};
use crate::model::{LoadOptions, Model};
use merlin_contracts::Family;
use merlin_quantize::{Format, Job, Quantized};
use merlin_registry::Places;
use std::path::{Path, PathBuf};

/// A float model, and typical values of all its inputs.
pub struct Calibration {
    path: PathBuf,
    model: Model,
    options: merlin_import::Options,
    samples: Samples,
}

impl Calibration {
    /// Samples lie along each array's batch axis, or along an extra one in front.
    pub fn new(model: &Path, inputs: Vec<Input>, frontend: &dyn Frontend) -> Result<Self> {
        let (path, LoadOptions { input_shapes, images, .. }) = (model.to_owned(), LoadOptions::fitting(&inputs));
        let options = merlin_import::Options { input_shapes, images, ..Default::default() };
        let loaded = merlin_import::onnx::load(&path, &options)?;
        loaded.files.iter().for_each(|file| frontend.note_read(file));
        let model = Model::new(path.display().to_string(), loaded.buffer)?;
        let samples = model.bind(inputs.into_iter().map(|input| input.split_batches(model.program())).collect())?;
        let (name, missing) = (model.name(), &samples.generated);
        ensure!(missing.is_empty(), "{name}: there are no samples for {missing:?}; add «calibrate NAME=FILE.npy»");
        model.check(&samples)?;
        Ok(Self { path, model, options, samples })
    }

    pub fn samples(&self) -> &Samples {
        &self.samples
    }
}

/// The format that a target's contract multiplies. Only its home is read.
pub fn format_for(target: &str, places: &Places) -> Result<Format> {
    let registry = crate::registry(places)?;
    let contract = &registry.resolve(target)?.contract;
    // Where there is a block-scaled unit, what multiplies int8 beside it is a core.
    let formats = [(Format::Mxfp8, "mxfp8"), (Format::Int8, "int8"), (Format::Fp8, "fp8_e4m3")];
    let taken = formats.into_iter().find(|(_, name)| contract.accelerates(Family::Contraction, name));
    let lack = || {
        format!("the {} contract multiplies none of int8, fp8_e4m3 and mxfp8; compile the float model", contract.name)
    };
    taken.map(|(format, _)| format).with_context(lack)
}

/// The quantised model's file, and how well it agrees with the float one. Weights get one scale, or one `per_channel`.
/// The nodes that are `excluded` stay in floats; a name that ends in `*` stands for all that start so.
pub fn quantize(
    calibration: &Calibration,
    format: Format,
    per_channel: bool,
    excluded: &[String],
    frontend: &dyn Frontend,
) -> Result<Quantized> {
    let Calibration { path, model, options, samples } = calibration;
    let job = Job { path, program: model.program(), options, samples: &samples.values, format, per_channel, excluded };
    Ok(merlin_quantize::quantize(&job, &|done, all| frontend.progress(done as u64, all as u64, "calibrating"))?)
}
