//! A sink for a store of its own, a log of length-prefixed records, that resumes exactly after any
//! crash: `resumable_sink INPUT LOG`.

use std::path::PathBuf;

use es_pipe::{
    Error, ErrorKind, FileCheckpoint, FileSource, Outcome, Pipeline, Record, Resend, Result, Sink,
    SinkContext, SinkInfo, async_trait,
};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

struct Log(PathBuf);

impl Log {
    async fn file(&self) -> Result<File> {
        Ok(File::options().create(true).append(true).open(&self.0).await?)
    }
}

#[async_trait]
impl Sink for Log {
    fn info(&self) -> SinkInfo {
        // A resend is safe, because `open` takes back whatever was written after the last save.
        SinkInfo::new(self.0.to_string_lossy()).with_resend(Resend::Safe)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let (file, saved) = (self.file().await?, context.saved_state()?);
        match (file.metadata().await?.len(), saved) {
            (_, None) => Ok(()),
            (length, Some(saved)) if length >= saved => Ok(file.set_len(saved).await?),
            _ => Err(Error::new(ErrorKind::JobChanged, "the log is shorter than the job left it")),
        }
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let frame =
            |record: &Record| [&(record.json().len() as u32).to_be_bytes(), record.json()].concat();
        let mut file = self.file().await?;
        file.write_all(&records.iter().flat_map(frame).collect::<Vec<_>>()).await?;
        file.flush().await?;
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<serde_json::Value>> {
        let file = self.file().await?;
        file.sync_data().await?;
        Ok(Some(file.metadata().await?.len().into()))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let [input, log] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err(Error::usage("usage: resumable_sink INPUT LOG"));
    };
    let pipeline = Pipeline::new(FileSource::new(input)?, Log(log.into()))
        .checkpoint(FileCheckpoint::new(format!("{log}.checkpoint")))
        .stop_when(tokio::signal::ctrl_c());
    println!("{}", pipeline.run().await?);
    Ok(())
}
