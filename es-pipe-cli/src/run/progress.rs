//! Progress: a bar on a terminal, and a line every few seconds anywhere else.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::Duration;

use es_pipe_core::Report;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::console::LogLevel;
use super::ending;
use super::session::Session;
use super::summary::Target;
use crate::units::grouped;

pub(super) const TICK: Duration = Duration::from_millis(100);
pub(super) const LINE_EVERY: Duration = Duration::from_secs(5);
/// Rates are averaged over this long, since replies come in bursts.
const WINDOW: Duration = Duration::from_secs(10);
const BAR_STEPS: u64 = 1000;

pub(super) async fn show(session: Session) {
    if session.args().quiet {
        return;
    }
    let mut pace = Pace::default();
    let mut last_line = Duration::ZERO;
    let mut bar = None;
    loop {
        tokio::time::sleep(TICK).await;
        let (report, shares_screen, dry_run) = {
            let state = session.state();
            let shares_screen = state.target == Target::Stdout && io::stdout().is_terminal();
            (state.report.clone(), shares_screen, state.dry_run)
        };
        let Some(report) = report else { continue };
        // The run's clock stands still once it is over, while a command does its later steps.
        if !pace.add(Sample::of(&report)) {
            if pace.idle_ticks == 10 && bar.take().is_some() {
                session.console().set_bar(None);
            }
            continue;
        }
        let text = pace.describe(&report, dry_run);
        if !session.console().can_draw() {
            if report.elapsed() >= last_line + LINE_EVERY {
                last_line = report.elapsed();
                say(&session, &report, &pace, text);
            }
        } else if !shares_screen {
            draw(bar.get_or_insert_with(|| new_bar(&session)), &report, text);
        }
    }
}

fn say(session: &Session, report: &Report, pace: &Pace, text: String) {
    let mut details = ending::counts(report);
    details.insert("fraction_done".into(), report.fraction_done().into());
    details.insert("per_second".into(), pace.per_second().into());
    details.insert("seconds_left".into(), pace.time_left().map(|left| left.as_secs()).into());
    let percent = report.fraction_done().map(|done| format!("{:.0}%, ", (done * 100.0).floor()));
    let message = percent.unwrap_or_default() + &text;
    session.say(LogLevel::Info, "progress", &message, details.into());
}

fn new_bar(session: &Session) -> ProgressBar {
    let bar = ProgressBar::new(BAR_STEPS).with_style(style("{msg}"));
    session.console().set_bar(Some(bar.clone()));
    bar
}

fn draw(bar: &ProgressBar, report: &Report, text: String) {
    bar.set_style(style(match report.fraction_done() {
        Some(_) => "{bar:24.cyan/blue} {percent:>3}%  {wide_msg}",
        None => "{spinner:.cyan} {wide_msg}",
    }));
    let done = report.fraction_done().unwrap_or_default();
    bar.update(|state| state.set_pos((done * BAR_STEPS as f64) as u64));
    bar.set_message(text);
}

pub(super) fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

#[derive(Clone, Copy)]
struct Sample {
    at: Duration,
    finished: u64,
    fraction: Option<f64>,
}

impl Sample {
    fn of(report: &Report) -> Self {
        let finished = report.written() + report.filtered() + report.rejected();
        Self { at: report.elapsed(), finished, fraction: report.fraction_done() }
    }
}

/// The recent past, so that neither a resumed job's earlier counts nor a slow start skew the rate.
#[derive(Default)]
struct Pace {
    samples: VecDeque<Sample>,
    idle_ticks: u64,
}

impl Pace {
    /// Whether the sample is a new one.
    fn add(&mut self, sample: Sample) -> bool {
        match self.samples.back() {
            Some(last) if last.at == sample.at => {
                self.idle_ticks += 1;
                return false;
            }
            // A command has begun another pipeline.
            Some(last) if last.at > sample.at => self.samples.clear(),
            _ => {}
        }
        self.idle_ticks = 0;
        self.samples.retain(|old| old.at + WINDOW >= sample.at);
        self.samples.push_back(sample);
        true
    }

    fn span(&self) -> Option<(Sample, Sample, f64)> {
        let first = *self.samples.front()?;
        let last = *self.samples.back()?;
        (last.at > first.at).then(|| (first, last, (last.at - first.at).as_secs_f64()))
    }

    fn per_second(&self) -> u64 {
        self.span().map_or(0, |(first, last, seconds)| {
            (last.finished.saturating_sub(first.finished) as f64 / seconds).round() as u64
        })
    }

    fn time_left(&self) -> Option<Duration> {
        let (first, last, seconds) = self.span()?;
        let from = first.fraction.unwrap_or_default();
        let to = last.fraction?;
        Duration::try_from_secs_f64((1.0 - to) * seconds / (to - from)).ok()
    }

    fn describe(&self, report: &Report, dry_run: bool) -> String {
        let done = if dry_run { report.filtered() } else { report.written() };
        let mut text = format!("{} docs, {}/s", grouped(done), grouped(self.per_second()));
        if let Some(left) = self.time_left() {
            text += &format!(", {} left", HumanDuration(left));
        }
        if report.rejected() > 0 {
            text += &format!(", {} rejected", grouped(report.rejected()));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pace(samples: &[(u64, u64, f64)]) -> Pace {
        let mut pace = Pace::default();
        for &(seconds, finished, fraction) in samples {
            pace.add(Sample {
                at: Duration::from_secs(seconds),
                finished,
                fraction: Some(fraction),
            });
        }
        pace
    }

    #[test]
    fn the_rate_and_the_time_left_follow_the_recent_past() {
        let pace = pace(&[(0, 0, 0.0), (60, 9000, 0.25), (64, 9400, 0.5)]);
        assert_eq!((pace.per_second(), pace.time_left()), (100, Some(Duration::from_secs(8))));
    }

    #[test]
    fn a_stalled_run_promises_no_time() {
        let pace = pace(&[(1, 50, 0.5), (2, 50, 0.5)]);
        assert_eq!((pace.per_second(), pace.time_left()), (0, None));
    }
}
