//! From text to a place.

use std::fmt;
use std::path::{Path, PathBuf};

use es_pipe_client::store::scheme;
use es_pipe_core::{Error, Result, async_trait};

use crate::input::Input;
use crate::options::Options;
use crate::output::Output;

/// A kind of address, such as those of one scheme. [`Job::endpoint`](crate::Job::endpoint) adds one.
///
/// A job asks each endpoint in turn, and takes the first place that it gets. With it come
/// checkpoints, transforms, rejects and verification, paired with any other endpoint.
///
/// ```
/// use es_pipe::{Endpoint, Input, Job, MemorySink, Options, Output, ReadBack, Result};
/// use es_pipe::{Sink, Source, StreamSource, Verifier, async_trait};
///
/// #[derive(Clone)]
/// struct Shelf(MemorySink);
///
/// #[async_trait]
/// impl Endpoint for Shelf {
///     async fn output(&self, address: &str, _: &mut Options) -> Result<Option<Box<dyn Output>>> {
///         Ok((address == "shelf://").then(|| Box::new(self.clone()) as _))
///     }
/// }
///
/// #[async_trait]
/// impl Output for Shelf {
///     async fn sink(&self, _: &dyn Input) -> Result<Box<dyn Sink>> {
///         Ok(Box::new(self.0.clone()))
///     }
///
///     async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
///         Ok(Box::new(ReadBack::new(self.clone())))
///     }
/// }
///
/// #[async_trait]
/// impl Input for Shelf {
///     async fn source(&self) -> Result<Box<dyn Source>> {
///         let records = futures::stream::iter(self.0.records());
///         Ok(Box::new(StreamSource::from_records(records)))
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let file = tempfile::NamedTempFile::with_suffix(".csv")?;
/// # std::fs::write(&file, "sku\na\nb\n")?;
/// # let parts_csv = file.path();
/// let shelf = Shelf(MemorySink::new());
/// let report = Job::new(parts_csv, "shelf://").endpoint(shelf).verify().run().await?;
/// assert_eq!(report.written(), 2);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Endpoint: Send + Sync {
    /// The input that `addresses` name together, or `None` if they are not of this kind. There is
    /// at least one.
    ///
    /// # Errors
    /// If they are of this kind, but unusable.
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        let _ = (addresses, options);
        Ok(None)
    }

    /// The output at `address`, or `None` if it is not of this kind. It is asked for before the
    /// input.
    ///
    /// # Errors
    /// If it is of this kind, but unusable.
    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        let _ = (address, options);
        Ok(None)
    }
}

/// What a job reads: an address, a path, a list of addresses, or an [`Input`].
pub struct InputAddress(Given<Vec<String>, dyn Input>);

/// What a job writes: an address, a path, or an [`Output`].
pub struct OutputAddress(Given<String, dyn Output>);

enum Given<Text, Place: ?Sized> {
    Text(Text),
    Place(Box<Place>),
    NotUnicode(PathBuf),
}

impl InputAddress {
    /// `None` unless it is text.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        let Given::Text(addresses) = &self.0 else { return None };
        Some(Self(Given::Text(addresses.clone())))
    }

    /// The input, if it is no longer text.
    pub(crate) fn place(&self) -> Option<&dyn Input> {
        let Given::Place(input) = &self.0 else { return None };
        Some(&**input)
    }

    pub(crate) async fn resolve(
        self,
        endpoints: &[Box<dyn Endpoint>],
        options: &mut Options,
    ) -> Result<Box<dyn Input>> {
        let addresses = match self.0 {
            Given::Place(input) => return Ok(input),
            Given::NotUnicode(path) => return Err(not_unicode(&path)),
            Given::Text(none) if none.is_empty() => return Err(Error::usage("name an input")),
            Given::Text(addresses) => addresses,
        };
        for endpoint in endpoints {
            if let Some(input) = endpoint.input(&addresses, options).await? {
                return Ok(input);
            }
        }
        Err(unknown(addresses.iter().map(String::as_str)))
    }
}

