//! Sends like questions about many indices in one request.
//!
//! A job works on each index in a future of its own, and asks as if it were alone. While it
//! [gathers](Client::gather), questions of one kind that come at about the same time go together.
//! That only saves requests: whoever gets no answer from the joint one asks alone, and so meets its
//! own error. A joint request is sent after each of its questions was asked, so no answer is stale.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot::{self, error::TryRecvError};

use super::{Cluster, expression};
use crate::Client;

/// A request goes once no question has joined it for this long.
const LULL: Duration = Duration::from_millis(10);
const MOST_LULLS: usize = 50;

/// A client's queues, one for each kind of question.
#[derive(Debug, Default)]
pub(crate) struct Queues {
    gatherings: AtomicUsize,
    by_kind: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

/// Questions go together for as long as this lives.
#[derive(Debug)]
pub struct Gathering(Arc<Queues>);

impl Drop for Gathering {
    fn drop(&mut self) {
        self.0.gatherings.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Queue<Q, A> {
    waiting: Mutex<Vec<(Q, oneshot::Sender<A>)>>,
    /// Held by whoever sends the joint request.
    turn: tokio::sync::Mutex<()>,
}

impl Client {
    #[doc(hidden)]
    pub fn gather(&self) -> Gathering {
        self.queues.gatherings.fetch_add(1, Ordering::Relaxed);
        Gathering(Arc::clone(&self.queues))
    }
}

impl Cluster {
    pub fn is_gathering(&self) -> bool {
        self.client.queues.gatherings.load(Ordering::Relaxed) > 0
    }

    /// The answer from a joint request, or `None` if the caller must ask alone. The two types tell
    /// the kind of question. `ask_all` gives an answer for each question, in order.
    pub async fn together<Q: Send + 'static, A: Send + 'static, F>(
        &self,
        question: impl FnOnce() -> Q,
        ask_all: impl FnOnce(Vec<Q>) -> F,
    ) -> Option<A>
    where
        F: Future<Output = Vec<Option<A>>>,
    {
        if !self.is_gathering() {
            return None;
        }
        let queue = self.queue::<Q, A>()?;
        let waiting = || queue.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let (sender, mut answer) = oneshot::channel();
        waiting().push((question(), sender));
        let _turn = tokio::select! {
            biased;
            answer = &mut answer => return answer.ok(),
            turn = queue.turn.lock() => turn,
        };
        match answer.try_recv() {
            Err(TryRecvError::Empty) => {}
            answer => return answer.ok(),
        }
        wait_for_lull(|| waiting().len()).await;
        let mut all = std::mem::take(&mut *waiting());
        all.retain(|(_, sender)| !sender.is_closed());
        let (questions, senders): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        if questions.len() > 1 {
            for (sender, found) in senders.into_iter().zip(Box::pin(ask_all(questions)).await) {
                if let Some(found) = found {
                    let _ = sender.send(found);
                }
            }
        }
        answer.try_recv().ok()
    }

    /// The same for a question about the index `name`. `ask` takes a list of names for a URL, and
    /// gives what it has found by name.
    pub async fn together_by_name<A: Clone + Send + 'static, F>(
        &self,
        name: &str,
        ask: impl Fn(String) -> F,
    ) -> Option<A>
    where
        F: Future<Output = Option<Vec<(String, A)>>>,
    {
        let ask_all = |names: Vec<String>| async move {
            let mut found = HashMap::new();
            for list in expression::lists(&names) {
                found.extend(ask(list).await.into_iter().flatten());
            }
            names.iter().map(|name| found.get(name).cloned()).collect()
        };
        self.together(|| name.to_owned(), ask_all).await
    }

    fn queue<Q: Send + 'static, A: Send + 'static>(&self) -> Option<Arc<Queue<Q, A>>> {
        let new = || Queue::<Q, A> { waiting: Mutex::default(), turn: Default::default() };
        let mut queues = self.client.queues.by_kind.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = queues.entry(TypeId::of::<(Q, A)>()).or_insert_with(|| Arc::new(new()));
        Arc::clone(queue).downcast().ok()
    }
}

/// The same answer for each name of a list.
pub fn for_each_of<A: Clone>(list: &str, answer: A) -> Vec<(String, A)> {
    list.split(',').map(|name| (name.to_owned(), answer.clone())).collect()
}

/// Waits, for half a second at most, until `count` has stopped rising.
pub async fn wait_for_lull(count: impl Fn() -> usize) {
    for _ in 0..MOST_LULLS {
        let before = count();
        tokio::time::sleep(LULL).await;
        if count() == before {
            break;
        }
    }
}
