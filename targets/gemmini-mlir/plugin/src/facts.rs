//! Reads the hardware's parameters from a home's facts and contract.

use merlin_contracts::{FACTS_FILE, Facts};
use merlin_gemmini_hardware::{Hardware, Memory};
use merlin_plugin::{Error, Result, Target};
use serde::Deserialize;

/// The sides that the array may have.
pub const DIMS: [usize; 4] = [4, 8, 16, 32];

/// The most bytes of one local memory: far above any real design, and small enough to simulate.
const MEMORY_LIMIT: usize = 64 << 20;

/// What every published Gemmini configuration uses; facts files do not record it.
const USUAL_DMA_BYTES: u64 = 64;

pub fn hardware(target: &Target) -> Result<Hardware> {
    let file = target.home.clone().unwrap_or_default().join(FACTS_FILE);
    read(target).map_err(|cause| Error::failed(format!("{}: {cause}", file.display())))
}

fn read(target: &Target) -> std::result::Result<Hardware, String> {
    if target.facts.is_null() {
        return Err("no such file; it must give the sizes of the mesh and the memories".into());
    }
    let facts = Facts::deserialize(&target.facts).map_err(|error| error.to_string())?;
    for (name, dtype) in [("input", "i8"), ("accumulator", "i32")] {
        if let Some(datapath) = facts.datapath(name).filter(|datapath| datapath.dtype != dtype) {
            return Err(format!("the {name} datapath is {}, but this backend needs {dtype}", datapath.dtype));
        }
    }
    let mesh = facts.array("mesh").ok_or("`arrays` has no entry named \"mesh\"")?;
    if mesh.rows != mesh.cols || !DIMS.contains(&mesh.rows) {
        return Err(format!(
            "the mesh is {} by {}; it must be a square with a side among {DIMS:?}",
            mesh.rows, mesh.cols
        ));
    }
    let dim = target.options.get("dim").and_then(|dim| dim.parse().ok()).unwrap_or(mesh.rows);

    // `--set dim` keeps each memory's bytes and banks, so its rows change.
    let memory = |name: &str, element_bytes: usize| {
        let memory = facts.memory(name).ok_or(format!("`memories` has no entry named {name:?}"))?;
        let depth = memory.depth.ok_or(format!("the {name} has no `depth`, the rows of one bank"))?;
        let bank_bytes = depth.saturating_mul(mesh.cols * element_bytes);
        let bank_rows = bank_bytes / (dim * element_bytes);
        if bank_rows < dim || !(1..=MEMORY_LIMIT).contains(&memory.bytes) || memory.bytes % bank_bytes != 0 {
            return Err(format!(
                "the {name} has {} bytes in banks of {depth} rows; it needs whole banks of at least one {dim} by {dim} \
                 tile, and {MEMORY_LIMIT} bytes at most",
                memory.bytes
            ));
        }
        Ok(Memory { banks: memory.bytes / bank_bytes, bank_rows })
    };
    let dma_bytes = target.contract["memory_model"]["dma"]["max_transfer_bytes"].as_u64().unwrap_or(USUAL_DMA_BYTES);
    Ok(Hardware {
        dim,
        scratchpad: memory("scratchpad", size_of::<i8>())?,
        accumulator: memory("accumulator", size_of::<i32>())?,
        dma_bytes: dma_bytes as usize,
        ..Hardware::chipyard_default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bundled facts, with one piece of their text replaced.
    fn edited(from: &str, to: &str) -> Target {
        let (_, text) = crate::HOME_FILES.iter().find(|(path, _)| *path == FACTS_FILE).unwrap();
        Target { facts: serde_json::json!(Facts::from_json(&text.replace(from, to)).unwrap()), ..Target::default() }
    }

    #[test]
    fn the_bundled_facts_are_chipyards() {
        assert_eq!(read(&edited("", "")), Ok(Hardware::chipyard_default()));
    }

    #[test]
    fn another_dim_keeps_the_bytes() {
        let hardware = read(&Target { options: [("dim".into(), "8".into())].into(), ..edited("", "") }).unwrap();
        assert_eq!((hardware.dim, hardware.scratchpad.rows(), hardware.accumulator.rows()), (8, 32768, 2048));
    }

    #[test]
    fn facts_that_we_cannot_honour_are_refused() {
        for (from, to, cause) in [
            (r#""cols": 16"#, r#""cols": 8"#, "the mesh is 16 by 8"),
            (r#""i8""#, r#""f32""#, "the input datapath is f32"),
            ("scratchpad", "cache", r#"no entry named "scratchpad""#),
            ("262144", "262145", "the scratchpad has 262145 bytes"),
            (r#""depth": 512"#, r#""depth": 0"#, "in banks of 0 rows"),
        ] {
            let error = read(&edited(from, to)).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
