//! The ways in which the stores can give exactly a layer's bytes.

use crate::operands::Operands;
use crate::problem::{Correction, Readout};
use crate::readout::{Store, buries};
use crate::rounding::{Bracket, Dither, Factor, Reach, Requantisation, SATURATING};

/// Where a smaller share of the values needs mending, most filters have no dither.
const WORTH_DITHERING: f64 = 0.001;

/// A store as the hardware does it, with all that surrounds it.
#[derive(Clone)]
pub struct Method {
    pub store: Store,
    /// What is added to the bias of each filter, or of all. Empty for nothing.
    pub shifts: Vec<i32>,
    pub correction: Correction,
    /// What is added to the sums between two stores, for each filter or for all.
    pub addends: Vec<i32>,
    /// The scales of a dither's first store, if each filter has its own.
    pub fine_scales: Vec<f32>,
    /// The [`Bracket::raises`] of each filter that has a bracket, or of all.
    pub raises: Vec<u8>,
    /// The [odd](crate::odd) filters, with their factors.
    pub odd: Vec<(usize, Factor)>,
    pub is_turned: bool,
}

impl Method {
    /// For a store with no zero point.
    pub fn plain(store: Store) -> Self {
        let (shifts, addends, fine_scales, raises, odd, is_turned) = Default::default();
        Self { store, shifts, correction: Correction::None, addends, fine_scales, raises, odd, is_turned }
    }

    /// Those that are worth pricing, or why there is none.
    pub fn all(store: Store, operands: &Operands, can_store_sums: bool) -> Result<Vec<Self>, &'static str> {
        let can_turn = store.scales.is_some() && operands.are_known() && !operands.op.batched_weights;
        let reaches = || operands.reaches().ok_or("its zero point needs a constant bias, and sums that cannot wrap");
        let mut methods = match store.readout {
            _ if store.is_plain() => vec![Self::plain(store)],
            Readout::Scaled { relu, .. } => {
                let method = Self::for_one_scale(store, relu, &reaches()?);
                vec![method.ok_or("no store has the roundings of its scale and zero point")?]
            }
            _ => {
                let reaches = reaches()?;
                let bracketed = Self::bracketed(store.clone(), &reaches);
                let is_dense = can_turn && bracketed.share_to_mend() > WORTH_DITHERING;
                [bracketed].into_iter().chain(is_dense.then(|| Self::dithered(store, &reaches)).flatten()).collect()
            }
        };
        if can_turn {
            methods.push(Self { is_turned: true, ..methods[0].clone() });
        }
        methods.retain(|method| {
            let can_be_odd = method.is_turned || (method.store.pool.is_none() && !operands.op.batched_weights);
            (method.odd.is_empty() || (can_store_sums && can_be_odd)) && (method.is_turned || method.can_pool())
        });
        if methods.is_empty() { Err("no store has the roundings of its scales and zero point") } else { Ok(methods) }
    }

    fn for_one_scale(store: Store, relu: bool, reaches: &[Reach]) -> Option<Self> {
        let reach = reaches.iter().copied().reduce(|(low, high), (least, most)| (low.min(least), high.max(most)))?;
        let layer = Requantisation::new(store.factors[0], store.offset, reach);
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
            return Some(Self {
                correction: Correction::Dither { scale: Some(fine) },
                addends: vec![addend],
                ..with(shift, scale)
            });
        }
        let Bracket { shift, scale, raises } = bracket?;
        Some(Self { correction: Correction::Bracket, addends: vec![1], raises: raises.into(), ..with(shift, scale) })
    }

    fn bracketed(store: Store, reaches: &[Reach]) -> Self {
        let mut method = Self { correction: Correction::Bracket, addends: vec![1], ..Self::plain(store) };
        let offset = method.store.offset;
        for (filter, (scale, &reach)) in method.store.scales.iter_mut().flatten().zip(reaches).enumerate() {
            let factor = method.store.factors[filter];
            let bracket = Bracket::of(&Requantisation::new(factor, offset, reach)).unwrap_or_else(|| {
                method.odd.push((filter, factor));
                // Both stores then write zeros, so nothing is mended.
                Bracket { shift: 0, scale: 0.0, raises: [0; 32] }
            });
            *scale = bracket.scale;
            method.shifts.push(bracket.shift);
            method.raises.extend(bracket.raises);
        }
        method
    }

    /// `None` if a filter has neither a dither nor a bracket.
    fn dithered(store: Store, reaches: &[Reach]) -> Option<Self> {
        let mut method = Self { correction: Correction::Dither { scale: None }, is_turned: true, ..Self::plain(store) };
        let offset = method.store.offset;
        for (filter, (scale, &reach)) in method.store.scales.iter_mut().flatten().zip(reaches).enumerate() {
            let layer = Requantisation::new(method.store.factors[filter], offset, reach);
            let dither = match Bracket::of(&layer) {
                Some(exact) if exact.is_exact() => {
                    Dither { shift: exact.shift, fine: 0.0, addend: 0, scale: exact.scale }
                }
                bracket => Dither::of(&layer).or_else(|| {
                    let Bracket { shift, scale, raises } = bracket?;
                    method.odd.push((filter, layer.factor));
                    method.raises.extend(raises);
                    // The upper store comes first.
                    Some(Dither { shift: shift.wrapping_add(1), fine: 0.0, addend: -1, scale })
                })?,
            };
            *scale = dither.scale;
            method.shifts.push(dither.shift);
            method.addends.push(dither.addend);
            method.fine_scales.push(dither.fine);
        }
        Some(method)
    }

    /// Roughly the share of the values on which the stores of a bracket differ. A saturated value never does.
    pub fn share_to_mend(&self) -> f64 {
        let unsaturated = if self.store.offset == i32::from(i8::MIN) { 0.7 } else { 1.0 };
        let scales = self.scales().iter().filter(|&&scale| scale != SATURATING);
        unsaturated * scales.map(|&scale| f64::from(scale)).sum::<f64>() / self.scales().len() as f64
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
