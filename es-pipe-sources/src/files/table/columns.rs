//! A header, and the JSON object that it makes of a row.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use es_pipe_core::plumbing::needs_apostrophe;
use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Error, Remedy, Result};

use super::cell::{self, CellType, EmptyCells, Spelling};
use super::cells::{CellKind, Cells};
use super::convention::Convention;
use super::number::Decimals;
use super::options::{Manner, TableOptions};
use super::zoned::Zones;
use crate::files::complaint::{NAME_THE_ENCODING, NOT_UTF8, REPLACE_BAD_BYTES, flaw};
use crate::files::zone::{self, ZoneName};

const MAX_NESTING: usize = 100;

/// Why a row is rejected.
pub(super) enum Flaw {
    /// It makes no object.
    Row(Error),
    /// The object was written with this cell as text, ready to be mended.
    Cell(Error),
}

pub(super) struct Columns {
    /// `None` for a column with no name, whose cells must be empty.
    names: Vec<Option<String>>,
    /// `None` leaves a cell the type that it has.
    types: Vec<Option<CellType>>,
    /// One for each column whose cells may have two meanings.
    conventions: Vec<Option<Convention>>,
    members: Vec<Member>,
    empty: EmptyCells,
    interprets: bool,
    spelling: Spelling,
    /// The header has a space after each delimiter, so such a space is no part of a cell.
    is_spaced: bool,
    zones: Zones,
    flaw: std::cell::Cell<Option<Flaw>>,
}

struct Member {
    /// Quoted, and followed by its colon.
    key: Vec<u8>,
    value: Value,
}

enum Value {
    Cell(usize),
    Object(Vec<Member>),
}

impl Columns {
    pub(super) fn new(
        header: &Cells,
        options: &TableOptions,
        delimiter: u8,
        Manner { keeps_whitespace, is_version_1, interprets, .. }: Manner,
    ) -> Result<Self> {
        let mut names = Vec::new();
        let mut seen = HashSet::new();
        let is_spaced = !keeps_whitespace
            && header.count > 1
            && header.iter().skip(1).all(|cell| cell.starts_with(b" "));
        for cell in header.iter() {
            let name = std::str::from_utf8(cell).ok().filter(|name| !name.contains('\0'));
            let name = name.ok_or_else(|| {
                flaw(format!("its header is {NOT_UTF8}")).with_remedy(NAME_THE_ENCODING)
            })?;
            let name = if is_spaced { unspaced(name) } else { name };
            let name = if keeps_whitespace { name } else { name.trim() };
            let name = if interprets && header.kinds.is_empty() { unguarded(name) } else { name };
            // Data frames leave the name of their first column empty.
            let name = Some(name).filter(|name| !name.is_empty() || names.is_empty());
            if let Some(name) = name.filter(|&name| !seen.insert(name)) {
                return Err(flaw(format!("the column name {name:?} is used twice"))
                    .with_remedy(Remedy::Set("columns"))
                    .with_remedy(Remedy::Set("header_row")));
            }
            names.push(name.map(str::to_owned));
        }

        // No index takes a field without a name.
        if interprets && seen.contains("") {
            let mut name = String::from("index");
            while seen.contains(&*name) {
                name.push('_');
            }
            names[0] = Some(name);
        }

        let mut types = vec![None; names.len()];
        for (wanted, cell_type) in &options.types {
            let find = |is_same: &dyn Fn(&str) -> bool| {
                names.iter().position(|name| name.as_deref().is_some_and(is_same))
            };
            let index = find(&|name| name == wanted)
                .or_else(|| find(&|name| name.to_lowercase() == wanted.to_lowercase()));
            let missing = || {
                let known: Vec<_> = names.iter().flatten().take(20).collect();
                flaw(format!("{wanted:?} is given a type, but the columns are {known:?}"))
                    .with_remedy(Remedy::Set("column_type"))
            };
            types[index.ok_or_else(missing)?] = Some(cell_type.clone());
        }

        let named =
            names.iter().enumerate().filter_map(|(index, name)| Some((name.as_deref()?, index)));
        let members = members(named.collect(), if options.expand_dots { MAX_NESTING } else { 0 })?;
        let usual = if delimiter == b';' { Decimals::Unknown } else { Decimals::LikelyPoint };
        let decimals = options.decimal_mark.map_or(usual, Decimals::After);
        if matches!(decimals, Decimals::Unknown | Decimals::After(',')) {
            options.may_group_with_points.store(true, Ordering::Relaxed);
        }
        let convention = |wanted: &Option<CellType>| {
            Convention::of(wanted.as_ref().filter(|_| interprets)?, decimals)
        };
        Ok(Self {
            names,
            conventions: types.iter().map(convention).collect(),
            types,
            members,
            empty: options.empty,
            interprets,
            spelling: Spelling { decimals, has_kibana_dates: !is_version_1 },
            is_spaced,
            flaw: None.into(),
            zones: Zones { given: options.time_zone.clone(), reads_names: interprets },
        })
    }

