//! Follows logs as they grow and are rotated, on a thread of its own.
//!
//! Several times a second it takes a `listing`, lets each `log` find the file that holds it, takes
//! any other wanted file for a new log, and reads each one's `tail`.

mod copies;
mod follower;
mod listing;
mod log;
mod placing;
mod position;
mod tail;

use es_pipe_core::{Error, Remedy, Result};

pub(super) use self::follower::start;
use super::complaint::set_to;
use super::discover::Found;
use super::options::Options;

/// Refuses what cannot be followed.
pub(super) fn check(found: &Found, options: &Options) -> Result<()> {
    let unusable = [
        ("encoding", options.encoding.is_some()),
        ("split", options.split.is_some()),
        // A line's number comes again after each rotation, and would overwrite the earlier line.
        ("generate_ids", options.generate_ids == Some(true)),
    ];
    if let Some((option, _)) = unusable.into_iter().find(|&(_, is_set)| is_set) {
        let error = Error::usage("an option does not apply to a log that is followed");
        return Err(error.with_remedy(Remedy::Unset(option)));
    }
    for input in found.inputs() {
        if input.stamp().is_none() || input.remote.is_some() {
            let error =
                Error::usage(format!("{} is no local file, so it cannot be followed", input.name));
            return Err(error.with_remedy(Remedy::Unset("follow")));
        }
        if let Err(error) = follower::format_of(&input, options, b"") {
            let error = Error::usage(format!("cannot follow {}: {error}", input.name));
            return Err(error
                .with_remedy(set_to("format", "lines"))
                .with_remedy(Remedy::Unset("follow")));
        }
    }
    if found.listed.is_empty() {
        tracing::warn!("waiting for {}, where no file is yet", found.names.join(", "));
    }
    Ok(())
}
