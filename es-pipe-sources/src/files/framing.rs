//! Has an input's text cut into frames, as its format says.

use es_pipe_core::{Record, Result};

use super::complaint::{advise, flaw};
use super::exports::Exports;
use super::format::Format;
use super::frame::{Emit, Frame, Kind};
use super::input::Input;
use super::options::Options;
use super::window::Window;
use super::{json, lines, table};

pub(super) fn cut(
    mut window: Window,
    input: &Input,
    format: Format,
    options: &Options,
    emit: Emit<'_>,
) -> Result<()> {
    let name = &*input.name;
    let manner = options.table_manner();
    if format.is_json() {
        return cut_json(&mut window, name, format, options, emit);
    } else if format.is_table() {
        let layout = &options.table;
        let is_stream = input.is_stream();
        return table::delimited(&mut window, name, is_stream, format, layout, manner, emit);
    } else if format == Format::Lines {
        return lines::frames(&mut window, &options.lines, emit);
    }
    let too_long =
        || flaw(format!("read whole, it may have {} MiB at most", Record::MAX_BYTES >> 20));
    let text = window.take_all(Record::MAX_BYTES)?.ok_or_else(too_long)?;
    match format {
        #[cfg(feature = "sheets")]
        Format::Sheet => table::sheet(&text, name, options, emit),
        #[cfg(not(feature = "sheets"))]
        Format::Sheet => Err(flaw("reading its rows needs the sheets feature of es-pipe-sources")),
        _ => emit(Frame { text, line: 0, offset: 0, kind: Kind::Document }),
    }
}

fn cut_json(
    window: &mut Window,
    name: &str,
    format: Format,
    options: &Options,
    emit: Emit<'_>,
) -> Result<()> {
    if let Some(pointer) = &options.split {
        return json::split(window, pointer, emit);
    }
    let is_told = options.format.is_some();
    let is_settled = is_told
        || !options.recognize_exports
        || matches!(format, Format::Elasticdump | Format::Mongoexport);
    if let Some(envelope) = (!is_settled && options.inspects).then(|| json::find_envelope(window))
        && let Some(envelope) = envelope?
    {
        let message = format!(
            "reading the {} in {name}, and not the whole as one document",
            envelope.contents()
        );
        advise(&message, "format", "json");
        return envelope.open(window, emit);
    }
    let mut exports = Exports::new(name, is_settled.then_some(format), options.inspects, emit);
    let push = &mut |frame| exports.push(frame);
    let framed = match format {
        Format::Json => json::values(window, push),
        Format::Ndjson if is_told => json::lines(window, push),
        _ if json::opens_as_values(window)? => json::values(window, push),
        _ => json::lines(window, push),
    };
    framed.and(exports.finish())
}
