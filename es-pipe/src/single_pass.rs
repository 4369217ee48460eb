//! A plain source or sink as a side of a job, which can pass over it only once.

use std::sync::Mutex;

use es_pipe_core::{
    ChannelSource, Error, MemorySink, Result, Sink, Source, StreamSource, Tee, async_trait,
};
use es_pipe_sinks::{AppendSink, BulkSink, FileSink, StdoutSink};
use es_pipe_sources::FileSource;

use crate::address::{InputAddress, OutputAddress};
use crate::endpoint::FileInput;
use crate::input::Input;
use crate::lock;
use crate::output::{Output, cannot_verify};
use crate::verification::Verifier;

pub(crate) struct SinglePass<T>(Mutex<Option<T>>);

pub(crate) type PlainSource = SinglePass<Box<dyn Source>>;

impl<T> SinglePass<T> {
    fn new(adapter: T) -> Self {
        Self(Mutex::new(Some(adapter)))
    }

    fn take(&self) -> Result<T> {
        lock(&self.0).take().ok_or_else(|| Error::usage("a plain source or sink serves only once"))
    }
}

#[async_trait]
impl Input for PlainSource {
    async fn source(&self) -> Result<Box<dyn Source>> {
        self.take()
    }
}

#[async_trait]
impl Output for SinglePass<Box<dyn Sink>> {
    async fn sink(&self, _: &dyn Input) -> Result<Box<dyn Sink>> {
        self.take()
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        Err(cannot_verify("a plain sink cannot be read back; give the job an address or an Output"))
    }
}

impl InputAddress {
    /// A source of your own as a job's input. It is read once, so the job cannot be verified.
    pub fn source(source: impl Source + 'static) -> Self {
        PlainSource::new(Box::new(source)).into()
    }
}

impl OutputAddress {
    /// A sink of your own as a job's output. It cannot be read back, so the job cannot be verified.
    pub fn sink(sink: impl Sink + 'static) -> Self {
        SinglePass::<Box<dyn Sink>>::new(Box::new(sink)).into()
    }
}

/// `From` for each type. One impl for every source would clash with that for every [`Input`], since
/// a type may be both.
macro_rules! from_plain {
    ($address:ident::$wrap:ident: $($plain:ty),+) => {$(
        impl From<$plain> for $address {
            fn from(plain: $plain) -> Self {
                Self::$wrap(plain)
            }
        }
    )+};
}

from_plain!(InputAddress::source: Box<dyn Source>, StreamSource, ChannelSource);
from_plain!(OutputAddress::sink: Box<dyn Sink>, MemorySink, Tee);
from_plain!(OutputAddress::sink: AppendSink, BulkSink, FileSink, StdoutSink);

impl From<FileSource> for InputAddress {
    fn from(files: FileSource) -> Self {
        FileInput::from(files).into()
    }
}
