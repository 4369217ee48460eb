//! Turns a file that this sink wrote back into lines, since Parquet can grow only by being written anew.

use std::fs::File;
use std::io::{self, Write};

use jiff::Timestamp;
use parquet::basic::{ConvertedType, LogicalType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::Type;

/// Writes each row as a line of JSON that has the same values.
pub(super) fn lines(file: File, out: &mut dyn Write) -> io::Result<()> {
    let reader = SerializedFileReader::new(file)?;
    let mut out = io::BufWriter::new(out);
    for row in reader.get_row_iter(None)? {
        write_object(&row?, reader.metadata().file_metadata().schema(), &mut out)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

fn write_object(row: &Row, group: &Type, out: &mut impl Write) -> io::Result<()> {
    for (index, ((name, value), field)) in row.get_column_iter().zip(group.get_fields()).enumerate()
    {
        out.write_all(if index == 0 { b"{" } else { b"," })?;
        serde_json::to_writer(&mut *out, name)?;
        out.write_all(b":")?;
        write_value(value, field, out)?;
    }
    out.write_all(b"}")
}

fn write_value(value: &Field, field: &Type, out: &mut impl Write) -> io::Result<()> {
    let about = field.get_basic_info();
    let instant = |nanos: i128| Timestamp::from_nanosecond(nanos).map_err(|_| foreign());
    match value {
        Field::Null => write!(out, "null"),
        Field::Bool(truth) => write!(out, "{truth}"),
        Field::Long(nanos)
            if matches!(about.logical_type_ref(), Some(LogicalType::Timestamp(_))) =>
        {
            write!(out, "\"{}\"", instant(i128::from(*nanos))?)
        }
        Field::TimestampMicros(micros) => {
            write!(out, "\"{}\"", instant(i128::from(*micros) * 1000)?)
        }
        Field::Long(number) => write!(out, "{number}"),
        Field::Double(number) => Ok(serde_json::to_writer(out, number)?),
        Field::Decimal(number) => {
            let unscaled = i128::from_be_bytes(number.data().try_into().map_err(|_| foreign())?);
            let scale = usize::try_from(number.scale()).map_err(|_| foreign())?;
            let digits = format!("{:01$}", unscaled.unsigned_abs(), scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let sign = if unscaled < 0 { "-" } else { "" };
            let point = if scale > 0 { "." } else { "" };
            write!(out, "{sign}{whole}{point}{fraction}")
        }
        Field::Str(json) if about.converted_type() == ConvertedType::JSON => write!(out, "{json}"),
        Field::Str(text) => Ok(serde_json::to_writer(out, text)?),
        Field::Group(row) => write_object(row, field, out),
        Field::ListInternal(list) => {
            let element = only_child(only_child(field)?)?;
            out.write_all(b"[")?;
            for (index, value) in list.elements().iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                write_value(value, element, out)?;
            }
            out.write_all(b"]")
        }
        _ => Err(foreign()),
    }
}

fn only_child(group: &Type) -> io::Result<&Type> {
    let child = group.is_group().then(|| group.get_fields().first()).flatten();
    child.map(|child| &**child).ok_or_else(foreign)
}

fn foreign() -> io::Error {
    io::Error::other("it holds a type that this job never wrote")
}
