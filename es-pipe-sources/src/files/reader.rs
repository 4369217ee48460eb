//! The thread that reads the inputs, one after another.

use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, Once};

use encoding_rs_io::DecodeReaderBytesBuilder;
use es_pipe_core::{ErrorKind, Record, Result, SourceContext};
use xxhash_rust::xxh3::xxh3_64;

use super::builder::Options;
use super::convert::Converter;
use super::discover::Found;
use super::exports::Exports;
use super::frame::{Emit, Frame, Kind};
use super::input::Input;
use super::origin::{self, Ids};
use super::packer::{self, Packer};
use super::position::{Position, Tracker};
use super::window::Window;
use super::{Format, flaw, json, table};

pub(super) struct Reader {
    pub(super) found: Arc<Found>,
    pub(super) options: Arc<Options>,
    pub(super) context: SourceContext,
    /// Shared with the source, which takes a part-filled bundle while this thread waits for input.
    pub(super) packer: Arc<Mutex<Packer>>,
    #[cfg(feature = "http")]
    pub(super) runtime: tokio::runtime::Handle,
}

impl Reader {
    pub(super) fn run(self) {
        let result = self.read_all();
        self.packer().close(result);
    }

    fn packer(&self) -> MutexGuard<'_, Packer> {
        crate::lock(&self.packer)
    }

    fn read_all(&self) -> Result<()> {
        let Found { inputs, unreadable, is_collection, working_folder, .. } = &*self.found;
        let bundle = self.options.generate_ids.unwrap_or(*is_collection).then(|| {
            self.options.bundle.clone().unwrap_or_else(|| origin::default_bundle(working_folder))
        });
        for (name, reason) in unreadable {
            self.packer().skip_input(name, reason.clone());
        }
        for input in inputs {
            let Err(error) = self.read(input, bundle.as_deref()) else { continue };
            self.packer().abandon_file();
            match error.kind() {
                ErrorKind::Input if *is_collection => {
                    self.packer().skip_input(&input.name, format!("{error:#}"))
                }
                ErrorKind::JobChanged => {
                    return Err(error.context(format!("cannot resume {}", input.name)));
                }
                _ => return Err(error.context(format!("cannot read {}", input.name))),
            }
        }
        Ok(())
    }

    fn read(&self, input: &Input, bundle: Option<&str>) -> Result<()> {
        let saved: Position = self.context.position(&input.partition)?.unwrap_or_default();
        let first_shard = xxh3_64(input.partition.as_bytes()) >> 1;
        let is_document = |format: Format| !format.is_json() && !format.is_table();
        let is_anothers = input.format(&self.options).is_some_and(is_document)
            && !packer::is_ours(self.context.shard(), first_shard, 0);
        let progress = Arc::clone(&self.packer().progress);
        if let Some(stamp) =
            input.stamp().filter(|&stamp| is_anothers || saved.finished == Some(stamp))
        {
            progress.fetch_add(stamp.length, std::sync::atomic::Ordering::Relaxed);
            return Ok(());
        }

        let (stored, format) = self.open(input)?;
        let mut bytes = input.unpack(stored, progress)?;
        if format != Format::Office {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder
                .encoding(self.options.encoding)
                .utf8_passthru(true)
                .strip_bom(true)
                .bom_override(true);
            bytes = Box::new(decoder.build(bytes));
        }
        let length = input.stamp().map(|stamp| stamp.length);
        let mut window = Window::new(bytes, Packer::chunk_bytes(&self.context), length);

        let folder = &self.found.working_folder;
        let converter = Converter {
            name: Arc::clone(&input.name),
            partition: input.partition.clone(),
            format,
            origin: origin::origin(&input.place, folder),
            ids: bundle.and_then(|bundle| Ids::new(bundle, &input.place, folder)),
            options: Arc::clone(&self.options),
            warned: Once::new(),
        };
        let tracker = self.context.is_checkpointed().then(|| Tracker::new(saved));
        self.packer().start_file(converter, tracker, first_shard);
        let emit = &mut |frame| self.packer().push(frame);
        if format.is_json() {
            self.frame_json(input, format, &mut window, emit)?;
        } else if format.is_table() {
            table::rows(&mut window, input, format, &self.options, emit)?;
        } else {
            let too_long =
                || flaw(format!("a document may have {} MiB at most", Record::MAX_BYTES >> 20));
            let text = window.take_all(Record::MAX_BYTES)?.ok_or_else(too_long)?;
            emit(Frame { text, line: 0, offset: 0, kind: Kind::Document })?;
        }
        self.packer().finish_file(input.stamp())
    }

    fn open(&self, input: &Input) -> Result<(Box<dyn Read>, Format)> {
        let format = input.format(&self.options);
        let unknown =
            || flaw("neither its name nor its Content-Type tells its format; pass --format");
        #[cfg(feature = "http")]
        if let super::input::Place::Url(url) = &input.place {
            let (connection, retry) = (&self.options.connection, self.context.retry_policy());
            let (body, served_as) = super::download::start(url, connection, retry, &self.runtime)?;
            return Ok((Box::new(body), format.or(served_as).ok_or_else(unknown)?));
        }
        Ok((input.open_local()?, format.ok_or_else(unknown)?))
    }

    fn frame_json(
        &self,
        input: &Input,
        format: Format,
        window: &mut Window,
        emit: Emit<'_>,
    ) -> Result<()> {
        if let Some(pointer) = &self.options.split {
            return json::split(window, pointer, emit);
        }
        let is_told = self.options.format.is_some();
        let is_settled =
            is_told || !self.options.recognize_exports || format == Format::Elasticdump;
        let mut exports = Exports::new(&input.name, is_settled.then_some(format), emit);
        let push = &mut |frame| exports.push(frame);
        let framed = match format {
            Format::Json => json::values(window, push),
            Format::Ndjson if is_told => json::lines(window, push),
            _ if json::opens_as_values(window)? => json::values(window, push),
            _ => json::lines(window, push),
        };
        framed.and(exports.finish())
    }
}
