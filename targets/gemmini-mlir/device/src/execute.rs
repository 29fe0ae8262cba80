//! `preload` and `compute`: feeds the array from the scratchpad and delivers its results.

use crate::array::{Matrix, multiply_add};
use crate::fault::Fault;
use crate::grid;
use crate::instruction::{Dataflow, ExecuteConfig, ExecuteMode, LocalAddress, Tile};
use crate::local::{Local, deposit};
use crate::scale::{floor, scale, shift};

pub(crate) struct Executor {
    mode: ExecuteMode,
    a_stride: usize,
    result_stride: usize,
    /// The operands of the last `preload`, which the next `compute` reads.
    stationary: Tile,
    result: Tile,
    a: Matrix<i8>,
    /// Outlasts a compute when weights are stationary.
    b: Matrix<i8>,
    /// Outlasts a compute when outputs are stationary.
    sums: Matrix<i32>,
}

impl Executor {
    pub fn new(dim: usize) -> Self {
        Self {
            mode: ExecuteMode::default(),
            a_stride: 0,
            result_stride: 0,
            stationary: Tile::default(),
            result: Tile::default(),
            a: Matrix::new(dim),
            b: Matrix::new(dim),
            sums: Matrix::new(dim),
        }
    }

    pub fn configure(&mut self, config: ExecuteConfig) {
        self.mode = config.mode.unwrap_or(self.mode);
        (self.a_stride, self.result_stride) = (config.a_stride, config.result_stride);
    }

    pub fn preload(&mut self, stationary: Tile, result: Tile) {
        (self.stationary, self.result) = (stationary, result);
    }

    pub fn compute(&mut self, a: Tile, streamed: Tile, uses_preload: bool, local: &mut Local) -> Result<(), Fault> {
        let stationary = uses_preload.then_some(self.stationary);
        let (b, d) = match self.mode.dataflow {
            Dataflow::WeightStationary => (stationary, Some(streamed)),
            Dataflow::OutputStationary => (Some(streamed), stationary),
        };
        gather(&mut self.a, a, self.a_stride, self.mode.transpose_a, &self.mode, local)?;
        if let Some(b) = b {
            gather(&mut self.b, b, 1, self.mode.transpose_b, &self.mode, local)?;
        }
        if let Some(d) = d {
            gather(&mut self.sums, d, 1, false, &self.mode, local)?;
        }
        if a.address != LocalAddress::Nowhere {
            multiply_add(&mut self.sums, &self.a, &self.b, a.rows, a.cols);
        }
        self.deliver(local)
    }

    fn deliver(&mut self, local: &mut Local) -> Result<(), Fault> {
        let Tile { address, rows, cols } = self.result;
        // The array itself shifts stationary outputs, wherever they go.
        let amount = if self.mode.dataflow == Dataflow::OutputStationary { self.mode.shift } else { 0 };
        if let (LocalAddress::Accumulator { row, accumulate, .. }, 1, 0) = (address, self.result_stride, amount)
            && let Some((elements, sums)) =
                local.accumulator.packed_mut(row, rows, cols).zip(self.sums.packed(rows, cols))
        {
            deposit(elements, sums.iter().copied(), accumulate);
            return Ok(());
        }
        let results = (0..rows).map(|index| (index * self.result_stride, &self.sums.row(index)[..cols]));
        match address {
            LocalAddress::Nowhere => {}
            LocalAddress::Accumulator { row, accumulate, .. } => {
                local.check_block(self.result)?;
                for (offset, sums) in results {
                    let elements = local.accumulator.row_mut(row + offset)?;
                    match amount {
                        0 => deposit(elements, sums.iter().copied(), accumulate),
                        _ => deposit(elements, sums.iter().map(|sum| shift(*sum, amount)), accumulate),
                    }
                }
            }
            LocalAddress::Scratchpad { row } => {
                local.check_block(self.result)?;
                for (offset, sums) in results {
                    for (element, sum) in local.scratchpad.row_mut(row + offset)?.iter_mut().zip(sums) {
                        *element = shift(*sum, amount).max(floor(self.mode.relu)).clamp(-128, 127) as i8;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Reads an operand and pads it with zeros. The tile's size is that after any transposition.
fn gather<T: Copy + Default + From<i8>>(
    matrix: &mut Matrix<T>,
    tile: Tile,
    stride: usize,
    is_transposed: bool,
    mode: &ExecuteMode,
    local: &Local,
) -> Result<(), Fault> {
    matrix.clear();
    let first = match tile.address {
        LocalAddress::Nowhere => return Ok(()),
        LocalAddress::Scratchpad { row } => row,
        LocalAddress::Accumulator { full_width: true, .. } => {
            return Err(Fault::Unsupported("full-width accumulator rows as an operand; move them to the scratchpad"));
        }
        LocalAddress::Accumulator { row: first, .. } => {
            local.check_block(tile)?;
            for (row, col) in grid(tile.rows, tile.cols) {
                let (index, place) = if is_transposed { (col, row) } else { (row, col) };
                let sum = local.accumulator.row(first + index * stride)?[place];
                matrix.row_mut(row)[col] = T::from(scale(sum.max(floor(mode.relu)), mode.scale));
            }
            return Ok(());
        }
    };
    local.check_block(tile)?;
    if let (1, false, Some(elements), Some(values)) = (
        stride,
        is_transposed,
        matrix.packed(tile.rows, tile.cols),
        local.scratchpad.packed(first, tile.rows, tile.cols),
    ) {
        elements.iter_mut().zip(values).for_each(|(element, value)| *element = T::from(*value));
        return Ok(());
    }
    let stored = |index| local.scratchpad.row(first + index * stride);
    if is_transposed {
        for col in 0..tile.cols {
            for (row, value) in stored(col)?[..tile.rows].iter().enumerate() {
                matrix.row_mut(row)[col] = T::from(*value);
            }
        }
    } else {
        for row in 0..tile.rows {
            for (element, value) in matrix.row_mut(row).iter_mut().zip(&stored(row)?[..tile.cols]) {
                *element = T::from(*value);
            }
        }
    }
    Ok(())
}
