//! The rule for replacing documents, which a load, a backup and a mirror share. It does no I/O.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

/// The share that may be lost unless the user allows another.
const DEFAULT_SHARE: f64 = 0.5;
/// With fewer documents than this, a large share is only a few, so the default does not apply.
const DEFAULT_FROM: u64 = 100;

/// Fails if `what`, such as "the index", loses more than the share `max_shrink` of its documents.
/// Without one, it may lose half, or any share of fewer than 100.
pub fn check_shrink(what: &str, before: u64, after: u64, max_shrink: Option<f64>) -> Result<()> {
    let most = match max_shrink {
        Some(share) if (0.0..=1.0).contains(&share) => share,
        Some(_) => return Err(Error::usage("the share that may be lost must be from 0 to 1")),
        None if before < DEFAULT_FROM => return Ok(()),
        None => DEFAULT_SHARE,
    };
    let lost = before.saturating_sub(after);
    if lost as f64 / before.max(1) as f64 <= most {
        return Ok(());
    }
    let percent = (most * 100.0) as f32;
    let message = format!(
        "{what} would shrink from {before} documents to {after}, which is by more than \
         {percent}%; check the data"
    );
    Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("max_shrink")))
}
