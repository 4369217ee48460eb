//! A program's values. Copies share their content, and each knows its size and its depth, so that
//! none can grow past a limit.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;

use super::json;
use super::limits::{self, ELEMENTS, Limit, Reservation, TEXT_BYTES};
use super::number::Number;
use crate::Record;

#[derive(Debug, Clone, Default)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Array),
    Object(Object),
    /// The text of neighbouring members of a record, which the program passes on and never sees.
    Unseen(Arc<Bytes>),
}

pub(super) type Text = Shared<String>;
pub(super) type Array = Shared<Vec<Value>>;
pub(super) type Object = Shared<Members>;
pub(super) type Members = IndexMap<Text, Value, foldhash::fast::RandomState>;

/// Why a term gives no more results.
#[derive(Debug)]
pub(super) enum Stop {
    /// The program may catch this.
    Error(Value),
    /// Whoever asked for the results has all that they need.
    Enough,
}

pub(super) type Outcome<T = Value> = Result<T, Stop>;

pub(super) fn error(message: impl Into<Text>) -> Stop {
    Stop::Error(Value::String(message.into()))
}

impl Value {
    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) | Self::Unseen(_) => "object",
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn is_true(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    pub(super) fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number.as_f64()) } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub(super) fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    /// The elements of an array, or the values of an object.
    pub(super) fn children(&self) -> Outcome<impl Iterator<Item = &Self>> {
        if !matches!(self, Self::Array(_) | Self::Object(_)) {
            return Err(error(format!("Cannot iterate over {}", self.described())));
        }
        Ok((0..).map_while(move |at| {
            limits::step();
            match self {
                Self::Object(members) => members.get_index(at).map(|(_, value)| value),
                _ => self.as_array()?.get(at),
            }
        }))
    }

    /// A string as it is, and anything else as JSON.
    pub(super) fn into_text(self) -> Text {
        if let Self::String(text) = self { text } else { json::to_text(&self) }
    }

    /// The type and the start of the text, for a message.
    pub(super) fn described(&self) -> String {
        format!("{} ({})", self.type_name(), json::excerpt(self))
    }

    /// The error that this value `has_flaw`.
    pub(super) fn error(&self, has_flaw: &str) -> Stop {
        error(format!("{} {has_flaw}", self.described()))
    }

    /// The error that this value and `other` `have_flaw`.
    pub(super) fn error_with(&self, other: &Self, have_flaw: &str) -> Stop {
        error(format!("{} and {} {have_flaw}", self.described(), other.described()))
    }

    /// Whether this is the very same value as `other`, and not only an equal one.
    pub(super) fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => Arc::ptr_eq(&a.0, &b.0),
            (Self::Array(a), Self::Array(b)) => Arc::ptr_eq(&a.0, &b.0),
            (Self::Object(a), Self::Object(b)) => Arc::ptr_eq(&a.0, &b.0),
            (Self::Number(a), Self::Number(b)) => a.is_identical(b),
            _ => self == other,
        }
    }

    /// jq's order, in which NaN is less than itself.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        self.compare_with(other, Ordering::Less)
    }

    /// jq's order, made total for sorting.
    pub(super) fn sort_order(&self, other: &Self) -> Ordering {
        self.compare_with(other, Ordering::Equal)
    }

    fn compare_with(&self, other: &Self, two_nans: Ordering) -> Ordering {
        limits::step();
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.compare(b).unwrap_or(two_nans),
            (Self::String(a), Self::String(b)) => {
                limits::scan(a.len().min(b.len()));
                a.as_str().cmp(b)
            }
            (Self::Array(a), Self::Array(b)) => {
                for (a, b) in a.iter().zip(b.iter()) {
                    let order = a.compare_with(b, two_nans);
                    if order.is_ne() {
                        return order;
                    }
                }
                a.len().cmp(&b.len())
            }
            (Self::Object(a), Self::Object(b)) => {
                let keys = a.sorted_keys();
                let mut order = keys
                    .iter()
                    .map(|key| key.as_str())
                    .cmp(b.sorted_keys().iter().map(|key| key.as_str()));
                for key in keys {
                    if order.is_ne() {
                        break;
                    }
                    order = a[key].compare_with(&b[key], two_nans);
                }
                order
            }
            _ => self.rank().cmp(&other.rank()),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(value) => 1 + u8::from(*value),
            Self::Number(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) | Self::Unseen(_) => 6,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::Array(elements) => elements.0.depth,
            Self::Object(members) => members.0.depth,
            _ => 0,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.compare(other).is_eq()
    }
}

