//! What a comparison of answers has found, and the verdict on it. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::Value;

use super::definitions::Comparison;
use super::searches::{Case, Outcome, Searched, name_of};

/// A message has this many lines of differences, and quotes this many characters of a value.
const LINES_SHOWN: usize = 20;
const CHARACTERS_SHOWN: usize = 160;

/// One way in which a target differs from its source, or may.
#[derive(Debug, Clone)]
pub(super) struct Finding {
    /// Empty for a search.
    target: String,
    /// The name under which the user can accept it.
    name: String,
    what: String,
    weight: Weight,
    /// It is not known to differ, but could not be compared.
    is_unproved: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Weight {
    Fault,
    /// A write to the source would explain it.
    FaultIfStill,
    /// The user has given the target such a definition.
    Meant,
}

impl Finding {
    pub(super) fn new(target: &str, name: &str, what: impl Into<String>) -> Self {
        Self {
            target: target.into(),
            name: name.into(),
            what: what.into(),
            weight: Weight::Fault,
            is_unproved: false,
        }
    }

    pub(super) fn unproved(self) -> Self {
        Self { is_unproved: true, ..self }
    }

    pub(super) fn if_still(self) -> Self {
        Self { weight: Weight::FaultIfStill, ..self }
    }

    pub(super) fn meant(self) -> Self {
        Self { weight: Weight::Meant, ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.target.is_empty() {
            write!(f, "{}: ", self.target)?;
        }
        write!(f, "{} {}", self.name.escape_debug(), self.what)
    }
}

/// Words for a value that is one thing in the input and another in the output.
pub(super) fn contrast(verb: &str, ours: &Value, theirs: &Value) -> String {
    let [ours, theirs] = [ours, theirs].map(|value| {
        let text = if value.is_null() { "(none)".into() } else { value.to_string() };
        match text.char_indices().nth(CHARACTERS_SHOWN) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    });
    format!("{verb} {ours} in the input, and {theirs} in the output")
}

/// What was compared, and found to answer the same on both sides. It prints as a line for people.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AnswerReport {
    /// The target and the path of each.
    fields: BTreeSet<[String; 2]>,
    /// By the place of each search that was run.
    overlaps: BTreeMap<usize, Option<f64>>,
}

impl AnswerReport {
    /// How many fields were probed, in all indices together.
    pub fn fields(&self) -> usize {
        self.fields.len()
    }

    /// The number of each search, from 1, and the share of its top hits that both sides give. A
    /// search has none if it gives no hits, or they all rank the same.
    pub fn overlaps(&self) -> impl Iterator<Item = (usize, Option<f64>)> {
        self.overlaps.iter().map(|(place, overlap)| (place + 1, *overlap))
    }
}

impl fmt::Display for AnswerReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} field{}", self.fields(), if self.fields() == 1 { "" } else { "s" })?;
        match self.overlaps.len() {
            0 => {}
            1 => f.write_str(" and 1 search")?,
            searches => write!(f, " and {searches} searches")?,
        }
        let ranked: Vec<_> =
            self.overlaps.iter().filter_map(|(place, it)| Some((*place, (*it)?))).collect();
        let Some((place, least)) = ranked.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return Ok(());
        };
        let mean = ranked.iter().map(|(_, share)| share).sum::<f64>() / ranked.len() as f64;
        write!(f, "; the top hits overlap by {:.0}%", mean * 100.0)?;
        if *least < mean {
            write!(f, " on average, and by {:.0}% in {}", least * 100.0, name_of(*place))?;
        }
        Ok(())
    }
}

/// The result of an [`AnswerCheck`](super::AnswerCheck).
#[derive(Debug)]
pub struct Findings {
    findings: Vec<Finding>,
    searches: Vec<Searched>,
    probed: BTreeSet<[String; 2]>,
    /// By target, the fields whose values were not the same in any sampled document.
    unsampled: BTreeMap<String, BTreeSet<String>>,
    /// The targets whose definitions were all there.
    complete: BTreeSet<String>,
    /// The targets whose sources took writes.
    behind: BTreeSet<String>,
}

impl Findings {
    pub(super) fn new(comparisons: &[Comparison], searches: Vec<Searched>) -> Self {
        let mut unsampled = BTreeMap::<_, BTreeSet<_>>::new();
        let mut probed = BTreeSet::new();
        for comparison in comparisons {
            for probe in &comparison.probes {
                if probe.is_decided() {
                    probed.insert([comparison.pair.target.clone(), probe.name().into()]);
                } else if probe.state.is_in_use && probe.is_searchable() && comparison.keeps_values
                {
                    let target = comparison.pair.target.clone();
                    unsampled.entry(target).or_default().insert(probe.name().to_owned());
                }
            }
        }
        let findings = comparisons.iter().flat_map(|it| it.findings.iter().cloned()).collect();
        let complete = comparisons.iter().filter(|it| !it.lacks_fields);
        let complete = complete.map(|it| it.pair.target.clone()).collect();
        Self { findings, searches, probed, unsampled, complete, behind: BTreeSet::new() }
    }

    /// Names the targets whose sources may have taken writes since they were found the same.
    #[must_use]
    pub fn with_writes_to(self, behind: BTreeSet<String>) -> Self {
        Self { behind, ..self }
    }

