//! Other tools' files: recognising them by their opening records, and taking their documents out.

mod bulk;
mod changes;
mod hits;
mod metadata;
mod mongo;

use es_pipe_core::{Field, Record, Rejection, Result};

pub(super) use self::bulk::from_bulk;
use self::changes::Likeness;
pub(super) use self::hits::{from_hit, has_only_hit_keys};
pub(super) use self::mongo::from_mongo;
use super::complaint::{advise, set_to};
use super::format::Format;
use super::frame::{Emit, Frame, Kind, is_comment};

/// How many opening records must fit.
const OPENING: usize = 6;
/// How many lines may be held meanwhile, those that are no records included.
const MOST_HELD: usize = 200;

/// Passes JSON frames on, marked as the export's format says.
pub(super) struct Exports<'a> {
    name: &'a str,
    /// `None` while the opening frames may still fit one.
    format: Option<Format>,
    inspects: bool,
    /// The file was taken for plain JSON, which an action line would prove wrong.
    refuses_actions: bool,
    opening: Vec<Frame>,
    action: Option<Frame>,
    /// The first frame's text, while there is no other.
    only_frame: Option<bytes::Bytes>,
    emit: Emit<'a>,
}

impl<'a> Exports<'a> {
    pub(super) fn new(
        name: &'a str,
        format: Option<Format>,
        inspects: bool,
        emit: Emit<'a>,
    ) -> Self {
        Self {
            name,
            format,
            inspects,
            refuses_actions: false,
            opening: Default::default(),
            action: Default::default(),
            only_frame: Default::default(),
            emit,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, frame: Frame) -> Result<()> {
        self.only_frame = None;
        match self.format {
            Some(Format::Bulk) => self.pair(frame),
            Some(Format::Elasticdump) if frame.is_json() => {
                (self.emit)(Frame { kind: Kind::Hit, ..frame })
            }
            Some(Format::Changes) => (self.emit)(as_change(frame)),
            Some(Format::Mongoexport) if frame.is_json() && !frame.may_grow() => {
                (self.emit)(Frame { kind: Kind::Mongo, ..frame })
            }
            Some(_) if self.refuses_actions => (self.emit)(unless_action(frame)),
            Some(_) => (self.emit)(frame),
            None => {
                self.opening.push(frame);
                let records = self.opening_records().count();
                let is_open = records == 0 || (records < OPENING && self.needs_more());
                if is_open && self.opening.len() < MOST_HELD { Ok(()) } else { self.decide(false) }
            }
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        if self.format.is_none() {
            self.decide(true)?;
        }
        let only = self.only_frame.take().and_then(|text| Record::from_document(text).ok());
        if let Some(pointer) = only.and_then(|record| pointer_to_records(record.root(), 3)) {
            let message = format!("{} is one document, but mostly a list of objects", self.name);
            advise(&message, "split", &pointer);
        }
        self.reject_lone_action()
    }

    /// Comments and other stray lines say nothing about the format.
    fn opening_records(&self) -> impl Iterator<Item = &Frame> {
        self.opening.iter().filter(|frame| !self.inspects || frame.text.starts_with(b"{"))
    }

    /// Whether a later record could still change the verdict.
    fn needs_more(&self) -> bool {
        match self.likeness_to_changes() {
            // A feed may be quiet after its first line, which must not wait for others.
            Some(likeness) => likeness < Likeness::Certain,
            None => matches!(self.fitting(false), Some(Format::Bulk | Format::Elasticdump)),
        }
    }

    /// That of the most telling opening record, if all may be change lines.
    fn likeness_to_changes(&self) -> Option<Likeness> {
        let all: Option<Vec<_>> = self.opening_records().map(changes::likeness).collect();
        all.filter(|_| self.inspects)?.into_iter().max()
    }

    fn fitting(&self, is_all: bool) -> Option<Format> {
        if self.likeness_to_changes() >= Some(Likeness::Likely) {
            return Some(Format::Changes);
        }
        let parse = |frame: &Frame| Record::from_document(frame.text.clone()).ok();
        let first = parse(self.opening_records().next()?)?;
        let is_hit = |frame| parse(frame).is_some_and(|it| hits::is_hit(&it, self.inspects));
        if self.opening_records().all(is_hit) {
            return Some(Format::Elasticdump);
        }
        if self.inspects && mongo::is_export(&first) {
            return Some(Format::Mongoexport);
        }
        let mut needs_document = false;
        for frame in self.opening_records() {
            needs_document = match (needs_document, bulk::verb(frame, self.inspects)) {
                (false, Some(verb)) => verb != "delete",
                (true, None) => false,
                _ => return None,
            };
        }
        let is_lone = is_all && needs_document && self.opening.len() == 1;
        (!is_lone).then_some(Format::Bulk)
    }

    fn decide(&mut self, is_all: bool) -> Result<()> {
        let format = self.fitting(is_all);
        if let Some(format) = format {
            let name = self.name;
            let format = format.name();
            advise(
                &format!("reading {name} in {format} format, and not as it is"),
                "format",
                "ndjson",
            );
        }
        let is_plain = format.is_none() && self.inspects;
        let only_frame = match &self.opening[..] {
            [only] if is_plain => Some(only.text.clone()),
            _ => None,
        };
        self.format = format.or(Some(Format::Ndjson));
        self.refuses_actions = is_plain && !(is_all && only_frame.is_some());
        std::mem::take(&mut self.opening).into_iter().try_for_each(|frame| self.push(frame))?;
        self.only_frame = only_frame;
        Ok(())
    }

    fn pair(&mut self, frame: Frame) -> Result<()> {
        if self.inspects && (is_comment(&frame.text) || bulk::is_request_line(&frame.text)) {
            return Ok(());
        }
        let Some(verb) = bulk::verb(&frame, self.inspects) else {
            if self.inspects && bulk::resembles_action(&frame) {
                self.reject_lone_action()?;
                return (self.emit)(
                    frame.rejected("a bulk action line with a key that is not known"),
                );
            }
            let frame = match self.action.take() {
                _ if !frame.is_json() => frame,
                Some(action) => Frame { kind: Kind::Bulk(action.text.into()), ..frame },
                None => frame.rejected("a bulk action line must come here, such as {\"index\":{}}"),
            };
            return (self.emit)(frame);
        };
        self.reject_lone_action()?;
        if verb == "delete" {
            return (self.emit)(Frame {
                text: "{}".into(),
                kind: Kind::Bulk(frame.text.into()),
                ..frame
            });
        }
        self.action = Some(frame);
        Ok(())
    }

    fn reject_lone_action(&mut self) -> Result<()> {
        let lone = self.action.take();
        lone.map_or(Ok(()), |action| {
            (self.emit)(action.rejected("a bulk action with no document after it"))
        })
    }
}

/// A frame of a file of change lines.
pub(super) fn as_change(frame: Frame) -> Frame {
    if frame.is_json() && !frame.may_grow() { Frame { kind: Kind::Change, ..frame } } else { frame }
}

/// Rejects a bulk action line or a change line in what was taken for plain JSON.
#[inline]
pub(super) fn unless_action(frame: Frame) -> Frame {
    let (reason, format) = if bulk::resembles_action(&frame) {
        ("a bulk action line, in a file that is not read as a bulk file", "bulk")
    } else if changes::is_stray(&frame) {
        ("a change line, in a file that is not read as changes", "changes")
    } else {
        return frame;
    };
    let rejection = Rejection::of_text(frame.text.clone(), reason)
        .with_remedy(set_to("format", format))
        .with_remedy(set_to("format", "ndjson"));
    Frame { kind: Kind::Rejected(rejection), ..frame }
}

/// The JSON Pointer to an array of objects that makes up most of `value`, as in an API's reply.
fn pointer_to_records(value: Field<'_>, depth: usize) -> Option<String> {
    if value.is_array() {
        let is_records = value.elements().take(2).filter(|it| it.is_object()).count() == 2;
        return is_records.then(String::new);
    }
    let is_most = |member: Field<'_>| member.json().len() * 3 > value.json().len() * 2;
    let (key, member) = value.members().find(|&(_, member)| is_most(member))?;
    let rest = pointer_to_records(member, depth.checked_sub(1)?)?;
    Some(format!("/{}{rest}", key.replace('~', "~0").replace('/', "~1")))
}
