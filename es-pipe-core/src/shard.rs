//! One process's share of a job.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// Share `index` of `count`, written `I/N` with I from 0. The default, `0/1`, is the whole job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// Share `index` of `count`.
    ///
    /// # Errors
    /// Unless `index` is less than `count`.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        if index >= count {
            let advice = "shards are numbered from 0, so I must be less than N";
            return Err(Error::usage(format!("there is no shard {index}/{count}: {advice}")));
        }
        Ok(Self { index, count })
    }

    /// Which share this is, from 0.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many shares there are.
    pub fn count(self) -> u32 {
        self.count
    }

    /// Whether this is the only share.
    pub fn is_whole(self) -> bool {
        self.count == 1
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |part: &str| part.trim().parse().ok();
        match text.split_once('/').map(|(index, count)| (number(index), number(count))) {
            Some((Some(index), Some(count))) => Self::new(index, count),
            _ => Err(Error::usage(format!("{text:?} is not a shard: write I/N, such as 0/4"))),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
