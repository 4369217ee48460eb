//! Where a record came from, as espipe spells it: the `origin` field and generated ids.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use es_pipe_core::plumbing::IdOrigin;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::input::Address;

/// The name of the Git checkout around `working_folder`, or else of its parent.
pub(super) fn default_bundle(working_folder: &Path) -> OsString {
    let checkout = working_folder.ancestors().find(|folder| folder.join(".git").exists());
    let name = checkout.or(working_folder.parent()).and_then(Path::file_name);
    name.or(working_folder.file_name()).unwrap_or_default().into()
}

/// What a sink needs to tell this file from one with its path in a folder beside `working_folder`,
/// which has the same default bundle. A Git checkout shares its bundle with no such folder, and a
/// path that leads up names the same file from each.
pub(super) fn id_origin(
    default_bundle: &OsStr,
    address: &Address,
    working_folder: &Path,
) -> Option<Arc<IdOrigin>> {
    let Address::File { absolute, .. } = address else { return None };
    let path = PathBuf::from_iter(relative(working_folder, absolute));
    if path.starts_with("..") || working_folder.join(".git").exists() {
        return None;
    }
    let bundle = default_bundle.to_string_lossy().into();
    Some(Arc::new(IdOrigin { bundle, working_folder: working_folder.into(), path }))
}

/// The steps from `working_folder` to `absolute`.
fn relative<'a>(working_folder: &Path, absolute: &'a Path) -> Vec<&'a OsStr> {
    let shared = working_folder.iter().zip(absolute).take_while(|(a, b)| a == b).count();
    let up = working_folder.iter().skip(shared).map(|_| OsStr::new(".."));
    up.chain(absolute.iter().skip(shared)).collect()
}

/// A struct keeps its members in this order, however the host program has built serde_json.
#[derive(Serialize)]
struct Origin<'a> {
    scheme: &'a str,
    path: &'a str,
    filename: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    authority: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fragment: Option<&'a str>,
}

/// The value of `origin`. Stdin has none, and a URL's login and query stay out of it.
pub(super) fn origin(address: &Address, working_folder: &Path) -> Option<String> {
    let json = match address {
        Address::Stdin => return None,
        Address::File { absolute, .. } => {
            let mut steps = relative(working_folder, absolute);
            let filename = &steps.pop()?.to_string_lossy();
            let folder = if steps.is_empty() { "./".into() } else { steps.join(OsStr::new("/")) };
            let path = &folder.to_string_lossy();
            serde_json::to_string(&Origin {
                scheme: "file",
                path,
                filename,
                authority: None,
                fragment: None,
            })
        }
        Address::Url(url) => {
            let (folder, filename) = url.path().rsplit_once('/')?;
            serde_json::to_string(&Origin {
                scheme: url.scheme(),
                path: if folder.is_empty() { "/" } else { folder },
                filename,
                authority: Some(&url[url::Position::BeforeHost..url::Position::AfterPort]),
                fragment: url.fragment(),
            })
        }
    };
    json.ok()
}

/// The ids of one file. They are stored in users' indices, so the recipe can never change.
pub(super) struct Ids(Sha256);

impl Ids {
    /// Version 1 of a job took all bytes that are not UTF-8 for the same one.
    pub(super) fn new(
        bundle: &OsStr,
        address: &Address,
        working_folder: &Path,
        is_version_1: bool,
    ) -> Option<Self> {
        let Address::File { absolute, stamp: Some(_), .. } = address else { return None };
        let path = relative(working_folder, absolute).join(OsStr::new("/"));
        let prefix = [bundle.as_encoded_bytes(), b"\0", path.as_encoded_bytes(), b"\0"].concat();
        Some(Self(match is_version_1 {
            true => Sha256::new_with_prefix(&*String::from_utf8_lossy(&prefix)),
            false => Sha256::new_with_prefix(prefix),
        }))
    }

    /// `position` is `record:N`, `index:N` or `key:KEY`.
    pub(super) fn at(&self, position: &str) -> String {
        URL_SAFE_NO_PAD.encode(&self.0.clone().chain_update(position).finalize()[..16])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::position::Stamp;

    fn file(absolute: &str) -> Address {
        Address::File {
            path: absolute.into(),
            absolute: absolute.into(),
            stamp: Some(Stamp::default()),
        }
    }

    #[test]
    fn ids_are_espipes() {
        let id = |path, position| {
            Ids::new("proj".as_ref(), &file(path), Path::new("/w"), false).unwrap().at(position)
        };
        assert_eq!(id("/w/docs/a.md", "record:0"), "60pmb1ToC17rouT-4cKgEQ");
        assert_eq!(id("/w/m.json", "key:k1"), "4ifGfem-_8mNDUYHDjbT7g");
        assert_eq!(id("/w/m.json", "index:1"), "11ilAmvTCNHM4afoKXIk7g");
    }

    #[test]
    fn an_origin_is_relative_and_holds_no_secret() {
        let of = |place| origin(&place, Path::new("/w/a")).unwrap();
        assert_eq!(of(file("/w/a/x.md")), r#"{"scheme":"file","path":"./","filename":"x.md"}"#);
        assert_eq!(of(file("/w/b/x.md")), r#"{"scheme":"file","path":"../b","filename":"x.md"}"#);
        let url = Address::Url("http://u:secret@h:81/x.csv?token=secret".parse().unwrap());
        assert_eq!(
            of(url),
            r#"{"scheme":"http","path":"/","filename":"x.csv","authority":"h:81"}"#
        );
    }
}
