//! The footer, which holds the schema and says where the columns are.

use std::fs::File;

use es_pipe_core::Result;
use parquet::file::metadata::{
    FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;

use super::column::damaged;
use super::thrift;
use crate::files::complaint::flaw;

const TAIL_BYTES: usize = 8;
const MAX_BYTES: usize = 128 << 20;
const MAX_SCHEMA_DEPTH: usize = 200;

// Where these are among the footer's fields.
const SCHEMA_NAME: &[i64] = &[2, 4];
const SCHEMA_CHILDREN: &[i64] = &[2, 5];
const BLOOM_FILTER_LENGTH: &[i64] = &[4, 1, 3, 15];

pub(super) fn read(file: &File) -> Result<ParquetMetaData> {
    let length = file.metadata()?.len();
    let last = |count: usize| {
        let start = length.checked_sub(count as u64).ok_or_else(|| damaged("it is too short"))?;
        file.get_bytes(start, count).map_err(damaged)
    };
    let tail = FooterTail::try_from(&last(TAIL_BYTES)?[..]).map_err(damaged)?;
    if tail.is_encrypted_footer() {
        return Err(flaw("it is encrypted"));
    }
    if tail.metadata_length() > MAX_BYTES {
        return Err(flaw(format!("its footer is over {} MiB long", MAX_BYTES >> 20)));
    }
    let mut footer = Vec::from(last(tail.metadata_length() + TAIL_BYTES)?);
    prepare(&mut footer)?;
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options)).map_err(damaged)
}

/// Refuses a schema that would overflow the library's stack, and hides a field that it trips over.
fn prepare(footer: &mut [u8]) -> Result<()> {
    let mut children_left = Vec::new();
    let mut depth = 0;
    let mut strays = Vec::new();
    let visit = |field: thrift::Field<'_>| match field.path {
        SCHEMA_NAME => {
            while children_left.pop_if(|left| *left == 0).is_some() {}
            if let Some(left) = children_left.last_mut() {
                *left -= 1;
            }
        }
        SCHEMA_CHILDREN if field.number > 0 => {
            children_left.push(field.number);
            depth = children_left.len().max(depth);
        }
        // Dremio kept a list of its own under this id, before the format gave it a meaning.
        BLOOM_FILTER_LENGTH if field.kind != thrift::I32 => strays.push(field.offset as usize),
        _ => {}
    };
    thrift::walk(&*footer, visit).map_err(damaged)?;
    if depth > MAX_SCHEMA_DEPTH {
        return Err(flaw(format!("its schema is nested over {MAX_SCHEMA_DEPTH} deep")));
    }
    for offset in strays {
        // The high bits are the step from the id before. The longest leads to one that is not in use.
        footer[offset] |= 0xf0;
    }
    Ok(())
}
