//! What a file's name says about it.

use super::format::Format;

const COMPRESSED: [&str; 6] = ["gz", "gzip", "zst", "zstd", "xz", "bz2"];
const SYSTEM_LOGS: [&str; 3] = ["syslog", "messages", "dmesg"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Archive {
    Zip,
    Tar,
}

/// A name without its folder, in lower case.
pub(super) struct FileName {
    /// Without an extension that names a compression.
    plain: String,
    pub(super) is_compressed: bool,
}

impl FileName {
    pub(super) fn of(path: &str) -> Self {
        let folder = path.bytes().rposition(|byte| std::path::is_separator(byte.into()));
        let name = path[folder.map_or(0, |end| end + 1)..].to_ascii_lowercase();
        match name.rsplit_once('.').filter(|(_, last)| COMPRESSED.contains(last)) {
            Some((plain, _)) => Self { plain: plain.into(), is_compressed: true },
            None => Self { plain: name, is_compressed: false },
        }
    }

    pub(super) fn extension(&self) -> Option<&str> {
        extension(&self.plain)
    }

    pub(super) fn archive(&self) -> Option<Archive> {
        match self.extension()? {
            "zip" => Some(Archive::Zip),
            "tar" | "tgz" | "tzst" | "txz" | "tbz2" => Some(Archive::Tar),
            _ => None,
        }
    }

    pub(super) fn is_spreadsheet(&self) -> bool {
        matches!(self.extension(), Some("xlsx" | "xlsm" | "xlsb" | "xls" | "ods"))
    }

    /// The data format of a name such as `a.geojson`, `a.csv.bak` or `access.log-20250301`.
    pub(super) fn suggested_format(&self) -> Option<Format> {
        let is_mark = |c: char| c.is_ascii_digit() || matches!(c, '.' | '-' | '_');
        let mut name = self.plain.trim_end_matches(is_mark);
        name = name.strip_suffix(".old").or(name.strip_suffix(".bak")).unwrap_or(name);
        match extension(name) {
            Some("log") => Some(Format::Lines),
            Some("geojson") => Some(Format::Json),
            Some("geojsonl" | "ndgeojson" | "jsonlines" | "jl") => Some(Format::Ndjson),
            Some("tab") => Some(Format::Tsv),
            Some("psv") => Some(Format::Csv),
            Some(other) => Format::of_extension(other).filter(|it| it.is_json() || it.is_table()),
            None => {
                (SYSTEM_LOGS.contains(&name) || name.ends_with("_log")).then_some(Format::Lines)
            }
        }
    }

    /// Whether one of the two is the other, compressed.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        self.plain == other.plain && self.is_compressed != other.is_compressed
    }

    /// The date at the end of a name such as `a.log-20250301.gz`, in its digits.
    pub(super) fn rotation_date(&self) -> Option<String> {
        let is_mark = |c: char| c.is_ascii_digit() || ".-_".contains(c);
        let mark = &self.plain[self.plain.trim_end_matches(is_mark).len()..];
        let digits: String = mark.chars().filter(char::is_ascii_digit).collect();
        (digits.len() >= 8).then_some(digits)
    }

    /// Whether the three differ only in their digits, and this sorts between the other two.
    pub(super) fn is_between(&self, first: &Self, last: &Self) -> bool {
        let shape = |name: &Self| name.plain.replace(|c: char| c.is_ascii_digit(), "");
        (&first.plain..&last.plain).contains(&&self.plain)
            && shape(first) == shape(self)
            && shape(last) == shape(self)
    }

    /// Whether this is what rotation makes of `live`: `a.log.1`, `a.log-20250301.gz` or `a.1.log`.
    pub(super) fn is_rotation_of(&self, live: &Self) -> bool {
        let (stem, end) = live.plain.split_at(live.plain.rfind('.').unwrap_or(live.plain.len()));
        let is_mark = |mark: &str, before_extension: bool| {
            let Some(rest) = mark.strip_prefix(['.', '-', '_']) else { return false };
            let is_count_or_time = rest.starts_with(|c: char| c.is_ascii_digit())
                && rest.chars().all(|c| c.is_ascii_digit() || ".-_:tz".contains(c));
            // `worker-2.log` is another program's log, where `worker-2025-03-01.log` is not.
            let may_be_a_namesake = before_extension && !mark.starts_with('.') && rest.len() < 8;
            rest == "old" || (is_count_or_time && !may_be_a_namesake)
        };
        let between = self.plain.strip_prefix(stem).and_then(|rest| rest.strip_suffix(end));
        (self.plain == live.plain && self.is_compressed && !live.is_compressed)
            || self.plain.strip_prefix(&live.plain).is_some_and(|mark| is_mark(mark, false))
            || between.is_some_and(|mark| is_mark(mark, true))
    }
}

fn extension(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(_, extension)| extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_are_told_from_other_logs() {
        let is_rotation = |name| FileName::of(name).is_rotation_of(&FileName::of("a.log"));
        let rotated = "a.log.1 a.log.2.gz a.log-20250301 a.1.log a-2025-03-01T10-00-00.000.log.zst";
        assert!(rotated.split(' ').all(is_rotation));
        assert!(!"a.log a-2.log ab.log a.log.lock a.error.log a.logs".split(' ').any(is_rotation));
    }
}
