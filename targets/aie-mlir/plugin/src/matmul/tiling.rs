//! Chooses the tiles, blocks and FIFOs of one matrix product, within the device's memories and DMA channels.
//!
//! Multipliers stand in a grid. Those of a row share a stream of left blocks, and those of a column a stream of right
//! blocks, which takes both of a tile's DMA inputs. So each column has one more core, its finisher, which receives
//! the biases and scales, applies the epilogue, and joins the column's sums into one stream for the host.

use merlin_aie_device::{Device, Tile, TileKind};
use merlin_buffer::DType;
use std::collections::BTreeMap;

/// Above the first compute row. Two multipliers are the finisher's neighbours, and need no DMA to reach it.
const MULTIPLIER_ROWS: [i64; 3] = [0, 2, 3];
const FINISHER_ROW: i64 = 1;
/// The longest sides to try for a block of sums.
const SIDES: [usize; 5] = [64, 32, 16, 8, 4];
/// A DMA moves whole words of this many bytes.
const WORD: usize = 4;
/// The i32 values in a core's vector register.
const LANES: usize = 16;
/// One object is filled while the other is used.
const DOUBLE_BUFFERED: usize = 2;

/// `batches` products of `rows` by `depth` and `depth` by `columns` signed integers.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub batches: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub lhs: DType,
    pub rhs: DType,
    pub result: DType,
    /// How many of the epilogue's stages have a value for each column.
    pub vectors: usize,
}

/// One run of the device makes `grid` blocks of every batch's result. The host runs it until all are made.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub product: Product,
    /// The rows, depth and columns of a block.
    pub block: [usize; 3],
    /// The rows and columns of multipliers.
    pub grid: [usize; 2],
    /// One for each row of the grid.
    pub lhs: Vec<Fifo>,
    /// One for each column of the grid, as are `sums` and `results`.
    pub rhs: Vec<Fifo>,
    pub vectors: Option<Fifo>,
    /// From each multiplier of a column to its finisher.
    pub sums: Vec<Vec<Fifo>>,
    pub results: Vec<Fifo>,
}

#[derive(Clone, Debug)]
pub struct Fifo {
    pub name: String,
    pub producer: Tile,
    pub consumers: Vec<Tile>,
    pub shape: [usize; 2],
    pub dtype: DType,
    pub depth: usize,
}

impl Fifo {
    pub fn object_bytes(&self) -> usize {
        self.shape[0] * self.shape[1] * self.dtype.size()
    }

    pub fn tiles(&self) -> impl Iterator<Item = Tile> {
        [self.producer].into_iter().chain(self.consumers.iter().copied())
    }
}

impl Tiling {
    /// The largest grid that fits, with the largest blocks. The names of its FIFOs start with `prefix`.
    pub fn new(device: &Device, product: Product, prefix: &str) -> Option<Self> {
        let rows = usize::from(device.compute.rows).saturating_sub(1).min(MULTIPLIER_ROWS.len());
        let grids = (1..=rows).rev().flat_map(|r| (1..=device.shim_dma_columns.len()).rev().map(move |c| [r, c]));
        let mut plans = grids.flat_map(|grid| SIDES.map(|side| Self::within(device, product, prefix, grid, side)));
        plans.find(|tiling| tiling.fits(device))
    }

    fn within(device: &Device, product: Product, prefix: &str, most: [usize; 2], side: usize) -> Self {
        // Even blocks pad less than full ones with a remainder.
        let even = |extent: usize, ways: usize, limit: usize| extent.div_ceil(ways * extent.div_ceil(ways * limit));
        let m = even(product.rows, most[0], side);
        let k = even(product.depth, 1, 2 * side).next_multiple_of(WORD);
        let n = even(product.columns, most[1], side);
        let n = n.next_multiple_of(n.next_power_of_two().clamp(WORD, LANES));
        let [rows, columns] = [most[0].min(product.rows.div_ceil(m)), most[1].min(product.columns.div_ceil(n))];

        let shims = &device.shim_dma_columns;
        let shim = |stream: usize| Tile { column: shims[stream % shims.len()].into(), row: 0 };
        let core = |column: usize, above: i64| Tile { row: device.first_compute_row() + above, ..shim(column) };
        let multiplier = |row: usize, column: usize| core(column, MULTIPLIER_ROWS[row]);
        let finisher = |column: usize| core(column, FINISHER_ROW);
        let fifo = |name: String, producer, consumers, shape, dtype| Fifo {
            name: format!("{prefix}_{name}"),
            producer,
            consumers,
            shape,
            dtype,
            depth: DOUBLE_BUFFERED,
        };
        let lhs = |row| {
            let consumers = (0..columns).map(|column| multiplier(row, column)).collect();
            fifo(format!("lhs{row}"), shim(columns + row), consumers, [m, k], product.lhs)
        };
        let rhs = |column| {
            let consumers = (0..rows).map(|row| multiplier(row, column)).collect();
            fifo(format!("rhs{column}"), shim(column), consumers, [k, n], product.rhs)
        };
        let vectors = || {
            let (consumers, shape) = ((0..columns).map(finisher).collect(), [product.vectors, columns * n]);
            Fifo { depth: 1, ..fifo("vectors".into(), shim(columns + rows), consumers, shape, DType::I32) }
        };
        let sums = |row, column| {
            fifo(format!("sums{row}_{column}"), multiplier(row, column), vec![finisher(column)], [m, n], DType::I32)
        };
        let results =
            |column| fifo(format!("results{column}"), finisher(column), vec![shim(column)], [m, n], product.result);
        Self {
            product,
            block: [m, k, n],
            grid: [rows, columns],
            lhs: (0..rows).map(lhs).collect(),
            rhs: (0..columns).map(rhs).collect(),
            vectors: (product.vectors > 0).then(vectors),
            sums: (0..columns).map(|column| (0..rows).map(|row| sums(row, column)).collect()).collect(),
            results: (0..columns).map(results).collect(),
        }
    }

