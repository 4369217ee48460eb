//! Loki as the output: its flags, and the dry run and the check around a backfill.

use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::{ConnectionOptions, Credentials, Http};
use es_pipe_core::{Error, ErrorKind, Pipeline, Result, Sink};
use es_pipe_sinks::{
    FieldLabels, LabelExtractor, Labels, LokiLimits, LokiSink, LokiSurvey, PushMode,
};
use es_pipe_sources::{IndexSource, SortKey};

use crate::run::{self, Mode, Session};
use crate::units;

#[derive(clap::Args)]
#[command(next_help_heading = "Output to Loki")]
pub(crate) struct LokiArgs {
    /// Take a label from a field; may be repeated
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

/// Everything needed to push one input, or to survey it.
pub(crate) struct Backfill<'a> {
    pub(crate) args: &'a LokiArgs,
    pub(crate) url: &'a str,
    pub(crate) connection: ConnectionOptions,
    pub(crate) time_field: &'a str,
    pub(crate) extractor: Option<Arc<dyn LabelExtractor>>,
    /// Makes the pipeline into a sink, for each pass over the input.
    pub(crate) pipeline: &'a dyn Fn(Box<dyn Sink>) -> Pipeline,
}

impl Backfill<'_> {
    pub(crate) async fn run(&self, session: &Session, mode: Mode) -> Result<()> {
        let sink = self.sink()?;
        session.set_target(sink.info().name());
        if mode == Mode::DryRun {
            let survey = LokiSurvey::new(sink);
            let result = session.run((self.pipeline)(Box::new(survey.clone()))).await;
            return run::then_check(result, async { run::print(&survey) }).await;
        }
        let mut pipeline = (self.pipeline)(Box::new(sink));
        if !self.args.loki_wait_timeout.is_zero() {
            pipeline = pipeline.max_requests(1);
        }
        mode.run(session.run(pipeline), self.verify(session)).await
    }

    async fn verify(&self, session: &Session) -> Result<()> {
        let survey = LokiSurvey::new(self.sink()?);
        match session.reread((self.pipeline)(Box::new(survey.clone()))).run().await {
            // What the backfill rejected is rejected again, and not expected in Loki.
            Err(error) if error.kind() != ErrorKind::Rejected => return Err(error.into()),
            _ => {}
        }
        let found = session.unless_stopped(survey.verify(&session.retry_policy())).await?;
        let details = serde_json::json!({ "differing": found.differing(), "not_yet_visible": found.not_yet_visible() });
        session.verified(found.is_exact(), details, found)
    }

    fn sink(&self) -> Result<LokiSink> {
        let (args, mut connection) = (self.args, self.connection.clone());
        if let Some(token) = &args.loki_bearer_token {
            connection = connection.with_credentials(Credentials::bearer(token));
        }
        let url = self.url.trim_end_matches('/').trim_end_matches("/loki/api/v1/push");
        let mut limits = LokiLimits::default();
        limits = args.max_line_bytes.into_iter().fold(limits, LokiLimits::with_line_bytes);
        limits = args.max_labels.into_iter().fold(limits, LokiLimits::with_labels);
        limits = args.loki_window.into_iter().fold(limits, LokiLimits::with_window);
        let builder = LokiSink::builder(Http::new(url, &connection)?)
            .extractor(self.extractor()?)
            .time_field(self.time_field)
            .limits(limits)
            .truncate_lines(args.truncate_lines)
            .pin_shard(!args.no_shard_pin)
            .push_mode(args.loki_push_mode)
            .push_bytes(args.loki_batch_size)
            .pause(args.loki_wait_timeout);
        Ok(args
            .loki_tenant_id
            .iter()
            .fold(builder, |builder, tenant| builder.tenant(tenant))
            .build())
    }

    fn extractor(&self) -> Result<FieldLabels> {
        let LokiArgs { label, static_label, metadata, line_field, .. } = self.args;
        for (flag, pairs) in
            [("--label", label), ("--static-label", static_label), ("--metadata", metadata)]
        {
            let legal: Labels = pairs.iter().map(|(name, _)| (name.clone(), "x")).collect();
            if legal.iter().len() < pairs.len() {
                return Err(Error::usage(format!(
                    "two of the {flag} names are the same once they are made legal; rename one"
                )));
            }
        }
        let mut fields = self.extractor.clone().map_or_else(FieldLabels::new, FieldLabels::over);
        fields = static_label
            .iter()
            .fold(fields, |fields, (name, value)| fields.static_label(name, value));
        fields = label.iter().fold(fields, |fields, (name, path)| fields.label(name, path));
        fields = metadata.iter().fold(fields, |fields, (name, path)| fields.metadata(name, path));
        Ok(line_field.iter().fold(fields, FieldLabels::line_field))
    }
}

/// A sort on another field gives records that field's time, which is not the line's.
pub(crate) fn from_index(
    source: &IndexSource,
    sort: &[SortKey],
    time_field: &str,
    sink: Box<dyn Sink>,
) -> Pipeline {
    let pipeline = Pipeline::new(source.clone(), sink);
    if sort[0].field() == Some(time_field) {
        return pipeline;
    }
    pipeline.map(|mut record| {
        record.set_time(None);
        Ok(record)
    })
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
