//! What a version conflict means for its record.

/// What becomes of a record that meets a version conflict, as when
/// [`Action::Create`](es_pipe_core::Action::Create) finds its id taken.
///
/// A [replay](es_pipe_core::Record::is_replayed) may be meeting its own earlier copy. It is written
/// if its id is [derived](es_pipe_core::Record::has_derived_id). Otherwise the stored document is
/// read: one that is newer than the run and has the record's text makes it
/// [in doubt](es_pipe_core::Outcome::InDoubt), and any other is a conflict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnConflict {
    /// It is rejected.
    #[default]
    Reject,
    /// It counts as filtered.
    Skip,
}

/// [Attached](es_pipe_core::Record::attach) to a record, this makes it a conflict unless the stored
/// document is from just this write. Only so does a data stream's backing index overwrite.
///
/// It is public for the mirror, and no part of the API.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct IfUnchanged {
    pub seq_no: u64,
    pub primary_term: u64,
}
