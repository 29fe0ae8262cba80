//! Restates upstream's block-scaled products in our own ops.
//!
//! None of its opcodes lists scales as operands. A scale names its tensor in `scale_of`, and older files declare none.

mod attention;
mod draft;

use crate::document::{Document, Instruction, Step};
use crate::op::{RowFunction, UpstreamOp};
use draft::Draft;
use merlin_buffer::formula::Value;
use merlin_buffer::op::Scaled;
use merlin_buffer::verify::Check;
use merlin_buffer::{DType, Problem, VerifyError, ensure};
use std::collections::HashMap;

const SCALE_OF: &str = "scale_of";
const BLOCK_SCALE: &str = "block_scale";
/// In `params`: the name from which the default inputs follow.
const CAPSULE: &str = "capsule";

impl Document {
    /// Records what only a capsule's manifest says: its name, and which of its tensors are block-scaled.
    pub fn note_capsule(&mut self, name: &str, scaled: &[&str]) {
        let (sources, mut marked) = (self.sources(), Vec::new());
        for (at, step) in self.steps.iter().enumerate() {
            let is_scaled = |name: &&str| {
                scaled.contains(sources.get(name).unwrap_or(name))
                    && !self.has_scales(sources.get(name).unwrap_or(name))
            };
            marked.extend(factors(step).filter(|names| names.iter().any(is_scaled)).map(|_| at));
        }
        for at in marked {
            if let Step::Upstream(it) = &mut self.steps[at] {
                it.extra.entry(BLOCK_SCALE).or_insert("e8m0".into());
            }
        }
        if self.is_block_scaled() {
            self.buffer.params.extra.insert(CAPSULE.into(), name.into());
        }
    }

    fn is_block_scaled(&self) -> bool {
        self.buffer.tensors.values().any(|tensor| tensor.extra.contains_key(SCALE_OF))
            || self.steps.iter().any(|step| matches!(step, Step::Upstream(it) if factors(step).is_some() && it.extra.contains_key(BLOCK_SCALE)))
    }

    fn has_scales(&self, name: &str) -> bool {
        self.buffer.tensors.values().any(|tensor| tensor.extra.get(SCALE_OF).is_some_and(|it| it == name))
    }

    /// The tensor behind each handle.
    fn sources(&self) -> HashMap<&str, &str> {
        let handles = self.instructions().filter_map(|it| match &it.op {
            UpstreamOp::ResPack { src, scale: None, .. } => Some((it.dst.as_str(), src.as_str())),
            _ => None,
        });
        handles.collect()
    }
}

/// The operands of an opcode that may be block-scaled.
fn factors(step: &Step) -> Option<[&str; 2]> {
    use UpstreamOp::*;
    match step {
        Step::Upstream(Instruction {
            op:
                Matmul { lhs, rhs, .. }
                | BatchedMatmul { a: lhs, w: rhs, .. }
                | AttentionQk { q: lhs, k: rhs, .. }
                | AttentionPv { p: lhs, v: rhs, .. },
            ..
        }) => Some([lhs, rhs]),
        _ => None,
    }
}

/// The same program with no block scales left to upstream's opcodes; `None` if it has none.
pub fn restate(document: &Document) -> Result<Option<Document>, VerifyError> {
    if !document.is_block_scaled() {
        return Ok(None);
    }
    let refuse = |command, message| VerifyError(vec![Problem { command, message }]);
    let mut restater = Restater::new(document).map_err(|cause| refuse(None, cause))?;
    for (index, step) in document.steps.iter().enumerate() {
        let place = |cause| refuse(Some(index), format!("command {index} (`{}`): {cause}", step.name()));
        restater.step(step).map_err(place)?;
    }
    let mut restated = restater.draft.finish().map_err(|cause| refuse(None, cause))?;
    restated.buffer.tensors.retain(|name, _| !restater.fused.contains(&name.as_str()));
    let mut results = document.implied_results();
    results.retain(|name| !restater.fused.contains(&name.as_str()));
    restated.buffer.outputs.get_or_insert(results);
    Ok(Some(restated))
}

struct Restater<'a> {
    document: &'a Document,
    sources: HashMap<&'a str, &'a str>,
    producers: HashMap<&'a str, &'a Step>,
    /// The scores and weights that exist only within an attention.
    fused: Vec<&'a str>,
    /// The accumulators of block-scaled products.
    sums: HashMap<&'a str, Value>,
    draft: Draft<'a>,
}

impl<'a> Restater<'a> {
    fn new(document: &'a Document) -> Check<Self> {
        let producers =
            document.steps.iter().flat_map(|step| step.defines().into_iter().map(move |name| (name, step))).collect();
        let (sources, draft) = (document.sources(), Draft::new(document)?);
        let mut this = Self { document, sources, producers, fused: Vec::new(), sums: HashMap::new(), draft };
        let mut readers = HashMap::<&str, usize>::new();
        let listed = document.buffer.outputs.iter().flatten().map(String::as_str);
        document
            .steps
            .iter()
            .flat_map(Step::operands)
            .chain(listed)
            .for_each(|name| *readers.entry(name).or_default() += 1);
        for step in &document.steps {
            if let Some((weights, scores, _)) = this.softmax_before(step).filter(|it| readers[it.0] == 1) {
                this.fused.push(weights);
                this.fused.extend(this.scores(scores).filter(|_| readers[scores] == 1).map(|_| scores));
            }
        }
        Ok(this)
    }

    /// The tensors that a block-scaled product multiplies.
    fn scaled_factors(&self, step: &'a Step) -> Option<[&'a str; 2]> {
        let names = factors(step)?.map(|name| self.sources.get(name).copied().unwrap_or(name));
        let is_marked = matches!(step, Step::Upstream(it) if it.extra.contains_key(BLOCK_SCALE));
        (is_marked || names.iter().any(|name| self.draft.has_scales(name))).then_some(names)
    }

