//! Which vector core the user means: the contract's, with their options applied.

use merlin_buffer::DType;
use merlin_contracts::{CONTRACT_FILE, Contract, Family, UnitKind};
use merlin_plugin::{Error, Result, Target, TargetOption};
use merlin_testbed::VectorCore;
use merlin_vector::VLENS;
use serde::Deserialize;

/// For a contract that gives none.
pub const USUAL_VLEN: usize = 256;
const DLENS: [usize; 5] = [64, 128, 256, 512, 1024];

pub fn options() -> Vec<TargetOption> {
    let option = |name: &str, help: &str, choices| TargetOption { name: name.into(), help: help.into(), choices };
    let words = |bits: &[usize]| bits.iter().map(usize::to_string).collect();
    vec![
        option("vlen", "the bits in a vector register; the contract's by default, or 256", words(&VLENS)),
        option("dlen", "the bits in the datapath, for the timing model; half of vlen by default", words(&DLENS)),
        option(
            "kernels",
            "Merlin's vector kernels, or as a baseline its plain loops, which clang -O3 vectorises",
            vec!["vector".into(), "plain".into()],
        ),
    ]
}

pub fn core(target: &Target) -> Result<VectorCore> {
    let bits = |name: &str| target.options.get(name).and_then(|text| text.parse().ok());
    let core = VectorCore::with_vlen(bits("vlen").map_or_else(|| stated_vlen(target), Ok)?);
    match bits("dlen") {
        Some(dlen) if dlen > core.vlen => {
            Err(Error::refused(format!("«set dlen={dlen}» is wider than a register; give at most {}", core.vlen)))
        }
        dlen => Ok(VectorCore { dlen: dlen.unwrap_or(core.dlen), ..core }),
    }
}

pub fn wants_plain_loops(target: &Target) -> bool {
    target.options.get("kernels").is_some_and(|kind| kind == "plain")
}

/// Whether the contract gives the vector unit contractions on a type. Other units, such as an overlay's, stay idle.
pub fn multiplies(target: &Target) -> Result<impl Fn(DType) -> bool> {
    let units = Contract::deserialize(&target.contract).map_err(|error| refusal(target, error))?.compute_units;
    Ok(move |dtype: DType| {
        // A zero point makes a signed integer of an unsigned one.
        let name = dtype.to_string().replace('u', "i");
        let mut vector_units = units.iter().filter(|unit| unit.kind == UnitKind::Vector);
        units.is_empty() || vector_units.any(|unit| unit.takes(Family::Contraction, &name))
    })
}

fn stated_vlen(target: &Target) -> Result<usize> {
    let stated = &target.contract["vector"]["vlen_default"];
    if stated.is_null() {
        return Ok(USUAL_VLEN);
    }
    VLENS.into_iter().find(|&vlen| *stated == vlen).ok_or_else(|| {
        refusal(target, format!("vector.vlen_default is {stated}; correct it or use «set vlen», with one of {VLENS:?}"))
    })
}

fn refusal(target: &Target, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("{}: {cause}", target.home.clone().unwrap_or_default().join(CONTRACT_FILE).display()))
}
