//! Values that are contractions, convolutions and pools, in the buffer's own layouts.

use super::{Builder, Result, Value, check_same_dtype};
use merlin_buffer::op::{Contract, Convolve, Pool, PoolKind, Stage, Window, ZeroPoints};
use merlin_buffer::{DType, Op, TensorType};

/// What surrounds the multiplications of a contraction or a convolution.
pub struct Arithmetic {
    pub zero_points: ZeroPoints,
    /// One value for each output channel, added before `stages`.
    pub bias: Option<Value>,
    pub stages: Vec<Stage>,
    pub dtype: DType,
}

impl Arithmetic {
    /// The sums as they are, in this type.
    pub fn plain(dtype: DType) -> Self {
        Self { zero_points: ZeroPoints::default(), bias: None, stages: Vec::new(), dtype }
    }
}

impl Builder {
    /// `[.., M, K]` by `[K, N]`, or by `[.., K, N]` with the same batch axes.
    pub fn contract(&mut self, lhs: &Value, rhs: &Value, arithmetic: Arithmetic) -> Result<Value> {
        let shape = match (lhs.shape(), rhs.shape()) {
            ([batch @ .., rows, depth], [rhs_batch @ .., rhs_depth, columns])
                if depth == rhs_depth && (rhs_batch.is_empty() || rhs_batch == batch) =>
            {
                [batch, &[*rows, *columns]].concat()
            }
            _ => {
                let (lhs, rhs) = (&lhs.ty, &rhs.ty);
                return Err(format!("cannot multiply {lhs} by {rhs}: expected [.., M, K] by [K, N] or [.., K, N]"));
            }
        };
        let epilogue = self.epilogue([lhs, rhs], &arithmetic)?;
        let op =
            Contract { lhs: lhs.name.clone(), rhs: rhs.name.clone(), zero_points: arithmetic.zero_points, epilogue };
        self.push(Op::Contract(op), TensorType::new(shape, arithmetic.dtype))
    }

    /// `[N, H, W, C]` by `[KH, KW, C / groups, F]`.
    pub fn convolve(
        &mut self,
        input: &Value,
        weights: &Value,
        window: Window,
        groups: usize,
        arithmetic: Arithmetic,
    ) -> Result<Value> {
        let ([batch, rows, columns, channels], [.., per_group, filters]) =
            (slide(input, window)?, weights.extents::<4>()?);
        if per_group * groups != channels || filters % groups != 0 {
            return Err(format!(
                "{filters} filters over {per_group} channels each, in {groups} groups, do not fit an input of \
                 {channels} channels"
            ));
        }
        let epilogue = self.epilogue([input, weights], &arithmetic)?;
        let (input, weights) = (input.name.clone(), weights.name.clone());
        let op = Convolve { input, weights, window, groups, zero_points: arithmetic.zero_points, epilogue };
        self.push(Op::Convolve(op), TensorType::new([batch, rows, columns, filters], arithmetic.dtype))
    }

    /// The maximum of each window of `[N, H, W, C]`, which padding never wins.
    pub fn max_pool(&mut self, input: &Value, window: Window) -> Result<Value> {
        let op = Pool { input: input.name.clone(), kind: PoolKind::Max, window, pad_value: input.dtype().lowest() };
        self.push(Op::Pool(op), TensorType::new(slide(input, window)?, input.dtype()))
    }

    fn epilogue(&mut self, [lhs, rhs]: [&Value; 2], arithmetic: &Arithmetic) -> Result<Vec<Stage>> {
        let sums = lhs.dtype().of_sums();
        if sums.is_float() {
            check_same_dtype(lhs, rhs)?;
        }
        let mut stages = arithmetic.stages.clone();
        if let Some(bias) = &arithmetic.bias {
            let channels = rhs.ty.as_matrix().1;
            if bias.ty.elements() != channels {
                return Err(format!("the bias is {}, but there are {channels} output channels", bias.ty));
            }
            let bias = self.view(bias, &[channels])?;
            stages.insert(0, Stage::Bias(self.cast(&bias, sums)?.name));
        }
        Ok(stages)
    }
}

/// The shape of an `[N, H, W, C]` image with one pixel for each position of the window.
fn slide(image: &Value, window: Window) -> Result<[usize; 4]> {
    let [batch, height, width, channels] = image.extents()?;
    let [rows, columns] = window.positions([height, width]).ok_or_else(|| {
        format!("a window of {}x{} does not fit an image of {height}x{width}", window.size[0], window.size[1])
    })?;
    Ok([batch, rows, columns, channels])
}
