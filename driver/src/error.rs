//! Why the driver could not do something.

use std::fmt::Display;
use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message that names the file, the cause and the next step, and what kind of failure it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The caller's own mistake, such as an option that the target does not have.
    Usage,
    /// The target cannot compile this program correctly. Another might.
    Refused,
    /// Whoever read the program's console has closed it.
    ConsoleClosed,
    /// Anything else: a bad file, a missing tool, a fault, a time limit.
    Failed,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// Puts a place, or a wider cause, before the message.
    pub(crate) fn context(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl From<merlin_plugin::Error> for Error {
    fn from(error: merlin_plugin::Error) -> Self {
        let is_refusal = error.kind == merlin_plugin::ErrorKind::Refused;
        Self::new(if is_refusal { ErrorKind::Refused } else { ErrorKind::Failed }, error)
    }
}

macro_rules! failures {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::new(ErrorKind::Failed, error)
            }
        }
    )*};
}

failures!(io::Error, serde_json::Error, serde_yaml::Error, walkdir::Error);
failures!(image::ImageError, zip::result::ZipError);
failures!(merlin_buffer::JsonError, merlin_buffer::VerifyError);
failures!(merlin_buffer::passes::LayerMismatch);
failures!(merlin_contracts::Error, merlin_import::ImportError, merlin_registry::Error);

/// [`Error::context`] for a result, and a message for a missing value.
pub(crate) trait Context<T>: Sized {
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T>;

    fn context(self, context: impl Display) -> Result<T> {
        self.with_context(|| context)
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().context(context()))
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.ok_or_else(|| Error::new(ErrorKind::Failed, context()))
    }
}

macro_rules! failure {
    ($($message:tt)+) => { $crate::Error::new($crate::ErrorKind::Failed, format_args!($($message)+)) };
}

macro_rules! bail {
    ($($message:tt)+) => { return Err($crate::error::failure!($($message)+)) };
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            $crate::error::bail!($($message)+);
        }
    };
}

pub(crate) use {bail, ensure, failure};
