//! From a document to its labels, time, line and metadata.

use std::borrow::Cow;
use std::sync::Arc;

use es_pipe_core::{Record, Time};

use super::Labels;

/// Decides which stream each document belongs to. Only [`labels`](Self::labels) is required, and a
/// closure with its signature is an extractor.
///
/// [`Record::get`] reads a field where it stands, so nothing is parsed into a tree. The methods run
/// on a blocking thread, and must give the same answers in every run of a job.
///
/// ```
/// use es_pipe_core::Record;
/// use es_pipe_sinks::{LabelExtractor, Labels};
///
/// struct ByLevel;
///
/// impl LabelExtractor for ByLevel {
///     fn labels(&self, document: &Record) -> Option<Labels> {
///         let level = document.text("log.level")?.to_lowercase();
///         (level != "debug").then(|| Labels::new().with("level", level))
///     }
/// }
///
/// let document = Record::parse(r#"{"log":{"level":"WARN"}}"#)?;
/// assert_eq!(ByLevel.labels(&document).unwrap().get("level"), Some("warn"));
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
pub trait LabelExtractor: Send + Sync {
    /// The document's labels, or `None` to skip it. Each distinct set is a stream, so use only
    /// fields with few values.
    fn labels(&self, document: &Record) -> Option<Labels>;

    /// The entry's time, where `usual` is that of the
    /// [time field](super::LokiSinkBuilder::time_field). `None` rejects the document.
    ///
    /// Documents must arrive in the order of this time, give or take Loki's window.
    fn timestamp(&self, document: &Record, usual: Option<Time>) -> Option<Time> {
        let _ = document;
        usual
    }

    /// The log line, or `None` for the whole document as it is stored.
    fn line<'a>(&self, document: &'a Record) -> Option<Cow<'a, str>> {
        let _ = document;
        None
    }

    /// Structured metadata, for fields with too many values to be labels.
    fn metadata(&self, document: &Record) -> Labels {
        let _ = document;
        Labels::new()
    }

    /// Text that says what the extractor does. A job resumes only if it is unchanged.
    fn identity(&self) -> String {
        String::new()
    }
}

impl<F: Fn(&Record) -> Option<Labels> + Send + Sync> LabelExtractor for F {
    fn labels(&self, document: &Record) -> Option<Labels> {
        self(document)
    }
}

impl LabelExtractor for Arc<dyn LabelExtractor> {
    fn labels(&self, document: &Record) -> Option<Labels> {
        (**self).labels(document)
    }

    fn timestamp(&self, document: &Record, usual: Option<Time>) -> Option<Time> {
        (**self).timestamp(document, usual)
    }

    fn line<'a>(&self, document: &'a Record) -> Option<Cow<'a, str>> {
        (**self).line(document)
    }

    fn metadata(&self, document: &Record) -> Labels {
        (**self).metadata(document)
    }

    fn identity(&self) -> String {
        (**self).identity()
    }
}

/// An extractor that copies fields, alone or on top of another extractor. A missing field leaves its
/// label out, or leaves the whole document as the line.
///
/// ```
/// # use es_pipe_sinks::FieldLabels;
/// let extractor = FieldLabels::new()
///     .static_label("job", "logs")
///     .label("level", "log.level")
///     .metadata("trace_id", "trace.id")
///     .line_field("message");
/// ```
#[derive(Default)]
#[must_use]
pub struct FieldLabels {
    base: Option<Box<dyn LabelExtractor>>,
    statics: Vec<(String, String)>,
    labels: Vec<(String, String)>,
    metadata: Vec<(String, String)>,
    line_field: Option<String>,
}

impl FieldLabels {
    /// An extractor that gives no labels yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// An extractor that starts from what `base` gives.
    pub fn over(base: impl LabelExtractor + 'static) -> Self {
        Self { base: Some(Box::new(base)), ..Self::default() }
    }

    /// Gives every document this label, unless a field gives it another value.
    pub fn static_label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.statics.push((name.into(), value.into()));
        self
    }

    /// Takes a label from the field at this dotted path. The name `*` takes one from each member of
    /// the object there.
    pub fn label(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.labels.push((name.into(), path.into()));
        self
    }

    /// Takes structured metadata from the field at this dotted path, as for a [`label`](Self::label).
    pub fn metadata(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.metadata.push((name.into(), path.into()));
        self
    }

    /// Takes the line from the field at this dotted path.
    pub fn line_field(mut self, path: impl Into<String>) -> Self {
        self.line_field = Some(path.into());
        self
    }
}

/// Adds a label for each name and path in `fields`.
fn with_fields(mut labels: Labels, fields: &[(String, String)], document: &Record) -> Labels {
    for (name, path) in fields {
        if name == "*"
            && let Some(object) = document.get(path).filter(|field| field.is_object())
        {
            for (name, value) in object.members() {
                labels = labels.with_field(name.into_owned(), Some(value));
            }
        } else if path.starts_with('_')
            && let Ok(field) = path.parse()
        {
            labels.set(name.clone(), document.metadata_value(field).unwrap_or_default().to_owned());
        } else {
            labels = labels.with_field(name.clone(), document.get(path));
        }
    }
    labels
}

impl LabelExtractor for FieldLabels {
    fn labels(&self, document: &Record) -> Option<Labels> {
        let mut labels =
            self.base.as_ref().map_or(Some(Labels::new()), |base| base.labels(document))?;
        self.statics.iter().for_each(|(name, value)| labels.set(name.clone(), value.clone()));
        Some(with_fields(labels, &self.labels, document))
    }

    fn timestamp(&self, document: &Record, usual: Option<Time>) -> Option<Time> {
        self.base.as_ref().map_or(usual, |base| base.timestamp(document, usual))
    }

    fn line<'a>(&self, document: &'a Record) -> Option<Cow<'a, str>> {
        let from_field = self.line_field.as_ref().and_then(|path| document.text(path));
        from_field.or_else(|| self.base.as_ref()?.line(document))
    }

    fn metadata(&self, document: &Record) -> Labels {
        let base = self.base.as_ref().map(|base| base.metadata(document));
        with_fields(base.unwrap_or_default(), &self.metadata, document)
    }

    fn identity(&self) -> String {
        let base = self.base.as_ref().map(|base| base.identity());
        serde_json::json!([base, self.statics, self.labels, self.metadata, self.line_field])
            .to_string()
    }
}

impl std::fmt::Debug for FieldLabels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FieldLabels({})", self.identity())
    }
}
