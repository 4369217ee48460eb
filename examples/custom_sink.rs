//! A sink that keeps each document in a file named by its id: `custom_sink INPUT FOLDER`.

use std::path::PathBuf;

use es_pipe::transform::IdHash;
use es_pipe::{
    Error, FileSource, Order, Outcome, Pipeline, Record, Resend, Result, Sink, SinkInfo,
    async_trait,
};

struct Folder(PathBuf);

#[async_trait]
impl Sink for Folder {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for record in records {
            outcomes.push(match record.id().filter(|id| id.chars().all(char::is_alphanumeric)) {
                Some(id) if record.is_delete() => {
                    match tokio::fs::remove_file(self.0.join(format!("{id}.json"))).await {
                        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                            return Err(error.into());
                        }
                        // A delete of what is not there has done its work too.
                        _ => Outcome::Stored,
                    }
                }
                Some(id) => {
                    // An error here is the store's and not the record's, so it ends the run.
                    tokio::fs::write(self.0.join(format!("{id}.json")), record.json()).await?;
                    Outcome::Stored
                }
                None => Outcome::rejected("its id cannot name a file"),
            });
        }
        Ok(outcomes)
    }

    // Optional. It lets the runner write side by side, keeping each id's order, and send deletes.
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.0.to_string_lossy())
            .with_order(Order::PerKey)
            .with_resend(Resend::SafeWithId)
            .with_deletes(true)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let [input, folder] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err(Error::usage("usage: custom_sink INPUT FOLDER"));
    };
    std::fs::create_dir_all(folder)?;
    let pipeline = Pipeline::new(FileSource::new(input)?, Folder(folder.into()));
    println!("{}", pipeline.transform(IdHash::of_document()).run().await?);
    Ok(())
}
