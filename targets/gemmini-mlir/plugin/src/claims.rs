//! What a home's contract lets the compiler put on the accelerator.

use merlin_contracts::{CONTRACT_FILE, Contract, Encoding, Family};
use merlin_gemmini_compiler::isa::{OPS, Op};
use merlin_gemmini_compiler::{Claims, Loops};
use merlin_plugin::{Error, Result, Target};
use serde::Deserialize;
use std::fmt::Display;

pub fn claims(target: &Target) -> Result<Claims> {
    let contract = Contract::deserialize(&target.contract).map_err(|error| refuse(target, error))?;
    check_encoding(&contract.encoding).map_err(|cause| {
        refuse(target, format!("{cause}; correct `encoding`, or give this home a plugin of its own"))
    })?;
    Ok(Claims {
        // Deriving a contract gives one with no units a unit that multiplies matrices.
        contraction: contract.compute_units.is_empty() || contract.accelerates(Family::Contraction, "int8"),
        elementwise_map: contract.accelerates(Family::ElementwiseMap, "int8"),
        movement: contract.accelerates(Family::Movement, "int8"),
    })
}

/// Leaves out of the choice any loop whose instructions the contract does not allow.
pub fn legal_loops(target: &Target, loops: Loops) -> Result<Loops> {
    // A contract that does not parse is reported with the claims.
    let encoding = Encoding::deserialize(&target.contract["encoding"]).unwrap_or_default();
    let missing = |name| illegal_funct(&encoding, Op::named(name)?);
    match (loops, missing("loop_ws"), missing("loop_conv_ws")) {
        (Loops::Cisc, Some(funct), _) | (Loops::Cisc, _, Some(funct)) => {
            Err(refuse(target, format!("legal_funct lacks {funct}, which «set loops=cisc» emits; use loops=auto")))
        }
        (_, Some(_), _) => Ok(Loops::Risc),
        (Loops::Auto, _, Some(_)) => Ok(Loops::AutoPortable),
        _ => Ok(loops),
    }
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
    let singles = OPS.iter().filter(|op| op.functs.len() == 1);
    match singles.filter_map(|op| illegal_funct(encoding, op)).max() {
        Some(funct) => Err(format!("legal_funct lacks {funct}, which the Gemmini backend emits")),
        None => Ok(()),
    }
}

/// An empty list allows all.
fn illegal_funct(Encoding { legal_funct, .. }: &Encoding, op: &Op) -> Option<u32> {
    op.functs.iter().copied().find(|funct| !legal_funct.is_empty() && !legal_funct.contains(funct))
}

fn refuse(target: &Target, cause: impl Display) -> Error {
    Error::refused(format!("{}: {cause}", target.home.clone().unwrap_or_default().join(CONTRACT_FILE).display()))
}
