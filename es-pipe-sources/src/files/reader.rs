//! The thread that reads the inputs, one after another.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use encoding_rs_io::DecodeReaderBytesBuilder;
use es_pipe_core::{Error, ErrorKind, Remedy, Result, SourceContext};
use xxhash_rust::xxh3::xxh3_64;

use super::complaint::{advise, flaw};
use super::convert::Converter;
use super::dataset::PartitionTypes;
use super::discover::Found;
use super::format::Format;
use super::input::Input;
use super::options::Options;
use super::origin::{self, Ids};
use super::packer::{self, Packer};
use super::position::{FilePosition, Tracker};
use super::unpack::{Counted, Stream, unpack};
use super::window::Window;
use super::{framing, guess};

pub(super) struct Reader {
    found: Arc<Found>,
    pub(super) options: Arc<Options>,
    context: SourceContext,
    /// Shared with the source, which takes a part-filled bundle while this thread waits for input.
    packer: Arc<Mutex<Packer>>,
    /// The stored bytes read so far.
    pub(super) progress: Arc<AtomicU64>,
    /// Set if ids are generated.
    bundle: Option<std::ffi::OsString>,
    partition_types: PartitionTypes,
    has_told_of_sheets: Cell<bool>,
    #[cfg(feature = "http")]
    runtime: tokio::runtime::Handle,
}

/// An input that the job has more to read of.
pub(super) struct Unread<'a> {
    pub(super) input: &'a Input,
    partition: String,
    saved: FilePosition,
    first_shard: u64,
}

impl Reader {
    pub(super) fn new(
        found: Arc<Found>,
        options: Arc<Options>,
        context: SourceContext,
        packer: Arc<Mutex<Packer>>,
    ) -> Self {
        let usual_bundle = || origin::default_bundle(&found.working_folder);
        let bundle = (options.generate_ids.unwrap_or(found.is_collection))
            .then(|| options.bundle.as_ref().map_or_else(usual_bundle, Into::into));
        let progress = Arc::clone(&crate::lock(&packer).progress);
        Self {
            partition_types: PartitionTypes::of(found.inputs()),
            found,
            options,
            context,
            packer,
            progress,
            bundle,
            has_told_of_sheets: Cell::new(false),
            #[cfg(feature = "http")]
            runtime: tokio::runtime::Handle::current(),
        }
    }

    /// `read_archive` gets each input that is one.
    pub(super) fn run(self, read_archive: fn(&Self, &Input) -> Result<()>) {
        let result = self.read_all(read_archive);
        self.packer().close(result);
    }

