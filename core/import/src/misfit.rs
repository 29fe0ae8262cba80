//! What to tell a user whose array does not have the shape of its input.

/// How to mend an array of the shape `given`, where `wanted` has `None` for a size that is open.
///
/// Reshaping keeps the order of the elements, so it would scramble an array whose axes are in another order.
pub fn shape_advice(wanted: &[Option<usize>], given: &[usize]) -> String {
    // A missing batch axis of 1 goes in front, or after an axis of samples.
    let (with_batch, with_batches) =
        ([&[1], given].concat(), given.split_first().map(|(n, rest)| [&[*n, 1], rest].concat()));
    let forms = [("x", given), ("x[None]", &with_batch), ("x[:, None]", with_batches.as_deref().unwrap_or(given))];
    let long_axes = |shape: &[usize]| shape.iter().copied().filter(|&extent| extent != 1).collect::<Vec<_>>();
    let fixed: Option<Vec<usize>> = wanted.iter().copied().collect();
    let samples = [given, given.get(1..).unwrap_or_default()];
    let is_flat_or_in_order = fixed.is_some_and(|wanted| {
        let flat = [wanted.iter().copied().fold(1, usize::saturating_mul)];
        samples.iter().any(|sample| long_axes(sample) == long_axes(&wanted) || long_axes(sample) == flat)
    });
    let transposed = forms.iter().find_map(|(array, shape)| Some((array, order_to_fit(wanted, shape)?)));
    match transposed {
        _ if is_flat_or_in_order => "reshape it, with one more axis in front for a set of samples".into(),
        Some((array, order)) => {
            let order: Vec<String> = order.iter().map(usize::to_string).collect();
            format!("its axes are in another order, so transpose it with {array}.transpose({})", order.join(", "))
        }
        None => "give an array of that shape, with one more axis in front for a set of samples".into(),
    }
}

/// Another order of the axes, in which they fit. An axis of samples stays in front.
fn order_to_fit(wanted: &[Option<usize>], shape: &[usize]) -> Option<Vec<usize>> {
    let samples = shape.len().checked_sub(wanted.len()).filter(|&extra| extra <= 1)?;
    let fits = |order: &Vec<usize>| {
        wanted.iter().zip(&order[samples..]).all(|(size, &axis)| size.is_none_or(|size| size == shape[axis]))
    };
    let (identity, last) = (Vec::from_iter(0..shape.len()), shape.len().checked_sub(1)?);
    // Layouts differ in where the channels are: last, or after the batch if there is one.
    let moves = [samples + 1, samples].into_iter().filter(|&first| first < last).flat_map(|first| {
        let (mut to_front, mut to_back) = (identity.clone(), identity.clone());
        to_front[first..].rotate_right(1);
        to_back[first..].rotate_left(1);
        [to_front, to_back]
    });
    let mut left = identity[samples..].to_vec();
    let by_size = wanted.iter().map(|size| {
        let position = left.iter().position(|&axis| Some(shape[axis]) == *size)?;
        Some(left.remove(position))
    });
    let by_size = (0..samples).map(Some).chain(by_size).collect::<Option<Vec<usize>>>();
    moves.chain(by_size).find(fits).filter(|_| !fits(&identity))
}

#[cfg(test)]
mod tests {
    use super::shape_advice;

    #[test]
    fn axes_in_another_order_are_transposed_and_never_reshaped() {
        const OPEN: usize = 0;
        for (wanted, given, expected) in [
            (&[1, 3, 8, 8][..], &[1, 8, 8, 3][..], "transpose it with x.transpose(0, 3, 1, 2)"),
            (&[1, 8, 8, 3], &[1, 3, 8, 8], "transpose it with x.transpose(0, 2, 3, 1)"),
            (&[1, 3, 8, 8], &[8, 8, 3], "transpose it with x[None].transpose(0, 3, 1, 2)"),
            (&[1, 3, 8, 8], &[5, 1, 8, 8, 3], "transpose it with x.transpose(0, 1, 4, 2, 3)"),
            (&[1, 3, 8, 8], &[5, 8, 8, 3], "transpose it with x[:, None].transpose(0, 1, 4, 2, 3)"),
            (&[OPEN, 3, OPEN, OPEN], &[2, 8, 6, 3], "transpose it with x.transpose(0, 3, 1, 2)"),
            (&[1, 3, 6, 8], &[1, 3, 8, 6], "transpose it with x.transpose(0, 1, 3, 2)"),
            (&[2, 3], &[3, 2], "transpose it with x.transpose(1, 0)"),
            (&[1, 1, 8, 8], &[1, 8, 8, 1], "reshape it"),
            (&[1, 3, 8, 8], &[3, 8, 8], "reshape it"),
            (&[1, 3, 8, 8], &[5, 3, 8, 8], "reshape it"),
            (&[1, 1, 8, 8], &[64], "reshape it"),
            (&[1, 3, 8, 8], &[1, 16, 16, 3], "give an array of that shape"),
            (&[], &[2, 2], "give an array of that shape"),
        ] {
            let sizes: Vec<_> = wanted.iter().map(|&size| (size != OPEN).then_some(size)).collect();
            let advice = shape_advice(&sizes, given);
            assert!(advice.contains(expected), "{wanted:?} and {given:?}: {advice}");
        }
    }
}
