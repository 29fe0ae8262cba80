//! The checks that a schema cannot express. They read plain values, so a fault of shape hides no other.

use crate::document::{below, brief, entries, items};
use crate::findings::{Findings, subject};
use crate::folder::is_target_name;
use crate::schema::Kind;
use crate::{Facts, Folder, Severity, TIERS, derive, dtype};
use serde_yaml::Value;
use std::collections::{HashMap, HashSet};
use std::path::{Component, Path};

const CONTRACT_KEYS: &str = "version capabilities memory_model compiler_obligations hardware_promises \
                             runtime_promises legality";
const SCALINGS: &str = "none per_tensor per_channel per_group block_e8m0 block_affine nvfp4_block kquant_superblock";
const ROLES: &str = "backend dialect sim_oracle sim_oracle_metadata matrix_lowering simt_introspect \
                     reference_programs extension rvv_codegen";
/// Keys of `plugin` that name no file.
const POINTERS: &str = "dialect_module lowering_entrypoint path";
const MANIFEST_KEYS: &str = "artifact_type language authoring integrity_exempt entrypoints commands";
const MODES: &str = "hand_curated agent_generated_from_recipe agent_generated_from_rtl_facts \
                     deterministic_generated_from_spec";
const PLACEHOLDERS: [&str; 3] = ["tool", "input_mlir", "output_json"];

fn list(words: &str) -> Vec<&str> {
    words.split_whitespace().collect()
}

/// The path and the value at dotted `keys`, where `*` is each item of a list.
fn select<'a>(document: &'a Value, keys: &str) -> Vec<(Vec<String>, &'a Value)> {
    keys.split('.').fold(vec![(Vec::new(), document)], |found, key| {
        let children = found.into_iter().flat_map(|(path, value)| match key {
            "*" => items(value).map(|(index, item)| (below(&path, index), item)).collect(),
            _ => Vec::from_iter(value.get(key).map(|child| (below(&path, key), child))),
        });
        children.collect()
    })
}

fn texts<'a>(document: &'a Value, keys: &str) -> impl Iterator<Item = (Vec<String>, &'a str)> + use<'a> {
    select(document, keys).into_iter().filter_map(|(path, value)| Some((path, value.as_str()?)))
}

pub(crate) fn check(document: &Value, kind: Kind, home: &Folder, findings: &mut Findings) {
    let mut checker = Checker { document, home, findings };
    match kind {
        Kind::Contract | Kind::Residual | Kind::Overlay => checker.contract(kind),
        Kind::Provider => checker.provider(),
        Kind::Facts => ["datapaths.*.dtype", "facts.datapaths.*.dtype"].iter().for_each(|keys| checker.dtypes(keys)),
        Kind::Manifest => checker.manifest(),
        Kind::Concepts => checker.concepts(),
    }
}

struct Checker<'a> {
    document: &'a Value,
    home: &'a Folder,
    findings: &'a mut Findings,
}

