//! One flag, wherever it was written.

use clap::{Arg, Command};
use es_pipe_core::Error;

/// A flag, with its value unless it is a bare switch.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Setting {
    pub(super) name: String,
    pub(super) value: Option<String>,
    /// Where it came from, if not from the command line.
    pub(super) origin: Option<String>,
}

pub(super) fn variable(flag: &str) -> String {
    flag.to_uppercase().replace('-', "_")
}

/// A switch takes a value only after `=`.
pub(super) fn is_switch(flag: &Arg) -> bool {
    flag.is_require_equals_set()
}

pub(super) fn unknown(command: &Command, typed: &str) -> Error {
    let slips = |name: &&str| {
        strsim::osa_distance(&typed.trim_start_matches('-').to_lowercase(), &name.to_lowercase())
    };
    let nearest = command
        .get_arguments()
        .filter_map(Arg::get_long)
        .min_by_key(slips)
        .filter(|name| slips(name) <= 2);
    let advice = nearest.map_or("see -help".into(), |name| format!("did you mean -{name}?"));
    Error::usage(format!("there is no flag {typed}; {advice}"))
}
