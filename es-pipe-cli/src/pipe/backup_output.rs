//! A backup as the output.

use es_pipe::endpoints::BackupOptions;

use crate::invocation::Change;
use crate::units;

#[derive(clap::Args)]
#[command(next_help_heading = "Output to a backup (a folder whose name ends in /)")]
pub(super) struct BackupOutputArgs {
    /// Close a part once it has this many compressed bytes; one is held in memory [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    part_size: Option<usize>,
}

impl BackupOutputArgs {
    pub(super) fn change(&self) -> impl Change<BackupOptions> + use<> {
        let size = self.part_size;
        move |options: BackupOptions| match size {
            Some(size) => options.part_size(size),
            None => options,
        }
    }
}
