//! The one conformance suite. A contract chooses its cases: a capability claimed is a capability tested.

mod catalogue;
mod programs;

use super::case::{Case, Program};
use super::options::GateOptions;
use super::{gate, ladder};
use crate::error::{Result, ensure};
use crate::session::Session;
use catalogue::Claim;
use merlin_buffer::DType;
use merlin_contracts::{Contract, Family, dtype};
use merlin_registry::certification::{Exclusion, Record, Status};
use std::collections::HashSet;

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
const DTYPES: [DType; 9] =
    [DType::I8, DType::U8, DType::I16, DType::I32, DType::F8E4M3, DType::F16, DType::Bf16, DType::F32, DType::F64];

/// What a contract makes of the suite.
#[derive(Default)]
pub struct Suite {
    cases: Vec<Case>,
    /// The cases that the target may decline.
    implied: HashSet<String>,
    never: Vec<Exclusion>,
    not_yet: Vec<Exclusion>,
}

fn select(contract: &Contract) -> Suite {
    let mut suite = Suite::default();
    for (family, word) in FAMILIES {
        let formats = claimed_formats(contract, family);
        let (name, reason) = match formats[..] {
            [] => (word.into(), format!("no compute unit claims {word}")),
            _ => (format!("{word}/other types"), format!("the contract claims only {}", formats.join(", "))),
        };
        suite.never.push(Exclusion { name, reason });
        for format in formats {
            let units: Vec<_> = contract.compute_units.iter().filter(|unit| unit.takes(family, format)).collect();
            let dtype = DTYPES.into_iter().find(|known| dtype::same(&known.to_string(), format));
            let entries = match dtype::BLOCK_SCALED.into_iter().find(|it| it.0 == format) {
                Some((_, element)) => catalogue::block_scaled(family, element),
                None => dtype.map(|dtype| catalogue::entries(family, dtype, &units)).unwrap_or_default(),
            };
            let group = format!("{word}/{}", dtype.map_or(format.into(), |dtype| dtype.to_string()));
            if entries.is_empty() {
                let reason = format!("the contract claims it, but the suite has no case of {word} in {format}");
                suite.not_yet.push(Exclusion { name: group, reason });
                continue;
            }
            for (name, claim, mut buffer) in entries {
                let name = format!("{group}/{name}");
                match claim {
                    Claim::Denied(reason) => {
                        suite.never.push(Exclusion { name, reason: reason.into() });
                        continue;
                    }
                    Claim::Implied => _ = suite.implied.insert(name.clone()),
                    Claim::Stated => {}
                }
                buffer.buffer.target = contract.name.clone();
                suite.cases.push(Case { must_offload: true, ..Case::new(name, Program::Buffer(buffer.into())) });
            }
        }
    }
    suite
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

impl Suite {
    /// The cases that the target's contract chooses.
    pub fn of(session: &Session) -> Result<Self> {
        let (suite, name) = (select(&ladder::contract(session)?), session.name());
        ensure!(
            !suite.cases.is_empty(),
            "the {name} contract claims nothing that the suite can test; give its compute_units `ops` and `dtypes`"
        );
        Ok(suite)
    }

    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    /// Gates the cases. The record also lists what the target can never do, and what it was free to decline and did.
    pub fn run(self, session: &Session, options: &GateOptions) -> Result<Record> {
        let mut record =
            Record { never: self.never, not_yet: self.not_yet, ..gate::gate(session, self.cases, options)? };
        for case in &mut record.cases {
            let place = format!("{}: ", case.name);
            case.problems.iter_mut().for_each(|problem| *problem = problem.replace(&place, ""));
        }
        let excused =
            record.cases.extract_if(.., |case| case.status == Status::Declined && self.implied.contains(&case.name));
        record.not_yet.extend(excused.map(|case| Exclusion { name: case.name, reason: case.problems.join("; ") }));
        record.status = Status::weakest(&record.cases);
        Ok(record)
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
        let suite = select(&contract(unit));
        let lists = |list: &[Exclusion]| list.iter().any(|exclusion| exclusion.name == name);
        let standings = [
            ("implied", suite.implied.contains(name)),
            ("stated", suite.cases.iter().any(|case| case.name == name)),
            ("never", lists(&suite.never)),
            ("not yet", lists(&suite.not_yet)),
        ];
        assert_eq!(standings.iter().find(|(_, holds)| *holds).map(|(word, _)| *word), Some(expected), "{name}");
    }

    #[test]
    fn the_contract_chooses() {
        let matmul = "dtypes: [int8, mxfp4, nvfp4], ops: [matmul]";
        check(matmul, "contraction/i8/tails", "stated");
        check(matmul, "contraction/i8/conv_padded", "implied");
        check(matmul, "contraction/i8/scale_per_tensor", "never");
        check(matmul, "contraction/mxfp4/deep", "stated");
        check(matmul, "contraction/nvfp4", "not yet");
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
                let lowered = passes::lower(program.lowered(), &Pass::standard(), &mut |_, _| ()).unwrap();
                assert!(!lowered.program.commands().is_empty(), "{name}");
            }
        }
    }
}
