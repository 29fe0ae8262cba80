//! A scratch copy of a remote, in which commits are made and from which they are pushed, never by force.

use super::{GENERATOR, refusal};
use crate::Error;
use crate::package::Source;
use crate::remote::{self, Url};
use git2::build::TreeUpdateBuilder;
use git2::{Commit, FetchOptions, Oid, PushOptions, Reference, Repository, Signature, Tree};
use tempfile::TempDir;

const TRAILER: &str = "Merlin-Publish-Fingerprint: ";

pub(super) struct Mirror {
    pub repository: Repository,
    url: Url,
    _folder: TempDir,
}

impl Mirror {
    pub fn of(url: &Url) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(refusal)?;
        let repository = Repository::init_bare(&folder).map_err(fault(url))?;
        let mut options = FetchOptions::new();
        options.remote_callbacks(remote::callbacks()).proxy_options(remote::proxy());
        let all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        let fetch = |mut remote: git2::Remote| remote.fetch(&all, Some(&mut options), None);
        repository.remote_anonymous(url.expose()).and_then(fetch).map_err(fault(url))?;
        Ok(Self { repository, url: url.clone(), _folder: folder })
    }

    pub fn find(&self, reference: &str) -> Option<Commit<'_>> {
        self.repository.find_reference(reference).and_then(|found| found.peel_to_commit()).ok()
    }

    /// Commits `files`, laid over `base`, on top of the branch; a new branch has no parent.
    pub fn commit(
        &self,
        branch: &str,
        base: Option<Tree>,
        files: &[Source],
        subject: &str,
        fingerprint: &str,
    ) -> Result<Commit<'_>, git2::Error> {
        let repository = &self.repository;
        let base = base.map_or_else(|| repository.find_tree(repository.treebuilder(None)?.write()?), Ok)?;
        let mut update = TreeUpdateBuilder::new();
        for file in files {
            update.upsert(file.path.as_path(), repository.blob(&file.contents)?, file.mode)?;
        }
        let tree = repository.find_tree(update.create_updated(repository, &base)?)?;
        let (author, parent) = (self.author()?, self.find(branch));
        let message = format!("{subject}\n\n{TRAILER}{fingerprint}\n");
        let parents: Vec<_> = parent.iter().collect();
        repository.find_commit(repository.commit(Some(branch), &author, &author, &message, &tree, &parents)?)
    }

    pub fn author(&self) -> Result<Signature<'static>, git2::Error> {
        self.repository.signature().or_else(|_| Signature::now(GENERATOR, "publish@merlin.invalid"))
    }

    pub fn push(&self, references: &[&str]) -> Result<(), git2::Error> {
        let mut callbacks = remote::callbacks();
        // Someone may have made the tag since the copy was taken.
        callbacks.push_negotiation(|updates| {
            let is_tag = |name: &[u8]| name.starts_with(b"refs/tags/");
            match updates.iter().any(|update| is_tag(update.dst_refname_bytes()) && !Oid::is_zero(&update.src())) {
                true => Err(git2::Error::from_str("the tag has just been published by someone else")),
                false => Ok(()),
            }
        });
        callbacks.push_update_reference(|name, rejection| {
            rejection.map_or(Ok(()), |why| Err(git2::Error::from_str(&format!("it rejected {name}: {why}"))))
        });
        let mut options = PushOptions::new();
        options.remote_callbacks(callbacks).proxy_options(remote::proxy());
        self.repository.remote_anonymous(self.url.expose())?.push(references, Some(&mut options))
    }
}

pub(super) fn fingerprint_of(commit: &Commit) -> Option<String> {
    let message = String::from_utf8_lossy(commit.message_bytes());
    message.lines().find_map(|line| line.strip_prefix(TRAILER)).map(|digits| digits.trim().into())
}

/// The full name of a branch or tag.
pub(super) fn reference(kind: &str, name: &str) -> Result<String, Error> {
    let full = format!("refs/{kind}/{name}");
    let is_valid = !name.starts_with(['-', '+']) && !name.contains('\0') && Reference::is_valid_name(&full);
    is_valid.then_some(full).ok_or_else(|| refusal(format!("{name:?} cannot name a branch or tag")))
}

/// Others can see a push to another machine at once, so the user must first have seen what it holds.
pub(super) fn check_confirmed(url: &Url, fingerprint: &str, confirmation: Option<&str>) -> Result<(), Error> {
    match confirmation {
        Some(given) if given != fingerprint => {
            Err(refusal(format!("--confirm-push is not this publication's fingerprint, which is {fingerprint}")))
        }
        None if !url.is_local() => Err(refusal(format!("{url} is not local; add --confirm-push {fingerprint}"))),
        _ => Ok(()),
    }
}

pub(super) fn fault(url: &Url) -> impl Fn(git2::Error) -> Error {
    move |error| refusal(format!("cannot publish to {url}: {}", url.scrub(&remote::explain(&error))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_push_goes_unconfirmed() {
        for (url, confirmation, allowed) in [
            ("/srv/a.git", None, true),
            ("/srv/a.git", Some("other"), false),
            ("https://host/a.git", None, false),
            ("git@host:a.git", Some("other"), false),
            ("git@host:a.git", Some("abc"), true),
        ] {
            assert_eq!(check_confirmed(&Url::new(url), "abc", confirmation).is_ok(), allowed, "{url}");
        }
    }

    #[test]
    fn a_tag_that_appears_during_a_publication_stays() {
        let folder = tempfile::tempdir().unwrap();
        let origin = Repository::init_bare(&folder).unwrap();
        let url = Url::new(folder.path().to_str().unwrap());
        let publish = |mirror: &Mirror, subject| {
            let commit = mirror.commit("refs/heads/a", None, &[Source::text("a", subject)], subject, "0")?;
            mirror.repository.tag("v1", commit.as_object(), &mirror.author()?, subject, false)?;
            mirror.push(&["refs/tags/v1"])
        };
        let [first, second] = [(); 2].map(|()| Mirror::of(&url).unwrap());
        publish(&first, "first").unwrap();
        let tag = origin.refname_to_id("refs/tags/v1").unwrap();
        assert!(publish(&second, "second").is_err());
        assert_eq!(origin.refname_to_id("refs/tags/v1").unwrap(), tag);
    }
}
