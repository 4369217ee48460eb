//! jaq's JSON value, changed in three ways: removing a member keeps the order of the others, an
//! assignment makes the objects on its path, as in jq, and no value grows without limit.

use std::cell::Cell;

use jaq_core::box_iter::BoxIter;
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{Error, Exn, ValR, ValT, ValX};
use jaq_json::{Map, Num, Rc, Val};

use super::limits::{ELEMENTS, INTEGER_BITS, Limit, TEXT_BYTES};
use crate::Record;

/// The flag marks a `null` in which a removal found nothing, so that `del(.a.b)` adds no `a`.
#[derive(Clone)]
pub(super) struct Value(pub(super) Val, bool);

impl Value {
    pub(super) fn new(value: Val) -> Self {
        Self(value, false)
    }
}

pub(super) fn wrap_error(error: jaq_json::Error) -> Error<Value> {
    Error::new(Value::new(error.into_val()))
}

pub(super) fn wrap(result: jaq_json::ValR) -> ValR<Value> {
    result.map(Value::new).map_err(wrap_error)
}

fn unwrap_range<'a>(range: &Range<&'a Value>) -> Range<&'a Val> {
    range.start.map(|start| &start.0)..range.end.map(|end| &end.0)
}

/// Follows only the last parts, which is where a loop that keeps wrapping a value has it.
pub(super) fn check_depth(value: Val) -> Value {
    let inner = std::iter::successors(Some(&value), |value| match value {
        Val::Arr(elements) => elements.last(),
        Val::Obj(members) => members.last().map(|(_, value)| value),
        _ => None,
    });
    Limit::Depth.check(inner.count() > 2 * Record::MAX_DEPTH);
    Value::new(value)
}

pub(super) fn check_size(value: Val) -> Val {
    Limit::Size.check(match &value {
        Val::TStr(text) | Val::BStr(text) => text.len() > TEXT_BYTES,
        Val::Arr(elements) => elements.len() > ELEMENTS,
        Val::Num(Num::BigInt(number)) => number.bits() > INTEGER_BITS,
        _ => false,
    });
    value
}

type InnerUpdate<'a, 'f> = &'f dyn Fn(Val) -> BoxIter<'f, ValX<'a, Val>>;

/// Has one of jaq's own methods apply `update`. An exception cannot change its type, so it is set
/// aside while a stand-in passes through that method.
fn delegate<'a, I: Iterator<Item = ValX<'a, Value>>>(
    update: impl Fn(Value) -> I,
    method: impl for<'f> FnOnce(InnerUpdate<'a, 'f>) -> ValX<'a, Val>,
) -> ValX<'a, Value> {
    let thrown = Cell::new(None);
    let set_aside = |exception| {
        thrown.set(Some(exception));
        Exn::halt(0)
    };
    let result = method(&|old| {
        Box::new(update(Value::new(old)).map(|new| new.map(|new| new.0).map_err(set_aside)))
    });
    result.map(Value::new).map_err(|exception| match exception.get_err() {
        Ok(error) => wrap_error(error).into(),
        Err(_) => thrown.take().unwrap_or_else(|| Exn::halt(0)),
    })
}

impl ValT for Value {
    fn from_num(text: &str) -> ValR<Self> {
        wrap(Val::from_num(text))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(members: I) -> ValR<Self> {
        let members = members.into_iter().map(|(key, value)| (key.0, value.0));
        Ok(check_depth(Val::obj(members.collect())))
    }

    fn key_values(self) -> BoxIter<'static, ValR<(Self, Self), Self>> {
        let wrap_both = |(key, value)| (Self::new(key), Self::new(value));
        Box::new(self.0.key_values().map(move |member| member.map(wrap_both).map_err(wrap_error)))
    }

    fn values(self) -> Box<dyn Iterator<Item = ValR<Self>>> {
        Box::new(self.0.values().map(wrap))
    }

    fn index(self, index: &Self) -> ValR<Self> {
        wrap(self.0.index(&index.0))
    }

    fn range(self, range: Range<&Self>) -> ValR<Self> {
        wrap(self.0.range(unwrap_range(&range)))
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        delegate(update, |update| self.0.map_values(opt, update))
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let key = &index.0;
        match (self.0, key) {
            (Val::Obj(mut object), Val::TStr(_)) => {
                let members = Rc::make_mut(&mut object);
                let old = members.get_mut(key).map(std::mem::take).unwrap_or_default();
                let was_null = matches!(old, Val::Null);
                match update(Self::new(old)).next().transpose()? {
                    Some(Self(_, true)) if was_null => None,
                    Some(new) => members.insert(key.clone(), new.0),
                    None => members.shift_remove(key),
                };
                Ok(Self::new(Val::Obj(object)))
            }
            (Val::Null, Val::TStr(_)) => {
                Ok(match update(Self::new(Val::Null)).next().transpose()? {
                    None | Some(Self(_, true)) => Self(Val::Null, true),
                    Some(new) => check_depth(Val::obj(Map::from_iter([(key.clone(), new.0)]))),
                })
            }
            (other, _) => delegate(update, |update| other.map_index(key, opt, update)),
        }
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<&Self>,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        delegate(update, |update| self.0.map_range(unwrap_range(&range), opt, update))
    }

    fn as_bool(&self) -> bool {
        self.0.as_bool()
    }

    fn into_string(self) -> Self {
        Self::new(check_size(self.0.into_string()))
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        let elements: Vec<Val> = self.0.into_seq().map_err(Self::new)?;
        Ok(elements.into_iter().map(Self::new).collect())
    }

    fn is_int(&self) -> bool {
        self.0.is_int()
    }

    fn as_isize(&self) -> Option<isize> {
        self.0.as_isize()
    }

    fn as_f64(&self) -> Option<f64> {
        self.0.as_f64()
    }

    fn is_utf8_str(&self) -> bool {
        self.0.is_utf8_str()
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        jaq_std::ValT::as_bytes(&self.0)
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        Self::new(self.0.as_sub_str(part))
    }

    fn from_utf8_bytes(text: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::new(Val::from_utf8_bytes(text))
    }
}
