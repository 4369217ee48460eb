//! A backup as the output.

use std::time::Duration;

use es_pipe::endpoints::BackupOptions;

use crate::invocation::Change;
use crate::units;

#[derive(clap::Args)]
#[command(next_help_heading = "Output to a backup (a folder whose name ends in /)")]
pub(super) struct BackupOutputArgs {
    /// Close a part once it has this many compressed bytes; one is held in memory [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    part_size: Option<usize>,

    /// Store every document, and not only what has changed since the latest restore point
    #[arg(long)]
    full: bool,

    /// Then remove all but the latest N restore points [default: keep all]
    #[arg(long, value_name = "N", value_parser = units::count)]
    keep_last: Option<usize>,

    /// Then remove the restore points that are older than this, such as 7d, unless --keep-last keeps them
    #[arg(long, value_name = "DURATION", value_parser = age)]
    keep_for: Option<Duration>,
}

impl BackupOutputArgs {
    pub(super) fn change(&self) -> impl Change<BackupOptions> + use<> {
        let Self { part_size, full, keep_last, keep_for } = *self;
        move |mut options: BackupOptions| {
            options = options.full(full);
            if let Some(bytes) = part_size {
                options = options.part_size(bytes);
            }
            if let Some(points) = keep_last {
                options = options.keep_last(points);
            }
            if let Some(age) = keep_for {
                options = options.keep_for(age);
            }
            options
        }
    }
}

/// `7` or `6m` more likely mean days or months than seconds or minutes, and would remove every point.
fn age(text: &str) -> Result<Duration, String> {
    let is_ambiguous = text.trim().trim_end_matches(['m', 'M']).trim().parse::<f64>().is_ok();
    let age = units::duration(text).ok().filter(|_| !is_ambiguous);
    age.ok_or_else(|| "write a duration with its unit, such as 7d, 4w, 12h or 30min".into())
}
