//! What a cluster says about some indices and how far their shards have come.

use std::collections::BTreeMap;

use es_pipe_client::cluster::expression;
use es_pipe_client::cluster::search::Scope;
use es_pipe_client::cluster::{Cluster, is_withheld, send_once, unavailable};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

const DEFAULT_WINDOW: usize = 10_000;

/// An index's settings, each under its whole name.
#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Settings(pub(super) Map<String, Value>);

impl Settings {
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.text(name) == Some("true")
    }

    /// Changes when the index is made anew or restored. Serverless does not tell it.
    pub(super) fn identity(&self) -> String {
        ["index.uuid", "index.history.uuid"]
            .map(|name| self.text(name).unwrap_or_default())
            .concat()
    }
}

/// The most hits that a search of all these indices may ask for.
pub(super) fn window<'a>(settings: impl Iterator<Item = &'a Settings>) -> usize {
    let windows = settings.filter_map(|each| each.text("index.max_result_window")?.parse().ok());
    windows.fold(DEFAULT_WINDOW, usize::min).max(1)
}

/// An index or a data stream to mirror.
#[derive(Debug, Clone, Default)]
pub(super) struct Original {
    pub(super) name: String,
    pub(super) is_stream: bool,
    /// The index itself, or the stream's backing indices.
    pub(super) indices: BTreeMap<String, Settings>,
    /// Empty if the cluster does not tell its sequence numbers.
    pub(super) shards: Vec<Shard>,
    /// Changes with the mappings and the aliases. Empty if the cluster does not tell.
    pub(super) definitions_version: String,
}

/// A primary shard, at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Shard {
    pub(super) index: String,
    pub(super) number: u32,
    pub(super) node: String,
    /// Changes when the shard's numbers start anew.
    pub(super) history: String,
    /// Rises at a failover, which may undo the latest writes.
    pub(super) term: u64,
    /// Every write with a lower number is done, on every copy.
    pub(super) durable: u64,
    /// The number that the next write will take.
    pub(super) end: u64,
    pub(super) bytes: u64,
}

impl Shard {
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.index, self.number)
    }
}

impl Original {
    pub(super) fn identities(&self) -> Vec<String> {
        self.indices.values().map(Settings::identity).collect()
    }

    pub(super) fn scope(&self, cluster: &Cluster) -> Scope {
        let (cluster, window) = (cluster.clone(), window(self.indices.values()));
        Scope { cluster, index: self.name.clone(), preference: None, window }
    }

    /// Only the primary is sure to show, after a refresh, all that it has counted.
    pub(super) fn scope_of(&self, shard: &Shard, cluster: &Cluster) -> Scope {
        let preference = Some(format!("_shards:{}|_prefer_nodes:{}", shard.number, shard.node));
        Scope { index: shard.index.clone(), preference, ..self.scope(cluster) }
    }

