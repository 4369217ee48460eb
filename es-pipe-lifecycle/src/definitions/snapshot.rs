//! The definitions in a snapshot's metadata, in the form in which a cluster gives them. No I/O.

use es_pipe_client::Flavor;
use es_pipe_sources::snapshot::{ClusterMetadata, Snapshot, typeless};
use serde_json::{Value, json};

use super::dialect::Object;
use super::index::IndexDefinition;
use super::kind::Kind;
use super::plan::Carry;
use super::source::SourceDefinitions;

impl SourceDefinitions {
    pub(crate) fn of_snapshot(snapshot: &Snapshot, carry: Carry) -> Self {
        let is_of_opensearch = snapshot.is_of_opensearch();
        let mut all = Self::of_vendor(if is_of_opensearch {
            Flavor::OpenSearch
        } else {
            Flavor::Elasticsearch
        });
        let streams = snapshot.streams();
        for (name, index) in snapshot.indices() {
            let definition = IndexDefinition {
                settings: index.settings.clone(),
                mappings: typeless(&index.mappings),
                aliases: index.aliases.clone(),
                data_stream: streams.get(name.as_str()).map(|stream| stream.to_string()),
            };
            all.indices.insert(name.clone(), definition);
        }
        all.lacks_global_state = snapshot.cluster().is_none();
        while let Some(kind) = all.next_kind(carry) {
            all.add_kind(kind, snapshot.cluster().map(|cluster| bodies(cluster, kind)));
        }
        all.keep_needed(carry);
        all
    }
}

fn bodies(cluster: &ClusterMetadata, kind: Kind) -> Object {
    let by_name = |bodies: &Value| bodies.as_object().cloned().unwrap_or_default();
    let pipelines = |part: &Value| {
        let entry = |it: &Value| Some((it["id"].as_str()?.to_owned(), it["config"].clone()));
        part["pipeline"].as_array().into_iter().flatten().filter_map(entry).collect()
    };
    match kind {
        Kind::Script => {
            let listed = json!({ "metadata": { "stored_scripts": cluster.stored_scripts } });
            kind.bodies_in(listed).unwrap_or_default()
        }
        Kind::IlmPolicy => {
            kind.bodies_in(cluster.index_lifecycle["policies"].clone()).unwrap_or_default()
        }
        // OpenSearch keeps them in an index, and not in its global state.
        Kind::IsmPolicy => Object::new(),
        Kind::Pipeline => pipelines(&cluster.ingest),
        Kind::SearchPipeline => pipelines(&cluster.search_pipeline),
        Kind::Component => by_name(&cluster.component_template["component_template"]),
        Kind::Template => by_name(&cluster.index_template["index_template"]),
        Kind::LegacyTemplate => {
            let mut templates = by_name(&cluster.templates);
            for mappings in templates.values_mut().filter_map(|body| body.get_mut("mappings")) {
                *mappings = typeless(mappings).into();
            }
            templates
        }
    }
}
