//! What Loki's answer to a push says about its entries. No I/O.

use es_pipe_client::loki::number_after;
use es_pipe_core::{ErrorKind, Remedy};

use super::limits::EntryLimits;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Stored,
    /// `count` entries were over these limits. The rest are stored, and must not be sent again.
    SomeRefused {
        limits: EntryLimits,
        count: usize,
    },
    /// Nothing is stored, and no entry of this stream ever will be.
    StreamRefused,
    /// Nothing is stored, and a smaller push may pass.
    TooLarge,
    /// Nothing is stored, as the tenant is over its rate limit. It holds that limit in bytes per
    /// second, if the reply names it.
    RateLimited(Option<usize>),
    /// An error of this kind, with what to do about it.
    Failed(ErrorKind, &'static str),
    /// The lines are too old for Loki or for their stream. It holds the reason and the remedy.
    TooOld(&'static str, Remedy),
}

const TOO_OLD: &str = "this history is older than Loki accepts: set reject_old_samples: false in its \
    limits_config";
const BEHIND: &str = "Loki holds newer lines under the same labels, from a live writer or an earlier \
    import";
const GROUP: &str = " errors like: ";
const STREAM_ERRORS: [&str; 4] = [
    "label names; limit",
    "label name too long",
    "label value too long",
    "missing required labels",
];

pub(super) fn classify(status: u16, text: &str, mut limits: EntryLimits) -> Verdict {
    let says = |words| text.contains(words);
    let stop = |advice| Verdict::Failed(ErrorKind::Output, advice);
    match status {
        204 => Verdict::Stored,
        260 => stop("the tenant is blocked"),
        200..=299 => {
            stop("Loki answers a push with 204; check the address, and any proxy on the way")
        }
        413 => Verdict::TooLarge,
        400 | 500 if says("received message larger than max") || says("request body too large") => {
            Verdict::TooLarge
        }
        400 if says("entry too far behind") => {
            Verdict::TooOld(BEHIND, Remedy::SetTo("static_label", "import=2".into()))
        }
        400 if says("timestamp too old") => Verdict::TooOld(TOO_OLD, Remedy::Set("since")),
        400 if says("timestamp too new") => {
            stop("check the clocks, and Loki's creation_grace_period")
        }
        400 if says("this feature is disallowed") => {
            stop("this Loki takes no structured metadata; set allow_structured_metadata: true")
        }
        400 if STREAM_ERRORS.into_iter().any(says) => Verdict::StreamRefused,
        400 => match count_refused(text, &mut limits) {
            // An error of an unknown kind among them would leave a refused line counted as stored.
            count if count == errors_listed(text) => Verdict::SomeRefused { limits, count },
            _ => stop("the same push would be refused again"),
        },
        429 if says("Per stream rate limit") => Verdict::Failed(
            ErrorKind::OutcomeUnknown,
            "raise per_stream_rate_limit, or spread the lines over more streams",
        ),
        429 if says("active stream limit") => Verdict::Failed(
            ErrorKind::Throttled,
            "use fewer labels, or raise max_global_streams_per_user",
        ),
        429 => Verdict::RateLimited(number_after(text, "(limit: ")),
        500 if says("no schema config found") => {
            stop("Loki's schema_config must start before this history")
        }
        408 | 500.. => Verdict::Failed(ErrorKind::OutcomeUnknown, ""),
        401 | 403 | 407 => Verdict::Failed(
            ErrorKind::Denied,
            "a Loki with several tenants also needs the tenant's id",
        ),
        300..=399 => Verdict::Failed(ErrorKind::Connection, ""),
        _ => stop("check that this is Loki's address"),
    }
}

/// Counts the entries that a 400 lists as `N errors like: …; …`, and lowers `limits` to the ones
/// that it names.
fn count_refused(text: &str, limits: &mut EntryLimits) -> usize {
    let mut count = 0;
    for (phrase, before_limit, limit) in [
        // The first letter is left out, since it is a capital up to Loki 3.5.5.
        ("ax entry size '", "", &mut limits.line_bytes),
        ("has structured metadata too large: '", "limit: '", &mut limits.metadata_bytes),
        ("has too many structured metadata labels: '", "limit: '", &mut limits.metadata_pairs),
    ] {
        for (at, _) in text.match_indices(phrase) {
            let Some(found) = number_after(&text[at + phrase.len()..], before_limit) else {
                continue;
            };
            *limit = found.min(*limit);
            count += text[..at].rfind(GROUP).map_or(1, |group| number_before(&text[..group]));
        }
    }
    count
}

/// How many errors a 400 lists, of whatever kind. Loki gives no count for a single one.
fn errors_listed(text: &str) -> usize {
    text.match_indices(GROUP).map(|(at, _)| number_before(&text[..at])).sum::<usize>().max(1)
}

fn number_before(text: &str) -> usize {
    let digits = text.rsplit(|c: char| !c.is_ascii_digit()).next();
    digits.and_then(|digits| digits.parse::<u32>().ok()).map_or(1, |number| number as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loki::limits::Limits;

    #[test]
    fn a_400_gives_the_limits_and_the_number_of_entries_refused() {
        let stock = Limits::STOCK.entry;
        let text = "4 errors like: max entry size '100' bytes exceeded for stream '{a=\"b; 7\"}' while adding an \
                    entry with length '150' bytes; 2 errors like: stream '{a=\"b\"}' has structured metadata \
                    too large: '90' bytes, limit: '80' bytes. Please see";
        let limits = EntryLimits { line_bytes: 100, metadata_bytes: 80, ..stock };
        assert_eq!(classify(400, text, stock), Verdict::SomeRefused { limits, count: 6 });
        let older = text.replace("max entry", "Max entry");
        assert_eq!(classify(400, &older, stock), Verdict::SomeRefused { limits, count: 6 });
        for unknown in ["anything else", &format!("{text}; 1 errors like: anything else")] {
            assert!(matches!(classify(400, unknown, stock), Verdict::Failed(ErrorKind::Output, _)));
        }
    }

    #[test]
    fn only_204_acknowledges() {
        for status in (100..600).filter(|&status| status != 204) {
            assert_ne!(classify(status, "", Limits::STOCK.entry), Verdict::Stored);
        }
    }
}
