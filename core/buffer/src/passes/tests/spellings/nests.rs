//! Contractions, convolutions and pools as loop nests.

use super::*;
use DType::{F32, I8, I16, I32, I64, U8};

/// For each axis, the loops that it follows and their coefficients.
type Indexing = Vec<Vec<(usize, i64)>>;

impl Draft {
    /// Reads a fresh tensor, padded on its windowed axes, and widens it in the body or beforehand.
    fn operand(
        &mut self,
        body: &mut Body,
        extents: &[usize],
        indexing: Indexing,
        [narrow, wide]: [DType; 2],
        zero: f64,
    ) -> NodeId {
        let at: Vec<Affine> = indexing.into_iter().map(|terms| Affine { terms, offset: 0 }).collect();
        let (mut inner, mut padded, mut shifted) = (Vec::new(), Vec::new(), Affine::identity(at.len()));
        for (at, shifted) in at.iter().zip(&mut shifted) {
            let slack = if at.terms.len() > 1 { 3 } else { 1 };
            let extent = at.bounds(extents).1 as usize + 1 + self.below(slack);
            let before = self.below(slack.min(extent));
            shifted.offset = -(before as i64);
            inner.push(extent - before - self.below(slack.min(extent - before)));
            padded.push(extent);
        }
        let widen = |body: &mut Body, value| {
            let value = body.cast(wide, value);
            if zero == 0.0 { value } else { with(body, Binary::Sub, value, zero) }
        };
        // Unsigned bytes are often stored as signed ones.
        let stored = if narrow == U8 && self.flip() { I8 } else { narrow };
        let mut tensor = self.leaf(&inner, stored);
        tensor = self.each(&tensor, |body, value| body.cast(narrow, value));
        let when = self.below(3);
        if when == 0 {
            tensor = self.each(&tensor, widen);
        }
        if inner != padded {
            let dtype = self.ty(&tensor).dtype;
            let outside = Some(Scalar::Float(self.pick(&[0.0, zero, zero, -7.0])).cast(dtype));
            tensor = self.map(&padded, |body| body.push(dtype, Expr::Read { tensor, at: shifted, outside }));
        }
        if when == 1 {
            tensor = self.each(&tensor, widen);
        }
        let value = body.read(self.ty(&tensor).dtype, tensor, at);
        if when == 2 { widen(body, value) } else { value }
    }

    /// A fill, a broadcast or any tensor.
    fn start(&mut self, shape: &[usize], dtype: DType) -> String {
        match self.below(4) {
            0 => self.leaf(shape, dtype),
            1 if !shape.is_empty() => {
                let axis = self.below(shape.len());
                let row = self.leaf(&[shape[axis]], dtype);
                self.map(shape, |body| body.read(dtype, row, vec![Affine::of_loop(axis)]))
            }
            _ => {
                let value = self.pick(&[Scalar::Int(0), Scalar::Int(0), Scalar::Int(5), dtype.lowest()]);
                self.map(shape, |body| body.constant(dtype, value.cast(dtype)))
            }
        }
    }

    /// Each letter is a loop. `y+h` is a window, with a random stride and dilation.
    fn einsum(&mut self, operands: &[&str], result: &str, combine: Binary, [narrow, dtype]: [DType; 2]) {
        let parallel = self.shuffled(result.chars().collect());
        let mut reduced: Vec<char> =
            operands[0].chars().filter(|it| it.is_alphabetic() && !parallel.contains(it)).collect();
        reduced = self.shuffled(reduced);
        let letters = [&parallel[..], &reduced].concat();
        let extents: Vec<usize> = letters.iter().map(|_| self.pick(&[1, 2, 2, 3])).collect();
        let (mut body, mut factors) = (Body::default(), Vec::new());
        for operand in self.shuffled(operands.to_vec()) {
            let mut indexing = Indexing::new();
            for axis in self.shuffled(operand.split(' ').collect()) {
                let loops = axis.split('+').filter_map(|name| letters.iter().position(|&it| name.starts_with(it)));
                indexing.push(
                    loops.map(|index| (index, if axis.len() > 1 { self.pick(&[1, 1, 2, 3]) } else { 1 })).collect(),
                );
            }
            let zero = if operands.len() == 2 && !dtype.is_float() { self.pick(&[0.0, 3.0, 100.0]) } else { 0.0 };
            factors.push(self.operand(&mut body, &extents, indexing, [narrow, dtype], zero));
        }
        let term = factors.into_iter().reduce(|a, b| body.binary(Binary::Mul, a, b)).unwrap();
        let start = self.start(&extents[..parallel.len()], dtype);
        self.reduce(&start, &extents[parallel.len()..], combine, body, term);
    }
}

