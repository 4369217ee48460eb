//! From a document to its labels, time, line and metadata.

use std::borrow::Cow;
use std::sync::Arc;

use es_pipe_core::{Record, Time};

use super::Labels;
use super::labels::legal_name;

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

    /// What the first release made of this extractor, if that differs. Its jobs finish that way.
    #[doc(hidden)]
    fn as_first_released(&self) -> Option<Box<dyn LabelExtractor>> {
        None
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

    fn as_first_released(&self) -> Option<Box<dyn LabelExtractor>> {
        (**self).as_first_released()
    }
}

/// An extractor that copies fields, alone or on top of another extractor. A missing field leaves its
/// label out, or leaves the whole document as the line.
///
/// Where two names are the same once they are made legal, both values are kept: the later one's name
/// gets `_2`, `_3` and so on. The members that `*` takes come last.
///
/// ```
/// # use es_pipe_sinks::FieldLabels;
/// let extractor = FieldLabels::new()
///     .static_label("job", "logs")
///     .label("level", "log.level")
///     .metadata("trace_id", "trace.id")
///     .line_field("message");
/// ```
#[derive(Default, Clone)]
#[must_use]
pub struct FieldLabels {
    base: Option<Arc<dyn LabelExtractor>>,
    /// As in the first release, a later value replaces any other of the same legal name.
    overwrites: bool,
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
        Self { base: Some(Arc::new(base)), ..Self::default() }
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

/// A value, and the name that the user or the document gave it.
struct Pair<'a> {
    name: Cow<'a, str>,
    value: Cow<'a, str>,
    /// It is one of the members that `*` takes.
    is_member: bool,
}

/// What each name and path in `fields` takes from the document.
fn pairs<'a>(fields: &'a [(String, String)], document: &'a Record) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for (name, path) in fields {
        if name == "*"
            && let Some(object) = document.get(path).filter(|field| field.is_object())
        {
            for (name, value) in object.members() {
                pairs.extend(value.text().map(|value| Pair { name, value, is_member: true }));
            }
            continue;
        }
        let value = if path.starts_with('_')
            && let Ok(field) = path.parse()
        {
            Some(document.metadata_value(field).unwrap_or_default().into())
        } else {
            document.text(path)
        };
        pairs.extend(value.map(|value| Pair { name: name.into(), value, is_member: false }));
    }
    pairs
}

fn legal(name: &str) -> Cow<'static, str> {
    legal_name(name.to_owned().into())
}

impl FieldLabels {
    fn add(&self, mut labels: Labels, pairs: Vec<Pair<'_>>) -> Labels {
        if self.overwrites {
            for pair in pairs {
                labels.set(pair.name.into_owned(), pair.value.into_owned());
            }
            return labels;
        }
        let (mut members, named): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|it| it.is_member);
        let mut namesakes = Vec::new();
        for (at, pair) in named.iter().enumerate() {
            // The first to ask for a legal name has it, and the same spelling replaces its value.
            let name = legal(&pair.name);
            match named[..at].iter().find(|earlier| legal(&earlier.name) == name) {
                Some(first) if first.name != pair.name => namesakes.push(pair),
                _ => labels.set(name, pair.value.to_string()),
            }
        }
        // A name that is legal already stays as it is, and the order of members plays no part.
        members.sort_by_cached_key(|it| (legal(&it.name) != it.name, it.name.clone()));
        let (free, taken): (Vec<_>, Vec<_>) =
            members.iter().partition(|it| labels.get(&legal(&it.name)).is_none());
        for pair in namesakes.into_iter().chain(free).chain(taken) {
            labels.set_beside(&pair.name, &pair.value);
        }
        labels
    }
}

impl LabelExtractor for FieldLabels {
    fn labels(&self, document: &Record) -> Option<Labels> {
        let base = self.base.as_ref().map_or(Some(Labels::new()), |base| base.labels(document))?;
        let statics = self.statics.iter().map(|(name, value)| Pair {
            name: name.into(),
            value: value.into(),
            is_member: false,
        });
        Some(self.add(base, statics.chain(pairs(&self.labels, document)).collect()))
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
        self.add(base.unwrap_or_default(), pairs(&self.metadata, document))
    }

    fn identity(&self) -> String {
        let base = self.base.as_ref().map(|base| base.identity());
        serde_json::json!([base, self.statics, self.labels, self.metadata, self.line_field])
            .to_string()
    }

    fn as_first_released(&self) -> Option<Box<dyn LabelExtractor>> {
        let changed_base = self.base.as_ref().and_then(|base| base.as_first_released());
        let names = || self.statics.iter().chain(&self.labels).map(|(name, _)| name);
        let clashes = |a: &String| names().any(|b| a != b && legal(a) == legal(b));
        let differs = changed_base.is_some()
            || names().any(|name| name == "*" || clashes(name))
            || !self.metadata.is_empty();
        let base = changed_base.map(Arc::from).or_else(|| self.base.clone());
        differs.then(|| Box::new(Self { base, overwrites: true, ..self.clone() }) as _)
    }
}

impl std::fmt::Debug for FieldLabels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FieldLabels({})", self.identity())
    }
}
