//! Where a record came from, as espipe spells it: the `origin` field and generated ids.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::input::Place;

/// The name of the Git checkout around `working_folder`, or else of its parent.
pub(super) fn default_bundle(working_folder: &Path) -> String {
    let checkout = working_folder.ancestors().find(|folder| folder.join(".git").exists());
    let name = checkout.or(working_folder.parent()).and_then(Path::file_name);
    name.or(working_folder.file_name()).unwrap_or_default().to_string_lossy().into()
}

/// The steps from `working_folder` to `absolute`.
fn relative(working_folder: &Path, absolute: &Path) -> Vec<String> {
    let shared = working_folder.iter().zip(absolute).take_while(|(a, b)| a == b).count();
    let up = working_folder.iter().skip(shared).map(|_| "..".into());
    up.chain(absolute.iter().skip(shared).map(|step| step.to_string_lossy().into())).collect()
}

/// The value of `origin`. Stdin has none, and a URL's login and query stay out of it.
pub(super) fn origin(place: &Place, working_folder: &Path) -> Option<String> {
    let origin = match place {
        Place::Stdin => return None,
        Place::File { absolute, .. } => {
            let mut steps = relative(working_folder, absolute);
            let filename = steps.pop();
            let path = if steps.is_empty() { "./".into() } else { steps.join("/") };
            json!({ "scheme": "file", "path": path, "filename": filename })
        }
        Place::Url(url) => {
            let (folder, filename) = url.path().rsplit_once('/')?;
            let mut origin = json!({
                "scheme": url.scheme(),
                "path": if folder.is_empty() { "/" } else { folder },
                "filename": filename,
                "authority": url[url::Position::BeforeHost..url::Position::AfterPort],
            });
            if let Some(fragment) = url.fragment() {
                origin["fragment"] = fragment.into();
            }
            origin
        }
    };
    Some(origin.to_string())
}

/// The ids of one file. They are stored in users' indices, so the recipe can never change.
pub(super) struct Ids(Sha256);

impl Ids {
    pub(super) fn new(bundle: &str, place: &Place, working_folder: &Path) -> Option<Self> {
        let Place::File { absolute, stamp: Some(_), .. } = place else { return None };
        let path = relative(working_folder, absolute).join("/");
        Some(Self(Sha256::new_with_prefix(format!("{bundle}\0{path}\0"))))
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

    fn file(absolute: &str) -> Place {
        Place::File {
            path: absolute.into(),
            absolute: absolute.into(),
            stamp: Some(Stamp::default()),
        }
    }

    #[test]
    fn ids_are_espipes() {
        let id =
            |path, position| Ids::new("proj", &file(path), Path::new("/w")).unwrap().at(position);
        assert_eq!(id("/w/docs/a.md", "record:0"), "60pmb1ToC17rouT-4cKgEQ");
        assert_eq!(id("/w/m.json", "key:k1"), "4ifGfem-_8mNDUYHDjbT7g");
        assert_eq!(id("/w/m.json", "index:1"), "11ilAmvTCNHM4afoKXIk7g");
    }

    #[test]
    fn an_origin_is_relative_and_holds_no_secret() {
        let of = |place| origin(&place, Path::new("/w/a")).unwrap();
        assert_eq!(of(file("/w/a/x.md")), r#"{"scheme":"file","path":"./","filename":"x.md"}"#);
        assert_eq!(of(file("/w/b/x.md")), r#"{"scheme":"file","path":"../b","filename":"x.md"}"#);
        let url = Place::Url("http://u:secret@h:81/x.csv?token=secret".parse().unwrap());
        assert_eq!(
            of(url),
            r#"{"scheme":"http","path":"/","filename":"x.csv","authority":"h:81"}"#
        );
    }
}
