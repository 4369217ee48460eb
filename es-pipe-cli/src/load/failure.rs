//! A failed load in this command's terms: its flags, and the steps that were done.

use es_pipe_core::{Error, ErrorKind, Remedy};
use es_pipe_lifecycle::{LoadError, Step};

use crate::wording;

/// For a load that was refused before its first step.
pub(super) fn refusal(failure: LoadError) -> Error {
    Error::new(failure.error().kind(), format!("{failure:#}{}", advice(failure.error())))
}

/// For data that could not be found.
pub(super) fn of_data(error: Error) -> Error {
    Error::new(error.kind(), format!("{error:#}{}", advice(&error)))
}

fn advice(error: &Error) -> String {
    let remedies: Vec<_> = error.remedies().into_iter().map(as_flag).collect();
    // The flags of `load` are written with one dash.
    wording::advice(&remedies).replace(" --", " -")
}

pub(super) fn with_steps(failure: LoadError) -> Error {
    let list = |steps: &[Step]| match steps {
        [] => "nothing".to_owned(),
        _ => steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; "),
    };
    let report = failure.report();
    if report.steps_left().is_empty() || failure.error().kind() == ErrorKind::Usage {
        return refusal(failure);
    }
    let done = list(report.steps_done());
    let left = list(report.steps_left());
    let error = refusal(failure);
    Error::new(error.kind(), format!("{error}\n  done: {done}\n  not done: {left}"))
}

fn as_flag(remedy: Remedy) -> Remedy {
    match remedy {
        Remedy::Set("action") => Remedy::Set("add, -flush or -delete"),
        Remedy::SetTo("action", action) if action == "flush" => Remedy::Set("flush"),
        Remedy::SetTo("action", action) if action == "delete" => Remedy::Set("delete"),
        Remedy::Set("sync") => Remedy::Set("sync_managed"),
        Remedy::Set("wait_for_transforms") => Remedy::Set("wait_transforms_timeout"),
        other => other,
    }
}
