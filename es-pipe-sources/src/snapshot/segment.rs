//! Opens a segment: finds its files, its fields, and which of its documents are deleted.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use es_pipe_core::{Bytes, Error, Result};
use es_pipe_lucene::{
    Checksum, Deleted, FOOTER_BYTES, Field, Fields, NumericValues, Segment, StoredFields,
};
use futures::TryStreamExt;

use super::files::File;
use super::index::Shard;
use super::seed::Seeding;
use super::unreadable;

/// One of a shard's segments. It prints as a message names it.
#[derive(Clone)]
pub(super) struct SegmentOf {
    pub(super) shard: Arc<Shard>,
    nth: usize,
}

/// What it takes to make records of a segment's chunks.
pub(super) struct OpenSegment {
    pub(super) of: SegmentOf,
    /// Its `.fdt`.
    pub(super) file: File,
    pub(super) stored: StoredFields,
    pub(super) fields: Fields,
    pub(super) deleted: Deleted,
    /// These two are read only for a seed.
    pub(super) seq_nos: Option<Numbers>,
    pub(super) versions: Option<Numbers>,
}

/// The number that each document has in one field.
pub(super) struct Numbers {
    /// The documents that have one, unless all do.
    listed: Option<Vec<u32>>,
    nth: Box<dyn Fn(u32) -> Result<i64, es_pipe_lucene::Error> + Send + Sync>,
}

impl Numbers {
    pub(super) fn of(&self, document: u32) -> Result<u64, es_pipe_lucene::Error> {
        let none =
            || es_pipe_lucene::Error::Damaged("a document has no sequence number or version");
        let nth = match &self.listed {
            Some(listed) => listed.binary_search(&document).map_err(|_| none())? as u32,
            None => document,
        };
        u64::try_from((self.nth)(nth)?).map_err(|_| none())
    }
}

impl SegmentOf {
    pub(super) fn all(shard: &Arc<Shard>) -> impl Iterator<Item = Self> {
        (0..shard.commit.segments.len()).map(move |nth| Self { shard: Arc::clone(shard), nth })
    }

    pub(super) fn segment(&self) -> &Segment {
        &self.shard.commit.segments[self.nth]
    }

    /// Fails if one of the formats that reading it takes is unknown.
    pub(super) async fn probe(&self) -> Result<()> {
        // OpenSearch's k-NN plugin notes here which vectors it took out of `_source`.
        if self.segment().attributes.keys().any(|name| name.starts_with("derived_")) {
            return Err(unreadable(format!(
                "{self} has a derived _source, which only a cluster can rebuild; restore it, and \
                 copy that"
            )));
        }
        let read = async {
            let files = Files::of(self, 0).await?;
            let fields = files.fields().await?;
            if self.segment().has_soft_deletes() {
                files.numeric(&fields, files.soft_deletes(&fields)?).await?;
            }
            files.stored_fields(0).await.map(drop)
        };
        read.await.map_err(|error| self.failed(error))
    }

    /// Also gives the first bytes of its stored fields. `step` is the most to fetch in one request.
    pub(super) async fn open(
        self,
        step: usize,
        seeding: Option<&Seeding>,
    ) -> Result<(OpenSegment, Bytes)> {
        let read = async {
            let files = Files::of(&self, step).await?;
            let fields = files.fields().await?;
            let deleted = files.deleted(&fields).await?;
            let (file, stored, start) = files.stored_fields(step).await?;
            let mut seq_nos = None;
            let mut versions = None;
            if let Some(seeding) = seeding {
                seq_nos = Some(files.numbers(&fields, "_seq_no").await?);
                if seeding.with_versions {
                    versions = Some(files.numbers(&fields, "_version").await?);
                }
            }
            let of = self.clone();
            Ok((OpenSegment { of, file, stored, fields, deleted, seq_nos, versions }, start))
        };
        read.await.map_err(|error| self.failed(error))
    }

    /// None of its writes is from an earlier primary term than this.
    pub(super) async fn least_primary_term(&self) -> Result<Option<u64>> {
        let files = Files::of(self, 0).await?;
        let fields = files.fields().await?;
        let Some(field) = fields.named("_primary_term") else { return Ok(None) };
        Ok(files.numeric(&fields, field).await?.0.lower_bound().try_into().ok())
    }

    pub(super) fn failed(&self, error: Error) -> Error {
        error.context(format!("cannot read {self}, whose codec is {}", self.segment().codec))
    }
}

impl fmt::Display for SegmentOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shard { index, number, .. } = &*self.shard;
        write!(f, "segment {} of shard {number} of {index}", self.segment().name)
    }
}

/// A segment's files, whether they are blobs of their own or inside its compound file.
struct Files<'a> {
    shard: &'a Shard,
    segment: &'a Segment,
    step: usize,
    compound: BTreeMap<String, File>,
}

