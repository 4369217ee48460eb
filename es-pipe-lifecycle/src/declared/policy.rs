//! Enrich policies, which cannot be changed and so are named by their content.
//!
//! The names must equal es-bulk-loader's, which hashes what Go's JSON encoder writes.

use std::collections::BTreeMap;

use es_pipe_client::cluster::expression;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

#[derive(Debug)]
pub(crate) struct Policy {
    /// The name in the definition.
    pub(crate) key: String,
    /// The name in the cluster: the key and a hash.
    pub(crate) name: String,
    pub(crate) body: Value,
}

impl Policy {
    pub(crate) fn new(key: &str, body: Value, text: &RawValue) -> Result<Self, String> {
        let complete = |config: &Value| {
            let required = ["indices", "match_field", "enrich_fields"];
            required.iter().all(|member| strings(&config[member]).next().is_some())
        };
        if !config(&body).is_some_and(|(_, config)| complete(config)) {
            return Err(format!(
                "policy {key:?} needs one type, such as \"match\", that holds \"indices\", \
                 \"match_field\" and \"enrich_fields\""
            ));
        }
        let hash = hash(text).map_err(|cause| format!("policy {key:?}: {cause}"))?;
        Ok(Self { key: key.to_owned(), name: format!("{key}-{hash}"), body })
    }

    /// Whether `index` is among the policy's sources.
    pub(crate) fn reads(&self, index: &str) -> bool {
        let sources = config(&self.body).into_iter().flat_map(|(_, all)| strings(&all["indices"]));
        sources.flat_map(|list| list.split(',')).any(|pattern| expression::matches(pattern, index))
    }
}

/// A policy's type and what is under it.
fn config(body: &Value) -> Option<(&String, &Value)> {
    body.as_object().filter(|types| types.len() == 1)?.iter().next()
}

/// The hash in `name`, if it is spelled like a version of `key`.
pub(crate) fn version_suffix<'a>(name: &'a str, key: &str) -> Option<&'a str> {
    let suffix = name.strip_prefix(key)?.strip_prefix('-')?;
    let hex = suffix.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (hex && suffix.len() == 6).then_some(suffix)
}

/// Whether the cluster's policy is a version of `key`, and not just named like one, as `who-facade`
/// is. It is if the body that it was made from has the hash in its name.
pub(crate) fn is_version(name: &str, stored: &Value, key: &str) -> bool {
    version_suffix(name, key).is_some_and(|suffix| {
        originals(stored, key).iter().any(|body| {
            let text = serde_json::value::to_raw_value(body);
            text.and_then(|text| hash(&text)).is_ok_and(|hash| hash == suffix)
        })
    })
}

/// The bodies that the server would have stored as this one. It sets the name, and makes a list of
/// a lone string.
fn originals(stored: &Value, key: &str) -> Vec<Value> {
    let Some((kind, Value::Object(config))) = config(stored) else { return Vec::new() };
    let mut plain = config.clone();
    plain.retain(|member, _| member != "name" && member != "elasticsearch_version");
    let lone = |member| match config.get(member).and_then(Value::as_array).map(Vec::as_slice) {
        Some([only]) => Some((member, only.clone())),
        _ => None,
    };
    let mut configs = vec![plain];
    let choices = [lone("indices"), lone("enrich_fields"), Some(("name", key.into()))];
    for (member, value) in choices.into_iter().flatten() {
        for mut config in configs.clone() {
            config.insert(member.to_owned(), value.clone());
            configs.push(config);
        }
    }
    configs.into_iter().map(|config| json!({ kind: config })).collect()
}

fn hash(text: &RawValue) -> serde_json::Result<String> {
    let digest = Sha256::digest(go_json(text)?);
    Ok(format!("{:02x}{:02x}{:02x}", digest[0], digest[1], digest[2]))
}

fn go_json(value: &RawValue) -> serde_json::Result<String> {
    let text = value.get();
    Ok(match text.as_bytes().first() {
        Some(b'{') => {
            let sorted: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let member = |(key, value): (&String, &&RawValue)| {
                Ok(format!("{}:{}", go_string(key), go_json(value)?))
            };
            let members = sorted.iter().map(member).collect::<serde_json::Result<Vec<_>>>()?;
            format!("{{{}}}", members.join(","))
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            let items = items.into_iter().map(go_json).collect::<serde_json::Result<Vec<_>>>()?;
            format!("[{}]", items.join(","))
        }
        Some(b'"') => go_string(&serde_json::from_str::<String>(text)?),
        _ => text.parse().map_or_else(|_| text.to_owned(), go_number),
    })
}

fn go_string(text: &str) -> String {
    let escape = |text: String, c| text.replace(c, &format!("\\u{:04x}", c as u32));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json!(text).to_string(), escape)
}

fn go_number(number: f64) -> String {
    match number.abs() {
        1e21.. => format!("{number:e}").replace('e', "e+"),
        size if size > 0.0 && size < 1e-6 => format!("{number:e}"),
        _ => number.to_string(),
    }
}

/// A string, or each string of an array.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const WHO: &str =
        r#"{"match":{"indices":"users","match_field":"id","enrich_fields":["name"]}}"#;

    fn raw(text: &str) -> &RawValue {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn names_equal_those_of_es_bulk_loader() {
        let who = Policy::new("who", serde_json::from_str(WHO).unwrap(), raw(WHO)).unwrap();
        assert_eq!(who.name, "who-c0b268");
        assert_eq!(hash(raw(r#"{"b":"<é&","a":[1.0,1e2,1e-7,1e21]}"#)).unwrap(), "9f87b3");
    }

    #[test]
    fn text_is_rewritten_as_go_does() {
        let text = r#"{ "z": 1, "Z": [-0, 1e-6, 1e20, -1.5E+22, 9007199254740993, null, true],
            "z": "\/\b\f\u001f\u007f\u2028>" }"#;
        let numbers = "-0,0.000001,100000000000000000000,-1.5e+22,9007199254740992";
        let expected =
            format!("{{\"Z\":[{numbers},null,true],\"z\":\"/\\b\\f\\u001f\x7f\\u2028\\u003e\"}}");
        assert_eq!(go_json(raw(text)).unwrap(), expected);
    }

    #[test]
    fn a_version_is_known_by_its_content() {
        let stored = json!({ "match": {
            "name": "who-c0b268", "indices": ["users"], "match_field": "id", "enrich_fields": ["name"],
        } });
        assert!(is_version("who-c0b268", &stored, "who"));
        assert!(!is_version("who-facade", &stored, "who"));
        assert!(!is_version("whom-c0b268", &stored, "who"));
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(200))]

        #[test]
        fn rewriting_keeps_every_value(text in "(?s).*", number in proptest::num::f64::NORMAL) {
            prop_assert_eq!(serde_json::from_str::<String>(&go_string(&text)).unwrap(), text);
            prop_assert_eq!(go_number(number).parse::<f64>().unwrap(), number);
        }
    }
}
