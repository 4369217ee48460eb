//! The fields that a table's rows have had, and the mapping that takes them all. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::Field as Json;
use es_pipe_sources::CellType;
use serde_json::{Value, json};

use super::date_format::DateFormat;
use super::guard::FROM_ROWS;
use super::look::{self, DateSpelling, Look, Looks};
use super::survey::Rows;
use crate::definitions::IndexDefinition;
use crate::definitions::dialect::Object;

/// A server's usual limits, of the fields in an index and of their depth.
const USUAL_FIELDS: usize = 1000;
const MOST_DEPTH: usize = 20;
/// Twice the columns that a table may have. Only a transform makes more, and a server refuses them.
const MOST_FIELDS: usize = 32_768;
/// Elasticsearch takes an array of so many decimals for an embedding.
const SHORTEST_VECTOR: usize = 128;
/// Names that a server keeps for itself.
const RESERVED: [&str; 9] = [
    "_field_names",
    "_id",
    "_ignored",
    "_index",
    "_routing",
    "_seq_no",
    "_source",
    "_type",
    "_version",
];
const NUMBERS: [Look; 5] =
    [Look::Whole, Look::Wide, Look::Decimal, Look::PointBeforeThree, Look::LocalNumber];
const DATES: [Look; 4] = [Look::Date, Look::DayFirst, Look::MonthFirst, Look::EitherFirst];

#[derive(Debug, Default)]
pub(super) struct Field {
    looks: Looks,
    /// Those of its dates that are not ISO 8601.
    spellings: BTreeSet<DateSpelling>,
    declared: Option<CellType>,
    /// Some value was a number or a boolean in JSON.
    has_literals: bool,
    members: BTreeMap<String, Field>,
    /// How many fields are under it.
    size: usize,
    /// It is an object that is too large or deep to map, as one with ids for keys is.
    is_overgrown: bool,
}

/// What the user should know of a column that cannot be used as its values suggest.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Caveat {
    /// It is mapped as text, and would be read rightly with this type.
    NeedsType(String, &'static str),
    NotIndexed(String),
}

impl Field {
    /// Notes a whole row. See [`look::of_text`] for `is_untyped`.
    pub(super) fn add_row(&mut self, row: Json<'_>, is_untyped: bool) {
        for (name, value) in row.members() {
            if self.size > MOST_FIELDS {
                return;
            }
            self.visit(&name, 0, &mut |field, depth| field.add(value, depth, is_untyped));
        }
    }

    fn add(&mut self, value: Json<'_>, depth: usize, is_untyped: bool) {
        if value.is_object() {
            self.looks.add(Look::Object);
            for (name, member) in value.members() {
                self.visit(&name, depth, &mut |field, depth| field.add(member, depth, is_untyped));
            }
        } else if value.is_array() {
            if value.elements().nth(SHORTEST_VECTOR - 1).is_some_and(Json::is_number) {
                self.looks.add(Look::Vector);
            }
            value.elements().for_each(|element| self.add(element, depth, is_untyped));
        } else if value.is_null() || (self.looks.has(Look::Text) && !starts_with_digit(value)) {
            // Neither changes what the field is, nor what its other cells mean.
        } else if let Some(text) = value.as_str() {
            let (look, spelling) = look::of_text(&text, is_untyped);
            self.looks.add(look);
            self.spellings.extend(spelling);
        } else {
            self.has_literals = true;
            self.looks.add(match value.is_number() {
                true => look::of_number(&String::from_utf8_lossy(value.json())),
                false => Look::Boolean,
            });
        }
    }

    /// Calls `change` with the field at a dotted path under this one, and with its depth. A server
    /// reads the dots in a name so, and drops those at its end.
    fn visit(&mut self, path: &str, depth: usize, change: &mut dyn FnMut(&mut Self, usize)) {
        let path = path.trim_end_matches('.');
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        if self.is_overgrown || name.trim().is_empty() || (depth == 0 && RESERVED.contains(&name)) {
            return;
        }
        if depth >= MOST_DEPTH {
            self.is_overgrown = true;
            return;
        }
        let member = match self.members.get_mut(name) {
            Some(member) => member,
            None => {
                self.size += 1;
                self.members.entry(name.into()).or_default()
            }
        };
        self.size -= member.size;
        if rest.is_empty() {
            change(member, depth + 1);
        } else {
            member.looks.add(Look::Object);
            member.visit(rest, depth + 1, change);
        }
        if member.size > USUAL_FIELDS {
            *member = Self { is_overgrown: true, ..Self::default() };
        }
        self.size += member.size;
    }

    /// Gives a column its declared type. `may_be_odd` says that a later row may hold a value of that
    /// type which no index takes.
    pub(super) fn declare(&mut self, name: &str, declared: &CellType, may_be_odd: bool) {
        self.visit(name, 0, &mut |field, _| {
            field.declared = Some(declared.clone());
            if may_be_odd && matches!(declared, CellType::Float | CellType::Date) {
                field.looks.add(Look::Odd);
            }
        });
    }

    /// The looks of the values at a dotted path.
    pub(super) fn looks_at(&self, path: &str) -> Looks {
        let field = path.split('.').try_fold(self, |field, name| field.members.get(name));
        field.map(|field| field.looks).unwrap_or_default()
    }

    /// The path of a field that some row had, as the rows spell it. An option may use another case.
    pub(super) fn find(&self, path: &str) -> Option<String> {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        let in_any_case =
            || self.members.iter().find(|(own, _)| own.to_lowercase() == name.to_lowercase());
        let (name, member) = self.members.get_key_value(name).or_else(in_any_case)?;
        match rest {
            "" => Some(name.clone()),
            _ => Some(format!("{name}.{}", member.find(rest)?)),
        }
    }

