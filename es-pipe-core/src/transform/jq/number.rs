//! Numbers as jq has them: one that was written down stays exact, and arithmetic is in doubles.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use super::value::Text;

/// A double holds any integer of this many digits.
const EXACT_DIGITS: usize = 15;
/// jq rounds a literal to this many digits before it takes the nearest double.
const DOUBLE_DIGITS: usize = 17;
const LARGEST_EXPONENT: i64 = 999_999_999;

#[derive(Debug, Clone)]
pub(super) enum Number {
    Computed(f64),
    /// A literal of at most [`EXACT_DIGITS`] digits.
    Integer(i64),
    /// Any other literal, as valid JSON, and its double.
    Literal(Arc<(Text, f64)>),
}

impl Number {
    /// A number of a record, which keeps its spelling.
    pub(super) fn from_json(text: &str) -> Option<Self> {
        if text.len() <= EXACT_DIGITS
            && text != "-0"
            && let Ok(integer) = text.parse()
        {
            return Some(Self::Integer(integer));
        }
        let double = if text.len() <= DOUBLE_DIGITS {
            text.parse().ok()?
        } else {
            Decimal::parse(text)?.to_f64()
        };
        Some(Self::Literal(Arc::new((text.into(), double))))
    }

    /// Also reads what jq allows and JSON does not, such as `+1`, `.5`, `007` and `nan`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        match Decimal::parse(text) {
            Some(decimal) if decimal.magnitude() > LARGEST_EXPONENT => {
                Some(Self::Computed(decimal.to_f64()))
            }
            Some(decimal) => Self::from_json(&decimal.to_string()),
            None => text.parse().ok().map(Self::Computed),
        }
    }

    pub(super) fn as_f64(&self) -> f64 {
        match self {
            Self::Computed(number) => *number,
            Self::Integer(number) => *number as f64,
            Self::Literal(literal) => literal.1,
        }
    }

    fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Computed(_) => None,
            Self::Integer(number) => Decimal::parse(&number.to_string()),
            Self::Literal(literal) => Decimal::parse(&literal.0),
        }
    }

    pub(super) fn negated(&self) -> Self {
        if let Self::Integer(number) = self {
            return Self::Integer(-number);
        }
        let exact = self.as_decimal().and_then(|mut decimal| {
            decimal.is_negative = !decimal.is_negative && decimal.digits != "0";
            Self::from_json(&decimal.to_string())
        });
        exact.unwrap_or(Self::Computed(-self.as_f64()))
    }

    pub(super) fn absolute(&self) -> Self {
        if self.as_f64().is_sign_negative() { self.negated() } else { self.clone() }
    }

    pub(super) fn is_identical(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && self.as_f64().to_bits() == other.as_f64().to_bits()
    }

    /// NaN is below every number. `None` if both are NaN.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        let (a, b) = (self.as_f64(), other.as_f64());
        let has_long_literal =
            matches!(self, Self::Literal(_)) || matches!(other, Self::Literal(_));
        if a == b
            && has_long_literal
            && let (Some(a), Some(b)) = (self.as_decimal(), other.as_decimal())
        {
            return Some(a.compare(&b));
        }
        match (a.is_nan(), b.is_nan()) {
            (true, false) => Some(Ordering::Less),
            (false, true) => Some(Ordering::Greater),
            _ => a.partial_cmp(&b),
        }
    }
}

/// As jq prints it.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Integer(number) = self {
            return number.fmt(f);
        }
        if let Some(decimal) = self.as_decimal() {
            return decimal.fmt(f);
        }
        let number = self.as_f64().clamp(f64::MIN, f64::MAX);
        if number.is_nan() {
            return f.write_str("null");
        }
        if number == 0.0 || (1e-4..1e16).contains(&number.abs()) {
            return number.fmt(f);
        }
        let scientific = format!("{number:e}");
        let (mantissa, exponent) = scientific.split_once('e').ok_or(fmt::Error)?;
        let exponent: i32 = exponent.parse().or(Err(fmt::Error))?;
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
        // At most 15 zeros are written out.
        if (0..digits + 15).contains(&exponent) {
            number.fmt(f)
        } else {
            write!(f, "{mantissa}e{exponent:+03}")
        }
    }
}

/// `digits` times ten to the power of `exponent`.
struct Decimal {
    is_negative: bool,
    /// Without leading zeros, but never empty.
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        super::limits::scan(text.len());
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut digits = [whole, fraction].concat();
        if !is_digits(&digits) || !is_digits(exponent.strip_prefix(['-', '+']).unwrap_or(exponent))
        {
            return None;
        }
        let zeros = digits.len() - digits.trim_start_matches('0').len();
        digits.drain(..zeros.min(digits.len() - 1));
        let exponent = exponent.parse::<f64>().ok()?.clamp(-1e15, 1e15) as i64;
        Some(Self {
            is_negative: text.starts_with('-'),
            digits,
            exponent: exponent - fraction.len() as i64,
        })
    }

    /// The power of ten of the first digit.
    fn magnitude(&self) -> i64 {
        self.exponent + self.digits.len() as i64 - 1
    }

    fn to_f64(&self) -> f64 {
        let (kept, rest) = self.digits.split_at(self.digits.len().min(DOUBLE_DIGITS));
        let mut kept: u64 = kept.parse().unwrap_or_default();
        let rounds_up = match rest.trim_end_matches('0').cmp("5") {
            Ordering::Equal => kept % 2 == 1,
            order => order.is_gt(),
        };
        kept += u64::from(rounds_up);
        let size: f64 =
            format!("{kept}e{}", self.exponent + rest.len() as i64).parse().unwrap_or_default();
        if self.is_negative { -size } else { size }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let sign = |it: &Self| match it.digits.as_str() {
            "0" => 0,
            _ if it.is_negative => -1,
            _ => 1,
        };
        let by_digits = self.digits.trim_end_matches('0').cmp(other.digits.trim_end_matches('0'));
        let by_size = self.magnitude().cmp(&other.magnitude()).then(by_digits);
        match (sign(self), sign(other)) {
            (1, 1) => by_size,
            (-1, -1) => by_size.reverse(),
            (a, b) => a.cmp(&b),
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        let magnitude = self.magnitude();
        let is_scientific = self.exponent > 0 || magnitude < -6;
        if !is_scientific && magnitude < 0 {
            return write!(f, "{sign}0.{}{}", "0".repeat((-magnitude - 1) as usize), self.digits);
        }
        let (whole, fraction) =
            self.digits.split_at(if is_scientific { 1 } else { magnitude as usize + 1 });
        write!(f, "{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })?;
        if is_scientific {
            write!(f, "E{magnitude:+}")?;
        }
        Ok(())
    }
}
