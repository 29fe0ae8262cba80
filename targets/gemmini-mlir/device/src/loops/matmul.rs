//! Unrolls `loop_ws`: a matmul, or the sum of two matrices.

use super::matmul_operands::{Axis, Matmul, Matrix};
use super::{
    Step, Unrolled, Unroller, accumulator, blocks_per_transfer, check_bounds, check_fit, offset, pieces, scratchpad,
};
use crate::fault::{Fault, at_most};
use crate::instruction::{Instruction, LocalAddress, NormaliserConfig, Statistic, Tile};
use merlin_gemmini_hardware::{Hardware, Isa};

pub(super) fn unroll(unroller: &mut Unroller, hardware: &Hardware) -> Result<Unrolled, Fault> {
    let matmul = Matmul::decode(unroller.registers(), hardware.isa, hardware.dim);
    let Matmul { i, j, k, ref skips, resident, .. } = matmul;
    let rows = |height: Axis, width: Axis| height.tiles * width.tiles * hardware.dim;
    if matmul.transpose_a && matmul.transpose_b {
        return Err(Fault::Unsupported("a loop that transposes both A and B; transpose one in memory"));
    }

    let has_output = matmul.c.address != 0;
    let advances = resident.map_or(has_output, |resident| resident.changes_accumulator_half);
    let [bias_row, product_row, store_row] = unroller
        .take_accumulator([has_output && !skips.d, advances && !skips.products, advances && !skips.stores], hardware);
    let mut writer = Writer { matmul: &matmul, hardware, dim: hardware.dim, unrolled: Unrolled::default() };

    if matmul.is_addition {
        check_bounds(&[i.tiles, j.tiles])?;
        check_fit(0, rows(i, j), hardware)?;
        writer.add(unroller.turn * hardware.accumulator.rows() / 2);
        return Ok(writer.unrolled);
    }
    check_bounds(&[i.tiles, j.tiles, k.tiles])?;
    // A program that places the operands itself may use the whole scratchpad.
    let shares = if resident.is_some() { 2 } else { 1 };
    check_fit((rows(i, k) + rows(k, j)).div_ceil(shares), rows(i, j), hardware)?;
    let starts = |(a_start, b_end)| at_most("rows of B", rows(k, j), b_end).map(|()| (a_start, b_end - rows(k, j)));
    let loaded = starts(unroller.places(hardware))?;
    let multiplied = if resident.is_some() { starts(unroller.own_places(hardware))? } else { loaded };

    writer.load_bias(bias_row);
    let progress = writer.load_operands(loaded);
    if !skips.products {
        writer.multiply(multiplied, product_row, &progress);
    }
    match (resident, matmul.passes) {
        _ if skips.stores => {}
        (Some(resident), _) => writer.keep(store_row, resident.result_row),
        _ if !has_output => {}
        (None, Some(passes)) => writer.normalise(store_row, passes),
        (None, None) => writer.store(store_row),
    }
    Ok(writer.unrolled)
}

/// A load, with its place as a tile of the shared axis and one of the other.
type Placed = ((usize, usize), Instruction);

/// The places of the next loads of A and of B. An operand that is loaded has none.
type Progress = [Option<(usize, usize)>; 2];

struct Writer<'a> {
    matmul: &'a Matmul,
    hardware: &'a Hardware,
    dim: usize,
    unrolled: Unrolled,
}

