//! The mappings that a new index gets from the rows of its data.

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::json;

use super::data::{Data, Pass};
use super::inherited::Inherited;
use super::options::Options;
use crate::declared::Declared;
use crate::definitions::table::{Templates, names_a_pipeline, survey};
use crate::definitions::{Creation, flatten};

/// `None` unless the data is a table, and nothing else defines the fields of the index `created`.
pub(super) async fn plan(
    cluster: &Cluster,
    data: &mut Data,
    created: &str,
    options: &Options,
    declared: &Declared,
) -> Result<Option<Inherited>> {
    let settings = flatten(&json!({ "index": declared.settings }));
    let has_pipeline =
        names_a_pipeline(&settings) || (options.sync && !declared.pipelines.is_empty());
    let is_defined = declared.mappings.is_some() || has_pipeline;
    let Some(table) = data.table.clone().filter(|_| options.action.is_some() && !is_defined) else {
        return Ok(None);
    };
    let Some(templates) = Templates::of(cluster).await? else {
        let message = format!(
            "the login may not see whether a template defines {created}, so it cannot be given a \
             mapping that fits every row"
        );
        return Err(Error::new(ErrorKind::Denied, message).with_remedy(Remedy::Set("mappings")));
    };
    if templates.define(created) {
        return Ok(None);
    }
    let configure = &mut data.configure;
    let shape = |pipeline| configure(pipeline, Pass::Survey);
    let rows = survey(&*table, &options.field_changes, &cluster.retry, shape).await?;
    Ok(templates.plan(created, rows.definition()).targets.pop().map(|target| Inherited {
        is_base: target.creation == Creation::Index,
        source: target.definition,
        ..Inherited::default()
    }))
}
