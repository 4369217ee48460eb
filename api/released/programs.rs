//! The examples and the programs in the manual, as released. The script beside it writes it.

mod custom_endpoint {
    //! `shelf://FOLDER`: a store with one file for each id, as the input or the output of any job.

    use std::any::Any;
    use std::path::PathBuf;

    use es_pipe::{
        Batch, Endpoint, EndpointOptions, Error, Input, Job, Location, Options, Order, Outcome,
        Output, ReadBack, Record, Resend, Result, Scope, Sink, SinkContext, SinkInfo, Source,
        SourceContext, SourceInfo, Verifier, async_trait,
    };

    struct Shelves;

    #[async_trait]
    impl Endpoint for Shelves {
        async fn input(
            &self,
            all: &[String],
            options: &mut Options,
        ) -> Result<Option<Box<dyn Input>>> {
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
        /// Storing by id is what makes a resume exact: in a checkpointed job, every record has one.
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
}

mod custom_sink {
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
                outcomes.push(
                    match record.id().filter(|id| id.chars().all(char::is_alphanumeric)) {
                        Some(id) => {
                            // An error here is the store's and not the record's, so it ends the run.
                            tokio::fs::write(self.0.join(format!("{id}.json")), record.json())
                                .await?;
                            Outcome::Stored
                        }
                        None => Outcome::rejected("its id cannot name a file"),
                    },
                );
            }
            Ok(outcomes)
        }

        // Optional. It lets the runner write side by side, keeping each id's order.
        fn info(&self) -> SinkInfo {
            SinkInfo::new(self.0.to_string_lossy())
                .with_order(Order::PerKey)
                .with_resend(Resend::SafeWithId)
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
}

mod custom_source {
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
}

mod custom_transform {
    //! A transform that turns an order into one record for each of its items.

    use es_pipe::{Error, Pipeline, Record, Result, StdoutSink, StreamSource, Transform};
    use serde_json::json;

    struct OnePerItem;

    impl Transform for OnePerItem {
        fn apply(&mut self, order: Record, out: &mut Vec<Record>) -> Result<()> {
            // An error rejects this order alone.
            let id = order.id().ok_or_else(|| Error::other("the order has no id"))?;
            let items = order.get("items").into_iter().flat_map(|items| items.elements());
            for (number, item) in items.enumerate() {
                out.push(Record::parse(item.json().to_vec())?.with_id(format!("{id}-{number}")));
            }
            Ok(())
        }
    }

    #[tokio::main]
    async fn main() -> Result<()> {
        let orders = StreamSource::from_values([
            json!({ "_id": "a", "items": [{ "sku": "00123" }, { "sku": "00124" }] }),
            json!({ "_id": "b", "items": [] }),
        ]);
        let report = Pipeline::new(orders, StdoutSink::new()).transform(OnePerItem).run().await?;
        eprintln!("{report}");
        Ok(())
    }
}

mod filebeat_to_loki {
    //! `es-pipe migrate`, with labels for Filebeat's documents.

    use es_pipe_cli::{LabelExtractor, Labels, Migration, Record};

    struct Filebeat;

    impl LabelExtractor for Filebeat {
        fn labels(&self, log: &Record) -> Option<Labels> {
            let labels = Labels::new()
                .with("job", "logs")
                .with("level", log.text("log.level").unwrap_or_default().to_lowercase())
                .with_field("app", log.get("fields.service_name"))
                .with_field("node_name", log.get("host.name"))
                .with_field("logger_name", log.get("log.logger"));
            Some(labels)
        }

        fn metadata(&self, log: &Record) -> Labels {
            Labels::new().with_field("trace_id", log.get("trace.id"))
        }
    }

    fn main() -> std::process::ExitCode {
        Migration::new(Filebeat).main()
    }
}

mod resumable_sink {
    //! A sink for a store of its own, a log of length-prefixed records, that resumes exactly after any
    //! crash: `resumable_sink INPUT LOG`.

    use std::path::PathBuf;

    use es_pipe::{
        Error, ErrorKind, FileCheckpoint, FileSource, Outcome, Pipeline, Record, Resend, Result,
        Sink, SinkContext, SinkInfo, async_trait,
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
                _ => Err(Error::new(
                    ErrorKind::JobChanged,
                    "the log is shorter than the job left it",
                )),
            }
        }

        async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
            let frame = |record: &Record| {
                [&(record.json().len() as u32).to_be_bytes(), record.json()].concat()
            };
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
}

mod service {
    //! A service that streams its own structs into an index, with back-pressure and a clean shutdown:
    //! `service http://localhost:9200/readings`.

    use es_pipe::{
        BulkSink, ConnectionOptions, Pipeline, RejectsFile, Result, Sender, Target, channel,
    };

    #[derive(serde::Serialize)]
    struct Reading {
        /// A member named `_id` becomes the document's id.
        #[serde(rename = "_id")]
        number: u32,
        celsius: f32,
    }

    async fn serve(readings: &Sender) -> Result<()> {
        for number in 0..1000 {
            // This waits while the cluster is behind, so memory stays bounded.
            let receipt = readings.send(&Reading { number, celsius: 21.5 }).await?;
            if number % 500 == 0 {
                // Await a receipt where something must wait until its value is stored.
                receipt.await?;
            }
        }
        Ok(())
    }

