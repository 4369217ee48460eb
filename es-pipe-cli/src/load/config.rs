//! A `-config` file: `name=value`, `name value` or a bare switch on each line.

use clap::Command;
use es_pipe_core::{Error, Result};

use super::setting::{Setting, is_switch, unknown, variable};

pub(super) fn read(command: &Command, path: &str) -> Result<Vec<Setting>> {
    let text = crate::read_text("-config file", path)?;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    let lines =
        lines.filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let setting = |(number, line)| {
        let origin = format!("{path}, line {number}");
        let (name, value) = parse(command, line).map_err(|error| error.context(&origin))?;
        Ok(Setting { name, value, origin: Some(origin) })
    };
    lines.map(setting).collect()
}

fn parse(command: &Command, line: &str) -> Result<(String, Option<String>)> {
    let line = line.trim_start().trim_start_matches('-');
    let (name, rest) = line.split_at(line.find(['=', ' ', '\t']).unwrap_or(line.len()));
    let is_named = |long: &str| long == name || variable(long) == variable(name);
    let mut flags = command
        .get_arguments()
        .filter_map(|flag| Some((flag, flag.get_long().filter(|long| is_named(long))?)));
    // A line that is no setting may be a secret.
    let shown = if rest.is_empty() && name.len() > 12 { "on this line" } else { name };
    let (flag, name) = flags.next().ok_or_else(|| unknown(command, shown))?;
    let value = match rest.get(1..) {
        // A password may start or end with a space.
        Some(value) if name == "pass" && !rest.starts_with(" =") => value,
        _ => undressed(rest.trim().strip_prefix('=').unwrap_or(rest)),
    };
    match rest.trim() {
        "" if is_switch(flag) => Ok((name.into(), None)),
        "" => Err(Error::usage(format!("{name} needs a value"))),
        _ => Ok((name.into(), Some(value.into()))),
    }
}

/// Without a comment after it, or quotes around it.
fn undressed(value: &str) -> &str {
    let value = value.split_once(" # ").map_or(value, |(value, _)| value).trim();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    ['"', '\''].into_iter().find_map(inside).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_as_people_type_it_gives_the_clean_setting() {
        let command = crate::load::command();
        let parsed =
            |line| parse(&command, line).map(|(name, value)| format!("{name}:{value:?}")).unwrap();
        for line in [
            "keep-last=2",
            "keep-last 2",
            "  keep-last = 2 ",
            "KEEP_LAST=2",
            "keep-last=\"2\"  # two",
            "-keep-last\t2",
        ] {
            assert_eq!(parsed(line), "keep-last:Some(\"2\")");
        }
        assert_eq!(
            [parsed("alias "), parsed("pass= a=b ")],
            ["alias:None", "pass:Some(\" a=b \")"]
        );
        assert!(
            parse(&command, "indx=a").unwrap_err().to_string().contains("did you mean -index?")
        );
    }
}