    /// The definition of an index for `rows`, whose root this is, without the columns that are `mapped`.
    pub(super) fn definition(
        &self,
        rows: &Rows,
        mapped: &Object,
    ) -> (IndexDefinition, Vec<Caveat>) {
        let mut mapper = Mapper { rows, mapped, fields: 0, caveats: Vec::new() };
        let properties = mapper.properties(self, "");
        let mut definition = IndexDefinition::default();
        if !properties.is_empty() {
            definition.mappings.insert("_meta".into(), json!({ FROM_ROWS: true }));
            definition.mappings.insert("properties".into(), properties.into());
        }
        // The fields that are left to the server need room too.
        if mapper.fields > USUAL_FIELDS {
            let limit = (mapper.fields + USUAL_FIELDS).to_string();
            definition.settings.insert("index.mapping.total_fields.limit".into(), limit.into());
        }
        (definition, mapper.caveats)
    }
}

fn starts_with_digit(text: Json<'_>) -> bool {
    matches!(text.json(), [b'"', b'0'..=b'9', ..])
}

struct Mapper<'a> {
    rows: &'a Rows,
    mapped: &'a Object,
    fields: usize,
    caveats: Vec<Caveat>,
}

impl Mapper<'_> {
    fn properties(&mut self, object: &Field, prefix: &str) -> Object {
        let mut properties = Object::new();
        for (name, field) in &object.members {
            if prefix.is_empty() && self.mapped.contains_key(name) {
                continue;
            }

            self.fields += 1;
            if let Some(mapping) = self.mapping(field, format!("{prefix}{name}")) {
                properties.insert(name.clone(), mapping);
            }
        }
        properties
    }

    /// `None` leaves the field to the server.
    fn mapping(&mut self, field: &Field, path: String) -> Option<Value> {
        let mut looks = field.looks;
        let has_no_value = looks.is_empty() || looks.are(&[Look::Empty, Look::Odd]);
        if field.is_overgrown || looks.has(Look::Object) {
            let is_only_objects =
                looks.are(&[Look::Object]) && !looks.has(Look::Empty) && !looks.has(Look::Odd);
            if is_only_objects && !field.is_overgrown {
                return Some(json!({ "properties": self.properties(field, &format!("{path}.")) }));
            }
            self.caveats.push(Caveat::NotIndexed(path));
            return Some(json!({ "type": "object", "enabled": false }));
        }
        if looks.has(Look::Vector) && looks.has(Look::Decimal) && !looks.has(Look::Whole) {
            return None;
        }
        match &field.declared {
            // A transform may have made a number of it.
            Some(CellType::Text) if !field.has_literals => looks.add(Look::Text),
            // A decimal type is also how ids are kept that are too long for any other.
            Some(CellType::Float) if has_no_value || looks.are(&[Look::Whole]) => {
                looks.add(Look::Decimal)
            }
            Some(CellType::Int) if has_no_value => looks.add(Look::Whole),
            Some(CellType::Bool) if has_no_value => looks.add(Look::Boolean),
            Some(CellType::Date | CellType::DateLike(_)) if has_no_value => looks.add(Look::Date),
            _ if looks.is_empty() => return None,
            _ => {}
        }
        let typed = match self.typed(looks, field) {
            Ok(typed) => typed,
            Err(likely) => {
                self.caveats.push(Caveat::NeedsType(path, likely));
                None
            }
        };
        // Text is mapped as a server would map it.
        Some(typed.unwrap_or_else(|| {
            self.fields += 1;
            json!({ "type": "text", "fields": { "keyword": { "type": "keyword", "ignore_above": 256 } } })
        }))
    }

    /// The mapping of values that are not text. `Err` is the type that a column must be given first.
    fn typed(&self, looks: Looks, field: &Field) -> Result<Option<Value>, &'static str> {
        let mut has_odd_cells = looks.has(Look::Odd);
        let mut mapping = if looks.are(&[Look::Whole, Look::Wide, Look::Vector]) {
            json!({ "type": "long" })
        } else if looks.are(&[&NUMBERS[..], &[Look::Vector]].concat()) {
            if looks.may_have_thousands(self.rows.may_group) || looks.has(Look::LocalNumber) {
                return Err("float");
            }
            json!({ "type": "double" })
        } else if looks.are(&DATES) {
            if self.rows.has_time_zone && field.spellings.iter().any(|it| !it.has_offset) {
                return Err("date");
            }
            has_odd_cells |= looks.has(Look::Empty);
            date_mapping(looks, &field.spellings).ok_or("date:%d/%m/%Y")?
        } else if looks.are(&[Look::Boolean]) && !has_odd_cells && !looks.has(Look::Empty) {
            // A server takes an empty cell for false.
            return Ok(Some(json!({ "type": "boolean" })));
        } else if looks.are(&[Look::Boolean, Look::CapitalBoolean])
            && looks.has(Look::CapitalBoolean)
        {
            return Err("bool");
        } else {
            return Ok(None);
        };
        // A later table may have such cells where this one has none. A type makes them null.
        if has_odd_cells || (self.rows.has_untyped_text && field.declared.is_none()) {
            mapping["ignore_malformed"] = true.into();
        }
        Ok(Some(mapping))
    }
}

/// `None` if the dates do not settle whether the day or the month comes first.
fn date_mapping(looks: Looks, spellings: &BTreeSet<DateSpelling>) -> Option<Value> {
    let is_month_first = match (looks.has(Look::DayFirst), looks.has(Look::MonthFirst)) {
        (true, true) => return None,
        (false, false) if looks.has(Look::EitherFirst) => return None,
        (_, is_month_first) => is_month_first,
    };
    let format = DateFormat::new(spellings, is_month_first).to_string();
    Some(json!({ "type": "date", "format": format }))
}
