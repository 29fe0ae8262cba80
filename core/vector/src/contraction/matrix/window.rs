//! How a window's taps become offsets in packed planes, so that each input is packed once and not once for each tap.
//!
//! A *plane* holds a step's bytes of each pixel of a block, row by row. With a stride, each *phase* has planes of its own,
//! of every so many pixels. A tap is then a phase and a shift. Where a plane's rows are longer than those of the result,
//! the positions between them are *holes*, whose sums mean nothing.

use merlin_codegen::Contraction;

/// The taps along one axis.
#[derive(Clone)]
pub(super) struct Axis {
    pub stride: usize,
    /// Each phase's first pixel, and the greatest shift within it.
    pub phases: Vec<(usize, usize)>,
    /// Each tap's phase and shift.
    pub taps: Vec<(usize, usize)>,
}

impl Axis {
    fn new(size: usize, stride: usize, dilation: usize) -> Self {
        let mut axis = Self { stride, phases: Vec::new(), taps: Vec::new() };
        for pixel in (0..size).map(|tap| tap * dilation) {
            let phase = axis.phases.iter().position(|phase| phase.0 == pixel % stride).unwrap_or(axis.phases.len());
            axis.phases.resize(axis.phases.len().max(phase + 1), (pixel % stride, 0));
            axis.phases[phase].1 = pixel / stride;
            axis.taps.push((phase, pixel / stride));
        }
        axis
    }

    /// The pixels that a plane has beyond those of the result.
    pub fn halo(&self) -> usize {
        self.phases.iter().map(|phase| phase.1).max().unwrap_or(0)
    }
}

#[derive(Clone)]
pub(super) struct Window {
    pub axes: [Axis; 2],
    /// The bytes of a pixel that each tap multiplies.
    pub run: usize,
    /// The pixels of padding that can end one whole row of a plane and start the next.
    pub shared: usize,
}

impl Window {
    /// As it is and, if a row of taps is contiguous, with that as one tap. This leaves no holes, and fills the steps of a
    /// layer with few channels, but packs each pixel several times.
    pub fn all(op: &Contraction) -> Vec<Self> {
        let (window, run) = (&op.window, op.channels);
        let [rows, columns] =
            [0, 1].map(|axis| Axis::new(window.size[axis], window.stride[axis], window.dilation[axis]));
        let is_contiguous = window.size[1] > 1 && window.dilation[1] == 1 && op.groups == 1;
        let merged =
            Self { axes: [rows.clone(), Axis::new(1, window.stride[1], 1)], run: run * window.size[1], shared: 0 };
        let shared =
            if window.stride[1] == 1 { window.pad_before[1].min(window.pad_after[1]).min(columns.halo()) } else { 0 };
        [Self { axes: [rows, columns], run, shared }].into_iter().chain(is_contiguous.then_some(merged)).collect()
    }

    pub fn taps(&self) -> usize {
        self.axes[0].taps.len() * self.axes[1].taps.len()
    }

    pub fn phases(&self) -> usize {
        self.axes[0].phases.len() * self.axes[1].phases.len()
    }
}
