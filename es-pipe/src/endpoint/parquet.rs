//! A Parquet file as the output. As an input, it is a file like any other.

use std::path::{Path, PathBuf};

use es_pipe_core::{Error, MetadataField, Result};
use es_pipe_sources::Format;

use crate::output::Output;

pub(super) fn is_asked_for(path: &Path, format: Option<Format>) -> Result<bool> {
    let name = path.to_string_lossy().to_lowercase();
    let plain = name.trim_end_matches(".gz").trim_end_matches(".zst");
    let is_parquet = format.map_or(plain.ends_with(".parquet"), |it| it == Format::Parquet);
    match is_parquet {
        true if plain != name => {
            Err(Error::usage("Parquet is compressed inside; name it .parquet"))
        }
        true if name == "-" => Err(Error::usage("Parquet can be written only to a file")),
        _ => Ok(is_parquet),
    }
}

#[cfg(not(feature = "parquet"))]
pub(super) fn output(_: PathBuf, _: Option<Vec<MetadataField>>) -> Result<Box<dyn Output>> {
    Err(Error::usage("writing Parquet needs the parquet feature of es-pipe"))
}

#[cfg(feature = "parquet")]
pub(super) fn output(
    path: PathBuf,
    metadata: Option<Vec<MetadataField>>,
) -> Result<Box<dyn Output>> {
    use es_pipe_core::{Remedy, Sink, async_trait};
    use es_pipe_sinks::ParquetSink;

    use crate::input::Input;
    use crate::output::cannot_verify;
    use crate::verification::Verifier;

    struct ParquetOutput {
        path: PathBuf,
        metadata: Option<Vec<MetadataField>>,
    }

    #[async_trait]
    impl Output for ParquetOutput {
        async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
            if input.is_endless() {
                let error = Error::usage("Parquet is written only when its input ends");
                return Err(error.with_remedy(Remedy::Unset("follow")));
            }
            let sink = ParquetSink::new(&self.path).with_inputs(input.paths());
            Ok(Box::new(match self.metadata.clone() {
                Some(fields) => sink.with_metadata(fields),
                None => sink,
            }))
        }

        async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
            Err(cannot_verify("Parquet cannot tell a missing field from a null one; write NDJSON"))
        }

        fn path(&self) -> Option<&Path> {
            Some(&self.path)
        }
    }

    Ok(Box::new(ParquetOutput { path, metadata }))
}
