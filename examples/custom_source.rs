//! A source that can resume: the squares, a hundred at a time.

use es_pipe::{
    Batch, Pipeline, Record, Result, Source, SourceContext, SourceInfo, StdoutSink, async_trait,
};

struct Squares {
    next: u64,
    end: u64,
}

#[async_trait]
impl Source for Squares {
    async fn read(&mut self) -> Result<Option<Batch>> {
        let mut batch = Batch::new();
        for n in self.next..self.end.min(self.next + 100) {
            batch.push(Record::from_value(&serde_json::json!({ "n": n, "square": n * n }))?);
        }
        self.next += batch.len() as u64;
        Ok((!batch.is_empty()).then(|| batch.at(self.next)))
    }

    // These two are needed only to resume.
    fn info(&self) -> SourceInfo {
        SourceInfo::new("squares").resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        // A batch that names no partition is in the one called "".
        self.next = context.position("")?.unwrap_or(0);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let report = Pipeline::new(Squares { next: 0, end: 250 }, StdoutSink::new()).run().await?;
    eprintln!("{report}");
    Ok(())
}
