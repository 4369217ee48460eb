//! What is done to every record.

use std::hint::black_box;

use criterion::{Bencher, Criterion, Throughput};
use es_pipe_core::{Bytes, MetadataField, Record};
use serde::de::IgnoredAny;

use crate::{DOCUMENTS, lines, records};

pub(crate) fn parsing(criterion: &mut Criterion) {
    let plain = lines();
    let add_id = |line: &Bytes| [br#"{"_id":"log-000000000001","#, &line[1..]].concat().into();
    let with_ids: Vec<Bytes> = plain.iter().map(add_id).collect();
    let parse = |line: &Bytes| Record::parse(line.clone()).expect("a valid log");

    let mut group = criterion.benchmark_group("parse");
    group.throughput(Throughput::Bytes(plain.iter().map(|line| line.len() as u64).sum()));
    group.bench_function("a log", |b| each(b, &plain, parse));
    group.bench_function("a log with _id", |b| each(b, &with_ids, parse));
    group.bench_function("the floor: serde_json's IgnoredAny", |b| {
        each(b, &plain, |line| serde_json::from_slice::<IgnoredAny>(line).expect("a valid log"));
    });
}

pub(crate) fn using(criterion: &mut Criterion) {
    let records: Vec<_> = records().into_iter().map(|record| record.with_id("log-1")).collect();
    let mut group = criterion.benchmark_group("record");
    group.throughput(Throughput::Elements(DOCUMENTS as u64));
    group.bench_function("read the time", |b| {
        each(b, &records, |record| record.get("@timestamp").and_then(|f| f.as_time()).unwrap());
    });
    group.bench_function("find the last field", |b| {
        each(b, &records, |record| record.text("agent.type").unwrap().len());
    });
    group.bench_function("write a line with _id", |b| {
        let mut line = Vec::new();
        each(b, &records, |record| {
            line.clear();
            record.write_line_with(&[MetadataField::Id], black_box(&mut line));
        });
    });
}

pub(crate) fn each<T, R>(bencher: &mut Bencher<'_>, items: &[T], mut work: impl FnMut(&T) -> R) {
    bencher.iter(|| items.iter().for_each(|item| drop(black_box(work(item)))));
}