/// Content that is copied only when a copy of it is changed.
#[derive(Debug)]
pub(super) struct Shared<T>(Arc<Counted<T>>);

#[derive(Debug)]
struct Counted<T> {
    content: T,
    /// It does not shrink when a part is removed.
    depth: usize,
    memory: Reservation,
}

pub(super) trait Content: Clone {
    /// The memory that it takes, without that of the values in it.
    fn bytes(&self) -> usize;
}

/// About what the allocator and the counts add to each string, array and object.
const OVERHEAD_BYTES: usize = 96;

impl Content for String {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.capacity()
    }
}

impl Content for Vec<Value> {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.capacity() * size_of::<Value>()
    }
}

impl Content for Members {
    fn bytes(&self) -> usize {
        2 * OVERHEAD_BYTES + self.capacity() * size_of::<(Text, Value, [usize; 2])>()
    }
}

impl<T: Content> Clone for Counted<T> {
    fn clone(&self) -> Self {
        let content = self.content.clone();
        Self { memory: Reservation::new(content.bytes()), depth: self.depth, content }
    }
}

impl<T: Content> Shared<T> {
    fn new(content: T, depth: usize) -> Self {
        Self(Arc::new(Counted { memory: Reservation::new(content.bytes()), depth, content }))
    }

    /// The content, to reorder it or to take parts out. What adds to it must use [`Self::grow`].
    pub(super) fn rearrange(&mut self) -> &mut T {
        &mut Arc::make_mut(&mut self.0).content
    }

    /// Has `add` put in something that leaves this at least `depth` deep.
    fn grow(&mut self, depth: usize, add: impl FnOnce(&mut T)) {
        Limit::Depth.check(depth > Record::MAX_DEPTH);
        let counted = Arc::make_mut(&mut self.0);
        add(&mut counted.content);
        counted.depth = counted.depth.max(depth);
        counted.memory.grow_to(counted.content.bytes());
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.content
    }
}

impl Text {
    pub(super) fn push_str(&mut self, more: &str) {
        Limit::Size.check(self.len() + more.len() > TEXT_BYTES);
        self.grow(0, |text| text.push_str(more));
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Limit::Size.check(text.len() > TEXT_BYTES);
        Self::new(text, 0)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        limits::scan(self.len());
        self.as_str().hash(hasher);
    }
}

impl Array {
    pub(super) fn empty() -> Self {
        Self::new(Vec::new(), 1)
    }

    pub(super) fn push(&mut self, element: Value) {
        self.set(self.len(), element);
    }

    /// Fills any gap before `at` with `null`.
    pub(super) fn set(&mut self, at: usize, element: Value) {
        Limit::Size.check(at >= ELEMENTS);
        self.grow(element.depth() + 1, |elements| {
            if at >= elements.len() {
                elements.resize(at + 1, Value::Null);
            }
            elements[at] = element;
        });
    }
}

impl FromIterator<Value> for Array {
    fn from_iter<I: IntoIterator<Item = Value>>(elements: I) -> Self {
        let mut array = Self::empty();
        for element in elements {
            array.push(element);
        }
        array
    }
}

impl Object {
    pub(super) fn with_capacity(members: usize) -> Self {
        Self::new(Members::with_capacity_and_hasher(members, Default::default()), 1)
    }

    pub(super) fn of<const N: usize>(members: [(&str, Value); N]) -> Self {
        let mut object = Self::with_capacity(N);
        for (key, value) in members {
            object.insert(key.into(), value);
        }
        object
    }

    pub(super) fn insert(&mut self, key: Text, value: Value) {
        self.grow(value.depth() + 1, |members| _ = members.insert(key, value));
    }

    pub(super) fn sorted_keys(&self) -> Vec<&Text> {
        let mut keys: Vec<_> = self.keys().collect();
        keys.sort_unstable_by(|a, b| {
            limits::scan(self.len().min(256) + a.len().min(b.len()));
            a.as_str().cmp(b)
        });
        keys
    }
}

macro_rules! value_from {
    ($($from:ty => $convert:expr),* $(,)?) => {$(
        impl From<$from> for Value {
            fn from(from: $from) -> Self {
                $convert(from)
            }
        }
    )*};
}

value_from! {
    bool => Value::Bool,
    f64 => |number| Value::Number(Number::Computed(number)),
    i64 => |number| Value::from(number as f64),
    usize => |number| Value::from(number as f64),
    &str => |text| Value::String(Text::from(text)),
    String => |text| Value::String(Text::from(text)),
    Text => Value::String,
    Array => Value::Array,
    Object => Value::Object,
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(elements: I) -> Self {
        Self::Array(elements.into_iter().collect())
    }
}
