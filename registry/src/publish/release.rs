//! The tree of a champion's branch, its provenance, and the push.

use super::certificate::is_rtl_on_users_word;
use super::git::{self, Mirror};
use super::{Candidate, Destination, GENERATOR, check_name, refusal, timestamp, yaml};
use crate::package::{Source, sha256};
use crate::remote::Url;
use crate::{Error, MANIFEST_FILE, Package};
use merlin_contracts::{CONTRACT_FILE, Contract};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

const LAYOUT_VERSION: &str = "2.0";

/// Everything that a publication would write. Making one touches no remote and runs no code.
pub struct Release {
    pub remote: Url,
    pub branch: String,
    pub tag: String,
    pub fingerprint: String,
    subject: String,
    files: Vec<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pushed,
    /// The remote has it already.
    Unchanged,
}

impl Release {
    /// `home` gives the contract and facts for a package that has none, since only a home can be fetched.
    pub fn new(
        candidate: &Candidate,
        destination: &Destination,
        branch: Option<&str>,
        merlin_commit: &str,
        home: impl FnOnce() -> Result<Vec<(&'static str, String)>, String>,
    ) -> Result<Self, Error> {
        let (objection, mut candidate) = (candidate.objection()?, candidate.clone());
        // What nothing bears out is not passed on.
        if objection.is_some() {
            candidate.forget_certification();
        }
        let candidate = &candidate;
        let (package, target) = (&candidate.package, &destination.target);
        let (id, run) = (package.id(), candidate.certification_run());
        check_name("package", &id)?;
        let (branch, tag) = (destination.branch(candidate, branch)?, format!("v{}-{id}", candidate.version()));
        git::reference("heads", &branch).and(git::reference("tags", &tag))?;
        let mut files = package.sources()?;
        let digest = package.digest_of(&files)?;
        let fingerprint = sha256([id.as_str(), merlin_commit, &run, &digest].join("\n"));

        let has = |files: &[Source], path: &str| files.iter().any(|file| file.path == Path::new(path));
        if !has(&files, CONTRACT_FILE) {
            let borrowed = home().map_err(|why| package.fault(format!("it has no {CONTRACT_FILE}, and {why}")))?;
            for (path, text) in borrowed {
                files.extend((!has(&files, path)).then(|| Source::text(path, text)));
            }
        }
        check_contract(package, &files)?;
        if !has(&files, "README.md") {
            let (name, fetch) =
                (destination.repository_name(), format!("merlin-target-fetch {target} --champion {tag}"));
            let text = format!(
                "# {name}\n\nThe compiler package `{id}`. `.merlin/` says where it came from.\n\n    {fetch}\n"
            );
            files.push(Source::text("README.md", text));
        }

        // A fetched package's folder is named after its target, so the id is spelled out.
        let mut manifest = candidate.document.clone();
        manifest["package_id"] = id.as_str().into();
        let manifest_text = package.manifest_text(&manifest)?;
        let short_commit: String = merlin_commit.chars().take(7).collect();
        let provenance = json!({
            "target": target,
            "package_id": id,
            "version": manifest.get("version").unwrap_or(&json!(0)),
            "family": manifest["family"].as_str().unwrap_or_default(),
            "fingerprint": fingerprint,
            "payload_sha256": digest,
            "layout_version": LAYOUT_VERSION,
            "generator": GENERATOR,
            "generated_at": timestamp(),
            "merlin_git_sha": merlin_commit,
            "merlin_git_sha7": short_commit,
            "run_refs": [run],
            "lineage_depth": candidate.lineage_depth(),
            "source_package": format!("targets/{target}/{}", package.folder.file_name().unwrap_or_default().display()),
            "source_status": candidate.status(),
        });
        files.retain(|file| file.path != Path::new(MANIFEST_FILE));
        files.extend([
            Source::text(MANIFEST_FILE, &manifest_text),
            Source::text(".merlin/manifest.yaml", &manifest_text),
            Source::text(".merlin/provenance.yaml", yaml(&provenance)?),
            Source::text(".merlin/certification.yaml", yaml(&certification(candidate, objection))?),
            Source::text(".merlin/CHAMPION", format!("{id} {short_commit} {run}\n")),
        ]);
        let subject = format!("Publish {id} {} for {target}", candidate.version());
        Ok(Self { remote: destination.remote()?, branch, tag, fingerprint, subject, files })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.path.as_path())
    }

