//! Seeded noise for every parser, inside a right header and footer so that it gets past them.
//!
//! The command's tests do the same with changes to the files of real servers.

use fastrand::Rng;

use crate::envelope::MAGIC;
use crate::*;

const CASES: usize = 3000;

/// Mostly the small numbers that counts, flags and lengths really are.
fn noise(random: &mut Rng, longest: usize) -> Vec<u8> {
    let zeros = random.u8(..);
    let length = random.usize(..longest);
    let byte = |_| match random.u8(..8) {
        _ if random.u8(..) < zeros => 0,
        0 => random.u8(..),
        1 => 0xff,
        _ => random.u8(..9),
    };
    (0..length).map(byte).collect()
}

fn file(format: &str, version: u32, body: &[u8]) -> Vec<u8> {
    let name = [&[format.len() as u8], format.as_bytes()].concat();
    let file = [&MAGIC.to_be_bytes()[..], &name, &version.to_be_bytes(), &[0; 17], body].concat();
    let mut checksum = Checksum::default();
    checksum.add(&file);
    [&file[..], &checksum.footer()].concat()
}

fn segment() -> Segment {
    Segment { documents: 200, ..Segment::default() }
}

/// `parse` must never panic, and must both take and refuse some of the noise.
#[track_caller]
fn fuzz(mut parse: impl FnMut(&mut Rng) -> Result<()>) {
    let mut random = Rng::with_seed(1);
    let taken = (0..CASES).filter(|_| parse(&mut random).is_ok()).count();
    assert!(0 < taken && taken < CASES, "{taken} were taken");
}

#[test]
fn no_commit_causes_a_panic() {
    for (version, info) in [(7, "70"), (9, "70"), (10, "86"), (10, "90")] {
        fuzz(|random| {
            let info = file(&format!("Lucene{info}SegmentInfo"), 0, &noise(random, 80));
            let counter = vec![0; if version == 7 { 4 } else { 1 }];
            let one_segment = [&[0; 12][..], &counter, &[0, 0, 0, 1], &[0; 20]].concat();
            let commit = file("segments", version, &[one_segment, noise(random, 120)].concat());
            for segment in Commit::parse(&commit, |_| Some(&info))?.segments {
                assert!(segment.fields_file().ends_with(".fnm"));
                assert!(segment.live_documents() <= segment.documents);
            }
            Ok(())
        });
    }
}

#[test]
fn no_small_file_of_a_segment_causes_a_panic() {
    for format in ["Lucene50", "Lucene90"] {
        let noisy =
            |kind, random: &mut Rng| file(&format!("{format}{kind}"), 0, &noise(random, 80));
        fuzz(|random| segment().compound_table(&noisy("CompoundEntries", random)).map(drop));
        fuzz(|random| Deleted::hard(&segment(), &noisy("LiveDocs", random)).map(drop));
    }
    for (format, version) in [(60, 0), (60, 2), (90, 0), (94, 2)] {
        let format = format!("Lucene{format}FieldInfos");
        fuzz(|random| {
            Fields::parse(&segment(), &file(&format, version, &noise(random, 200))).map(drop)
        });
    }
}

#[test]
fn no_doc_values_cause_a_panic() {
    let field = |number| [&[0, number][..], &[0; 13]].concat();
    let fields = file("Lucene60FieldInfos", 2, &[vec![2], field(0), field(1)].concat());
    let fields = Fields::parse(&segment(), &fields).unwrap();
    for (format, version) in [(70, 0), (80, 1), (80, 2), (90, 0)] {
        let number = |value: i64, length: usize| match format {
            90 => value.to_le_bytes()[..length].to_vec(),
            _ => value.to_be_bytes()[8 - length..].to_vec(),
        };
        fuzz(|random| {
            let rank = if format == 70 { vec![] } else { vec![0, 0, 9] };
            let listed = [number(0, 8), number(9, 8), rank].concat();
            let mut body = match random.bool() {
                // Another field's entry, which is to be stepped over.
                true => [number(1, 4), vec![random.u8(..5)], listed].concat(),
                false => {
                    let count = number(random.i64(0..4), 8);
                    [vec![0; 5], listed, count, number(random.i64(-4..3), 4)].concat()
                }
            };
            body.extend(noise(random, 300));
            let metadata = file(&format!("Lucene{format}DocValuesMetadata"), version, &body);
            let found = NumericValues::find(&segment(), &fields, fields.numbered(0)?, &metadata)?;
            let value_of = found.values(noise(random, 60))?;
            assert!((0..5).map(value_of).filter(Result::is_ok).count() < 4);
            found.for_each_document(&noise(random, 20), |document| assert!(document < 200))
        });
    }
}

#[test]
fn no_stored_fields_cause_a_panic() {
    let metadata = file("Lucene90FieldsIndexMeta", 0, &[0x80, 0x08]);
    let mut decompressor = Decompressor::default();
    for (format, version) in [
        ("Lucene50StoredFieldsFastData", 3),
        ("Lucene50StoredFieldsHighData", 3),
        ("Lucene87StoredFieldsFastData", 4),
        ("Lucene90StoredFieldsFastData", 1),
        ("Lucene90StoredFieldsHighData", 1),
        ("ZstdStoredFields814", 1),
    ] {
        let start = file(format, version, &[]);
        let stored = StoredFields::parse(&segment(), &start, Some(&metadata)).unwrap();
        fuzz(|random| {
            let bytes = [vec![0, random.u8(..16)], noise(random, 200)].concat();
            let chunk = stored.chunk(&bytes, 0)?.ok_or(Error::Truncated)?;
            let mut unpacked = Vec::new();
            decompressor.unpack(&chunk, &bytes, &mut unpacked)?;
            assert_eq!(unpacked.len(), chunk.unpacked_size());
            chunk.places().try_for_each(|(_, place)| stored_values(&unpacked[place], |_, _| {}))
        });
    }
    fuzz(|random| stored_values(&noise(random, 40), |_, _| {}));
}

#[test]
fn a_change_to_any_byte_of_a_file_is_noticed() {
    let sound = file("Lucene90LiveDocs", 0, &[0xff; 32]);
    assert!(Deleted::hard(&segment(), &sound).is_ok());
    for at in 0..sound.len() {
        let mut changed = sound.clone();
        changed[at] ^= 4;
        assert!(Deleted::hard(&segment(), &changed).is_err(), "byte {at}");
    }
}
