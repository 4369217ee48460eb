//! Counts, sizes and durations, as people type and read them. The parsers are for clap's
//! `value_parser`.

use std::time::Duration;

use bytesize::ByteSize;

/// A whole number from 1.
pub(crate) fn count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| "write a whole number from 1, such as 5000".into())
}

/// A size above zero: `32MiB`, `5mb`, or a bare number of bytes.
pub(crate) fn size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|size| size.as_u64() > 0);
    size.and_then(|size| size.as_u64().try_into().ok())
        .ok_or_else(|| "write a size such as 32MiB or 5mb, or a number of bytes".into())
}

/// A duration: `90s`, `2m`, `1h30m`, `500ms`, or a bare number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    // Longer than any run, and short enough to add to a clock without overflow.
    const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let text = text.trim().to_ascii_lowercase();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::Span>().ok().and_then(|span| {
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            span.to_duration(days).ok()?.try_into().ok()
        }),
    };
    let advice = "write a duration such as 90s, 2m or 1h30m, or a number of seconds";
    parsed.map(|duration| duration.min(FOR_EVER)).ok_or_else(|| advice.into())
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> indicatif::HumanCount {
    indicatif::HumanCount(number)
}

/// `1 file`, `2,000 files`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// The sign is needed, since 0.2 could mean a fifth or a five-hundredth.
pub(crate) fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').or((text == "0").then_some(text));
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("write 0% to 100%, with the sign")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [
            ("32MiB", 32 << 20),
            ("32Mi", 32 << 20),
            ("5mb", 5_000_000),
            ("5 MB", 5_000_000),
            ("1.5kib", 1536),
            ("4096", 4096),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "0", "-1", "5 parsecs", "MiB"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, millis) in [
            ("90s", 90_000),
            ("2m", 120_000),
            ("2 Minutes", 120_000),
            ("1h30m", 5_400_000),
            ("1.5s", 1500),
            ("500ms", 500),
            ("1d", 86_400_000),
            ("30", 30_000),
            ("0.25", 250),
            ("0", 0),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "-1s", "soon", "nan", "inf", "1 month"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
