//! The rules by which a job gives lines their labels. A job keeps those that it began with, since a
//! line that is sent again must land in the stream that it is in.

use std::borrow::Cow;

use super::options::Options;
use super::{LabelExtractor, Labels};

pub(super) enum Labeling {
    /// A value replaces any other of the same legal name, and followed logs share their streams. It
    /// holds the extractor for that, if the user's would give something else.
    FirstRelease(Option<Box<dyn LabelExtractor>>),
    Current,
}

impl Labeling {
    /// What a checkpoint holds for the current rules. The first release saved none, which reads as 0.
    pub(super) const VERSION: u32 = 1;

    pub(super) fn of_version(version: u32, options: &Options) -> Self {
        match version {
            0 => Self::FirstRelease(options.extractor.as_first_released()),
            _ => Self::Current,
        }
    }

    pub(super) fn version(&self) -> u32 {
        if self.is_current() { Self::VERSION } else { 0 }
    }

    pub(super) fn is_current(&self) -> bool {
        matches!(self, Self::Current)
    }

    pub(super) fn extractor<'a>(&'a self, options: &'a Options) -> &'a dyn LabelExtractor {
        match self {
            Self::FirstRelease(Some(extractor)) => &**extractor,
            _ => &*options.extractor,
        }
    }

    /// Adds one of the sink's own labels. Another value of that name moves aside.
    pub(super) fn add(
        &self,
        labels: &mut Labels,
        name: &'static str,
        value: impl Into<Cow<'static, str>>,
    ) {
        let displaced = labels.get(name).filter(|_| self.is_current()).map(str::to_owned);
        labels.set(name, value);
        if let Some(displaced) = displaced {
            labels.set_beside(name, &displaced);
        }
    }
}
