//! `-h`: examples, and the flags that most people need, on one screen.

use std::ffi::OsString;

use clap::Command;

/// What a command's `-h` shows. `--help` has every flag.
pub(crate) struct ShortHelp {
    /// `es-pipe` in them stands for the command as it was typed.
    examples: &'static str,
    flags: &'static [&'static str],
    /// Shorter descriptions, for flags whose own would take more than one line.
    summaries: &'static [(&'static str, &'static str)],
}

pub(crate) const PIPE: ShortHelp = ShortHelp {
    examples: "\
  # Load a file: NDJSON, JSON, CSV, Parquet and more. To export an index, swap the two arguments.
  es-pipe logs.ndjson http://localhost:9200/logs
  # Keep an index in step with a file, a folder or a SQL query, deletes included
  es-pipe prices.csv http://localhost:9200/prices --id-field sku --mirror
  # Back up indices. Each run adds a restore point.
  es-pipe 'http://localhost:9200/logs-*' nightly/ --with-definitions --verify
  # Move a live index to another cluster. Run it again to catch up, and with --cut-over to finish.
  es-pipe http://old:9200/products http://new:9200 --mirror --checkpoint move.json
  # Move logs to Loki
  es-pipe http://es:9200/logs loki+http://loki:3100 --label app=service.name --checkpoint job.json",
    flags: &[
        "dry-run",
        "verify",
        "mirror",
        "query",
        "apikey",
        "username",
        "password",
        "ca-cert",
        "checkpoint",
    ],
    summaries: &[
        ("verify", "Compare the output with the input afterwards"),
        ("mirror", "Make an index equal to the input, deletes included"),
        ("query", "Read only what matches: query DSL, a query string, LogQL or SQL"),
        ("checkpoint", "Save progress here, so that the same command resumes the job"),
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
    summaries: &[],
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
    summaries: &[],
};

impl ShortHelp {
    /// The command, cut down if these arguments ask for the short help. It parses as before.
    pub(crate) fn if_asked(&self, command: Command, name: &str, arguments: &[OsString]) -> Command {
        if !arguments.is_empty() && !arguments.iter().any(|argument| argument == "-h") {
            return command;
        }
        let examples = self.examples.replace("es-pipe", name);
        let is_common =
            |flag: &clap::Arg| flag.get_long().is_some_and(|long| self.flags.contains(&long));
        command
            .next_line_help(false)
            .help_template(format!(
                "{{about}}\n\nExamples:\n  {examples}\n\n{{usage-heading}} {{usage}}\n\n{{all-args}}\n\n\
                 `{name} --help` lists every flag.{{after-help}}"
            ))
            .mut_args(|flag| match is_common(&flag) {
                true => self.shorten(flag).help_heading(None).hide_env(true).next_line_help(false),
                false => flag.hide(true).help_heading(None),
            })
    }

    fn shorten(&self, flag: clap::Arg) -> clap::Arg {
        let found = self.summaries.iter().find(|(long, _)| flag.get_long() == Some(*long));
        match found {
            Some(&(_, summary)) => flag.help(summary),
            None => flag,
        }
    }
}