    /// Whether any source may have.
    pub fn has_seen_writes(&self) -> bool {
        !self.behind.is_empty()
    }

    /// Fails for the differences that are certain. The rest is [left open](super::AnswerCheck::finish).
    pub fn check(&self) -> Result<()> {
        self.warn_of_meant();
        fail_for(self.faults())
    }

    /// The last word. What writes to the source have left open is a failure.
    pub fn report(self) -> Result<AnswerReport> {
        self.warn_of_meant();
        let mut faults = self.faults();
        let what = "cannot be compared while the input takes writes";
        for searched in self.searches.iter().filter(|it| self.outcome_of(it).is_none()) {
            faults.push(Finding::new("", &name_of(searched.case.place), what).unproved());
        }
        for (target, fields) in self.unsampled.iter().filter(|(it, _)| self.behind.contains(*it)) {
            faults.extend(fields.iter().map(|field| Finding::new(target, field, what).unproved()));
        }
        fail_for(faults)?;
        Ok(self.summary())
    }

    /// `later` has decided what this left open.
    pub(super) fn settled_by(self, later: Self) -> Result<AnswerReport> {
        fail_for(later.faults())?;
        let mut report = self.summary();
        report.fields.extend(later.probed.iter().cloned());
        report.overlaps.extend(later.summary().overlaps);
        Ok(report)
    }

    /// A target is open too if it is new, or lacked a field that its source had just mapped.
    pub(super) fn has_open_fields(&self, target: &str) -> bool {
        !self.complete.contains(target)
            || (self.behind.contains(target) && self.unsampled.contains_key(target))
    }

    pub(super) fn is_open(&self, target: &str, field: &str) -> bool {
        !self.complete.contains(target)
            || self.unsampled.get(target).is_some_and(|fields| fields.contains(field))
    }

    /// Those that differed over all documents, which writes may explain.
    pub(super) fn open_searches(&self) -> Vec<Case> {
        let open = self.searches.iter().filter(|it| matches!(it.outcome, Outcome::Different(_)));
        open.map(|searched| searched.case.clone()).collect()
    }

    fn outcome_of<'a>(&self, searched: &'a Searched) -> Option<&'a Outcome> {
        let is_behind = searched.case.targets.iter().any(|target| self.behind.contains(target));
        match searched.outcome {
            Outcome::Different(_) if is_behind => searched.among_same.as_ref(),
            _ => Some(&searched.outcome),
        }
    }

    fn faults(&self) -> Vec<Finding> {
        let counts = |finding: &&Finding| match finding.weight {
            Weight::Fault => true,
            Weight::FaultIfStill => !self.behind.contains(&finding.target),
            Weight::Meant => false,
        };
        let mut faults: Vec<_> = self.findings.iter().filter(counts).cloned().collect();
        for searched in &self.searches {
            if let Some(Outcome::Different(what) | Outcome::Failed(what)) =
                self.outcome_of(searched)
            {
                faults.push(Finding::new("", &name_of(searched.case.place), what));
            }
        }
        faults
    }

    fn summary(&self) -> AnswerReport {
        let overlap = |searched: &Searched| match self.outcome_of(searched)? {
            Outcome::Same(overlap) => Some((searched.case.place, *overlap)),
            _ => None,
        };
        AnswerReport {
            fields: self.probed.clone(),
            overlaps: self.searches.iter().filter_map(overlap).collect(),
        }
    }

    fn warn_of_meant(&self) {
        let meant: Vec<_> =
            self.findings.iter().filter(|it| it.weight == Weight::Meant).cloned().collect();
        if !meant.is_empty() {
            tracing::warn!(
                "the output has definitions of its own, which are not probed:{}",
                lines(&meant)
            );
        }
    }
}

/// Each begins with its line break.
fn lines(findings: &[Finding]) -> String {
    let mut lines: String =
        findings.iter().take(LINES_SHOWN).map(|it| format!("\n  {it}")).collect();
    if findings.len() > LINES_SHOWN {
        lines += &format!("\n  and {} more", findings.len() - LINES_SHOWN);
    }
    lines
}

/// The remedy that accepts the differences with these names.
pub(crate) fn accepting<'a>(names: impl IntoIterator<Item = &'a str>) -> Remedy {
    let names = BTreeSet::from_iter(names);
    let is_safe_to_type =
        |name: &&str| name.chars().all(|it| it.is_alphanumeric() || "._-@".contains(it));
    match names.len() <= LINES_SHOWN && names.iter().all(is_safe_to_type) {
        true => Remedy::SetTo("accept_difference", Vec::from_iter(names).join(",")),
        false => Remedy::Set("accept_difference"),
    }
}

fn fail_for(faults: Vec<Finding>) -> Result<()> {
    if faults.is_empty() {
        return Ok(());
    }
    let remedy = accepting(faults.iter().map(|fault| fault.name.as_str()));
    let lines = lines(&faults);
    let message = match faults.iter().all(|fault| fault.is_unproved) {
        true => format!(
            "cannot prove that the output answers as the input does:{lines}\nMend that, unless you \
             can do without this part of the proof"
        ),
        false => format!(
            "the output does not answer as the input does:{lines}\nMend that, unless it is meant"
        ),
    };
    Err(Error::new(ErrorKind::Output, message).with_remedy(remedy))
}
