//! Checks a lowered program against the imported one, layer by layer.

use super::Lowered;
use crate::{Scalar, Tensor, Verified};

/// The first place where a lowered program departs from the imported one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{layer}: lowering changed {tensor}{index:?} from {expected} to {actual}")]
pub struct LayerMismatch {
    pub layer: String,
    /// The tensor and coordinates, as the imported program has them.
    pub tensor: String,
    pub index: Vec<usize>,
    pub expected: Scalar,
    pub actual: Scalar,
}

impl Lowered {
    /// Runs the lowered program and returns its results, if each layer agrees with the imported program.
    pub fn check(&self, _imported: &Verified, _inputs: &[Tensor]) -> Result<Vec<Tensor>, LayerMismatch> {
        unimplemented!("waits for the reference interpreter")
    }
}
