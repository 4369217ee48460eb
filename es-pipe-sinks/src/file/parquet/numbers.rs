//! The narrowest type that holds some numbers with every digit, and the same for instants. No I/O.

use jiff::Timestamp;

pub(super) const DECIMAL_DIGITS: usize = 38;
/// A double holds any number with this many digits.
const DOUBLE_DIGITS: usize = 15;

/// What has been seen of a field's numbers.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Numbers {
    exceed_integers: bool,
    exceed_doubles: bool,
    whole_digits: usize,
    scale: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NumberType {
    Integer,
    Double,
    Decimal { scale: usize },
}

/// A number of JSON, as its significant digits and how many of them stand before the point.
#[derive(PartialEq, Eq)]
struct Digits {
    digits: String,
    point: i64,
}

impl Digits {
    fn of(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let mantissa = mantissa.trim_start_matches('-');
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let digits = all.trim_start_matches('0');
        let exponent = exponent.parse::<i32>().unwrap_or(i32::MAX);
        let point = digits.len() as i64 - fraction.len() as i64 + i64::from(exponent);
        let point = if digits.is_empty() { 0 } else { point };
        Self { digits: digits.trim_end_matches('0').into(), point }
    }
}

impl Numbers {
    pub(super) fn add(&mut self, text: &str) {
        if text.len() <= DOUBLE_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit()) {
            self.whole_digits = self.whole_digits.max(text.len());
            return;
        }
        let unsigned = text.trim_start_matches('-');
        let (whole, scale) = if unsigned.len() <= DOUBLE_DIGITS && !unsigned.contains(['e', 'E']) {
            let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
            self.exceed_integers |= !fraction.is_empty();
            (whole.len(), fraction.len())
        } else {
            let exact = Digits::of(text);
            // As it would be spelled when it is read back.
            let double = text.parse().ok().and_then(serde_json::Number::from_f64);
            self.exceed_doubles |= double.is_none_or(|it| Digits::of(&it.to_string()) != exact);
            self.exceed_integers |= text.parse::<i64>().is_err();
            // Past 2⁵³, a whole number's shortest spelling is not the double's own value.
            self.exceed_doubles |= text.parse::<i128>().is_ok_and(|it| it.unsigned_abs() > 1 << 53);
            let size = |digits: i64| usize::try_from(digits).unwrap_or_default();
            (size(exact.point), size(exact.digits.len() as i64 - exact.point))
        };
        self.whole_digits = self.whole_digits.max(whole);
        self.scale = self.scale.max(scale);
    }

    /// `None` if no type holds them all.
    pub(super) fn narrowest(self) -> Option<NumberType> {
        match self {
            Self { exceed_integers: false, .. } => Some(NumberType::Integer),
            Self { exceed_doubles: false, .. } => Some(NumberType::Double),
            Self { whole_digits, scale, .. } => {
                (whole_digits + scale <= DECIMAL_DIGITS).then_some(NumberType::Decimal { scale })
            }
        }
    }
}

/// The number, times ten to the power of `scale`.
pub(super) fn unscaled(text: &str, scale: usize) -> Option<i128> {
    let Digits { digits, point } = Digits::of(text);
    let zeros = u32::try_from(point + scale as i64 - digits.len() as i64).ok()?;
    let size =
        format!("0{digits}").parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(zeros)?)?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Nanoseconds since 1970, for a JSON string that is spelled as `"2025-03-01T09:00:00.5Z"`.
pub(super) fn instant(json: &[u8]) -> Option<i128> {
    let text = json.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    // A leap second would be read as the one before it.
    let is_plain = text.len() >= 20 && text[10] == b'T' && text[16] == b':' && text[17] != b'6';
    let text = std::str::from_utf8(text).ok().filter(|text| is_plain && text.ends_with('Z'))?;
    text.parse().ok().map(Timestamp::as_nanosecond)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_get_the_narrowest_type_that_changes_none() {
        let decimal = |scale| Some(NumberType::Decimal { scale });
        for (texts, expected) in [
            ("1 -9223372036854775808", Some(NumberType::Integer)),
            ("1 0.30000000000000004 1e300 -0.0 1125899906842624.2", Some(NumberType::Double)),
            ("18446744073709551615", decimal(0)),
            ("9007199254740993 0.5", decimal(1)),
            ("1234567890.1234567890123 1E-3", decimal(13)),
            ("1e400", None),
            ("1e300 9007199254740993", None),
        ] {
            let mut numbers = Numbers::default();
            texts.split(' ').for_each(|text| numbers.add(text));
            assert_eq!(numbers.narrowest(), expected, "{texts}");
        }
        assert_eq!(
            ["-1.50", "0", "12e1", "0.01"].map(|it| unscaled(it, 2).unwrap()),
            [-150, 0, 12_000, 1]
        );
    }
}
