//! Makes a contract from another home's contract and an overlay.

use crate::document::{items, text};
use crate::schema::Kind;
use crate::{Base, CONTRACT_FILE, FileError, Folder, LOCK_FILE, Lookup, OVERLAY_FILE, PROVIDER_FILE, Provider, parse};
use serde_json::json;
use serde_yaml::{Mapping, Value};
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};

/// A home's effective contract, and what it was made from.
pub struct Composition {
    pub contract: Value,
    pub base: Folder,
    pub extends: Base,
    provider: Provider,
    base_digest: String,
    overlay_digest: String,
}

/// Applies a home's overlay to the contract of `base`, or else of the home that its provider extends.
pub fn compose(home: &Folder, base: Option<Folder>, lookup: Lookup) -> Result<Composition, FileError> {
    let provider = home.parse(PROVIDER_FILE, Provider::from_yaml)?;
    let refuse = |cause: String| home.refuse(PROVIDER_FILE, cause);
    let extends = provider.extends.clone().ok_or_else(|| refuse("it has no `extends` to name a base".into()))?;
    let name = &extends.target;
    let missing = || refuse(format!("its base, {name}, is not here; run `merlin target fetch {name}`"));
    let base = base.or_else(|| home.neighbour(name, lookup)).ok_or_else(missing)?;
    refuse_cycles(&provider.target, name, &base, lookup).map_err(refuse)?;

    let read = |home: &Folder, file, kind| home.parse(file, |text| Ok((parse::checked(text, kind)?, digest(text))));
    let (inherited, base_digest) = read(&base, CONTRACT_FILE, Kind::Contract)?;
    if inherited["name"] != **name {
        return Err(refuse(format!("it extends {name}, but the base's contract is {}'s", text(&inherited["name"]))));
    }
    let (overlay, overlay_digest) = read(home, OVERLAY_FILE, Kind::Overlay)?;
    let mut contract = apply(inherited, overlay).map_err(|cause| home.refuse(OVERLAY_FILE, cause))?;
    contract["name"] = provider.target.clone().into();
    if let Some(fault) = crate::shape::errors(&contract, Kind::Contract).next() {
        return Err(home.refuse(OVERLAY_FILE, format!("in the composed contract, {}", fault.message)));
    }
    Ok(Composition { contract, base, extends, provider, base_digest, overlay_digest })
}

