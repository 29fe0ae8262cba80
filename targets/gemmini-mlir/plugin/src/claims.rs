//! What a home's contract lets the compiler put on the accelerator.

use merlin_contracts::{CONTRACT_FILE, Contract, Encoding, Family};
use merlin_gemmini_compiler::Claims;
use merlin_plugin::{Error, Result, Target};
use serde::Deserialize;

/// Configure, the three loads, store, the two computes, preload and flush.
const EMITTED_FUNCTS: [u32; 9] = [0, 1, 2, 14, 3, 4, 5, 6, 7];

pub fn claims(target: &Target) -> Result<Claims> {
    let file = target.home.clone().unwrap_or_default().join(CONTRACT_FILE);
    let refuse = |cause: String| Error::refused(format!("{}: {cause}", file.display()));
    let contract = Contract::deserialize(&target.contract).map_err(|error| refuse(error.to_string()))?;
    check_encoding(&contract.encoding)
        .map_err(|cause| refuse(format!("{cause}; correct `encoding`, or give this home a plugin of its own")))?;
    Ok(Claims {
        // Deriving a contract gives one with no units a unit that multiplies matrices.
        contraction: contract.compute_units.is_empty() || contract.accelerates(Family::Contraction, "int8"),
        elementwise_map: contract.accelerates(Family::ElementwiseMap, "int8"),
        movement: contract.accelerates(Family::Movement, "int8"),
    })
}

fn check_encoding(encoding: &Encoding) -> std::result::Result<(), String> {
    let fields = [
        ("rocc_custom_slot", encoding.rocc_custom_slot, 3),
        ("custom_opcode", encoding.custom_opcode, 0x7b),
        ("funct3", encoding.funct3, 3),
        ("addr_len", encoding.addr_len, 32),
    ];
    for (key, declared, emitted) in fields {
        if let Some(declared) = declared.filter(|&declared| declared != emitted) {
            return Err(format!("{key} is {declared}, but the Gemmini backend emits code for {emitted}"));
        }
    }
    let is_illegal = |funct: &u32| !encoding.legal_funct.is_empty() && !encoding.legal_funct.contains(funct);
    match EMITTED_FUNCTS.into_iter().find(is_illegal) {
        Some(funct) => Err(format!("legal_funct lacks {funct}, which the Gemmini backend emits")),
        None => Ok(()),
    }
}
