//! The arithmetic of the systolic array, laid out so that the compiler vectorises it.

/// Columns computed at once. Matrices are padded with zeros to a multiple of this.
const LANES: usize = 16;
/// Sums inside the array wrap at this width.
const SUM_BITS: u32 = 20;

/// A square matrix of at least the array's size.
pub(crate) struct Matrix<T> {
    side: usize,
    elements: Vec<T>,
}

impl<T: Copy + Default> Matrix<T> {
    pub fn new(dim: usize) -> Self {
        let side = dim.next_multiple_of(LANES);
        Self { side, elements: vec![T::default(); side * side] }
    }

    pub fn clear(&mut self) {
        self.elements.fill(T::default());
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.elements[row * self.side..][..self.side]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.elements[row * self.side..][..self.side]
    }
}

/// Adds `a * b` to the first `rows` rows of `sums`, where `a` is zero from column `depth` on.
///
/// The operands are int8 values held as f32, the one type that every host's baseline SIMD multiplies
/// and adds at full width. Such sums are exact up to a depth of 256, and nothing saturates.
pub(crate) fn multiply_add(sums: &mut Matrix<i32>, a: &Matrix<f32>, b: &Matrix<f32>, rows: usize, depth: usize) {
    let groups = b.side / LANES;
    let b = b.elements.as_chunks::<LANES>().0;
    for row in 0..rows {
        let a = &a.row(row)[..depth];
        for (group, sums) in sums.row_mut(row).as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let mut products = [0.0; LANES];
            for (k, a) in a.iter().enumerate() {
                for (product, b) in products.iter_mut().zip(&b[k * groups + group]) {
                    *product += a * b;
                }
            }
            for (sum, product) in sums.iter_mut().zip(products) {
                *sum = sum.wrapping_add(low_bits(product)) << (32 - SUM_BITS) >> (32 - SUM_BITS);
            }
        }
    }
}

/// An integer that equals a whole number of at most 2^22 in its low 22 bits. Unlike `as`, this vectorises.
#[inline]
fn low_bits(whole: f32) -> i32 {
    (whole + (3 << 22) as f32).to_bits() as i32
}
