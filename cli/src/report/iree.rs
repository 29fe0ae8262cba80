//! What `merlin iree` says of a module and its run.

use super::view;
use crate::files;
use crate::table::{self, Column, distinct, printable, with_flags};
use anyhow::{Result, ensure};
use indicatif::HumanCount;
use merlin_driver::{CYCLES, Layer, Output, Status};
use merlin_iree::{Agreement, Module, Offer, Outcome};
use merlin_plugin::Metrics;
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary<'a> {
    status: Status,
    target: &'a str,
    metrics: Metrics,
    cycles_estimated: bool,
    dispatches: Vec<Dispatch<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    generated_inputs: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    outputs: &'a [Output],
    #[serde(skip_serializing_if = "Option::is_none")]
    equals: Option<Agreement>,
}

#[derive(Serialize)]
struct Dispatch<'a> {
    #[serde(flatten)]
    offer: &'a Offer,
    layers: &'a [Layer],
}

impl<'a> Summary<'a> {
    pub fn compiled(target: &'a str, module: &'a Module) -> Self {
        let dispatch =
            |offer: &'a Offer| Dispatch { offer, layers: offer.report.as_ref().map_or(&[], |it| &it.layers) };
        Self {
            status: Status::Compiled,
            target,
            metrics: module.metrics(),
            cycles_estimated: module
                .offers
                .iter()
                .flat_map(|offer| &offer.report)
                .any(|report| report.cycles_estimated),
            dispatches: module.offers.iter().map(dispatch).collect(),
            generated_inputs: &[],
            outputs: &[],
            equals: None,
        }
    }

    pub fn ran(target: &'a str, outcome: &'a Outcome) -> Self {
        let Outcome { status, module, outputs, generated_inputs, agreement, .. } = outcome;
        Self { status: *status, generated_inputs, outputs, equals: *agreement, ..Self::compiled(target, module) }
    }

    pub fn print(&self, as_json: bool) -> Result<()> {
        if as_json {
            return files::print_json(self);
        }
        let mut parts = vec![self.table()];
        if let [Dispatch { offer: Offer { report: Some(report), .. }, .. }] = self.dispatches[..] {
            parts.push(view::layers(report));
        }
        parts.push(self.totals() + &view::generated(self.generated_inputs));
        parts.extend([self.outputs.iter().map(view::output).collect(), self.verdict()]);
        parts.retain(|part| !part.is_empty());
        Ok(files::print(parts.join("\n"))?)
    }

    fn cycles(&self) -> String {
        view::metric_label(CYCLES, self.cycles_estimated)
    }

    fn table(&self) -> String {
        let offers = || self.dispatches.iter().map(|dispatch| dispatch.offer);
        let counts =
            |metric: &'static str| offers().map(move |it| it.metrics.get(metric).copied().filter(|&count| count > 0));
        table::render(vec![
            Column::text("dispatch", offers().map(|offer| distinct(&offer.name))),
            Column::text("compiled by", offers().map(|offer| if offer.declined.is_some() { "IREE" } else { "Merlin" })),
            Column::counts("calls", offers().map(|offer| Some(offer.calls).filter(|&calls| calls > 1))),
            Column::counts("MACs", counts("macs")),
            Column::counts(&self.cycles(), counts(CYCLES)),
            Column::text(
                "why not Merlin",
                offers().map(|offer| with_flags(offer.declined.as_deref().unwrap_or_default())),
            ),
        ])
    }

    fn totals(&self) -> String {
        let [macs, offloaded] = ["macs", "macs_on_accelerator"].map(|name| HumanCount(self.metrics[name]));
        let mut text = format!("{offloaded} of {macs} MACs on {}", printable(self.target));
        let unread = self.dispatches.iter().filter(|dispatch| dispatch.offer.metrics.is_empty()).count();
        text.extend((unread > 0).then(|| format!(", not counting {unread} of IREE's dispatches")));
        text.extend(
            self.metrics.get(CYCLES).map(|&count| format!("; {} {} in Merlin's", HumanCount(count), self.cycles())),
        );
        text + ".\n"
    }

    fn verdict(&self) -> String {
        let verdict = match (self.status, self.equals) {
            (Status::Compiled, _) => return String::new(),
            (Status::Verified, Some(Agreement::Reference)) => {
                "verified: the results on IREE's runtime match the reference".into()
            }
            (Status::Verified, _) => {
                "verified: each call of Merlin's code matches the reference, and the results are stock IREE's".into()
            }
            (Status::Approximate, Some(Agreement::Neither(distance))) => {
                format!(
                    "approximate: each call of Merlin's code matches the reference, but the results are {distance:.1e} of their size from stock IREE's"
                )
            }
            (Status::Mismatch, _) => "MISMATCH: the results on IREE's runtime are wrong".into(),
            (Status::Hazard, _) => "HAZARD: the results may differ on real hardware".into(),
            _ => "ran: the results were not compared with the reference".into(),
        };
        verdict + "\n"
    }
}

/// Fails for a mismatch or a hazard.
pub fn check(outcome: &Outcome) -> Result<()> {
    outcome.fault.iter().try_for_each(super::check)?;
    ensure!(outcome.status != Status::Mismatch, "the results differ from the reference, and from those of stock IREE");
    Ok(())
}
