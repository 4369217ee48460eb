//! A use of each name and method that the released manual mentions outside a program.

use std::time::Duration;

use es_pipe::transform::{DropFields, IdField, IdHash, Jq, KeepFields, Rename, SetField, Where};
use es_pipe::{
    AppendSink, AsyncTransform, Batch, BulkSink, Client, ConnectionOptions, Credentials, Endpoint,
    EndpointOptions, Error, ErrorKind, FileCheckpoint, FileSink, FileSource, IndexSource, Input,
    Job, JobError, LabelExtractor, Labels, Load, LokiSink, LokiSource, MemorySink, Mirror,
    NamedFiles, Options, Order, Outcome, Output, ParquetSink, Pipeline, ReadBack, Record,
    RejectsFile, Remedy, Resend, Result, RetryPolicy, Scope, Sender, Setup, Sink, SinkInfo,
    SortKey, SortedByTime, Source, SourceContext, SourceInfo, SqlSource, StdoutSink, StreamSource,
    Target, Tee, Transform, async_trait, channel, contract,
};
use serde_json::{Value, json};

/// The manual says that a program may depend on one of these crates alone.
mod each_crate {
    use es_pipe_cli::Migration;
    use es_pipe_client::{Client, ConnectionOptions, Target};
    use es_pipe_core::transform::{
        AsyncTransform, DropFields, IdField, IdHash, Jq, KeepFields, Rename, SetField, Transform,
        Where,
    };
    use es_pipe_core::{Checkpoint, FileCheckpoint, Pipeline, Sink, Source, contract};
    use es_pipe_lifecycle::{Load, Setup};
    use es_pipe_sinks::{
        AppendSink, BulkSink, FileSink, LokiSink, NamedFiles, ParquetSink, RejectsFile, StdoutSink,
    };
    use es_pipe_sources::{FileSource, IndexSource, LokiSource, SortedByTime, SqlSource};
}

fn labels(_: &Record) -> Option<Labels> {
    Some(Labels::new().with("app", "shop"))
}

fn job_options(job: Job) -> Result<Job> {
    let job = job.verify().verify_only().dry_run().with_definitions();
    let job = job.checkpoint("jobs.json").job("nightly").start_over(true).shard("0/2".parse()?);
    let job = job.filter(|record| record.get("sku").is_some()).map(Ok);
    let job = job.transform(IdField::new("sku")).fields(["sku"]);
    let job = job.shape(|pipeline| pipeline.transform_async(4, Lookup));
    let job = job.rejects("bad.ndjson").retry(RetryPolicy::forever());
    let job = job.stop_when(std::future::pending::<()>()).observe(|_| {});
    let job = job.tune(|pipeline| pipeline.rate(100.0));
    let job = job.connection(|c| c.with_credentials(Credentials::api_key("key")));
    let job = job.input_connection(|c| c.with_credentials(Credentials::api_key("key")));
    let job = job.read_files(|files| files).read_index(|index| index.since("now-7d"));
    let job = job.read_loki(|loki| loki).read_sql(|sql| sql);
    let job = job.write_file(|file| file).write_index(|index| index);
    let job = job.write_backup(|backup| backup).write_loki(|loki| loki).labels(labels);
    Ok(job.option("NAME", |options: MyOptions| options))
}

fn job_error(error: JobError) -> Result<()> {
    let _: ErrorKind = error.kind();
    let _: String = error.report().to_string();
    let _: bool = error.remedies().contains(&Remedy::StartOver);
    Err(error)?
}

struct MyOptions;

impl EndpointOptions for MyOptions {
    const SCOPE: Scope = Scope::Output("my store");
}

fn own_places(
    endpoint: impl Endpoint + 'static,
    input: impl Input + Clone,
    output: impl Output,
    options: &mut Options,
) -> Job {
    let _: MyOptions = options.take::<MyOptions>()(MyOptions);
    let _ = ReadBack::new(input.clone());
    Job::new(input, output).endpoint(endpoint)
}

async fn mirror(job: impl Fn() -> Job) -> Result<()> {
    println!("{}", Mirror::new(job()).plan().await?);
    println!("{}", Mirror::new(job()).run().await?);
    println!("{}", Mirror::new(job()).cut_over().await?);
    Mirror::new(job()).follow().await?;
    Ok(())
}

async fn load(target: Target) -> Result<(), Box<dyn std::error::Error>> {
    let options = ConnectionOptions::default();
    let load = Load::new(Client::new(&target, &options)?, "parts").alias(true);
    let load = load.mappings(json!({})).pipelines(json!({}));
    load.data(FileSource::new("parts.json")?).run().await?;

    let sink = Setup::new(BulkSink::for_target(&target, &options)?, None, None)?;
    Pipeline::new(IndexSource::for_target(&target, &options)?, sink).run().await?;
    Ok(())
}