    /// With a `build_limit`, the tree must first build as a user's fresh clone would.
    pub fn publish(&self, confirmation: Option<&str>, build_limit: Option<Duration>) -> Result<Outcome, Error> {
        git::check_confirmed(&self.remote, &self.fingerprint, confirmation)?;
        let (branch, tag) = (git::reference("heads", &self.branch)?, git::reference("tags", &self.tag)?);
        let mirror = Mirror::of(&self.remote)?;
        if let Some(tagged) = mirror.find(&tag) {
            if git::fingerprint_of(&tagged).as_ref() != Some(&self.fingerprint) {
                let (tag, remote) = (&self.tag, &self.remote);
                return Err(refusal(format!(
                    "{remote} has the tag {tag} for another publication, and a tag never moves; raise the manifest's `version`"
                )));
            }
            if mirror.find(&branch).is_some() {
                return Ok(Outcome::Unchanged);
            }
            let restore = mirror.repository.reference(&branch, tagged.id(), false, GENERATOR);
            return restore
                .and_then(|_| mirror.push(&[&branch]))
                .map(|()| Outcome::Pushed)
                .map_err(git::fault(&self.remote));
        }
        build_limit.map(|limit| self.verify_build(limit)).transpose()?;
        let push = || {
            let commit = mirror.commit(&branch, None, &self.files, &self.subject, &self.fingerprint)?;
            let message = commit.message_bytes();
            mirror.repository.tag(
                &self.tag,
                commit.as_object(),
                &mirror.author()?,
                &String::from_utf8_lossy(message),
                false,
            )?;
            mirror.push(&[&branch, &tag])
        };
        push().map(|()| Outcome::Pushed).map_err(git::fault(&self.remote))
    }

    fn verify_build(&self, limit: Duration) -> Result<(), Error> {
        let folder = tempfile::tempdir().map_err(refusal)?;
        self.files.iter().try_for_each(|file| file.write_into(folder.path())).map_err(refusal)?;
        let package = Package::open(folder.path())?;
        let verified = if package.manifest.commands.is_empty() { Ok(()) } else { package.build(limit) };
        verified.map_err(|error| {
            refusal(format!("{error}\na fresh copy does not build; see --build-timeout and --no-verify-build"))
        })
    }
}

fn check_contract(package: &Package, files: &[Source]) -> Result<(), Error> {
    let file = files.iter().find(|file| file.path == Path::new(CONTRACT_FILE));
    let text = String::from_utf8_lossy(file.map_or(&[], |file| &file.contents));
    let contract = Contract::from_yaml(&text).map_err(|error| package.fault(format!("{CONTRACT_FILE}: {error}")))?;
    let is_own = contract.name == package.manifest.target;
    is_own.then_some(()).ok_or_else(|| package.fault(format!("its contract is that of {:?}", contract.name)))
}

fn certification(candidate: &Candidate, objection: Option<String>) -> Value {
    let publication = &candidate.document["publication"];
    let mut tier = publication["tier"].clone();
    if is_rtl_on_users_word(&tier) {
        (tier["rtl_on_users_word"], tier["cycle_accurate"]) = (true.into(), false.into());
    }
    json!({
        "target": candidate.package.manifest.target,
        "package_id": candidate.package.id(),
        "layout_kind": if candidate.document["family"] == "vector_schedule" { "vector_schedule" } else { "mlir_oot" },
        "gate": if objection.is_none() { "merlin gate" } else { "none" },
        "status": if objection.is_none() { "pass" } else { "unverified" },
        "recorded_status": candidate.status(),
        "certification": publication["certification"],
        "certified_by_run": candidate.certification_run(),
        "oracle_cycles": publication["cycles"],
        "detail": objection.unwrap_or_default(),
        "tier": tier,
        "options": publication["options"],
        "approximate": publication["approximate"],
        "outside_programs": publication["outside_programs"],
        "rungs": publication["rungs"],
    })
}