impl OutputAddress {
    pub(crate) async fn resolve(
        self,
        endpoints: &[Box<dyn Endpoint>],
        options: &mut Options,
    ) -> Result<Box<dyn Output>> {
        let address = match self.0 {
            Given::Place(output) => return Ok(output),
            Given::NotUnicode(path) => return Err(not_unicode(&path)),
            Given::Text(address) => address,
        };
        for endpoint in endpoints {
            if let Some(output) = endpoint.output(&address, options).await? {
                if crate::endpoint::IndexOutput::of(&*output).is_none() {
                    options.files.set_output_address(&address);
                }
                return Ok(output);
            }
        }
        Err(unknown([address.as_str()]))
    }
}

/// Only the schemes are named, since the rest may hold a password.
fn unknown<'a>(addresses: impl IntoIterator<Item = &'a str> + Clone) -> Error {
    if let Some(feature) = addresses.clone().into_iter().find_map(database) {
        return Error::usage(format!(
            "a {feature}:// input needs the {feature} feature of es-pipe"
        ));
    }
    let is_plain =
        |scheme: &String| scheme.chars().all(|c| c.is_alphanumeric() || "+-.".contains(c));
    let schemes = addresses.into_iter().filter_map(scheme).filter(is_plain);
    let schemes = Vec::from_iter(schemes.collect::<std::collections::BTreeSet<_>>());
    let named =
        if schemes.is_empty() { "that address".into() } else { schemes.join(":// with ") + "://" };
    Error::usage(format!("{named} is not known; write http://, https://, loki+http:// or cloud://"))
}

fn not_unicode(path: &Path) -> Error {
    Error::usage(format!("an address must be Unicode, and {} is not", path.display()))
}

/// `From` for each way to hold one address or path.
macro_rules! from_text_and_paths {
    ($address:ident, $text:expr) => {
        from_text_and_paths!($address, $text, text: &str, &String, String);
        from_text_and_paths!($address, $text, path: &Path, &PathBuf, PathBuf);
    };
    ($address:ident, $text:expr, text: $($from:ty),+) => {$(
        impl From<$from> for $address {
            fn from(address: $from) -> Self {
                Self(Given::Text($text(String::from(address))))
            }
        }
    )+};
    ($address:ident, $text:expr, path: $($from:ty),+) => {$(
        impl From<$from> for $address {
            fn from(path: $from) -> Self {
                path.to_str().map_or_else(|| Self(Given::NotUnicode(path.to_path_buf())), Self::from)
            }
        }
    )+};
}

from_text_and_paths!(InputAddress, |address| vec![address]);
from_text_and_paths!(OutputAddress, std::convert::identity);

impl<S: Into<String>> From<Vec<S>> for InputAddress {
    fn from(addresses: Vec<S>) -> Self {
        Self(Given::Text(addresses.into_iter().map(Into::into).collect()))
    }
}

impl<I: Input> From<I> for InputAddress {
    fn from(input: I) -> Self {
        Self(Given::Place(Box::new(input)))
    }
}

impl From<Box<dyn Input>> for InputAddress {
    fn from(input: Box<dyn Input>) -> Self {
        Self(Given::Place(input))
    }
}

impl<O: Output> From<O> for OutputAddress {
    fn from(output: O) -> Self {
        Self(Given::Place(Box::new(output)))
    }
}

impl From<Box<dyn Output>> for OutputAddress {
    fn from(output: Box<dyn Output>) -> Self {
        Self(Given::Place(output))
    }
}

/// Without the address, which may hold a password.
impl fmt::Debug for InputAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputAddress").finish_non_exhaustive()
    }
}

/// Without the address, which may hold a password.
impl fmt::Debug for OutputAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputAddress").finish_non_exhaustive()
    }
}

/// The database that an address names, by the name of its feature.
pub(crate) fn database(address: &str) -> Option<&'static str> {
    match &*scheme(address)? {
        "postgres" | "postgresql" => Some("postgres"),
        "mysql" | "mariadb" => Some("mysql"),
        "sqlite" => Some("sqlite"),
        _ => None,
    }
}
