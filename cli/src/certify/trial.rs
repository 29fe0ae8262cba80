//! Takes one case up the ladder.

use super::manifest::Manifest;
use super::policy::Policy;
use super::stored::{Expectation, Stored};
use super::{Case, Ladder, ladder, stimulus};
use crate::arguments::Common;
use crate::backend::{Backend, Claimed};
use crate::limits;
use crate::pipeline::Pipeline;
use crate::pipeline::approximation::{Difference, Exact};
use crate::report::Report;
use crate::table::printable;
use crate::terminal::Terminal;
use anyhow::{Context, Result, bail, ensure};
use merlin_buffer::passes::Pass;
use merlin_buffer::{Op, Tensor, Verified};
use merlin_certification::{self as record, Moved, Status, Tier, TierRun};
use merlin_contracts::{Contract, Family};
use merlin_plugin::{Comparison, ErrorKind, Reading};
use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;

/// A set may have hundreds of samples, all wrong in the same way.
const UNMET_SHOWN: usize = 4;

/// What every case of a run shares.
pub struct Bench<'a> {
    pub arguments: &'a Common,
    pub backend: &'a Backend<'a>,
    pub contract: &'a Contract,
    pub ladder: &'a Ladder,
    pub terminal: &'a Terminal,
    pub seed: u64,
    /// How many seeded samples follow the default inputs.
    pub samples: usize,
}

