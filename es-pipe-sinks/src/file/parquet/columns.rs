//! Takes records apart into columns, with the levels that say where each value belongs.

use std::ops::Range;
use std::sync::Arc;

use es_pipe_core::Field;
use es_pipe_core::plumbing::Cursor;
use parquet::basic::{LogicalType, Repetition};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use super::kind::{Kind, Members};
use super::leaf::{Leaf, LeafType};

pub(super) struct Columns {
    root: Members<Node>,
    leaves: Vec<Leaf>,
    pub(super) schema: TypePtr,
    /// Each field that is kept as JSON text, with the reason.
    pub(super) conflicts: Vec<String>,
}

/// A field, which may always be null.
struct Node {
    leaves: Range<usize>,
    form: Form,
}

enum Form {
    Value,
    List(Box<Node>),
    Object(Members<Node>),
}

/// Where in a row a value stands.
#[derive(Clone, Copy, Default)]
struct Levels {
    /// How many of the steps above it are there.
    defined: i16,
    /// The depth of the list that it continues, or 0 if it is the first in its row.
    repeats: i16,
    lists: i16,
}

#[derive(Default)]
struct Builder {
    leaves: Vec<Leaf>,
    conflicts: Vec<String>,
}

impl Builder {
    fn members(
        &mut self,
        kinds: &Members<Kind>,
        prefix: &str,
    ) -> Result<(Members<Node>, Vec<TypePtr>)> {
        let mut nodes = Members::default();
        let mut fields = Vec::new();
        for member in &kinds.all {
            let (node, field) =
                self.node(&member.value, &member.name, &format!("{prefix}{}", member.name))?;
            nodes.push(&member.name, node);
            fields.push(Arc::new(field));
        }
        Ok((nodes, fields))
    }

    fn node(&mut self, kind: &Kind, name: &str, path: &str) -> Result<(Node, Type)> {
        let first = self.leaves.len();
        let group = Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
        let (form, field) = match kind {
            Kind::Object(kinds) if !kinds.all.is_empty() => {
                let (nodes, fields) = self.members(kinds, &format!("{path}."))?;
                (Form::Object(nodes), group.with_fields(fields).build()?)
            }
            Kind::List(kind) => {
                let (node, element) = self.node(kind, "element", &format!("{path}[]"))?;
                let entry = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
                let entry = Arc::new(entry.with_fields(vec![element.into()]).build()?);
                let list =
                    group.with_logical_type(Some(LogicalType::List)).with_fields(vec![entry]);
                (Form::List(node.into()), list.build()?)
            }
            _ => {
                let leaf = self.leaf_type(kind, path);
                self.leaves.push(Leaf::new(leaf));
                (Form::Value, leaf.field(name)?)
            }
        };
        Ok((Node { leaves: first..self.leaves.len(), form }, field))
    }

    fn leaf_type(&mut self, kind: &Kind, path: &str) -> LeafType {
        let why = match kind {
            Kind::Null | Kind::Text => return LeafType::Text,
            Kind::Bool => return LeafType::Bool,
            Kind::Instant { needs_nanos: true, .. } => return LeafType::Nanos,
            Kind::Instant { .. } => return LeafType::Micros,
            // Parquet has no object without members.
            Kind::Object(_) | Kind::List(_) => return LeafType::Json,
            Kind::Number(numbers) => match numbers.narrowest() {
                Some(narrowest) => return LeafType::Number(narrowest),
                None => "holds numbers that no one type has room for",
            },
            Kind::Json(why) => why,
        };
        self.conflicts.push(format!("{path} {why}"));
        LeafType::Json
    }
}

impl Columns {
    pub(super) fn new(kinds: &Members<Kind>) -> Result<Self> {
        // Rows are counted by their columns, so there must be one.
        let mut least = Members::default();
        least.push("_id", Kind::Null);
        let mut builder = Builder::default();
        let (root, fields) =
            builder.members(if kinds.all.is_empty() { &least } else { kinds }, "")?;
        let schema = Arc::new(Type::group_type_builder("schema").with_fields(fields).build()?);
        Ok(Self { root, leaves: builder.leaves, schema, conflicts: builder.conflicts })
    }

    /// `None` if the record is not of the kinds.
    pub(super) fn push(&mut self, record: Field<'_>) -> Option<()> {
        push_members(
            &mut self.root,
            &mut Cursor::inside(record),
            Levels::default(),
            &mut self.leaves,
        )
    }

    /// The values that were pushed since the last call, by column.
    pub(super) fn take_leaves(&mut self) -> Vec<Leaf> {
        self.leaves.iter_mut().map(Leaf::take).collect()
    }
}

fn push_members(
    nodes: &mut Members<Node>,
    object: &mut Cursor<'_>,
    at: Levels,
    leaves: &mut [Leaf],
) -> Option<()> {
    nodes.turn += 1;
    let mut likely = 0;
    while let Some(name) = object.key() {
        let place = nodes.place_of(&name, likely)?;
        nodes.all[place].turn = nodes.turn;
        nodes.all[place].value.push_next(object, at, leaves)?;
        likely = place + 1;
    }
    let absent = nodes.all.iter().filter(|member| member.turn != nodes.turn);
    absent.for_each(|member| member.value.end_at(at, leaves));
    Some(())
}

impl Node {
    /// Notes that there is nothing below this level.
    fn end_at(&self, at: Levels, leaves: &mut [Leaf]) {
        leaves[self.leaves.clone()]
            .iter_mut()
            .for_each(|it| it.push_levels(at.defined, at.repeats));
    }

    /// Like [`push`](Self::push), but goes over an object's text only once.
    #[inline]
    fn push_next(
        &mut self,
        cursor: &mut Cursor<'_>,
        outer: Levels,
        leaves: &mut [Leaf],
    ) -> Option<()> {
        if let Form::Object(nodes) = &mut self.form
            && cursor.enter()
        {
            return push_members(
                nodes,
                cursor,
                Levels { defined: outer.defined + 1, ..outer },
                leaves,
            );
        }
        self.push(cursor.value()?, outer, leaves)
    }

    fn push(&mut self, value: Field<'_>, outer: Levels, leaves: &mut [Leaf]) -> Option<()> {
        if value.is_null() {
            self.end_at(outer, leaves);
            return Some(());
        }
        let at = Levels { defined: outer.defined + 1, ..outer };
        match &mut self.form {
            Form::Value => {
                self.end_at(at, leaves);
                leaves[self.leaves.start].push_value(value)
            }
            Form::Object(nodes) => push_members(nodes, &mut Cursor::inside(value), at, leaves),
            Form::List(node) => {
                let mut inner = Levels { defined: at.defined + 1, lists: at.lists + 1, ..at };
                for element in value.elements() {
                    node.push(element, inner, leaves)?;
                    inner.repeats = inner.lists;
                }
                if inner.repeats != inner.lists {
                    node.end_at(at, leaves);
                }
                Some(())
            }
        }
    }
}
