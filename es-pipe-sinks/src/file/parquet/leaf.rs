//! One column's share of a row group, until that is written.

use bytes::Bytes;
use es_pipe_core::Field;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::Type;

use super::numbers::{self, DECIMAL_DIGITS, NumberType};

const DECIMAL_BYTES: usize = size_of::<i128>();

#[derive(Debug, Clone, Copy)]
pub(super) enum LeafType {
    Bool,
    Number(NumberType),
    Micros,
    Nanos,
    Text,
    Json,
}

impl LeafType {
    pub(super) fn field(self, name: &str) -> Result<Type> {
        let instant = |unit| (Physical::INT64, Some(LogicalType::timestamp(true, unit)));
        let (physical, logical) = match self {
            Self::Bool => (Physical::BOOLEAN, None),
            Self::Number(NumberType::Integer) => (Physical::INT64, None),
            Self::Number(NumberType::Double) => (Physical::DOUBLE, None),
            Self::Number(NumberType::Decimal { scale }) => {
                let scale = scale as i32;
                let precision = DECIMAL_DIGITS as i32;
                return Type::primitive_type_builder(name, Physical::FIXED_LEN_BYTE_ARRAY)
                    .with_logical_type(Some(LogicalType::decimal(scale, precision)))
                    .with_length(DECIMAL_BYTES as i32)
                    .with_scale(scale)
                    .with_precision(precision)
                    .with_repetition(Repetition::OPTIONAL)
                    .build();
            }
            Self::Micros => instant(TimeUnit::MICROS),
            Self::Nanos => instant(TimeUnit::NANOS),
            Self::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        };
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build()
    }
}

pub(super) struct Leaf {
    kind: LeafType,
    held: Held,
}

/// The values are in whichever of these the type uses.
#[derive(Default)]
struct Held {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    truths: Vec<bool>,
    integers: Vec<i64>,
    doubles: Vec<f64>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Leaf {
    pub(super) fn new(kind: LeafType) -> Self {
        Self { kind, held: Held::default() }
    }

    #[inline]
    pub(super) fn push_levels(&mut self, definition: i16, repetition: i16) {
        self.held.definitions.push(definition);
        self.held.repetitions.push(repetition);
    }

    /// `None` if the value is not of the type.
    #[inline]
    pub(super) fn push_value(&mut self, value: Field<'_>) -> Option<()> {
        let Held { truths, integers, doubles, bytes, ends, .. } = &mut self.held;
        let text = || std::str::from_utf8(value.json()).ok();
        let mut push_bytes = |more: &[u8]| {
            bytes.extend_from_slice(more);
            ends.push(bytes.len());
        };
        match self.kind {
            LeafType::Text => match value.json() {
                [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => push_bytes(plain),
                _ => push_bytes(value.as_str()?.as_bytes()),
            },
            LeafType::Json => push_bytes(value.json()),
            LeafType::Bool => truths.push(value.as_bool()?),
            LeafType::Number(NumberType::Integer) => integers.push(text()?.parse().ok()?),
            LeafType::Number(NumberType::Double) => doubles.push(text()?.parse().ok()?),
            LeafType::Number(NumberType::Decimal { scale }) => {
                push_bytes(&numbers::unscaled(text()?, scale)?.to_be_bytes());
            }
            LeafType::Micros => {
                integers.push((numbers::instant(value.json())? / 1000).try_into().ok()?)
            }
            LeafType::Nanos => integers.push(numbers::instant(value.json())?.try_into().ok()?),
        }
        Some(())
    }

    /// What it holds. It is then empty.
    pub(super) fn take(&mut self) -> Self {
        Self { kind: self.kind, held: std::mem::take(&mut self.held) }
    }

    pub(super) fn write(self, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let held = self.held;
        let definitions = Some(&*held.definitions);
        let repetitions = Some(&*held.repetitions);
        let bytes = Bytes::from(held.bytes);
        let starts = std::iter::once(&0).chain(&held.ends);
        let slices =
            starts.zip(&held.ends).map(|(&start, &end)| ByteArray::from(bytes.slice(start..end)));
        let written = match writer {
            ColumnWriter::BoolColumnWriter(it) => {
                it.write_batch(&held.truths, definitions, repetitions)
            }
            ColumnWriter::Int64ColumnWriter(it) => {
                it.write_batch(&held.integers, definitions, repetitions)
            }
            ColumnWriter::DoubleColumnWriter(it) => {
                it.write_batch(&held.doubles, definitions, repetitions)
            }
            ColumnWriter::ByteArrayColumnWriter(it) => {
                it.write_batch(&Vec::from_iter(slices), definitions, repetitions)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(it) => {
                it.write_batch(&Vec::from_iter(slices.map(Into::into)), definitions, repetitions)
            }
            _ => Err(ParquetError::General("a column has a type that no field has".into())),
        };
        written.map(drop)
    }
}
