//! The index or data stream that a source is mirrored to, and the mark that makes it ours.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Flavor;
use es_pipe_client::cluster::search::Scope;
use es_pipe_client::cluster::{Cluster, IndexSettings};
use es_pipe_core::{Error, ErrorKind, Result};
use es_pipe_sources::changes::survey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::safety;
use crate::definitions::backing::older_copies;
use crate::definitions::followed::Followed;
use crate::definitions::refusal::{REPLICAS, give_way};
use crate::definitions::{FINAL_PIPELINE, IndexDefinition, Overrides};

/// The mark's place in the mappings' `_meta`.
const MARK: &str = "es_pipe_mirror";
pub(super) const MARK_VERSION: u64 = 1;

/// Says whose mirror a target is: a stored format. It is kept in the target itself, so that it
/// comes into being with it, and needs no checkpoint.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) version: u64,
    pub(super) source: String,
    /// The identities of the source's indices.
    pub(super) sources: Vec<String>,
    /// A copy of the target has the mark too, but another name.
    pub(super) target: String,
    /// We made the target, so its definitions follow the source's.
    pub(super) is_created: bool,
    /// Names and values of the settings to put back. As members, their dots would be paths.
    pub(super) held: Vec<(String, Value)>,
    /// Every alias that we have put on it.
    pub(super) aliases: BTreeSet<String>,
    pub(super) cut_over: Option<Timestamp>,
    /// The source's settings, as the target last took them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) followed: Option<Followed>,
}

impl Mark {
    pub(super) fn new(source: &survey::SourceIndex, target: &str, is_created: bool) -> Self {
        Self::of(source.name.clone(), source.identities(), target, is_created)
    }

    pub(super) fn of(source: String, sources: Vec<String>, target: &str, is_created: bool) -> Self {
        let target = target.into();
        Self { version: MARK_VERSION, source, sources, target, is_created, ..Self::default() }
    }

    /// Notes the value to put back in a setting.
    fn hold(&mut self, setting: &str, value: Value) {
        match self.held.iter_mut().find(|(name, _)| name == setting) {
            Some((_, held)) => *held = value,
            None => self.held.push((setting.into(), value)),
        }
    }

