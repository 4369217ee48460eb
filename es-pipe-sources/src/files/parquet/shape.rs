//! The schema as the JSON that it stands for, and rows put together by it.

use std::ops::Range;

use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Record, Result};
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::column::{Column, damaged};

pub(super) struct Shape {
    /// The columns under it, of which there is at least one.
    leaves: Range<usize>,
    /// Below this definition level it is null.
    defined: i16,
    form: Form,
}

enum Form {
    Value,
    /// Each name is quoted, and followed by its colon.
    Object(Vec<(Vec<u8>, Shape)>),
    /// One shape for a list's element, or two for a map's key and value.
    Repeated(Levels, Vec<Shape>),
}

#[derive(Clone, Copy, Default)]
struct Levels {
    defined: i16,
    repeated: i16,
}

impl Levels {
    fn below(self, field: &Type) -> Self {
        let repetition = repetition(field);
        Self {
            defined: self.defined + i16::from(repetition != Repetition::REQUIRED),
            repeated: self.repeated + i16::from(repetition == Repetition::REPEATED),
        }
    }
}

fn repetition(field: &Type) -> Repetition {
    let about = field.get_basic_info();
    if about.has_repetition() { about.repetition() } else { Repetition::REQUIRED }
}

pub(super) fn children(field: &Type) -> &[std::sync::Arc<Type>] {
    if field.is_group() { field.get_fields() } else { &[] }
}

/// Numbers the leaves as it meets them.
struct Builder {
    next_leaf: usize,
}

impl Builder {
    /// `outer` are the levels of what holds the field.
    fn field(&mut self, field: &Type, outer: Levels) -> Result<Shape> {
        let first = self.next_leaf;
        let levels = outer.below(field);
        let content = self.content(field, levels)?;
        if repetition(field) != Repetition::REPEATED {
            return Ok(content);
        }
        let form = Form::Repeated(levels, vec![content]);
        Ok(Shape { leaves: first..self.next_leaf, defined: outer.defined, form })
    }

    fn content(&mut self, field: &Type, levels: Levels) -> Result<Shape> {
        let first = self.next_leaf;
        let kind = field.get_basic_info().converted_type();
        let is_map = matches!(kind, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        let form = match children(field) {
            [] if field.is_group() => return Err(damaged("its schema has an empty group")),
            [] => {
                self.next_leaf += 1;
                Form::Value
            }
            [entry]
                if repetition(entry) == Repetition::REPEATED
                    && (is_map || kind == ConvertedType::LIST) =>
            {
                let inner = levels.below(entry);
                // Older writers have no group around a list's element, and show that by its name.
                let is_bare = entry.name() == "array" || entry.name().ends_with("_tuple");
                let parts = match children(entry) {
                    [key, value] if is_map => {
                        vec![self.field(key, inner)?, self.field(value, inner)?]
                    }
                    [element] if !is_bare => vec![self.field(element, inner)?],
                    _ => vec![self.content(entry, inner)?],
                };
                Form::Repeated(inner, parts)
            }
            members => {
                let mut shapes = Vec::new();
                for member in members {
                    let mut key = Vec::new();
                    push_string(&mut key, member.name());
                    key.push(b':');
                    shapes.push((key, self.field(member, levels)?));
                }
                Form::Object(shapes)
            }
        };
        Ok(Shape { leaves: first..self.next_leaf, defined: levels.defined, form })
    }
}

impl Shape {
    pub(super) fn of(schema: &Type) -> Result<Self> {
        match children(schema) {
            [] => Ok(Self { leaves: 0..0, defined: 0, form: Form::Object(Vec::new()) }),
            _ => Builder { next_leaf: 0 }.content(schema, Levels::default()),
        }
    }

    /// Gives the reason, if the row must be rejected. It stops once `out` is longer than a record
    /// may be.
    pub(super) fn write_row(
        &self,
        columns: &mut [Column],
        out: &mut Vec<u8>,
    ) -> Result<Option<String>> {
        let mut row = Row { columns, out, flaw: None };
        row.write(self).map(|()| row.flaw)
    }
}

struct Row<'a> {
    columns: &'a mut [Column],
    out: &'a mut Vec<u8>,
    flaw: Option<String>,
}

impl Row<'_> {
    /// Passes the shape's next entry if it is less defined than `level`.
    #[inline]
    fn passes(&mut self, shape: &Shape, level: i16) -> Result<bool> {
        let is_absent = level > 0 && self.columns[shape.leaves.start].definition() < level;
        if is_absent {
            self.columns[shape.leaves.clone()].iter_mut().try_for_each(Column::skip)?;
        }
        Ok(is_absent)
    }

    /// A short file can repeat a long value without end.
    #[inline]
    fn is_too_long(&self) -> bool {
        self.out.len() > Record::MAX_BYTES
    }

    fn write(&mut self, shape: &Shape) -> Result<()> {
        if self.is_too_long() {
            return Ok(());
        }
        if self.passes(shape, shape.defined)? {
            self.out.extend_from_slice(b"null");
            return Ok(());
        }
        match &shape.form {
            Form::Value => return self.columns[shape.leaves.start].write(self.out, &mut self.flaw),
            Form::Object(members) => {
                self.out.push(b'{');
                for (index, (key, member)) in members.iter().enumerate() {
                    self.out.extend((index > 0).then_some(b','));
                    self.out.extend_from_slice(key);
                    self.write(member)?;
                }
                self.out.push(b'}');
            }
            Form::Repeated(levels, parts) => {
                let [open, close] = if parts.len() == 2 { *b"{}" } else { *b"[]" };
                self.out.push(open);
                let mut has_more = !self.passes(shape, levels.defined)?;
                while has_more && !self.is_too_long() {
                    self.write_entry(parts)?;
                    has_more = self.columns[shape.leaves.start].repetition() == levels.repeated;
                    self.out.extend(has_more.then_some(b','));
                }
                self.out.push(close);
            }
        }
        Ok(())
    }

    fn write_entry(&mut self, parts: &[Shape]) -> Result<()> {
        if let [key, _] = parts {
            let start = self.out.len();
            self.write(key)?;
            if self.out.get(start) != Some(&b'"') {
                let spelled = self.out.split_off(start);
                push_string(self.out, &String::from_utf8_lossy(&spelled));
            }
            self.out.push(b':');
        }
        parts.last().map_or(Ok(()), |value| self.write(value))
    }
}
