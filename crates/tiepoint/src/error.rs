//! The one error type of the library.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call gave no result. The message is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option has a value that it does not take.
    #[error("{option} must be {allowed}, got {value}")]
    #[non_exhaustive]
    InvalidOption {
        /// The option's name.
        option: String,
        /// The value given.
        value: String,
        /// What the option takes.
        allowed: String,
    },
    /// The data cannot be used: a wrong shape, a NaN, sets that do not go together.
    #[error("{0}")]
    InvalidInput(String),
    /// The system could not read or write a file.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: std::io::Error,
    },
    /// A file is damaged, or of a kind that cannot be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, with the line or offset where there is one.
        cause: String,
    },
    /// A device is absent, failed or was lost.
    #[error("{0}")]
    Device(String),
    /// The work needs more memory than the device or the budget has.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The data support no model. This is an ordinary outcome; the text is the reason.
    #[error("no model: {0}")]
    NoModel(String),
    /// The check given to [`Engine::interruptible`](crate::Engine::interruptible) asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn option(option: &str, value: impl Display, allowed: impl Display) -> Self {
        Self::InvalidOption { option: option.into(), value: value.to_string(), allowed: allowed.to_string() }
    }

    /// An [`Error::Io`] for `path`.
    pub fn io(path: impl AsRef<Path>, source: std::io::Error) -> Self {
        Self::Io { path: path.as_ref().into(), source }
    }

    /// An [`Error::Format`] for `path`.
    pub fn format(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Format { path: path.as_ref().into(), cause: cause.to_string() }
    }
}
