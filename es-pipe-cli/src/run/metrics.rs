//! The run's counts and latencies in Prometheus's text format.

use std::fmt::{Display, Write};
use std::time::Duration;

use es_pipe::lifecycle::MirrorReport;
use es_pipe::pipeline::Report;
use es_pipe::{Error, ErrorKind};

/// The upper bounds of the latency histogram, in seconds.
const BUCKETS: [f64; 13] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60.];

/// What the report does not count: the requests to the sink.
#[derive(Default)]
pub(super) struct Metrics {
    ok: u64,
    throttled: u64,
    failed: u64,
    bytes: u64,
    concurrency: usize,
    seconds: f64,
    at_most: [u64; BUCKETS.len()],
}

impl Metrics {
    pub(super) fn count_request(
        &mut self,
        bytes: usize,
        latency: Duration,
        error: Option<&Error>,
        concurrency: usize,
    ) {
        match error.map(Error::kind) {
            None => self.ok += 1,
            Some(ErrorKind::Throttled) => self.throttled += 1,
            Some(_) => self.failed += 1,
        }
        self.bytes += bytes as u64;
        self.concurrency = concurrency;
        self.seconds += latency.as_secs_f64();
        for (count, bound) in self.at_most.iter_mut().zip(BUCKETS) {
            *count += u64::from(latency.as_secs_f64() <= bound);
        }
    }

    pub(super) fn render(&self, report: &Report) -> String {
        let mut page = Page::default();
        let counts = report.counts();
        for (name, help, count) in [
            ("records_read", "Records read from the input", counts.read()),
            ("records_emitted", "Extra records made by transforms", counts.emitted()),
            ("records_written", "Records stored", counts.written()),
            ("records_overwritten", "Records stored over an earlier one", counts.overwritten()),
            ("records_filtered", "Records left out on purpose", counts.filtered()),
            ("records_rejected", "Records rejected", counts.rejected()),
            ("records_maybe_duplicated", "Records maybe stored twice", counts.maybe_duplicated()),
            ("inputs_rejected", "Whole inputs that could not be read", counts.rejected_inputs()),
            ("read_bytes", "Document text read", counts.bytes()),
            ("sent_bytes", "Document text sent, resends included", self.bytes),
        ] {
            page.family(&format!("{name}_total"), "counter", help).sample("", count);
        }
        page.family("records_unfinished", "gauge", "Records on their way")
            .sample("", counts.unfinished());
        page.family("request_limit", "gauge", "Requests now allowed at once")
            .sample("", self.concurrency);
        if let Some(fraction) = report.fraction_done() {
            page.family("progress_ratio", "gauge", "The share of the work that is done")
                .sample("", fraction);
        }
        self.with_requests(page)
    }

    pub(super) fn render_mirror(&self, report: &MirrorReport, rejected: u64) -> String {
        let mut page = Page::default();
        for (name, help, count) in [
            ("records_written", "Records stored", report.written()),
            ("records_rejected", "Records rejected", rejected),
            ("mirror_deleted", "Documents deleted from a target", report.deleted()),
            ("mirror_compared", "Documents found the same in a target", report.compared()),
            ("sent_bytes", "Document text sent, resends included", self.bytes),
        ] {
            page.family(&format!("{name}_total"), "counter", help).sample("", count);
        }
        if let Some(documents) = report.lag().documents() {
            page.family(
                "mirror_lag_documents",
                "gauge",
                "Writes to the source that are yet to be read",
            )
            .sample("", documents);
        }
        if let Some(time) = report.lag().time() {
            page.family(
                "mirror_lag_seconds",
                "gauge",
                "The age of the last moment that the targets cover",
            )
            .sample("", time.as_secs_f64());
        }
        self.with_requests(page)
    }

    fn with_requests(&self, mut page: Page) -> String {
        page.family("requests_total", "counter", "Requests to the output")
            .sample(r#"{result="ok"}"#, self.ok)
            .sample(r#"{result="throttled"}"#, self.throttled)
            .sample(r#"{result="failed"}"#, self.failed);

        let requests = self.ok + self.throttled + self.failed;
        page.family("request_duration_seconds", "histogram", "How long the output took to answer");
        for (count, bound) in self.at_most.iter().zip(BUCKETS) {
            page.sample(&format!(r#"_bucket{{le="{bound}"}}"#), count);
        }
        page.sample(r#"_bucket{le="+Inf"}"#, requests);
        page.sample("_sum", self.seconds).sample("_count", requests);
        page.text
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        self.family = format!("es_pipe_{name}");
        let _ = writeln!(self.text, "# HELP {0} {help}.\n# TYPE {0} {kind}", self.family);
        self
    }

    fn sample(&mut self, suffix: &str, value: impl Display) -> &mut Self {
        let _ = writeln!(self.text, "{}{suffix} {value}", self.family);
        self
    }
}
