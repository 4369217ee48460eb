//! MongoDB's Extended JSON, which wraps ids, dates and numbers in objects such as `{"$oid":…}`.

use bytes::Bytes;
use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Field, Record, Rejection};
use jiff::Timestamp;
use memchr::memmem;

pub(super) fn is_export(record: &Record) -> bool {
    record.get("_id").is_some() && write_plain(record.root(), &mut Vec::new())
}

pub(in crate::files) fn from_mongo(text: Bytes) -> Result<Record, Rejection> {
    let mut plain = Vec::with_capacity(text.len());
    write_plain(Record::from_document(text)?.root(), &mut plain);
    let record = Record::parse(plain)?;
    // An id may be an object there, which only its text can stand for here.
    let Some(id) = record.get("_id") else { return Ok(record) };
    let members = record.root().members().filter(|(key, _)| key != "_id");
    let mut rest = Vec::new();
    write_members(members, &mut rest);
    let mut rest = Record::parse(rest)?;
    rest.set_id(id.text().map(String::from));
    Ok(rest)
}

/// Gives whether anything was unwrapped.
fn write_plain(value: Field<'_>, out: &mut Vec<u8>) -> bool {
    let may_wrap =
        (value.is_object() || value.is_array()) && memmem::find(value.json(), b"\"$").is_some();
    if !may_wrap {
        out.extend_from_slice(value.json());
        return false;
    }
    if let Some(plain) = unwrap(value) {
        out.extend(plain);
        return true;
    }
    if value.is_object() {
        return write_members(value.members(), out);
    }
    let mut has_unwrapped = false;
    out.push(b'[');
    for (index, element) in value.elements().enumerate() {
        out.extend((index > 0).then_some(b','));
        has_unwrapped |= write_plain(element, out);
    }
    out.push(b']');
    has_unwrapped
}

fn write_members<'a>(
    members: impl Iterator<Item = (std::borrow::Cow<'a, str>, Field<'a>)>,
    out: &mut Vec<u8>,
) -> bool {
    let mut has_unwrapped = false;
    out.push(b'{');
    for (index, (key, member)) in members.enumerate() {
        out.extend((index > 0).then_some(b','));
        push_string(out, &key);
        out.push(b':');
        has_unwrapped |= write_plain(member, out);
    }
    out.push(b'}');
    has_unwrapped
}

/// The JSON for what a wrapper stands for.
fn unwrap(wrapper: Field<'_>) -> Option<Vec<u8>> {
    let mut members = wrapper.members();
    let (key, value) = members.next()?;
    // The older form of `$binary` has its subtype beside it.
    if members.any(|(other, _)| other != "$type" || key != "$binary") {
        return None;
    }
    Some(match &*key {
        "$oid" | "$uuid" | "$symbol" | "$code" | "$timestamp" | "$regularExpression" => {
            value.json().into()
        }
        "$binary" => value.get("base64").unwrap_or(value).json().into(),
        "$undefined" => b"null".into(),
        "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal" => {
            // NaN and the infinities stay text, since JSON has no such numbers.
            let text = value.text()?;
            let probe = Record::from_document(format!("{{\"n\":{text}}}")).ok();
            let number =
                probe.as_ref().and_then(|probe| probe.get("n")).filter(|it| it.is_number());
            number.filter(|it| it.json() == text.as_bytes()).unwrap_or(value).json().into()
        }
        "$date" if value.as_str().is_some() => value.json().into(),
        "$date" => {
            let millis: i64 = value.get("$numberLong").unwrap_or(value).text()?.parse().ok()?;
            let time = Timestamp::from_millisecond(millis);
            time.map_or_else(|_| millis.to_string(), |time| format!("\"{time}\"")).into()
        }
        _ => return None,
    })
}
