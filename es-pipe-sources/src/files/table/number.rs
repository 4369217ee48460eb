//! Numbers as people type them, rewritten as JSON. It works on the digits, so none is rounded away.

pub(super) const AMBIGUOUS: &str = "is ambiguous: its mark may be for decimals or for thousands";
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What is known of the mark before a table's decimals.
#[derive(Debug, Clone, Copy)]
pub(super) enum Decimals {
    After(char),
    /// A lone point is taken for the mark, as in any program's output.
    LikelyPoint,
    /// Semicolons separate the cells, as where `1.234` is a whole number.
    Unknown,
}

/// `Err` completes "the cell …".
pub(super) fn float(text: &str, decimals: Decimals) -> Result<String, &'static str> {
    let (sign, rest) = unsigned(text);
    let (mantissa, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
    let mark = decimal_mark(mantissa, decimals)?;
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let power = exponent.get(1..).map_or("0", |power| unsigned(power).1);
    let groups: Vec<_> = whole.split(|c| c == '.' || c == ',' || SPACERS.contains(&c)).collect();
    let is_number = groups.iter().chain([&fraction, &power]).all(|part| is_digits(part))
        && (groups.len() == 1 || are_thousands(&groups))
        && whole.len() + fraction.len() > 0
        && !power.is_empty();
    if !is_number {
        return Err("is not a number");
    }
    let whole = groups.concat();
    let whole = Some(whole.trim_start_matches('0')).filter(|rest| !rest.is_empty()).unwrap_or("0");
    Ok(format!("{sign}{whole}{}{fraction}{exponent}", if fraction.is_empty() { "" } else { "." }))
}

/// Data frames write `12.0` in a column that has an empty cell.
pub(super) fn integer(text: &str, decimals: Decimals) -> Result<String, &'static str> {
    const NOT_WHOLE: &str = "is not a whole number";
    let decimals = if let Decimals::After(_) = decimals { decimals } else { Decimals::Unknown };
    let number =
        float(text, decimals).map_err(|why| if why == AMBIGUOUS { why } else { NOT_WHOLE })?;
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let is_whole = is_digits(unsigned(whole).1) && fraction.bytes().all(|digit| digit == b'0');
    is_whole.then(|| whole.to_owned()).ok_or(NOT_WHOLE)
}

/// Whether it is a number with one mark or the other before its decimals.
pub fn is_number(text: &str) -> bool {
    ['.', ','].into_iter().any(|mark| float(text, Decimals::After(mark)).is_ok())
}

/// Whether its one point or comma may be for thousands as well as for decimals, as in `1,250`.
pub fn may_have_thousands(text: &str) -> bool {
    let parts = unsigned(text).1.split_once(['.', ',']);
    parts.is_some_and(|(first, rest)| are_thousands(&[first, rest]))
}

/// The decimal mark that goes with the points and commas of a number that has only one meaning.
pub(super) fn mark_shown_by(text: &str) -> Option<char> {
    let last = text.chars().rfind(|c| matches!(c, '.' | ','))?;
    let other = if last == '.' { ',' } else { '.' };
    Some(if text.matches(last).count() > 1 { other } else { last })
}

fn decimal_mark(mantissa: &str, decimals: Decimals) -> Result<char, &'static str> {
    let last = mantissa.chars().rfind(|c| matches!(c, '.' | ','));
    let Some(last) = last else { return Ok('.') };
    let parts: Vec<_> = mantissa.split(last).collect();
    match decimals {
        Decimals::After(mark) => Ok(mark),
        _ if parts.len() > 2 => Ok(if last == '.' { ',' } else { '.' }),
        Decimals::LikelyPoint if last == '.' => Ok(last),
        _ if are_thousands(&parts) => Err(AMBIGUOUS),
        _ => Ok(last),
    }
}

fn are_thousands(groups: &[&str]) -> bool {
    let [first, rest @ ..] = groups else { return false };
    groups.iter().all(|group| is_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.iter().all(|group| group.len() == 3)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn unsigned(text: &str) -> (&str, &str) {
    text.strip_prefix('-').map_or(("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Decimals::{After, LikelyPoint, Unknown};
    use super::*;

    #[test]
    fn each_spelling_with_one_meaning_keeps_its_digits() {
        for (cell, json) in [
            ("1.10", "1.10"),
            ("-.5", "-0.5"),
            ("007.", "7"),
            ("1,50", "1.50"),
            ("0,125", "0.125"),
            ("1E+3", "1E+3"),
            ("1,234.5", "1234.5"),
            ("1.234,500", "1234.500"),
            ("1\u{a0}234,5", "1234.5"),
            ("1.234.567", "1234567"),
        ] {
            assert_eq!(float(cell, Unknown).as_deref(), Ok(json));
        }
        for cell in ["NaN", "1e", "-", ".", "1.2.3", "12 34", "1,2.5"] {
            assert_eq!(float(cell, Unknown), Err("is not a number"), "{cell}");
        }
    }

    #[test]
    fn a_mark_that_may_be_for_thousands_needs_the_option() {
        assert_eq!(
            [float("1,234", LikelyPoint), float("1.234", Unknown)],
            [Err(AMBIGUOUS), Err(AMBIGUOUS)]
        );
        assert_eq!(integer("1.000", LikelyPoint), Err(AMBIGUOUS));
        let read =
            [LikelyPoint, After('.'), After(',')].map(|known| float("1.234", known).unwrap());
        assert_eq!(read, ["1.234", "1.234", "1234"]);
    }

    #[test]
    fn a_whole_number_may_have_any_size_and_zeros_for_decimals() {
        let read = ["+00123456789012345678901234567890", "-12.0", "1 400"];
        let read = read.map(|cell| integer(cell, LikelyPoint).unwrap());
        assert_eq!(read, ["123456789012345678901234567890", "-12", "1400"]);
        assert!(["12.5", "1e3", "1.0e3"].iter().all(|cell| integer(cell, LikelyPoint).is_err()));
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(2000))]

        #[test]
        fn a_float_is_what_rust_reads_and_is_json(cell in "[-+0-9.eE]{0,6}") {
            let ours = float(&cell, LikelyPoint).ok();
            prop_assert!(ours.iter().all(|json| serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok()));
            prop_assert_eq!(ours.map(|json| json.parse::<f64>().unwrap()), cell.parse().ok());
        }
    }
}
