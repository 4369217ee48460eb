//! What the values of each field have been so far. No I/O.

use std::collections::HashMap;

use es_pipe_core::Field;
use es_pipe_core::plumbing::Cursor;

use super::numbers::{Numbers, instant};

/// Each row costs a little in every column, so objects whose keys are data stay JSON.
const MOST_MEMBERS: usize = 1000;
const MOST_FIELDS: usize = 16_384;
/// Other readers refuse a deeper schema.
const MOST_DEPTH: usize = 24;

#[derive(Debug, Default)]
pub(super) enum Kind {
    #[default]
    Null,
    Bool,
    Number(Numbers),
    Instant {
        needs_nanos: bool,
        exceeds_nanos: bool,
    },
    Text,
    List(Box<Kind>),
    Object(Members<Kind>),
    /// No type of Parquet's fits, for this reason, which follows the field's name.
    Json(String),
}

/// An object's members, in the order first seen.
#[derive(Debug)]
pub(super) struct Members<T> {
    pub(super) all: Vec<Member<T>>,
    places: HashMap<String, usize>,
    /// Counts the objects, to tell which members the latest one had.
    pub(super) turn: u64,
}

#[derive(Debug)]
pub(super) struct Member<T> {
    pub(super) name: String,
    pub(super) value: T,
    pub(super) turn: u64,
}

impl<T> Default for Members<T> {
    fn default() -> Self {
        Self { all: Vec::new(), places: HashMap::new(), turn: 0 }
    }
}

impl<T> Members<T> {
    /// Most objects have their members in one order, so the `likely` place is tried first.
    #[inline]
    pub(super) fn place_of(&self, name: &[u8], likely: usize) -> Option<usize> {
        match self.all.get(likely) {
            Some(member) if member.name.as_bytes() == name => Some(likely),
            _ => self.places.get(&*String::from_utf8_lossy(name)).copied(),
        }
    }

    pub(super) fn push(&mut self, name: &str, value: T) -> usize {
        self.places.insert(name.into(), self.all.len());
        self.all.push(Member { name: name.into(), value, turn: 0 });
        self.all.len() - 1
    }
}

/// The kinds of all the records so far.
#[derive(Debug, Default)]
pub(super) struct Schema {
    pub(super) root: Members<Kind>,
    fields: usize,
}

impl Schema {
    /// `Err` is why the record fits no schema.
    pub(super) fn add(&mut self, record: Field<'_>) -> Result<(), String> {
        add_members(&mut self.root, &mut Cursor::inside(record), &mut self.fields, 0)
            .map_err(|why| format!("it {why}"))
    }
}

fn add_members(
    members: &mut Members<Kind>,
    object: &mut Cursor<'_>,
    fields: &mut usize,
    depth: usize,
) -> Result<(), String> {
    members.turn += 1;
    let mut likely = 0;
    while let Some(name) = object.key() {
        let place = match members.place_of(&name, likely) {
            Some(place) => place,
            None if *fields >= MOST_FIELDS || (depth > 0 && members.all.len() >= MOST_MEMBERS) => {
                return Err("has too many different keys for a column each".into());
            }
            None => {
                *fields += 1;
                members.push(&String::from_utf8_lossy(&name), Kind::Null)
            }
        };
        let member = &mut members.all[place];
        if std::mem::replace(&mut member.turn, members.turn) == members.turn {
            return Err(format!("has the key {:?} twice", member.name));
        }
        member.value.add_next(object, fields, depth + 1);
        likely = place + 1;
    }
    Ok(())
}

impl Kind {
    /// Like [`add`](Self::add), but goes over an object's text only once.
    #[inline]
    fn add_next(&mut self, cursor: &mut Cursor<'_>, fields: &mut usize, depth: usize) {
        let mut inside = *cursor;
        if let Self::Object(members) = self
            && inside.enter()
        {
            match add_members(members, &mut inside, fields, depth) {
                Ok(()) => return *cursor = inside,
                Err(why) => *self = Self::Json(why),
            }
        }
        if let Some(value) = cursor.value() {
            self.add(value, fields, depth);
        }
    }

    fn add(&mut self, value: Field<'_>, fields: &mut usize, depth: usize) {
        let json = value.json();
        match (&mut *self, json.first()) {
            (Self::Json(_), _) | (_, Some(b'n') | None) => {}
            (Self::Text, Some(b'"')) | (Self::Bool, Some(b't' | b'f')) => {}
            (Self::Null, Some(&first)) => {
                *self = Self::starting_with(first, depth);
                self.add(value, fields, depth);
            }
            (Self::Instant { needs_nanos, exceeds_nanos }, Some(b'"')) => {
                let nanos = instant(json);
                *needs_nanos |= nanos.is_some_and(|nanos| nanos % 1000 != 0);
                *exceeds_nanos |= nanos.is_some_and(|nanos| i64::try_from(nanos).is_err());
                if nanos.is_none() || (*needs_nanos && *exceeds_nanos) {
                    *self = Self::Text;
                }
            }
            (Self::Number(numbers), Some(b'-' | b'0'..=b'9')) => {
                numbers.add(std::str::from_utf8(json).unwrap_or_default());
            }
            (Self::List(kind), Some(b'[')) => {
                value.elements().for_each(|element| kind.add(element, fields, depth + 2));
            }
            (Self::Object(members), Some(b'{')) => {
                if let Err(why) = add_members(members, &mut Cursor::inside(value), fields, depth) {
                    *self = Self::Json(why);
                }
            }
            (_, Some(&first)) => {
                let old = self.name();
                let new = Self::starting_with(first, 0).name();
                *self = Self::Json(format!("holds both {old} and {new}"));
            }
        }
    }

    fn starting_with(first: u8, depth: usize) -> Self {
        match first {
            b'[' | b'{' if depth > MOST_DEPTH => Self::Json("is nested too deeply".into()),
            b'[' => Self::List(Box::default()),
            b'{' => Self::Object(Members::default()),
            b'"' => Self::Instant { needs_nanos: false, exceeds_nanos: false },
            b't' | b'f' => Self::Bool,
            _ => Self::Number(Numbers::default()),
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Bool => "booleans",
            Self::Number(_) => "numbers",
            Self::Instant { .. } | Self::Text => "text",
            Self::List(_) => "lists",
            Self::Object(_) | Self::Null | Self::Json(_) => "objects",
        }
    }
}
