//! Warnings about what a reading leaves out, or cannot resume.

use super::order::Unit;
use super::scope::ReadScope;

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: &[impl AsRef<str>], separator: &str) -> String {
    const NAMED: usize = 5;
    let mut words: Vec<_> = items.iter().take(NAMED).map(|item| item.as_ref().to_owned()).collect();
    words.extend((items.len() > NAMED).then(|| format!("and {} more", items.len() - NAMED)));
    words.join(separator)
}

pub(super) fn about_closed_indices(scope: &ReadScope) {
    let name = scope.options.name();
    let survey = &scope.survey;
    let closed: Vec<_> = survey.settings.keys().filter(|index| !survey.has_index(index)).collect();
    if !closed.is_empty() {
        tracing::warn!("{name} leaves out closed indices: {}", some_of(&closed, ", "));
    }
}

pub(super) fn about_the_sort(scope: &ReadScope) {
    let name = scope.options.name();
    let order = &scope.order;
    match order.position_field() {
        Some(field) if order.first_unit() == Unit::Unmapped => {
            tracing::warn!("{name} has no field {field:?} to sort by; check its spelling");
        }
        None if scope.context.is_checkpointed() => tracing::warn!(
            "without a sort on a time or number field, an interrupted job continues only while the \
             server keeps its snapshot, and otherwise reads the unfinished {} again",
            if order.is_empty() { "index" } else { "input" }
        ),
        _ => {}
    }
}
