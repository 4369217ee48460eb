//! Writing a date, as the GNU C library does in the C locale.

use super::time::{Fields, MONTHS, Moment, WEEKDAYS, expansion, from_local, unsupported};
use crate::transform::jq::limits;
use crate::transform::jq::value::Text;

/// `Err` names a conversion that is not supported.
pub(super) fn format(moment: &Moment, format: &str) -> Result<Text, String> {
    let mut out = Text::from("");
    let mut rest = format;
    while let Some((plain, after)) = rest.split_once('%') {
        limits::step();
        out.push_str(plain);
        let flag = after.chars().next().filter(|flag| "-_0^".contains(*flag));
        let mut letters = after[usize::from(flag.is_some())..].chars();
        let conversion = letters.next();
        rest = letters.as_str();
        let text = conversion.and_then(|conversion| convert(moment, conversion, flag));
        let text = text.ok_or_else(|| unsupported(format, conversion))?;
        out.push_str(&if flag == Some('^') && conversion != Some('P') {
            text.to_uppercase()
        } else {
            text
        });
    }
    out.push_str(rest);
    Ok(out)
}

fn convert(moment: &Moment, conversion: char, flag: Option<char>) -> Option<String> {
    let Fields { year, month, day, hour, minute, second } = moment.fields;
    let weekday = moment.weekday();
    let since_monday = (weekday + 6) % 7;
    let iso = moment.twin.iso_week_date();
    let iso_year = year + i64::from(iso.year() - moment.twin.year());
    let padded = |number: i64, width: usize, usual: char| match flag
        .filter(|flag| *flag != '^')
        .unwrap_or(usual)
    {
        '-' => number.to_string(),
        '_' => format!("{number:width$}"),
        _ => format!("{number:0width$}"),
    };
    let two_digits = |number| padded(number, 2, '0');
    Some(match conversion {
        'Y' => year.to_string(),
        'G' => iso_year.to_string(),
        'C' => year.div_euclid(100).to_string(),
        'y' => two_digits(year.rem_euclid(100)),
        'g' => two_digits(iso_year.rem_euclid(100)),
        'm' => two_digits(month + 1),
        'B' => MONTHS[month as usize].into(),
        'b' | 'h' => MONTHS[month as usize][..3].into(),
        'd' => two_digits(day),
        'e' => padded(day, 2, '_'),
        'j' => padded(moment.day_of_year() + 1, 3, '0'),
        'U' => two_digits((moment.day_of_year() + 7 - weekday) / 7),
        'W' => two_digits((moment.day_of_year() + 7 - since_monday) / 7),
        'V' => two_digits(iso.week().into()),
        'A' => WEEKDAYS[weekday as usize].into(),
        'a' => WEEKDAYS[weekday as usize][..3].into(),
        'u' => (since_monday + 1).to_string(),
        'w' => weekday.to_string(),
        'H' => two_digits(hour),
        'k' => padded(hour, 2, '_'),
        'I' => two_digits((hour + 11) % 12 + 1),
        'l' => padded((hour + 11) % 12 + 1, 2, '_'),
        'p' => if hour < 12 { "AM" } else { "PM" }.into(),
        'P' => if hour < 12 { "am" } else { "pm" }.into(),
        'M' => two_digits(minute),
        'S' => two_digits(second),
        // jq takes the fields for local time even if they are not, and is then off by hours.
        's' if moment.offset == 0 && from_local(moment.fields.clock()) != moment.fields.clock() => {
            return None;
        }
        's' => (moment.fields.clock() - moment.offset).to_string(),
        'z' if flag.is_none() => {
            format!("{:+05}", moment.offset / 3600 * 100 + moment.offset / 60 % 60)
        }
        'Z' => moment.zone.clone(),
        'n' => "\n".into(),
        't' => "\t".into(),
        '%' => "%".into(),
        _ => format(moment, expansion(conversion)?).ok()?.as_str().into(),
    })
}