/// Every spelling must keep its values, and integer ones must lose their reduction. Those on constants fold away.
/// Returns how many float ones became the `wanted` kind of op.
#[track_caller]
fn check(operands: &[&str], result: &str, combine: Binary, wanted: &str) -> usize {
    let (mut integers, mut floats) = (0, 0);
    for seed in 0..120 {
        let mut draft = Draft::new(seed);
        let types = draft.pick(&[[I8, I32], [I8, I32], [U8, I32], [I8, I16], [I8, I8], [I8, I64], [F32, F32]]);
        draft.einsum(operands, result, combine, types);
        let kinds = kinds(&draft.check());
        // An operand that is padded after widening, with a value that no byte holds, stays too wide for i32 sums.
        assert!([F32, I64].contains(&types[1]) || !kinds.contains("reduce"), "seed {seed}: {kinds}");
        *(if types[1] == F32 { &mut floats } else { &mut integers }) += usize::from(kinds.contains(wanted));
    }
    assert!(integers > 30, "only {integers} nests became {wanted}");
    floats
}

#[test]
fn contractions_are_found_in_any_spelling() {
    for (operands, result) in [
        (["m k", "k n"], "mn"),
        (["m k", "k"], "m"),
        (["k", "k"], ""),
        (["b m k", "b k n"], "bmn"),
        (["b m k", "k n"], "bmn"),
        (["b m k", "b k n"], "mn"),
        (["m k i l", "n k j l"], "mnij"),
    ] {
        check(&operands, result, Binary::Add, "matmul");
    }
}

#[test]
fn convolutions_are_found_in_any_layout() {
    check(&["n y+h x+w c", "h w c f"], "nyxf", Binary::Add, "conv");
    check(&["n x+w c", "w c f"], "nxf", Binary::Add, "conv");
    check(&["y+h x+w", "h w"], "yx", Binary::Add, "conv");
    check(&["n y+h x+w g", "h w g f"], "nyxgf", Binary::Add, "conv");
    check(&["n g c y+h x+w", "g f c h w"], "ngfyx", Binary::Add, "conv");
}

#[test]
fn pools_are_found_in_any_layout() {
    check(&["n y+h x+w c"], "nyxc", Binary::Max, "maxpool");
    check(&["n y+h x+w c"], "nyxc", Binary::Add, "sumpool");
    check(&["n x+w c"], "nxc", Binary::Max, "maxpool");
}

#[test]
fn floats_are_taken_where_their_order_is_kept() {
    assert!(check(&["m k", "k n"], "mn", Binary::Add, "matmul") > 0);
    assert!(check(&["x+w", "w f"], "xf", Binary::Add, "conv") > 0);
}

#[test]
fn a_window_in_three_dimensions_is_copied_out_for_a_contraction() {
    for seed in 0..20 {
        let mut draft = Draft::new(seed);
        draft.einsum(&["z+d y+h x+w c", "d h w c f"], "zyxf", Binary::Add, [I8, I32]);
        assert!(!kinds(&draft.check()).contains("reduce"));
    }
}

/// A 3-tap convolution of a row that is padded by one cell on each side, whose products are in `product`.
fn padded_row(padding: i64, product: DType) -> String {
    let mut draft = Draft::new(0);
    let bytes = |shape: &[usize]| Tensor::from_fn(TensorType::new(shape, I8), |index| Scalar::Int(index as i64 * 57));
    let (tensor, weights) = (draft.input(bytes(&[1, 1, 6, 1])), draft.input(bytes(&[1, 3, 1, 1])));
    let mut at = Affine::identity(4);
    at[2] = Affine { terms: vec![(2, 1), (4, 1)], offset: -1 };
    let mut body = Body::default();
    let pixel = body.push(I8, Expr::Read { tensor, at, outside: Some(Scalar::Int(padding)) });
    let weight = body.read(I8, weights, [0, 4, 1, 3].map(Affine::of_loop).into());
    let [pixel, weight] = [pixel, weight].map(|value| body.cast(product, value));
    let pixel = with(&mut body, Binary::Sub, pixel, 9.0);
    let term = body.binary(Binary::Mul, pixel, weight);
    let term = body.cast(I32, term);
    let start = draft.map(&[1, 1, 6, 1], |body| body.constant(I32, Scalar::Int(0)));
    draft.reduce(&start, &[3], Binary::Add, body, term);
    kinds(&draft.check())
}

#[test]
fn only_padding_with_the_zero_point_joins_the_window() {
    assert_eq!([padded_row(9, I32), padded_row(0, I32)], ["conv", "map conv"]);
}

#[test]
fn a_narrow_product_is_taken_only_if_it_cannot_wrap() {
    assert_eq!([padded_row(9, I16), padded_row(9, I8)], ["conv", "reduce"]);
}
