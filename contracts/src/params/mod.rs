//! Reads the `gemmini_params.h` that Gemmini's generator writes for each configuration.

mod header;

use crate::Error;
use header::Header;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The header gives only the accumulator's total rows. This is the generator's default.
const ACCUMULATOR_BANKS: usize = 2;

/// The major opcodes of RISC-V's `custom-0` to `custom-3`.
const CUSTOM_OPCODES: [u32; 4] = [0x0b, 0x2b, 0x5b, 0x7b];

/// One configuration of Gemmini.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GemminiParams {
    pub dim: usize,
    pub scratchpad_banks: usize,
    /// Of one bank.
    pub scratchpad_bank_rows: usize,
    /// Of all banks together.
    pub accumulator_rows: usize,
    /// `MAX_BYTES`, the most that one DMA request moves.
    pub dma_bytes: Option<usize>,
    /// `ADDR_LEN`, the bits of a local address.
    pub address_bits: Option<usize>,
    /// From `XCUSTOM_ACC`.
    pub custom_opcode: Option<u32>,
    /// `elem_t`.
    pub input: ElementType,
    /// `acc_t`.
    pub accumulator: ElementType,
    /// `scale_t`, by which a load scales.
    pub load_scale: Option<ElementType>,
    /// `acc_scale_t`, by which the accumulator's readout scales.
    pub accumulator_scale: Option<ElementType>,
    /// The macros that are defined with no value, such as `HAS_MVIN_SCALE` and `ACC_READ_FULL_WIDTH`.
    pub features: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType {
    /// As facts spell it: `i8`, `f32`, `bf16`.
    pub dtype: &'static str,
    pub bytes: usize,
}

impl GemminiParams {
    pub fn from_header(text: &str) -> Result<Self, Error> {
        let header = Header::read(text)?;
        let missing = |name| Error::Refused(format!("it does not define {name}; is it a gemmini_params.h?"));
        let size = |name| header.number(name, 1..=1 << 24)?.ok_or_else(|| missing(name));
        let required = |name, macros| element_type(&header, name, macros)?.ok_or_else(|| missing(name));
        let params = Self {
            dim: size("DIM")?,
            scratchpad_banks: size("BANK_NUM")?,
            scratchpad_bank_rows: size("BANK_ROWS")?,
            accumulator_rows: size("ACC_ROWS")?,
            dma_bytes: header.number("MAX_BYTES", 1..=1 << 24)?,
            address_bits: header.number("ADDR_LEN", 1..=64)?,
            custom_opcode: header.number("XCUSTOM_ACC", 0..=3)?.map(|slot| CUSTOM_OPCODES[slot]),
            input: required("elem_t", "ELEM_T")?,
            accumulator: required("acc_t", "ACC_T")?,
            load_scale: element_type(&header, "scale_t", "MVIN_SCALE")?,
            accumulator_scale: element_type(&header, "acc_scale_t", "ACC_SCALE")?,
            features: header.flags().filter(|name| !name.trim_end_matches('_').ends_with("_H")).collect(),
        };
        if (params.scratchpad_banks * params.scratchpad_bank_rows).saturating_mul(params.dim) > 1 << 40 {
            return Err(Error::Refused("DIM, BANK_NUM and BANK_ROWS give a scratchpad of over 2^40 elements".into()));
        }
        Ok(params)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(feature)
    }

    /// A whole facts file.
    pub fn to_facts(&self) -> Value {
        let scratchpad_bytes = self.scratchpad_banks * self.scratchpad_bank_rows * self.dim * self.input.bytes;
        let accumulator_banks =
            if self.accumulator_rows.is_multiple_of(ACCUMULATOR_BANKS) { ACCUMULATOR_BANKS } else { 1 };
        let scales = [("load_scale", self.load_scale), ("accumulator_scale", self.accumulator_scale)];
        let types = [("input", Some(self.input)), ("accumulator", Some(self.accumulator))].into_iter().chain(scales);
        let datapaths = types.filter_map(|(name, found)| Some(json!({"name": name, "dtype": found?.dtype})));
        let table = self.custom_opcode.map(|opcode| json!({"name": "funct_decode_table", "custom_opcode": opcode}));
        let dma = self.dma_bytes.map(|bytes| json!({"name": "dma", "max_transfer_bytes": bytes}));
        json!({
            "schema_version": "2.0",
            "generator": {"name": "merlin contract facts", "method": "read from gemmini_params.h"},
            "inputs": {"target": "gemmini"},
            "facts": {
                "arrays": [{"name": "mesh", "rows": self.dim, "cols": self.dim}],
                "memories": [
                    {"name": "scratchpad", "bytes": scratchpad_bytes, "depth": self.scratchpad_bank_rows},
                    {
                        "name": "accumulator",
                        "bytes": self.accumulator_rows * self.dim * self.accumulator.bytes,
                        "depth": self.accumulator_rows / accumulator_banks,
                        "assumed_banks": accumulator_banks,
                    },
                ],
                "datapaths": datapaths.collect::<Vec<_>>(),
                "interfaces": table.into_iter().chain(dma).collect::<Vec<_>>(),
                "features": self.features,
            },
        })
    }
}

/// A float that C lacks is declared as an unsigned integer, with macros that give its fields.
fn element_type(header: &Header, name: &str, macros: &str) -> Result<Option<ElementType>, Error> {
    let Some((line, c_type)) = header.typedef(name) else { return Ok(None) };
    let bits = |field| header.number(&format!("{macros}_{field}_BITS"), 1..=64);
    let (dtype, bytes) = match (bits("EXP")?.zip(bits("SIG")?), c_type) {
        (Some((4, 4)), _) => ("fp8_e4m3", 1),
        (Some((5, 3)), _) => ("fp8_e5m2", 1),
        (Some((5, 11)), _) => ("f16", 2),
        (Some((8, 8)), _) => ("bf16", 2),
        (Some((8, 24)), _) | (None, "float") => ("f32", 4),
        (Some((11, 53)), _) | (None, "double") => ("f64", 8),
        (Some((exponent, significand)), _) => {
            let format = format!("{exponent} bits of exponent and {significand} of significand");
            return Err(Error::at((line, 1), format!("{name} is a float of {format}, which has no dtype")));
        }
        (_, "int8_t" | "signed char") => ("i8", 1),
        (_, "int16_t" | "short") => ("i16", 2),
        (_, "int32_t" | "int") => ("i32", 4),
        (_, "int64_t") => ("i64", 8),
        (_, "uint8_t") => ("u8", 1),
        (_, "uint16_t") => ("u16", 2),
        (_, "uint32_t") => ("u32", 4),
        _ => return Err(Error::at((line, 1), format!("{name} is `{c_type}`, which has no dtype"))),
    };
    Ok(Some(ElementType { dtype, bytes }))
}
