//! Go's flag syntax, from the command line, the environment and a config file, as clap's arguments.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, Command};
use es_pipe_core::{Error, Result};

use super::config;
use super::setting::{Setting, is_switch, unknown, variable};

/// es-bulk-loader's flags, each of which has a variable.
pub(super) const INHERITED: [&str; 30] = [
    "config",
    "url",
    "insecureSkipVerify",
    "index",
    "settings",
    "mappings",
    "pipelines",
    "policies",
    "transforms",
    "data",
    "add",
    "flush",
    "delete",
    "nuke",
    "alias",
    "sync-managed",
    "keep-last",
    "batch",
    "bulk-retry-attempts",
    "bulk-retry-backoff-base",
    "bulk-retry-backoff-max",
    "id",
    "enrich",
    "user",
    "pass",
    "apiKey",
    "level",
    "replicas",
    "wait-transforms",
    "wait-transforms-timeout",
];

pub(super) fn gather(command: &Command, arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut settings = from_arguments(command, arguments)?;
    if let Some(asked) =
        settings.iter().find(|setting| ["help", "version"].contains(&&*setting.name))
    {
        return Ok(vec![format!("--{}", asked.name).into()]);
    }
    let has =
        |settings: &[Setting], name: &str| settings.iter().any(|setting| setting.name == name);
    let add = |settings: &mut Vec<Setting>, mut weaker: Vec<Setting>| {
        weaker.retain(|setting| !has(settings, &setting.name));
        settings.append(&mut weaker);
    };
    // Every shell sets USER, so alone it says nothing about the cluster.
    let (user, environment): (Vec<_>, Vec<_>) =
        INHERITED.into_iter().filter_map(from_variable).partition(|it| it.name == "user");
    let mut user = Some(user);
    if has(&environment, "pass") {
        add(&mut settings, user.take().unwrap_or_default());
    }
    add(&mut settings, environment);
    let file = settings
        .iter()
        .rfind(|setting| setting.name == "config")
        .and_then(|setting| setting.value.clone());
    if let Some(path) = file.filter(|path| !path.is_empty()) {
        add(&mut settings, config::read(command, &path)?);
    }
    if has(&settings, "pass") {
        add(&mut settings, user.unwrap_or_default());
    }
    to_arguments(command, settings)
}

fn from_variable(name: &str) -> Option<Setting> {
    let variable = variable(name);
    let value = std::env::var(&variable).ok().filter(|value| !value.is_empty())?;
    Some(Setting {
        name: name.into(),
        value: Some(value),
        origin: Some(format!("the variable {variable}")),
    })
}

fn from_arguments(command: &Command, arguments: &[OsString]) -> Result<Vec<Setting>> {
    let words: Option<Vec<_>> = arguments.iter().map(|word| word.to_str()).collect();
    let mut words =
        words.ok_or_else(|| Error::usage("an argument is not valid UTF-8"))?.into_iter();
    let mut settings = Vec::<Setting>::new();
    while let Some(word) = words.next() {
        let Some(flag) =
            word.strip_prefix("--").or(word.strip_prefix('-')).filter(|flag| !flag.is_empty())
        else {
            if word == "--" && words.len() == 0 {
                break;
            }
            return Err(stray(word, settings.last()));
        };
        let (name, mut value) =
            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let is_short = |flag: &Arg| flag.get_short().is_some_and(|short| name == short.to_string());
        let known =
            command.get_arguments().find(|flag| flag.get_long() == Some(name) || is_short(flag));
        if value.is_none() && known.is_some_and(|flag| !is_switch(flag)) {
            value =
                Some(words.next().ok_or_else(|| Error::usage(format!("-{name} needs a value")))?);
        }
        let name = match (known.and_then(Arg::get_long), name) {
            (Some(long), _) => long,
            (None, "h" | "help") => "help",
            (None, "V" | "version") => "version",
            (None, _) => return Err(unknown(command, &format!("-{name}"))),
        };
        settings.push(Setting { name: name.into(), value: value.map(Into::into), origin: None });
    }
    Ok(settings)
}

