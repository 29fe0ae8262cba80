//! Talks to git remotes: credentials go to the server, and never into a message or a file.

use git2::{Config, Cred, CredentialType, ErrorClass, ErrorCode, ProxyOptions, RemoteCallbacks};
use std::path::{self, Path};
use std::sync::Once;
use std::{env, fmt};

/// How long a server may stay silent.
const TIMEOUT_MILLISECONDS: i32 = 60_000;

/// A repository's URL or path. It prints without its credentials.
#[derive(Clone)]
pub struct Url(String);

impl Url {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The whole URL, for git alone.
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// Whether this is a path or a `file://` URL, rather than `scheme://host/path` or `host:path`.
    pub(crate) fn is_local(&self) -> bool {
        self.0.starts_with("file://") || self.0.split_once(':').is_none_or(|(before, _)| before.contains('/'))
    }

    /// Makes a relative path absolute, and refuses credentials that git would take for a host's name.
    pub(crate) fn resolved(&self) -> Result<Self, String> {
        if self.credentials().is_some_and(|credentials| credentials.contains(['/', '?', '#'])) {
            return Err("percent-encode the `/`, `?` or `#` in the URL's credentials".into());
        }
        if !self.is_local() || self.0.starts_with("file://") {
            return Ok(self.clone());
        }
        let path = Path::new(&self.0).canonicalize().or_else(|_| path::absolute(&self.0));
        Ok(Self::new(path.map_err(|error| error.to_string())?.to_string_lossy()))
    }

    /// Whether both name one repository, whatever their credentials.
    pub(crate) fn is_same_repository(&self, other: &Self) -> bool {
        let plain = |url: &Self| {
            let text = url.to_string();
            text.trim_start_matches("file://").trim_end_matches('/').trim_end_matches(".git").to_owned()
        };
        plain(self) == plain(other)
    }

    /// Removes this URL's secrets from a message of git's or of a server's.
    pub(crate) fn scrub(&self, message: &str) -> String {
        let message = message.replace(&self.0, &self.to_string());
        let secret = self.credentials().map(|both| both.split_once(':').map_or(both, |(_user, password)| password));
        let secrets = [secret, self.query()].into_iter().flatten().filter(|secret| !secret.is_empty());
        secrets.fold(message, |message, secret| message.replace(secret, "***"))
    }

    /// What stands before the host. Over http a lone user name is often a token; over ssh it is no secret.
    fn credentials(&self) -> Option<&str> {
        let (scheme, rest) = self.0.split_once("://").filter(|_| !self.is_local())?;
        let (before, _) = rest.rsplit_once('@')?;
        let is_in_path = before.split_once('/').is_some_and(|(host, _)| {
            !host.contains('@') && host.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
        });
        (!is_in_path && (before.contains(':') || !scheme.contains("ssh"))).then_some(before)
    }

    fn query(&self) -> Option<&str> {
        let address = if self.credentials().is_some() { self.0.rsplit_once('@')?.1 } else { &self.0 };
        address.rsplit_once('?').filter(|_| !self.is_local()).map(|(_, query)| query)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = &self.0[..self.0.len() - self.query().map_or(0, |query| query.len() + 1)];
        match self.credentials() {
            Some(credentials) => formatter.write_str(&text.replacen(&format!("{credentials}@"), "", 1)),
            None => formatter.write_str(text),
        }
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Callbacks that offer each of the user's credentials once: git's helper, the ssh agent, then the usual keys.
pub(crate) fn callbacks<'a>() -> RemoteCallbacks<'a> {
    limit_waiting();
    let folder = env::home_dir().unwrap_or_default().join(".ssh");
    let keys = ["id_ed25519", "id_ecdsa", "id_rsa"].map(|name| folder.join(name));
    let mut keys = keys.into_iter().filter(|key| key.is_file());
    let (mut agent, mut helper) = (env::var_os("SSH_AUTH_SOCK").is_some(), true);
    let mut callbacks = RemoteCallbacks::new();
    callbacks.credentials(move |url, user, allowed| {
        let login = user.unwrap_or("git");
        if allowed.contains(CredentialType::USERNAME) {
            Cred::username(login)
        } else if allowed.contains(CredentialType::SSH_KEY) {
            if std::mem::take(&mut agent) {
                return Cred::ssh_key_from_agent(login);
            }
            let refusal = || git2::Error::from_str("the server accepts none of your ssh keys; add one with ssh-add");
            Cred::ssh_key(login, None, &keys.next().ok_or_else(refusal)?, None)
        } else {
            // Only the user's own configuration may name a helper, since a helper is a program.
            let ask = || Cred::credential_helper(&Config::open_default().ok()?, url, user).ok();
            std::mem::take(&mut helper).then(ask).flatten().ok_or_else(|| {
                git2::Error::from_str("authentication failed; check the URL, and set up a git credential helper")
            })
        }
    });
    callbacks
}

/// What went wrong with a connection, and the next step where git gives none.
pub(crate) fn explain(error: &git2::Error) -> String {
    let step = match (error.code(), error.class()) {
        (ErrorCode::Certificate, ErrorClass::Ssh) => "; connect once with ssh to check it and add it to known_hosts",
        (ErrorCode::Certificate, _) => "; name a private authority's certificate in SSL_CERT_FILE",
        _ => "",
    };
    format!("{}{step}", error.message().trim_end())
}

/// The proxy that git's configuration or the environment names.
pub(crate) fn proxy<'a>() -> ProxyOptions<'a> {
    let mut options = ProxyOptions::new();
    options.auto();
    options
}

/// Left alone, libgit2 waits for a silent server for ever.
#[allow(unsafe_code)]
fn limit_waiting() {
    static ONCE: Once = Once::new();
    // SAFETY: these set two C globals that only connections read, and every connection first passes through here.
    ONCE.call_once(|| unsafe {
        _ = git2::opts::set_server_connect_timeout_in_milliseconds(TIMEOUT_MILLISECONDS);
        _ = git2::opts::set_server_timeout_in_milliseconds(TIMEOUT_MILLISECONDS);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libgit2_speaks_https_and_ssh() {
        assert!(git2::Version::get().https() && git2::Version::get().ssh());
    }

    #[test]
    fn credentials_are_not_shown() {
        for (text, shown) in [
            ("https://me:secret@host/a.git", "https://host/a.git"),
            ("https://secret@host:8443/a.git", "https://host:8443/a.git"),
            ("https://me:se@cr/e?t@host/a.git", "https://host/a.git"),
            ("https://host/a.git?token=secret", "https://host/a.git"),
            ("ssh://me:secret@host/a.git", "ssh://host/a.git"),
        ] {
            let url = Url::new(text);
            assert_eq!(format!("{url} {url:?}"), format!("{shown} {shown}"));
            assert_eq!(url.scrub(&format!("cannot reach {text}")), format!("cannot reach {shown}"));
        }
        assert_eq!(Url::new("https://me:secret@host/a").scrub("bad password secret"), "bad password ***");
    }

    #[test]
    fn other_urls_are_shown_whole() {
        for (text, local) in [
            ("ssh://git@host/a.git", false),
            ("git@host:team/a.git", false),
            ("https://host:8443/@team/a.git", false),
            ("file:///srv/a@b?.git", true),
            ("../a:b@c", true),
        ] {
            assert_eq!((Url::new(text).to_string().as_str(), Url::new(text).is_local()), (text, local));
        }
    }
}
