//! A [`Mirror`] of an input that is no index: its options, and the pipelines of its rounds.

use std::any::Any;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::{Cluster, Stop};
use es_pipe_core::{Error, Pipeline, Result, Source, SourceInfo, async_trait};
use es_pipe_lifecycle::mirror::sync::{Changes, Passes, Spool, SyncConfig};
use es_pipe_lifecycle::mirror::{MirrorPlan, MirrorReport};
use es_pipe_sinks::{JobFiles, RejectsFile};
use es_pipe_sources::IndexSource;

use crate::address::{Endpoint, InputAddress};
use crate::endpoint::IndexOutput;
use crate::input::Input;
use crate::job::{Job, Mode, Moving};
use crate::mirror::{Mirror, refused};
use crate::options::{AllowMissing, Options};
use crate::output::{Output, cannot_verify};
use crate::plan::JobPlan;
use crate::reading::JobInput;
use crate::single_pass::PlainSource;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

impl Mirror {
    /// Finds out what its addresses are. A second call does nothing.
    #[doc(hidden)]
    pub async fn resolved(mut self) -> Result<Self> {
        if self.is_resolved {
            return Ok(self);
        }
        let Job { input, output, endpoints, mut options, steps, stop, moving, mode } =
            self.job.ready_for_endpoints();
        options.keeps_index_names = true;
        // The mirror's own guards take the place of a restore's.
        options.overwrite = true;
        self.address = input.try_clone();
        let places = async {
            let output = output.resolve(&endpoints, &mut options).await?;
            Ok((output.into(), input.resolve(&endpoints, &mut options).await?.into()))
        };
        let (output, input) = stop.unless_stopped(Box::pin(places)).await?;
        self.job = Job { input, output, endpoints, options, steps, stop, moving, mode };
        self.is_resolved = true;
        Ok(self)
    }

    /// The input of a [resolved](Self::resolved) mirror, unless that is an index.
    #[doc(hidden)]
    pub fn compared_input(&self) -> Option<&dyn Input> {
        self.job.input.place().filter(|input| !(*input as &dyn Any).is::<IndexSource>())
    }
}

pub(crate) async fn plan(mirror: Mirror) -> Result<MirrorPlan> {
    let (config, mut sides) = Sides::of(mirror, true).await?;
    // A restore's preview is of guards that do not apply.
    let mapping = |sides: &Sides| sides.reading.input.table().and(sides.output.preview());
    config.plan(&mut sides, mapping).await
}

pub(crate) async fn run(mirror: Mirror) -> Result<MirrorReport> {
    let verifies = mirror.job.mode == Mode::MoveAndVerify;
    let (config, mut sides) = Sides::of(mirror, false).await?;
    if !verifies {
        return config.run(&mut sides).await;
    }
    if !sides.can_be_read_again() {
        return Err(cannot_verify(
            "that reads the input twice, and this one can be read only once",
        ));
    }
    let verifier = Some(sides.output.verifier(&*sides.reading.input).await?);
    let report = config.run(&mut sides).await?;
    let Sides { reading, output, moving, .. } = sides;
    let sink = output.sink(&*reading.input).await?;
    let plan = JobPlan { reading, output, sink, verifier, moving, mode: Mode::Verify };
    if let Some(found) = plan.run().await?.verification() {
        tracing::info!("Verified: {found}");
    }
    Ok(report)
}

pub(crate) async fn follow(mirror: Mirror) -> Result<Infallible> {
    let interval = mirror.interval.unwrap_or(DEFAULT_INTERVAL);
    let (config, mut sides) = Sides::of(mirror, false).await?;
    if !sides.can_be_read_again() {
        return Err(refused("this input can be read only once", "follow"));
    }
    config.follow(&mut sides, interval).await
}

struct Sides {
    reading: JobInput,
    output: Box<dyn Output>,
    moving: Moving,
    is_dry: bool,
    /// What it takes to find the input again, since a folder's files and a backup's parts change.
    address: Option<InputAddress>,
    endpoints: Vec<Box<dyn Endpoint>>,
    options: Options,
    own_files: JobFiles,
    has_read: bool,
}

