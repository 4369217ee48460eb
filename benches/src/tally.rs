//! Checking that every document arrived, once.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};

/// Every workload numbers its documents from 0, in a field of this name.
const KEY: &[u8] = br#"sequence":"#;

/// The sequence numbers seen so far.
#[derive(Debug, Default)]
pub struct Tally(Vec<usize>);

impl Tally {
    /// Notes the documents in some whole lines of JSON. A number that came from CSV is in quotes.
    pub fn add(&mut self, lines: &[u8]) {
        for start in memchr::memmem::find_iter(lines, KEY) {
            let value = lines[start + KEY.len()..].iter().skip_while(|&&byte| byte == b'"');
            let digits = value.take_while(|byte| byte.is_ascii_digit());
            self.0.push(digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0')));
        }
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// The documents in a file of NDJSON, which may be gzipped.
    pub fn of_file(path: &Path) -> Result<Self> {
        let mut file: Box<dyn Read> = Box::new(File::open(path)?);
        if path.extension().is_some_and(|extension| extension == "gz") {
            file = Box::new(flate2::read::MultiGzDecoder::new(file));
        }
        let mut tally = Self::default();
        for line in BufReader::with_capacity(1 << 20, file).split(b'\n') {
            tally.add(&line?);
        }
        Ok(tally)
    }

    /// Fails unless it has seen just the numbers that `other` has, each as often.
    pub fn expect_those_of(mut self, mut other: Self) -> Result<()> {
        self.0.sort_unstable();
        other.0.sort_unstable();
        ensure!(self.0 == other.0, "other documents arrived than those expected");
        Ok(())
    }

    /// Fails unless each number below `documents` was seen once, and no other.
    pub fn expect(mut self, documents: usize) -> Result<()> {
        ensure!(self.0.len() == documents, "{} of {documents} documents arrived", self.0.len());
        self.0.sort_unstable();
        ensure!(self.0.into_iter().eq(0..documents), "some documents came twice, and others never");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(lines: &str, documents: usize) -> Result<()> {
        let mut tally = Tally::default();
        tally.add(lines.as_bytes());
        tally.expect(documents)
    }

    #[test]
    fn documents_may_come_in_any_order_and_from_csv() {
        check(r#"{"event":{"sequence":1}} {"sequence":"2"} {"sequence":0}"#, 3).unwrap();
    }

    #[test]
    fn a_lost_document_is_noticed_even_when_another_came_twice() {
        assert!(check(r#"{"sequence":0} {"sequence":1}"#, 3).is_err());
        assert!(check(r#"{"sequence":0} {"sequence":1} {"sequence":1}"#, 3).is_err());
    }
}
