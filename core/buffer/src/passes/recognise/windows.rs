//! Finds the axes of an operand over which a window slides.

use super::loops::{Axis, Loops};
use super::operand::Operand;
use crate::generic::Affine;
use crate::op::Window;
use crate::verify::limits;

/// An operand as an image. Each pair is rows, then columns, and each axis has one loop at most.
pub struct Sliding {
    pub window: Window,
    /// The loops that move the window, and those that move within it.
    pub positions: [Axis; 2],
    pub taps: [Axis; 2],
    /// The image, over new loops that visit its `cells` once each.
    pub image: Operand,
    pub cells: [Axis; 2],
    pub loops: Loops,
}

impl Sliding {
    /// `shape` is that of the operand's tensor. Only `movable` loops may move the window. Unless the window
    /// `may_pad`, any padding becomes part of the image.
    pub fn find(loops: &Loops, spelt: &Operand, shape: &[usize], movable: &[usize], may_pad: bool) -> Option<Self> {
        let operand = loops.simplified(spelt);
        let uses = |index| operand.at.iter().flat_map(|at| &at.terms).filter(|term| term.0 == index).count();
        let slides = |axis: usize| {
            let has = |is_parallel| spelt.at[axis].terms.iter().any(|term| (term.0 < loops.rank) == is_parallel);
            has(true) && has(false)
        };
        let split = |axis: usize| {
            let terms = &operand.at[axis].terms;
            let (position, tap): (Vec<_>, Vec<_>) = terms.iter().partition(|term| term.0 < loops.rank);
            let suits = position.len() <= 1
                && tap.len() <= 1
                && position.iter().all(|term: &(usize, i64)| movable.contains(&term.0))
                && terms.iter().all(|&(index, step)| step > 0 && uses(index) == 1);
            suits.then(|| (axis, position.first().copied(), tap.first().copied()))
        };
        let spatial: Vec<_> = (0..shape.len()).filter(|&axis| slides(axis)).filter_map(split).collect();
        let first = 2usize.checked_sub(spatial.len()).filter(|_| !spatial.is_empty())?;

        let mut found = Self {
            window: Window::dense([1, 1]),
            positions: Default::default(),
            taps: Default::default(),
            cells: Default::default(),
            image: operand.clone(),
            loops: loops.clone(),
        };
        for (side, (axis, position, tap)) in (first..).zip(spatial) {
            let [stride, dilation] = [position, tap].map(|term| term.map_or(1, |term| term.1));
            found.positions[side].extend(position.map(|term| term.0));
            found.taps[side].extend(tap.map(|term| term.0));
            let (low, high) = operand.at[axis].bounds(&loops.extents);
            let last = shape[axis] as i64 - 1;
            if high.checked_sub(low)? >= limits::ELEMENTS as i64 {
                return None;
            }
            // A remainder too short for another step may stay in the image, which saves a copy.
            let end = if high <= last && last - high < stride { last } else { high };
            let is_padded = may_pad && low <= last && high >= 0;
            let (start, end) = if is_padded { (low.max(0), end.min(last)) } else { (low, end) };

            let window = &mut found.window;
            window.size[side] = loops.extent(&found.taps[side]);
            (window.stride[side], window.dilation[side]) = (stride as usize, dilation as usize);
            (window.pad_before[side], window.pad_after[side]) = ((start - low) as usize, (high - end).max(0) as usize);
            found.image.at[axis] = Affine::constant(start);
            if end > start {
                found.image.at[axis].terms.push((found.loops.extents.len(), 1));
                found.cells[side].push(found.loops.extents.len());
                found.loops.extents.push((end - start + 1) as usize);
            }
        }
        Some(found)
    }

    /// Those of these loops that have no part in the window.
    pub fn others(&self, loops: &[usize]) -> Axis {
        let is_taken = |index: &usize| self.positions.iter().chain(&self.taps).any(|axis| axis.contains(index));
        loops.iter().copied().filter(|index| !is_taken(index)).collect()
    }
}

pub fn nhwc(batch: &Axis, [rows, columns]: &[Axis; 2], channels: &Axis) -> Vec<Axis> {
    vec![batch.clone(), rows.clone(), columns.clone(), channels.clone()]
}
