//! The line that says what a run did.

use std::fmt;

use es_pipe_core::Report;

use crate::units::{counted, grouped};

/// Where the documents go.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum Target {
    #[default]
    Unnamed,
    Stdout,
    Index(String),
    Other(String),
}

pub(super) struct Summary<'a> {
    pub(super) report: &'a Report,
    pub(super) target: &'a Target,
    pub(super) dry_run: bool,
    pub(super) is_done: bool,
    /// Set if the input may hold more than was read, so that no total can be given.
    pub(super) shortfall: Option<&'static str>,
}

impl Summary<'_> {
    /// Scripts written for espipe parse this, so its wording is fixed.
    pub(super) fn headline(&self) -> String {
        let report = self.report;
        let counts = self.report.counts();
        if let Some(before) =
            report.finished_before().filter(|_| self.is_done && report.read() == 0)
        {
            let written = counted(before.written(), "doc");
            return format!("Nothing new: the job has piped {written}, and is up to date");
        }
        let all = grouped(counts.read() + counts.emitted());
        let from = report.files().map(|files| format!(" from {}", counted(files, "file")));
        let from = from.unwrap_or_default();
        let time = format!("in {:.3} seconds", report.elapsed().as_secs_f64());
        if self.dry_run {
            return format!("Checked {all} docs{from} {time}, and sent nothing");
        }
        let to = match self.target {
            Target::Unnamed => String::new(),
            Target::Stdout => " to stdout".into(),
            Target::Index(name) | Target::Other(name) => format!(" to {name}"),
        };
        match self.shortfall {
            Some(why) => {
                format!("Piped {}{from}{to} {time}, {why}", counted(counts.written(), "doc"))
            }
            None => format!("Piped {} of {all} docs{from}{to} {time}", grouped(counts.written())),
        }
    }

    fn details(&self) -> Vec<String> {
        let counts = self.report.counts();
        let tells_new = matches!(self.target, Target::Index(_)) || counts.overwritten() > 0;
        let not_new = counts.overwritten() + counts.in_doubt() + counts.deleted();
        let new = counts.written().saturating_sub(not_new);
        let earlier = self.report.resumed_from().map_or(0, |counts| counts.written());
        let parts = [
            (if tells_new { new } else { 0 }, "new"),
            (counts.overwritten(), "overwritten"),
            (counts.deleted(), "deleted"),
            (counts.in_doubt(), "in doubt"),
            (if self.dry_run { 0 } else { counts.filtered() }, "filtered"),
            (counts.rejected(), "rejected"),
            (counts.unfinished(), "unfinished"),
            (counts.maybe_duplicated(), "maybe stored twice"),
            (earlier, "piped before this run"),
        ];
        let shown = parts.into_iter().filter(|&(count, _)| count > 0);
        let mut details: Vec<_> =
            shown.map(|(count, name)| format!("{} {name}", grouped(count))).collect();
        if counts.rejected_inputs() > 0 {
            details.push(format!("{} skipped", counted(counts.rejected_inputs(), "file")));
        }
        details
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        match self.details().join(", ") {
            details if details.is_empty() => Ok(()),
            details => write!(f, ": {details}"),
        }
    }
}
