//! The steps that move the alias and prune its generations.

use super::planner::{Planned, Planner, refuse};
use crate::load::error::LoadErrorKind::IndexOperation;
use crate::load::generation::{self, Generation};
use crate::load::state::Kind;
use crate::load::step::{AliasMove, Op};

impl Planner<'_> {
    /// The generations in the order in which they will have been live, once the alias has moved.
    fn history_after_move(&self) -> Vec<Generation> {
        let options = self.options;
        let cluster = self.cluster;
        let history = cluster.history().into_iter().filter(|_| !options.nuke);
        let mut history: Vec<_> = history.cloned().collect();
        if let [live] = &cluster.named.indices[..]
            && cluster.named.kind == Kind::Alias
            && !options.nuke
            && history.iter().all(|it| it.name != live.name)
        {
            history.push(Generation::foreign(&live.name));
        }
        let previous = history.iter().rposition(|it| !cluster.named.contains(&it.name));
        let incoming = match self.new_generation() {
            Some(name) => Generation::parse(&options.index, &name, &[]),
            None => previous.filter(|_| options.rollback).map(|at| history.remove(at)),
        };
        history.extend(incoming);
        history
    }

    pub(super) fn publish(&mut self) -> Planned<()> {
        let options = self.options;
        let cluster = self.cluster;
        let alias = options.index.clone();
        let is_new = self.new_generation().is_some();
        if !is_new && !options.rollback {
            return Ok(());
        }
        let history = self.history_after_move();
        let incoming = history.last().filter(|it| !cluster.named.contains(&it.name));
        let Some(to) = incoming.map(|it| it.name.clone()) else {
            let message = format!("{alias} has no earlier generation to go back to");
            return refuse(IndexOperation, message, &[]);
        };
        let from = if options.nuke { Vec::new() } else { cluster.named.names() };
        if options.rollback {
            if from.iter().all(|live| generation::time(&alias, live).is_some() && *live < to) {
                self.warn(format!("{to} is newer than what is live: this undoes a rollback"));
            }
            // A closed or broken index must not go live.
            self.push(Op::Count { index: to.clone(), exact: false });
        }

        let check = Op::CheckUnwritten { indices: from.join(",") };
        let is_reindex = self.plan.size.is_reindex;
        let is_plain = cluster.named.kind == Kind::Index;
        // A write can land between the check and the move. A generation is looked at again after
        // it, but a plain index is gone by then.
        if is_reindex && is_plain {
            self.push(Op::BlockWrites { index: alias.clone() });
        }
        self.extend(is_reindex.then(|| check.clone()));
        if is_plain
            && !options.nuke
            && options.keep_last != 1
            && let Some(generation) = generation::predecessor(&alias, &to)
        {
            self.push(Op::KeepAsGeneration { index: alias.clone(), generation });
        }

        let reorders = generation::reorder(&alias, &Vec::from_iter(&history), cluster.now);
        self.push(Op::MoveAlias(AliasMove { alias, from, to, is_new, reorders }));
        self.extend((is_reindex && !is_plain).then_some(check));
        Ok(())
    }

    pub(super) fn prune(&mut self) {
        let options = self.options;
        let cluster = self.cluster;
        // With nothing live, the generations are all that is left.
        if !options.alias || options.nuke || !self.ends_with_index() {
            return;
        }
        let moves = self.created.is_some() || options.rollback;
        let mut history = self.history_after_move();
        history.retain(|it| it.is_ours(&options.index));
        let kept = if options.keep_last == 0 { history.len() } else { options.keep_last };
        for Generation { name, .. } in &history[..history.len().saturating_sub(kept)] {
            let was_live = cluster.named.contains(name);
            if moves || !was_live {
                self.push(Op::Prune { generation: name.clone(), was_live });
            }
        }
        for Generation { name, mark, .. } in &cluster.generations {
            match mark.clone().filter(|_| !cluster.named.contains(name)) {
                Some(_) if options.keep_last == 0 => self.warn(format!(
                    "{name} is from a load that has not finished; a limit on the generations to \
                     keep would delete it"
                )),
                Some(mark) => self.push(Op::PruneUnfinished { generation: name.clone(), mark }),
                None => {}
            }
        }
    }
}