    pub fn fifos(&self) -> impl Iterator<Item = &Fifo> {
        self.lhs.iter().chain(&self.rhs).chain(&self.vectors).chain(self.sums.iter().flatten()).chain(&self.results)
    }

    /// How many pairs of blocks make one block of sums.
    pub fn steps(&self) -> usize {
        self.product.depth.div_ceil(self.block[1])
    }

    /// How many sums a multiplier works on at once. It divides a block's columns.
    pub fn lanes(&self) -> usize {
        self.block[2].min(LANES)
    }

    /// The objects that neighbours share are counted on both, since either tile may be chosen to hold them.
    fn fits(&self, device: &Device) -> bool {
        let mut needs = BTreeMap::<Tile, (usize, [usize; 2])>::new();
        for fifo in self.fifos() {
            let producer = fifo.producer;
            let is_shared = matches!(fifo.consumers[..], [tile] if device.reaches(tile, producer) || device.reaches(producer, tile));
            for tile in fifo.tiles() {
                let (bytes, channels) = needs.entry(tile).or_insert((device.stack_bytes as usize, [0; 2]));
                *bytes += fifo.depth * fifo.object_bytes();
                channels[usize::from(tile == producer)] += usize::from(!is_shared);
            }
        }
        needs.into_iter().all(|(tile, (bytes, channels))| {
            (device.kind(tile) == Some(TileKind::Shim) || bytes as u64 <= device.memory_bytes(tile))
                && channels.iter().all(|&count| count <= device.dma_channels(tile))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use merlin_plugin::Target;

    const LARGE: Product = Product {
        batches: 1,
        rows: 960,
        depth: 1024,
        columns: 1024,
        lhs: DType::I32,
        rhs: DType::I32,
        result: DType::I32,
        vectors: 1,
    };

    fn tiling(product: Product, change: impl Fn(&mut Device)) -> Option<([usize; 2], [usize; 3])> {
        let contract = serde_yaml::from_str(crate::HOME_FILES[0].1).unwrap();
        let mut device = Device::of(&Target { contract, ..Target::default() }).unwrap();
        change(&mut device);
        Tiling::new(&device, product, "p").map(|tiling| (tiling.grid, tiling.block))
    }

    #[test]
    fn a_product_takes_only_the_tiles_that_it_can_use() {
        assert_eq!(tiling(LARGE, |_| ()), Some(([3, 4], [32, 64, 32])));
        assert_eq!(tiling(Product { rows: 1, depth: 1, columns: 5, ..LARGE }, |_| ()), Some(([1, 2], [1, 4, 4])));
    }

    #[test]
    fn blocks_shrink_with_the_memory() {
        assert_eq!(tiling(LARGE, |device| device.compute.memory_bytes = 16 << 10), Some(([3, 4], [16, 32, 16])));
        assert_eq!(tiling(LARGE, |device| device.compute.memory_bytes = 1 << 10), None);
    }

    #[test]
    fn the_grid_shrinks_with_the_channels() {
        let grid = |change: fn(&mut Device)| tiling(LARGE, change).map(|(grid, _)| grid);
        assert_eq!(grid(|device| device.shim_dma_columns = vec![1, 2]), Some([2, 1]));
        // Without its neighbours' memory, a finisher has a channel for only one multiplier.
        assert_eq!(grid(|device| device.neighbours.clear()), Some([1, 4]));
        assert_eq!(grid(|device| device.compute.dma_channels = 1), None);
    }
}
