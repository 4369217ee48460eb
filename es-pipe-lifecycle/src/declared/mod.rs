//! Settings, mappings, pipelines, policies and transforms, as the user wrote them.

pub(crate) mod mappings;
pub(crate) mod pipeline;
pub(crate) mod policy;
pub(crate) mod settings;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use es_pipe_core::plumbing::values_keep_order;
use es_pipe_core::{Error, ErrorKind, Record, Result};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::names::check_name;
use policy::Policy;
pub(crate) use variables::Variables;

pub(crate) type Object = Map<String, Value>;

/// A JSON definition for a [`Load`](crate::Load): a file, or a value in memory.
///
/// Either way, each `${NAME}` in it is replaced before use, and one with no value fails the load.
#[derive(Debug, Clone)]
pub struct Definition(Origin);

#[derive(Debug, Clone)]
enum Origin {
    File(PathBuf),
    Value(Value),
}

impl Definition {
    /// The definition in this file, which is read when the load starts.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Origin::File(path.into()))
    }
}

impl From<Value> for Definition {
    fn from(value: Value) -> Self {
        Self(Origin::Value(value))
    }
}

/// The five definitions of a load, not yet read.
#[derive(Debug, Clone, Default)]
pub(crate) struct Definitions {
    pub(crate) settings: Option<Definition>,
    pub(crate) mappings: Option<Definition>,
    pub(crate) pipelines: Option<Definition>,
    pub(crate) policies: Option<Definition>,
    pub(crate) transforms: Option<Definition>,
}

/// What the definitions declare.
#[derive(Debug, Default)]
pub(crate) struct Declared {
    pub(crate) settings: Option<Object>,
    pub(crate) mappings: Option<Object>,
    pub(crate) pipelines: Object,
    /// `None` also if their order was lost before they came here.
    pub(crate) first_pipeline: Option<String>,
    pub(crate) policies: Vec<Policy>,
    /// The bodies of the transforms whose `source_index` is the load's index.
    pub(crate) transforms: Object,
}

impl Definitions {
    pub(crate) fn read(&self, index: &str, variables: &Variables) -> Result<Declared> {
        let open = |what, definition: &Option<Definition>| {
            let open = |definition| Parsed::open(what, definition, index, variables);
            definition.as_ref().map(open).transpose()
        };
        let settings = open("settings", &self.settings)?;
        let mappings = open("mappings", &self.mappings)?;
        let pipelines = open("pipelines", &self.pipelines)?;
        let policies = open("policies", &self.policies)?;
        let transforms = open("transforms", &self.transforms)?;
        let settings = settings.map(|parsed| parsed.inner("settings")).transpose()?;
        Ok(Declared {
            settings: settings.map(settings::normalize),
            mappings: mappings.map(|parsed| parsed.inner("mappings")).transpose()?,
            first_pipeline: pipelines.as_ref().and_then(Parsed::first_key),
            pipelines: pipelines.map(Parsed::pipelines).transpose()?.unwrap_or_default(),
            policies: policies.map(Parsed::policies).transpose()?.unwrap_or_default(),
            transforms: transforms
                .map(|all| all.transforms(index))
                .transpose()?
                .unwrap_or_default(),
        })
    }
}

/// Reads a file as text. A byte-order mark decides the encoding, and is dropped.
pub(crate) fn read_text(path: &Path, label: &str) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|cause| {
        Error::new(ErrorKind::Input, format!("cannot read {label}")).with_source(cause)
    })?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::new(ErrorKind::Input, format!("{label} is not UTF-8; save it as UTF-8"))),
    }
}

/// One definition, expanded and known to be a JSON object.
struct Parsed {
    label: String,
    text: String,
    /// The text has its keys as the user wrote them.
    is_in_order: bool,
    object: Object,
}

impl Parsed {
    fn open(
        what: &str,
        definition: &Definition,
        index: &str,
        variables: &Variables,
    ) -> Result<Self> {
        let (text, label) = match &definition.0 {
            Origin::Value(value) => (value.to_string(), format!("the {what} definition")),
            Origin::File(path) => {
                let label = format!("the {what} file {}", path.display());
                (read_text(path, &label)?, label)
            }
        };
        let invalid = |fault: String| Error::new(ErrorKind::Input, format!("{label} {fault}"));
        let (text, unset) = variables.expand(&text, index);
        if let Some(first) = unset.first() {
            let names = Vec::from_iter(unset.iter().map(|name| format!("${{{name}}}"))).join(", ");
            return Err(invalid(format!(
                "has {names}, for which no variable gives a value; set it, or write $${{{first}}} \
                 to keep the text"
            )));
        }
        let object = match serde_json::from_str(&text) {
            Ok(Value::Object(object)) => object,
            Ok(_) => return Err(invalid("must hold one JSON object".into())),
            Err(cause) => return Err(invalid(format!("is not valid JSON: {cause}"))),
        };
        let is_in_order = matches!(definition.0, Origin::File(_)) || values_keep_order();
        Ok(Self { label, text, is_in_order, object })
    }

