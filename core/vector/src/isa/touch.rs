//! Asks for lines without waiting for them. rv64gcv has no prefetch, but nothing waits for a load into `zero`.
//!
//! It is a load all the same, so each place must lie within a tensor.

use merlin_codegen::ir::{Address, Builder, Register};
use std::collections::BTreeMap;

/// How far an instruction reaches from its register.
const REACH: usize = 2048;
/// Each place of one statement needs a register of its own.
const MOST_PLACES: usize = 24;

pub(crate) fn touch(code: &mut Builder, places: impl IntoIterator<Item = Address>) {
    let places: Vec<_> = places.into_iter().map(Register::Address).collect();
    for places in places.chunks(MOST_PLACES) {
        let loads: Vec<_> = (0..places.len()).map(|operand| format!("lb zero, 0(%{operand})")).collect();
        code.assembly(loads.join("; "), places.to_vec());
    }
}

/// The same at some offsets from one place, which takes fewer registers.
pub(crate) fn touch_at(code: &mut Builder, first: &Address, offsets: impl Iterator<Item = usize>) {
    let mut near = BTreeMap::<usize, Vec<_>>::new();
    offsets.for_each(|offset| near.entry(offset / REACH).or_default().push(format!("lb zero, {}(%0)", offset % REACH)));
    for (stretch, loads) in near {
        code.assembly(loads.join("; "), [Register::Address(first.plus(stretch * REACH))]);
    }
}
