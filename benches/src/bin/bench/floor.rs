//! The least that a load can cost: checking the JSON, and compressing it.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use libdeflater::{CompressionLvl, Compressor};
use serde::de::IgnoredAny;

/// About the size of a bulk body of 5,000 logs.
const BODY_BYTES: usize = 2_600_000;
const ATTEMPTS: usize = 3;

/// Seconds of one core, with the input already in memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Floor {
    pub(crate) check: f64,
    pub(crate) gzip: f64,
}

impl Floor {
    pub(crate) fn measure(ndjson: &str) -> Result<Self> {
        let check = fastest(|| {
            for line in ndjson.lines() {
                black_box(serde_json::from_str::<IgnoredAny>(line)?);
            }
            Ok(())
        })?;
        let mut compressor = Compressor::new(CompressionLvl::new(1).expect("a valid level"));
        let mut compressed = vec![0; compressor.gzip_compress_bound(BODY_BYTES)];
        let gzip = fastest(|| {
            for body in ndjson.as_bytes().chunks(BODY_BYTES) {
                black_box(compressor.gzip_compress(body, &mut compressed)?);
            }
            Ok(())
        })?;
        Ok(Self { check, gzip })
    }
}

fn fastest(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..ATTEMPTS).try_fold(f64::INFINITY, |best, _| {
        let began = Instant::now();
        work()?;
        Ok(best.min(began.elapsed().as_secs_f64()))
    })
}
