//! The errors that end a command with status 2.

use merlin_driver::ErrorKind;

/// A mistake on the command line that shows only once the target or the program is known.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// The driver's kind for an error of ours or of its own.
pub fn kind_of(error: &anyhow::Error) -> ErrorKind {
    match error.downcast_ref::<merlin_driver::Error>() {
        Some(error) => error.kind,
        None if error.is::<Usage>() => ErrorKind::Usage,
        None => match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            Some(std::io::ErrorKind::BrokenPipe) => ErrorKind::ConsoleClosed,
            _ => ErrorKind::Failed,
        },
    }
}

/// For work that the driver has called back for.
pub fn to_driver(error: anyhow::Error) -> merlin_driver::Error {
    merlin_driver::Error::new(kind_of(&error), format!("{error:#}"))
}
