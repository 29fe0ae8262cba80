//! The ways in which the stores can give exactly a layer's bytes.

use crate::operands::Operands;
use crate::problem::{Correction, Readout};
use crate::readout::{Store, buries};
use crate::rounding::{Bracket, Dither, Reach, Requantisation};

/// A store as the hardware does it, with all that surrounds it.
#[derive(Clone)]
pub struct Method {
    pub store: Store,
    /// What is added to the bias of each filter, or of all. Empty for nothing.
    pub shifts: Vec<i32>,
    pub correction: Correction,
    /// What is added to the sums between two stores.
    pub addend: i32,
    /// The [`Bracket::raises`] of each filter, or of all.
    pub raises: Vec<u8>,
    /// The filters that have no bracket, with their scales. The CPU finishes their sums.
    pub odd: Vec<(usize, f32)>,
    pub is_turned: bool,
}

impl Method {
    /// For a store with no zero point.
    pub fn plain(store: Store) -> Self {
        let (shifts, addend, raises, odd, is_turned) = Default::default();
        Self { store, shifts, correction: Correction::None, addend, raises, odd, is_turned }
    }

    /// Those that are worth pricing, or why there is none.
    pub fn all(store: Store, operands: &Operands, can_store_sums: bool) -> Result<Vec<Self>, &'static str> {
        let method = if store.offset == 0 {
            Self::plain(store)
        } else {
            let reaches =
                operands.reaches().ok_or("its zero point needs a constant bias, and sums that cannot wrap")?;
            match store.readout {
                Readout::Scaled { scale, relu } => Self::for_one_scale(store, scale, relu, &reaches)
                    .ok_or("no store has the roundings of its scale and zero point")?,
                _ => Self::for_each_scale(store, &reaches),
            }
        };
        let can_turn = method.store.scales.is_some() && operands.are_known() && !operands.op.batched_weights;
        let turned =
            (can_turn && (method.odd.is_empty() || can_store_sums)).then(|| Self { is_turned: true, ..method.clone() });
        let straight = Some(method).filter(|method| {
            (method.odd.is_empty() || (can_store_sums && method.store.pool.is_none() && !operands.op.batched_weights))
                && method.can_pool()
        });
        let methods: Vec<_> = straight.into_iter().chain(turned).collect();
        if methods.is_empty() { Err("no store has the roundings of its scales and zero point") } else { Ok(methods) }
    }

    fn for_one_scale(store: Store, scale: f32, relu: bool, reaches: &[Reach]) -> Option<Self> {
        let reach = reaches.iter().copied().reduce(|(low, high), (least, most)| (low.min(least), high.max(most)))?;
        let layer = Requantisation::new(scale, store.offset, reach);
        let with = |shift, scale| Self {
            shifts: vec![shift],
            ..Self::plain(Store { readout: Readout::Scaled { scale, relu }, ..store.clone() })
        };
        let bracket = Bracket::of(&layer);
        if let Some(exact) = bracket.filter(Bracket::is_exact) {
            return Some(with(exact.shift, exact.scale));
        }
        // A dither needs nothing of the CPU, whose share of a bracket grows with the scale.
        if let Some(Dither { shift, fine, addend, scale }) = Dither::of(&layer) {
            return Some(Self { correction: Correction::Dither { scale: fine }, addend, ..with(shift, scale) });
        }
        let Bracket { shift, scale, raises } = bracket?;
        Some(Self { correction: Correction::Bracket, addend: 1, raises: raises.into(), ..with(shift, scale) })
    }

    fn for_each_scale(store: Store, reaches: &[Reach]) -> Self {
        let mut method = Self { correction: Correction::Bracket, addend: 1, ..Self::plain(store) };
        let offset = method.store.offset;
        for (filter, (scale, &reach)) in method.store.scales.iter_mut().flatten().zip(reaches).enumerate() {
            let bracket = Bracket::of(&Requantisation::new(*scale, offset, reach)).unwrap_or_else(|| {
                method.odd.push((filter, *scale));
                // Both stores then write zeros, so nothing is mended.
                Bracket { shift: 0, scale: 0.0, raises: [0; 32] }
            });
            *scale = bracket.scale;
            method.shifts.push(bracket.shift);
            method.raises.extend(bracket.raises);
        }
        method
    }

    /// The scale of each filter, or of all.
    pub fn scales(&self) -> &[f32] {
        match &self.store.readout {
            Readout::Scaled { scale, .. } => std::slice::from_ref(scale),
            _ => self.store.scales.as_deref().unwrap_or_default(),
        }
    }

    /// The scales may no longer be those for which the pool was accepted.
    fn can_pool(&self) -> bool {
        self.store.pool.is_none_or(|(_, [rows, _])| !rows.pads_low || self.scales().iter().copied().all(buries))
    }
}
