//! Grafana Loki, at `loki+http://` and `loki+https://`.

use std::sync::{Arc, Mutex};

use es_pipe_client::Http;
use es_pipe_client::store::scheme;
use es_pipe_core::{Error, Remedy, Result, Sink, Source, async_trait};
use es_pipe_sinks::{LabelExtractor, LokiSink, LokiSinkBuilder, LokiSurvey};
use es_pipe_sources::{LokiSource, LokiSourceBuilder, SortKey};

use crate::address::Endpoint;
use crate::input::Input;
use crate::job::Job;
use crate::lock;
use crate::options::{EndpointOptions, Login, Options, Scope};
use crate::output::Output;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};

impl Job {
    /// Decides the labels of each line in Loki.
    pub fn labels(self, extractor: impl LabelExtractor + 'static) -> Self {
        let extractor: Arc<dyn LabelExtractor> = Arc::new(extractor);
        self.option("labels", |loki: LokiSinkBuilder| loki.extractor(extractor))
    }

    /// Gives Loki its query and its range of time, and changes how the lines are read.
    pub fn read_loki(
        self,
        change: impl FnOnce(LokiSourceBuilder) -> LokiSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_loki", change)
    }

    /// Changes how Loki is written. Name the time field with [`time_field`](Self::time_field).
    pub fn write_loki(
        self,
        change: impl FnOnce(LokiSinkBuilder) -> LokiSinkBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("write_loki", change)
    }
}

impl EndpointOptions for LokiSourceBuilder {
    const SCOPE: Scope = Scope::Input("Loki as the input");
}

impl EndpointOptions for LokiSinkBuilder {
    const SCOPE: Scope = Scope::Output("Loki as the output");
}

pub(super) struct Loki;

fn is_loki(address: &str) -> bool {
    scheme(address).is_some_and(|scheme| matches!(&*scheme, "loki+http" | "loki+https"))
}

fn base_url(address: &str) -> &str {
    address["loki+".len()..].trim_end_matches('/').trim_end_matches("/loki/api/v1/push")
}

#[async_trait]
impl Endpoint for Loki {
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        let address = match addresses {
            _ if !addresses.iter().any(|address| is_loki(address)) => return Ok(None),
            [address] => address,
            _ => return Err(Error::usage("Loki must be the only input, or else come last")),
        };
        let http = Http::new(base_url(address), &options.input_connection(None, Login::Shared))?;
        let source = options.take()(LokiSource::builder(http)).build()?.into();
        Ok(Some(Box::new(LokiInput { source, sort: [SortKey::ascending("@timestamp")] })))
    }

    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        if !is_loki(address) {
            return Ok(None);
        }
        if !options.fields.is_empty() {
            let message = "for Loki, choose fields with a transform that keeps the time field too";
            return Err(Error::usage(message).with_remedy(Remedy::Set("keep")));
        }
        let http = Http::new(base_url(address), &options.connection)?;
        let time_field = options.time_field().unwrap_or("@timestamp").to_owned();
        let change = options.take();
        let field = time_field.clone();
        let sink = move || change(LokiSink::builder(http.clone())).time_field(&field).build();
        let dry_survey = LokiSurvey::new(sink());
        Ok(Some(Box::new(LokiOutput { sink: Box::new(sink), dry_survey, time_field })))
    }
}

struct LokiInput {
    source: Mutex<LokiSource>,
    sort: [SortKey; 1],
}

#[async_trait]
impl Input for LokiInput {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(lock(&self.source).clone()))
    }

    fn sort(&self) -> &[SortKey] {
        &self.sort
    }
}

struct LokiOutput {
    sink: Box<dyn Fn() -> LokiSink + Send + Sync>,
    dry_survey: LokiSurvey,
    time_field: String,
}

#[async_trait]
impl Output for LokiOutput {
    async fn sink(&self, _: &dyn Input) -> Result<Box<dyn Sink>> {
        Ok(Box::new((self.sink)()))
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        Ok(Box::new(CountLines(LokiSurvey::new((self.sink)()))))
    }

    fn time_order(&self) -> Option<&str> {
        Some(&self.time_field)
    }

    fn dry_sink(&self, _: Box<dyn Sink>) -> Box<dyn Sink> {
        Box::new(self.dry_survey.clone())
    }

    fn preview(&self) -> Option<String> {
        Some(self.dry_survey.to_string())
    }
}

/// Compares the lines that each stream should have with those that Loki shows.
struct CountLines(LokiSurvey);

#[async_trait]
impl Verifier for CountLines {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        input.read_into(self.0.clone()).await?;
        let mut found = self.0.verify(input.retry_policy()).await?;
        // A job that the first release began has put its lines under that release's labels.
        if !found.is_exact()
            && let Some(survey) = self.0.as_first_released().await
        {
            input.read_into(survey.clone()).await?;
            let earlier = survey.verify(input.retry_policy()).await?;
            if earlier.is_exact() {
                tracing::warn!(
                    "the lines have the labels of an older es-pipe, which kept only one value \
                     where two had the same name"
                );
                found = earlier;
            }
        }
        Ok(Verification::new(found.is_exact(), &found)
            .with_count("differing", found.differing())
            .with_count("not_yet_visible", found.not_yet_visible()))
    }
}