    fn first_key(&self) -> Option<String> {
        let whole = Record::from_document(self.text.clone()).ok()?;
        let (first, _) = whole.root().members().next()?;
        (self.is_in_order || self.object.len() == 1).then(|| first.into_owned())
    }

    fn invalid(&self, fault: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Input, format!("{}: {fault}", self.label))
    }

    /// The member of this name, or else the whole.
    fn inner(mut self, member: &str) -> Result<Object> {
        match self.object.remove(member) {
            Some(Value::Object(inner)) => Ok(inner),
            Some(_) => Err(self.invalid(format!("{member:?} must be an object"))),
            None => Ok(self.object),
        }
    }

    fn check_keys(&self, what: &str, example: &str) -> Result<()> {
        for (name, body) in &self.object {
            check_name(what, name).map_err(|error| error.context(&self.label))?;
            if !body.is_object() {
                return Err(self.invalid(format!(
                    "{name:?} is no {what}; put each under its name, as in {example}"
                )));
            }
        }
        Ok(())
    }

    fn pipelines(self) -> Result<Object> {
        self.check_keys("pipeline", r#"{"name":{"processors":[…]}}"#)?;
        Ok(self.object)
    }

    fn policies(self) -> Result<Vec<Policy>> {
        self.check_keys("policy", r#"{"name":{"match":{…}}}"#)?;
        // The name depends on each number's exact value, so it is worked out from the text.
        let texts: BTreeMap<String, &RawValue> = serde_json::from_str(&self.text)?;
        let policy = |(key, body): (&String, &Value)| {
            Policy::new(key, body.clone(), texts[key]).map_err(|fault| self.invalid(fault))
        };
        self.object.iter().map(policy).collect()
    }

    fn transforms(self, index: &str) -> Result<Object> {
        self.check_keys("transform", r#"{"name":{"source_index":…,"body":{…}}}"#)?;
        let mut selected = Object::new();
        for (id, entry) in &self.object {
            let source = entry["source_index"].as_str().unwrap_or_default().trim();
            if source.is_empty() || !entry["body"].is_object() {
                return Err(self.invalid(format!(
                    "transform {id:?} needs a string \"source_index\" and an object \"body\""
                )));
            }
            if source == index {
                selected.insert(id.clone(), entry["body"].clone());
            }
        }
        Ok(selected)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(edit: impl FnOnce(&mut Definitions)) -> Result<Declared> {
        let mut definitions = Definitions::default();
        edit(&mut definitions);
        definitions.read("users", &Variables::default())
    }

    #[test]
    fn one_file_can_hold_both_settings_and_mappings() {
        let both = json!({ "settings": { "codec": "default" }, "mappings": { "dynamic": false } });
        let declared = read(|all| {
            (all.settings, all.mappings) = (Some(both.clone().into()), Some(both.into()));
        });
        let declared = declared.unwrap();
        assert_eq!(json!(declared.settings), json!({ "codec": "default" }));
        assert_eq!(json!(declared.mappings), json!({ "dynamic": false }));
    }

    #[test]
    fn only_transforms_of_this_index_are_selected_but_all_are_checked() {
        let mut all = json!({
            "mine": { "source_index": " ${INDEX} ", "body": { "n": 1 } },
            "theirs": { "source_index": "orders", "body": {} },
        });
        let declared = read(|read| read.transforms = Some(all.clone().into())).unwrap();
        assert_eq!(json!(declared.transforms), json!({ "mine": { "n": 1 } }));

        all["theirs"]["body"].take();
        let error = read(|read| read.transforms = Some(all.into())).unwrap_err();
        assert!(error.to_string().contains(r#"transform "theirs" needs"#), "{error}");
    }

    #[test]
    fn a_pipeline_without_its_name_is_explained() {
        let error =
            read(|all| all.pipelines = Some(json!({ "processors": [] }).into())).unwrap_err();
        assert!(error.to_string().contains("put each under its name"), "{error}");
    }

    #[test]
    fn a_file_may_have_a_byte_order_mark_or_be_utf_16() {
        let text = "\u{feff}{\"b\":{},\r\n\"é\":{},\"a\":{}}";
        let utf_16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), utf_16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            let declared = read(|all| all.pipelines = Some(Definition::file(file.path()))).unwrap();
            assert!(declared.pipelines.contains_key("é"));
            assert_eq!(declared.first_pipeline.as_deref(), Some("b"));
        }
    }

    #[test]
    fn an_unset_variable_is_refused() {
        let error = read(|all| all.settings = Some(json!({ "a": "${NOPE}" }).into())).unwrap_err();
        assert!(error.to_string().contains("has ${NOPE}"), "{error}");
    }
}
