//! Groups the pixels of the result into tiles.
//!
//! The pixels of a tile all have the same taps of the window inside the image, so padding is skipped, not
//! multiplied. Tiles of the interior lie on a grid. The others are listed in a table made at compile time.

use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Compute, Index};
use merlin_codegen::{Contraction, LayerBuilder};
use std::ops::Range;

/// A rectangle of pixels, and the rectangle of taps that lie inside the image for each of them.
#[derive(Clone)]
pub(super) struct Region {
    pub pixels: [Range<usize>; 2],
    taps: [Range<usize>; 2],
}

impl Region {
    pub fn all(op: &Contraction) -> Vec<Self> {
        let [rows, columns] = [0, 1].map(|axis| spans(op, axis));
        let pairs = rows.iter().flat_map(|row| columns.iter().map(move |column| (row.clone(), column.clone())));
        pairs.map(|(row, column)| Self { pixels: [row.0, column.0], taps: [row.1, column.1] }).collect()
    }

    pub fn area(&self) -> usize {
        self.pixels[0].len() * self.pixels[1].len()
    }

    pub fn taps(&self) -> usize {
        self.taps[0].len() * self.taps[1].len()
    }

    /// The tiles that cover the region row by row. The last of each row may overlap its neighbour.
    pub fn grid(&self, height: usize) -> [usize; 2] {
        [self.pixels[0].len(), self.pixels[1].len().div_ceil(height)]
    }
}

/// The runs of positions along one axis that have the same taps inside the image, each with those taps.
fn spans(op: &Contraction, axis: usize) -> Vec<(Range<usize>, Range<usize>)> {
    let window = &op.window;
    let mut spans = Vec::<(Range<usize>, Range<usize>)>::new();
    for position in 0..op.positions[axis] {
        let taps_before = |edge: usize| {
            let distance = edge.saturating_sub(position * window.stride[axis]);
            distance.div_ceil(window.dilation[axis]).min(window.size[axis])
        };
        let taps = taps_before(window.pad_before[axis])..taps_before(window.pad_before[axis] + op.image[axis]);
        let taps = if taps.is_empty() { 0..0 } else { taps };
        match spans.last_mut() {
            Some((positions, last)) if *last == taps => positions.end += 1,
            _ => spans.push((position..position + 1, taps)),
        }
    }
    spans
}

/// Which tile computes each pixel of an image.
#[derive(Clone)]
pub(super) struct Cover {
    /// The pixels in a tile.
    pub height: usize,
    pub interior: Option<Region>,
    pub listed: Vec<Region>,
}

impl Cover {
    /// Lists every tile.
    pub fn listed(regions: &[Region], height: usize) -> Self {
        Self { height, interior: None, listed: regions.to_vec() }
    }

    /// Puts what it can on a grid; `None` if that is nothing.
    pub fn with_grid(op: &Contraction, regions: &[Region], height: usize) -> Option<Self> {
        let is_whole = |region: &Region| region.taps() == op.window.size[0] * op.window.size[1];
        let found = regions.iter().position(|region| is_whole(region) && region.pixels[1].len() >= height)?;
        let mut listed = regions.to_vec();
        let mut interior = listed.remove(found);
        // Where there is a table anyway, it takes the columns that would make tiles overlap.
        let (end, spare) = (interior.pixels[1].end, interior.pixels[1].len() % height);
        if spare > 0 && !listed.is_empty() {
            interior.pixels[1].end -= spare;
            listed.push(Region { pixels: [interior.pixels[0].clone(), end - spare..end], ..interior.clone() });
        }
        Some(Self { height, interior: Some(interior), listed })
    }

    /// How many of a listed region's pixels go one at a time. Otherwise a last tile repeats a pixel to fill up.
    pub fn singles(&self, region: &Region) -> usize {
        let spare = region.area() % self.height;
        if spare * 2 <= self.height { spare } else { 0 }
    }
}

/// A few pixels of the result.
pub(super) struct Tile {
    /// For each pixel, the offset in bytes of the input under its first tap, and of its result.
    pub inputs: Vec<Index>,
    pub results: Vec<Index>,
    /// The place in the window of the first tap that is inside the image, and the rows and columns of those that are.
    pub first_tap: Index,
    pub taps: [Index; 2],
    /// On a grid, the bytes from one pixel's input to the next's, and from this tile's to the next's. That is always one of the grid.
    pub grid: Option<(usize, Index)>,
}

/// A [`Cover`] with its tables in place.
pub(super) struct Tiles<'p> {
    op: &'p Contraction<'p>,
    cover: &'p Cover,
    /// The bytes in a pixel of the input and of the result.
    pitch: [usize; 2],
    tables: Vec<Table>,
}

/// Each entry is the fields of a [`Tile`] as i32s: first tap, taps, inputs, results.
struct Table {
    address: Address,
    height: usize,
    entries: usize,
}

const TAP_FIELDS: usize = 3;

