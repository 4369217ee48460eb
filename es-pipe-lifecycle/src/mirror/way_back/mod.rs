//! The mirror that undoes a cut-over: from the targets to their sources, as of that moment.
//!
//! A cut-over makes a `listing` of the targets' keys, and saves the state that such a mirror would have
//! if it had just caught up. The first run with the two sides swapped takes that state as its own.
//! `names` leads back to the old indices, and `guard` keeps them blocked as much as it can.

mod given;
mod guard;
mod listing;
mod names;

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Flavor;
use es_pipe_core::Result;
use serde::{Deserialize, Serialize};

use self::given::Given;
pub(super) use self::guard::{
    block_again, check_unmarked, guarded, has_other_writes, mark_targets, note_all_open, unblock,
    unblock_for_good,
};
pub(super) use self::listing::Listing;
use self::names::Renaming;
use super::config::MirrorConfig;
use super::report::WayBack;
use super::state::{PairState, State};
use crate::definitions::carried_as_they_are;

/// The output that keeps each name, as a job's state spells it.
const SAME_NAMES: &str = "{_index}";

/// What a way back knows besides its pairs: a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Returning {
    pub(super) renaming: Renaming,
    /// The old indices that the cut-over has blocked.
    blocked: Vec<String>,
    #[serde(default)]
    pub(super) given: Given,
    /// The aliases that came along, so that an old index loses one that the new side has since lost.
    #[serde(default)]
    aliases: BTreeSet<String>,
}

/// Where the way back begins: a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Departure {
    new_cluster: String,
    indices: String,
    old_cluster: String,
    /// The name of the old index, if there is only one.
    only_name: Option<String>,
    keeps_versions: bool,
    returning: Returning,
    pairs: BTreeMap<String, PairState>,
}

impl Departure {
    pub(super) fn addresses(&self) -> WayBack {
        let address =
            |cluster: &str, names: &str| format!("{cluster}/{}", names.replace('%', "%25"));
        let output = self.only_name.as_ref().map(|name| address(&self.old_cluster, name));
        WayBack {
            input: address(&self.new_cluster, &self.indices),
            output: output.unwrap_or_else(|| self.old_cluster.clone()),
        }
    }

    fn is_for(&self, job: &State) -> bool {
        let names = self.only_name.as_deref().unwrap_or(SAME_NAMES);
        job.input == format!("{}/{}", self.new_cluster, self.indices)
            && job.output == format!("{}/{names}", self.old_cluster)
    }
}

/// The state of the way back, if `saved` was cut over and `asked` has its addresses. Else `saved`.
pub(super) fn turn_if_asked(saved: State, asked: &State) -> State {
    let cut = saved.cut_over.as_ref().filter(|_| saved.is_cut_over());
    let departure = cut.and_then(|cut| cut.way_back.clone()).filter(|it| it.is_for(asked));
    let Some(departure) = departure else { return saved };
    let mut turned = asked.clone();
    turned.token = saved.token_back();
    turned.as_of = saved.as_of;
    turned.carried = carried_as_they_are(&saved.carried);
    turned.keeps_versions = departure.keeps_versions;
    turned.returning = Some(departure.returning);
    turned.pairs = departure.pairs;
    turned
}

/// Why a cut-over can have no way back, if that is so.
pub(super) async fn obstacle(config: &MirrorConfig) -> Result<Option<&'static str>> {
    let old = config.from.about().await?;
    let is_too_old = old.flavor() == Flavor::Elasticsearch
        && old.version().is_some_and(|version| version.major() < 7);
    Ok(match config.transform {
        Some(_) => Some("the documents were transformed, and that cannot be undone"),
        None => is_too_old.then_some("Elasticsearch 6 can only be read"),
    })
}
