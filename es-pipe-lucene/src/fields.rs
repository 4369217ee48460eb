//! A segment's `.fnm`.

use std::collections::BTreeMap;

use crate::cursor::Endian;
use crate::envelope::Header;
use crate::{Error, Result, Segment};

const IS_SOFT_DELETES: u8 = 0x8;

/// The fields of one segment.
#[derive(Debug, Clone)]
pub struct Fields(BTreeMap<u32, Field>);

/// One field of a segment.
#[derive(Debug, Clone)]
pub struct Field {
    /// What stands for it in the segment's other files.
    pub number: u32,
    name: String,
    is_soft_deletes: bool,
    /// Its doc values have a skip index, which lengthens their entry.
    pub(crate) has_skip_index: bool,
    /// How often its doc values were updated, or -1.
    generation: i64,
    pub(crate) attributes: BTreeMap<String, String>,
}

impl Fields {
    /// Reads the segment's [`fields_file`](Segment::fields_file).
    pub fn parse(segment: &Segment, file: &[u8]) -> Result<Self> {
        let (header, mut body) = Header::of_file(file, Some(&segment.id))?;
        let format = header.pick(&[
            ("Lucene60FieldInfos", 0..=2, 60),
            ("Lucene90FieldInfos", 0..=0, 90),
            ("Lucene94FieldInfos", 0..=2, 94),
        ])?;
        if format >= 90 {
            body.endian = Endian::Little;
        }
        let mut fields = BTreeMap::new();
        for _ in 0..body.vint()? {
            let name = body.string()?.into();
            let number = body.vint()?;
            let is_soft_deletes = body.byte()? & IS_SOFT_DELETES != 0;
            // How it is indexed, and the type of its doc values.
            body.skip(2)?;
            let has_skip_index = (format, header.version) >= (94, 2) && body.byte()? != 0;
            let generation = body.long()?;
            let attributes = body.string_map()?;
            // The shape of its points, and then of its vectors.
            if body.vint()? != 0 {
                body.vint()?;
                if (format, header.version) >= (60, 2) {
                    body.vint()?;
                }
            }
            if format >= 90 {
                body.vint()?;
                body.skip(if format >= 94 { 2 } else { 1 })?;
            }
            let field =
                Field { number, name, is_soft_deletes, has_skip_index, generation, attributes };
            fields.insert(number, field);
        }
        Ok(Self(fields))
    }

    /// The field of this name.
    pub fn named(&self, name: &str) -> Option<&Field> {
        self.0.values().find(|field| field.name == name)
    }

    /// The field in which a document has a value once it is deleted.
    pub fn soft_deletes(&self) -> Option<&Field> {
        self.0.values().find(|field| field.is_soft_deletes)
    }

    pub(crate) fn numbered(&self, number: u32) -> Result<&Field> {
        self.0.get(&number).ok_or(Error::Damaged("it has a field that its segment lacks"))
    }
}

impl Field {
    /// The names of the two files that have its doc values: the metadata, and the data.
    pub fn doc_values_files(&self, segment: &Segment) -> Result<[String; 2]> {
        let attribute = |name| {
            let value = self.attributes.get(&format!("PerFieldDocValuesFormat.{name}"));
            value.ok_or(Error::Damaged("a field has no doc values"))
        };
        let stem = segment.stem(self.generation);
        let stem = format!("{stem}_{}_{}", attribute("format")?, attribute("suffix")?);
        Ok(["dvm", "dvd"].map(|extension| format!("{stem}.{extension}")))
    }
}
