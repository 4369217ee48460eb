//! Whether a command moves its records, checks them, or both.

use es_pipe_core::{ErrorKind, Result};

use super::Session;

#[derive(clap::Args)]
pub(crate) struct VerifyArgs {
    /// Afterwards, compare the output with the input, and fail if they differ
    #[arg(long)]
    verify: bool,

    /// Only compare, and move nothing
    #[arg(long)]
    verify_only: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Move,
    DryRun,
    MoveAndVerify,
    Verify,
}

impl VerifyArgs {
    pub(crate) fn mode(&self, dry_run: bool, session: &Session) -> Mode {
        match (dry_run, self.verify_only, self.verify) {
            (true, ..) => {
                session.set_dry_run();
                Mode::DryRun
            }
            (_, true, _) => Mode::Verify,
            (_, _, true) => Mode::MoveAndVerify,
            _ => Mode::Move,
        }
    }
}

impl Mode {
    pub(crate) fn verifies(self) -> bool {
        matches!(self, Self::MoveAndVerify | Self::Verify)
    }

    pub(crate) async fn run<T>(
        self,
        moving: impl Future<Output = Result<T>>,
        verifying: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        match self {
            Self::Move | Self::DryRun => moving.await.map(drop),
            Self::MoveAndVerify => then_check(moving.await, verifying).await,
            Self::Verify => verifying.await,
        }
    }
}

/// Runs `check` if a run reached its end, with or without rejections.
pub(crate) async fn then_check<T>(
    run: Result<T>,
    check: impl Future<Output = Result<()>>,
) -> Result<()> {
    if run.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Rejected) {
        check.await?;
    }
    run.map(drop)
}