    pub(super) fn width(&self) -> usize {
        self.names.len()
    }

    /// The column's name, unless an option gives it a type.
    pub(super) fn untyped(&self, index: usize) -> Option<&str> {
        self.names.get(index)?.as_deref().filter(|_| self.types[index].is_none())
    }

    /// Notes what the row shows of each column's convention.
    #[inline]
    pub(super) fn learn(&mut self, row: &Cells) {
        for index in 0..self.conventions.len() {
            if self.conventions[index].is_some()
                && row.kind(index) == CellKind::Text
                && let Some(cell) = self.text(row, index)
                && let Some(convention) = &mut self.conventions[index]
            {
                convention.learn(cell);
            }
        }
    }

    /// Whether some cell so far can be read only once a later row shows what it means.
    #[inline]
    pub(super) fn awaits_a_convention(&self) -> bool {
        self.conventions.iter().flatten().any(Convention::is_awaited)
    }

    pub(super) fn stop_waiting(&mut self) {
        let conventions = self.conventions.iter_mut().flatten();
        conventions.filter(|convention| convention.is_awaited()).for_each(Convention::give_up);
    }

    /// The cell without what its writer put around it, or `None` if it is not UTF-8.
    #[inline]
    fn text<'a>(&self, row: &'a Cells, index: usize) -> Option<&'a str> {
        let cell = std::str::from_utf8(row.get(index)).ok()?;
        let cell = if self.is_spaced && index > 0 { unspaced(cell) } else { cell };
        Some(if self.interprets && row.kinds.is_empty() { unguarded(cell) } else { cell })
    }

    pub(super) fn write(&mut self, row: &Cells, out: &mut Vec<u8>) -> Result<(), Flaw> {
        let is_unnamed = |&index: &usize| self.names.get(index).is_none_or(Option::is_none);
        if let Some(index) =
            (0..row.count).filter(is_unnamed).find(|&index| !row.get(index).trim_ascii().is_empty())
        {
            let cells = row.count;
            let columns = self.names.len();
            let cause = match index < columns {
                true => format!("column {} has a value but no name in the header", index + 1),
                false => format!("the row has more cells than the header ({cells}, not {columns})"),
            };
            let mut options = vec!["columns", "header_row"];
            options.extend(row.kinds.is_empty().then_some("delimiter"));
            let remedies = options.into_iter().map(Remedy::Set);
            return Err(Flaw::Row(remedies.fold(flaw(cause), Error::with_remedy)));
        }
        self.write_object(&self.members, row, out);
        self.flaw.take().map_or(Ok(()), Err)
    }

    /// Gives whether the object has any member.
    fn write_object(&self, members: &[Member], row: &Cells, out: &mut Vec<u8>) -> bool {
        out.push(b'{');
        let first = out.len();
        for member in members {
            let start = out.len();
            if start > first {
                out.push(b',');
            }
            out.extend_from_slice(&member.key);
            let is_written = match &member.value {
                Value::Cell(index) => self.write_cell(*index, row, out),
                Value::Object(members) => self.write_object(members, row, out),
            };
            if !is_written {
                out.truncate(start);
            }
        }
        out.push(b'}');
        out.len() > first + 1
    }

    /// Gives whether the cell has a value.
    #[inline]
    fn write_cell(&self, index: usize, row: &Cells, out: &mut Vec<u8>) -> bool {
        let Some(cell) = self.text(row, index) else {
            let error = flaw(NOT_UTF8).with_remedy(NAME_THE_ENCODING);
            self.flaw.set(Some(Flaw::Row(error.with_remedy(REPLACE_BAD_BYTES))));
            return false;
        };
        let wanted = self.types[index].as_ref();
        let kind = row.kind(index);
        let is_text = wanted.map_or(kind == CellKind::Text, |wanted| *wanted == CellType::Text);
        let is_missing = || self.interprets && wanted.is_some() && cell::is_missing(cell);
        if cell.is_empty() || (!is_text && (cell.trim().is_empty() || is_missing())) {
            let is_kept = is_text && self.empty == EmptyCells::Keep;
            out.extend_from_slice(if is_kept { b"\"\"" } else { b"null" });
            return self.empty != EmptyCells::Omit;
        }
        let write = |cell: &str, out: &mut Vec<u8>| match (wanted, kind) {
            (None, CellKind::Literal) => {
                out.extend_from_slice(cell.as_bytes());
                Ok(())
            }
            (None, CellKind::Failed) => Err("has no value; mend or recalculate the sheet"),
            (None, _) | (Some(CellType::DateLike(_)), CellKind::Date) => {
                CellType::Text.write(cell, self.spelling, out)
            }
            (Some(wanted), CellKind::Literal) => wanted.write(
                cell,
                Spelling { decimals: Decimals::After('.'), ..self.spelling },
                out,
            ),
            (Some(wanted), _) => self.write_typed(index, wanted, cell, out),
        };
        if let Err(why) = self.zones.write(cell, wanted, out, write) {
            let name = self.names[index].as_deref().unwrap_or_default();
            let shown: String = cell.chars().take(40).collect();
            let cause = zone::explain(why, ZoneName::within(cell).map(|(zone, _)| zone));
            let mut error = flaw(format!("{shown:?} in column {name:?} {cause}"));
            if let Some(remedy) = cell::remedy(why, name) {
                error = error.with_remedy(remedy);
            }
            self.flaw.set(self.flaw.take().or(Some(Flaw::Cell(error))));
            push_string(out, cell);
        }
        true
    }

    /// `Err` completes "the cell …".
    fn write_typed(
        &self,
        index: usize,
        wanted: &CellType,
        cell: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        if self.interprets
            && matches!(wanted, CellType::Float | CellType::Date | CellType::DateLike(_))
            && let Some(infinity) = cell::infinity(cell)
        {
            push_string(out, infinity);
            return Ok(());
        }
        let (cell, decimals) = match &self.conventions[index] {
            Some(convention) => convention.apply(cell, self.spelling.decimals)?,
            None => (cell.into(), self.spelling.decimals),
        };
        wanted.write(&cell, Spelling { decimals, ..self.spelling }, out)
    }
}

