//! Has an index that a lifecycle policy shrinks or mounts stay the source of the same target.

use es_pipe_core::{ErrorKind, Result};
use es_pipe_sources::changes::SourceIndex;

use super::config::MirrorConfig;
use super::state::State;
use super::target::Target;

/// Gives each source the name under which it is mirrored already, if that is one of its former ones.
pub(super) async fn keep_names(
    config: &MirrorConfig,
    state: &State,
    source_indices: &mut [SourceIndex],
) -> Result<()> {
    for source in source_indices.iter_mut().filter(|it| !state.pairs.contains_key(&it.name)) {
        for former in source.former_names.clone() {
            if state.pairs.contains_key(&former) || has_target(config, &former).await? {
                source.name = former;
                break;
            }
        }
    }
    source_indices.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(())
}

async fn has_target(config: &MirrorConfig, source: &str) -> Result<bool> {
    match Target::look(&config.to, &config.target_of(source)?).await {
        // The name is an alias there too.
        Err(error) if error.kind() == ErrorKind::Usage => Ok(false),
        target => Ok(target?.is_some_and(|target| target.source() == Some(source))),
    }
}
