//! Reads what a log has gained since its position.

use std::mem::take;

use es_pipe_core::{Batch, Result};
use serde_json::json;

use super::position::LogPosition;
use crate::files::convert::Converter;
use crate::files::format::Format;
use crate::files::frame::{Frame, Kind};
use crate::files::unpack::Stream;
use crate::files::window::Window;
use crate::files::{exports, json, lines};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of a log's end may be taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// Only records that another one follows, or that no line can continue.
    Growing,
    /// Every line that has ended.
    Paused,
    /// All of it, since nobody writes to it any more.
    Closed,
}

pub(super) struct Tail<'a> {
    pub(super) position: &'a mut LogPosition,
    pub(super) converter: &'a Converter,
    pub(super) activity: Activity,
    pub(super) batch_records: usize,
    pub(super) batch_bytes: usize,
    pub(super) send: &'a dyn Fn(Batch) -> Result<()>,
}

impl Tail<'_> {
    /// Gives whether a record was left for later. After an error, the position is still that of
    /// the last batch sent.
    pub(super) fn read(&mut self, rest: Stream<'_>, expected: u64) -> Result<bool> {
        let mut window = Window::new(rest, self.batch_bytes, Some(expected));
        window.offset = self.position.offset;
        window.line = self.position.line;
        // The first release began a log at its first byte, even if that was in a hole.
        while window.line == 1 && window.byte(0)? == Some(0) {
            window.take(window.data().iter().take_while(|&&byte| byte == 0).count());
        }
        if window.line == 1
            && window.byte(2)?.is_some()
            && window.data().starts_with(BYTE_ORDER_MARK)
        {
            window.take(BYTE_ORDER_MARK.len());
        }
        let converter = self.converter;
        let mut frames = Vec::<Frame>::new();
        let emit = &mut |frame: Frame| {
            let bytes = frame.offset - self.position.offset;
            if frames.len() >= self.batch_records || bytes >= self.batch_bytes as u64 {
                self.send(take(&mut frames), (frame.offset, frame.line))?;
            }
            frames.push(frame);
            Ok(())
        };
        match converter.format {
            Format::Lines => lines::frames(&mut window, &converter.options.lines, emit)?,
            _ => json::lines(&mut window, emit)?,
        }
        let left = frames.pop_if(|last| match last.kind {
            Kind::LastLine | Kind::Line { is_torn: true, .. } => self.activity < Activity::Closed,
            Kind::Line { may_continue: true, .. } => self.activity < Activity::Paused,
            _ => false,
        });
        let end =
            left.as_ref().map_or((window.offset, window.line), |left| (left.offset, left.line));
        self.send(frames, end).map(|()| left.is_some())
    }

    /// `end` is the offset and the line after the frames.
    fn send(&mut self, frames: Vec<Frame>, end: (u64, u64)) -> Result<()> {
        let Some(last) = frames.last() else { return Ok(()) };
        self.position.set_last_record(last.offset, &last.text);
        (self.position.offset, self.position.line) = end;
        let mut batch = Batch::new();
        let is_told = self.converter.options.format.is_some();
        for frame in frames {
            let frame = match self.converter.format {
                Format::Changes => exports::as_change(frame),
                _ if is_told => frame,
                _ => exports::unless_action(frame),
            };
            let number = frame.line.saturating_sub(1);
            self.converter.add(frame, number, &mut batch)?;
        }
        (self.send)(batch.in_partition(&self.converter.partition).at(json!(self.position)))
    }
}
