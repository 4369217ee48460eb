//! The refusals of a cluster that a small change of settings gets past. No I/O.

use serde_json::Value;

use super::dialect::Object;
use super::index::CREATION_DATE;
use super::mappings;
use super::overrides::Overrides;
use super::policies::ORIGINATION_DATE;

pub(crate) const REPLICAS: &str = "index.number_of_replicas";
const EXPANDING_REPLICAS: &str = "index.auto_expand_replicas";

/// Changes `body` so that the refusal in `words` no longer applies, and says how. `pointer` leads to
/// its settings. A setting that the user has given is never changed.
pub(crate) fn give_way(
    body: &mut Value,
    pointer: &str,
    words: &str,
    given: &Overrides,
) -> Option<String> {
    let settings = body.pointer_mut(pointer)?.as_object_mut()?;
    if let Some(zones) = between(words, "a multiple of total awareness attributes [") {
        let setting = if words.contains("auto expand") { EXPANDING_REPLICAS } else { REPLICAS };
        let is_ours = !given.settings.contains_key(setting);
        return fill_zones(settings, setting, zones.parse().ok().filter(|_| is_ours)?);
    }
    let starts = ["unknown setting [", "private index setting [", "Settings ["];
    let setting = starts.iter().find_map(|start| between(words, start))?;
    settings.remove(setting).filter(|_| !given.settings.contains_key(setting))?;
    if setting == "index.mode" {
        mappings::drop_time_series_parameters(body);
    }
    Some(match setting {
        CREATION_DATE | ORIGINATION_DATE => {
            "its age counts from now, since its cluster lets no index be older".into()
        }
        _ => format!("it is without {setting}, which its cluster does not take"),
    })
}

/// What follows `start`, up to the end of the first item of its list.
fn between<'a>(words: &'a str, start: &str) -> Option<&'a str> {
    words.split_once(start)?.1.split([']', ',']).next()
}

/// Raises the number of replicas until each zone has as many copies of a shard as the others.
fn fill_zones(settings: &mut Object, setting: &str, zones: u64) -> Option<String> {
    let old = settings.get(setting).and_then(Value::as_str).unwrap_or("1");
    // A range, such as 0-1, counts by its end.
    let (start, replicas) = old.split_at(old.rfind('-').map_or(0, |at| at + 1));
    let copies = replicas.parse::<u64>().ok()?.checked_add(1)?.checked_next_multiple_of(zones)?;
    let new = Some(format!("{start}{}", copies - 1)).filter(|new| new != old)?;
    let note = format!("{setting} is {new}, so that each of the {zones} zones has a copy");
    settings.insert(setting.into(), new.into());
    Some(note)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replicas_rise_to_fill_the_zones_and_no_further() {
        let copies =
            "expected total copies needs to be a multiple of total awareness attributes [3]";
        let range =
            "expected max cap on auto expand to be a multiple of total awareness attributes [3]";
        for (setting, words, old, new) in [
            (REPLICAS, copies, "0", "2"),
            (REPLICAS, copies, "3", "5"),
            (EXPANDING_REPLICAS, range, "0-1", "0-2"),
        ] {
            let mut body = json!({ setting: old });
            assert!(give_way(&mut body, "", words, &Overrides::default()).is_some());
            assert_eq!(body[setting], new);
            assert_eq!(give_way(&mut body, "", words, &Overrides::default()), None);
        }
    }
}
