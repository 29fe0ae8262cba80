//! Which Gemmini the user means: the home's or a header's, with their options applied.

use crate::{claims, facts};
use merlin_contracts::{FACTS_FILE, Facts, GemminiParams};
use merlin_gemmini_compiler::Loops;
use merlin_gemmini_hardware::{DIMS, Dataflows, Hardware, Isa};
use merlin_gemmini_passes::Options;
use merlin_plugin::{Error, Result, Target, TargetOption};
use merlin_vector::{Core, Vectors};
use serde::Deserialize;

const VLEN: usize = 256;

pub fn options() -> Vec<TargetOption> {
    let option = |name: &str, help: &str, choices: &[&str]| TargetOption {
        name: name.into(),
        help: help.into(),
        choices: choices.iter().map(|&choice| choice.into()).collect(),
    };
    vec![
        TargetOption {
            choices: DIMS.map(|dim| dim.to_string()).into(),
            ..option("dim", "the side of the systolic array; the memories keep their bytes", &[])
        },
        option("params", "a gemmini_params.h, whose sizes and features replace the home's", &[]),
        option("isa", "the encoding of instructions: Gemmini 0.7's or today's", &["0.7", "current"]),
        option(
            "loops",
            "products and convolutions as single instructions, hardware loops, or the quicker",
            &Loops::NAMES,
        ),
        option("cpu", "Rocket, or a core whose vector unit runs what the array does not take", &["rocket", "vector"]),
        option(
            "core",
            "with cpu=vector, whose vector unit that is: SpacemiT's by default, or Chipyard's",
            &["x60", "saturn"],
        ),
        option("normaliser", "whether stores can take a layer norm, a softmax or a GELU", &["on", "off"]),
        option("pooling", "whether stores can take a max pool, which a header does not say", &["on", "off"]),
        option("dataflow", "what the array supports, which a header does not say", &["both", "ws", "os"]),
    ]
}

pub fn hardware(target: &Target) -> Result<Hardware> {
    let option = |name: &str| target.options.get(name).map(String::as_str);
    let dim = option("dim").and_then(|dim| dim.parse().ok());
    let mut hardware = match option("params") {
        Some(file) => of_header(file, dim).map_err(|cause| Error::failed(format!("«set params={file}»: {cause}")))?,
        None => of_home(target, dim).map_err(|cause| {
            Error::failed(format!("{}: {cause}", target.home.clone().unwrap_or_default().join(FACTS_FILE).display()))
        })?,
    };
    hardware.isa = if option("isa") == Some("0.7") { Isa::V0_7 } else { Isa::Current };
    hardware.features.normaliser = option("normaliser").map_or(hardware.features.normaliser, |given| given == "on");
    hardware.features.pooling = option("pooling") != Some("off");
    hardware.features.dataflows = Dataflows {
        weight_stationary: option("dataflow") != Some("os"),
        output_stationary: option("dataflow") != Some("ws"),
    };
    Ok(hardware)
}

/// The CPU's vector unit, if it has one.
pub fn vectors(target: &Target) -> Result<Option<Vectors>> {
    let option = |name: &str| target.options.get(name).map(String::as_str);
    match (option("cpu"), option("core")) {
        (Some("vector"), Some("saturn")) => Ok(Some(Vectors { core: Core::Saturn, ..Vectors::new(VLEN) })),
        (Some("vector"), _) => Ok(Some(Vectors::new(VLEN))),
        (_, Some(core)) if !target.options.contains_key("cpu") => Err(Error::refused(format!(
            "«set core={core}» chooses a vector unit, and Rocket has none; add «set cpu=vector»"
        ))),
        _ => Ok(None),
    }
}

/// What the dialect's passes compile for.
pub fn pass_options(target: &Target) -> Result<Options> {
    Ok(Options { hardware: hardware(target)?, loops: loops(target)? })
}

pub fn loops(target: &Target) -> Result<Loops> {
    let name = target.options.get("loops").map(String::as_str);
    let loops = Loops::chosen(name, target.options.contains_key("isa"));
    claims::legal_loops(target, loops.ok_or_else(|| Error::failed("«set loops» must be risc, cisc or auto"))?)
}

fn of_home(target: &Target, dim: Option<usize>) -> std::result::Result<Hardware, String> {
    if target.facts.is_null() {
        return Err("no such file; it must give the sizes of the mesh and the memories".into());
    }
    let facts = Facts::deserialize(&target.facts).map_err(|error| error.to_string())?;
    facts::read(&facts, dim, target.contract["memory_model"]["dma"]["max_transfer_bytes"].as_u64())
}

fn of_header(file: &str, dim: Option<usize>) -> std::result::Result<Hardware, String> {
    let params = merlin_contracts::read(file.as_ref()).and_then(|text| GemminiParams::from_header(&text));
    let params = params.map_err(|error| error.to_string())?;
    if let Some(dim) = dim.filter(|&dim| dim != params.dim) {
        return Err(format!("DIM is {}, but «set dim» says {dim}; drop one of the two", params.dim));
    }
    if let Some(bits) = params.address_bits.filter(|&bits| bits != 32) {
        return Err(format!("ADDR_LEN is {bits}, but this backend needs 32"));
    }
    let facts = Facts::deserialize(&params.to_facts()["facts"]).map_err(|error| error.to_string())?;
    let hardware = facts::read(&facts, None, None)?;
    if hardware.features.scaled_reads && params.accumulator_scale.is_none() {
        return Err("it has no acc_scale_t, so this Gemmini narrows by shifting; this backend needs a float".into());
    }
    Ok(hardware)
}
