//! The bytes of main memory that transfers since the last fence may still touch.

use std::collections::HashMap;
use std::ops::Range;

const PAGE: u64 = 1024;
const FILTER_PAGES: u64 = 1 << 14;

/// For each byte that an unfenced store writes, the pc of the latest one.
#[derive(Default)]
pub(super) struct Stored {
    pub hull: Range<u64>,
    /// Code lies below 4 GiB, so a pc fits.
    pages: HashMap<u64, Box<[Option<u32>]>>,
}

impl Stored {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn insert(&mut self, bytes: Range<u64>, pc: u64) {
        self.hull = hull(&self.hull, &bytes);
        for (page, offsets) in pages(bytes) {
            self.pages.entry(page).or_insert_with(|| vec![None; PAGE as usize].into())[offsets].fill(Some(pc as u32));
        }
    }

    /// Calls `found` with each address among `bytes` that is stored, and the pc of its store.
    #[inline]
    pub fn find(&self, bytes: Range<u64>, mut found: impl FnMut(u64, u64)) {
        for (page, offsets) in pages(common(&self.hull, &bytes)) {
            let Some(stores) = self.pages.get(&page) else { continue };
            for (offset, pc) in offsets.filter_map(|offset| Some((offset, stores[offset]?))) {
                found(page * PAGE + offset as u64, pc.into());
            }
        }
    }
}

/// A filter that rules out most searches for a load of some address.
pub(super) struct Loaded {
    pub hull: Range<u64>,
    /// By page, one more than the number of the latest load. Distant pages share an entry.
    latest: Vec<u64>,
}

impl Loaded {
    pub fn new() -> Self {
        Self { hull: 0..0, latest: vec![0; FILTER_PAGES as usize] }
    }

    #[inline]
    pub fn insert(&mut self, bytes: Range<u64>, number: u64) {
        self.hull = hull(&self.hull, &bytes);
        pages(bytes).for_each(|(page, _)| self.latest[(page % FILTER_PAGES) as usize] = number + 1);
    }

    /// No load of this number or above has read any of `bytes`.
    #[inline]
    pub fn bound(&self, bytes: Range<u64>) -> u64 {
        pages(bytes).map(|(page, _)| self.latest[(page % FILTER_PAGES) as usize]).max().unwrap_or(0)
    }
}

pub(super) fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

pub(super) fn common<T: Copy + Ord>(a: &Range<T>, b: &Range<T>) -> Range<T> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Splits `bytes` into pages and the offsets within each.
#[inline]
fn pages(bytes: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let pages = if bytes.is_empty() { 0..0 } else { bytes.start / PAGE..bytes.end.div_ceil(PAGE) };
    pages.map(move |page| {
        let offset = |address: u64| address.saturating_sub(page * PAGE).min(PAGE) as usize;
        (page, offset(bytes.start)..offset(bytes.end))
    })
}
