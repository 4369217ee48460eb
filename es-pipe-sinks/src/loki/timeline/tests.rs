//! Runs the timeline against a model of Loki, in a job that is killed at random moments.

use std::collections::{BTreeMap, VecDeque};

use super::slots::GENERATION;
use super::stream::MILLISECOND;
use super::*;
use crate::loki::HOUR;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Document {
    stream: u64,
    time: i64,
    text: u64,
    trace: Option<u8>,
}

/// Loki before 3.7: of the lines with one stream, time and text, the first to arrive is kept.
type Loki = BTreeMap<(u64, i64, u64), Document>;

fn rules() -> Rules {
    Rules { window: HOUR, is_checkpointed: true, ..Rules::default() }
}

fn place(
    timeline: &mut Timeline,
    line: &Document,
    sequence: usize,
    is_replayed: bool,
) -> Placement {
    let metadata = line.trace.iter().map(|trace| ("trace", trace.to_string())).collect();
    let new_line = NewLine {
        stream: line.stream,
        stream_in_loki: line.stream,
        sequence: sequence as u64,
        is_replayed,
        original_time: line.time,
        text_hash: line.text,
        metadata: &metadata,
        is_whole_document: false,
    };
    timeline.place(&new_line).unwrap()
}

/// The input is in groups of documents that sort as equal. A saved position lies between two
/// groups.
struct Job {
    groups: Vec<Vec<Document>>,
    /// Whether each run reads a group in another order.
    shuffles: bool,
    rules: Rules,
    saved: (usize, String),
    ever_read: usize,
    loki: Loki,
    maybe_twice: usize,
}

impl Job {
    fn new(groups: Vec<Vec<Document>>, shuffles: bool, rules: Rules) -> Self {
        let saved = (0, serde_json::to_string(&SavedTimeline::default()).unwrap());
        Self { groups, shuffles, rules, saved, ever_read: 0, loki: Loki::new(), maybe_twice: 0 }
    }

    /// Takes `steps` random steps, and returns whether the job has ended.
    fn run(&mut self, steps: usize, random: &mut fastrand::Rng) -> bool {
        let mut timeline = Timeline::new(self.rules, serde_json::from_str(&self.saved.1).unwrap());
        let first = self.saved.0;
        let replayed_until = self.ever_read;
        let mut lines = Vec::<(Document, Placement)>::new();
        let mut group_ends = vec![0];
        let mut queues = BTreeMap::<u64, VecDeque<usize>>::new();
        for _ in 0..steps {
            let next = first + group_ends.len() - 1;
            let unfinished = queues.values().filter_map(|queue| queue.front().copied()).min();
            let save = |timeline: &mut Timeline| {
                let groups =
                    group_ends.partition_point(|&end| end <= unfinished.unwrap_or(usize::MAX));
                let state = timeline.save(group_ends[groups - 1] as u64);
                (first + groups - 1, serde_json::to_string(&state).unwrap())
            };
            match random.u8(..8) {
                _ if next == self.groups.len() && unfinished.is_none() => return true,
                0 => self.saved = save(&mut timeline),
                1..4 if next < self.groups.len() => {
                    let mut group = self.groups[next].clone();
                    if self.shuffles {
                        random.shuffle(&mut group);
                    }
                    for line in group {
                        let placed =
                            place(&mut timeline, &line, lines.len(), next < replayed_until);
                        queues.entry(line.stream).or_default().push_back(lines.len());
                        lines.push((line, placed));
                    }
                    group_ends.push(lines.len());
                    self.ever_read = self.ever_read.max(next + 1);
                }
                _ => {
                    let Some((&stream, queue)) = random.choice(&mut queues) else { continue };
                    let push: Vec<_> =
                        queue.iter().copied().take(random.usize(1..8 + lines.len() / 20)).collect();
                    let sent = push.iter().map(|&at| &lines[at]).filter(|it| !it.1.was_pushed);
                    if let Some(newest) = sent.clone().map(|it| it.1.time).max() {
                        if timeline.begin_push(stream, push[push.len() - 1] as u64, newest) {
                            self.saved = save(&mut timeline);
                        }
                        for (line, placed) in sent {
                            self.loki
                                .entry((stream, placed.time, line.text))
                                .or_insert(line.clone());
                            self.maybe_twice += usize::from(placed.may_show_twice);
                        }
                    }
                    // Otherwise the reply is lost.
                    if random.u8(..5) > 0 {
                        queue.drain(..push.len());
                        push.iter().for_each(|&at| timeline.finish(stream, at as u64).unwrap());
                    }
                }
            }
        }
        false
    }

