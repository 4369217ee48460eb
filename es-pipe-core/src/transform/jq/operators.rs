//! The standard traits that jaq needs of a value.

use std::cmp::Ordering;
use std::{fmt, ops};

use jaq_core::ValR;
use jaq_core::val::Range;

use super::limits::{Limit, TEXT_BYTES};
use super::value::{Value, check_depth, check_size, wrap};

macro_rules! forward_from {
    ($($from:ty),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::new(value.into())
            }
        }
    )*};
}

forward_from!(bool, isize, usize, f64, String);

macro_rules! forward_operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl ops::$operator for Value {
            type Output = ValR<Self>;

            fn $method(self, other: Self) -> ValR<Self> {
                wrap(self.0.$method(other.0).map(check_size))
            }
        }
    )*};
}

forward_operators!(Add::add, Sub::sub, Div::div, Rem::rem);

impl ops::Mul for Value {
    type Output = ValR<Self>;

    fn mul(self, other: Self) -> ValR<Self> {
        use jaq_std::ValT;
        for (text, times) in [(&self, &other), (&other, &self)] {
            let length = text.as_bytes().zip(times.as_f64()).map(|(text, n)| text.len() as f64 * n);
            Limit::Size.check(length.is_some_and(|length| length > TEXT_BYTES as f64));
        }
        wrap((self.0 * other.0).map(check_size))
    }
}

impl ops::Neg for Value {
    type Output = ValR<Self>;

    fn neg(self) -> ValR<Self> {
        wrap(-self.0)
    }
}

impl From<Range<Self>> for Value {
    fn from(range: Range<Self>) -> Self {
        Self::new((range.start.map(|start| start.0)..range.end.map(|end| end.0)).into())
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(elements: I) -> Self {
        check_depth(elements.into_iter().map(|element| element.0).collect())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}
