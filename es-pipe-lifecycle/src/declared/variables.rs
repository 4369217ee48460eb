//! `${NAME}` in a definition.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

/// The values that a definition may name. The caller's own outrank `INDEX`, and that outranks the
/// environment.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    pub(crate) own: BTreeMap<String, String>,
    pub(crate) environment: BTreeMap<String, String>,
}

impl Variables {
    /// Replaces each known `${NAME}` in JSON text, once, and also returns the unknown names.
    ///
    /// Inside a string the value is escaped. Outside, it goes in as it is, so that it can be a
    /// number or a list. `$${NAME}` is the text `${NAME}`, as a `gsub` processor may need it.
    pub(crate) fn expand(&self, text: &str, index: &str) -> (String, BTreeSet<String>) {
        let mut out = String::with_capacity(text.len());
        let mut unknown = BTreeSet::new();
        let mut in_string = false;
        let mut escaped = false;
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            if let Some(literal) = rest.strip_prefix('$')
                && let Some((_, after)) = reference(literal)
            {
                out.push_str(&literal[..literal.len() - after.len()]);
                rest = after;
                continue;
            }
            if let Some((name, after)) = reference(rest) {
                if let Some(value) = self.get(name, index) {
                    if in_string {
                        let quoted = Value::from(value).to_string();
                        out.push_str(&quoted[1..quoted.len() - 1]);
                    } else {
                        out.push_str(value);
                    }
                    rest = after;
                    continue;
                }
                unknown.insert(name.to_owned());
            }
            in_string ^= next == '"' && !escaped;
            escaped = next == '\\' && !escaped;
            out.push(next);
            rest = &rest[next.len_utf8()..];
        }
        (out, unknown)
    }

    fn get<'a>(&'a self, name: &str, index: &'a str) -> Option<&'a str> {
        let own = self.own.get(name).map(String::as_str);
        own.or((name == "INDEX").then_some(index))
            .or_else(|| self.environment.get(name).map(String::as_str))
    }
}

/// The name in a leading `${NAME}`, and what follows it. Only `$INDEX` needs no braces, since any
/// other `$word` may belong to a script.
fn reference(text: &str) -> Option<(&str, &str)> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if let Some(rest) = text.strip_prefix("$INDEX").filter(|rest| !rest.starts_with(is_in_name)) {
        return Some(("INDEX", rest));
    }
    let text = text.strip_prefix("${")?;
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c))?);
    let well_formed = name.starts_with(|c: char| !c.is_ascii_digit());
    well_formed.then_some((name, rest.strip_prefix('}')?))
}

/// The values may be secrets.
impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").field("own", &self.own.keys()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn environment(pairs: &[(&str, &str)]) -> Variables {
        let environment = pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Variables { environment, ..Variables::default() }
    }

    #[test]
    fn own_values_outrank_the_index_which_outranks_the_environment() {
        let mut variables = environment(&[("INDEX", "env"), ("A", "env")]);
        assert_eq!(variables.expand("${INDEX} ${A}", "users").0, "users env");
        variables.own = [("INDEX".into(), "own".into()), ("A".into(), "own".into())].into();
        assert_eq!(variables.expand("${INDEX} ${A}", "users").0, "own own");
    }

    #[test]
    fn only_a_known_name_in_braces_is_replaced_and_only_once() {
        let variables = environment(&[("A", "${B}"), ("B", "b")]);
        let (text, unknown) = variables.expand("$A ${A} ${C} ${1} ${} ${B.x} ${B", "users");
        assert_eq!(text, "$A ${B} ${C} ${1} ${} ${B.x} ${B");
        assert_eq!(unknown, ["C".to_owned()].into());
    }

    #[test]
    fn a_doubled_sign_keeps_the_text_and_scripts_need_none() {
        let kept = "${{price}} ${{{price}}} $('a', 0) $$ $INDEXED";
        let (text, unknown) =
            environment(&[("A", "a")]).expand(&format!("$${{A}} $${{B}} $INDEX {kept}"), "users");
        assert_eq!((text, unknown.len()), (format!("${{A}} ${{B}} users {kept}"), 0));
    }

    #[test]
    fn outside_a_string_a_value_is_json() {
        let variables = environment(&[("LIST", r#"["a","b"]"#)]);
        let text = variables.expand(r#"{"k\"\\":${LIST}}"#, "users").0;
        assert_eq!(text, r#"{"k\"\\":["a","b"]}"#);
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(200))]

        #[test]
        fn any_value_survives_inside_a_string(before in r#"["\\a é\n]*"#, value in r#"(?s)["\\]?.*"#) {
            let text = json!({ &before: [&before, format!("{before}${{A}}")] }).to_string();
            let expanded = environment(&[("A", &value)]).expand(&text, "users").0;
            let expected = json!({ &before: [&before, format!("{before}{value}")] });
            prop_assert_eq!(serde_json::from_str::<Value>(&expanded).unwrap(), expected);
        }
    }
}
