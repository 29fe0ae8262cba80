//! `C = finish(A * B + D)`.

use super::operation::{Operation, kernel};
use super::tensor::{Body, Tensor};
use super::{Finish, View};
use crate::problem::Axis;
use crate::strategy::Loops;
use merlin_buffer::DType::{I8, I32};
use merlin_codegen::Kernel;
use merlin_gemmini_hardware::Hardware;

/// A and B hold i8. C and D hold i8 or i32.
#[derive(Clone, Debug)]
pub struct Matmul {
    pub a: View,
    pub b: View,
    pub c: View,
    pub d: View,
    /// Each value of A, B and an i8 D is multiplied as it is loaded, rounded to even and saturated.
    pub load_scales: [f32; 3],
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// Whether the first row of D stands for all.
    pub repeating_bias: bool,
    pub output_stationary: bool,
    pub finish: Finish,
}

impl Matmul {
    pub fn new(a: View, b: View, c: View, d: View) -> Self {
        let (transpose_a, transpose_b, repeating_bias, output_stationary, finish) = Default::default();
        Self { a, b, c, d, load_scales: [1.0; 3], transpose_a, transpose_b, repeating_bias, output_stationary, finish }
    }

    /// A kernel that takes A, B, C and D, or the cause of a refusal and the next step.
    pub fn kernel(&self, entry: &str, hardware: &Hardware, loops: Loops) -> Result<Kernel, String> {
        let mut body = Body::default();
        let mut matrix = |name, view: &View, dtypes: &[_], is_transposed: bool| {
            let [shape, strides] = view
                .checked(name, dtypes)?
                .map(|[down, across]| if is_transposed { [across, down] } else { [down, across] });
            let address = body.code.pointer_parameter(name, name == "C");
            let (shape, strides) = ([1, 1, shape[0], shape[1]], [0, 0, strides[0], strides[1]]);
            Ok::<_, String>(Tensor { address, shape, strides, dtype: view.dtype })
        };
        let input = matrix("A", &self.a, &[I8], self.transpose_a)?;
        let weights = matrix("B", &self.b, &[I8], self.transpose_b)?;
        let (output, mut bias) = (matrix("C", &self.c, &[I8, I32], false)?, matrix("D", &self.d, &[I8, I32], false)?);
        let ([.., rows, depth], [.., columns]) = (input.shape, weights.shape);
        if self.repeating_bias && bias.shape[2] > 0 {
            (bias.shape[2], bias.strides[2]) = (rows, 0);
        }
        if weights.shape[2] != depth || output.shape[2..] != [rows, columns] || bias.shape != output.shape {
            return Err(format!("A is {rows}x{depth}, so B must be {depth}xJ, and C and D {rows}xJ"));
        }
        self.check_load_scales(hardware)?;
        let readout = self.finish.readout(output.dtype, &hardware.features)?;
        if rows * columns > 0 {
            if depth == 0 {
                return Err("A and B are empty, so there is nothing to multiply; copy D instead".into());
            }
            let Self { load_scales, output_stationary, .. } = *self;
            let (axes, is_rotated) = ([1, rows].map(Axis::pointwise), false);
            Operation { input, weights, bias, output, axes, is_rotated, load_scales, readout, output_stationary }
                .emit(&mut body, entry, hardware, loops)?;
        }
        Ok(kernel(body, entry, "C = A * B + D", hardware))
    }

    fn check_load_scales(&self, hardware: &Hardware) -> Result<(), String> {
        for (name, scale) in ["aScaleFactor", "bScaleFactor", "dScaleFactor"].into_iter().zip(self.load_scales) {
            if !scale.is_finite() {
                return Err(format!("{name} is {scale}; give a finite one"));
            }
            if scale != 1.0 && !hardware.features.load_scaling {
                return Err(format!(
                    "{name} is {scale}, but this Gemmini's loads do not scale (no HAS_MVIN_SCALE); drop it"
                ));
            }
        }
        if self.load_scales[2] != 1.0 && self.d.dtype == I32 {
            return Err("Gemmini scales only loads of i8; drop dScaleFactor, or give an i8 D with lowD".into());
        }
        Ok(())
    }
}
