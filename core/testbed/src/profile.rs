//! What the first call of the kernel cost, and each layer within it.

use crate::link::Landmarks;
use crate::{CPU, Totals};
use merlin_codegen::ir::Marker;
use merlin_plugin::{Metrics, Span};
use std::collections::{HashMap, VecDeque};

/// A layer is charged from a marker of its own until the next marker, or until its region returns.
pub struct Profile<'a> {
    /// For each function, the first layers of the regions that its next calls will be. Regions may share a function.
    awaited: HashMap<&'a str, VecDeque<usize>>,
    kernel_start: Option<Counts>,
    running: Option<Running>,
    /// The layers, then the kernel.
    stretches: Vec<Option<Stretch>>,
}

struct Running {
    /// The first layer of the region.
    region: usize,
    layer: usize,
    since: Counts,
}

impl<'a> Profile<'a> {
    pub fn new(landmarks: &'a Landmarks) -> Self {
        let mut awaited = HashMap::<_, VecDeque<_>>::new();
        for (number, function) in landmarks.calls() {
            awaited.entry(function).or_default().push_back(number);
        }
        Self { awaited, kernel_start: None, running: None, stretches: vec![None; landmarks.layers.len() + 1] }
    }

    pub fn enter(&mut self, function: &str, now: impl Fn() -> Counts) {
        if let Some(Marker(number)) = Marker::of_symbol(function) {
            self.running = self.stop(&now).map(|region| Running { region, layer: region + number, since: now() });
            return;
        }
        match self.awaited.get(function).and_then(VecDeque::front) {
            Some(&number) if number == self.kernel() => self.kernel_start = Some(now()),
            Some(&region) => self.running = Some(Running { region, layer: region, since: now() }),
            None => {}
        }
    }

    pub fn leave(&mut self, function: &str, now: impl Fn() -> Counts) {
        match self.awaited.get_mut(function).and_then(VecDeque::pop_front) {
            Some(number) if number == self.kernel() => {
                self.stretches[number] = self.kernel_start.take().map(|start| Stretch::between(&start, now()));
            }
            Some(_) => _ = self.stop(now),
            None => {}
        }
    }

    /// The kernel and the layers, of those that ran.
    pub fn finish(mut self) -> (Option<Stretch>, Vec<Option<Stretch>>) {
        (self.stretches.pop().flatten(), self.stretches)
    }

    fn kernel(&self) -> usize {
        self.stretches.len() - 1
    }

    /// Charges the layer that is running, and returns its region.
    fn stop(&mut self, now: impl Fn() -> Counts) -> Option<usize> {
        let Running { region, layer, since } = self.running.take()?;
        self.stretches.get_mut(layer)?.get_or_insert_default().extend(Stretch::between(&since, now()));
        Some(region)
    }
}

/// What the CPU and the device have done since reset.
#[derive(Default)]
pub struct Counts {
    pub instructions: u64,
    pub cycles: Option<u64>,
    pub totals: Totals,
}

/// A part of a run.
#[derive(Clone, Default)]
pub struct Stretch {
    pub metrics: Metrics,
    pub classes: Metrics,
    /// The cycles in which each unit worked.
    pub busy: Metrics,
    /// When it ran, if it was timed.
    pub span: Option<Span>,
}

impl Stretch {
    pub fn between(start: &Counts, end: Counts) -> Self {
        let instructions = end.instructions - start.instructions;
        let span = end.cycles.map(|end| Span::between(start.cycles.unwrap_or(0), end));

        let mut metrics = since(&start.totals.metrics, end.totals.metrics);
        let rare = since(&start.totals.rare_metrics, end.totals.rare_metrics);
        metrics.extend(rare.into_iter().filter(|&(_, count)| count > 0));
        metrics.insert("instructions".into(), instructions);
        metrics.extend(span.map(|span| ("cycles".into(), span.cycles)));

        let mut busy = since(&start.totals.busy, end.totals.busy);
        // The core also has every cycle that no other unit accounts for.
        let issuing = busy.remove(CPU).unwrap_or(instructions);
        let unaccounted = span.map_or(0, |span| span.cycles).saturating_sub(busy.values().sum());
        busy.insert(CPU.into(), issuing.max(unaccounted));
        Self { metrics, classes: since(&start.totals.classes, end.totals.classes), busy, span }
    }

    /// Adds a later part. The span then covers whatever lay between them too.
    fn extend(&mut self, later: Self) {
        let pairs =
            [(&mut self.metrics, later.metrics), (&mut self.classes, later.classes), (&mut self.busy, later.busy)];
        for (totals, more) in pairs {
            more.into_iter().for_each(|(name, count)| *totals.entry(name).or_default() += count);
        }
        self.span = later.span.map(|end| Span::between(self.span.unwrap_or(end).start, end.start + end.cycles));
    }
}

fn since(start: &Metrics, mut end: Metrics) -> Metrics {
    end.iter_mut().for_each(|(name, count)| *count -= start.get(name).unwrap_or(&0));
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_that_share_a_function_are_measured_apart_and_only_once() {
        let landmarks = Landmarks { entry: None, layers: ["f", "g", "f"].map(String::from).into(), samples: 2 };
        let mut profile = Profile::new(&landmarks);
        for (function, instructions) in [("f", 3), ("g", 5), ("f", 7), ("f", 100)] {
            profile.enter(function, Counts::default);
            profile.leave(function, || Counts { instructions, ..Counts::default() });
        }
        let counts = profile.finish().1.into_iter().map(|layer| layer.unwrap().metrics["instructions"]);
        assert_eq!(counts.collect::<Vec<_>>(), [3, 5, 7]);
    }
}