    /// For the product that ends an attention: its weights, their scores, and the softmax between them.
    fn softmax_before(&self, step: &'a Step) -> Option<(&'a str, &'a str, attention::Softmax)> {
        let is_second = matches!(step, Step::Upstream(Instruction { op: UpstreamOp::AttentionPv { .. }, .. }));
        let [weights, _] = self.scaled_factors(step).filter(|_| is_second)?;
        let Step::Upstream(Instruction { op: UpstreamOp::RowWise { src, function, .. }, extra, .. }) =
            self.producers.get(weights)?
        else {
            return None;
        };
        let is_plain = extra.iter().all(|(key, value)| {
            if key == "axis" { *value == -1 || *value == 1 } else { key == "causal" && *value == false }
        });
        match *function {
            RowFunction::Softmax { scale, softcap } if is_plain && softcap != Some(0.0) => {
                Some((weights, src, attention::Softmax { scale: scale.unwrap_or(1.0), softcap }))
            }
            _ => None,
        }
    }

    /// The queries and keys, if `name` is their bare block-scaled product.
    fn scores(&self, name: &str) -> Option<[&'a str; 2]> {
        let step = *self.producers.get(name)?;
        let is_bare = matches!(step, Step::Upstream(it @ Instruction { op: UpstreamOp::AttentionQk { .. }, .. }) if check_attributes(it).is_ok() && it.op.output_dtype().is_none_or(|dtype| dtype == DType::Bf16));
        self.scaled_factors(step).filter(|_| is_bare)
    }

    fn step(&mut self, step: &'a Step) -> Check {
        let Step::Upstream(it) = step else { return self.draft.keep(step) };
        if self.fused.contains(&it.dst.as_str()) {
            return Ok(());
        }
        self.draft.begin(step.name(), it);
        if let UpstreamOp::Commit { src, .. } = &it.op
            && let Some(sums) = self.sums.get(src.as_str()).filter(|_| it.op.stages().is_empty() && it.extra.is_empty())
        {
            return self.draft.yield_as(it, sums);
        }
        let Some([lhs, rhs]) = self.scaled_factors(step) else { return self.draft.keep(step) };
        check_attributes(it)?;
        let product = match &it.op {
            UpstreamOp::AttentionQk { .. } => self.queries_by_keys([lhs, rhs], ["SA_q", "SB_k"])?,
            _ => match self.softmax_before(step) {
                Some((_, scores, softmax)) => {
                    let by_key = match self.scores(scores) {
                        Some([queries, keys]) => self.queries_by_keys([keys, queries], ["SB_k", "SA_q"])?,
                        None => self.draft.transposed(&self.draft.matrix(scores)?),
                    };
                    let values = self.draft.matrix(rhs)?;
                    let scales = self.draft.scales(&values, 1, "SB_v")?;
                    attention::weigh(&mut self.draft, softmax, &by_key, [&values, &scales])?
                }
                None => {
                    let [lhs, rhs] = [self.draft.value(lhs)?, self.draft.value(rhs)?];
                    let scales = [self.draft.scales(&lhs, 0, "SA")?, self.draft.scales(&rhs, 1, "SB")?];
                    self.draft.product([&lhs, &rhs], scales.each_ref())?
                }
            },
        };
        if let UpstreamOp::Matmul { .. } = it.op {
            self.sums.insert(&it.dst, product.clone());
            if !self.document.steps.iter().any(|later| needs_name(later, &it.dst))
                && !self.document.buffer.tensors.contains_key(&it.dst)
            {
                return Ok(());
            }
        }
        self.draft.yield_as(it, &product)
    }

    /// Both operands are scaled by row.
    fn queries_by_keys(&mut self, names: [&str; 2], labels: [&str; 2]) -> Check<Value> {
        let [rows, columns] = [self.draft.matrix(names[0])?, self.draft.matrix(names[1])?];
        let scales = [self.draft.scales(&rows, 0, labels[0])?, self.draft.scales(&columns, 0, labels[1])?];
        let columns = self.draft.transposed(&columns);
        self.draft.product([&rows, &columns], scales.each_ref())
    }
}

/// Whether a step reads an accumulator by its name, which a bare `COMMIT` does not.
fn needs_name(step: &Step, name: &str) -> bool {
    let is_bare = matches!(step, Step::Upstream(it @ Instruction { op: UpstreamOp::Commit { .. }, .. }) if it.op.stages().is_empty() && it.extra.is_empty());
    !is_bare && step.operands().contains(&name)
}

fn check_attributes(it: &Instruction) -> Check {
    let format = it.extra.get(BLOCK_SCALE);
    ensure!(format.is_none_or(|format| format == "e8m0"), "only a `{BLOCK_SCALE}` of \"e8m0\" is known");
    ensure!(it.op.stages().is_empty(), "a block-scaled product takes no stages; put them in a COMMIT");
    merlin_buffer::verify::attributes::only(&it.extra, |key, value| match key {
        "epilogue" => value.as_array().is_some_and(Vec::is_empty),
        _ => [BLOCK_SCALE, "batch", "output_dtype"].contains(&key),
    })
}

/// Checks that a scale's own attributes are those of the MX formats.
fn check_block(name: &str, block: Option<&serde_json::Value>) -> Check {
    ensure!(
        block.is_none_or(|block| block == Scaled::BLOCK),
        "tensor `{name}`: only a `block` of {} is supported",
        Scaled::BLOCK
    );
    Ok(())
}
