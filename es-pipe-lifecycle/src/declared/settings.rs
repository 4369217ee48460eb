//! Index settings in their many spellings.

use serde_json::Value;

use super::Object;

/// The settings that name a pipeline which every write passes through.
pub(crate) const PIPELINE_SETTINGS: [&str; 2] = ["default_pipeline", "final_pipeline"];

/// Gives each setting one spelling, without `index.`. An outer key outranks one inside `index`.
pub(crate) fn normalize(mut settings: Object) -> Object {
    let inner = match settings.get_mut("index") {
        Some(Value::Object(inner)) => Some(std::mem::take(inner)),
        _ => None,
    };
    if inner.is_some() {
        settings.retain(|key, _| key != "index");
    }
    let unprefixed =
        |(key, value): (String, Value)| (key.strip_prefix("index.").unwrap_or(&key).into(), value);
    inner.into_iter().flatten().chain(settings).map(unprefixed).collect()
}

/// The pipelines that normalized settings send each write through.
pub(crate) fn pipelines(settings: &Object) -> impl Iterator<Item = &str> {
    let named = PIPELINE_SETTINGS.iter().filter_map(|key| settings.get(*key)?.as_str());
    named.filter(|name| *name != "_none")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(settings: Value) -> Value {
        normalize(settings.as_object().unwrap().clone()).into()
    }

    #[test]
    fn every_spelling_gives_the_same_settings() {
        let plain = json!({ "number_of_shards": 2 });
        let nested = json!({ "index": plain });
        for spelling in [plain.clone(), nested, json!({ "index.number_of_shards": 2 })] {
            assert_eq!(normalized(spelling), plain);
        }
    }

    #[test]
    fn an_outer_key_wins() {
        let both = json!({ "index.codec": "outer", "index": { "codec": "inner", "hidden": true } });
        assert_eq!(normalized(both), json!({ "codec": "outer", "hidden": true }));
    }
}
