//! The one conformance suite. A contract chooses its cases: a capability claimed is a capability tested.

mod catalogue;
mod programs;

use super::Case;
use crate::files;
use anyhow::Result;
use catalogue::Claim;
use merlin_buffer::DType;
use merlin_certification::{Exclusion, Record, Status};
use merlin_contracts::{Contract, Family, dtype};
use std::collections::HashSet;
use std::path::Path;

const FAMILIES: [(Family, &str); 8] = [
    (Family::Contraction, "contraction"),
    (Family::Movement, "movement"),
    (Family::ElementwiseMap, "elementwise_map"),
    (Family::Reduction, "reduction"),
    (Family::Attention, "attention"),
    (Family::Normalization, "normalization"),
    (Family::Softmax, "softmax"),
    (Family::Synchronization, "synchronization"),
];

/// The types in which the suite can write a program.
const DTYPES: [DType; 8] =
    [DType::I8, DType::U8, DType::I16, DType::I32, DType::F16, DType::Bf16, DType::F32, DType::F64];

/// What a contract makes of the suite.
#[derive(Default)]
pub struct Selection {
    /// The cases that the target may decline.
    implied: HashSet<String>,
    never: Vec<Exclusion>,
    not_yet: Vec<Exclusion>,
}

/// Writes the chosen cases into `folder` as command buffers.
pub fn select(contract: &Contract, folder: &Path) -> Result<(Vec<Case>, Selection)> {
    let (mut cases, mut selection) = (Vec::new(), Selection::default());
    for (family, word) in FAMILIES {
        let formats = claimed_formats(contract, family);
        let (name, reason) = match formats[..] {
            [] => (word.into(), format!("no compute unit claims {word}")),
            _ => (format!("{word}/other types"), format!("the contract claims only {}", formats.join(", "))),
        };
        selection.never.push(Exclusion { name, reason });
        for format in formats {
            let units: Vec<_> = contract.compute_units.iter().filter(|unit| unit.takes(family, format)).collect();
            let dtype = DTYPES.into_iter().find(|known| dtype::same(&known.to_string(), format));
            let entries = dtype.map(|dtype| catalogue::entries(family, dtype, &units)).unwrap_or_default();
            let group = format!("{word}/{}", dtype.map_or(format.into(), |dtype| dtype.to_string()));
            if entries.is_empty() {
                let reason = format!("the contract claims it, but the suite has no case of {word} in {format}");
                selection.not_yet.push(Exclusion { name: group, reason });
                continue;
            }
            files::create_folder(&folder.join(&group))?;
            for (name, claim, mut buffer) in entries {
                let name = format!("{group}/{name}");
                match claim {
                    Claim::Denied(reason) => {
                        selection.never.push(Exclusion { name, reason: reason.into() });
                        continue;
                    }
                    Claim::Implied => _ = selection.implied.insert(name.clone()),
                    Claim::Stated => {}
                }
                let file = folder.join(format!("{name}.json"));
                buffer.target = contract.name.clone();
                files::write(&file, buffer.to_json().as_bytes())?;
                cases.push(Case { must_offload: true, ..Case::of_program(name, file) });
            }
        }
    }
    Ok((cases, selection))
}

/// Each format once, in the first spelling that the contract uses.
fn claimed_formats(contract: &Contract, family: Family) -> Vec<&str> {
    let mut formats: Vec<&str> = Vec::new();
    for unit in &contract.compute_units {
        for format in unit.dtypes.iter().chain(unit.semantic_capabilities.iter().flat_map(|entry| &entry.dtypes)) {
            if unit.takes(family, format) && !formats.iter().any(|known| dtype::same(known, format)) {
                formats.push(format);
            }
        }
    }
    formats
}

impl Selection {
    /// Adds the two lists to a record, and moves there the cases that the target was free to decline.
    pub fn annotate(self, record: &mut Record, folder: &Path) {
        (record.never, record.not_yet) = (self.never, self.not_yet);
        for case in &mut record.cases {
            let place = format!("{}.json: ", folder.join(&case.name).display());
            case.problems.iter_mut().for_each(|problem| *problem = problem.replace(&place, ""));
        }
        let excused =
            record.cases.extract_if(.., |case| case.status == Status::Declined && self.implied.contains(&case.name));
        record.not_yet.extend(excused.map(|case| Exclusion { name: case.name, reason: case.problems.join("; ") }));
        record.status = Status::weakest(&record.cases);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use merlin_buffer::passes::{self, Pass};

    fn contract(unit: &str) -> Contract {
        serde_yaml::from_str(&format!("name: npu\ncompute_units: [{{name: u, kind: vector, {unit}}}]")).unwrap()
    }

    #[track_caller]
    fn check(unit: &str, name: &str, expected: &str) {
        let (cases, selection) = select(&contract(unit), tempfile::tempdir().unwrap().path()).unwrap();
        let lists = |list: &[Exclusion]| list.iter().any(|exclusion| exclusion.name == name);
        let standings = [
            ("implied", selection.implied.contains(name)),
            ("stated", cases.iter().any(|case| case.name == name)),
            ("never", lists(&selection.never)),
            ("not yet", lists(&selection.not_yet)),
        ];
        assert_eq!(standings.iter().find(|(_, holds)| *holds).map(|(word, _)| *word), Some(expected), "{name}");
    }

    #[test]
    fn the_contract_chooses() {
        let matmul = "dtypes: [int8, mxfp4], ops: [matmul]";
        check(matmul, "contraction/i8/tails", "stated");
        check(matmul, "contraction/i8/conv_padded", "implied");
        check(matmul, "contraction/i8/scale_per_tensor", "never");
        check(matmul, "contraction/mxfp4", "not yet");
        check(matmul, "movement", "never");
        check("dtypes: [fp32], ops: [conv2d]", "contraction/f32/conv_padded", "stated");
        check("dtypes: [i8], ops: [matmul], scaling: per_channel", "contraction/i8/scale_per_tensor", "stated");
        let declared = |entry: &str| format!("dtypes: [i8], semantic_capabilities: [{{{entry}}}]");
        check(&declared("family: contraction"), "contraction/i8/batched", "stated");
        check(&declared("family: contraction, batch: false"), "contraction/i8/batched", "never");
        check(&declared("family: contraction, arbitrary_mnk: false"), "contraction/i8/tails", "never");
        check(&declared("family: elementwise_map, composed_with: [contraction]"), "elementwise_map/i8/add", "never");
    }

    /// A case that lowering reduced to no command would have nothing to offload, and would pass on any target.
    #[test]
    fn every_program_verifies_and_leaves_work_after_lowering() {
        let contract = contract("dtypes: []");
        for ((family, _), dtype) in FAMILIES.into_iter().flat_map(|family| DTYPES.map(|dtype| (family, dtype))) {
            for (name, _, buffer) in catalogue::entries(family, dtype, &[&contract.compute_units[0]]) {
                let program = buffer.verify().unwrap_or_else(|error| panic!("{name} in {dtype}: {error}"));
                let lowered = passes::lower(&program, &Pass::standard(), &mut |_, _| ()).unwrap();
                assert!(!lowered.program.commands().is_empty(), "{name}");
            }
        }
    }
}
