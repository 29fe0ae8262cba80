//! Takes one case up the ladder.

use super::case::{Case, Program};
use super::ladder::{self, Ladder};
use super::manifest::Manifest;
use super::options::GateOptions;
use super::policy::Policy;
use super::stimulus;
use super::stored::{Expectation, Stored};
use crate::approximation::Difference;
use crate::compiled::RunOptions;
use crate::error::{Error, ErrorKind, Result, bail, ensure};
use crate::inputs::Samples;
use crate::lowered::{CompileOptions, Lowered};
use crate::model::{LoadOptions, Model};
use crate::precision;
use crate::report::Report;
use crate::session::Session;
use merlin_buffer::one_line;
use merlin_buffer::{Op, Tensor, Verified};
use merlin_contracts::dtype::BLOCK_SCALED;
use merlin_contracts::{Contract, Family};
use merlin_plugin::{Comparison, Reading};
use merlin_registry::certification::{self as record, Moved, Status, Tier, TierRun};
use std::collections::hash_map::{Entry, HashMap};

/// A set may have hundreds of samples, all wrong in the same way.
const UNMET_SHOWN: usize = 4;

/// What every case of a run shares.
pub struct Bench<'a> {
    pub session: &'a Session,
    pub options: &'a GateOptions,
    pub contract: &'a Contract,
    pub ladder: &'a Ladder,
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
            precision: None,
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
                result.problems.push(error.message);
                if error.kind == ErrorKind::Refused { Status::Declined } else { Status::Failed }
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
        let (lowered, samples, expectations) = self.prepare(case)?;
        result.samples = samples.values.len();
        let compiled = lowered.compile(&samples)?;
        let (lowered, artifact) = (compiled.lowered(), compiled.artifact());
        result.metrics = lowered.report(artifact, &samples).metrics;
        let program = lowered.program();
        // A package does not say where its layers run, so it is judged by what the accelerator executes.
        let is_foreign = lowered.champion.is_some();
        let has_claimed_op = program.commands().iter().any(|command| self.is_claimed(program, &command.op));
        let must_be_busy = case.must_offload || (is_foreign && manifest.semantic.must_accelerate && has_claimed_op);
        let left_on_host = |wanted: &dyn Fn(&Op) -> bool| {
            let (command, why) = lowered.left_on_host(artifact, |command| wanted(&command.op))?;
            Some(one_line(&format!("{} runs on the CPU: {why}", command.name())))
        };
        if case.must_offload && !is_foreign {
            // A view moves nothing, unless it is all that the program does.
            let is_view = |op: &Op| matches!(op, Op::View { .. });
            let only_moves = program.commands().iter().all(|command| is_view(&command.op));
            left_on_host(&|op| only_moves || !is_view(op)).map_or(Ok(()), |why| Err(Error::refused(why)))?;
        }
        if manifest.semantic.must_accelerate && !is_foreign {
            let problem = left_on_host(&|op| self.is_claimed(program, op));
            result.problems.extend(problem.map(|why| format!("the capsule says must_accelerate, but {why}")));
        }

        let expected = lowered.reference(&samples).map(|(results, precision)| {
            result.precision = precision;
            results
        });
        let excess = result.precision.as_ref().and_then(precision::excess);
        let unmet = |value: &dyn Fn(&Expectation) -> Tensor| -> Vec<String> {
            let problem = |it: &Expectation| it.problem(&program.results()[it.result], &value(it), manifest.policy());
            expectations.iter().filter_map(problem).take(UNMET_SHOWN).collect()
        };
        let problems = (expected.as_ref()).map(|expected| {
            Vec::from_iter(excess.into_iter().chain(unmet(&|it| expected[it.sample][it.result].clone())))
        });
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

        if let Some(exact) = lowered.exact.as_ref().filter(|_| self.options.layer.is_none()) {
            let differences = exact.differences(program.results(), &samples, &expected)?;
            result.approximation = differences.into_iter().filter_map(moved).collect();
        }

        let mut reports = HashMap::new();
        for (tier, simulator) in &self.ladder.rungs {
            let report = match reports.entry(simulator) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    // The comparison is made here, where the capsule's policy is known.
                    let options = RunOptions { simulator: simulator.clone(), verify: false, timeline: false };
                    let report = entry.insert(compiled.run(&samples, &options)?);
                    self.options.results.iter().try_for_each(|keep| keep(&case.name, report))?;
                    report
                }
            };
            let oracle = report.oracle.clone().unwrap_or_default();
            ensure!(
                oracle.derived_from_rtl || !tier.needs_rtl(),
                "{tier} needs RTL, but {simulator} is not derived from it; {}",
                match ladder::is_command(simulator) {
                    true => "if it is, say so with «set rtl=true»",
                    false => "correct the contract's runner.tier_sim",
                }
            );
            let mut problems = self.wrong_values(program, report, &expected, manifest.policy())?;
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

    /// The case for the target, all its samples, and what its own files expect of them.
    fn prepare(&self, case: &Case) -> Result<(Lowered, Samples, Vec<Expectation>)> {
        let Self { session, options, .. } = self;
        // Stored outputs are those of the stored inputs.
        let arrays = case.arrays.as_deref().filter(|_| options.inputs.is_empty());
        let stored = arrays.map(|folder| Stored::find(folder, &*session.frontend)).transpose()?.unwrap_or_default();
        let inputs = [stored.inputs()?, options.inputs.clone()].concat();
        let model = match &case.program {
            Program::File(file) => {
                let (dimensions, needs_values) = (options.dimensions.clone(), options.results.is_some());
                session.load(file, &LoadOptions { dimensions, needs_values, ..LoadOptions::fitting(&inputs) })?
            }
            Program::Buffer(buffer) => Model::new(&case.name, (**buffer).clone())?,
        };
        let mut samples = model.bind(inputs)?;
        let dumps = options.dumps.as_ref().map(|dumps| dumps(&case.name));
        let mut lowered = session.lower(model, &CompileOptions { dumps, ..options.compile.clone() })?;
        let mut expectations = Vec::new();
        match &options.layer {
            Some(name) => (lowered, samples) = lowered.layer(name, &samples)?,
            None => expectations = stored.extend(lowered.model().program(), &mut samples.values)?,
        }

        let (model, program) = (lowered.model(), lowered.model().program());
        let has_values = |name: &String| program.type_of(name).elements() > 0;
        ensure!(program.results().iter().any(has_values), "{}: it has no result to compare", model.name());
        model.check_memory(samples.values.len() + options.samples)?;
        samples.values.extend(stimulus::samples(program, options.seed, options.samples));
        samples.seeded = options.samples;
        samples.stacked |= samples.values.len() > 1;
        Ok((lowered, samples, expectations))
    }

    fn is_claimed(&self, program: &Verified, op: &Op) -> bool {
        let takes = |name: &&str| {
            let element = program.type_of(name).dtype.to_string();
            let scaled = BLOCK_SCALED.into_iter().find(|it| it.1 == element && matches!(op, Op::Scaled(_)));
            self.contract.accelerates(Family::Contraction, scaled.map_or(&element, |it| it.0))
        };
        matches!(op, Op::Contract(_) | Op::Convolve(_) | Op::Scaled(_)) && op.operands().iter().take(2).all(takes)
    }

    fn wrong_values(
        &self,
        program: &Verified,
        report: &Report,
        expected: &[Vec<Tensor>],
        policy: Option<Policy>,
    ) -> Result<Vec<String>> {
        let sample = |index: usize| report.outputs.iter().map(|output| output.readings[index].clone()).collect();
        let comparison = Comparison {
            names: program.results().to_vec(),
            expected: expected.to_vec(),
            actual: (0..expected.len()).map(sample).collect(),
        };
        let mut mismatches = policy.map(|policy| policy.judge(&comparison)).unwrap_or_default();
        // The plugin's gate knows nothing of a capsule's looser bounds.
        if mismatches.is_empty() && policy.is_none_or(|policy| policy == Policy::EXACT) {
            mismatches = self.session.client.gate(&self.session.context(), &comparison)?.mismatches;
        }
        let inputs = |sample: usize| if sample + self.options.samples < expected.len() { "default" } else { "seeded" };
        let describe = |wrong: &merlin_plugin::Mismatch| {
            format!("sample {} ({} inputs): {wrong}", wrong.sample, inputs(wrong.sample))
        };
        Ok(mismatches.iter().map(describe).collect())
    }
}

fn moved(Difference { name, values, changed, largest_difference: largest, .. }: Difference) -> Option<Moved> {
    (changed > 0).then(|| Moved { name, values, changed, largest_difference: largest.is_finite().then_some(largest) })
}