    fn packer(&self) -> MutexGuard<'_, Packer> {
        crate::lock(&self.packer)
    }

    fn read_all(&self, read_archive: fn(&Self, &Input) -> Result<()>) -> Result<()> {
        for (name, reason) in &self.found.unreadable {
            self.packer().skip_input(name, flaw(reason));
        }
        let folder = &self.found.working_folder;
        let mut turns = Vec::from_iter(&self.found.listed);
        if self.options.sorts_by_path {
            turns.sort_by_cached_key(|listed| listed.path_order(folder));
        }
        for listed in turns {
            let input = &listed.input(folder);
            let result = match input.archive(&self.options) {
                Some(_) => read_archive(self, input),
                None => self.read_named(input),
            };
            let Err(error) =
                result.or_else(|error| self.skip(input, error, self.found.has_several))
            else {
                continue;
            };
            let verb =
                if error.remedies().contains(&Remedy::StartOver) { "resume" } else { "read" };
            return Err(error.context(format!("cannot {verb} {}", input.name)));
        }
        Ok(())
    }

    /// Ends an input that failed. The error comes back unless it may cost only that input.
    pub(super) fn skip(&self, input: &Input, error: Error, has_others: bool) -> Result<()> {
        self.packer().abandon_file();
        if error.kind() != ErrorKind::Input || !has_others {
            return Err(error);
        }
        self.packer().skip_input(&input.name, error);
        Ok(())
    }

    fn read_named(&self, input: &Input) -> Result<()> {
        let length = input.stamp().map(|stamp| stamp.length);
        let Some(unread) = self.unread(input)? else {
            self.progress.fetch_add(length.unwrap_or_default(), Ordering::Relaxed);
            return Ok(());
        };
        let (bytes, served_as) = self.open(input)?;
        let format = input.format(&self.options).or(served_as).ok_or_else(|| {
            let error = flaw("neither its name nor its Content-Type tells its format");
            error.with_remedy(Remedy::Set("format"))
        })?;
        self.read(unread, bytes, format, length)
    }

    /// `None` if the job has finished the input, or it is another shard's.
    pub(super) fn unread<'a>(&self, input: &'a Input) -> Result<Option<Unread<'a>>> {
        let exact = input.exact_partition().filter(|_| !self.options.is_version_1);
        let partition = exact.unwrap_or_else(|| input.partition.clone());
        let saved: FilePosition = self.context.position(&partition)?.unwrap_or_default();
        let first_shard = xxh3_64(input.partition.as_bytes()) >> 1;
        let unread = Unread { input, partition, saved, first_shard };
        let known = input.format(&self.options).filter(|_| !input.needs_a_look(&self.options));
        let is_done = input.stamp().is_some_and(|stamp| {
            unread.saved.finished == Some(stamp)
                || known.is_some_and(|format| self.is_anothers(&unread, format))
        });
        Ok((!is_done).then_some(unread))
    }

    fn is_anothers(&self, unread: &Unread<'_>, format: Format) -> bool {
        format.is_document() && !packer::is_ours(self.context.shard(), unread.first_shard, 0)
    }

    /// The unpacked bytes, and the format that a server names.
    pub(super) fn open(&self, input: &Input) -> Result<(Stream<'static>, Option<Format>)> {
        let (stored, served_as) = match (&input.remote, &input.address) {
            (Some(file), _) => (file.open() as Stream<'static>, None),
            #[cfg(feature = "http")]
            (_, super::input::Address::Url(url)) => {
                let connection = &self.options.connection;
                let retry = self.context.retry_policy();
                let (body, format) = super::download::start(url, connection, retry, &self.runtime)
                    .map_err(|error| super::download::named(error, url, &input.name))?;
                (Box::new(body) as Stream<'static>, format)
            }
            _ => (input.open_local()?, None),
        };
        let counted = Box::new(Counted(stored, Arc::clone(&self.progress)));
        Ok((unpack(counted, input.file_name().is_compressed)?, served_as))
    }

    /// `length` is about how many bytes there are, if that is known.
    pub(super) fn read(
        &self,
        unread: Unread<'_>,
        mut bytes: Stream<'_>,
        mut format: Format,
        length: Option<u64>,
    ) -> Result<()> {
        let input = unread.input;
        let options = &self.options;
        if format == Format::Parquet {
            return self.read_parquet(unread, bytes);
        }
        let is_text = !matches!(format, Format::Office | Format::Sheet);
        if is_text {
            let mut decoder = DecodeReaderBytesBuilder::new();
            let replaces = options.replaces_bad_bytes;
            decoder.encoding(options.encoding.or(replaces.then_some(encoding_rs::UTF_8)));
            decoder.utf8_passthru(!replaces).strip_bom(true);
            bytes = Box::new(decoder.bom_override(true).build(bytes));
        }
        let mut window = Window::new(bytes, Packer::chunk_bytes(&self.context), length);
        // A table's parser knows such line ends itself, and a quoted cell must keep them.
        if is_text && options.inspects && !options.keeps_whitespace && !format.is_table() {
            window.accept_lone_returns(input.is_stream())?;
        }
        if input.needs_a_look(options) {
            format = guess::by_content(&mut window, input, format, !self.found.is_collection)?;
            if self.is_anothers(&unread, format) {
                return Ok(());
            }
        }
        #[cfg(feature = "sheets")]
        if format == Format::Sheet {
            format = guess::of_workbook(&mut window, options)?;
        }
        let is_by_name = format == Format::Office && options.format.is_none() && options.inspects;
        if is_by_name
            && input.file_name().is_spreadsheet()
            && !self.has_told_of_sheets.replace(true)
        {
            let message = format!("{} is read as one document, and not as rows", input.name);
            advise(&message, "format", "sheet");
        }

        self.start_file(unread, format);
        framing::cut(window, input, format, options, &mut |frame| self.packer().push(frame))?;
        self.packer().finish_file(input.stamp())
    }

    /// It is read from its end, so anything but a plain file is copied to one first.
    #[cfg(feature = "parquet")]
    fn read_parquet(&self, unread: Unread<'_>, mut bytes: Stream<'_>) -> Result<()> {
        use super::unpack::read_error;

        let input = unread.input;
        let counted_already = AtomicU64::default();
        let (file, progress) = match &input.address {
            super::input::Address::File { path, .. }
                if path.is_file() && !input.file_name().is_compressed =>
            {
                (std::fs::File::open(path).map_err(read_error)?, &*self.progress)
            }
            _ => {
                let mut copy = tempfile::tempfile()?;
                std::io::copy(&mut bytes, &mut copy).map_err(read_error)?;
                (copy, &counted_already)
            }
        };
        self.start_file(unread, Format::Parquet);
        super::parquet::rows(file, self.options.version, progress, &mut |frame| {
            self.packer().push(frame)
        })?;
        self.packer().finish_file(input.stamp())
    }

    #[cfg(not(feature = "parquet"))]
    fn read_parquet(&self, _: Unread<'_>, _: Stream<'_>) -> Result<()> {
        Err(flaw("reading Parquet needs the parquet feature of es-pipe-sources"))
    }

    fn start_file(&self, unread: Unread<'_>, format: Format) {
        let input = unread.input;
        let options = &self.options;
        let folder = &self.found.working_folder;
        let is_version_1 = options.is_version_1;
        let ids = self
            .bundle
            .as_ref()
            .and_then(|bundle| Ids::new(bundle, &input.address, folder, is_version_1));
        let mut converter = Converter::new(input, unread.partition, format, ids, folder, options);
        if options.inspects && options.version >= 3 {
            converter.partition_columns =
                self.partition_types.columns_of(input, format, self.found.is_collection);
        }
        if let Some(bundle) = self.bundle.as_ref().filter(|_| options.bundle.is_none()) {
            converter.id_origin = origin::id_origin(bundle, &input.address, folder);
        }
        let tracker =
            self.context.is_checkpointed().then(|| Tracker::new(unread.saved, options.version));
        self.packer().start_file(converter, tracker, unread.first_shard);
    }
}
