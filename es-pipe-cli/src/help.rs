//! `-h`: examples, and the flags that most people need, on one screen.

use std::ffi::OsString;

use clap::Command;

/// What a command's `-h` shows. `--help` has every flag.
pub(crate) struct ShortHelp {
    /// `es-pipe` in them stands for the command as it was typed.
    examples: &'static str,
    flags: &'static [&'static str],
}

pub(crate) const PIPE: ShortHelp = ShortHelp {
    examples: "\
  # Load a file: NDJSON, JSON, CSV and more
  es-pipe logs.ndjson http://localhost:9200/logs
  # Export an index; run it again to resume
  es-pipe http://localhost:9200/logs logs.ndjson.gz --checkpoint jobs.json
  # Copy an index with its mappings, and check the copy
  es-pipe http://localhost:9200/logs http://localhost:9200/logs-v2 --with-definitions --verify",
    flags: &[
        "dry-run",
        "verify",
        "mirror",
        "follow",
        "fields",
        "format",
        "query",
        "since",
        "with-definitions",
        "apikey",
        "username",
        "password",
        "ca-cert",
        "id-field",
        "where",
        "rejects",
        "checkpoint",
        "quiet",
    ],
};

pub(crate) const LOAD: ShortHelp = ShortHelp {
    examples: "\
  # Load a new generation of an index, and move its alias there
  es-pipe -url http://localhost:9200 -index parts -alias -delete -data parts.json
  # Show the steps, and take none
  es-pipe -index parts -alias -delete -data parts.json -mappings mappings.json -dry-run",
    flags: &[
        "config",
        "url",
        "index",
        "settings",
        "mappings",
        "pipelines",
        "data",
        "add",
        "flush",
        "delete",
        "alias",
        "rollback",
        "keep-last",
        "max-shrink",
        "dry-run",
        "id",
        "user",
        "pass",
    ],
};

pub(crate) const MIGRATE: ShortHelp = ShortHelp {
    examples: "\
  # See the streams that the logs would make
  es-pipe --elastic-index 'logs-*' --label app=service.name --dry-run
  # Move them; run it again to resume
  es-pipe --elastic-hosts http://localhost:9200 --elastic-index 'logs-*' \\
    --loki-url http://localhost:3100 --label app=service.name --checkpoint jobs.json",
    flags: &[
        "elastic-hosts",
        "elastic-user",
        "elastic-password",
        "elastic-index",
        "loki-url",
        "dry-run",
        "verify",
        "query",
        "since",
        "label",
        "static-label",
        "line-field",
        "loki-tenant-id",
        "checkpoint",
    ],
};

impl ShortHelp {
    /// The command, cut down if these arguments ask for the short help. It parses as before.
    pub(crate) fn if_asked(&self, command: Command, name: &str, arguments: &[OsString]) -> Command {
        if !arguments.is_empty() && !arguments.iter().any(|argument| argument == "-h") {
            return command;
        }
        let examples = self.examples.replace("es-pipe", name);
        let is_common =
            |flag: &clap::Arg| flag.get_long().is_none_or(|long| self.flags.contains(&long));
        command
            .next_line_help(false)
            .help_template(format!(
                "{{about}}\n\nExamples:\n  {examples}\n\n{{usage-heading}} {{usage}}\n\n{{all-args}}\n\n\
                 `{name} --help` lists every flag.{{after-help}}"
            ))
            .mut_args(|flag| match is_common(&flag) {
                true => flag.help_heading(None).hide_env(true).next_line_help(false),
                false => flag.hide(true).help_heading(None),
            })
    }
}
