//! Which vector core the user means: the contract's, with their options applied.

use merlin_buffer::{DType, Op, Verified};
use merlin_contracts::{CONTRACT_FILE, Contract, Family, UnitKind};
use merlin_plugin::{Error, Result, Target, TargetOption};
use merlin_testbed::VectorCore;
use merlin_vector::{Core, MatrixUnit, VLENS, Vectors};
use serde::Deserialize;

/// For a contract that gives none.
pub const USUAL_VLEN: usize = 256;
const CORES: [(&str, Core); 2] = [("x60", Core::X60), ("saturn", Core::Saturn)];
const MATRIX_UNITS: [(&str, Option<MatrixUnit>); 3] =
    [("none", None), ("ime", Some(MatrixUnit::Ime)), ("opu", Some(MatrixUnit::Opu))];
const DLENS: [usize; 5] = [64, 128, 256, 512, 1024];

pub fn options() -> Vec<TargetOption> {
    let option = |name: &str, help: &str, choices| TargetOption { name: name.into(), help: help.into(), choices };
    let words = |bits: &[usize]| bits.iter().map(usize::to_string).collect();
    vec![
        option("vlen", "the bits in a vector register; the contract's by default, or 256", words(&VLENS)),
        option("dlen", "the bits in the datapath, for the timing model; half of vlen by default", words(&DLENS)),
        option(
            "core",
            "the core to tune for and to time; the contract's by default, or saturn for its matrix unit, or x60",
            CORES.map(|core| core.0.into()).into(),
        ),
        option(
            "matrix",
            "SpacemiT's or Saturn's matrix unit; the contract's by default, or none",
            MATRIX_UNITS.map(|unit| unit.0.into()).into(),
        ),
        option(
            "zvfh",
            "whether the core has f16 vectors; by default, whether the contract's `vector.isa` says so",
            vec!["on".into(), "off".into()],
        ),
        option(
            "kernels",
            "Merlin's vector kernels, or as a baseline its plain loops, which clang -O3 vectorises",
            vec!["vector".into(), "plain".into()],
        ),
    ]
}

pub fn vectors(target: &Target) -> Result<Vectors> {
    let vlen = bits(target, "vlen").map_or_else(|| stated_vlen(target), Ok)?;
    let matrix = chosen(target, "matrix", &MATRIX_UNITS)?.flatten();
    let usual = if matrix == Some(MatrixUnit::Opu) { Core::Saturn } else { Core::X60 };
    if matrix == Some(MatrixUnit::Ime) && vlen != USUAL_VLEN {
        return Err(Error::refused(format!(
            "the matrix unit `ime` needs a VLEN of {USUAL_VLEN}, not {vlen}; use «set vlen={USUAL_VLEN}» or «set matrix=none»"
        )));
    }
    let is_stated = target.contract["vector"]["isa"].as_str().is_some_and(|isa| isa.split('_').any(|it| it == "zvfh"));
    let zvfh = target.options.get("zvfh").map_or(is_stated, |switch| switch == "on");
    Ok(Vectors { vlen, core: chosen(target, "core", &CORES)?.unwrap_or(usual), matrix, zvfh })
}

/// Less what the program has no use for, so that it runs on as many cores as it can.
pub fn vectors_for(target: &Target, program: &Verified) -> Result<Vectors> {
    fn has_halves(program: &Verified) -> bool {
        program.commands().iter().any(|command| {
            let mut tensors = command.op.operands().into_iter().chain([command.dst.as_str()]);
            tensors.any(|name| program.type_of(name).dtype == DType::F16)
                || match &command.op {
                    Op::Generic(nest) => {
                        nest.init.nodes.iter().chain(&nest.body.nodes).any(|node| node.dtype == DType::F16)
                    }
                    Op::Scan(scan) => has_halves(&scan.step),
                    _ => false,
                }
        })
    }
    let vectors = vectors(target)?;
    Ok(Vectors { zvfh: vectors.zvfh && has_halves(program), ..vectors })
}

pub fn board(target: &Target) -> Result<VectorCore> {
    let Vectors { vlen, core, matrix, .. } = vectors(target)?;
    let matrix = matrix.map(|unit| match unit {
        MatrixUnit::Ime => merlin_sim::MatrixUnit::Ime,
        MatrixUnit::Opu => merlin_sim::MatrixUnit::Opu,
    });
    let core = VectorCore { is_saturn: core == Core::Saturn, matrix, ..VectorCore::with_vlen(vlen) };
    match bits(target, "dlen") {
        Some(dlen) if dlen > core.vlen => {
            Err(Error::refused(format!("«set dlen={dlen}» is wider than a register; give at most {}", core.vlen)))
        }
        dlen => Ok(VectorCore { dlen: dlen.unwrap_or(core.dlen), ..core }),
    }
}

/// As `--set matrix` spells it.
pub fn name_of(matrix: Option<MatrixUnit>) -> &'static str {
    MATRIX_UNITS.iter().find(|unit| unit.1 == matrix).expect("every unit has a name").0
}

pub fn wants_plain_loops(target: &Target) -> bool {
    target.options.get("kernels").is_some_and(|kind| kind == "plain")
}

/// Whether the contract gives the vector unit contractions on a type. Other units, such as an overlay's, stay idle.
pub fn multiplies(target: &Target) -> Result<impl Fn(DType) -> bool> {
    let units = Contract::deserialize(&target.contract).map_err(|error| refusal(target, error))?.compute_units;
    Ok(move |dtype: DType| {
        // A zero point makes a signed integer of an unsigned one.
        let name = dtype.to_string().replace('u', "i");
        let mut vector_units = units.iter().filter(|unit| unit.kind == UnitKind::Vector);
        units.is_empty() || vector_units.any(|unit| unit.takes(Family::Contraction, &name))
    })
}

fn bits(target: &Target, option: &str) -> Option<usize> {
    target.options.get(option)?.parse().ok()
}

/// What the option says, or else the key of that name in the contract's `vector`.
fn chosen<T: Copy>(target: &Target, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let stated =
        target.options.get(key).map_or_else(|| target.contract["vector"][key].clone(), |given| given.as_str().into());
    if stated.is_null() {
        return Ok(None);
    }
    let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
    let unknown =
        || refusal(target, format!("vector.{key} is {stated}; correct it or use «set {key}», with one of {names:?}"));
    choices.iter().find(|choice| stated == choice.0).map(|choice| Some(choice.1)).ok_or_else(unknown)
}

fn stated_vlen(target: &Target) -> Result<usize> {
    let stated = &target.contract["vector"]["vlen_default"];
    if stated.is_null() {
        return Ok(USUAL_VLEN);
    }
    VLENS.into_iter().find(|&vlen| *stated == vlen).ok_or_else(|| {
        refusal(target, format!("vector.vlen_default is {stated}; correct it or use «set vlen», with one of {VLENS:?}"))
    })
}

fn refusal(target: &Target, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("{}: {cause}", target.home.clone().unwrap_or_default().join(CONTRACT_FILE).display()))
}
