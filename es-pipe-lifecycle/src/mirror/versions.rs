//! Stores a document whose version is lower than the one that the target has for its id.
//!
//! That happens when it was deleted and written anew. A version can only fall through a delete that
//! the index has forgotten, which takes a minute unless a setting says otherwise.

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;

use super::target::Target;

const REMEMBER_DELETES_FOR: &str = "index.gc_deletes";
const NOT_AT_ALL: &str = "-1";

/// Has the target forget each delete at once, until its held settings are put back.
pub(super) async fn forget_deletes(target: &Target, cluster: &Cluster) -> Result<()> {
    let mut target = target.look_again(cluster).await?;
    if target.indices.values().all(|it| it.text(REMEMBER_DELETES_FOR) == Some(NOT_AT_ALL)) {
        return Ok(());
    }
    target.hold(cluster, &[(REMEMBER_DELETES_FOR, NOT_AT_ALL)]).await
}
