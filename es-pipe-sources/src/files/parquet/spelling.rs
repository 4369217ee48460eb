//! What a stored value means by its column's type, spelled as JSON with nothing rounded.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use es_pipe_core::plumbing::push_string;
use jiff::SignedDuration;
use jiff::civil::{self, Time};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::schema::types::ColumnDescriptor;
use serde::Serialize;

const DAY: i128 = 86_400 * SECOND;
const SECOND: i128 = 1_000_000_000;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const LONGEST_DECIMAL: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Bool(bool),
    Int32(i32),
    Int64(i64),
    /// Spark's and Hive's time: nanoseconds in two halves, and then a Julian day.
    Int96([u32; 3]),
    Float(f32),
    Double(f64),
    Bytes(&'a [u8]),
}

/// Each unit is in nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    Plain,
    Unsigned,
    Decimal { scale: usize },
    Date,
    Time { unit: i128 },
    Timestamp { unit: i128, is_utc: bool },
    Text,
    Json,
    Uuid,
    HalfFloat,
}

/// `Err` completes "the value …".
type Written = Result<(), &'static str>;

impl Spelling {
    pub(super) fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Old;
        let unit = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => {
                Self::Timestamp { unit: unit(&it.unit), is_utc: it.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(it)), _) => Self::Time { unit: unit(&it.unit) },
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::HalfFloat,
            // The library fills these in for a file that has only the newer kind.
            (_, Old::UTF8 | Old::ENUM) => Self::Text,
            (_, Old::JSON) => Self::Json,
            (_, Old::DECIMAL) => Self::Decimal { scale: column.type_scale().max(0) as usize },
            (_, Old::DATE) => Self::Date,
            (_, Old::TIME_MILLIS) => Self::Time { unit: 1_000_000 },
            (_, Old::TIME_MICROS) => Self::Time { unit: 1000 },
            (_, Old::TIMESTAMP_MILLIS) => Self::Timestamp { unit: 1_000_000, is_utc: true },
            (_, Old::TIMESTAMP_MICROS) => Self::Timestamp { unit: 1000, is_utc: true },
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            _ => Self::Plain,
        }
    }

    /// It writes some value even when it fails.
    #[inline]
    pub(super) fn write(self, value: Value<'_>, out: &mut Vec<u8>) -> Written {
        match (value, self) {
            (Value::Bytes(bytes), _) => return self.write_bytes(bytes, out),
            (Value::Int32(number), Self::Unsigned) => plain(number.cast_unsigned(), out),
            (Value::Int64(number), Self::Unsigned) => plain(number.cast_unsigned(), out),
            (Value::Int32(number), _) => return self.write_count(number.into(), out),
            (Value::Int64(number), _) => return self.write_count(number, out),
            (Value::Int96([low, high, day]), _) => {
                let time = i128::from(high.cast_signed()) << 32 | i128::from(low);
                return timestamp((i128::from(day) - JULIAN_DAY_OF_1970) * DAY + time, "Z", out);
            }
            (Value::Bool(truth), _) => plain(truth, out),
            (Value::Float(number), _) if number.is_finite() => plain(number, out),
            (Value::Float(number), _) => float(number.into(), out),
            (Value::Double(number), _) => float(number, out),
        }
        Ok(())
    }

    fn write_count(self, count: i64, out: &mut Vec<u8>) -> Written {
        match self {
            Self::Timestamp { unit, is_utc } => {
                return timestamp(i128::from(count) * unit, if is_utc { "Z" } else { "" }, out);
            }
            Self::Date => {
                return quoted(moment(i128::from(count) * DAY).map(|it| it.date()), "", out);
            }
            Self::Time { unit } => {
                let nanos = i64::try_from(i128::from(count) * unit).map(SignedDuration::from_nanos);
                return quoted(nanos.ok().and_then(|it| Time::MIN.checked_add(it).ok()), "", out);
            }
            Self::Decimal { scale } => return decimal(&count.to_be_bytes(), scale, out),
            _ => plain(count, out),
        }
        Ok(())
    }

    #[inline]
    fn write_bytes(self, bytes: &[u8], out: &mut Vec<u8>) -> Written {
        if let Self::Text = self
            && let Ok(text) = std::str::from_utf8(bytes)
        {
            push_string(out, text);
            return Ok(());
        }
        match (self, bytes) {
            (Self::Json, _) if serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok() => {
                out.extend_from_slice(bytes);
            }
            (Self::Text | Self::Json, _) => {
                push_string(out, &String::from_utf8_lossy(bytes));
                return Err("is not valid as UTF-8, or as its column's JSON");
            }
            (Self::Decimal { scale }, _) => return decimal(bytes, scale, out),
            (Self::Uuid, _) => {
                let dash = |at| if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" };
                let pairs =
                    bytes.iter().enumerate().map(|(at, byte)| format!("{}{byte:02x}", dash(at)));
                push_string(out, &String::from_iter(pairs));
            }
            (Self::HalfFloat, &[low, high]) => {
                float(half_float(u16::from_le_bytes([low, high])), out)
            }
            _ => push_string(out, &STANDARD.encode(bytes)),
        }
        Ok(())
    }
}

