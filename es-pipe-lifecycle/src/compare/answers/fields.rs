//! The fields of some indices, each under its whole path. No I/O.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::definitions::Object;

/// The options of a field that change what a search finds. Servers add others of their own.
const OPTIONS: [&str; 21] = [
    "analyzer",
    "copy_to",
    "dimension",
    "dims",
    "doc_values",
    "dynamic",
    "enabled",
    "fielddata",
    "format",
    "ignore_above",
    "include_in_parent",
    "include_in_root",
    "index",
    "locale",
    "normalizer",
    "null_value",
    "path",
    "relations",
    "scaling_factor",
    "search_analyzer",
    "search_quote_analyzer",
];
const NUMBERS: [&str; 9] = [
    "byte",
    "short",
    "integer",
    "long",
    "half_float",
    "float",
    "double",
    "scaled_float",
    "token_count",
];
/// Types of which servers agree only on whether a document has a value.
const OPAQUE: [&str; 9] = [
    "date_range",
    "dense_vector",
    "double_range",
    "float_range",
    "geo_point",
    "integer_range",
    "ip_range",
    "knn_vector",
    "long_range",
];

/// What can be asked about a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Number,
    Date,
    Term,
    Text,
    Opaque,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Mapped {
    /// Its mapping, without the fields inside it.
    options: Object,
    /// The innermost nested object that holds it.
    pub(super) nested_in: Option<String>,
    /// The field whose value it indexes, if it is a multi-field.
    pub(super) parent: Option<String>,
    /// It is just what a server maps when it has to guess.
    pub(super) is_like_a_guess: bool,
    /// The indices do not agree on it.
    pub(super) is_mixed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Fields(pub(super) BTreeMap<String, Mapped>);

impl Fields {
    /// The first mappings that have a field decide on it.
    pub(super) fn of<'a>(all: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut fields = Self::default();
        for mappings in all {
            fields.add("", mappings, None);
        }
        fields
    }

    fn add(&mut self, above: &str, mapping: &Object, nested_in: Option<&str>) {
        for group in ["properties", "fields"] {
            for (name, field) in mapping.get(group).and_then(Value::as_object).into_iter().flatten()
            {
                let Value::Object(whole) = field else { continue };
                let path = if above.is_empty() { name.clone() } else { format!("{above}.{name}") };
                let options =
                    whole.iter().filter(|(key, _)| *key != "properties" && *key != "fields");
                let new = Mapped {
                    options: options.map(|(key, value)| (key.clone(), value.clone())).collect(),
                    nested_in: nested_in.map(Into::into),
                    parent: (group == "fields").then(|| above.into()),
                    is_like_a_guess: is_like_a_guess(field),
                    is_mixed: false,
                };
                let inner_nested_in =
                    if new.type_name() == "nested" { Some(&*path) } else { nested_in };
                self.add(&path, whole, inner_nested_in);
                let known = self.0.entry(path).or_insert_with(|| new.clone());
                known.is_mixed |= !known.differences_from(&new).is_empty();
            }
        }
    }

    /// The paths in `_source` whose values each field indexes.
    pub(super) fn inputs(&self) -> BTreeMap<&str, Vec<String>> {
        let mut copied = BTreeMap::<_, Vec<String>>::new();
        for (path, field) in &self.0 {
            let named = field.options.get("copy_to").and_then(Value::as_array);
            for destination in named.into_iter().flatten().filter_map(Value::as_str) {
                copied.entry(destination).or_default().push(path.clone());
            }
        }
        let mut inputs = BTreeMap::new();
        for (path, field) in &self.0 {
            let own = field.parent.as_ref().unwrap_or(path);
            let others = copied.get(own.as_str()).into_iter().flatten();
            inputs.insert(path.as_str(), [own].into_iter().chain(others).cloned().collect());
        }
        inputs
    }
}

impl Mapped {
    pub(super) fn type_name(&self) -> &str {
        self.text("type").unwrap_or("object")
    }

    pub(super) fn text(&self, option: &str) -> Option<&str> {
        self.options.get(option)?.as_str()
    }

    fn is_off(&self, option: &str) -> bool {
        self.options.get(option).is_some_and(|value| value == false)
    }

    /// `None` if there is nothing to ask that every server answers alike.
    pub(super) fn kind(&self) -> Option<Kind> {
        let kind = match self.type_name() {
            "text" | "match_only_text" => return (!self.is_off("index")).then_some(Kind::Text),
            "date" | "date_nanos" => Kind::Date,
            "keyword" | "boolean" | "ip" => Kind::Term,
            name if NUMBERS.contains(&name) => Kind::Number,
            name if OPAQUE.contains(&name) => Kind::Opaque,
            _ => return None,
        };
        (!self.is_off("doc_values") && !self.options.contains_key("script")).then_some(kind)
    }

    /// Without norms, not every server can tell which documents have a text.
    pub(super) fn shows_presence(&self) -> bool {
        self.type_name() != "match_only_text"
            && (self.type_name() != "text" || !self.is_off("norms"))
    }

    /// The name of each option in which `other` differs. A different type is the only one then.
    pub(super) fn differences_from(&self, other: &Self) -> Vec<&'static str> {
        if self.type_name() != other.type_name() {
            return vec!["type"];
        }
        // Versions differ in whether a vector is indexed by default.
        let is_compared =
            |option: &&str| *option != "index" || !self.type_name().ends_with("_vector");
        let differs = |option: &&str| self.option(option) != other.option(option);
        OPTIONS.into_iter().filter(is_compared).filter(differs).collect()
    }

    /// An option's value in a form that does not depend on how a server spells it.
    pub(super) fn option(&self, name: &str) -> Value {
        let analyzer = self.options.get("analyzer").map(normal).filter(|it| it != "default");
        let value = self.options.get(name).map(normal);
        match name {
            "type" => self.type_name().into(),
            "analyzer" => analyzer.into(),
            "search_analyzer" => value.filter(|it| it != "default").or(analyzer).into(),
            "search_quote_analyzer" => {
                value.filter(|it| it != "default").unwrap_or_else(|| self.option("search_analyzer"))
            }
            "index" | "doc_values" | "enabled" => value.unwrap_or("true".into()),
            "fielddata" | "include_in_parent" | "include_in_root" => {
                value.unwrap_or("false".into())
            }
            _ => value.into(),
        }
    }
}

/// Servers spell `1` as `"1"` or `1.0`, and a list of one as its element.
pub(super) fn normal(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.len() == 1 => normal(&items[0]),
        Value::Array(items) => items.iter().map(normal).collect(),
        Value::Object(members) => {
            Value::Object(members.iter().map(|(key, value)| (key.clone(), normal(value))).collect())
        }
        Value::Bool(is_on) => is_on.to_string().into(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        other => other.clone(),
    }
}

fn is_like_a_guess(field: &Value) -> bool {
    let keyword = json!({ "keyword": { "type": "keyword", "ignore_above": 256 } });
    let is_alone = field.as_object().is_some_and(|options| options.len() == 1);
    let is_plain =
        matches!(field["type"].as_str(), None | Some("long" | "float" | "date" | "boolean"));
    (is_alone && is_plain) || *field == json!({ "type": "text", "fields": keyword })
}