    #[tokio::main]
    async fn main() -> Result<()> {
        let target = Target::parse(&std::env::args().nth(1).unwrap_or_default())?;
        let sink = BulkSink::for_target(&target, &ConnectionOptions::default())?;
        let (readings, source) = channel(1024);
        let run =
            tokio::spawn(Pipeline::new(source, sink).rejects(RejectsFile::in_folder(".")).run());

        let served = tokio::select! {
            served = serve(&readings) => served,
            _ = tokio::signal::ctrl_c() => Ok(()),
        };
        // With the last sender gone, the run delivers what it holds and ends. If it failed, its error
        // is the cause of any that `serve` had.
        drop(readings);
        println!("{}", run.await??);
        served
    }
}

mod verified_copy {
    //! Copies an index with its definitions, and proves that both sides agree. Run again, it takes what
    //! is new.

    use std::process::ExitCode;

    use es_pipe::Job;

    #[tokio::main]
    async fn main() -> ExitCode {
        let arguments: Vec<String> = std::env::args().skip(1).collect();
        let [from, to] = &arguments[..] else {
            eprintln!("name two indices");
            return ExitCode::FAILURE;
        };
        match Job::new(from, to).with_definitions().verify().checkpoint("copy.json").run().await {
            Ok(report) => {
                println!("{report}");
                ExitCode::SUCCESS
            }
            Err(error) => {
                eprintln!(
                    "{:?} after {} documents: {error:#}",
                    error.kind(),
                    error.report().written()
                );
                error.remedies().iter().for_each(|remedy| eprintln!("You could {remedy}."));
                ExitCode::FAILURE
            }
        }
    }
}

// README.md
mod manual_1 {
    #[tokio::main]
    async fn main() -> es_pipe::Result<()> {
        let job = es_pipe::Job::new("http://old:9200/products", "http://new:9200/products");
        let report = job.with_definitions().verify().run().await?;
        println!("{report}");
        Ok(())
    }
}

// docs/library.md
mod manual_2 {
    #[tokio::main]
    async fn main() -> es_pipe::Result<()> {
        let job = es_pipe::Job::new("http://old:9200/products", "http://new:9200/products");
        let report = job.with_definitions().verify().run().await?;
        println!("{report}");
        Ok(())
    }
}

// docs/library.md
mod manual_3 {
    use es_pipe::{ErrorKind, MemorySink, Pipeline, StreamSource, transform::IdField};
    use serde_json::json;

    #[tokio::main]
    async fn main() {
        let parts =
            StreamSource::from_values([json!({ "sku": "00123" }), json!({ "name": "no sku" })]);
        let (stored, rejects) = (MemorySink::new(), MemorySink::new());
        let result = Pipeline::new(parts, stored.clone())
            .transform(IdField::new("sku"))
            .rejects(rejects.clone())
            .run()
            .await;

        // `Ok` means that everything arrived. An error has the report too.
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert_eq!(error.report().to_string(), "2 read, 1 written, 1 rejected");
        assert_eq!(stored.lines(), [r#"{"_id":"00123","sku":"00123"}"#]);
    }
}

// docs/library.md
mod manual_4 {
    use es_pipe::{ConnectionOptions, IndexSource, Target};
    use futures::TryStreamExt;

    #[derive(serde::Deserialize)]
    struct Part {
        name: String,
    }

    #[tokio::main]
    async fn main() -> es_pipe::Result<()> {
        let index = Target::parse("http://localhost:9200/parts")?;
        let source = IndexSource::for_target(&index, &ConnectionOptions::default())?;
        let mut parts = source.into_stream::<Part>();
        while let Some((id, part)) = parts.try_next().await? {
            println!("{id}: {}", part.name);
        }
        Ok(())
    }
}

// docs/library.md
mod manual_5 {
    use es_pipe::{MemorySink, Pipeline, StreamSource, Tee};
    use serde_json::json;

    async fn country_of(_address: &str) -> es_pipe::Result<&'static str> {
        Ok("pt")
    }

    #[tokio::main]
    async fn main() -> es_pipe::Result<()> {
        let visits = StreamSource::from_values([json!({ "ip": "::1" })]);
        let (live, archive) = (MemorySink::new(), MemorySink::new());
        Pipeline::new(visits, Tee::new(live.clone(), archive.clone()))
            .map_async(16, |visit| async move {
                let country = country_of(&visit.text("ip").unwrap_or_default()).await?;
                visit.with_field("country", country)
            })
            .run()
            .await?;
        assert_eq!([live.lines(), archive.lines()], [[r#"{"ip":"::1","country":"pt"}"#]; 2]);
        Ok(())
    }
}

// docs/loki.md
mod manual_6 {
    use es_pipe_cli::{Labels, Migration, Record};

    fn labels(log: &Record) -> Option<Labels> {
        let level = log.text("log.level").unwrap_or_default().to_lowercase();
        // `None` skips the document.
        (level != "debug")
            .then(|| Labels::new().with("level", level).with_field("node", log.get("host.name")))
    }

    fn main() -> std::process::ExitCode {
        Migration::new(labels).main()
    }
}
