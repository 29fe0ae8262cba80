//! Shapes a loop nest for an in-order core: few loops, with independent elements side by side in the innermost.

use crate::ir::{Builder, Index};

/// The coordinates of the elements that are computed together.
pub(super) type Lanes = [Vec<Index>];

/// Folds each loop into the next where `contiguous(outer, inner, extent of inner)` says that one step of the outer
/// is the same as running past the end of the inner. The outer loop is left with an extent of 1.
pub fn merge_loops(extents: &[usize], contiguous: impl Fn(usize, usize, usize) -> bool) -> Vec<usize> {
    let mut merged = extents.to_vec();
    let mut loops = (0..extents.len()).rev().filter(|&axis| extents[axis] != 1);
    let Some(mut inner) = loops.next() else { return merged };
    for outer in loops {
        if contiguous(outer, inner, merged[inner]) {
            merged[inner] *= std::mem::replace(&mut merged[outer], 1);
        } else {
            inner = outer;
        }
    }
    merged
}

/// Visits every point of a space, up to `width` neighbours at a time.
pub(super) fn nest(code: &mut Builder, extents: &[usize], width: usize, visit: &dyn Fn(&mut Builder, &Lanes)) {
    let (widths, enter) = (&widths(extents, width), &|_: &mut Builder, _: &(), _: &Lanes| ());
    Walk { extents, widths, enter, visit: &|code, (), at| visit(code, at) }.run(code, &());
}

/// How many neighbours to take along each axis, so that there are `width` at most.
pub(super) fn widths(extents: &[usize], mut width: usize) -> Vec<usize> {
    let mut widths = vec![1; extents.len()];
    for (axis, &extent) in extents.iter().enumerate().rev() {
        // A width that divides the extent saves the code for a remainder.
        let divisor = (width / 2 + 1..=width).rev().find(|&divisor| extent.is_multiple_of(divisor));
        widths[axis] = if extent <= width { extent.max(1) } else { divisor.unwrap_or(width) };
        width /= widths[axis];
    }
    widths
}

pub(super) type Step<'a, State, Next> = &'a dyn Fn(&mut Builder, &State, &Lanes) -> Next;

/// Loops that hand a state inwards, such as the values that have been hoisted so far.
pub(super) struct Walk<'a, State> {
    pub extents: &'a [usize],
    pub widths: &'a [usize],
    /// Runs before each loop, with the coordinates of those around it.
    pub enter: Step<'a, State, State>,
    pub visit: Step<'a, State, ()>,
}

impl<State> Walk<'_, State> {
    pub fn run(&self, code: &mut Builder, state: &State) {
        self.descend(code, state, &[Vec::new()]);
    }

    fn descend(&self, code: &mut Builder, state: &State, outer: &Lanes) {
        let axis = outer[0].len();
        let Some(&extent) = self.extents.get(axis) else { return (self.visit)(code, state, outer) };
        let entered = (extent > 1).then(|| (self.enter)(code, state, outer));
        let (groups, width) = (extent / self.widths[axis], self.widths[axis]);
        for (start, count, width) in [(0, groups, width), (groups * width, extent % width, 1)] {
            code.repeat_rolled("i", count, |code, group| {
                let first = group * width + start;
                let positions: Vec<_> = (0..width).map(|lane| &first + lane).collect();
                let lanes =
                    outer.iter().flat_map(|at| positions.iter().map(|x| at.iter().chain([x]).cloned().collect()));
                self.descend(code, entered.as_ref().unwrap_or(state), &lanes.collect::<Vec<_>>());
            });
        }
    }
}
