//! Makes a contract from a residual, which people write, and facts, which tools extract.

use crate::document::items;
use crate::schema::Kind;
use crate::{FACTS_FILE, Facts, FileError, Folder, Lookup, PROVIDER_FILE, Provider, RESIDUAL_FILE, dtype, parse};
use serde_json::json;
use serde_yaml::Value;
use std::collections::HashSet;

/// The largest funct that fits the seven bits of a RoCC instruction.
const LAST_ROCC_FUNCT: u64 = 127;

/// The contract that a home's residual and facts make.
pub fn derive(home: &Folder, lookup: Lookup) -> Result<Value, FileError> {
    let mut residual = home.parse(RESIDUAL_FILE, |text| parse::checked(text, Kind::Residual))?;
    if residual["name"].is_null() {
        if !home.has(PROVIDER_FILE) {
            return Err(home.refuse(RESIDUAL_FILE, "nothing names the target; add `name`"));
        }
        residual["name"] = home.parse(PROVIDER_FILE, Provider::from_yaml)?.target.into();
    }
    let facts = match (residual["facts_source"].as_str(), residual["facts_target"].as_str()) {
        (None | Some("none"), _) => Facts::default(),
        (_, Some(other)) if residual["name"] != other && !home.has(FACTS_FILE) => {
            let missing = format!("it takes its facts from {other}, which is not here; fetch that target");
            let other = home.neighbour(other, lookup).ok_or_else(|| home.refuse(RESIDUAL_FILE, missing))?;
            other.parse(FACTS_FILE, Facts::from_json)?
        }
        _ => home.parse(FACTS_FILE, Facts::from_json)?,
    };
    Ok(apply(residual, &facts))
}

/// The residual has been checked against its schema, so each key indexed here is a map or absent.
fn apply(mut contract: Value, facts: &Facts) -> Value {
    default(&mut contract["version"], json!("0.1"));
    complete_units(&mut contract, facts);
    contract["endpoint_kind"] = endpoint(&contract, facts).into();
    let suite = format!("{}-capsule-bench", contract["name"].as_str().unwrap_or_default());
    default(&mut contract["runner"]["suite"], json!(suite));
    default(&mut contract["runtime"]["backends"], json!(["simulator"]));
    for (path, value) in grounded(facts) {
        *path.iter().fold(&mut contract, |parent, key| &mut parent[key]) = value;
    }
    for key in ["compiler_obligations", "hardware_promises", "runtime_promises", "legality"] {
        default(&mut contract[key], json!([]));
    }
    if let Some(keys) = contract.as_mapping_mut() {
        keys.retain(|key, _| !matches!(key.as_str(), Some("facts_source" | "facts_target" | "arc_target")));
    }
    contract
}

/// The values that facts settle, each with its path in a contract.
pub(crate) fn grounded(facts: &Facts) -> Vec<(Vec<String>, Value)> {
    let mut all = Vec::new();
    let mut add = |path: &[&str], value| all.push((path.iter().map(|&key| key.into()).collect(), yaml(value)));
    if let Some(mesh) = facts.array("mesh") {
        add(&["capabilities", "mesh", "rows"], json!(mesh.rows));
        add(&["capabilities", "mesh", "cols"], json!(mesh.cols));
    }
    for key in ["simt", "tile", "mrf_depth"] {
        facts.extra.get(key).into_iter().for_each(|value| add(&["capabilities", key], value.clone()));
    }
    for memory in &facts.memories {
        add(&["memory_model", &format!("{}_bytes", memory.name)], json!(memory.bytes));
    }
    if let Some(table) = facts.decode_table() {
        let table = json!(table);
        for key in ["custom_opcode", "funct3", "legal_funct"] {
            table.get(key).into_iter().for_each(|value| add(&["encoding", key], value.clone()));
        }
    }
    all
}

fn complete_units(contract: &mut Value, facts: &Facts) {
    if items(&contract["compute_units"]).next().is_none() {
        let kind = match (contract["facts_source"].as_str(), contract["family"].as_str()) {
            (Some("spatial"), _) => "spatial",
            (Some("simt"), _) | (_, Some("simt_tensor")) => "simt",
            (_, Some("cpu_vector")) => "vector",
            _ => "systolic",
        };
        contract["compute_units"] = yaml(json!([{"name": format!("{kind}_unit"), "kind": kind, "ops": ["matmul"]}]));
    }
    let Some(input) = facts.datapath("input") else { return };
    let input = dtype::canonical(&input.dtype).unwrap_or(&input.dtype);
    let unit = &mut contract["compute_units"][0];
    let mut dtypes = unit["dtypes"].as_sequence().cloned().unwrap_or_default();
    if !dtypes.iter().filter_map(Value::as_str).any(|listed| dtype::same(listed, input)) {
        dtypes.push(input.into());
        unit["dtypes"] = dtypes.into();
    }
    if let Some(sums) = facts.datapath("accumulator").filter(|_| items(&unit["accumulate"]).next().is_none()) {
        unit["accumulate"] = yaml(json!([{"in": input, "weight": input, "acc": sums.dtype}]));
    }
}

fn endpoint(contract: &Value, facts: &Facts) -> String {
    let units = || items(&contract["compute_units"]).map(|(_, unit)| unit);
    let parts: HashSet<_> = units().flat_map(|unit| items(&unit["contains"])).map(|(_, v)| v).collect();
    let primary = units().find(|unit| !parts.contains(&unit["name"]));
    let functs = facts.decode_table().map(|table| &table.legal_funct).filter(|functs| !functs.is_empty());
    let kind = match functs {
        Some(functs) if functs.iter().all(|&funct| funct <= LAST_ROCC_FUNCT) => "inline_asm_insn",
        Some(_) => "external_backend",
        None if facts.interface("self_hosted_isa").is_some() => "external_backend",
        None => contract["endpoint_kind"].as_str().unwrap_or(match primary.and_then(|unit| unit["kind"].as_str()) {
            Some("vector" | "scalar") => "upstream_target",
            Some("spatial") => "command_buffer",
            _ => "inline_asm_insn",
        }),
    };
    kind.into()
}

fn default(slot: &mut Value, value: serde_json::Value) {
    if slot.is_null() {
        *slot = yaml(value);
    }
}

fn yaml(value: serde_json::Value) -> Value {
    serde_yaml::to_value(value).expect("YAML can hold whatever JSON can")
}
