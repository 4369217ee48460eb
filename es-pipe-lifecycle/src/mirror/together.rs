//! Works on many pairs side by side, so that their requests and their saves
//! [go together](es_pipe_client::cluster::gather).

use std::collections::BTreeMap;
use std::sync::Mutex;

use es_pipe_client::cluster::gather::wait_for_lull;
use es_pipe_core::{Error, ErrorKind, Result};
use futures::future::join_all;

use super::journal::Journal;
use super::state::PairState;
use crate::lock;

/// The most pairs in a group. Each may need a connection of its own.
const MOST_PAIRS: usize = 400;
/// A pair with more than this to read works alone, since it then has the memory to itself.
const MOST_BYTES_OF_A_PAIR: u64 = 2 << 20;
const MOST_BYTES_OF_A_GROUP: u64 = 64 << 20;
/// The most changes of definitions that wait for a cluster's master at once.
pub(super) const CHANGES_AT_ONCE: usize = 50;
pub(super) const QUESTIONS_AT_ONCE: usize = MOST_PAIRS;

/// Groups of pairs that can work side by side, from the bytes that each has to read, if it knows.
/// Those that work alone come last.
pub(super) fn groups(loads: impl IntoIterator<Item = (String, Option<u64>)>) -> Vec<Vec<String>> {
    let mut groups = Vec::<Vec<String>>::new();
    let mut alone = Vec::new();
    let mut bytes = 0;
    for (name, load) in loads {
        let Some(load) = load.filter(|&load| load <= MOST_BYTES_OF_A_PAIR) else {
            alone.push(vec![name]);
            continue;
        };
        bytes += load;
        match groups.last_mut() {
            Some(group) if group.len() < MOST_PAIRS && bytes <= MOST_BYTES_OF_A_GROUP => {
                group.push(name);
            }
            _ => {
                groups.push(vec![name]);
                bytes = load;
            }
        }
    }
    groups.extend(alone);
    groups
}

/// Does the work, `at_once` pieces at a time. No piece is dropped half done: an error ends it only
/// once its wave is over.
pub(super) async fn in_waves<T>(
    at_once: usize,
    work: Vec<impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    let mut done = Vec::new();
    let mut work = work.into_iter().peekable();
    while work.peek().is_some() {
        let wave: Vec<_> = work.by_ref().take(at_once).collect();
        for result in join_all(wave).await {
            done.push(result?);
        }
    }
    Ok(done)
}

/// The journal, while a group of pairs works. One save takes the states of all that wait for one.
pub(super) struct Saver<'a> {
    /// With the failure of a save, so that a group does not wait for a broken store pair by pair.
    journal: tokio::sync::Mutex<(&'a mut Journal, Option<(ErrorKind, String)>)>,
    unsaved: Mutex<BTreeMap<String, PairState>>,
    is_shared: bool,
}

impl<'a> Saver<'a> {
    pub(super) fn new(journal: &'a mut Journal, is_shared: bool) -> Self {
        Self { journal: (journal, None).into(), unsaved: Mutex::default(), is_shared }
    }

    pub(super) async fn save(&self, source: &str, state: PairState) -> Result<()> {
        lock(&self.unsaved).insert(source.into(), state);
        let (journal, failure) = &mut *self.journal.lock().await;
        if !lock(&self.unsaved).contains_key(source) {
            return Ok(());
        }
        if self.is_shared && failure.is_none() {
            wait_for_lull(|| lock(&self.unsaved).len()).await;
        }
        let states = lock(&self.unsaved).clone();
        journal.state.pairs.extend(states.clone());
        if let Some((kind, message)) = failure.clone().filter(|_| self.is_shared) {
            return Err(Error::new(kind, message));
        }
        if let Err(error) = journal.save().await {
            *failure = Some((error.kind(), format!("{error:#}")));
            return Err(error);
        }
        lock(&self.unsaved).retain(|source, state| states.get(source) != Some(state));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_pairs_share_a_group_up_to_its_budget_and_the_others_come_last_and_alone() {
        let small = (0..40).map(|n| (format!("s{n}"), Some(MOST_BYTES_OF_A_PAIR)));
        let large = [("large".to_owned(), Some(u64::MAX)), ("unknown".to_owned(), None)];
        let groups = groups(large.into_iter().chain(small));
        assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [32, 8, 1, 1]);
        assert_eq!(groups[2..].concat(), ["large", "unknown"]);
    }
}
