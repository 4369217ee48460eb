//! What the user adds to a comparison of answers, and takes out of it.

use es_pipe_client::cluster::expression;

use super::Searches;

// The names under which the user can go without a part of the proof that cannot be run.
pub(super) const DEFINITIONS: &str = "_definitions";
pub(super) const ANALYZERS: &str = "_analysers";
pub(super) const TOTALS: &str = "_totals";

#[derive(Debug, Clone, Default)]
pub struct AnswerOptions {
    /// Patterns for the names of differences that the user knows of.
    pub accepted: Vec<String>,
    pub searches: Option<Searches>,
}

impl AnswerOptions {
    /// `name` is a field's path, a setting, a member of the mappings, an alias, a search's name, or
    /// a part of the proof. A pattern may put the target and a slash before it.
    pub(crate) fn accepts(&self, target: &str, name: &str) -> bool {
        self.accepted.iter().any(|pattern| {
            expression::matches(pattern, name)
                || (pattern.contains('/')
                    && expression::matches(pattern, &format!("{target}/{name}")))
        })
    }
}
