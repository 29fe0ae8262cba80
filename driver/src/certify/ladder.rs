//! Which tiers to run, and on which simulator.

use crate::error::{Context, Result, ensure};
use crate::session::Session;
use merlin_contracts::Contract;
use merlin_registry::certification::Tier;
use serde::Deserialize;
use std::collections::BTreeSet;

/// The plugin's own model, which needs nothing installed.
const BUILTIN: &str = "builtin";

/// A contract's word for any simulator of the elaborated design.
const ELABORATED_RTL: &str = "elaborated_rtl";
/// Those simulators, in upstream's order of preference.
const RTL_ENGINES: [&str; 3] = ["vcs", "gsim", "verilator"];

/// The contract as the plugin receives it.
pub fn contract(session: &Session) -> Result<Contract> {
    Contract::deserialize(&session.target().contract).with_context(|| format!("the {} contract", session.name()))
}

/// The tier that the contract gives a simulator, by name or else by kind.
pub fn tier_of(contract: &Contract, simulator: &str) -> Option<Tier> {
    let named = |name| Tier::ALL[1..].iter().copied().rfind(|&tier| declared(contract, tier) == Some(name));
    named(simulator).or_else(|| named(ELABORATED_RTL).filter(|_| RTL_ENGINES.contains(&simulator)))
}

fn declared(contract: &Contract, tier: Tier) -> Option<&str> {
    contract.runner.tier_sim.get(&tier.to_string()).map(String::as_str)
}

pub fn is_command(simulator: &str) -> bool {
    simulator.split_once(':').is_some_and(|(name, _)| name == merlin_plugin::external::COMMAND)
}

pub struct Ladder {
    /// The tiers above L0, lowest first, each with its simulator. L0 always runs, since it makes the expected values.
    pub rungs: Vec<(Tier, String)>,
}

impl Ladder {
    /// With no tier `asked` for, takes those that need no outside simulator. `chosen` adds the tier that the
    /// contract gives that simulator, or else replaces the simulator of L2. The user's own command could be
    /// anything, so it takes the highest tier that they ask for.
    pub fn new(session: &Session, contract: &Contract, asked: &[Tier], chosen: Option<&str>) -> Result<Self> {
        let description = session.description();
        let declared = |tier: Tier| {
            let name = declared(contract, tier)?;
            let engines = RTL_ENGINES.into_iter().filter(|_| name == ELABORATED_RTL);
            [name].into_iter().chain(engines).find(|name| session.check_simulator(name).is_ok()).or(Some(name))
        };
        let chosen = chosen.map(|simulator| {
            let highest = asked.iter().filter(|tier| tier.needs_rtl() && is_command(simulator)).max();
            (tier_of(contract, simulator).or(highest.copied()).unwrap_or(Tier::L2), simulator)
        });
        let simulator = |tier: Tier| match (tier, chosen) {
            (_, Some((replaced, simulator))) if replaced == tier => Some(simulator),
            (Tier::L1, _) => {
                let own = description.simulators.iter().find(|&name| name == BUILTIN);
                declared(tier).or(own.or(description.simulators.first()).map(String::as_str))
            }
            // Whatever runs an ELF simulates an instruction set.
            (Tier::L2, _) => declared(tier).or((description.artifact == "elf").then_some(BUILTIN)),
            _ => declared(tier),
        };
        let mut tiers: BTreeSet<Tier> = asked.iter().copied().collect();
        if tiers.is_empty() {
            tiers.insert(Tier::L1);
            let is_builtin = simulator(Tier::L2) == Some(BUILTIN) && session.check_simulator(BUILTIN).is_ok();
            tiers.extend(is_builtin.then_some(Tier::L2));
        }
        tiers.extend(chosen.map(|(tier, _)| tier));
        tiers.remove(&Tier::L0);

        let target = session.name();
        let rung = |tier: Tier| {
            let simulator = simulator(tier).with_context(|| {
                format!("{target} has no simulator for {tier}; name one in its contract's runner.tier_sim")
            })?;
            ensure!(
                session.check_simulator(simulator).is_ok(),
                "{tier} runs on {simulator:?}, which the {target} plugin does not offer (it has: {}); \
                 leave {tier} out with «tiers»",
                description.simulators.join(", ")
            );
            Ok((tier, simulator.to_owned()))
        };
        Ok(Self { rungs: tiers.into_iter().map(rung).collect::<Result<_>>()? })
    }

    pub fn tiers(&self) -> Vec<Tier> {
        std::iter::once(Tier::L0).chain(self.rungs.iter().map(|(tier, _)| *tier)).collect()
    }
}