impl Checker<'_> {
    fn contract(&mut self, kind: Kind) {
        if kind == Kind::Contract {
            self.expect_keys(CONTRACT_KEYS);
        }
        self.target_name("name");
        for keys in
            list("dtypes.* accumulate.*.in accumulate.*.weight accumulate.*.acc semantic_capabilities.*.dtypes.*")
        {
            self.dtypes(&format!("compute_units.*.{keys}"));
        }
        self.one_of(Severity::Warning, "compute_units.*.scaling", SCALINGS);
        for (path, _) in select(self.document, "compute_units.*.semantic_capabilities.*.engines") {
            self.findings.error(&path, "`engines` is not allowed here: the engine is the unit itself".into()).at_key();
        }
        // An overlay's units may contain those of its base.
        if kind != Kind::Overlay {
            self.units();
        }
        // Here an unknown key is an error, which replaces the warning that it may be a typo.
        self.findings.0.retain(|found| !(found.in_key && found.path.len() == 2 && found.path[0] == "plugin"));
        for (role, value) in entries(&self.document["plugin"]).filter(|(role, _)| !list(POINTERS).contains(&&**role)) {
            let path = ["plugin".into(), role.clone()];
            if !list(ROLES).contains(&role.as_str()) {
                self.findings
                    .error(&path, format!("unknown plugin role `{role}`"))
                    .at_key()
                    .suggest(&role, list(ROLES));
            }
            value.as_str().into_iter().for_each(|file| self.inside(&path, file));
        }
        self.paths("native_plugin.library native_plugin.cargo");
        self.tiers();
    }

    fn tiers(&mut self) {
        for (key, _) in entries(&self.document["runner"]["tier_sim"]).filter(|(key, _)| !TIERS.contains(&&**key)) {
            let message = format!("`{key}` is not one of the tiers {}, so its simulator never runs", TIERS.join(", "));
            let level = key.trim_start_matches(|letter: char| !letter.is_ascii_digit());
            let warning = self.findings.warning(&["runner".into(), "tier_sim".into(), key.clone()], message);
            warning.at_key().suggestion = TIERS.into_iter().find(|tier| tier[1..] == *level).map(Into::into);
        }
    }

    fn units(&mut self) {
        let mut parts = HashMap::new();
        let mut names = Vec::new();
        for (path, unit) in select(self.document, "compute_units.*") {
            let Some(name) = unit["name"].as_str() else { continue };
            names.push(name);
            if parts.insert(name, &unit["contains"]).is_some() {
                self.findings.error(&below(&path, "name"), format!("two units are named `{name}`"));
            }
        }
        for (path, part) in texts(self.document, "compute_units.*.contains.*") {
            if !parts.contains_key(part) {
                self.findings.error(&path, format!("no unit is named `{part}`")).suggest(part, names.iter().copied());
            }
        }
        // Depth first, on a stack of our own, since a chain may be as long as the file.
        let (mut entered, mut left) = (HashSet::new(), HashSet::new());
        let mut stack: Vec<_> = names.iter().rev().map(|&name| (name, false)).collect();
        let places: HashMap<_, _> = texts(self.document, "compute_units.*.name").map(|(at, name)| (name, at)).collect();
        while let Some((name, leaving)) = stack.pop() {
            if leaving {
                left.insert(name);
            } else if entered.insert(name) {
                stack.push((name, true));
                let contained = parts.get(name).into_iter().flat_map(|list| items(list));
                stack.extend(contained.filter_map(|(_, part)| Some((part.as_str()?, false))));
            } else if left.insert(name) {
                self.findings.error(&places[name], format!("the unit `{name}` contains itself, through `contains`"));
            }
        }
    }

    fn provider(&mut self) {
        self.target_name("target");
        self.target_name("extends.target");
        self.paths("contract");
        for (path, base) in texts(self.document, "extends.target").filter(|(_, base)| self.document["target"] == *base)
        {
            self.findings.error(&path, format!("`{base}` extends itself"));
        }
    }

    fn manifest(&mut self) {
        // A home whose own plugin compiles has no tool to describe.
        let contract = self.home.parse(crate::CONTRACT_FILE, crate::Contract::from_yaml);
        if !(self.document["commands"].is_null() && contract.is_ok_and(|contract| contract.native_plugin.is_some())) {
            self.expect_keys(MANIFEST_KEYS);
        }
        self.target_name("target");
        self.one_of(Severity::Error, "artifact_type", "mlir_oot_target_backend");
        self.one_of(Severity::Error, "language", "python cpp");
        self.one_of(Severity::Error, "authoring.mode", MODES);
        self.paths("entrypoints.tool build.tool_output");
        for (name, command) in entries(&self.document["commands"]) {
            let argv = ["commands".into(), name, "argv".into()];
            if command["argv"].as_sequence().is_some_and(Vec::is_empty) {
                self.findings.error(&argv, format!("{} is empty", subject(&argv)));
            }
            for (index, word) in items(&command["argv"]) {
                let braced =
                    word.as_str().unwrap_or_default().split('{').skip(1).filter_map(|rest| rest.split_once('}'));
                for (name, _) in braced.filter(|(name, _)| !PLACEHOLDERS.contains(name)) {
                    let message = format!("unknown placeholder `{{{name}}}`");
                    self.findings.warning(&below(&argv, index), message).suggest(name, PLACEHOLDERS);
                }
            }
        }
    }

    fn concepts(&mut self) {
        for (name, words) in entries(&self.document["concepts"]) {
            for (index, _) in items(words).filter(|(_, word)| *word == "") {
                let path = ["concepts".into(), name.clone(), index.to_string()];
                self.findings.error(&path, "an empty word matches every file".into());
            }
        }
    }

    fn expect_keys(&mut self, keys: &str) {
        for key in list(keys).into_iter().filter(|key| self.document[key].is_null()) {
            if !self.findings.0.iter().any(|typo| typo.suggestion.as_deref() == Some(key)) {
                self.findings.warning(&[key.into()], format!("the key `{key}` is missing"));
            }
        }
    }

    fn one_of(&mut self, severity: Severity, keys: &str, known: &str) {
        texts(self.document, keys).for_each(|(path, word)| self.findings.one_of(severity, &path, word, &list(known)));
    }

    fn target_name(&mut self, keys: &str) {
        for (path, name) in texts(self.document, keys).filter(|(_, name)| !is_target_name(name)) {
            self.findings.error(&path, format!("`{name}` cannot name a target; use letters, digits, `_`, `-` and `.`"));
        }
    }

    fn dtypes(&mut self, keys: &str) {
        for (path, name) in texts(self.document, keys).filter(|(_, name)| dtype::canonical(name).is_none()) {
            self.findings.error(&path, format!("unknown dtype `{name}`")).suggest(name, dtype::spellings());
        }
    }

    fn paths(&mut self, all_keys: &str) {
        for keys in list(all_keys) {
            texts(self.document, keys).for_each(|(path, file)| self.inside(&path, file));
        }
    }

    fn inside(&mut self, path: &[String], file: &str) {
        let climbs = Path::new(file).components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir));
        let root = self.home.root().and_then(|root| root.canonicalize().ok());
        let linked_out = |root: &Path| {
            root.join(file)
                .ancestors()
                .find_map(|path| path.canonicalize().ok())
                .is_some_and(|to| !to.starts_with(root))
        };
        if climbs {
            self.findings.error(path, format!("`{file}` leaves the home; give a relative path without `..`"));
        } else if root.as_deref().is_some_and(linked_out) {
            self.findings.error(path, format!("`{file}` leaves the home through a symbolic link"));
        } else if matches!(self.home, Folder::Home(root) if !root.join(file).exists()) && !is_built(path) {
            self.findings.warning(path, format!("the home has no `{file}`"));
        }
    }
}

