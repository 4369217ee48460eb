//! Parquet files that the library cannot write, spelled out in Thrift's compact encoding.

use super::*;

/// A field's type and bytes.
type Encoded = (u8, Vec<u8>);

fn varint(number: usize) -> Vec<u8> {
    match number {
        ..0x80 => vec![number as u8],
        _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
    }
}

fn int(number: usize) -> Encoded {
    (5, varint(number * 2))
}

fn long(number: usize) -> Encoded {
    (6, varint(number * 2))
}

fn name(text: &str) -> Encoded {
    (8, [&varint(text.len()), text.as_bytes()].concat())
}

fn list(items: Vec<Encoded>) -> Encoded {
    let header = [vec![0xf0 | items[0].0], varint(items.len())].concat();
    (9, header.into_iter().chain(items.into_iter().flat_map(|item| item.1)).collect())
}

fn fields(fields: impl IntoIterator<Item = (u8, Encoded)>) -> Encoded {
    let mut out = Vec::new();
    let mut last_id = 0;
    for (id, (kind, bytes)) in fields {
        out.push((id - last_id) << 4 | kind);
        out.extend(bytes);
        last_id = id;
    }
    out.push(0);
    (12, out)
}

/// A page with a checksum. `about` is the header's field for its kind.
fn page(kind: usize, about: (u8, Encoded), body: &[u8]) -> Vec<u8> {
    let mut crc = flate2::Crc::new();
    crc.update(body);
    let sum = crc.sum().cast_signed();
    let sum = (5, varint(((sum << 1) ^ (sum >> 31)).cast_unsigned() as usize));
    let header = [(1, int(kind)), (2, int(body.len())), (3, int(body.len())), (4, sum), about];
    [&fields(header).1, body].concat()
}

fn runs(runs: &[(usize, u8)]) -> Vec<u8> {
    runs.iter().flat_map(|&(count, value)| [varint(count * 2), vec![value]].concat()).collect()
}

/// The pages of a repeated column of text, whose rows hold `word` so many times each.
fn repeating(word: &str, counts: &[usize]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    let entries = counts.iter().sum();
    let repetitions = Vec::from_iter(counts.iter().flat_map(|count| [(1, 0), (count - 1, 1)]));
    let body =
        [sized(&runs(&repetitions)), sized(&runs(&[(entries, 1)])), vec![1], runs(&[(entries, 0)])];
    let data = fields([(1, int(entries)), (2, int(8)), (3, int(3)), (4, int(3))]);
    let dictionary = fields([(1, int(1)), (2, int(0))]);
    [page(2, (7, dictionary), &sized(word.as_bytes())), page(0, (5, data), &body.concat())].concat()
}

/// A file with that column, as `a`. Like some old writers, it has 0 for its total of rows and for its
/// dictionary's offset, and a list where the length of a Bloom filter now is.
fn file(pages: &[u8], rows: usize, depth: usize) -> Vec<u8> {
    let mut schema = vec![fields([(3, int(0)), (4, name("group")), (5, int(1))]); depth];
    schema.push(fields([(1, int(6)), (3, int(2)), (4, name("a")), (6, int(0))]));
    let column = fields([
        (1, int(6)),
        (2, list(vec![int(0)])),
        (3, list(vec![name("a")])),
        (4, int(0)),
        (5, long(rows)),
        (6, long(pages.len())),
        (7, long(pages.len())),
        (9, long(4)),
        (11, long(0)),
        (15, list(vec![fields([(1, long(7))])])),
    ]);
    let columns = list(vec![fields([(2, long(4)), (3, column)])]);
    let group = fields([(1, columns), (2, long(pages.len())), (3, long(rows))]);
    let footer = fields([(1, int(1)), (2, list(schema)), (3, long(0)), (4, list(vec![group]))]).1;
    [b"PAR1", pages, &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn the_quirks_of_old_writers_are_borne_but_a_wrong_checksum_or_count_is_not() {
    let pages = repeating("word", &[1, 2]);
    let rows = [r#"{"a":["word"]}"#, r#"{"a":["word","word"]}"#];
    let mut bytes = file(&pages, 2, 1);
    read("a.parquet", &bytes).gives(&rows, &[]);

    let word = memchr::memmem::find(&bytes, b"word").unwrap();
    bytes[word] ^= 1;
    read("a.parquet", &bytes).gives(&[], &["checksum"]);
    read("a.parquet", file(&pages, 1, 1)).gives(&rows[..1], &["out of step"]);
    read("a.parquet", file(&pages, 3, 1)).gives(&rows, &["out of step"]);
}

#[test]
fn a_row_that_is_too_long_costs_only_itself() {
    let word = "x".repeat(64 << 10);
    let row = json!({ "a": [word] }).to_string();
    read("a.parquet", file(&repeating(&word, &[1, 100_000, 1]), 3, 1))
        .gives(&[&row, &row], &["2: the row is over 100 MiB long"]);
}

#[test]
fn pages_and_schemas_have_limits() {
    let huge_page = fields([(1, int(0)), (2, int(2_000_000_000)), (3, int(0))]).1;
    let huge_dictionary = page(2, (7, fields([(1, int(2_000_000_000)), (2, int(0))])), b"");
    for pages in [huge_page, huge_dictionary] {
        read("a.parquet", file(&pages, 1, 1)).gives(&[], &["unpacks to over 256 MiB"]);
    }
    let pages = repeating("word", &[1]);
    assert_eq!(read("a.parquet", file(&pages, 1, 200)).lines.len(), 1);
    read("a.parquet", file(&pages, 1, 50_000)).gives(&[], &["nested over 200 deep"]);
}