fn stray(word: &str, before: Option<&Setting>) -> Error {
    Error::usage(match before {
        Some(Setting { name, value: None, .. }) => {
            format!("stray argument {word:?}; a value for -{name} is written -{name}={word}")
        }
        Some(Setting { name, .. })
            if ["pass", "apiKey", "password", "apikey", "url"].contains(&&**name) =>
        {
            format!("stray argument after the value of -{name}; quote a value that has spaces")
        }
        _ => format!(
            "stray argument {:?}; load takes only flags, such as -data FILE",
            es_pipe_client::redact_url(word)
        ),
    })
}

fn to_arguments(command: &Command, settings: Vec<Setting>) -> Result<Vec<OsString>> {
    let mut arguments = Vec::<(String, OsString)>::new();
    for Setting { name, value, origin } in settings {
        // In Go, an empty string is the same as no flag.
        if value.as_deref() == Some("") && !["enrich", "index", "split"].contains(&&*name) {
            arguments.retain(|(earlier, _)| *earlier != name);
            continue;
        }
        let argument = value.map_or(format!("--{name}"), |value| format!("--{name}={value}"));
        if let Some(origin) = origin
            && let Err(error) = command.clone().try_get_matches_from(["load", &argument])
            && error.kind() != clap::error::ErrorKind::MissingRequiredArgument
        {
            let message = crate::stray_urls::redacted(&error, &[argument.into()]);
            let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Err(Error::usage(format!("{origin}: {cause}")));
        }
        arguments.push((name, argument.into()));
    }
    Ok(arguments.into_iter().map(|(_, argument)| argument).collect())
}

pub(super) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err("write true or false"),
    }
}

/// With Go's prefixes, among which a leading 0 means octal.
pub(super) fn integer<T: TryFrom<i128>>(text: &str) -> Result<T, &'static str> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let digits = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let prefixed =
        [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
            Some((digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix))
        });
    let (digits, radix) = prefixed.unwrap_or((digits, 10));
    let size =
        u64::from_str_radix(digits, radix).map(i128::from).map_err(|_| "write a whole number")?;
    T::try_from(if text.starts_with('-') { -size } else { size })
        .map_err(|_| "it is negative or too large")
}

/// Go's durations, where a negative one counts as zero.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let size = crate::units::duration(text.trim_start_matches(['-', '+']))?;
    Ok(if text.starts_with('-') { Duration::ZERO } else { size })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbers_and_durations_are_gos() {
        assert_eq!(
            ["0x1F", "0o17", "017", "0b11", "0", "-1", "1_000"]
                .map(|text| integer::<i64>(text).unwrap()),
            [31, 15, 15, 3, 0, -1, 1000]
        );
        assert!(integer::<usize>("-1").is_err() && integer::<i64>("09").is_err());
        let millis = ["1m30s", "1.5s", "500ms", "1h0.5m", "2000us", "0", "-5s"]
            .map(|text| duration(text).unwrap().as_millis());
        assert_eq!(millis, [90_000, 1500, 500, 3_630_000, 2, 0, 0]);
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(100))]

        #[test]
        fn a_value_stays_text_in_every_spelling(value in "[-=a \"']{0,6}", dashes in "--?", joined: bool) {
            let mut words = vec![format!("{dashes}add"), format!("{dashes}pass"), value.clone()];
            if joined {
                words.splice(1.., [format!("{dashes}pass={value}")]);
            }
            let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
            let settings = from_arguments(&crate::load::command(), &words).unwrap();
            let found: Vec<_> = settings.iter().map(|it| (&*it.name, it.value.as_deref())).collect();
            prop_assert_eq!(found, [("add", None), ("pass", Some(&*value))]);
        }
    }
}
