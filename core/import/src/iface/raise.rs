//! Restates our own ops as upstream's, where those compute exactly the same.

use merlin_buffer::Op;
use merlin_buffer::op::{Contract, Stage};
use merlin_upstream::op::{Epilogue, StageName, UpstreamOp};
use merlin_upstream::{Instruction, Program, Step};
use std::iter::successors;

/// The error names what upstream's ops lack.
pub(super) fn to_upstream(program: &Program, step: &Step) -> Result<Vec<Instruction>, String> {
    let command = match step {
        Step::Upstream(instruction) => return Ok(vec![instruction.clone()]),
        Step::Ours(command) => command,
    };
    match &command.op {
        Op::Contract(op) => contraction(program, op, &command.dst),
        Op::Generic(_) => Err("elementwise arithmetic or a reduction".into()),
        other => Err(format!("this {}", other.kind())),
    }
}

fn contraction(program: &Program, op: &Contract, dst: &str) -> Result<Vec<Instruction>, String> {
    if op.zero_points.lhs != 0 || op.zero_points.rhs.iter().any(|&zero| zero != 0) {
        return Err("a zero point".into());
    }
    let ty = program.lowered().type_of(dst);
    if ty.shape.len() != 2 || ty.dtype.is_float() {
        return Err(format!("a product of type {ty}"));
    }
    let mut epilogue = Epilogue { output_dtype: Some(ty.dtype), ..Epilogue::default() };
    let stages = op.epilogue.iter().filter(|stage| **stage != Stage::Offset(0)).map(|stage| {
        Ok(match stage {
            Stage::Bias(name) if epilogue.bias.replace(name.clone()).is_none() => StageName::BiasAdd,
            Stage::Shift(by) if epilogue.requant_shift.replace((*by).into()).is_none() => StageName::Requant,
            Stage::Scale(by) if by.len() == 1 && epilogue.acc_scale.replace(by[0].into()).is_none() => {
                StageName::AccScale
            }
            Stage::Clamp { min: Some(min), max: None } if min.as_f64() == 0.0 => StageName::Relu,
            _ => return Err("a stage other than one bias, one scale, one shift and ReLU".to_owned()),
        })
    });
    epilogue.stages = Some(stages.collect::<Result<_, _>>()?);

    let fresh = |suffix: &str| {
        let mut names = successors(Some(format!("{dst}_{suffix}")), |name| Some(format!("{name}_")));
        names.find(|name| program.type_of(name).is_none()).unwrap_or_default()
    };
    let (handle, sums) = (fresh("resident"), fresh("sums"));
    let ops = [
        (UpstreamOp::ResPack { src: op.rhs.clone(), scale: None, dequant_axis: None }, handle.as_str()),
        (UpstreamOp::Matmul { lhs: op.lhs.clone(), rhs: handle.clone(), resident: true }, &sums),
        (UpstreamOp::Commit { src: sums.clone(), epilogue }, dst),
        (UpstreamOp::Evict, &handle),
    ];
    Ok(ops.map(|(op, dst)| Instruction::new(op, dst)).into())
}
