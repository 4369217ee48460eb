//! The results, and their Markdown.

use std::cell::RefCell;

use crate::chart::Bars;
use crate::meter::Sample;

/// What a figure should be.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The figure is only shown.
    None,
}

#[derive(Default)]
pub(crate) struct Report {
    notes: RefCell<Vec<String>>,
    findings: RefCell<Vec<String>>,
    measurements: RefCell<Vec<String>>,
    bars: RefCell<Vec<Bars>>,
}

impl Report {
    pub(crate) fn note(&self, note: String) {
        let mut notes = self.notes.borrow_mut();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn measurement(&self, work: &str, program: &str, sample: Sample) {
        let cell = |value: f64, decimals: usize| match value > 0.0 {
            true => format!("{value:.decimals$}"),
            false => "–".to_owned(),
        };
        let figures = [
            cell(sample.wall_seconds, 2),
            cell(sample.cpu_seconds, 2),
            cell(sample.peak_mib, 0),
            cell(sample.wire_bytes / 1e6, 1),
        ];
        let row = format!("| {work} | {program} | {} |", figures.join(" | "));
        self.measurements.borrow_mut().push(row);
    }

    pub(crate) fn ratio(&self, work: &str, measure: &str, ratio: f64, target: Target) {
        self.finding(work, measure, (ratio, 2, "×"), target);
    }

    pub(crate) fn memory(&self, work: &str, sample: Sample, limit_mib: f64) {
        self.finding(work, "Peak memory", (sample.peak_mib, 0, " MiB"), Target::AtMost(limit_mib));
    }

    pub(crate) fn cores(&self, work: &str, sample: Sample) {
        let cores = sample.cpu_seconds / sample.wall_seconds;
        self.finding(work, "Cores kept busy", (cores, 1, ""), Target::None);
    }

    pub(crate) fn checkpoint(&self, work: &str, with: Sample, without: Sample) {
        let ratio = with.cpu_seconds / without.cpu_seconds;
        self.ratio(work, "CPU with a checkpoint ÷ without", ratio, Target::AtMost(1.1));
    }

    /// The figure is a value, its decimals and its unit.
    pub(crate) fn finding(
        &self,
        work: &str,
        measure: &str,
        figure: (f64, usize, &str),
        target: Target,
    ) {
        let (value, decimals, unit) = figure;
        let verdict = |met| if met { "met" } else { "**missed**" };
        let (target, verdict) = match target {
            Target::AtLeast(least) => (format!("≥ {least}{unit}"), verdict(value >= least)),
            Target::AtMost(most) => (format!("≤ {most}{unit}"), verdict(value <= most)),
            Target::None => (String::new(), ""),
        };
        let row =
            format!("| {work} | {measure} | {value:.decimals$}{unit} | {target} | {verdict} |");
        self.findings.borrow_mut().push(row);
    }

    pub(crate) fn chart(&self, bars: Bars) {
        self.bars.borrow_mut().push(bars);
    }

    pub(crate) fn bars(&self) -> Vec<Bars> {
        self.bars.borrow().clone()
    }

    pub(crate) fn markdown(&self) -> String {
        format!(
            "- {}\n\n\
             | Work | Measure | Result | Target | |\n|---|---|--:|--:|---|\n{}\n\n\
             | Work | Program | Time, s | CPU, s | Peak MiB | Sent, MB |\n|---|---|--:|--:|--:|--:|\n{}",
            self.notes.borrow().join("\n- "),
            grouped(&self.findings.borrow()),
            grouped(&self.measurements.borrow()),
        )
    }
}

/// Leaves out a row's first cell where it repeats the one above.
fn grouped(rows: &[String]) -> String {
    let mut above = "";
    let rows = rows.iter().map(|row| {
        let (first, rest) = row.split_once(" | ").unwrap_or_default();
        if std::mem::replace(&mut above, first) == first {
            format!("| | {rest}")
        } else {
            row.clone()
        }
    });
    rows.collect::<Vec<_>>().join("\n")
}

/// A number with commas between its thousands.
pub(crate) fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}
