//! How an index is compared with the input that was written to it.

use std::collections::BTreeSet;

use es_pipe_core::{Result, RetryPolicy, Source, async_trait};
use es_pipe_lifecycle::IndexCopy;
use es_pipe_sources::IndexSource;

use super::IndexOutput;
use crate::endpoint::backup::BackupInput;
use crate::input::Input;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};
use crate::verify::ReadBack;

pub(super) async fn verifier(output: &IndexOutput, input: &dyn Input) -> Result<Box<dyn Verifier>> {
    if let Some(copy) = output.copy_of(input).await? {
        copy.check_can_verify().await?;
        return Ok(Box::new(copy.clone()));
    }
    let indices = written_by(output, input);
    IndexCopy::check_can_read_back(&output.client, &indices, &output.retry).await?;
    let written = IndexSource::builder(output.client.clone(), indices);
    Ok(Box::new(ReadBack::new(Refreshed { source: written.build()?, retry: output.retry.clone() })))
}

/// The indices that `input` goes to. Those of a backup are known, so no namesake is among them.
fn written_by(output: &IndexOutput, input: &dyn Input) -> String {
    /// A stock server takes a request line of 4 KiB.
    const LONGEST: usize = 3000;
    let sources = BackupInput::of(input).into_iter().flat_map(|it| it.names_with_documents());
    let targets: Option<BTreeSet<_>> = sources.map(|name| output.index.for_index(name)).collect();
    match Vec::from_iter(targets.unwrap_or_default()).join(",") {
        names if (1..LONGEST).contains(&names.len()) => names,
        _ => output.index.wildcard(),
    }
}

#[async_trait]
impl Verifier for IndexCopy {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let found = self.verify(|pipeline| input.shape(pipeline)).await?;
        Ok(Verification::new(found.is_same(), &found)
            .with_count("missing", found.missing())
            .with_count("different", found.different())
            .with_count("extra", found.extra()))
    }
}

/// An index that was just written, and shows that only once it is refreshed.
struct Refreshed {
    source: IndexSource,
    retry: RetryPolicy,
}

#[async_trait]
impl Input for Refreshed {
    async fn source(&self) -> Result<Box<dyn Source>> {
        let request = self.source.client().post([self.source.indices(), "_refresh"]);
        self.retry.run(|| async { request.send().await?.success() }).await?;
        self.source.source().await
    }
}