fn pipeline_settings(pipeline: Pipeline) -> Pipeline {
    let second = Duration::from_secs(1);
    let pipeline = pipeline.batch_size(1).batch_bytes(1).max_requests(1).memory(1).rate(1.0);
    let pipeline = pipeline.max_rejects(1).rejects(RejectsFile::at("bad.ndjson"));
    let pipeline = pipeline.checkpoint(FileCheckpoint::new("jobs.json")).save_interval(second);
    let pipeline = pipeline.retry(RetryPolicy::forever()).linger(second);
    let pipeline = pipeline.stop_when(std::future::pending::<()>()).observe(|_| {});
    pipeline.filter(|_| true).map(Ok).map_async(4, |record| async { Ok(record) })
}

fn stock_transforms(pipeline: Pipeline) -> Result<Pipeline> {
    let pipeline = pipeline.transform(Where::new(".n > 1")?).transform(Jq::new("{n}")?);
    let pipeline = pipeline.transform(IdField::new("sku")).transform(IdHash::of_document());
    let pipeline = pipeline.transform(Rename::new("a", "b")).transform(SetField::new("c", 1));
    Ok(pipeline.transform(DropFields::new(["d"])).transform(KeepFields::new(["b"])))
}

fn record(record: Record) -> Result<Value> {
    let _ = record.get("host.name");
    let _ = record.text("host.name");
    record.with_field("seen", true)?.deserialize()
}

async fn service() -> Result<()> {
    let (sender, source): (Sender, _) = channel(16);
    let sinks = Tee::new(AppendSink::new("a.ndjson"), FileSink::new("b.ndjson"));
    tokio::spawn(Pipeline::new(source, sinks).run());
    sender.send(&json!({})).await?.await?;
    sender.send_with_id("a", &json!({})).await?.await?;
    let _ = StreamSource::new(futures::stream::iter([json!({})]));
    let _ = StreamSource::with_ids(futures::stream::iter([("a", json!({}))]));
    Ok(())
}

fn what_a_sink_says() {
    let _ = [Outcome::Stored, Outcome::Skipped, Outcome::retry("busy"), Outcome::rejected("bad")];
    let _ = [ErrorKind::Throttled, ErrorKind::Unavailable, ErrorKind::OutcomeUnknown];
    let _ = [ErrorKind::TooLarge, ErrorKind::BadRecord, ErrorKind::Rejected];
    let _ = Error::new(ErrorKind::Throttled, "busy");
    let info = SinkInfo::new("mine").with_identity("v1").with_order(Order::Any);
    let _ = info.with_resend(Resend::SafeWithId).with_resend(Resend::Safe);
}

struct Wrapper<S>(S);

#[async_trait]
impl<S: Source> Source for Wrapper<S> {
    fn info(&self) -> SourceInfo {
        self.0.info().with_identity("v1")
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.0.open(context).await
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.0.read().await? else { return Ok(None) };
        let mut batch = batch.map(Ok);
        for item in batch.take_items() {
            match item {
                Ok(record) => batch.push(record),
                Err(rejection) => batch.reject(rejection),
            }
        }
        Ok(Some(batch.on_delivered(|_| {}).retiring()))
    }

    async fn close(&mut self) {
        self.0.close().await;
    }
}

struct Forking;

impl Transform for Forking {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        out.push(record);
        Ok(())
    }

    fn identity(&self) -> String {
        "v1".into()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(Self))
    }
}

struct Lookup;

#[async_trait]
impl AsyncTransform for Lookup {
    async fn apply(&self, record: Record) -> Result<Vec<Record>> {
        Ok(vec![record])
    }
}

async fn contracts() -> Result<()> {
    contract::check_source(|| StreamSource::from_values([json!({})])).await?;
    contract::check_sink(|_| MemorySink::new(), async |_| Vec::new()).await?;
    contract::check_checkpoint(|| FileCheckpoint::new("jobs.json")).await
}

fn migration(extractor: impl LabelExtractor + 'static) -> es_pipe_cli::Migration {
    let migration = es_pipe_cli::Migration::new(extractor);
    migration.sort([SortKey::ascending("@timestamp")]).search_after([0])
}

/// Programs hand these to other tasks and threads.
fn across_threads(job: Job, pipeline: Pipeline, load: Load, mirror: Mirror) {
    fn shared<T: Send + Sync>() {}
    fn sent(_: impl Send) {}

    shared::<(Record, Error, JobError, RetryPolicy, Client, Target, ConnectionOptions)>();
    shared::<(IndexSource, Labels)>();
    sent((job.run(), pipeline.run(), load.run(), mirror.run()));
}
