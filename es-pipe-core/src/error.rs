//! The one error type that adapters and the runner share.

use std::time::Duration;
use std::{fmt, io};

use crate::Remedy;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as it decides what happens next.
///
/// The runner sends a request again after [`Throttled`](Self::Throttled),
/// [`Unavailable`](Self::Unavailable) and [`OutcomeUnknown`](Self::OutcomeUnknown), and halves it
/// after [`TooLarge`](Self::TooLarge) and [`BadRecord`](Self::BadRecord). Any other kind from a
/// sink ends the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options make no sense. Nothing was touched.
    Usage,
    /// The input is missing, damaged or incomplete.
    Input,
    /// The output cannot take writes: a full disk, a blocked index, a reply that doesn't add up.
    Output,
    /// The reader of the output went away, as `head` does.
    OutputClosed,
    /// The server refused the credentials, or they lack a privilege.
    Denied,
    /// The server cannot be reached in a way that waiting would mend: an unknown host, a bad
    /// certificate, a redirect.
    Connection,
    /// The server is busy and stored nothing.
    Throttled,
    /// The request never reached the server, so nothing was stored.
    Unavailable,
    /// The request may or may not have been carried out.
    OutcomeUnknown,
    /// The request is too large, and nothing was stored.
    TooLarge,
    /// At least one record is unacceptable, and nothing was stored.
    BadRecord,
    /// A passing fault outlasted the [`RetryPolicy`](crate::RetryPolicy).
    RetriesSpent,
    /// A source's [provisional position](crate::Batch::at_provisional) no longer holds.
    SnapshotLost,
    /// The checkpoint cannot be read or written.
    Checkpoint,
    /// Another process holds the job, or has saved over this one.
    JobTaken,
    /// The job differs from the saved one, or what was already read has changed.
    JobChanged,
    /// The run reached the end, but some records or inputs were rejected.
    Rejected,
    /// The run ended early because it passed its limit on rejected records, or because it has a
    /// checkpoint and nowhere to keep one.
    TooManyRejects,
    /// The run was asked to stop before the end.
    Stopped,
    /// Anything else.
    Other,
}

impl ErrorKind {
    /// Whether the same request may succeed later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Throttled | Self::Unavailable | Self::OutcomeUnknown)
    }

    /// Whether a sink that fails so promises that it stored none of the records.
    #[doc(hidden)]
    pub fn stored_nothing(self) -> bool {
        matches!(self, Self::Throttled | Self::Unavailable | Self::TooLarge | Self::BadRecord)
    }
}

/// An error with a [kind](ErrorKind), a message for people, and its cause.
///
/// `{}` prints the message, and `{:#}` adds each cause after a colon. Messages end up in logs and
/// reports, so they must hold no secret.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
    /// The message is the cause's own, so the chain skips that link.
    transparent: bool,
    retry_after: Option<Duration>,
    remedies: Vec<Remedy>,
    /// A stock transform's error that is not the record's fault.
    ends_the_run: bool,
}

impl Error {
    /// An error that says `message`: the thing, the cause and what to do next.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        let cause = None;
        let retry_after = None;
        let remedies = Vec::new();
        let transparent = false;
        let ends_the_run = false;
        Self(Box::new(Inner {
            kind,
            message,
            cause,
            transparent,
            retry_after,
            remedies,
            ends_the_run,
        }))
    }

    /// Shorthand for an [`ErrorKind::Usage`] error.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Wraps any error or string as [`ErrorKind::Other`]: `.map_err(Error::other)?`.
    pub fn other(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let mut error = Self::new(ErrorKind::Other, cause.to_string());
        error.0.cause = Some(cause);
        error.0.transparent = true;
        error
    }

    /// Records what caused this error.
    #[must_use]
    pub fn with_source(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self.0.transparent = false;
        self
    }

    /// Changes the kind, and keeps the rest.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Asks for at least this long a wait before the next attempt.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Offers a change of options that would mend it. Several are alternatives.
    #[must_use]
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedies.push(remedy);
        self
    }

    /// An error of the same kind that says `message`, with this one as its cause.
    #[must_use]
    pub fn context(self, message: impl Into<String>) -> Self {
        let mut outer = Self::new(self.kind(), message);
        outer.0.retry_after = self.0.retry_after;
        outer.with_source(self)
    }

    pub(crate) fn with_suffix(mut self, suffix: &str) -> Self {
        self.0.message += suffix;
        self
    }

    pub(crate) fn ending_the_run(mut self) -> Self {
        self.0.ends_the_run = true;
        self.with_kind(ErrorKind::Other)
    }

    pub(crate) fn ends_the_run(&self) -> bool {
        self.0.ends_the_run
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The changes of options that would mend it or its causes. The message does not name them.
    pub fn remedies(&self) -> Vec<Remedy> {
        let chain =
            std::iter::successors(Some(self), |error| error.0.cause.as_ref()?.downcast_ref());
        chain.flat_map(|error| error.0.remedies.clone()).collect()
    }

    /// The wait that the server asked for, if any.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if f.alternate() {
            let first = std::error::Error::source(self);
            for cause in std::iter::successors(first, |cause| cause.source()) {
                write!(f, ": {cause}")?;
            }
        }
        Ok(())
    }
}

/// Readable, because this is what `fn main() -> Result<()>` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#}")?;
        for (nth, remedy) in self.remedies().iter().enumerate() {
            write!(f, "{} {remedy}", if nth == 0 { ";" } else { ", or" })?;
        }
        write!(f, " ({:?})", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let cause = self.0.cause.as_deref()?;
        if self.0.transparent { cause.source() } else { Some(cause) }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::other(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::other(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::other(error)
    }
}
