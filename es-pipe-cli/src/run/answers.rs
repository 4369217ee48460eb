//! What indices were found to answer the same, in the summary and the report.

use es_pipe::lifecycle::AnswerReport;
use serde_json::{Value, json};

use super::session::Session;

impl Session {
    pub(super) fn show_answers(&self, answers: Option<&AnswerReport>) {
        let is_empty = |answers: &AnswerReport| answers.fields() + answers.overlaps().count() == 0;
        let Some(answers) = answers.filter(|answers| !is_empty(answers)) else { return };
        tracing::info!("Both sides answer the same for {answers}");
        let searches = answers
            .overlaps()
            .map(|(search, overlap)| json!({ "search": search, "overlap": overlap }));
        let members = json!({ "fields": answers.fields(), "searches": Value::from_iter(searches) });
        self.add_to_report("answers", members);
    }
}