/// Without the apostrophe that keeps a spreadsheet from running it.
#[inline]
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_apostrophe(rest)).unwrap_or(cell)
}

/// Without the delimiter's space, and the quotes that the space hid from the parser.
fn unspaced(cell: &str) -> &str {
    let Some(cell) = cell.strip_prefix(' ') else { return cell };
    let quoted = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|inside| !inside.contains('"')).unwrap_or(cell)
}

/// Groups names by what precedes their first dot, in the order of their first use.
fn members(names: Vec<(&str, usize)>, nesting: usize) -> Result<Vec<Member>> {
    let mut groups = Vec::<(&str, Vec<(Option<&str>, usize)>)>::new();
    let mut places = HashMap::new();
    for (name, index) in names {
        let parts = name
            .split_once('.')
            .filter(|(key, rest)| nesting > 0 && !key.is_empty() && !rest.is_empty());
        let (key, rest) = parts.map_or((name, None), |(key, rest)| (key, Some(rest)));
        let place = *places.entry(key).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push((rest, index));
    }
    let member = |(name, group): (&str, Vec<(Option<&str>, usize)>)| {
        let nested: Option<Vec<_>> =
            group.iter().map(|&(rest, index)| Some((rest?, index))).collect();
        let value = match (nested, &group[..]) {
            (Some(nested), _) => Value::Object(members(nested, nesting - 1)?),
            (None, [(_, index)]) => Value::Cell(*index),
            _ => {
                return Err(flaw(format!("{name:?} would be both a value and an object"))
                    .with_remedy(Remedy::Unset("expand_dots")));
            }
        };
        let mut key = Vec::new();
        push_string(&mut key, name);
        key.push(b':');
        Ok(Member { key, value })
    };
    groups.into_iter().map(member).collect()
}
