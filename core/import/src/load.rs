//! Picks the front end for a path.

use crate::iface::capsule::{self, Capsule};
use crate::{file, iface, impostors};
use merlin_buffer::{CommandBuffer, one_line};
use merlin_upstream::Document;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

const KINDS: &str = "give an .onnx, .tflite, .mlir or .json file, a folder with a model, or a capsule folder";

/// The extensions of programs, in the order in which a folder is searched.
pub const MODEL_KINDS: [&str; 4] = ["onnx", "tflite", "mlir", "json"];

/// What the user can tell an importer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Shapes that fix dynamic sizes. Those without a name bind to the inputs in order.
    pub input_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// The places in `input_shapes` of those that are an image's rows and columns.
    pub images: Vec<usize>,
    /// The folder that holds `mlir-opt`. Without one, it is looked for on `PATH`.
    pub llvm_directory: Option<PathBuf>,
    /// Values for the sizes that an ONNX model leaves open, by name.
    pub dimensions: Vec<(String, usize)>,
}

/// A program, and the files that it was read from.
pub struct Loaded<Buffer = CommandBuffer> {
    pub buffer: Buffer,
    pub files: Vec<PathBuf>,
}

/// Why a program cannot be read. Prints as `file: place: cause; next step`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ImportError {
    pub file: PathBuf,
    /// A line or a node.
    pub place: Option<String>,
    pub cause: String,
    pub next_step: Option<String>,
}

impl ImportError {
    pub fn new(file: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self { file: file.into(), place: None, cause: cause.to_string(), next_step: None }
    }

    pub fn at(self, place: impl Into<String>) -> Self {
        Self { place: Some(place.into()), ..self }
    }

    pub fn next_step(self, next_step: impl Into<String>) -> Self {
        Self { next_step: Some(next_step.into()), ..self }
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let next_step = self.next_step.as_ref().map(|step| format!("; {step}")).unwrap_or_default();
        f.write_str(&one_line(&format!("{}: {place}{}{next_step}", self.file.display(), self.cause)))
    }
}

/// Reads an ONNX or TFLite model, an MLIR file, a command buffer or a capsule folder.
pub fn load(path: &Path, options: &Options) -> Result<Document, ImportError> {
    Ok(load_with(path, options, &read_text)?.buffer)
}

/// Gives the text of a capsule's manifest, or refuses it.
pub type ReadManifest<'a> = &'a dyn Fn(&Path) -> Result<String, ImportError>;

/// As [`load`], for a caller that holds YAML to limits of its own.
pub fn load_with(path: &Path, options: &Options, read_manifest: ReadManifest) -> Result<Loaded<Document>, ImportError> {
    let path = &model_in(path).unwrap_or(path.into());
    load_by_kind(path, options, read_manifest).map_err(|error| impostors::explain(path).unwrap_or(error))
}

/// The file `model.*` of a folder that is no capsule.
pub fn model_in(folder: &Path) -> Option<PathBuf> {
    let is_capsule = [capsule::MANIFEST, "capsule.interface.mlir"].iter().any(|name| folder.join(name).exists());
    MODEL_KINDS.iter().map(|kind| folder.join("model").with_extension(kind)).find(|file| !is_capsule && file.is_file())
}

fn load_by_kind(path: &Path, options: &Options, read_manifest: ReadManifest) -> Result<Loaded<Document>, ImportError> {
    let metadata = fs::metadata(path).map_err(|error| ImportError::new(path, error))?;
    if !options.dimensions.is_empty()
        && !path.extension().is_some_and(|it| ["onnx", "tflite"].iter().any(|kind| it.eq_ignore_ascii_case(kind)))
    {
        let error = ImportError::new(path, "«dim» names the sizes of ONNX and TFLite models only");
        return Err(error.next_step("give a sample with «input»"));
    }
    if metadata.is_dir() {
        return load_capsule(path, options, read_manifest);
    }
    let folder = path.parent().unwrap_or(path);
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("onnx") => crate::onnx::load(path, options).map(|it| Loaded { buffer: it.buffer.into(), files: it.files }),
        Some("tflite") => {
            crate::tflite::import(path, options).map(|it| Loaded { buffer: it.into(), files: vec![path.into()] })
        }
        Some("json") => Document::from_json(&read_text(path)?)
            .map(|buffer| Loaded { buffer, files: vec![path.into()] })
            .map_err(|error| ImportError::new(path, error.cause).at(error.place)),
        Some("mlir") => load_mlir(path, &Capsule::read(folder, read_manifest)?, options),
        _ if path.ends_with(capsule::MANIFEST) => load_capsule(folder, options, read_manifest),
        _ => Err(ImportError::new(path, "this kind of file is not known").next_step(KINDS)),
    }
}

fn load_capsule(
    folder: &Path,
    options: &Options,
    read_manifest: ReadManifest,
) -> Result<Loaded<Document>, ImportError> {
    let capsule = Capsule::read(folder, read_manifest)?;
    let path = folder.join(capsule.interface());
    if !path.exists() {
        let cause = format!("the folder has no {}", capsule.interface().display());
        return Err(ImportError::new(folder, cause).next_step(KINDS));
    }
    load_mlir(&path, &capsule, options)
}

/// `capsule` is that of the file's folder, and applies only if it is about this file.
fn load_mlir(path: &Path, capsule: &Capsule, options: &Options) -> Result<Loaded<Document>, ImportError> {
    let mut text = read_text(path)?;
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    let mut document = if iface::is_iface(&text) {
        iface::import(path, &text)?
    } else {
        crate::linalg::import(path, text, options)?.into()
    };
    if path.ends_with(capsule.interface()) {
        document.buffer.params.stimulus_range = capsule.stimulus_range;
        let whole = std::path::absolute(path).unwrap_or(path.into());
        let folder = whole.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = capsule.name.as_ref().and_then(|name| name.as_str()).unwrap_or(&folder);
        document.note_capsule(name, &capsule.block_scaled_inputs());
    }
    Ok(Loaded { buffer: document, files: vec![path.into(), path.with_file_name(capsule::MANIFEST)] })
}

pub(crate) fn read_text(path: &Path) -> Result<String, ImportError> {
    let bytes = file::read(path, file::TEXT_LIMIT).map_err(|error| ImportError::new(path, error))?;
    String::from_utf8(bytes).map_err(|error| ImportError::new(path, error).next_step("save it as UTF-8 text"))
}
