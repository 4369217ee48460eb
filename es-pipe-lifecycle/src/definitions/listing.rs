//! What a dry run prints of a plan for definitions. No I/O.

use std::fmt;

use super::plan::{Creation, DefinitionPlan};

const NEVER: &str = "users and roles, cluster settings, snapshot repositories, transforms, \
                     enrich policies, alerts and dashboards, which es-pipe never carries";

impl DefinitionPlan {
    /// Writes a section for each fate that something has. `also` is what comes along besides.
    pub(crate) fn list(&self, f: &mut impl fmt::Write, also: Vec<String>) -> fmt::Result {
        let mut comes_along = Vec::from_iter(self.dependencies.iter().map(ToString::to_string));
        for target in &self.targets {
            let name = &target.name;
            let backing = target.missing_backing().iter();
            comes_along
                .extend(backing.map(|it| format!("the backing index {} of {name}", it.source)));
            let policy = target.policy.iter().map(|policy| &policy.name);
            comes_along.extend(
                policy.map(|it| format!("the policy {it} of {name}, from the job's end on")),
            );
        }
        comes_along.extend(also);
        let mut left_behind = self.notes.left_behind.clone();
        left_behind
            .extend(self.unused.iter().map(|it| format!("{it}, which no index of the job uses")));
        if self.targets.iter().any(|target| target.creation != Creation::None) {
            left_behind.push(NEVER.into());
        }
        let untried = "some definitions, as this login or server may not simulate them";
        let sections = [
            ("Comes along", comes_along),
            ("Rewritten", [&self.notes.rewrites[..], &self.adapted[..]].concat()),
            ("Left behind", left_behind),
            ("Not tried", Vec::from_iter(self.is_untried.then(|| untried.to_owned()))),
            ("Cannot be carried", self.notes.obstacles.clone()),
        ];
        for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{heading}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}