impl Composition {
    /// The contract and its lock, as files of the home. `revision` is the base's commit, if it is a checkout.
    pub fn files(&self, revision: Option<&str>) -> Result<[(&'static str, String); 2], crate::Error> {
        let body = serde_yaml::to_string(&self.contract)?;
        let lock = json!({
            "schema": "merlin.provider_compose.v1",
            "target": self.provider.target,
            "provider_id": self.provider.id,
            "base": {
                "target": self.extends.target,
                "revision": revision,
                "pinned": self.extends.commit,
                "repo": self.extends.repo,
                "contract_sha256": self.base_digest,
            },
            "overlay": {"path": OVERLAY_FILE, "sha256": self.overlay_digest},
            "effective": {"path": CONTRACT_FILE, "sha256": digest(&body)},
        });
        // Readers of the lock skip exactly three lines before they hash the contract.
        let header = format!(
            "# Written by `merlin contract compose --write`; change {OVERLAY_FILE} instead.\n\
             # Its base is {}.\n# {LOCK_FILE} records what it was made from.\n",
            self.extends.target.escape_debug()
        );
        Ok([(CONTRACT_FILE, header + &body), (LOCK_FILE, serde_yaml::to_string(&lock)?)])
    }

    /// How the home's lock, if it has one, disagrees with the files that were just read.
    pub fn stale_lock(&self, home: &Folder) -> Result<Vec<String>, FileError> {
        if !home.has(LOCK_FILE) {
            return Ok(Vec::new());
        }
        let lock = home.parse(LOCK_FILE, parse::document)?;
        let inputs = [
            ("the base's contract", &lock["base"]["contract_sha256"], &self.base_digest),
            ("the overlay", &lock["overlay"]["sha256"], &self.overlay_digest),
        ];
        let changed = inputs.into_iter().filter(|(_, recorded, digest)| *recorded != *digest);
        Ok(changed.map(|(what, ..)| format!("{what} has changed since {LOCK_FILE} was written")).collect())
    }
}

/// Of the text as git stores it, so that a checkout with CRLF agrees.
fn digest(text: &str) -> String {
    format!("{:x}", Sha256::digest(crate::without_bom(text).replace("\r\n", "\n")))
}

fn refuse_cycles(target: &str, base_name: &str, base: &Folder, lookup: Lookup) -> Result<(), String> {
    let mut chain = vec![target.to_owned()];
    let mut next = Some((base_name.to_owned(), Some(base.clone())));
    while let Some((name, home)) = next {
        if chain.contains(&name) {
            return Err(format!("`extends` goes in a circle: {} extends {name}", chain.join(" extends ")));
        }
        chain.push(name);
        next = home.and_then(|home| {
            let name = home.parse(PROVIDER_FILE, Provider::from_yaml).ok()?.extends?.target;
            Some((name.clone(), home.neighbour(&name, lookup)))
        });
    }
    Ok(())
}

fn apply(mut contract: Value, mut overlay: Value) -> Result<Value, String> {
    let mut paths = |key| items(&take(&mut overlay, key).unwrap_or_default()).map(|(_, path)| text(path)).collect();
    let (remove, replace): (Vec<_>, Vec<_>) = (paths("remove"), paths("replace"));
    for path in remove {
        take(&mut contract, &path).ok_or(format!("`remove` names `{path}`, which the base does not have"))?;
    }
    // Code is found relative to its home, so none is inherited.
    for key in ["plugin", "native_plugin"] {
        take(&mut contract, key);
    }
    let mut replacements = Vec::new();
    for path in &replace {
        let value =
            slot(&mut overlay, path).ok_or(format!("`replace` names `{path}`, which the overlay does not set"))?;
        replacements.push((path, value.clone()));
    }
    if !overlay.is_null() {
        merge(&mut contract, overlay);
    }
    for (path, value) in replacements {
        slot(&mut contract, path).into_iter().for_each(|slot| *slot = value.clone());
    }
    Ok(contract)
}

fn merge(base: &mut Value, overlay: Value) {
    let all_named = |list: &[Value]| list.iter().all(|item| item.get("name").is_some());
    let all_scalar = |list: &[Value]| list.iter().all(|item| !item.is_mapping() && !item.is_sequence());
    match (base, overlay) {
        (Value::Mapping(base), Value::Mapping(overlay)) => {
            overlay.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Sequence(base), Value::Sequence(overlay)) if all_named(base) && all_named(&overlay) => {
            let mut places: HashMap<_, _> = base.iter().map(|item| item["name"].clone()).zip(0..).collect();
            for item in overlay {
                let place = *places.entry(item["name"].clone()).or_insert(base.len());
                base.resize(base.len().max(place + 1), Value::Null);
                merge(&mut base[place], item);
            }
        }
        (Value::Sequence(base), Value::Sequence(overlay)) if all_scalar(base) && all_scalar(&overlay) => {
            let mut seen: HashSet<_> = base.iter().cloned().collect();
            base.extend(overlay.into_iter().filter(|item| seen.insert(item.clone())));
        }
        (base, overlay) => *base = overlay,
    }
}

/// The key that a step of a dotted path spells, which may be a number.
fn key(map: &Mapping, step: &str) -> Value {
    step.parse::<i64>().ok().filter(|_| !map.contains_key(step)).map_or(step.into(), Value::from)
}

fn slot<'a>(document: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    path.split('.')
        .try_fold(document, |parent, step| parent.as_mapping_mut().and_then(|map| map.get_mut(key(map, step))))
}

fn take(document: &mut Value, path: &str) -> Option<Value> {
    let (parent, last) = match path.rsplit_once('.') {
        Some((parent, last)) => (slot(document, parent)?, last),
        None => (document, path),
    };
    parent.as_mapping_mut().and_then(|map| map.shift_remove(key(map, last)))
}
