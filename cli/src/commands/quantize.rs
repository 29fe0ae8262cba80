//! `merlin quantize`: a float ONNX model to an 8-bit one.

use crate::files::{self, Naming};
use crate::flags::{InputFile, input};
use crate::request;
use crate::table::{distinct, printable};
use crate::terminal::Terminal;
use anyhow::Result;
use clap::Args;
use merlin_driver::{Agreement, Calibration, Format, Top1};
use merlin_registry::Places;
use serde::Serialize;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use std::process::ExitCode;

const MODEL: Naming = Naming::Named("onnx");

#[derive(Args)]
pub struct Quantize {
    /// An .onnx file with f32 weights
    model: PathBuf,
    /// Typical values of an input, stacked along the first axis. Unnamed files bind in order
    #[arg(long, required = true, value_name = "[NAME=]FILE.npy", value_parser = input)]
    calibrate: Vec<InputFile>,
    /// Where to write the quantised model
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Use the format that this target multiplies: int8, fp8 or mxfp8 [default: int8]
    #[arg(short, long, value_name = "NAME")]
    target: Option<String>,
    /// Give weights a scale for each output channel: closer to the float model, but slower on some targets
    #[arg(long)]
    per_channel: bool,
    /// Leave a node in floats. A name that ends in * stands for all that start so
    #[arg(long, value_name = "NODE")]
    exclude: Vec<String>,
    /// Print one JSON object instead of the text
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    file: String,
    format: Format,
    products: usize,
    per_channel: bool,
    samples: usize,
    compared: usize,
    outputs: Vec<Agreement>,
}

pub fn quantize(arguments: &Quantize, terminal: &Terminal) -> Result<ExitCode> {
    let Quantize { model: path, calibrate, output, target, per_channel, exclude, json } = arguments;
    let format = target.as_ref().map(|name| merlin_driver::format_for(name, &Places::from_environment()));
    let format = format.transpose()?.unwrap_or_default();
    let inputs = request::read_inputs(calibrate, &Default::default())?;
    let check = || files::check([(output.as_path(), MODEL)]);
    files::note_read(path);
    check()?;
    let calibration = Calibration::new(path, inputs, terminal)?;
    // Only now are the model's weight files known.
    check()?;
    let quantized = merlin_driver::quantize(&calibration, format, *per_channel, exclude, terminal)?;
    files::write_as(MODEL, &[(output.clone(), &quantized.model)])?;
    terminal.clear();
    let summary = Summary {
        file: output.display().to_string(),
        format,
        products: quantized.products,
        per_channel: *per_channel,
        samples: calibration.samples().values().len(),
        compared: quantized.compared,
        outputs: quantized.outputs,
    };
    if *json {
        files::print_json(&summary)?;
    } else {
        files::print(summary.to_string())?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let scales = if self.per_channel { "per-channel" } else { "per-tensor" };
        let (format, scales) = match self.format {
            Format::Int8 => ("int8", scales),
            Format::Fp8 => ("fp8", scales),
            Format::Mxfp8 => ("mxfp8", "per-block"),
        };
        writeln!(f, "Wrote {}: {} products in {format}, with {scales} scales.", printable(&self.file), self.products)?;
        let some = if self.compared < self.samples { format!("first {} ", self.compared) } else { String::new() };
        writeln!(f, "Against the float model, on the {some}calibration samples:")?;
        for output in &self.outputs {
            write!(f, "  {}: ", distinct(&output.name))?;
            if let Some(Top1 { same, rows }) = output.top1 {
                write!(f, "the same top-1 on {same} of {rows}, ")?;
            }
            writeln!(
                f,
                "relative error {:.1}%, largest error {:.2e}",
                100.0 * output.relative_error,
                output.largest_error
            )?;
        }
        Ok(())
    }
}
