//! A sink's answer for one record.

/// What became of one record in one attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Stored. Counted as written, and as deleted too if that is the record's
    /// [action](crate::Record::action).
    Stored,
    /// Stored over an earlier document with its id. Counted as written and overwritten.
    Overwritten,
    /// Stored, and perhaps not for the first time. Counted as written and maybe duplicated.
    MaybeDuplicated,
    /// A document with its id is there, which may or may not be this record from an earlier
    /// attempt. Counted as written and in doubt.
    InDoubt,
    /// Left out on purpose. Counted as filtered.
    Skipped,
    /// Not stored, for a reason that may pass. The runner backs off and sends it again, followed by
    /// any later record of the request that must stay behind it.
    Retry(String),
    /// Will never be stored. It goes to the rejects with this reason.
    Rejected(String),
    /// May or may not be stored. As for [`Retry`](Self::Retry), and it is sent again as a
    /// [replay](crate::Record::is_replayed).
    Unconfirmed(String),
}

impl Outcome {
    /// [`Outcome::Retry`] with this reason.
    pub fn retry(reason: impl Into<String>) -> Self {
        Self::Retry(reason.into())
    }

    /// [`Outcome::Rejected`] with this reason.
    pub fn rejected(reason: impl Into<String>) -> Self {
        Self::Rejected(reason.into())
    }

    /// Whether the record needs no further attempt.
    pub(crate) fn is_final(&self) -> bool {
        !matches!(self, Self::Retry(_) | Self::Unconfirmed(_))
    }
}
