//! The flags that several commands share, and how their values are read.

use crate::files::Naming;
use clap::Args;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The flags that `compile` and `run` share.
#[derive(Args, Clone, Default)]
pub struct Common {
    /// An .onnx, .tflite, .mlir or command-buffer .json file, a folder with a model, or a capsule folder
    pub program: PathBuf,
    /// A name from `merlin target list`
    #[arg(short, long, value_name = "NAME")]
    pub target: String,
    /// `bundled` to pass over the home's champion package, or the folder of a package to use instead
    #[arg(long, value_name = "bundled|DIR")]
    pub backend: Option<PathBuf>,
    /// Values for an input: .npy, .npz, .pb, PNG or JPEG. Unnamed files bind in order; an extra leading axis makes a set of samples
    #[arg(long = "input", value_name = "[NAME=]FILE", value_parser = input)]
    pub inputs: Vec<InputFile>,
    #[command(flatten)]
    pub images: Images,
    /// Fix a size that an ONNX model leaves open, such as batch=1. The files of --input fix sizes too
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dimension)]
    pub dimensions: Vec<(String, usize)>,
    /// Set one of the target's options
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// Write the results there as output_0.npy, output_1.npy and so on
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Report top-1 accuracy against these class numbers, one for each sample
    #[arg(long, value_name = "FILE.npy", conflicts_with = "layer")]
    pub labels: Option<PathBuf>,
    /// Build only this layer of the report, with the inputs that the reference gives it
    #[arg(long, value_name = "NAME")]
    pub layer: Option<String>,
    /// Print one JSON object instead of the tables
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub exports: Exports,
    /// Do not compare the results with the reference
    #[arg(long)]
    pub no_verify: bool,
    /// Allow passes that may move an 8-bit value by one step, and report how far the results move
    #[arg(long)]
    pub approximate: bool,
    /// Round each product of floats before adding it, even where the target could fuse the two
    #[arg(long)]
    pub exact: bool,
    /// Fail if a matmul or convolution is left on the CPU
    #[arg(long)]
    pub require_offload: bool,
    /// Write the program there after every pass
    #[arg(long, value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
    /// Stop the simulator, or a command of a package, after this many seconds
    #[arg(long, value_name = "S", default_value = "600", value_parser = seconds)]
    pub timeout: Duration,
}

#[derive(Args, Clone, Default)]
pub struct Images {
    /// Subtract this from an image's values, which run from 0 to 1: one number, or one for each channel
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', allow_negative_numbers = true, value_parser = finite)]
    pub mean: Vec<f32>,
    /// Then divide them by this
    #[arg(long = "std", value_name = "R,G,B", value_delimiter = ',', value_parser = positive)]
    pub deviation: Vec<f32>,
}

#[derive(Args, Clone, Default)]
pub struct Exports {
    /// Write the table of layers there as CSV
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a self-contained page there, with a chart of the layers and a roofline
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write the estimated timeline there, for Perfetto
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
}

impl Exports {
    pub fn by_flag(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let all = [("--csv", &self.csv), ("--report", &self.report), ("--trace", &self.trace)];
        all.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, Naming<'_>)> {
        self.by_flag().map(|(_, path)| (path, Naming::Report))
    }
}

#[derive(Clone)]
pub struct InputFile {
    pub name: Option<String>,
    pub path: PathBuf,
}

pub fn input(text: &str) -> Result<InputFile, Infallible> {
    // A path may hold `=` too, as in `runs/seed=3/x.npy`.
    Ok(match text.split_once('=').filter(|_| !Path::new(text).exists()) {
        Some((name, path)) => InputFile { name: Some(name.into()), path: path.into() },
        None => InputFile { name: None, path: text.into() },
    })
}

fn dimension(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parsed.ok_or("expected NAME=N")
}

fn finite(text: &str) -> Result<f32, &'static str> {
    text.trim().parse().ok().filter(|number: &f32| number.is_finite()).ok_or("expected a number")
}

fn positive(text: &str) -> Result<f32, &'static str> {
    finite(text).ok().filter(|&number| number > 0.0).ok_or("expected a positive number")
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
