//! What the abbreviations of time zones stand for.

use std::collections::HashMap;
use std::sync::LazyLock;

/// Each offset in minutes east of UTC, and its abbreviations. One that is here twice is ambiguous.
///
/// A log's text follows its time, so those that are common words there, such as `GET`, are left out.
const BY_OFFSET: [(i32, &str); 34] = [
    (-660, "SST"),
    (-600, "HST HAST"),
    (-540, "AKST HDT HADT"),
    (-480, "AKDT PST"),
    (-420, "MST PDT"),
    (-360, "CST MDT"),
    (-300, "CDT COT CST ECT EST PET"),
    (-240, "AMT AST BOT CDT CLT EDT VET"),
    (-210, "NST"),
    (-180, "ADT ART BRT CLST PYT UYT"),
    (-150, "NDT"),
    (-120, "BRST GST"),
    (0, "GMT UCT UT UTC WET Z"),
    (60, "BST CET ECT IST MET MEZ WAT WEST"),
    (120, "CAT CEST EET IST MEST MESZ SAST"),
    (180, "AST EAT EEST IDT MSK TRT"),
    (210, "IRST"),
    (240, "AMT AZT GST MSD"),
    (270, "AFT IRDT"),
    (300, "PKT UZT"),
    (330, "IST"),
    (345, "NPT"),
    (360, "BDT BST"),
    (390, "MMT"),
    (420, "ICT WIB"),
    (480, "AWST CST HKT MYT PHT PST SGT SST WITA"),
    (540, "JST KST WIT"),
    (570, "ACST"),
    (600, "AEST CHST ChST PGT"),
    (630, "ACDT"),
    (660, "AEDT"),
    (720, "FJT NZST"),
    (765, "CHAST"),
    (780, "NZDT"),
];

/// The offsets, in seconds, that `word` may stand for.
pub(super) fn offsets(word: &str) -> &'static [i32] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<i32>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (minutes, names) in BY_OFFSET {
            for name in names.split(' ') {
                by_name.entry(name).or_default().push(minutes * 60);
            }
        }
        by_name
    });
    BY_NAME.get(word).map_or(&[], Vec::as_slice)
}
