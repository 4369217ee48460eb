//! `shelf://FOLDER`: a store with one file for each id, as the input or the output of any job.

use std::any::Any;
use std::path::PathBuf;

use es_pipe::{
    Batch, Endpoint, EndpointOptions, Error, Input, Job, Location, Options, Order, Outcome, Output,
    ReadBack, Record, Resend, Result, Scope, Sink, SinkContext, SinkInfo, Source, SourceContext,
    SourceInfo, Verifier, async_trait,
};

struct Shelves;

#[async_trait]
impl Endpoint for Shelves {
    async fn input(&self, all: &[String], options: &mut Options) -> Result<Option<Box<dyn Input>>> {
        let [address] = all else { return Ok(None) };
        Ok(Shelf::at(address, options).map(|shelf| Box::new(shelf) as _))
    }

    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        Ok(Shelf::at(address, options).map(|shelf| Box::new(shelf) as _))
    }
}

#[derive(Default)]
struct ShelfOptions {
    /// The folder that holds all shelves.
    root: PathBuf,
}

impl EndpointOptions for ShelfOptions {
    const SCOPE: Scope = Scope::Either("a shelf");
}

#[derive(Clone, PartialEq)]
struct Shelf(PathBuf);

impl Shelf {
    fn at(address: &str, options: &mut Options) -> Option<Self> {
        let folder = address.strip_prefix("shelf://")?;
        let with_the_users_changes = options.take::<ShelfOptions>();
        Some(Self(with_the_users_changes(ShelfOptions::default()).root.join(folder)))
    }

    /// A saved job is refused if this has changed, so it covers the option too.
    fn name(&self) -> String {
        format!("shelf://{}", self.0.display())
    }
}

#[async_trait]
impl Output for Shelf {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        if (input as &dyn Any).downcast_ref() == Some(self) {
            return Err(Error::usage("a shelf cannot be copied onto itself"));
        }
        Ok(Box::new(self.clone()))
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        Ok(Box::new(ReadBack::new(self.clone())))
    }
}

#[async_trait]
impl Sink for Shelf {
    /// Storing by id is what makes a resume exact: the runner gives every record one.
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.name()).with_order(Order::PerKey).with_resend(Resend::SafeWithId)
    }

    async fn open(&mut self, _: &SinkContext) -> Result<()> {
        Ok(tokio::fs::create_dir_all(&self.0).await?)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for record in records {
            let Some(id) = record.id() else {
                outcomes.push(Outcome::rejected("it has no id"));
                continue;
            };
            let name: String = id.bytes().map(|byte| format!("{byte:02x}")).collect();
            let mut line = Vec::new();
            record.write_line_with(&[es_pipe::MetadataField::Id], &mut line);
            tokio::fs::write(self.0.join(name), line).await?;
            outcomes.push(Outcome::Stored);
        }
        Ok(outcomes)
    }
}

#[async_trait]
impl Input for Shelf {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(Listing { shelf: self.clone(), files: None }))
    }
}

struct Listing {
    shelf: Shelf,
    files: Option<tokio::fs::ReadDir>,
}

#[async_trait]
impl Source for Listing {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(self.shelf.name())
    }

    async fn open(&mut self, _: &SourceContext) -> Result<()> {
        self.files = Some(tokio::fs::read_dir(&self.shelf.0).await?);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let files = self.files.as_mut().ok_or_else(|| Error::usage("it was not opened"))?;
        let Some(file) = files.next_entry().await? else { return Ok(None) };
        let mut batch = Batch::new();
        let location = Location::new(file.path().display().to_string(), 1);
        batch.parse(tokio::fs::read(file.path()).await?, location);
        Ok(Some(batch))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [from, to] = &arguments[..] else {
        return Err(Error::usage("name an input and an output"));
    };
    let mut job = Job::new(from, to).endpoint(Shelves).verify();
    // The name is for the error, should neither side be a shelf.
    job = job.option("root", |_: ShelfOptions| ShelfOptions { root: "shelves".into() });
    // A listing has no position to resume from. `custom_source.rs` shows a source that has.
    if to.starts_with("shelf://") {
        job = job.checkpoint("shelves.json").job(to);
    }
    println!("{}", job.run().await?);
    Ok(())
}