impl Sides {
    async fn of(mirror: Mirror, is_dry: bool) -> Result<(SyncConfig, Self)> {
        let Job { input, output, endpoints, mut options, steps, stop, mut moving, mode } =
            mirror.job;
        let input: Arc<dyn Input> = input.resolve(&endpoints, &mut options).await?.into();
        let output = output.resolve(&endpoints, &mut options).await?;
        let allow_missing = AllowMissing::take(&mut options);
        options.refuse_leftovers(|_| true)?;
        options.files.add_inputs(input.paths());
        options.files.check()?;

        let Some(index) = IndexOutput::of(&*output) else {
            return Err(refused("a mirror needs an index as its output", "mirror"));
        };
        let Some(name) = index.index().fixed() else {
            return Err(Error::usage(
                "only indices keep their names in a mirror; name one index as the output, as in \
                 http://localhost:9200/orders",
            ));
        };
        if mode == Mode::Verify {
            return Err(refused("a mirror cannot only compare", "verify_only"));
        } else if mode == Mode::DryRun && !is_dry {
            return Err(refused("the dry run of a mirror is its plan", "dry_run"));
        } else if moving.differences.is_some() && mode == Mode::Move {
            return Err(refused("only a mirror that verifies writes differences", "differences"));
        } else if moving.has_searches {
            return Err(refused("only an index as the input can be searched", "searches"));
        } else if !options.shard.is_whole() {
            return Err(refused("a mirror cannot be split into shards", "shard"));
        } else if mirror.keep_versions {
            return Err(refused("only the documents of an index have versions", "keep_versions"));
        } else if !index.writing.replaces() {
            return Err(refused("a mirror replaces each document that differs", "action"));
        } else if input.is_endless() {
            return Err(Error::usage("an input that has no end cannot be mirrored"));
        }

        let beside_checkpoint = moving.ledger().folder;
        let own_files = moving.files(options.shard);
        let config = SyncConfig {
            to: cluster(index, &options, &stop),
            index: name.into(),
            take_over: mirror.take_over,
            start_over: moving.start_over,
            merges: index.writing.merges,
            allow_missing,
            max_shrink: options.max_shrink,
            store: if is_dry { None } else { moving.take_store()?.map(Arc::from) },
            job: moving.name.take().unwrap_or_else(|| "default".into()),
            ledger_folder: mirror.ledger.or(beside_checkpoint).unwrap_or_else(std::env::temp_dir),
            progress: mirror.progress,
        };
        let reading = JobInput {
            input,
            time_order: None,
            steps,
            fields: options.fields.clone(),
            retry: options.retry.clone(),
            shard: options.shard,
            stop,
        };
        let address = mirror.address;
        let has_read = false;
        let sides = Self {
            reading,
            output,
            moving,
            is_dry,
            address,
            endpoints,
            options,
            own_files,
            has_read,
        };
        Ok((config, sides))
    }

    fn can_be_read_again(&self) -> bool {
        let input = &*self.reading.input;
        input.can_be_read_twice() && !(input as &dyn Any).is::<PlainSource>()
    }

    /// Gives a pipeline the job's rejects, pace and observers.
    fn tune(&self, mut pipeline: Pipeline) -> Pipeline {
        if let Some(path) = &self.moving.rejects {
            let inputs = self.reading.input.paths();
            pipeline = pipeline.rejects(RejectsFile::at(path).with_inputs(inputs));
        }
        self.moving.tuning.iter().fold(pipeline, |pipeline, change| change(pipeline))
    }
}

fn cluster(output: &IndexOutput, options: &Options, stop: &Stop) -> Cluster {
    Cluster { client: output.client.clone(), retry: options.retry.clone(), stop: stop.clone() }
}

#[async_trait]
impl Passes for Sides {
    async fn reading(&mut self, mut spool: Spool) -> Result<(SourceInfo, Pipeline)> {
        if self.has_read
            && let Some(address) = self.address.as_ref().and_then(InputAddress::try_clone)
        {
            self.options.files = self.own_files.clone();
            self.reading.input = address.resolve(&self.endpoints, &mut self.options).await?.into();
        }
        self.has_read = true;
        if self.is_dry {
            let sink = self.output.sink(&*self.reading.input).await?;
            spool = spool.checked_by(self.reading.fit(&*self.output, sink, true).await?);
        }
        let source = self.reading.input.source().await?;
        let info = source.info();
        let pipeline = self.tune(self.reading.shape(Pipeline::new(source, spool)));
        // The rate is meant for the output.
        Ok((info, pipeline.rate(f64::INFINITY)))
    }

    async fn writing(&mut self, changes: Changes) -> Result<Pipeline> {
        let mut sink = self.output.sink(&*self.reading.input).await?;
        // Fitting may read a table once more, which deletes can do without.
        if !changes.info().gives_deletes() {
            sink = self.reading.fit(&*self.output, sink, false).await?;
        }
        let pipeline = Pipeline::new(changes, sink).retry(self.reading.retry.clone());
        Ok(self.tune(pipeline.stop_when(self.reading.stop.signal())))
    }
}
