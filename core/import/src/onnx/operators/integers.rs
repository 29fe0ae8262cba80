//! Follows the integers behind dequantised values through the operators that only pick among elements.

use super::operand::{Grid, Operand};
use crate::builder::{Builder, Result, Term, Value};
use crate::onnx::scope::Scope;
use merlin_buffer::passes::bodies::is_byte;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// An 8-bit grid with one scale and one zero point, both known now.
#[derive(Clone, Copy, PartialEq)]
pub struct FixedGrid {
    pub scale: f32,
    pub zero_point: i64,
    pub dtype: DType,
}

/// Integers on such a grid.
#[derive(Clone)]
pub struct Bytes {
    pub values: Value,
    pub grid: FixedGrid,
}

impl FixedGrid {
    pub fn of(builder: &mut Builder, grid: &Grid) -> Option<Self> {
        let dtype = Some(grid.zero_point.dtype()).filter(|&dtype| is_byte(dtype) && grid.is_uniform())?;
        let scale = builder.fold(&grid.scale).filter(|scale| scale.dtype() == DType::F32)?.get(0).as_f64() as f32;
        let zero_point = builder.fold(&grid.zero_point)?.get(0).as_i64();
        (scale.is_normal() && scale > 0.0).then_some(Self { scale, zero_point, dtype })
    }

    pub fn least(self) -> i64 {
        self.dtype.lowest().as_i64()
    }

    /// The zero point of the same grid in i8.
    pub fn signed_zero_point(self) -> f64 {
        (self.zero_point - self.least() + i64::from(i8::MIN)) as f64
    }

    /// The byte for a whole number that includes the [signed zero point](Self::signed_zero_point).
    pub fn saturated(self, steps: Term) -> Term {
        if self.dtype == DType::U8 { steps.cast(DType::I8).unsigned() } else { steps.cast(DType::I8) }
    }

    /// A function of each byte's distance from the zero point, from the least byte up.
    pub fn table(self, dtype: DType, entry: impl Fn(i64) -> Scalar) -> Tensor {
        Tensor::from_fn(TensorType::new([256], dtype), |at| entry(at as i64 + self.least() - self.zero_point))
    }

    /// Where a byte stands in a [table](Self::table).
    pub fn position(self, byte: Term) -> Term {
        byte.cast(DType::I32) - self.least() as f64
    }
}

impl Bytes {
    /// What a value was dequantised from.
    pub fn behind(scope: &mut Scope, reals: &str) -> Option<Self> {
        let Operand { values, grid } = scope.dequantized.get(reals)?;
        Some(Self { values: values.clone(), grid: FixedGrid::of(&mut scope.builder, grid.as_ref()?)? })
    }

    pub fn view(&self, builder: &mut Builder, shape: &[usize]) -> Result<Self> {
        Ok(Self { values: builder.view(&self.values, shape)?, grid: self.grid })
    }
}

/// Repeats on the integers whatever the current layer has picked from dequantised values of one grid.
pub fn follow_selections(scope: &mut Scope) -> Result<()> {
    for (reals, selection) in scope.builder.selections_of_layer() {
        let sources = selection.sources.iter().map(|name| Bytes::behind(scope, name));
        let Some(sources) = sources.collect::<Option<Vec<_>>>() else { continue };
        let grid = sources[0].grid;
        let table = grid.table(DType::F32, |steps| Scalar::Float((steps as f32 * grid.scale).into()));
        let roots: Vec<String> = sources.iter().map(|source| source.values.name.clone()).collect();
        let op = selection.before_table(&table, grid.dtype, &roots);
        if let Some(op) = op.filter(|_| sources.iter().all(|source| source.grid == grid)) {
            let values = scope.builder.push(op, TensorType::new(reals.shape(), grid.dtype))?;
            let grid = scope.dequantized[&selection.sources[0]].grid.clone();
            let grid = grid.map(|grid| grid.each(&mut scope.builder, |_, it| Ok(it.clone()))).transpose()?;
            scope.dequantized.insert(reals.name, Operand { values, grid });
        }
    }
    Ok(())
}
