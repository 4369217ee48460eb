//! Gives a data stream one backing index for each of its source's, with that one's definitions.
//!
//! Only a template can define a backing index. So a template of ours outranks the stream's own while
//! the stream is created or rolled over, and is then removed. After a kill, the next run removes it.

use std::collections::BTreeMap;

use es_pipe_client::Flavor;
use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{ErrorKind, Result};
use serde_json::{Value, json};

use super::apply::{put, refused};
use super::dialect::Object;
use super::index::{
    CREATION_DATE, DEFAULT_PIPELINE, FINAL_PIPELINE, IndexDefinition, NONE, SEARCH_PIPELINE,
};
use super::overrides::Overrides;
use super::plan::{Creation, PlannedTarget};
use super::policies::ORIGINATION_DATE;

/// The start of our template's name. The stream's name follows.
pub(super) const TEMPLATE: &str = "es-pipe-backing-";
/// Above that of any template that people write.
pub(super) const PRIORITY: u64 = 1 << 62;
const START_TIME: &str = "index.time_series.start_time";
const END_TIME: &str = "index.time_series.end_time";

/// One backing index of a source, and its copy.
#[derive(Debug, Clone)]
pub(crate) struct Backing {
    pub(crate) source: String,
    pub(crate) definition: IndexDefinition,
    /// The name of the copy, if that exists.
    pub(crate) copy: Option<String>,
    /// The copy has the mappings of `definition`.
    pub(crate) has_mappings: bool,
}

/// The number at the end of a backing index's name, which a shrink or a mount keeps.
fn generation(index: &str) -> Option<u64> {
    index.rsplit_once('-').filter(|(start, _)| start.contains(".ds-"))?.1.parse().ok()
}

/// Sorts the indices of one stream from the oldest to the newest.
pub(super) fn sort(indices: &mut [(&String, &IndexDefinition)]) {
    indices.sort_by_key(|(index, definition)| (generation(index), definition.created()));
}

/// `sources` are sorted, and `existing` are the target's indices. The list is empty if the target
/// exists and none of its indices is such a copy. `rewrite` gives a source's definitions as the
/// target takes them.
pub(super) fn plan(
    sources: &[(&String, &IndexDefinition)],
    existing: Option<&[(&String, &IndexDefinition)]>,
    flavor: Flavor,
    mut rewrite: impl FnMut(&IndexDefinition) -> IndexDefinition,
) -> Vec<Backing> {
    let mut all = Vec::new();
    for (nth, &(source, original)) in sources.iter().enumerate() {
        let mut definition = rewrite(original);
        definition.mark_source(source);
        // OpenSearch counts an age from the creation, and Elasticsearch from the rollover.
        let next = sources.get(nth + 1).and_then(|(_, next)| next.created());
        let own = original.settings.get(ORIGINATION_DATE).and_then(|it| it.as_str()?.parse().ok());
        let (setting, time) = match flavor {
            Flavor::OpenSearch => (CREATION_DATE, original.created()),
            _ => (ORIGINATION_DATE, own.or(next)),
        };
        if let Some(time) = time {
            definition.settings.insert(setting.into(), time.to_string().into());
        }
        let mut copies = existing.into_iter().flatten();
        let copy = copies.rfind(|(_, index)| index.marked_source() == Some(source.as_str()));
        let has_mappings =
            copy.is_some_and(|(_, it)| fields_of(&it.mappings) == fields_of(&definition.mappings));
        let copy = copy.map(|&(name, _)| name.clone());
        all.push(Backing { source: source.clone(), definition, copy, has_mappings });
    }
    if existing.is_some() && all.iter().all(|backing| backing.copy.is_none()) {
        all.clear();
    }
    all
}

/// The mappings, without what the cluster and es-pipe add to those of a backing index.
pub(crate) fn fields_of(mappings: &Object) -> Object {
    let mut fields = mappings.clone();
    fields.retain(|name, _| name != "_meta" && name != "_data_stream_timestamp");
    fields
}

