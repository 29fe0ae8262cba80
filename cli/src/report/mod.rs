//! Shows and saves what the driver found out.

pub mod exports;
pub mod iree;
pub mod junit;
pub mod summary;
mod time;
pub mod view;

use crate::files;
use crate::flags::Common;
use crate::table::with_flags;
use crate::terminal::Terminal;
use anyhow::{Result, ensure};
use merlin_driver::Format;
use merlin_driver::{Labels, Output, Report, Status, npy};
use merlin_registry::Places;
use serde::Serialize;
use std::path::Path;
use std::process::ExitCode;

/// What `--json` prints.
#[derive(Serialize)]
struct Advised<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

/// Saves, exports and prints a report, and fails if it holds a mismatch or a hazard.
pub fn conclude(
    mut report: Report,
    labels: Option<Labels>,
    arguments: &Common,
    terminal: &Terminal,
) -> Result<ExitCode> {
    terminal.clear();
    arguments.save.iter().try_for_each(|folder| save(folder, &report.outputs))?;
    if let Some(labels) = labels {
        report.accuracy = Some(labels.score(&report.outputs[0].values()?));
    }
    report.why_no_wrong_layer = report.why_no_wrong_layer.as_deref().map(with_flags);
    exports::write(arguments, &report)?;
    let advice = report.floats_stay_on_cpu.then(|| how_to_quantize(&arguments.program, &arguments.target)).flatten();
    if arguments.json {
        files::print_json(&Advised { report: &report, advice })?;
    } else {
        files::print(view::render(&report, advice.as_deref()))?;
    }
    check(&report).map(|()| ExitCode::SUCCESS)
}

fn check(report: &Report) -> Result<()> {
    let hazards = view::hazards(&report.hazards);
    ensure!(report.status != Status::Mismatch, view::mismatches(report) + &hazards);
    ensure!(report.status != Status::Hazard, "the program relies on what the hardware does not guarantee{hazards}");
    Ok(())
}

pub fn save(folder: &Path, results: &[Output]) -> Result<()> {
    let mut outputs = Vec::new();
    for (index, output) in results.iter().enumerate() {
        outputs.push((folder.join(format!("output_{index}.npy")), npy::encode(&output.ty, &output.values()?)?));
    }
    files::create_folder(folder)?;
    files::write_as(files::Naming::Derived, &outputs)
}

/// `None` for a file that `quantize` would refuse.
fn how_to_quantize(program: &Path, target: &str) -> Option<String> {
    let is_fp8 = merlin_driver::format_for(target, &Places::from_environment()).is_ok_and(|it| it == Format::Fp8);
    let program = merlin_driver::model_in(program).unwrap_or(program.into());
    let (step, model) = match program.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("onnx") => merlin_driver::can_quantize(&program).then(|| ("Quantise it", program.to_string_lossy()))?,
        Some("tflite") if !is_fp8 => return Some("Convert it again, with full integer quantisation".into()),
        _ => ("Export it as ONNX and quantise it", "model.onnx".into()),
    };
    let model = shlex::try_quote(&model).unwrap_or_default();
    let target = shlex::try_quote(target).unwrap_or_default();
    let output = if is_fp8 { format!("--target {target} -o fp8.onnx") } else { "-o int8.onnx".into() };
    Some(format!("{step}: merlin quantize {model} --calibrate samples.npy {output}"))
}