    /// Puts the mark into `mappings`, beside whatever else their `_meta` holds.
    pub(super) fn stamp(&self, mappings: &mut Map<String, Value>) {
        let mut meta =
            mappings.get("_meta").and_then(Value::as_object).cloned().unwrap_or_default();
        meta.insert(MARK.into(), json!(self));
        mappings.insert("_meta".into(), meta.into());
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Target {
    pub(super) name: String,
    pub(super) is_stream: bool,
    /// The index itself, or the stream's backing indices.
    pub(super) indices: BTreeMap<String, IndexSettings>,
    pub(super) aliases: Map<String, Value>,
    pub(super) mark: Option<Mark>,
    /// For a stream: the backing index for each of its source's, but for the write index.
    pub(super) older_copies: BTreeMap<String, String>,
    /// Its backing indices each name their source in `_meta`, so only the newest takes the mark.
    has_copies: bool,
    /// The `_meta` of the newest index.
    meta: Value,
}

/// What the cluster says of an index.
#[derive(Clone, Deserialize)]
struct Found {
    settings: IndexSettings,
    #[serde(default)]
    aliases: Map<String, Value>,
    #[serde(default)]
    mappings: Value,
    data_stream: Option<String>,
}

/// The indices behind `name`, or `None` if there is no such name.
async fn find(cluster: &Cluster, name: &str) -> Result<Option<BTreeMap<String, Found>>> {
    let request = |names: &str| {
        let wanted = "*.settings,*.aliases,*.data_stream,*.mappings._meta";
        cluster.get([names]).query("flat_settings", true).query("filter_path", wanted)
    };
    let of_all = |list: String| async move {
        let request = request(&list).query("ignore_unavailable", true);
        let mut by_name = BTreeMap::<String, BTreeMap<String, Found>>::new();
        for (index, found) in cluster.found::<BTreeMap<String, Found>>(request).await.ok()?? {
            let name = found.data_stream.as_ref().unwrap_or(&index).clone();
            by_name.entry(name).or_default().insert(index, found);
        }
        Some(by_name.into_iter().collect())
    };
    match cluster.together_by_name(name, of_all).await {
        None => cluster.found(request(name)).await,
        found => Ok(found),
    }
}

impl Target {
    /// What `name` is on the cluster, if it is anything.
    pub(super) async fn look(cluster: &Cluster, name: &str) -> Result<Option<Self>> {
        let Some(found) = find(cluster, name).await? else { return Ok(None) };
        let mut target = Self { name: name.into(), ..Self::default() };
        let mut backing = BTreeMap::new();
        for (index, found) in found {
            target.is_stream = found.data_stream.as_deref() == Some(name);
            if index != name && !target.is_stream {
                let message =
                    format!("{name} is an alias; name the index to mirror to, such as {index}");
                return Err(Error::usage(message));
            }
            target.meta = found.mappings["_meta"].clone();
            if target.meta[MARK]["version"].as_u64() > Some(MARK_VERSION) {
                let message = format!("a newer es-pipe mirrors to {name}: upgrade to continue");
                return Err(Error::new(ErrorKind::Output, message));
            }
            target.mark = Mark::deserialize(&target.meta[MARK]).ok().or(target.mark);
            target.aliases.extend(found.aliases);
            if target.is_stream {
                let settings = found.settings.0.clone();
                let mappings = found.mappings.as_object().cloned().unwrap_or_default();
                backing.insert(
                    index.clone(),
                    IndexDefinition { settings, mappings, ..Default::default() },
                );
            }
            target.indices.insert(index, found.settings);
        }
        target.older_copies = older_copies(&backing);
        target.has_copies = backing.values().any(|index| index.marked_source().is_some());
        match target.indices.is_empty() {
            true => {
                Err(Error::new(ErrorKind::Output, format!("the cluster says nothing of {name}")))
            }
            false => Ok(Some(target)),
        }
    }

    /// The fence: it fails if the target was cut over to, taken over or deleted since we looked.
    /// Each change to a target comes right after it, and so after whatever was read to decide on it.
    pub(super) async fn look_again(&self, cluster: &Cluster) -> Result<Self> {
        safety::check_fence(self, Self::look(cluster, &self.name).await?)
    }

    /// When it was cut over to, if it was.
    pub(super) fn cut_over(&self) -> Option<Timestamp> {
        self.mark.as_ref().filter(|mark| mark.target == self.name)?.cut_over
    }

    /// The name of the source that its mark gives.
    pub(super) fn source(&self) -> Option<&str> {
        self.mark.as_ref().map(|mark| mark.source.as_str())
    }

    pub(super) fn shares_an_index_with(&self, other: &Self) -> bool {
        self.indices.iter().any(|(name, settings)| {
            other.indices.get(name).is_some_and(|theirs| theirs.identity() == settings.identity())
        })
    }

    /// Changes when the target is made anew, or a stream loses its oldest documents.
    pub(super) fn identity(&self) -> String {
        self.indices.values().next().map(IndexSettings::identity).unwrap_or_default()
    }

    pub(super) fn scope(&self, cluster: &Cluster) -> Scope {
        survey::scope(cluster, &self.name, &self.indices)
    }

    /// How many writes it has ever taken, if the cluster tells.
    pub(super) async fn writes(&self, cluster: &Cluster) -> Result<Option<u64>> {
        let attempt = || async {
            // A stream may have rolled over since we looked.
            let now = if self.is_stream { Self::look(cluster, &self.name).await? } else { None };
            let statistics = cluster.shared_shard_statistics_once(&self.name).await?;
            let mut writes = 0;
            for (index, settings) in &now.as_ref().unwrap_or(self).indices {
                writes +=
                    statistics.primaries(index, settings)?.iter().map(|s| s.end()).sum::<u64>();
            }
            Ok(writes)
        };
        match cluster.with_retries(attempt).await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
            Err(error) if error.kind() != ErrorKind::Other => Err(error),
            // It may have been deleted since we looked, and the fence then says so.
            Err(error) => Err(self.look_again(cluster).await.err().unwrap_or(error)),
            Ok(writes) => Ok(Some(writes)),
        }
    }

    /// Stores the mark as `change` leaves it, unless the newest index has just that.
    pub(super) async fn remark(
        &mut self,
        cluster: &Cluster,
        change: impl FnOnce(&mut Mark),
    ) -> Result<()> {
        let mut mark = self.mark.clone().unwrap_or_default();
        change(&mut mark);
        if self.meta[MARK] != json!(mark) {
            let mappings = Map::from_iter([("_meta".to_owned(), self.meta.clone())]);
            self.put_mappings(cluster, mappings, mark).await?;
        }
        Ok(())
    }

    pub(super) async fn put_mappings(
        &mut self,
        cluster: &Cluster,
        mut mappings: Map<String, Value>,
        mark: Mark,
    ) -> Result<()> {
        mark.stamp(&mut mappings);
        let meta = mappings["_meta"].clone();
        // Left out, it stays as it is, so a slow request cannot undo the mark of a cut-over.
        if meta == self.meta {
            mappings.remove("_meta");
        }
        if !mappings.is_empty() {
            self.look_again(cluster).await?;
            let newest = self.indices.keys().next_back().filter(|_| self.has_copies);
            cluster
                .change(cluster.put([newest.unwrap_or(&self.name), "_mapping"]).json(&mappings))
                .await?;
        }
        self.meta = meta;
        self.mark = Some(mark);
        Ok(())
    }

    /// Its final pipeline, if it has one. The mark keeps the name, since a killed run leaves the
    /// setting at `_none`.
    pub(super) async fn note_final_pipeline(
        &mut self,
        cluster: &Cluster,
    ) -> Result<Option<String>> {
        let mut pipelines = self.indices.values().filter_map(|each| each.text(FINAL_PIPELINE));
        if let Some(name) = pipelines.next_back().filter(|&name| name != "_none").map(Value::from) {
            self.remark(cluster, |mark| mark.hold(FINAL_PIPELINE, name)).await?;
        }
        Ok(self.held_pipeline().map(Into::into))
    }

    fn held_pipeline(&self) -> Option<&str> {
        let held = &self.mark.as_ref()?.held;
        held.iter().find(|(setting, _)| setting == FINAL_PIPELINE)?.1.as_str()
    }

    /// Whether the final pipeline that should be off is on.
    pub(super) fn runs_final_pipeline(&self) -> bool {
        self.held_pipeline().is_some_and(|held| {
            self.indices.values().any(|each| each.text(FINAL_PIPELINE) == Some(held))
        })
    }

    /// Whether a rollover would turn its final pipeline on.
    pub(super) fn can_roll_into_pipeline(&self) -> bool {
        self.is_stream && self.held_pipeline().is_some()
    }

    /// Turns refresh off for a first copy, and as many replicas as the cluster's zones allow.
    pub(super) async fn hold_for_speed(&mut self, cluster: &Cluster) -> Result<()> {
        if cluster.flavor().await? == Flavor::Serverless {
            return Ok(());
        }
        self.hold(cluster, &[(REPLICAS, "0"), ("index.refresh_interval", "-1")]).await
    }

    /// Changes settings until they are [released](Self::release_speed).
    pub(super) async fn hold(
        &mut self,
        cluster: &Cluster,
        meanwhile: &[(&str, &str)],
    ) -> Result<()> {
        let newest = self.indices.values().last().cloned().unwrap_or_default();
        // The mark is first to know what to put back.
        self.remark(cluster, |mark| {
            for (name, _) in meanwhile {
                mark.hold(name, newest.text(name).into());
            }
        })
        .await?;
        let settings = meanwhile.iter().map(|&(name, value)| (name.into(), value.into()));
        self.put_own_settings(cluster, Map::from_iter(settings)).await
    }

    /// Puts back what was held for speed.
    pub(super) async fn release_speed(&mut self, cluster: &Cluster) -> Result<()> {
        self.release(cluster, |name| name != FINAL_PIPELINE, None).await
    }

    /// Puts back all that was held, and marks the target as in use from now on.
    pub(super) async fn hand_over(&mut self, cluster: &Cluster, time: Timestamp) -> Result<()> {
        self.release(cluster, |_| true, Some(time)).await
    }

    async fn release(
        &mut self,
        cluster: &Cluster,
        is_due: impl Fn(&str) -> bool,
        cut_over: Option<Timestamp>,
    ) -> Result<()> {
        let held = self.mark.iter().flat_map(|mark| mark.held.clone());
        let (due, kept): (Vec<_>, _) = held.partition(|(name, _)| is_due(name));
        if !due.is_empty() {
            self.put_own_settings(cluster, due.into_iter().collect()).await?;
        }
        self.remark(cluster, |mark| (mark.held, mark.cut_over) = (kept, cut_over)).await
    }

    async fn put_own_settings(
        &mut self,
        cluster: &Cluster,
        settings: Map<String, Value>,
    ) -> Result<()> {
        self.put_settings(cluster, &self.name, settings.clone(), &Overrides::default()).await?;
        self.indices.values_mut().for_each(|each| each.0.extend(settings.clone()));
        Ok(())
    }

    /// Changes the settings of the target, or of one of its indices, as far as the cluster lets
    /// it. It says where the cluster insisted on others.
    pub(super) async fn put_settings(
        &self,
        cluster: &Cluster,
        index: &str,
        settings: Map<String, Value>,
        given: &Overrides,
    ) -> Result<Vec<String>> {
        let mut settings = Value::from(settings);
        let mut changes = Vec::new();
        while settings != json!({}) {
            self.look_again(cluster).await?;
            let put = cluster.change(cluster.put([index, "_settings"]).json(&settings)).await;
            let Err(error) = put else { break };
            changes.push(give_way(&mut settings, "", &error.to_string(), given).ok_or(error)?);
        }
        Ok(changes)
    }
}
