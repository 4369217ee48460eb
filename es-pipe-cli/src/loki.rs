//! The flags for writing to Loki.

use std::sync::Arc;
use std::time::Duration;

use es_pipe::sinks::{FieldLabels, LokiLimits, LokiSinkBuilder, PushMode};
use es_pipe::{Credentials, Error, Job, LabelExtractor, Labels, Result};

use crate::invocation::Given;
use crate::units;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output to Loki")]
pub(crate) struct LokiArgs {
    /// Take a label from a field, or with the name *, from each member of an object; may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = pair)]
    label: Vec<(String, String)>,

    /// Give every line this label; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    static_label: Vec<(String, String)>,

    /// Take structured metadata from a field; may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = pair)]
    metadata: Vec<(String, String)>,

    /// Take the line from this field, where it is there [default: the whole document]
    #[arg(long, value_name = "PATH")]
    line_field: Option<String>,

    /// Tenant, sent as X-Scope-OrgID
    #[arg(long, alias = "tenant", value_name = "ID")]
    loki_tenant_id: Option<String>,

    /// Bearer token to log in with
    #[arg(long, value_name = "TOKEN")]
    loki_bearer_token: Option<String>,

    /// Encoding of pushes: pb, gzip or json
    #[arg(long, value_name = "MODE", default_value = "pb", value_parser = push_mode)]
    loki_push_mode: PushMode,

    /// Most bytes in a push
    #[arg(long, value_name = "SIZE", default_value = "1048576", value_parser = units::size)]
    pub(crate) loki_batch_size: usize,

    /// Seconds to wait after each push; above 0, pushes go one at a time
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = units::duration)]
    loki_wait_timeout: Duration,

    /// Loki's max_line_size [default: 256KiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    max_line_bytes: Option<usize>,

    /// Cut longer lines, instead of rejecting them
    #[arg(long)]
    truncate_lines: bool,

    /// Loki's max_label_names_per_series [default: 15]
    #[arg(long, value_name = "COUNT", value_parser = units::count)]
    max_labels: Option<usize>,

    /// How far behind its stream's newest Loki takes a line: half its max_chunk_age [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    loki_window: Option<Duration>,

    /// Leave out the label __stream_shard__="0", for a Loki with shard_streams.enabled: false
    #[arg(long)]
    no_shard_pin: bool,
}

impl LokiArgs {
    /// Label flags add to what `base` gives.
    pub(crate) fn apply(
        &self,
        mut job: Job,
        given: &Given,
        base: Option<Arc<dyn LabelExtractor>>,
    ) -> Result<Job> {
        if let Some(token) = &self.loki_bearer_token {
            job = job.connection(|options| options.with_credentials(Credentials::bearer(token)));
        }
        if !self.loki_wait_timeout.is_zero() {
            job = job.tune(|pipeline| pipeline.max_requests(1));
        }
        let extractor: Arc<dyn LabelExtractor> = Arc::new(self.extractor(base)?);
        let args = self.clone();
        Ok(given.option::<Self, _, _>(job, move |mut loki: LokiSinkBuilder| {
            let mut limits = LokiLimits::default();
            if let Some(max_line_bytes) = args.max_line_bytes {
                limits = limits.with_line_bytes(max_line_bytes);
            }
            if let Some(max_labels) = args.max_labels {
                limits = limits.with_labels(max_labels);
            }
            if let Some(loki_window) = args.loki_window {
                limits = limits.with_window(loki_window);
            }
            if let Some(tenant) = args.loki_tenant_id {
                loki = loki.tenant(tenant);
            }
            loki.extractor(extractor)
                .limits(limits)
                .truncate_lines(args.truncate_lines)
                .pin_shard(!args.no_shard_pin)
                .push_mode(args.loki_push_mode)
                .push_bytes(args.loki_batch_size)
                .pause(args.loki_wait_timeout)
        }))
    }

    fn extractor(&self, base: Option<Arc<dyn LabelExtractor>>) -> Result<FieldLabels> {
        let LokiArgs { label, static_label, metadata, line_field, .. } = self;
        for (flag, pairs) in
            [("--label", label), ("--static-label", static_label), ("--metadata", metadata)]
        {
            let named = pairs.iter().filter(|(name, _)| name != "*");
            let legal: Labels = named.clone().map(|(name, _)| (name.clone(), "x")).collect();
            if legal.iter().len() < named.count() {
                return Err(Error::usage(format!(
                    "two of the {flag} names are the same once they are made legal; rename one"
                )));
            }
        }
        let mut fields = base.map_or_else(FieldLabels::new, FieldLabels::over);
        for (name, value) in static_label {
            fields = fields.static_label(name, value);
        }
        for (name, path) in label {
            fields = fields.label(name, path);
        }
        for (name, path) in metadata {
            fields = fields.metadata(name, path);
        }
        if let Some(path) = line_field {
            fields = fields.line_field(path);
        }
        Ok(fields)
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() && !value.is_empty() => {
            Ok((name.trim().into(), value.into()))
        }
        _ => Err("write a name, =, and then the field or value, such as app=service.name"),
    }
}

/// As in es2loki, any other word means JSON.
fn push_mode(text: &str) -> Result<PushMode, std::convert::Infallible> {
    Ok(text.parse().unwrap_or(PushMode::Json))
}
