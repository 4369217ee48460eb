//! The mappings that a new index gets from the rows of its data.

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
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
        let warning = format!(
            "the login may not see whether a template defines {created}, so its mappings are left \
             to the cluster"
        );
        return Ok(Some(Inherited { warnings: vec![warning], ..Inherited::default() }));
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
