//! Filters on dates. A date is seconds since 1970, or an array of [`Fields`].

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::text::string;
use super::{Builtin, strftime, strptime};
use crate::transform::jq::limits::Limit;
use crate::transform::jq::parse::Parsed;
use crate::transform::jq::syntax::Term;
use crate::transform::jq::value::{Array, Outcome, Value, error};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const DAY: i64 = 86_400;
/// The calendar repeats itself after 400 years, which have this many seconds.
const CYCLE: i64 = 146_097 * DAY;
const EPOCH: Date = date(1970, 1, 1);

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    Some(Builtin::Plain(match (name, arguments) {
        ("now", 0) => |_, _| Ok((Timestamp::now().as_microsecond() as f64 / 1e6).into()),
        ("gmtime", 0) => |seconds, _| broken_down(&seconds, "gmtime", false),
        ("localtime", 0) => |seconds, _| broken_down(&seconds, "localtime", true),
        ("mktime", 0) => |fields, _| {
            let fields = fields.as_array().ok_or_else(|| error("mktime requires array inputs"))?;
            let fields = Fields::read(fields)
                .ok_or_else(|| error("mktime requires parsed datetime inputs"))?;
            match fields.clock() {
                -1 => Err(error("invalid gmtime representation")),
                seconds => Ok(seconds.into()),
            }
        },
        ("strftime", 1) => |time, [format, ..]| formatted(&time, format, "strftime", false),
        ("strflocaltime", 1) => {
            |time, [format, ..]| formatted(&time, format, "strflocaltime", true)
        }
        ("strptime", 1) => |text, [format, ..]| parsed(&text, format),
        _ => return None,
    }))
}

/// Refuses a literal format with a conversion that is not supported.
pub(super) fn check_literal(name: &str, arguments: &[Term]) -> Parsed<()> {
    match (name, arguments.first().and_then(Term::as_literal)) {
        ("strftime", Some(format)) => strftime::format(&Moment::utc(0), format).map(drop),
        ("strflocaltime", Some(format)) => strftime::format(&Moment::local(0), format).map(drop),
        ("strptime", Some(format)) => strptime::check(format),
        _ => Ok(()),
    }
}

/// What a conversion such as `%T` is short for.
pub(super) fn expansion(conversion: char) -> Option<&'static str> {
    Some(match conversion {
        'c' => "%a %b %e %H:%M:%S %Y",
        'D' | 'x' => "%m/%d/%y",
        'F' => "%Y-%m-%d",
        'r' => "%I:%M:%S %p",
        'R' => "%H:%M",
        'T' | 'X' => "%H:%M:%S",
        _ => return None,
    })
}

pub(super) fn unsupported(format: &str, conversion: Option<char>) -> String {
    format!("the date format {format:?} cannot have %{}", String::from_iter(conversion))
}

/// A reading of a clock and a calendar. A field that is too large carries over into the next.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub(super) year: i64,
    /// January is 0.
    pub(super) month: i64,
    pub(super) day: i64,
    pub(super) hour: i64,
    pub(super) minute: i64,
    pub(super) second: i64,
}

impl Fields {
    /// What C has for fields that were not given.
    pub(super) const UNSET: Self =
        Self { year: 1900, month: 0, day: 0, hour: 0, minute: 0, second: 0 };

    fn read(array: &[Value]) -> Option<Self> {
        let mut numbers = [1900, 0, 0, 0, 0, 0, 0, 0];
        for (number, field) in numbers.iter_mut().zip(array) {
            *number = (field.as_f64().filter(|field| !field.is_nan())? as i32).into();
        }
        let [year, month, day, hour, minute, second, ..] = numbers;
        Some(Self { year, month, day, hour, minute, second })
    }

    /// The seconds since 1970, if the clock is in UTC.
    pub(super) fn clock(&self) -> i64 {
        let years = self.year + self.month.div_euclid(12) - 1970;
        let first =
            date(1970 + years.rem_euclid(400) as i16, self.month.rem_euclid(12) as i8 + 1, 1);
        let days = first.duration_since(EPOCH).as_secs() / DAY + self.day - 1;
        years.div_euclid(400) * CYCLE
            + days * DAY
            + self.hour * 3600
            + self.minute * 60
            + self.second
    }
}

pub(super) struct Moment {
    pub(super) fields: Fields,
    /// A date a multiple of 400 years away, which has the same weekday and week.
    pub(super) twin: Date,
    /// Seconds east of UTC.
    pub(super) offset: i64,
    pub(super) zone: String,
}

