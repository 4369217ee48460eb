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

impl Target {
    /// The target in words, and whether `value` meets it.
    fn judge(self, value: f64, unit: &str) -> Option<(String, bool)> {
        match self {
            Self::AtLeast(least) => Some((format!("≥ {least}{unit}"), value >= least)),
            Self::AtMost(most) => Some((format!("≤ {most}{unit}"), value <= most)),
            Self::None => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Report {
    notes: RefCell<Vec<String>>,
    lines: RefCell<Vec<Line>>,
    bars: RefCell<Vec<Bars>>,
}

/// One line of the table: what a program's run cost, or a figure that follows from several runs.
struct Line {
    work: String,
    measure: String,
    result: String,
    /// The target, and whether it is met.
    target: Option<(String, bool)>,
    sample: Option<Sample>,
}

impl Report {
    pub(crate) fn note(&self, note: String) {
        let mut notes = self.notes.borrow_mut();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn measurement(&self, work: &str, program: &str, sample: Sample) {
        let figures = [
            (sample.wall_seconds, 2, "s"),
            (sample.cpu_seconds, 2, "s of CPU"),
            (sample.peak_mib, 0, "MiB"),
            (sample.wire_bytes / 1e6, 1, "MB sent"),
        ];
        let known = figures.into_iter().filter(|(value, ..)| *value > 0.0);
        let cells = known.map(|(value, decimals, unit)| format!("{value:.decimals$} {unit}"));
        self.lines.borrow_mut().push(Line {
            work: work.into(),
            measure: program.into(),
            result: Vec::from_iter(cells).join(", "),
            target: None,
            sample: Some(sample),
        });
    }

    pub(crate) fn ratio(&self, work: &str, measure: &str, ratio: f64, target: Target) {
        self.finding(work, measure, (ratio, 2, "×"), target);
    }

    /// The target goes beside the measurement that already shows the figure, if there is one.
    pub(crate) fn memory(&self, work: &str, sample: Sample, limit_mib: f64) {
        let target = Target::AtMost(limit_mib);
        let shows_it = |line: &&mut Line| {
            line.work == work && line.sample.is_some_and(|it| it.peak_mib == sample.peak_mib)
        };
        if let Some(line) = self.lines.borrow_mut().iter_mut().find(shows_it) {
            line.target = target.judge(sample.peak_mib, " MiB");
            return;
        }
        self.finding(work, "Peak memory", (sample.peak_mib, 0, " MiB"), target);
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
        self.lines.borrow_mut().push(Line {
            work: work.into(),
            measure: measure.into(),
            result: format!("{value:.decimals$}{unit}"),
            target: target.judge(value, unit),
            sample: None,
        });
    }

    pub(crate) fn chart(&self, bars: Bars) {
        self.bars.borrow_mut().push(bars);
    }

    pub(crate) fn bars(&self) -> Vec<Bars> {
        self.bars.borrow().clone()
    }

    pub(crate) fn markdown(&self) -> String {
        let mut text = format!("- {}\n\n", self.notes.borrow().join("\n- "));
        text += "| Work | Program or measure | Result | Target | |\n|---|---|--:|--:|---|";
        let lines = self.lines.borrow();
        let mut lines = Vec::from_iter(lines.iter());
        let works = Vec::from_iter(lines.iter().map(|line| &line.work));
        lines.sort_by_key(|line| works.iter().position(|work| **work == line.work));
        for of_one_work in lines.chunk_by(|a, b| a.work == b.work) {
            let mut work = format!(" {} ", of_one_work[0].work);
            for Line { measure, result, target, .. } in of_one_work {
                let (target, verdict) = match target {
                    Some((target, true)) => (target.as_str(), "met"),
                    Some((target, false)) => (target.as_str(), "**missed**"),
                    None => ("", ""),
                };
                text += &format!("\n|{work}| {measure} | {result} | {target} | {verdict} |");
                work = " ".into();
            }
        }
        text
    }
}

/// A number with commas between its thousands.
pub(crate) fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}
