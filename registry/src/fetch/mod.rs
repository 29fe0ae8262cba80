//! Fetches a home: clones it beside its place, checks it, and swaps it in.

mod carry;
mod download;
mod previous;
mod swap;

use crate::remote::{self, Url};
use crate::trust::Grant;
use crate::{Bundled, Error, Home, Origin, Places, Site, Trust, name};
use download::Cloned;
use previous::Previous;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};
use swap::Slot;

pub(crate) use swap::is_scratch;

const DEFAULT_TEMPLATE: &str = "https://github.com/ucb-bar/{target}-mlir.git";

#[derive(Clone, Debug)]
pub struct Fetch {
    pub target: String,
    pub url: Url,
    /// A branch or tag; without one, the default branch.
    pub champion: Option<String>,
    pub destination: Option<PathBuf>,
    /// How many commits to download; 0 is all of them.
    pub depth: u16,
    /// Whether to update a clone that is already there.
    pub update: bool,
}

#[derive(Debug)]
pub struct Fetched {
    pub folder: PathBuf,
    pub home: Home,
    /// The branch or tag's commit, unless the remote was not asked.
    pub commit: Option<String>,
    pub changed: bool,
    /// The remote's branches that `champion` could name, unless it was not asked.
    pub champions: Vec<String>,
}

/// Hears how much of an activity is done, and of what total.
pub type Progress<'a> = &'a dyn Fn(u64, u64, &str);

impl Fetch {
    /// A fetch of the default branch, from `url` or else from where the environment says.
    pub fn new(target: &str, url: Option<&str>) -> Result<Self, Error> {
        if !name::is_plain(target) {
            return Err(Error::BadName(Url::new(target).to_string()));
        }
        let variable = |name: &str| env::var(format!("MERLIN_TARGET_REPO_{name}")).ok().filter(|url| !url.is_empty());
        let own = || variable(&name::in_variable(target));
        let template = || variable("TEMPLATE").unwrap_or(DEFAULT_TEMPLATE.into()).replace("{target}", target);
        let url = Url::new(url.map(Into::into).or_else(own).unwrap_or_else(template));
        Ok(Self { target: target.into(), url, champion: None, destination: None, depth: 1, update: true })
    }

    /// Runs none of the home's code. On failure the previous home stays as it was.
    ///
    /// No signal ends a wait for the server, so `scratch` hears which folder the download fills, and then `None`.
    pub fn run(
        &self,
        places: &Places,
        bundled: &[Bundled],
        progress: Progress,
        scratch: &dyn Fn(Option<&Path>),
    ) -> Result<Fetched, Error> {
        let fault = |problem: String| Error::Fetch { url: self.url.clone(), problem: self.url.scrub(&problem) };
        let url = self.url.resolved().map_err(fault)?;
        let is_reference = |name: &&String| git2::Reference::is_valid_name(&format!("refs/heads/{name}"));
        if let Some(name) = self.champion.as_ref().filter(|name| name.starts_with('-') || !is_reference(name)) {
            return Err(fault(format!("{name:?} is not the name of a branch or tag")));
        }
        let slot = Slot::lock(&self.destination.clone().unwrap_or_else(|| places.fetched().join(&self.target)))?;
        let trust = Arc::new(Trust::new(places));
        let open = |folder: &Path| Home::open(Origin::Fetched(Site::open(folder, bundled)?), &trust);
        let fetched = |clone: Option<Cloned>, changed| {
            let (commit, champions) = clone.map(|clone| (clone.commit.to_string(), clone.champions)).unzip();
            let (folder, champions) = (slot.path.clone(), champions.unwrap_or_default());
            Ok(Fetched { home: open(&folder)?, folder, commit, changed, champions })
        };

        let previous = Previous::open(&slot.path, &url)?;
        let trusted = trust.covers(&slot.path);
        if let Some(previous) = &previous {
            if !self.update {
                return fetched(None, false);
            }
            previous.check_untouched(trusted)?;
        }

        scratch(Some(&slot.staging));
        let clone = download::clone(self, &url, &slot.staging, progress);
        scratch(None);
        let clone = clone.map_err(|error| fault(remote::explain(&error)))?;
        // The staging folder's name would only confuse a message.
        let prefix = format!("{}/", slot.staging.display());
        let home = open(&slot.staging).map_err(|error| fault(error.to_string().replace(&prefix, "")))?;
        // A contract behind a symbolic link could be any file of the user's.
        if !clone.has_contract && !home.borrows_contract() {
            return Err(fault(download::no_home()));
        }
        if let Some(previous) = &previous {
            if trusted && previous.head() == Some(clone.head) {
                return fetched(Some(clone), false);
            }
            // The user may have gone on working during the download.
            previous.check_untouched(trusted)?;
            previous.carry_into(&slot.staging)?;
        }
        let old_record = trust.record_file(&slot.path).filter(|_| trusted);
        trust.record(&slot.staging, &slot.path, Grant::Fetched)?;
        slot.swap()?;
        // A record without its mark trusts nothing, so this is only tidying.
        _ = old_record.map(fs::remove_file);
        fetched(Some(clone), true)
    }
}