    /// Whether nothing was written between the two surveys, as far as they can tell.
    pub(super) fn is_unchanged_since(&self, earlier: &Self) -> bool {
        let place = |shard: &Shard| (shard.history.clone(), shard.term, shard.end);
        self.identities() == earlier.identities()
            && self.shards.iter().map(place).eq(earlier.shards.iter().map(place))
    }
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub(super) originals: Vec<Original>,
    /// What the expression matches but a mirror does not take, and why.
    pub(super) left_out: Vec<(String, &'static str)>,
    /// Why there are no sequence numbers, if there are none.
    pub(super) refusal: Option<String>,
}

/// The indices and data streams that `expression` names, without their shards.
pub(super) async fn list(cluster: &Cluster, expression: &str) -> Result<Survey> {
    #[derive(Deserialize)]
    struct Listed {
        #[serde(default)]
        settings: Settings,
        data_stream: Option<String>,
    }
    let request = cluster.get([expression]).query("expand_wildcards", "open,closed");
    let request =
        request.query("flat_settings", true).query("filter_path", "*.settings,*.data_stream");
    let listed: BTreeMap<String, Listed> = cluster.found(request).await?.unwrap_or_default();

    let (mut originals, mut left_out) = (BTreeMap::<String, Original>::new(), Vec::new());
    for (index, Listed { settings, data_stream }) in listed {
        let stream = data_stream.filter(|_| !expression::names(expression, &index));
        let name = stream.as_ref().unwrap_or(&index);
        if name.starts_with('.') && !expression::names(expression, name) {
            left_out.push((index, "it is a system index"));
        } else if settings.is_on("index.verified_before_close") {
            left_out.push((index, "it is closed"));
        } else {
            let original = originals.entry(name.clone()).or_default();
            (original.name, original.is_stream) = (name.clone(), stream.is_some());
            original.indices.insert(index, settings);
        }
    }
    Ok(Survey { originals: originals.into_values().collect(), left_out, refusal: None })
}

/// The same, with the shards if the cluster tells of them.
pub(super) async fn survey(cluster: &Cluster, expression: &str) -> Result<Survey> {
    let attempt = || async {
        let mut survey = list(cluster, expression).await?;
        if survey.originals.is_empty() {
            let closed =
                survey.left_out.iter().map(|(name, why)| format!(" ({name}: {why})")).next();
            let (cluster, why) = (&cluster.client, closed.unwrap_or_default());
            let message =
                format!("{cluster} has no index to mirror in {expression}{why}; check the name");
            return Err(Error::new(ErrorKind::Input, message));
        }
        match add_shards(cluster, expression, &mut survey.originals).await {
            Err(error) if error.kind() == ErrorKind::Denied => {
                survey.refusal = Some(error.to_string())
            }
            other => other?,
        }
        Ok(survey)
    };
    cluster.with_retries(attempt).await
}

/// Another look at one original.
pub(super) async fn again(cluster: &Cluster, original: &Original) -> Result<Original> {
    let mut found = survey(cluster, &original.name).await?.originals;
    let mut now = found.pop().filter(|now| now.name == original.name).ok_or_else(|| {
        Error::new(ErrorKind::Input, format!("{} has become an alias", original.name))
    })?;
    if original.shards.is_empty() {
        now.shards.clear();
    }
    Ok(now)
}

async fn add_shards(cluster: &Cluster, expression: &str, originals: &mut [Original]) -> Result<()> {
    let statistics = statistics(cluster, expression).await?;
    // Asked second, so that the mappings' version covers every write that was counted.
    let wanted = ["primary_terms", "mapping_version", "aliases_version"];
    let wanted = wanted.map(|member| format!("metadata.indices.*.{member}")).join(",");
    let request = cluster.get(["_cluster", "state", "metadata", expression]);
    let state: Value = offered(&request.query("filter_path", wanted)).await?;
    for original in originals {
        for (index, settings) in &original.indices {
            let metadata = &state["metadata"]["indices"][index];
            for mut shard in statistics.primaries(index, settings)? {
                let term = metadata["primary_terms"][shard.number.to_string()].as_u64();
                shard.term =
                    term.ok_or_else(|| unavailable(format!("{index} has no primary terms")))?;
                original.shards.push(shard);
            }
            original.definitions_version +=
                &format!("{}.{} ", metadata["mapping_version"], metadata["aliases_version"]);
        }
    }
    Ok(())
}

/// One attempt. The error is of kind `Denied` if the cluster will not say.
async fn offered<T: serde::de::DeserializeOwned>(request: &es_pipe_client::Request) -> Result<T> {
    let reply = send_once(request).await?;
    match is_withheld(&reply) {
        true => Err(reply.to_error().with_kind(ErrorKind::Denied)),
        false => reply.success()?.json(),
    }
}

/// One attempt. The error is of kind `Denied` if the cluster will not say.
pub(super) async fn statistics(cluster: &Cluster, expression: &str) -> Result<Statistics> {
    let wanted = ["routing", "seq_no", "commit.user_data.history_uuid", "store.size_in_bytes"];
    let wanted = wanted.map(|member| format!("indices.*.shards.*.{member}")).join(",");
    let request = cluster.get([expression, "_stats", "store"]).query("level", "shards");
    offered(&request.query("filter_path", wanted + ",indices.*.uuid")).await
}

#[derive(Deserialize)]
pub(super) struct Statistics {
    #[serde(default)]
    indices: BTreeMap<String, Value>,
}

impl Statistics {
    /// Every primary of an index, less its term. One that is missing may soon be back.
    pub(super) fn primaries(&self, index: &str, settings: &Settings) -> Result<Vec<Shard>> {
        let found = self.indices.get(index).filter(|found| {
            found["uuid"].as_str().is_some_and(|uuid| settings.text("index.uuid") == Some(uuid))
        });
        let primary = |number: u32| {
            let copies = found?["shards"][number.to_string()].as_array()?;
            let copy = copies.iter().find(|copy| {
                copy["routing"]["primary"] == true && copy["routing"]["state"] != "INITIALIZING"
            })?;
            let after =
                |name: &str| u64::try_from(copy["seq_no"][name].as_i64()?.checked_add(1)?).ok();
            Some(Shard {
                index: index.into(),
                number,
                node: copy["routing"]["node"].as_str()?.into(),
                history: copy["commit"]["user_data"]["history_uuid"].as_str()?.into(),
                term: 0,
                durable: after("global_checkpoint")?,
                end: after("max_seq_no")?,
                bytes: copy["store"]["size_in_bytes"].as_u64()?,
            })
        };
        let count = settings.text("index.number_of_shards").and_then(|count| count.parse().ok());
        let shards = count.and_then(|count| (0..count).map(primary).collect());
        shards.ok_or_else(|| unavailable(format!("not every shard of {index} is active")))
    }
}
