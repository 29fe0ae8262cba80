//! The grid, memories and DMA channels of an AI Engine array, as the contract's `device` states them.

pub mod ops;

use merlin_contracts::CONTRACT_FILE;
use merlin_plugin::{Error, Result, Target};
use serde::Deserialize;
use std::fmt;

/// mlir-aie's names for this generation of array, each with the number that stands for it in the generic form.
const MODELS: [(&str, u32); 5] = [("npu1", 4), ("npu1_1col", 5), ("npu1_2col", 6), ("npu1_3col", 7), ("npu1_4col", 8)];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    /// As in `aie.device(npu1)`.
    pub name: String,
    pub columns: u8,
    pub shim: Tier,
    pub memory: Tier,
    pub compute: Tier,
    /// Only the shim tiles of these columns have a DMA.
    pub shim_dma_columns: Vec<u8>,
    /// What a core's stack takes of its tile's memory.
    pub stack_bytes: u32,
    /// The sides on which a core addresses the memory of the next compute tile.
    pub neighbours: Vec<Side>,
}

/// The rows of one kind of tile.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub rows: u8,
    pub memory_bytes: u32,
    /// In each direction.
    pub dma_channels: u8,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    North,
    South,
    East,
    West,
}

/// A place, which may be off the grid. Row 0 is at the bottom, and column 0 in the west.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tile {
    pub column: i64,
    pub row: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileKind {
    /// The way to the host's memory.
    Shim,
    /// Memory and a DMA, but no core.
    Memory,
    Compute,
}

impl Device {
    pub fn of(target: &Target) -> Result<Self> {
        let refusal = |cause: String| {
            let file = target.home.clone().unwrap_or_default().join(CONTRACT_FILE);
            Error::refused(format!("{}: device: {cause}; correct the home's residual and derive again", file.display()))
        };
        let device = Self::deserialize(&target.contract["device"]).map_err(|error| refusal(error.to_string()))?;
        if device.code() == 0 {
            let names = MODELS.map(|(name, _)| name).join(", ");
            return Err(refusal(format!("the name {:?} is none of {names}", device.name)));
        }
        match device.shim_dma_columns.iter().find(|&&column| column >= device.columns) {
            Some(column) => Err(refusal(format!("shim_dma_columns holds {column}, which is off the grid"))),
            None => Ok(device),
        }
    }

    /// The `device` property of `aie.device` in the generic form.
    pub fn code(&self) -> u32 {
        MODELS.iter().find(|(name, _)| *name == self.name).map_or(0, |&(_, code)| code)
    }

    pub fn rows(&self) -> i64 {
        self.first_compute_row() + i64::from(self.compute.rows)
    }

    pub fn first_compute_row(&self) -> i64 {
        i64::from(self.shim.rows) + i64::from(self.memory.rows)
    }

    /// `None` for a place off the grid.
    pub fn kind(&self, tile: Tile) -> Option<TileKind> {
        let is_on_grid = (0..self.columns.into()).contains(&tile.column) && (0..self.rows()).contains(&tile.row);
        is_on_grid.then(|| match tile.row {
            row if row < i64::from(self.shim.rows) => TileKind::Shim,
            row if row < self.first_compute_row() => TileKind::Memory,
            _ => TileKind::Compute,
        })
    }

    /// All of a tile's data memory, including [`Self::stack_bytes`] if its core runs.
    pub fn memory_bytes(&self, tile: Tile) -> u64 {
        self.tier(tile).map_or(0, |tier| tier.memory_bytes.into())
    }

    /// How many streams a tile's DMA can take in, and how many it can send out.
    pub fn dma_channels(&self, tile: Tile) -> usize {
        let has_dma = self.kind(tile) != Some(TileKind::Shim)
            || self.shim_dma_columns.iter().any(|&column| tile.column == i64::from(column));
        self.tier(tile).filter(|_| has_dma).map_or(0, |tier| tier.dma_channels.into())
    }

    /// Whether the core of one tile can address the memory of another, or its own.
    pub fn reaches(&self, core: Tile, memory: Tile) -> bool {
        [core, memory].iter().all(|&tile| self.kind(tile) == Some(TileKind::Compute))
            && (core == memory || self.neighbours.iter().any(|&side| core.towards(side) == memory))
    }

    fn tier(&self, tile: Tile) -> Option<Tier> {
        self.kind(tile).map(|kind| match kind {
            TileKind::Shim => self.shim,
            TileKind::Memory => self.memory,
            TileKind::Compute => self.compute,
        })
    }
}

impl Tile {
    fn towards(self, side: Side) -> Self {
        match side {
            Side::North => Self { row: self.row + 1, ..self },
            Side::South => Self { row: self.row - 1, ..self },
            Side::East => Self { column: self.column + 1, ..self },
            Side::West => Self { column: self.column - 1, ..self },
        }
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "tile ({}, {})", self.column, self.row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn bundled() -> Target {
        let contract = serde_yaml::from_str(include_str!("../../contracts/target_contract.yaml")).unwrap();
        Target { contract, ..Target::default() }
    }

    fn at(column: i64, row: i64) -> Tile {
        Tile { column, row }
    }

    #[test]
    fn the_grid_is_that_of_npu1() {
        let device = Device::of(&bundled()).unwrap();
        let facts = |tile| (device.kind(tile), device.memory_bytes(tile), device.dma_channels(tile));
        assert_eq!(facts(at(0, 0)), (Some(TileKind::Shim), 0, 0));
        assert_eq!(facts(at(1, 0)), (Some(TileKind::Shim), 0, 2));
        assert_eq!(facts(at(0, 1)), (Some(TileKind::Memory), 512 << 10, 6));
        assert_eq!(facts(at(4, 5)), (Some(TileKind::Compute), 64 << 10, 2));
        for tile in [at(5, 2), at(1, 6), at(-1, 2), at(1, i64::MIN)] {
            assert_eq!(facts(tile), (None, 0, 0));
        }
    }

    #[test]
    fn a_core_reaches_no_memory_to_the_east_nor_a_memory_tile() {
        let device = Device::of(&bundled()).unwrap();
        let grid = || (0..5).flat_map(|column| (0..6).map(move |row| at(column, row)));
        let reached = |core| grid().filter(|&tile| device.reaches(core, tile)).collect::<Vec<_>>();
        assert_eq!(reached(at(1, 3)), [at(0, 3), at(1, 2), at(1, 3), at(1, 4)]);
        assert_eq!(reached(at(0, 2)), [at(0, 2), at(0, 3)]);
        assert_eq!(reached(at(1, 1)), []);
    }

    #[test]
    fn a_wrong_description_is_refused() {
        let faults = [
            ("name", json!("npu9"), "none of npu1, "),
            ("columns", json!(2), "holds 2, which is off the grid"),
            ("colums", json!(2), "unknown field `colums`"),
        ];
        for (key, value, words) in faults {
            let mut target = bundled();
            target.contract["device"][key] = value;
            let message = Device::of(&target).unwrap_err().message;
            assert!(message.contains(words), "{message}");
        }
    }
}
