//! Gives a cell's time its offset, by the zone that it names or that the user gave.

use es_pipe_core::plumbing::push_string;
use jiff::fmt::temporal::Pieces;

use super::cell::CellType;
use crate::files::zone::{self, GivenZone, ZoneName};

/// How a table's times get their zones.
pub(super) struct Zones {
    pub(super) given: Option<GivenZone>,
    /// Earlier jobs rejected a date that names its zone, and their positions depend on that.
    pub(super) reads_names: bool,
}

impl Zones {
    /// Writes the cell by `write`, which knows no zones. `Err` completes "the cell …", and leaves
    /// `out` as it was.
    #[inline]
    pub(super) fn write(
        &self,
        cell: &str,
        wanted: Option<&CellType>,
        out: &mut Vec<u8>,
        write: impl Fn(&str, &mut Vec<u8>) -> Result<(), &'static str>,
    ) -> Result<(), &'static str> {
        let may_be_a_time = match wanted {
            Some(wanted) => matches!(wanted, CellType::Date | CellType::DateLike(_)),
            None => self.given.is_some() && cell.as_bytes().get(4) == Some(&b'-'),
        };
        if !may_be_a_time {
            return write(cell, out);
        }
        let named = ZoneName::within(cell);
        if named.is_none() && self.given.is_none() {
            return write(cell, out);
        }
        let as_iso = |cell: &str| {
            let mut json = Vec::new();
            write(cell, &mut json).ok()?;
            let iso = serde_json::from_slice::<String>(&json).ok()?;
            let pieces = Pieces::parse(&iso).ok()?;
            let is_plain = pieces.time_zone_annotation().is_none();
            is_plain.then(|| pieces.into_owned())
        };
        let without_name = || {
            let (_, place) = named.as_ref().filter(|_| self.reads_names || self.given.is_some())?;
            as_iso(&[&cell[..place.start], &cell[place.end..]].concat())
        };
        let Some(mut pieces) = as_iso(cell).or_else(without_name) else { return write(cell, out) };
        if pieces.offset().is_none() {
            let day = pieces.date();
            let name = named.map(|(name, _)| name);
            let (civil, offset) = match (&self.given, name, pieces.time()) {
                (Some(given), None, None) => given.start_of(day).ok_or("is out of range")?,
                (given, _, time) => {
                    let civil = day.to_datetime(time.unwrap_or_default());
                    (civil, zone::offset_of(civil, name, given.as_ref())?)
                }
            };
            pieces = Pieces::from(civil).with_offset(offset);
        } else if wanted.is_none() && as_iso(cell).is_some() {
            return write(cell, out);
        }
        push_string(out, &pieces.to_string());
        Ok(())
    }
}