/// Of a stream with these indices: for each source whose copy is no longer the write index, the name
/// of that copy. A time series needs none, since its cluster finds the index by a document's time.
pub(crate) fn older_copies(
    indices: &BTreeMap<String, IndexDefinition>,
) -> BTreeMap<String, String> {
    let mut indices = Vec::from_iter(indices);
    sort(&mut indices);
    let newest = indices.pop().and_then(|(_, index)| index.marked_source());
    let copies = indices.into_iter().filter(|(_, index)| !index.is_time_series());
    let copies = copies.filter_map(|(name, index)| Some((index.marked_source()?, name)));
    let copies = copies.filter(|(source, _)| Some(*source) != newest);
    copies.map(|(source, copy)| (source.into(), copy.clone())).collect()
}

impl PlannedTarget {
    /// The backing indices to create. A stream can only grow at its end.
    pub(crate) fn missing_backing(&self) -> &[Backing] {
        let present = self.backing.iter().rposition(|backing| backing.copy.is_some());
        &self.backing[present.map_or(0, |at| at + 1)..]
    }

    /// The template that makes the stream's next index a copy of `backing`.
    pub(super) fn template_for(&self, backing: &Backing) -> Value {
        let mut settings = self.templated.settings.clone();
        // A time series is bounded as its source is, and any other index not at all.
        settings.retain(|name, _| ![START_TIME, END_TIME, "index.mode"].contains(&name.as_str()));
        settings.extend(backing.definition.settings.clone());
        // Only the newest pipelines have come along.
        for setting in [DEFAULT_PIPELINE, FINAL_PIPELINE, SEARCH_PIPELINE] {
            settings.remove(setting);
            let newest = self.definition.settings.get(setting);
            settings.extend(newest.map(|pipeline| (setting.into(), pipeline.clone())));
        }
        // So it is off from the start. The job turns it on when it ends.
        if self.creation == Creation::None && settings.contains_key(FINAL_PIPELINE) {
            settings.insert(FINAL_PIPELINE.into(), NONE.into());
        }
        // A later index of a time series begins where the one before it ends.
        if self.backing.first().is_some_and(|first| first.source != backing.source) {
            settings.remove(START_TIME);
        }
        json!({
            "index_patterns": [self.name],
            "priority": PRIORITY,
            "data_stream": self.stream_options,
            "template": {
                "settings": settings,
                "mappings": backing.definition.mappings,
                "aliases": self.templated.aliases,
            },
        })
    }

    /// Creates the missing backing indices, and the stream with the first. It gives the warnings,
    /// or `None` if the login may not write templates.
    pub(super) async fn create_backing(
        &self,
        to: &Cluster,
        given: &Overrides,
    ) -> Result<Option<Vec<String>>> {
        let name = &self.name;
        let template = format!("{TEMPLATE}{name}");
        let mut warnings = Vec::new();
        let mut exists = self.creation == Creation::None;
        let mut has_template = false;
        let create = async {
            for backing in self.missing_backing() {
                let body = self.template_for(backing);
                let path = ["_index_template", &template];
                let changes = put(to, &path, body, "/template/settings", given).await?;
                has_template = true;
                warnings.extend(changes.into_iter().map(|change| format!("{name}: {change}")));
                let request = match std::mem::replace(&mut exists, true) {
                    true => to.post([name, "_rollover"]),
                    false => to.put(["_data_stream", name]),
                };
                let reply = to.send(request).await?;
                if !reply.is_success() && !reply.is_error(ALREADY_EXISTS) {
                    return Err(refused(reply.to_error(), &format!("the data stream {name}")));
                }
            }
            Ok(())
        };
        let created: Result<()> = create.await;
        if !has_template && created.as_ref().is_err_and(|it| it.kind() == ErrorKind::Denied) {
            return Ok(None);
        }
        let removed = remove_template(&to.unstoppable(), &template).await;
        created.and(removed).map(|()| Some(warnings))
    }
}

/// A template that matches a stream cannot be deleted, so it is first made to match none.
pub(super) async fn remove_template(to: &Cluster, name: &str) -> Result<()> {
    let path = ["_index_template", name];
    let unused = json!({ "index_patterns": [name], "priority": PRIORITY });
    let remove = async {
        to.change(to.put(path).json(&unused)).await?;
        to.change_if_found(to.delete(path)).await
    };
    remove.await.map_err(|error| error.context(format!("cannot remove the template {name}")))
}
