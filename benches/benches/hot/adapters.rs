//! The stock transforms, the file readers and the sinks.

use criterion::{Criterion, Throughput};
use es_pipe_benches::{Manner, NullServer, Shape, Workload};
use es_pipe_client::{ConnectionOptions, Target};
use es_pipe_core::transform::{DropFields, IdField, IdHash, Rename, SetField};
use es_pipe_core::{Pipeline, Sink, Source, SourceContext, StreamSource, Transform};
use es_pipe_sinks::{BulkSink, FileSink};
use es_pipe_sources::FileSource;
use tokio::runtime::Runtime;

use crate::record::each;
use crate::{DOCUMENTS, records};

pub(crate) fn transforms(criterion: &mut Criterion) {
    let records = records();
    let all: [(&str, Box<dyn Transform>); 5] = [
        ("--id-field", Box::new(IdField::new("host.name"))),
        ("--id-hash", Box::new(IdHash::of_document())),
        ("--rename", Box::new(Rename::new("host.name", "node"))),
        ("--drop", Box::new(DropFields::new(["agent.*"]))),
        ("--set", Box::new(SetField::new("source", "bench"))),
    ];
    let mut group = criterion.benchmark_group("transform");
    group.throughput(Throughput::Elements(DOCUMENTS as u64));
    for (name, mut transform) in all {
        let mut out = Vec::new();
        group.bench_function(name, |b| {
            each(b, &records, |record| {
                transform.apply(record.clone(), &mut out).unwrap();
                out.pop().unwrap()
            });
        });
    }
}

pub(crate) fn sources(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut group = criterion.benchmark_group("source");
    for (name, shape) in [("ndjson", Shape::Logs), ("array", Shape::JsonArray), ("csv", Shape::Csv)]
    {
        let input = Workload::make(shape, DOCUMENTS, folder.path()).unwrap();
        let read = async || {
            let mut source = FileSource::new(folder.path().join(&input.input))?;
            let mut read = 0;
            source.open(&SourceContext::default()).await?;
            while let Some(batch) = source.read().await? {
                read += batch.len();
            }
            es_pipe_core::Result::<usize>::Ok(read)
        };
        group.throughput(Throughput::Bytes(input.bytes)).bench_function(name, |b| {
            b.iter(|| assert_eq!(runtime.block_on(read()).unwrap(), DOCUMENTS));
        });
    }
}

pub(crate) fn sinks(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let records = records();
    let server = NullServer::start(Manner::Answers).unwrap();
    let options = ConnectionOptions::default().with_proxy_variables(false);
    let bulk = BulkSink::for_target(&Target::parse(server.url()).unwrap(), &options).unwrap();

    let mut group = criterion.benchmark_group("sink");
    group.throughput(Throughput::Elements(DOCUMENTS as u64));
    group.bench_function("a bulk request", |b| {
        b.iter(|| assert_eq!(runtime.block_on(bulk.write(&records)).unwrap().len(), DOCUMENTS));
    });
    group.bench_function("a gzip file", |b| {
        b.iter(|| {
            let source = StreamSource::from_records(futures::stream::iter(records.clone()));
            let file = FileSink::new(folder.path().join("out.ndjson.gz"));
            runtime.block_on(Pipeline::new(source, file).run()).unwrap()
        });
    });
}
