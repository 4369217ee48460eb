//! What the input arguments turn out to be.

use std::path::{Path, PathBuf};

use es_pipe_client::{Client, Target};
use es_pipe_core::{Error, ErrorKind, Result, Source};
use es_pipe_sources::{FileSource, Format, IndexSource, SortKey};

use super::endpoint::Endpoint;
use super::job::Job;
use crate::connection::{self, ConnectionArgs};
use crate::file_input::FileInputArgs;
use crate::index_input::IndexInputArgs;

#[allow(clippy::large_enum_variant, reason = "a run has one")]
pub(super) enum Input {
    Index(IndexSource),
    Files(FileSource),
}

impl Input {
    /// A source that has not been opened.
    pub(super) fn source(&self) -> Box<dyn Source> {
        match self {
            Self::Index(source) => Box::new(source.clone()),
            Self::Files(source) => Box::new(source.clone()),
        }
    }

    /// The local files that it reads, with `-` for stdin.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::Index(_) => Vec::new(),
            Self::Files(source) => source.paths().map(Into::into).collect(),
        }
    }
}

impl Job<'_> {
    /// `output` is the cluster that the output is on, if it is on one.
    pub(super) async fn input(
        &self,
        output: Option<&Target>,
        usual_sort: &[SortKey],
    ) -> Result<Input> {
        let (parts, given) = (self.parts, self.given);
        let kinds: Vec<_> = self.inputs.iter().map(|input| Endpoint::of(input)).collect();
        if kinds.contains(&Endpoint::Loki) {
            return Err(Error::usage("Loki can only be the output, which comes last"));
        }
        let is_output_local =
            matches!(Endpoint::of(self.output), Endpoint::File | Endpoint::Standard);
        let client = |target: &Target, plain: &ConnectionArgs| {
            let shared =
                is_output_local || output.is_some_and(|output| output.has_same_hosts(target));
            Client::new(target, &parts.input_connection.options(plain, shared))
        };
        let target = match (&kinds[..], &self.inputs[0]) {
            ([Endpoint::Cluster], text) => Some(connection::resolve(text).await?),
            ([Endpoint::Http], url) => match Target::parse(url) {
                Ok(target) => {
                    let clients = [
                        client(&target, &parts.connection.anonymous())?,
                        client(&target, &parts.connection)?,
                    ];
                    self.is_cluster(&target, clients).await?.then_some(target)
                }
                Err(_) => None,
            },
            _ if kinds.contains(&Endpoint::Cluster) => {
                return Err(Error::usage(
                    "an index must be the only input: list several as in http://host:9200/a,b \
                     (and write a file whose name holds a colon as ./name)",
                ));
            }
            _ => None,
        };
        if let Some(target) = target {
            given.refuse::<FileInputArgs>("files, stdin and URLs")?;
            let builder = parts.index_input.builder(
                client(&target, &parts.connection)?,
                target.require_index()?,
                usual_sort,
            )?;
            let builder =
                parts.time_field.iter().fold(builder, |builder, field| builder.time_field(field));
            return builder.build().map(Input::Index);
        }

        given.refuse::<IndexInputArgs>("an index as the input (es+http:// forces that)")?;
        let download =
            parts.input_connection.options(&parts.connection.anonymous(), is_output_local);
        let builder = parts.file_input.builder(self.inputs, self.session).connection(download);
        parts.file_input.build(builder, given).await.map(Input::Files)
    }

    /// Asks without the login first, since a server of files must not get it.
    async fn is_cluster(
        &self,
        target: &Target,
        [anonymous, logged_in]: [Client; 2],
    ) -> Result<bool> {
        let extension = target.index().and_then(|name| Path::new(name).extension()?.to_str());
        let is_named_as_a_file = self.parts.file_input.has_format()
            || extension
                .is_some_and(|end| end.parse::<Format>().is_ok() || matches!(end, "gz" | "zst"));
        if is_named_as_a_file {
            return Ok(anonymous.info().await.is_ok_and(|info| info.is_cluster()));
        }
        let retry = self.session.retry_policy();
        match anonymous.connect(&retry).await {
            Err(error) if error.kind() == ErrorKind::Denied => {
                Ok(logged_in.connect(&retry).await?.is_cluster())
            }
            info => Ok(info?.is_cluster()),
        }
    }
}
