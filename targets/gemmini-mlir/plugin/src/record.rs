//! What executables and libraries say of the Gemmini that they are for.

use crate::instance;
use merlin_codegen::{Need, Property, Record};
use merlin_gemmini_compiler::Loops;
use merlin_gemmini_hardware::{Hardware, Isa};
use merlin_plugin::{Result, Target};

/// Where a firmware may have Gemmini's parameters without having included them yet.
const FIND_PARAMS: &str = r#"#if !defined(BANK_ROWS) && defined(__has_include)
#if __has_include("gemmini_params.h")
#include "gemmini_params.h"
#elif __has_include("include/gemmini_params.h")
#include "include/gemmini_params.h"
#endif
#endif
"#;

/// Code for Rocket runs on either CPU, and so does not record it.
pub fn cpu(has_vectors: bool) -> Property {
    Property::new("cpu", if has_vectors { "vector" } else { "rocket" }, Need::Same)
}

/// For a model. Unless it may use the convolution loop, its code suits both encodings, and so names neither.
pub fn of_model(target: &Target) -> Result<Record> {
    let mut record = of(&instance::hardware(target)?);
    if !target.options.contains_key("isa") && instance::loops(target)? != Loops::Cisc {
        record.properties.retain(|property| property.name != "isa");
    }
    record.properties.extend(instance::vectors(target)?.map(|_| cpu(true)));
    Ok(record)
}

pub fn of(hardware: &Hardware) -> Record {
    let Hardware { dim, scratchpad, accumulator, dma_bytes, isa, features } = *hardware;
    let dataflows = features.dataflows;
    // Each with its macro in gemmini_params.h, if it has one.
    let sizes = [
        ("dim", dim, Some("DIM")),
        ("scratchpad_banks", scratchpad.banks, Some("BANK_NUM")),
        ("scratchpad_bank_rows", scratchpad.bank_rows, Some("BANK_ROWS")),
        ("accumulator_banks", accumulator.banks, None),
        ("accumulator_rows", accumulator.rows(), Some("ACC_ROWS")),
        ("dma_bytes", dma_bytes, Some("MAX_BYTES")),
    ];
    let parts = [
        ("normaliser", features.normaliser, Some("HAS_NORMALIZATIONS")),
        ("load_scaling", features.load_scaling, Some("HAS_MVIN_SCALE")),
        ("full_width_reads", features.full_width_reads, Some("ACC_READ_FULL_WIDTH")),
        ("scaled_reads", features.scaled_reads, Some("ACC_READ_SMALL_WIDTH")),
        ("first_layer_optimisation", features.first_layer_optimisation, Some("HAS_FIRST_LAYER_OPTIMIZATIONS")),
        ("pooling", features.pooling, None),
        ("weight_stationary", dataflows.weight_stationary, None),
        ("output_stationary", dataflows.output_stationary, None),
    ];
    let mut properties = Vec::from(sizes.map(|(name, size, _)| Property::new(name, size, Need::Same)));
    properties.extend(parts.map(|(name, is_on, _)| Property::switch(name, is_on)));
    properties.push(Property::new("isa", if isa == Isa::V0_7 { "0.7" } else { "current" }, Need::Same));

    let sizes = sizes.into_iter().filter_map(|(_, size, name)| {
        name.map(|name| stop_if(&format!("defined({name}) && {name} != {size}"), &format!("{name} {size}")))
    });
    let parts = parts
        .into_iter()
        .filter_map(|(_, is_on, name)| name.filter(|_| is_on).map(|name| stop_if(&format!("!defined({name})"), name)));
    let floats = stop_if("defined(ELEM_T_IS_FLOAT)", "int8 elements");
    let checks: String = sizes.chain(parts).chain([floats]).collect();
    let header_check = format!("{FIND_PARAMS}#if defined(DIM) && defined(BANK_ROWS)\n{checks}#endif\n");
    Record { header_check, ..Record::new("Gemmini", properties) }
}

fn stop_if(condition: &str, needed: &str) -> String {
    format!(
        "#if {condition}\n#error \"this model is for a Gemmini with {needed}; compile it with --set \
         params=gemmini_params.h\"\n#endif\n"
    )
}