#[inline]
fn plain(value: impl Serialize, out: &mut Vec<u8>) {
    // Writing a number to a vector cannot fail.
    let _ = serde_json::to_writer(out, &value);
}

/// JSON has no number for the last three.
fn float(number: f64, out: &mut Vec<u8>) {
    match number {
        _ if number.is_finite() => plain(number, out),
        f64::INFINITY => plain("Infinity", out),
        f64::NEG_INFINITY => plain("-Infinity", out),
        _ => plain("NaN", out),
    }
}

fn half_float(bits: u16) -> f64 {
    let exponent = i32::from(bits >> 10 & 31);
    let fraction = f64::from(bits & 1023);
    let size = match exponent {
        0 => fraction * 2_f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (fraction + 1024.0) * 2_f64.powi(exponent - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

/// Not an instant, whose range ends before the 9999-12-31 that tables use for "never".
fn moment(nanos: i128) -> Option<civil::DateTime> {
    let seconds = i64::try_from(nanos / SECOND).ok()?;
    let rest = (nanos % SECOND) as i32;
    civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::new(seconds, rest)).ok()
}

fn timestamp(nanos: i128, zone: &str, out: &mut Vec<u8>) -> Written {
    quoted(moment(nanos), zone, out)
}

fn quoted(time: Option<impl std::fmt::Display>, zone: &str, out: &mut Vec<u8>) -> Written {
    let _ = match &time {
        Some(time) => write!(out, "\"{time}{zone}\""),
        None => write!(out, "null"),
    };
    time.map(drop).ok_or("is out of the range of dates and times")
}

/// `bytes` are a whole number of any length, in two's complement with the greatest byte first.
fn decimal(bytes: &[u8], scale: usize, out: &mut Vec<u8>) -> Written {
    if bytes.len().max(scale) > LONGEST_DECIMAL {
        plain((), out);
        return Err("has too many digits");
    }
    let is_negative = bytes.first().is_some_and(|first| *first >= 0x80);
    let mut size = Vec::from_iter(bytes.iter().map(|&byte| if is_negative { !byte } else { byte }));
    // Its digits from the right. What negation adds is carried through them.
    let mut digits = Vec::new();
    let mut carry = u8::from(is_negative);
    while digits.len() <= scale || carry > 0 || size.iter().any(|&byte| byte != 0) {
        let mut rest = 0;
        for byte in size.iter_mut().skip_while(|byte| **byte == 0) {
            let part = rest << 8 | u16::from(*byte);
            *byte = (part / 10) as u8;
            rest = part % 10;
        }
        let digit = rest as u8 + carry;
        carry = digit / 10;
        digits.push(b'0' + digit % 10);
    }
    out.extend(is_negative.then_some(b'-'));
    out.extend(digits[scale..].iter().rev());
    out.extend((scale > 0).then_some(b'.'));
    out.extend(digits[..scale].iter().rev());
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spelled(spelling: Spelling, value: Value<'_>) -> String {
        let mut out = Vec::new();
        spelling
            .write(value, &mut out)
            .map_or_else(Into::into, |()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn each_kind_of_value_is_exact() {
        let millis = Spelling::Timestamp { unit: 1_000_000, is_utc: false };
        let nanos = Spelling::Timestamp { unit: 1, is_utc: true };
        for (spelling, value, json) in [
            (Spelling::Unsigned, Value::Int64(-1), "18446744073709551615"),
            (Spelling::Decimal { scale: 3 }, Value::Int32(-10), "-0.010"),
            (Spelling::Date, Value::Int32(2_932_896), "\"9999-12-31\""),
            (Spelling::Date, Value::Int32(i32::MAX), "is out of the range of dates and times"),
            (Spelling::Time { unit: 1000 }, Value::Int64(1), "\"00:00:00.000001\""),
            (nanos, Value::Int64(-1), "\"1969-12-31T23:59:59.999999999Z\""),
            (millis, Value::Int64(1500), "\"1970-01-01T00:00:01.5\""),
            (
                Spelling::Plain,
                Value::Int96([1, 0, 2_440_589]),
                "\"1970-01-02T00:00:00.000000001Z\"",
            ),
            (Spelling::Plain, Value::Float(0.1), "0.1"),
            (Spelling::Plain, Value::Double(f64::NAN), "\"NaN\""),
            (Spelling::HalfFloat, Value::Bytes(&[0, 0xbe]), "-1.5"),
            (Spelling::Plain, Value::Bytes(b"\xff"), "\"/w==\""),
            (Spelling::Uuid, Value::Bytes(&[1; 16]), "\"01010101-0101-0101-0101-010101010101\""),
        ] {
            assert_eq!(spelled(spelling, value), json);
        }
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(500))]

        #[test]
        fn a_decimal_has_the_digits_of_its_number(number in any::<i128>(), shift in 0..128_u32) {
            let number: i128 = number >> shift;
            let json = spelled(Spelling::Decimal { scale: 0 }, Value::Bytes(&number.to_be_bytes()));
            prop_assert_eq!(json, number.to_string());
        }
    }
}