impl Bench<'_> {
    pub fn judge(&self, case: &Case) -> record::Case {
        let mut result = record::Case {
            name: case.name.clone(),
            status: Status::Failed,
            problems: Vec::new(),
            samples: 0,
            tiers: Vec::new(),
            missing_tiers: Vec::new(),
            metrics: Default::default(),
            instruction_classes: None,
            approximation: Vec::new(),
        };
        let manifest = case.manifest.as_deref().map_or_else(|| Ok(Manifest::default()), Manifest::read);
        let outcome = manifest.and_then(|manifest| {
            result.missing_tiers = manifest.required_tiers(self.contract);
            self.climb(case, &manifest, &mut result)
        });
        result.missing_tiers.sort();
        result.missing_tiers.dedup();
        result.missing_tiers.retain(|&tier| result.tiers.iter().all(|run| run.tier != tier));
        result.status = match outcome {
            Err(error) => {
                result.problems.push(format!("{error:#}"));
                let refused = |error: &merlin_plugin::Error| error.kind == ErrorKind::Refused;
                if error.downcast_ref().is_some_and(refused) { Status::Declined } else { Status::Failed }
            }
            Ok(()) => result.status_shown(),
        };
        result
    }

    /// Stops at the first tier that finds a problem.
    fn climb(&self, case: &Case, manifest: &Manifest, result: &mut record::Case) -> Result<()> {
        if let Some(flaw) = &case.flaw {
            bail!("{flaw}");
        }
        // Stored outputs are those of the stored inputs.
        let arrays = case.arrays.as_deref().filter(|_| self.arguments.inputs.is_empty());
        let stored = arrays.map(Stored::find).transpose()?.unwrap_or_default();
        let arguments = self.arguments_for(case, &stored);
        let mut pipeline =
            Pipeline::prepare(&arguments, self.backend, Claimed::of(&arguments, self.backend)?.as_ref())?;
        let has_values = |name: &String| pipeline.imported.type_of(name).elements() > 0;
        let place = case.program.display();
        ensure!(pipeline.imported.results().iter().any(has_values), "{place}: it has no result to compare");
        let expectations = match arguments.layer {
            Some(_) => Vec::new(),
            None => stored.extend(&pipeline.imported, &mut pipeline.samples.values)?,
        };
        let fits = limits::check_memory(&pipeline.imported, pipeline.samples.values.len() + self.samples);
        fits.with_context(|| case.program.display().to_string())?;
        pipeline.samples.values.extend(stimulus::samples(&pipeline.imported, self.seed, self.samples));
        pipeline.samples.stacked |= pipeline.samples.values.len() > 1;
        result.samples = pipeline.samples.values.len();

        let artifact = pipeline.compile()?;
        result.metrics = pipeline.report(&artifact).metrics;
        let program = &pipeline.lowered.program;
        // A package does not say where its layers run, so it is judged by what the accelerator executes.
        let is_foreign = pipeline.champion.is_some();
        let has_claimed_op = program.commands().iter().any(|command| self.is_claimed(program, &command.op));
        let must_be_busy = case.must_offload || (is_foreign && manifest.semantic.must_accelerate && has_claimed_op);
        let left_on_host = |wanted: &dyn Fn(&Op) -> bool| {
            let (command, why) = pipeline.left_on_host(&artifact, |command| wanted(&command.op))?;
            Some(printable(&format!("{} runs on the CPU: {why}", command.name())))
        };
        if case.must_offload && !is_foreign {
            // A view moves nothing, unless it is all that the program does.
            let is_view = |op: &Op| matches!(op, Op::View { .. });
            let only_moves = program.commands().iter().all(|command| is_view(&command.op));
            left_on_host(&|op| only_moves || !is_view(op))
                .map_or(Ok(()), |why| Err(merlin_plugin::Error::refused(why)))?;
        }
        if manifest.semantic.must_accelerate && !is_foreign {
            let problem = left_on_host(&|op| self.is_claimed(program, op));
            result.problems.extend(problem.map(|why| format!("the capsule says must_accelerate, but {why}")));
        }

        let expected = pipeline.expected(self.terminal);
        let unmet = |value: &dyn Fn(&Expectation) -> Tensor| -> Vec<String> {
            let problem =
                |it: &Expectation| it.problem(&pipeline.imported.results()[it.result], &value(it), manifest.policy());
            expectations.iter().filter_map(problem).take(UNMET_SHOWN).collect()
        };
        let problems = expected.as_ref().map(|expected| unmet(&|it| expected[it.sample][it.result].clone()));
        let passed = problems.as_ref().is_ok_and(Vec::is_empty);
        result.problems.extend(problems.into_iter().flatten().map(|problem| format!("L0: {problem}")));
        let oracle = record::REFERENCE.into();
        result.tiers.push(TierRun {
            tier: Tier::L0,
            oracle,
            derived_from_rtl: false,
            rtl_on_users_word: false,
            passed,
        });
        let expected = expected?;
        if !passed {
            return Ok(());
        }

        if arguments.approximate && arguments.layer.is_none() {
            result.approximation = self.moved(&pipeline, &expected)?;
        }

        let mut reports = HashMap::new();
        for (tier, simulator) in &self.ladder.rungs {
            let report = match reports.entry(simulator) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(pipeline.run(artifact.clone(), simulator, self.terminal)?),
            };
            let oracle = report.oracle.clone().unwrap_or_default();
            ensure!(
                oracle.derived_from_rtl || !tier.needs_rtl(),
                "{tier} needs RTL, but {simulator} is not derived from it; {}",
                match ladder::is_command(simulator) {
                    true => "if it is, say so with --set rtl=true",
                    false => "correct the contract's runner.tier_sim",
                }
            );
            let mut problems = self.wrong_values(&pipeline, report, &expected, manifest.policy())?;
            if problems.is_empty() {
                problems = unmet(&|it| match &report.outputs[it.result].readings[it.sample] {
                    Reading::Values(values) => values.clone(),
                    // It is the digest of the reference's values, or there would be a problem already.
                    Reading::Digest(_) => expected[it.sample][it.result].clone(),
                });
            }
            problems.extend(report.hazards.iter().cloned());
            match &report.instruction_classes {
                Some(executed) => {
                    problems.extend(manifest.expected.problems(executed));
                    if must_be_busy && executed.values().all(|&count| count == 0) {
                        problems.push("the case must be offloaded, but the accelerator did nothing".into());
                    }
                    result.instruction_classes = Some(executed.clone());
                }
                None if *tier == Tier::L1 && !manifest.expected.is_empty() => {
                    problems.push(format!("the capsule names instruction classes, but {simulator} counts none"));
                }
                None if *tier == Tier::L1 && must_be_busy && is_foreign => {
                    problems.push(format!("the case must be offloaded, but {simulator} counts no instructions"));
                }
                None => {}
            }
            let (derived_from_rtl, passed) = (oracle.derived_from_rtl, problems.is_empty());
            let rtl_on_users_word = derived_from_rtl && ladder::is_command(simulator);
            result.tiers.push(TierRun {
                tier: *tier,
                oracle: oracle.kind,
                derived_from_rtl,
                rtl_on_users_word,
                passed,
            });
            result.metrics = report.metrics.clone();
            result.problems.extend(problems.iter().map(|problem| format!("{tier}: {problem}")));
            if !passed {
                return Ok(());
            }
        }
        // L1 is the cheapest run of the kernel, and the one that counts instructions.
        let needs_counts = !manifest.expected.is_empty() || (must_be_busy && is_foreign);
        if !result.ran_kernel() || (needs_counts && result.instruction_classes.is_none()) {
            result.missing_tiers.push(Tier::L1);
        }
        Ok(())
    }

    fn arguments_for(&self, case: &Case, stored: &Stored) -> Common {
        let own = |folder: &Option<PathBuf>| folder.as_ref().map(|folder| folder.join(&case.name));
        let mut arguments = Common {
            program: case.program.clone(),
            save: own(&self.arguments.save),
            dump_dir: own(&self.arguments.dump_dir),
            // The comparison is made here, where the capsule's policy is known.
            no_verify: true,
            ..self.arguments.clone()
        };
        if arguments.inputs.is_empty() {
            arguments.inputs = stored.inputs.clone();
        }
        arguments
    }

    fn moved(&self, pipeline: &Pipeline, approximate: &[Vec<Tensor>]) -> Result<Vec<Moved>> {
        let passes = self.backend.description.passes.iter().flat_map(|name| name.parse());
        let passes: Vec<_> = passes.filter(|pass: &Pass| pass.is_exact() || !self.arguments.exact).collect();
        let exact = Exact::new(&pipeline.imported, &passes, &pipeline.samples.values);
        let moved = |Difference { name, values, changed, largest_difference: largest, .. }| {
            (changed > 0).then(|| Moved {
                name,
                values,
                changed,
                largest_difference: largest.is_finite().then_some(largest),
            })
        };
        Ok(exact.differences(pipeline.imported.results(), approximate)?.into_iter().filter_map(moved).collect())
    }

    fn is_claimed(&self, program: &Verified, op: &Op) -> bool {
        let takes =
            |name: &&str| self.contract.accelerates(Family::Contraction, &program.type_of(name).dtype.to_string());
        matches!(op, Op::Contract(_) | Op::Convolve(_)) && op.operands().iter().take(2).all(takes)
    }

    fn wrong_values(
        &self,
        pipeline: &Pipeline,
        report: &Report,
        expected: &[Vec<Tensor>],
        policy: Option<Policy>,
    ) -> Result<Vec<String>> {
        let sample = |index: usize| report.outputs.iter().map(|output| output.readings[index].clone()).collect();
        let comparison = Comparison {
            names: pipeline.imported.results().to_vec(),
            expected: expected.to_vec(),
            actual: (0..expected.len()).map(sample).collect(),
        };
        let mut mismatches = policy.map(|policy| policy.judge(&comparison)).unwrap_or_default();
        // The plugin's gate knows nothing of a capsule's looser bounds.
        if mismatches.is_empty() && policy.is_none_or(|policy| policy == Policy::EXACT) {
            mismatches = self.backend.client.gate(&self.backend.context(), &comparison)?.mismatches;
        }
        let inputs = |sample: usize| if sample + self.samples < expected.len() { "default" } else { "seeded" };
        let describe = |wrong: &merlin_plugin::Mismatch| {
            format!("sample {} ({} inputs): {wrong}", wrong.sample, inputs(wrong.sample))
        };
        Ok(mismatches.iter().map(describe).collect())
    }
}
