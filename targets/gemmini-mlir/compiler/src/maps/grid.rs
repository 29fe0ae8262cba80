//! Cuts strided memory into *units*: the matrices that one load or store moves.

use crate::emit::piece;
use merlin_codegen::ir::{Builder, Index};

/// The places of the streams in a [`Space`]. Further operands follow the first.
pub const RESULT: usize = 0;
pub const SEEDS: usize = 1;
pub const OPERAND: usize = 2;

/// Where one tensor has the element for each point of a [`Space`].
#[derive(Clone)]
pub struct Stream {
    pub offset: usize,
    pub strides: Vec<usize>,
}

#[derive(Clone)]
pub struct Space {
    pub shape: Vec<usize>,
    pub streams: Vec<Stream>,
}

impl Space {
    /// Keeps these axes, in this order.
    fn reordered(mut self, axes: &[usize]) -> Self {
        for list in self.streams.iter_mut().map(|stream| &mut stream.strides).chain([&mut self.shape]) {
            *list = axes.iter().map(|&axis| list[axis]).collect();
        }
        self
    }

    /// With the fewest axes.
    fn merged(mut self) -> Self {
        let mut kept = Vec::<usize>::new();
        for axis in (0..self.shape.len()).rev() {
            let follows = |&&inner: &&usize| {
                self.streams.iter().all(|it| it.strides[axis] == it.strides[inner] * self.shape[inner])
            };
            match kept.first().filter(follows) {
                Some(&inner) => self.shape[inner] *= self.shape[axis],
                None if self.shape[axis] > 1 => kept.insert(0, axis),
                None => {}
            }
        }
        self.reordered(&kept)
    }

    /// Adds an innermost axis, with the strides that `stride` gives for each stream.
    fn with_axis(mut self, extent: usize, stride: impl Fn(&Stream) -> usize) -> Self {
        self.shape.push(extent);
        self.streams.iter_mut().for_each(|stream| stream.strides.push(stride(stream)));
        self
    }

    /// Folds the last axis into rows of `width`. What is left of it is a second space.
    fn folded(mut self, width: usize) -> Vec<Self> {
        let (last, mut rest) = (self.shape.len() - 1, self.clone());
        (self.shape[last], rest.shape[last]) = (self.shape[last] / width, self.shape[last] % width);
        rest.streams.iter_mut().for_each(|stream| stream.offset += stream.strides[last] * self.shape[last] * width);
        self = self.with_axis(width, |stream| stream.strides[last]);
        self.streams.iter_mut().for_each(|stream| stream.strides[last] *= width);
        [self, rest].into_iter().filter(|space| !space.shape.contains(&0)).collect()
    }
}

/// A space whose last two axes are the rows and the columns of its units.
pub struct Grid {
    space: Space,
    /// The most rows and columns of a unit.
    pub unit: [usize; 2],
    /// Whether the operand's elements are adjacent along the rows, and not along the columns.
    pub is_transposed: bool,
}

/// One unit of a grid.
pub struct Unit {
    at: Vec<Index>,
    pub rows: Index,
    pub columns: Index,
}

impl Grid {
    /// `None` unless the result has adjacent elements, and so has each operand, unless every unit `is_filled` alike.
    pub fn over(space: Space, [rows, width]: [usize; 2], is_filled: bool) -> Option<Vec<Self>> {
        let space = space.merged();
        let last = space.shape.len().checked_sub(1).filter(|&last| space.streams[RESULT].strides[last] == 1)?;
        let operands = &space.streams[OPERAND..];
        let adjacent = (0..=last).rev().find(|&axis| is_filled || operands.iter().all(|it| it.strides[axis] == 1))?;
        let (is_transposed, longest) = (adjacent != last, space.shape[..last].iter().copied().max().unwrap_or(0));
        let spaces =
            if !is_transposed && space.shape[last] / width > longest { space.folded(width) } else { vec![space] };
        let grid = |space: Space| {
            let (last, space) = (space.shape.len() - 1, space.with_axis(1, |_| 0));
            let fullest = (0..last).max_by_key(|&axis| space.shape[axis].min(4 * rows)).unwrap_or(last + 1);
            let row_axis = if is_transposed { adjacent } else { fullest };
            let order = Vec::from_iter((0..last).filter(|&axis| axis != row_axis).chain([row_axis, last]));
            let unit = [rows.min(space.shape[row_axis]), width.min(space.shape[last])];
            Self { space: space.reordered(&order), unit, is_transposed }
        };
        Some(spaces.into_iter().map(grid).collect())
    }

    /// How far a unit reaches along each axis.
    fn spans(&self) -> impl Iterator<Item = usize> {
        std::iter::repeat_n(1, self.space.shape.len() - 2).chain(self.unit)
    }

    pub fn units(&self) -> usize {
        self.space.shape.iter().zip(self.spans()).map(|(extent, span)| extent.div_ceil(span)).product()
    }

    pub fn locate(&self, code: &mut Builder, number: Index) -> Unit {
        let mut later = self.units();
        let (number, mut at, mut sizes) = (code.bind_within("unit", number, later), Vec::new(), Vec::new());
        for (&extent, span) in self.space.shape.iter().zip(self.spans()) {
            later /= extent.div_ceil(span);
            let position = code.bind("at", &number / later % extent.div_ceil(span));
            sizes.push(piece(extent, &position, span));
            at.push(position * span);
        }
        let [rows, columns] = [2, 1].map(|back| code.bind("size", sizes[sizes.len() - back].clone()));
        Unit { at, rows, columns }
    }

    /// Of a unit's first element in a stream.
    pub fn offset(&self, stream: usize, unit: &Unit) -> Index {
        let Stream { offset, strides } = &self.space.streams[stream];
        unit.at.iter().zip(strides).fold(Index::from(*offset), |sum, (at, &stride)| sum + at * stride)
    }

    /// From one row of a unit to the next, and from one column.
    pub fn strides(&self, stream: usize) -> [usize; 2] {
        let strides = &self.space.streams[stream].strides;
        [2, 1].map(|back| strides[strides.len() - back])
    }
}
