//! What the caller can change so that an error does not come again.

use std::fmt;

/// A change of options that would mend an [`Error`](crate::Error).
///
/// An option goes by the name of the method that sets it, less any `with_`. A program words it in
/// its own terms, as the command does with a flag.
///
/// ```
/// # use es_pipe_core::{Error, Remedy};
/// let error = Error::usage("both ; and , could be the delimiter").with_remedy(Remedy::Set("delimiter"));
/// assert_eq!(error.context("cannot read a.csv").remedies(), [Remedy::Set("delimiter")]);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Drop the saved job, with [`Pipeline::start_over`](crate::Pipeline::start_over).
    StartOver,
    /// Set this option, or give it another value.
    Set(&'static str),
    /// Give this option this value.
    SetTo(&'static str, String),
    /// Leave this option out.
    Unset(&'static str),
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartOver => f.write_str("start the job over"),
            Self::Set(option) => write!(f, "set `{option}`"),
            Self::SetTo(option, value) => write!(f, "set `{option}` to {value}"),
            Self::Unset(option) => write!(f, "leave `{option}` out"),
        }
    }
}