impl<'p> Tiles<'p> {
    pub fn new(layer: &mut LayerBuilder, op: &'p Contraction<'p>, cover: &'p Cover, pitch: [usize; 2]) -> Self {
        let mut tiles = Self { op, cover, pitch, tables: Vec::new() };
        let (mut whole, mut singles) = (Vec::new(), Vec::new());
        for region in &cover.listed {
            let [rows, columns] = &region.pixels;
            let pixels: Vec<_> = rows.clone().flat_map(|y| columns.clone().map(move |x| [y, x])).collect();
            let (together, alone) = pixels.split_at(pixels.len() - cover.singles(region));
            together.chunks(cover.height).for_each(|pixels| tiles.add_entry(&mut whole, region, pixels, cover.height));
            alone.chunks(1).for_each(|pixel| tiles.add_entry(&mut singles, region, pixel, 1));
        }
        for (bytes, height) in [(whole, cover.height), (singles, 1)].into_iter().filter(|(bytes, _)| !bytes.is_empty())
        {
            let entries = bytes.len() / 4 / (TAP_FIELDS + 2 * height);
            tiles.tables.push(Table { address: layer.constant("tiles", bytes), height, entries });
        }
        tiles
    }

    fn add_entry(&self, table: &mut Vec<u8>, region: &Region, pixels: &[[usize; 2]], height: usize) {
        let first = [region.taps[0].start, region.taps[1].start];
        let taps = [first[0] * self.op.window.size[1] + first[1], region.taps[0].len(), region.taps[1].len()];
        let pixels = (0..height).map(|row| pixels[row.min(pixels.len() - 1)].map(Index::from));
        let (inputs, results): (Vec<_>, Vec<_>) = pixels.map(|pixel| self.offsets(&pixel, first).into()).unzip();
        let inputs = inputs.into_iter().map(|input: Index| input * (region.taps() > 0));
        for field in taps.map(Index::from).into_iter().chain(inputs).chain(results) {
            table.extend((field.constant().expect("the pixels are constants") as i32).to_le_bytes());
        }
    }

    /// Where the input under one tap of a pixel lies in its image, and where its result does.
    fn offsets(&self, pixel: &[Index; 2], tap: [usize; 2]) -> [Index; 2] {
        let (op, window) = (self.op, &self.op.window);
        let [y, x] = [0, 1].map(|axis| {
            &pixel[axis] * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad_before[axis]
        });
        [(y * op.image[1] + x) * self.pitch[0], (&pixel[0] * op.positions[1] + &pixel[1]) * self.pitch[1]]
    }

    /// Runs `body` on each tile of one image. Its code is emitted once for the grid and once for each table.
    pub fn for_each(&self, code: &mut Builder, image: &Index, body: &dyn Fn(&mut Builder, &Tile)) {
        let (op, height) = (self.op, self.cover.height);
        let input = code.bind("image", image * (op.image[0] * op.image[1] * self.pitch[0]));
        let result = code.bind("image", image * (op.positions[0] * op.positions[1] * self.pitch[1]));
        if let Some(region) = &self.cover.interior {
            let ([rows, columns], grid) = (&region.pixels, region.grid(height));
            code.repeat_rolled("y", grid[0], |code, y| {
                code.repeat_rolled("tile", grid[1], |code, tile| {
                    let offsets = |y: Index, tile: Index| {
                        let x = (tile * height).min(columns.len() - height) + columns.start;
                        self.offsets(&[y + rows.start, x], [0, 0])
                    };
                    let [from, to] = offsets(y.clone(), tile.clone());
                    let is_last = tile.equals(grid[1] - 1);
                    let [next, _] = offsets((&y + &is_last).min(grid[0] - 1), is_last.select(0, tile + 1));
                    let grid = Some((op.window.stride[1] * self.pitch[0], next - &from));
                    let (from, to) = (code.bind("from", &input + from), code.bind("to", &result + to));
                    let inputs = (0..height).map(|row| &from + row * op.window.stride[1] * self.pitch[0]).collect();
                    let results = (0..height).map(|row| &to + row * self.pitch[1]).collect();
                    body(
                        code,
                        &Tile { inputs, results, first_tap: 0.into(), taps: op.window.size.map(Index::from), grid },
                    );
                });
            });
        }
        for Table { address, height, entries } in &self.tables {
            code.repeat_rolled("tile", *entries, |code, entry| {
                let mut field = |number: usize| {
                    let address = address.plus((&entry * (TAP_FIELDS + 2 * height) + number) * 4);
                    let value = code.define(DType::I32, Compute::Load(address));
                    code.index_of(value)
                };
                let (first_tap, taps) = (field(0), [field(1), field(2)]);
                let inputs = (0..*height).map(|row| &input + field(TAP_FIELDS + row)).collect();
                let results = (0..*height).map(|row| &result + field(TAP_FIELDS + height + row)).collect();
                body(code, &Tile { inputs, results, first_tap, taps, grid: None });
            });
        }
    }
}