    /// Runs the job to its end. Returns how many lines Loki lacks, and how many it has in excess.
    fn finish(&mut self, steps: usize, random: &mut fastrand::Rng) -> (i64, i64) {
        while !self.run(random.usize(1..steps), random) {}
        let mut balance = BTreeMap::<&Document, i64>::new();
        self.groups.iter().flatten().for_each(|line| *balance.entry(line).or_default() -= 1);
        self.loki.values().for_each(|line| *balance.entry(line).or_default() += 1);
        assert!(
            self.loki.iter().all(|(key, line)| (0..MILLISECOND).contains(&(key.1 - line.time)))
        );
        (balance.values().map(|&n| (-n).max(0)).sum(), balance.values().map(|&n| n.max(0)).sum())
    }
}

fn line(random: &mut fastrand::Rng, millisecond: i64, has_traces: bool) -> Document {
    let trace = has_traces.then(|| random.u8(..3));
    Document {
        stream: random.u64(..2),
        time: millisecond * MILLISECOND,
        text: random.u64(..2),
        trace,
    }
}

#[test]
fn lines_in_order_of_time_arrive_once_in_any_order_within_a_millisecond() {
    for seed in 0..400 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let has_traces = seed % 2 == 0;
        let mut group = |n| (0..random.u8(1..9)).map(|_| line(random, n, has_traces)).collect();
        let rules = Rules { forbids_shared_times: seed % 3 == 0, ..rules() };
        let mut job = Job::new((1..20).map(&mut group).collect(), true, rules);
        assert_eq!((job.finish(40, random), job.maybe_twice), ((0, 0), 0), "seed {seed}");
    }
}

#[test]
fn lines_in_any_other_order_arrive_once() {
    for seed in 0..600 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let spread = 1 + seed as i64 % 5;
        let mut group = |n: i64| {
            let millisecond = 1 + n / 6 + random.i64(0..spread);
            vec![line(random, millisecond, seed % 2 == 0)]
        };
        let mut job = Job::new((0..60).map(&mut group).collect(), false, rules());
        assert_eq!((job.finish(40, random), job.maybe_twice), ((0, 0), 0), "seed {seed}");
    }
}

#[test]
fn a_millisecond_too_large_to_remember_loses_nothing_and_counts_what_it_may_repeat() {
    for seed in 0..3 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let lines = (0..12 * GENERATION).map(|_| line(random, 1, false)).collect();
        let mut job = Job::new(vec![lines], true, rules());
        job.run(60, random);
        let (missing, extra) = job.finish(usize::MAX, random);
        assert!(
            missing == 0 && extra as usize <= job.maybe_twice,
            "seed {seed}: {missing}, {extra}"
        );
    }
}

#[test]
fn only_a_duplicate_moves_and_never_onto_another() {
    let mut timeline = Timeline::new(rules(), SavedTimeline::default());
    let lines =
        [(1, 10, 1), (1, 10, 2), (2, 10, 1), (1, 12, 1), (1, 10, 1), (1, 10, 1), (1, 11, 1)];
    let times = lines.into_iter().enumerate().map(|(sequence, (stream, time, text))| {
        place(&mut timeline, &Document { stream, time, text, trace: None }, sequence, false).time
    });
    assert_eq!(times.collect::<Vec<_>>(), [10, 10, 10, 12, 11, 13, 14]);
}

#[test]
fn a_new_line_among_those_that_count_as_pushed_fails_every_later_run() {
    let line =
        |millisecond| Document { stream: 1, time: millisecond * MILLISECOND, text: 1, trace: None };
    let mut timeline = Timeline::new(rules(), SavedTimeline::default());
    for (sequence, millisecond) in [1, 3, 4].into_iter().enumerate() {
        place(&mut timeline, &line(millisecond), sequence, false);
        timeline.finish(1, sequence as u64).unwrap();
    }
    let mut timeline = Timeline::new(rules(), timeline.save(0));
    assert!(
        [0, 1].iter().all(|&n| place(&mut timeline, &line(n + 1), n as usize, true).was_pushed)
    );
    assert_eq!([timeline.finish(1, 0), timeline.finish(1, 1)], [Ok(()), Err(InputChanged)]);
    let mut timeline = Timeline::new(rules(), timeline.save(1));
    place(&mut timeline, &line(2), 0, true);
    assert_eq!(timeline.finish(1, 0), Err(InputChanged));
}
