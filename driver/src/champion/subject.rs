//! The package that a gate judges, and the proof that nothing else stood in for it.

use super::{Champion, Identity, is_whole_home};
use crate::error::{Result, ensure};
use crate::session::{Compiler, Session};
use merlin_registry::{FreshCopy, Package, Programs};
use std::time::SystemTime;

pub struct Subject {
    pub identity: Identity,
    original: Package,
    /// `None` for a home whose plugin compiles, since that is loaded already.
    copy: Option<FreshCopy>,
    start: SystemTime,
}

impl Subject {
    /// A package that writes the kernels, or one that holds the plugin itself.
    pub fn of(session: &Session) -> Result<Option<Self>> {
        let start = SystemTime::now();
        if let Some(Champion { package, identity }) = Champion::choose(session)? {
            let copy = FreshCopy::of(&package, session.options.timeout)?;
            let identity = Identity { sha256: copy.digest.clone(), ..identity };
            return Ok(Some(Self { identity, original: package, copy: Some(copy), start }));
        }
        let whole =
            session.options.compiler.package(&session.home)?.filter(|package| is_whole_home(package, &session.home));
        whole
            .map(|original| Ok(Self { identity: Identity::of(&original, session)?, original, copy: None, start }))
            .transpose()
    }

    /// Who must compile, for the cases to go through these very files.
    pub fn compiler(&self) -> Option<Compiler> {
        self.copy.as_ref().map(|copy| Compiler::Package(copy.package.folder.clone()))
    }

    /// Names the user's folder in a message, since the copy will be gone.
    pub fn in_users_terms(&self, message: &str) -> String {
        let Some(copy) = &self.copy else { return message.into() };
        let [copy, original] = [&copy.package, &self.original].map(|package| package.folder.display().to_string());
        match message.contains(&copy) {
            true => {
                message.replace(&copy, &original) + "\na record is made on a copy of the files that would be published"
            }
            false => message.into(),
        }
    }

    /// Call it when the cases have run. Fails if what they ran has changed meanwhile.
    pub fn outside_programs(&self) -> Result<Programs> {
        if let Some(copy) = &self.copy {
            return Ok(copy.outside_programs(&self.original)?);
        }
        let (folder, id) = (self.original.folder.display(), &self.identity.id);
        ensure!(
            Package::open(&self.original.folder)?.digest()? == self.identity.sha256,
            "{folder}: package {id} changed during the gate; gate again, and write nothing into it meanwhile"
        );
        Ok(self.original.linked_programs(self.start)?)
    }
}
