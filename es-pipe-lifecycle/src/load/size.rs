//! Whether there is enough data to take the place of what is there. Nothing here does I/O.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

/// Losing more than this share of the documents is worth a warning.
const SHARP: f64 = 0.5;

#[derive(Debug, Default)]
pub(super) struct SizeLimits {
    pub(super) min_docs: u64,
    pub(super) max_shrink: Option<f64>,
    /// The data comes from what it replaces, so by default none of it may go missing.
    pub(super) is_reindex: bool,
    /// The documents that are replaced, once they are counted.
    pub(super) old: u64,
}

impl SizeLimits {
    /// Takes the old count. An index too broken to be counted must still be replaceable, so that
    /// only gives a warning, unless a limit depends on it.
    pub(super) fn replaces(&mut self, counted: Result<u64>) -> Result<Option<String>> {
        match counted {
            Ok(documents) => self.old = documents,
            Err(error) if self.max_shrink.is_some() || self.is_reindex => return Err(error),
            Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
            Err(error) => return Ok(Some(format!("cannot tell if the index shrinks: {error:#}"))),
        }
        Ok(None)
    }

    /// Fails if `documents` are too few, and gives a warning if they are sharply fewer than before.
    pub(super) fn check(&self, documents: u64, rejected: u64) -> Result<Option<String>> {
        let too_few = |message: String, option| {
            Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set(option)))
        };
        let Self { min_docs, old, .. } = *self;
        if documents < min_docs {
            let message = format!(
                "there are {documents} documents, and at least {min_docs} are needed; check the data"
            );
            return too_few(message, "min_docs");
        }
        let lost = old.saturating_sub(documents);
        let share = lost as f64 / old.max(1) as f64;
        let shrinks = format!("the index shrinks from {old} documents to {documents}");
        match self.max_shrink {
            Some(most) if share > most => {
                let percent = (most * 100.0) as f32;
                too_few(
                    format!("{shrinks}, which is by more than {percent}%; check the data"),
                    "max_shrink",
                )
            }
            None if self.is_reindex && lost > rejected => {
                let causes = "a filter, a pipeline that drops documents, or ids that repeat";
                too_few(format!("{shrinks} in being read again; look for {causes}"), "max_shrink")
            }
            None if share > SHARP => Ok(Some(shrinks)),
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shrink_of_exactly_the_limit_passes() {
        for percent in 0..100_u32 {
            let max_shrink = Some(f64::from(percent) / 100.0);
            let limits = SizeLimits { max_shrink, old: 700, ..SizeLimits::default() };
            let left = u64::from(700 - 7 * percent);
            assert_eq!(limits.check(left, 0).unwrap(), None);
            assert!(limits.check(left - 1, 0).is_err(), "{percent}%");
        }
    }
}