/// Whether the key names a file that a build may yet make.
fn is_built(path: &[String]) -> bool {
    path.last().is_some_and(|key| ["library", "tool", "tool_output"].contains(&key.as_str()))
}

/// A contract need not repeat its facts, but what it does say must agree with them.
pub(crate) fn check_against_facts(contract: &Value, facts: &Facts, findings: &mut Findings) {
    for (path, fact) in derive::grounded(facts) {
        let stated = path.iter().fold(contract, |parent, key| &parent[key]);
        if !stated.is_null() && *stated != fact {
            findings
                .error(&path, format!("{} is {}, but the facts give {}", subject(&path), brief(stated), brief(&fact)));
        }
    }
    let dtypes: Vec<_> = texts(contract, "compute_units.*.dtypes.*").collect();
    if let (Some(input), Some((path, _))) = (facts.datapath("input"), dtypes.first())
        && dtypes.iter().all(|(_, name)| dtype::canonical(name).is_some() && !dtype::same(name, &input.dtype))
    {
        findings.warning(path, format!("no unit takes {}, which the facts give as the input's dtype", input.dtype));
    }
    let legal: HashSet<_> = facts.decode_table().iter().flat_map(|table| &table.legal_funct).copied().collect();
    for (funct, class) in entries(&contract["encoding"]["semantic_class"]) {
        if !legal.is_empty() && funct.parse().is_ok_and(|funct| !legal.contains(&funct)) {
            let message = format!("funct {funct}, {}, is not among those that the facts call legal", brief(class));
            findings.warning(&["encoding".into(), "semantic_class".into(), funct], message).at_key();
        }
    }
}
