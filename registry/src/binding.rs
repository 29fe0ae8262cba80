//! Pairs a home with the plugin that serves it: its own, or a bundled one.

use crate::{Error, Home, Origin, Registry};
use merlin_contracts::{CONTRACT_FILE, FACTS_FILE, Facts};
use merlin_plugin::{Client, Target};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    /// The home whose contract and facts count.
    pub home: &'a Home,
    /// The home whose plugin runs.
    pub backend: &'a Home,
}

impl Registry {
    /// The home's own plugin if it has one, and else the bundled fallback.
    pub fn bind<'a>(&'a self, home: &'a Home) -> Result<Binding<'a>, Error> {
        if home.contract.native_plugin.is_some() {
            return Ok(Binding { home, backend: home });
        }
        self.bind_bundled(home)
    }

    /// The bundled backend of the home's name, or of the nearest base that has one. It runs none of the home's code.
    pub fn bind_bundled<'a>(&'a self, home: &'a Home) -> Result<Binding<'a>, Error> {
        let mut lineage = vec![home.name().to_owned()];
        let mut current = Some(home);
        loop {
            if let Some(backend) = lineage.last().and_then(|name| self.bundled(name)) {
                return Ok(Binding { home, backend });
            }
            match current.map(Home::base).transpose()?.flatten().filter(|base| !lineage.contains(base)) {
                Some(base) => {
                    current = self.first(&base);
                    lineage.push(base);
                }
                None => return Err(no_backend(home, &lineage)),
            }
        }
    }

    /// The bundled home of this name, whatever hides it.
    pub fn bundled(&self, name: &str) -> Option<&Home> {
        self.homes().iter().find(|home| matches!(home.origin, Origin::Bundled(_)) && home.name() == name)
    }
}

fn no_backend(home: &Home, lineage: &[String]) -> Error {
    let lack = format!("no bundled backend is named {}", lineage.join(" or "));
    let remedy = "add `native_plugin: {library: FILE}` or `native_plugin: {cargo: DIR}`";
    let problem = match (&home.contract.native_plugin, &home.contract.plugin.backend) {
        (Some(_), _) => lack,
        (None, Some(_)) => format!("this home's backend is Python, which merlin cannot run, and {lack}; {remedy}"),
        (None, None) => format!("this home has no plugin, and {lack}; {remedy}"),
    };
    Error::at(&home.origin.path(CONTRACT_FILE), problem)
}

impl Binding<'_> {
    /// Whether the plugin is another home's.
    fn is_borrowed(&self) -> bool {
        !std::ptr::eq(self.home, self.backend)
    }

    /// One line that tells the user of a borrowed backend.
    pub fn note(&self) -> Option<String> {
        let folder = self.home.origin.folder().filter(|_| self.is_borrowed())?.display();
        if self.home.borrows_contract() {
            return Some(format!("using the bundled {} backend and contract for {folder}", self.backend.name()));
        }
        let reason = match (&self.home.contract.native_plugin, &self.home.contract.plugin.backend) {
            (Some(_), _) => "",
            (None, Some(_)) => ", whose own backend is Python",
            (None, None) => ", which has no plugin",
        };
        Some(format!("using the bundled {} backend with the contract of {folder}{reason}", self.backend.name()))
    }

    /// The home's facts, and those of a borrowed backend that it lacks.
    pub fn facts(&self) -> Result<Option<Facts>, Error> {
        let bundled = if self.is_borrowed() { self.backend.facts()? } else { None };
        Ok(match (self.home.facts()?, bundled) {
            (Some(mut facts), Some(bundled)) => {
                complete(&mut facts.arrays, bundled.arrays, |array| &array.name);
                complete(&mut facts.memories, bundled.memories, |memory| &memory.name);
                complete(&mut facts.datapaths, bundled.datapaths, |datapath| &datapath.name);
                Some(facts)
            }
            (own, bundled) => own.or(bundled),
        })
    }

    /// The home as the plugin sees it, before the user's settings are added.
    pub fn target(&self) -> Result<Target, Error> {
        let facts = self.facts()?;
        let stated = facts.iter().filter(|_| self.is_borrowed()).flat_map(sizes).collect::<Vec<_>>();
        let files = self.home.origin.files();
        let json = |file, value: serde_json::Result<_>| value.map_err(|error| Error::at(&files.path(file), error));
        let target = Target {
            name: self.home.name().into(),
            home: files.root().map(Into::into),
            contract: json(CONTRACT_FILE, serde_json::to_value(&self.home.contract))?,
            facts: json(FACTS_FILE, serde_json::to_value(facts))?,
            ..Target::default()
        };
        // Code made for the bundled sizes would be wrong on hardware that the contract says is different.
        for (key, size) in stated {
            if let Some(own) = target.contract.pointer(&key).and_then(Value::as_u64).filter(|&own| own != size as u64) {
                let key = key[1..].replace('/', ".");
                let problem =
                    format!("{key} is {own}, but the facts in use say {size}; give the sizes in {FACTS_FILE}");
                return Err(Error::at(&files.path(CONTRACT_FILE), problem));
            }
        }
        Ok(target)
    }

    pub fn connect(&self) -> Result<Client, Error> {
        self.backend.connect()
    }
}

/// Each size, with the place where a contract may state it too.
fn sizes(facts: &Facts) -> impl Iterator<Item = (String, usize)> {
    let sides = facts.array("mesh").into_iter().flat_map(|mesh| [("rows", mesh.rows), ("cols", mesh.cols)]);
    let memories = facts.memories.iter().map(|memory| (format!("/memory_model/{}_bytes", memory.name), memory.bytes));
    sides.map(|(side, size)| (format!("/capabilities/mesh/{side}"), size)).chain(memories)
}

fn complete<T>(own: &mut Vec<T>, mut others: Vec<T>, name: fn(&T) -> &String) {
    others.retain(|other| own.iter().all(|item| name(item) != name(other)));
    own.extend(others);
}
