//! What `capsule.yaml` adds to the program beside it.

use crate::ImportError;
use crate::load::ReadManifest;
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// The file that describes a capsule, in its folder.
pub const MANIFEST: &str = "capsule.yaml";

#[derive(Default, Deserialize)]
pub(crate) struct Capsule {
    interface_mlir: Option<PathBuf>,
    /// Stated nowhere else, yet the generated inputs depend on it.
    pub stimulus_range: Option<[i64; 2]>,
    /// Block-scaled inputs depend on this.
    pub name: Option<serde_yaml::Value>,
    /// Older programs do not say which of them are block-scaled.
    inputs: Option<serde_yaml::Value>,
}

impl Capsule {
    /// A folder with no manifest has the defaults.
    pub fn read(folder: &Path, read_manifest: ReadManifest) -> Result<Self, ImportError> {
        let path = folder.join(MANIFEST);
        if !path.exists() {
            return Ok(Self::default());
        }
        let capsule: Self = serde_yaml::from_str(read_manifest(&path)?.trim_start_matches('\u{feff}'))
            .map_err(|error| ImportError::new(&path, error))?;
        if capsule.interface().file_name() != Some(capsule.interface().as_os_str()) {
            return Err(ImportError::new(path, "`interface_mlir` must name a file in the capsule's own folder"));
        }
        Ok(capsule)
    }

    pub fn block_scaled_inputs(&self) -> Vec<&str> {
        let inputs = self.inputs.iter().filter_map(|inputs| inputs.as_sequence()).flatten();
        let scaled = inputs.filter(|input| input["dtype"].as_str().is_some_and(|dtype| dtype.starts_with("mxfp")));
        scaled.filter_map(|input| input["name"].as_str()).collect()
    }

    /// The name of the program's file.
    pub fn interface(&self) -> &Path {
        self.interface_mlir.as_deref().unwrap_or(Path::new("capsule.interface.mlir"))
    }
}