impl Moment {
    pub(super) fn utc(seconds: i64) -> Self {
        let twin = EPOCH.saturating_add(Span::new().days(seconds.rem_euclid(CYCLE) / DAY));
        let of_day = seconds.rem_euclid(DAY);
        let fields = Fields {
            year: i64::from(twin.year()) + 400 * seconds.div_euclid(CYCLE),
            month: i64::from(twin.month()) - 1,
            day: twin.day().into(),
            hour: of_day / 3600,
            minute: of_day / 60 % 60,
            second: of_day % 60,
        };
        Self { fields, twin, offset: 0, zone: "GMT".into() }
    }

    pub(super) fn local(seconds: i64) -> Self {
        let zone = TimeZone::system();
        let info = zone.to_offset_info(within_known_years(seconds));
        let offset = info.offset().seconds().into();
        Self {
            offset,
            zone: info.abbreviation().into(),
            ..Self::utc(seconds.saturating_add(offset))
        }
    }

    /// Sunday is 0.
    pub(super) fn weekday(&self) -> i64 {
        self.twin.weekday().to_sunday_zero_offset().into()
    }

    /// The first of January is 0.
    pub(super) fn day_of_year(&self) -> i64 {
        i64::from(self.twin.day_of_year()) - 1
    }
}

/// The instant, or one with the same offset if it is far away.
fn within_known_years(seconds: i64) -> Timestamp {
    let near = if seconds > 2 * CYCLE { CYCLE + seconds % CYCLE } else { seconds.max(-CYCLE) };
    Timestamp::from_second(near).unwrap_or_default()
}

/// The seconds since 1970 at which a local clock shows `clock`.
pub(super) fn from_local(clock: i64) -> i64 {
    let shown = within_known_years(clock);
    let instant = TimeZone::system().to_ambiguous_timestamp(TimeZone::UTC.to_datetime(shown));
    let instant = instant.later().unwrap_or(shown);
    clock + instant.as_second() - shown.as_second()
}

fn moment_at(seconds: f64, is_local: bool) -> Outcome<Moment> {
    let moment = if is_local { Moment::local(seconds as i64) } else { Moment::utc(seconds as i64) };
    if seconds.is_nan() || i32::try_from(moment.fields.year - 1900).is_err() {
        return Err(error("error converting number of seconds since epoch to datetime"));
    }
    Ok(moment)
}

fn to_array(fields: Fields, fraction: f64, weekday: i64, day_of_year: i64) -> Array {
    let Fields { year, month, day, hour, minute, second } = fields;
    let mut array = Array::from_iter(
        [year, month, day, hour, minute, second, weekday, day_of_year].map(Value::from),
    );
    array.set(5, (second as f64 + fraction).into());
    array
}

fn broken_down(seconds: &Value, name: &str, is_local: bool) -> Outcome {
    let seconds =
        seconds.as_f64().ok_or_else(|| error(format!("{name}() requires numeric inputs")))?;
    let moment = moment_at(seconds, is_local)?;
    Ok(to_array(moment.fields, seconds - seconds.floor(), moment.weekday(), moment.day_of_year())
        .into())
}

fn formatted(time: &Value, format: &Value, name: &str, is_local: bool) -> Outcome {
    let moment = match (time.as_f64(), time.as_array().and_then(Fields::read)) {
        (Some(seconds), _) => moment_at(seconds, is_local)?,
        (_, Some(fields)) if is_local => Moment::local(from_local(fields.clock())),
        (_, Some(fields)) => Moment::utc(fields.clock()),
        _ => return Err(error(format!("{name}/1 requires parsed datetime inputs"))),
    };
    let format =
        format.as_str().ok_or_else(|| error(format!("{name}/1 requires a string format")))?;
    Ok(strftime::format(&moment, format)
        .unwrap_or_else(|flaw| Limit::Unsupported(flaw).end_the_program())
        .into())
}

fn parsed(text: &Value, format: &Value) -> Outcome {
    const NOT_STRINGS: &str = "strptime/1 requires string inputs and arguments";
    let text = string(text, NOT_STRINGS)?;
    let format = string(format, NOT_STRINGS)?;
    if let Err(flaw) = strptime::check(format) {
        Limit::Unsupported(flaw).end_the_program();
    }
    let Some(read) = strptime::parse(text, format) else {
        return Err(error(format!("date \"{text}\" does not match format \"{format}\"")));
    };
    // jq shows these two numbers for a time without a date.
    let mut array =
        to_array(read.fields, 0.0, read.weekday.unwrap_or(8), read.day_of_year.unwrap_or(367));
    if !read.rest.is_empty() {
        array.push(read.rest.into());
    }
    Ok(array.into())
}