impl<'a> Files<'a> {
    async fn of(of: &'a SegmentOf, step: usize) -> Result<Self> {
        let segment = of.segment();
        let mut files = Self { shard: &of.shard, segment, step, compound: BTreeMap::new() };
        if segment.is_compound {
            let table = files.named(&segment.file("cfe"))?;
            let table = table.parse(|file| segment.compound_table(file)).await?;
            let mut data = files.named(&segment.file("cfs"))?;
            if data.length() <= step as u64 {
                data = data.held().await?;
            }
            for (name, range) in table {
                files.compound.insert(name.clone(), data.inner(&name, range)?);
            }
        }
        Ok(files)
    }

    fn named(&self, name: &str) -> Result<File> {
        let Shard { folder, blobs, .. } = self.shard;
        let own = blobs.get(name).map(|blob| File::new(folder, blob));
        let found = own.or_else(|| self.compound.get(name).cloned());
        found.ok_or_else(|| unreadable(format!("{folder} has no file {name}")))
    }

    async fn fields(&self) -> Result<Fields> {
        let file = self.named(&self.segment.fields_file())?;
        file.parse(|bytes| Fields::parse(self.segment, bytes)).await
    }

    async fn stored_fields(&self, first_bytes: usize) -> Result<(File, StoredFields, Bytes)> {
        let file = self.named(&self.segment.file("fdt"))?;
        let length = StoredFields::HEADER_BYTES.max(first_bytes as u64);
        let start = file.read(0..file.length().min(length)).await?;
        let metadata = match self.named(&self.segment.file("fdm")) {
            Ok(metadata) => Some(metadata.whole().await?),
            Err(_) => None,
        };
        let stored = StoredFields::parse(self.segment, &start, metadata.as_deref());
        let stored = stored.map_err(|flaw| file.flawed(flaw))?;
        Ok((file, stored, start))
    }

    async fn deleted(&self, fields: &Fields) -> Result<Deleted> {
        let segment = self.segment;
        let mut deleted = match segment.live_docs_file() {
            Some(name) => self.named(&name)?.parse(|file| Deleted::hard(segment, file)).await?,
            None => Deleted::default(),
        };
        if segment.has_soft_deletes() {
            let (values, data) = self.numeric(fields, self.soft_deletes(fields)?).await?;
            let listed = self.checked_range(&data, values.documents.clone()).await?;
            let added = values.for_each_document(&listed, |document| deleted.insert(document));
            added.map_err(|flaw| data.flawed(flaw))?;
        }
        deleted.check(segment).map_err(|flaw| unreadable(format!("it {flaw}")))?;
        Ok(deleted)
    }

    fn soft_deletes<'f>(&self, fields: &'f Fields) -> Result<&'f Field> {
        fields.soft_deletes().ok_or_else(|| unreadable("it has no field for its soft deletes"))
    }

    /// Where a field's numbers are, and the file that has them.
    async fn numeric(&self, fields: &Fields, field: &Field) -> Result<(NumericValues, File)> {
        let names = field.doc_values_files(self.segment);
        let [metadata, data] = names.map_err(|flaw| unreadable(format!("it {flaw}")))?;
        let metadata = self.named(&metadata)?;
        let values = metadata.parse(|file| NumericValues::find(self.segment, fields, field, file));
        Ok((values.await?, self.named(&data)?))
    }

    async fn numbers(&self, fields: &Fields, name: &str) -> Result<Numbers> {
        let field = fields.named(name).ok_or_else(|| unreadable(format!("it has no {name}")))?;
        let (found, data) = self.numeric(fields, field).await?;
        let mut listed = None;
        if !found.is_dense() {
            let listed = listed.insert(Vec::new());
            let bytes = self.checked_range(&data, found.documents.clone()).await?;
            let added = found.for_each_document(&bytes, |document| listed.push(document));
            added.map_err(|flaw| data.flawed(flaw))?;
        }
        let nth = found.values(self.checked_range(&data, found.values.clone()).await?);
        Ok(Numbers { listed, nth: Box::new(nth.map_err(|flaw| data.flawed(flaw))?) })
    }

    /// One range of a file. All of the file passes by, since its checksum is of the whole.
    async fn checked_range(&self, file: &File, wanted: Range<u64>) -> Result<Vec<u8>> {
        file.check(&wanted)?;
        let end = file.length().saturating_sub(FOOTER_BYTES as u64);
        let mut pieces = file.stream(0..end, self.step);
        let mut checksum = Checksum::default();
        let mut kept = Vec::new();
        let mut offset = 0;
        while let Some(piece) = pieces.try_next().await? {
            checksum.add(&piece);
            let within = |at: u64| at.saturating_sub(offset).min(piece.len() as u64) as usize;
            kept.extend_from_slice(&piece[within(wanted.start)..within(wanted.end)]);
            offset += piece.len() as u64;
        }
        let footer = file.read(end..file.length()).await?;
        checksum.check(&footer).map_err(|flaw| file.flawed(flaw))?;
        Ok(kept)
    }
}
