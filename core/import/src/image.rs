//! Which axes of an input are those of an image.

/// Where an input has an image's rows, columns and channels. Any other axis is a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageAxes {
    pub rows: usize,
    pub columns: usize,
    pub channels: Option<usize>,
}

impl ImageAxes {
    /// For a shape with `None` where a size is open. The channels are the axis of 1 or 3: the last, unless only an earlier
    /// one has 3.
    pub fn of(shape: &[Option<usize>]) -> Option<Self> {
        let first = shape.len().checked_sub(3);
        let has = |axis: usize, channels: usize| shape[axis] == Some(channels);
        match first {
            None => (shape.len() == 2).then_some(Self { rows: 0, columns: 1, channels: None }),
            Some(first @ 0..=1) if has(first + 2, 3) || (has(first + 2, 1) && !has(first, 3)) => {
                Some(Self { rows: first, columns: first + 1, channels: Some(first + 2) })
            }
            Some(first @ 0..=1) if has(first, 3) || has(first, 1) => {
                Some(Self { rows: first + 1, columns: first + 2, channels: Some(first) })
            }
            _ => None,
        }
    }

    /// The shape with an image's own size where that is open, and with a batch of 1.
    pub fn fixed(self, shape: &[Option<usize>], [rows, columns]: [usize; 2]) -> Vec<usize> {
        let own = |axis: usize| {
            if axis == self.rows {
                rows
            } else if axis == self.columns {
                columns
            } else {
                1
            }
        };
        shape.iter().enumerate().map(|(axis, size)| size.unwrap_or(own(axis))).collect()
    }
}
