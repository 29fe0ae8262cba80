//! The arithmetic of the systolic array, on the widest SIMD that the host has.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

/// The side of the block that a kernel multiplies. Matrices are padded with zeros to a multiple of it.
const LANES: usize = 16;
/// Sums inside the array wrap at 20 bits, which leaves this many of an `i32` to copy the sign.
const SPARE_BITS: i32 = 32 - 20;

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

    /// The first `rows` rows end to end, if `cols` columns leave no padding between them.
    #[inline]
    pub fn packed(&mut self, rows: usize, cols: usize) -> Option<&mut [T]> {
        self.elements.get_mut(..rows * cols).filter(|_| cols == self.side)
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
pub(crate) fn multiply_add(sums: &mut Matrix<i32>, a: &Matrix<i8>, b: &Matrix<i8>, rows: usize, depth: usize) {
    static FASTEST: LazyLock<Kernel> = LazyLock::new(|| kernels().next().map_or(portable, |(_, kernel)| kernel));
    by_blocks(*FASTEST, sums, a, b, rows, depth);
}

/// The SIMD kernels that this host can run, fastest first.
fn kernels() -> impl Iterator<Item = (&'static str, Kernel)> {
    let found = [
        #[cfg(target_arch = "x86_64")]
        ("AVX-512 VNNI", x86::vnni()),
        #[cfg(target_arch = "x86_64")]
        ("AVX2", x86::avx2()),
        #[cfg(target_arch = "aarch64")]
        ("NEON", neon::neon()),
    ];
    found.into_iter().filter_map(|(name, kernel): (_, Option<Kernel>)| Some((name, kernel?)))
}

/// Adds `a * b` to `sums`, and wraps.
type Kernel = fn(Block);

/// Up to [`LANES`] columns of each matrix. Row `i` of each is at index `i * pitch`.
struct Block<'a> {
    sums: &'a mut [[i32; LANES]],
    a: &'a [[i8; LANES]],
    b: &'a [[i8; LANES]],
    pitch: usize,
    /// Of `sums` and `a`; `b` has [`LANES`].
    rows: usize,
}

/// Wrapping after each block gives the same sums as wrapping after each product.
fn by_blocks(kernel: Kernel, sums: &mut Matrix<i32>, a: &Matrix<i8>, b: &Matrix<i8>, rows: usize, depth: usize) {
    let pitch = b.side / LANES;
    let (sums, a, b) = (sums.elements.as_chunks_mut().0, a.elements.as_chunks().0, b.elements.as_chunks().0);
    for inner in 0..depth.div_ceil(LANES) {
        for across in 0..pitch {
            let b = &b[inner * LANES * pitch + across..];
            kernel(Block { sums: &mut sums[across..], a: &a[inner..], b, pitch, rows });
        }
    }
}

fn portable(Block { sums, a, b, pitch, rows }: Block) {
    for row in 0..rows {
        let mut totals = sums[row * pitch];
        for (k, &a) in a[row * pitch].iter().enumerate() {
            for (total, &b) in totals.iter_mut().zip(&b[k * pitch]) {
                *total = total.wrapping_add((i16::from(a) * i16::from(b)).into());
            }
        }
        sums[row * pitch] = totals.map(|total| total << SPARE_BITS >> SPARE_BITS);
    }
}