impl Writer<'_> {
    fn load_bias(&mut self, first_row: usize) {
        let Matmul { d, d_is_int8, ref skips, .. } = *self.matmul;
        if d.address == 0 || skips.d {
            return;
        }
        let bytes = if d_is_int8 { 1 } else { 4 };
        for (i, j, blocks) in self.results(blocks_per_transfer(bytes, self.hardware)) {
            let to = self.result(accumulator(self.result_row(first_row, i, j), false, false), i, j, blocks);
            self.unrolled.load(Instruction::Load { slot: 2, from: self.address(d, i, j, bytes), to });
        }
    }

    /// Returns the progress before each load of A or B, and after the last.
    fn load_operands(&mut self, (a_start, b_start): (usize, usize)) -> Vec<Progress> {
        let Matmul { i, j, k, transpose_a, transpose_b, ref skips, .. } = *self.matmul;
        let at = |start| move |row| LocalAddress::Scratchpad { row: start + row };
        let a = if skips.a { Vec::new() } else { self.operand(0, k, i, transpose_a, at(a_start)) };
        let b = if skips.b { Vec::new() } else { self.operand(1, k, j, !transpose_b, at(b_start)) };

        let mut queues = [a, b].map(|loads| loads.into_iter().peekable());
        let mut progress = Vec::new();
        loop {
            let places = queues.each_mut().map(|queue| queue.peek().map(|&(place, _)| place));
            progress.push(places);
            // B opens, and then keeps up with A along the shared axis.
            let is_b_next = match places {
                [Some(a), Some(b)] => a.0 > b.0 || b == (0, 0),
                [a, _] => a.is_none(),
            };
            let Some((_, load)) = queues[usize::from(is_b_next)].next() else { return progress };
            self.unrolled.load(load);
        }
    }

    /// The loads of A (slot 0) or B (slot 1). Its stored rows run along `outer` if `is_outer_down`, else along `inner`.
    fn operand(
        &self,
        slot: usize,
        outer: Axis,
        inner: Axis,
        is_outer_down: bool,
        local: impl Fn(usize) -> LocalAddress,
    ) -> Vec<Placed> {
        let wide = blocks_per_transfer(1, self.hardware);
        let matrix = [self.matmul.a, self.matmul.b][slot];
        let (down, across) = if is_outer_down { (outer, inner) } else { (inner, outer) };
        let (outer_step, inner_step) = if is_outer_down { (1, wide) } else { (wide, 1) };
        let mut loads = Vec::new();
        for major in pieces(outer.tiles, outer_step) {
            for minor in pieces(inner.tiles, inner_step) {
                let ((row, _), (col, blocks)) = if is_outer_down { (major, minor) } else { (minor, major) };
                let to = Tile {
                    address: local((row * across.tiles + col) * self.dim),
                    // The RTL never trims the last rows of B, so it reads past the matrix.
                    rows: if slot == 1 { self.dim } else { down.elements(row, 1, self.dim) },
                    cols: across.elements(col, blocks, self.dim),
                };
                let from = self.address(matrix, row, col, 1);
                loads.push(((major.0, minor.0), Instruction::Load { slot, from, to }));
            }
        }
        loads
    }

    fn multiply(&mut self, (a_start, b_start): (usize, usize), first_row: usize, progress: &[Progress]) {
        let Matmul { i: height, j: width, k: depth, transpose_a, transpose_b, accumulates, .. } = *self.matmul;
        let dim = self.dim;
        let bias_loads = self.unrolled.loads.len() + 1 - progress.len();
        let mut loads = 0;
        for k in 0..depth.tiles {
            let shared = depth.elements(k, 1, dim);
            for (i, j, _) in self.results(1) {
                let is_behind = |&[a, b]: &Progress| a.is_some_and(|a| a <= (k, i)) || b.is_some_and(|b| b <= (k, j));
                loads += progress[loads..].iter().take_while(|places| is_behind(places)).count();

                let address = accumulator(self.result_row(first_row, i, j), accumulates || k > 0, false);
                let result = self.result(address, i, j, 1);
                let a_tile = if transpose_a { k * height.tiles + i } else { i * depth.tiles + k };
                let b_tile = if transpose_b { j * depth.tiles + k } else { k * width.tiles + j };
                let a = scratchpad(a_start + a_tile * dim, result.rows, shared);
                let mut b = scratchpad(b_start + b_tile * dim, shared, result.cols);
                if i > 0 {
                    b.address = LocalAddress::Nowhere;
                }
                self.unrolled.multiply(a, b, result, bias_loads + loads);
            }
        }
    }

    fn store(&mut self, first_row: usize) {
        for (i, j, blocks) in self.results(self.blocks_per_store()) {
            self.store_after_product(self.mvout(first_row, i, j, blocks), i, j + blocks - 1);
        }
    }

    /// Moves the result to the scratchpad.
    fn keep(&mut self, first_row: usize, target_row: usize) {
        for (i, j, _) in self.results(1) {
            let from = self.stored(first_row, i, j, 1);
            let instruction = Instruction::StoreLocal { from, to: self.result_row(target_row, i, j), stride: 1 };
            self.store_after_product(instruction, i, j);
        }
    }

    fn store_after_product(&mut self, instruction: Instruction, i: usize, j: usize) {
        let Matmul { i: height, j: width, k: depth, .. } = *self.matmul;
        let products = ((depth.tiles - 1) * width.tiles + j) * height.tiles + i + 1;
        let after_executes = self.unrolled.executes.len().min(2 * products);
        self.unrolled.stores.push(Step { instruction, after_loads: 0, after_executes });
    }

    /// Measures a few rows at a time, in two passes, and then stores them.
    fn normalise(&mut self, first_row: usize, passes: [[Statistic; 2]; 2]) {
        let Matmul { i: height, .. } = *self.matmul;
        let rows_at_once = if self.hardware.isa == Isa::Current { 2 } else { 4 };
        for (first, count) in pieces(height.elements(0, height.tiles, self.dim), rows_at_once) {
            for pass in [Some(passes[0]), Some(passes[1]), None] {
                for set in 0..count {
                    self.unrolled.store_last(Instruction::ConfigNormaliser(NormaliserConfig { set, constants: None }));
                    self.pass_over_row(first_row, first + set, pass);
                }
            }
        }
    }

    fn pass_over_row(&mut self, first_row: usize, row: usize, pass: Option<[Statistic; 2]>) {
        let Matmul { j: width, c, .. } = *self.matmul;
        let (i, within) = (row / self.dim, row % self.dim);
        for (j, blocks) in pieces(width.tiles, self.blocks_per_store()) {
            let from = Tile { rows: 1, ..self.stored(first_row + within, i, j, blocks) };
            self.unrolled.store_last(match pass {
                Some(pass) => Instruction::Measure { from, statistic: pass[usize::from(j + blocks == width.tiles)] },
                None => Instruction::Store { from, to: offset(c.address, row * c.stride + j * self.dim) },
            });
        }
    }

    /// Loads A into the accumulator, adds B to it and stores the sum.
    fn add(&mut self, first_row: usize) {
        let Matmul { i: height, j: width, c, ref skips, .. } = *self.matmul;
        let at = |accumulate| move |row| accumulator(first_row + row, accumulate, false);
        let a = if skips.a { Vec::new() } else { self.operand(0, width, height, false, at(false)) };
        let b = if skips.b { Vec::new() } else { self.operand(1, height, width, true, at(true)) };
        for &(_, load) in a.iter().chain(&b) {
            self.unrolled.load(load);
        }
        if c.address == 0 || skips.stores {
            return;
        }
        for (i, j, blocks) in self.results(self.blocks_per_store()) {
            let after_loads = a.len() + b.partition_point(|&(place, _)| place < (i, j + blocks));
            let instruction = self.mvout(first_row, i, j, blocks);
            self.unrolled.stores.push(Step { instruction, after_loads, after_executes: 0 });
        }
    }

    fn mvout(&self, first_row: usize, i: usize, j: usize, blocks: usize) -> Instruction {
        let to = self.address(self.matmul.c, i, j, if self.matmul.c_is_int32 { 4 } else { 1 });
        Instruction::Store { from: self.stored(first_row, i, j, blocks), to }
    }

    fn blocks_per_store(&self) -> usize {
        if self.matmul.c_is_int32 { 1 } else { blocks_per_transfer(1, self.hardware) }
    }

    /// The result's tiles, column by column and up to `wide` side by side, as `i`, `j` and a count.
    fn results(&self, wide: usize) -> impl Iterator<Item = (usize, usize, usize)> + use<> {
        let height = self.matmul.i.tiles;
        pieces(self.matmul.j.tiles, wide).flat_map(move |(j, blocks)| (0..height).map(move |i| (i, j, blocks)))
    }

    fn result_row(&self, first_row: usize, i: usize, j: usize) -> usize {
        first_row + (i * self.matmul.j.tiles + j) * self.dim
    }

    fn result(&self, address: LocalAddress, i: usize, j: usize, blocks: usize) -> Tile {
        Tile {
            address,
            rows: self.matmul.i.elements(i, 1, self.dim),
            cols: self.matmul.j.elements(j, blocks, self.dim),
        }
    }

    fn stored(&self, first_row: usize, i: usize, j: usize, blocks: usize) -> Tile {
        self.result(accumulator(self.result_row(first_row, i, j), false, self.matmul.c_is_int32), i, j, blocks)
    }

    fn address(&self, matrix: Matrix, row: usize, col: usize, element_bytes: usize) -> u64 {
        offset(matrix.address, (row * matrix.stride + col) * self.dim * element_bytes)
    }
}
