//! Files that people take for a model or an array, and what to do with each.

use crate::ImportError;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const EXPORT: &str = "load it in PyTorch, and save the model with torch.onnx.export";

/// A better error for a file that could not be read, if it is of a kind that is known.
pub fn explain(path: &Path) -> Option<ImportError> {
    let mut start = Vec::new();
    // A pipe has been read already.
    File::open(Some(path).filter(|path| path.is_file())?).ok()?.take(64).read_to_end(&mut start).ok()?;
    let (what, next_step) = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        _ if start.starts_with(b"version https://git-lfs") => {
            ("a Git LFS pointer, not the file itself", "fetch that with `git lfs pull`")
        }
        Some("pt" | "pth" | "pt2" | "ckpt") => ("a file of PyTorch's", EXPORT),
        Some("safetensors") => ("weights alone, with no graph", EXPORT),
        Some("h5" | "keras") => ("a file of Keras's", "convert it with tf.lite.TFLiteConverter"),
        _ => return None,
    };
    Some(ImportError::new(path, format!("this is {what}")).next_step(next_step))
}
