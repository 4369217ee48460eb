//! A mirror's progress, its summary and its part of the report.

use std::convert::Infallible;

use es_pipe::lifecycle::{Lag, MirrorReport, WriteBlock};
use es_pipe::{Mirror, Result};
use indicatif::ProgressBar;
use serde_json::json;
use tokio::time::Instant;

use super::console::LogLevel;
use super::progress::{LINE_EVERY, TICK, style};
use super::session::Session;
use crate::units::{counted, grouped};

impl Session {
    /// Shows `mirror` while `work` runs it, and says what it did. `flags_back` are for the
    /// command that undoes a cut-over.
    pub(crate) async fn run_mirror(
        &self,
        mirror: Mirror,
        flags_back: &str,
        work: impl AsyncFnOnce(Mirror) -> Result<MirrorReport>,
    ) -> Result<()> {
        let began = Instant::now();
        let session = self.clone();
        self.state().mirror = Some(MirrorReport::default());
        let mirror = mirror.watch(move |report| session.state().mirror = Some(report.clone()));
        let result = tokio::select! {
            result = work(mirror) => result,
            never = self.show_mirror() => match never {},
        };
        self.console().set_bar(None);

        let report = self.mirror_report();
        let seconds = began.elapsed().as_secs_f64();
        let rejected = self.state().rejects_seen;
        let command_back = report.block().map(|block| command_back(block, flags_back));
        let mut members = json!(report);
        members["way_back_command"] = command_back.clone().and_then(Result::ok).into();
        self.add_to_report("mirror", members.clone());
        self.add_to_report("read", report.written() + report.compared() + rejected);
        self.add_to_report("written", report.written());
        self.add_to_report("rejected", rejected);
        self.add_to_report("seconds", seconds);
        let verb = if result.is_ok() { "Mirrored in" } else { "The mirror ended after" };
        if !self.args().quiet && (result.is_ok() || report.written() + report.deleted() > 0) {
            let summary = format!("{verb} {seconds:.3} seconds: {}", describe_counts(&report));
            self.console().say(LogLevel::Info, "summary", &summary, json!(report));
        }
        self.show_answers(report.answers().filter(|_| result.is_ok()));
        // Whoever is not told this has a source that takes no writes, so `--quiet` does not hide it.
        if let Some(block) = report.block() {
            self.console().say(LogLevel::Info, "cut_over", &describe_block(block), json!(report));
        }
        if let Some(command) = command_back {
            let text = match command {
                Ok(command) => format!(
                    "To mirror every later change back, run this. Add any login that was in an \
                     address, and --cut-over to return the writers:\n{command}"
                ),
                Err(why) => format!("There is no way back, since {why}"),
            };
            self.console().say(LogLevel::Info, "way_back", &text, members);
        }
        result.map(drop)
    }

    fn mirror_report(&self) -> MirrorReport {
        self.state().mirror.clone().unwrap_or_default()
    }

    async fn show_mirror(&self) -> Infallible {
        let is_drawn = self.console().can_draw() && !self.args().quiet;
        let bar =
            is_drawn.then(|| ProgressBar::new(0).with_style(style("{spinner:.cyan} {wide_msg}")));
        self.console().set_bar(bar.clone());
        loop {
            tokio::time::sleep(if is_drawn { TICK } else { LINE_EVERY }).await;
            let report = self.mirror_report();
            let text = format!("{}; {}", describe_counts(&report), describe_lag(report.lag()));
            match &bar {
                Some(bar) => {
                    bar.set_message(text);
                    bar.tick();
                }
                None if self.args().quiet => {}
                None => self.say(LogLevel::Info, "progress", &text, json!(report)),
            }
        }
    }
}

fn describe_counts(report: &MirrorReport) -> String {
    let [written, deleted, compared] =
        [report.written(), report.deleted(), report.compared()].map(grouped);
    let compared = (report.compared() > 0).then(|| format!(", {compared} found the same"));
    format!("{written} written, {deleted} deleted{}", compared.unwrap_or_default())
}

fn describe_block(block: &WriteBlock) -> String {
    let seconds = block.took().as_secs_f64();
    let verdict = match block.is_from_earlier_run() {
        true => "Cut over by an earlier run, which found both sides equal",
        false => "Cut over: both sides are equal",
    };
    let done = format!("{verdict}. Writes were blocked for {seconds:.1} seconds until then");
    match block.lift_command() {
        Some(command) => format!("{done}, and still are. To lift the block:\n{command}"),
        None => format!("{done}, by a block from before, which stays"),
    }
}

fn command_back(block: &WriteBlock, flags: &str) -> Result<String, &'static str> {
    let way = block.way_back()?;
    Ok(format!("es-pipe {} {} {flags}", shell_word(way.input()), shell_word(way.output())))
}

/// `text` as a shell takes it literally.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

pub(crate) fn describe_lag(lag: Lag) -> String {
    let documents = lag.documents().map(|documents| counted(documents, "doc"));
    let time = lag.time().map(|time| format!("{:.1} s", time.as_secs_f64()));
    match Vec::from_iter(documents.into_iter().chain(time)).join(" and ") {
        unknown if unknown.is_empty() => "not caught up yet".into(),
        amount => format!("{amount} behind"),
    }
}
