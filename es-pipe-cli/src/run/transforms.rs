//! The flags for the stock transforms.

use es_pipe_core::transform::{DropFields, IdField, IdHash, KeepFields, Rename, SetField};
use es_pipe_core::{Error, Transform};

use super::programs::{self, Program};

// The fields stand in the order in which the transforms are applied.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Transforms (applied in this order)")]
pub(crate) struct TransformArgs {
    /// Keep the documents that pass a test in jq's language, such as '.level == "ERROR"', or @FILE
    #[arg(id = "where", long = "where", value_name = "TEST", value_parser = programs::test)]
    #[arg(allow_hyphen_values = true)]
    tests: Vec<Program>,

    /// Turn each document into the results of a program in jq's language, or of @FILE
    #[arg(long, value_name = "PROGRAM", value_parser = programs::reshaping)]
    jq: Vec<Program>,

    /// Take each document's id from this field, and reject a document without it
    #[arg(long, value_name = "PATH", value_parser = path, conflicts_with = "id_hash")]
    pub(crate) id_field: Option<String>,

    /// Make each id a hash of the whole document, or with =PATHS, of those fields
    #[arg(long, value_name = "PATHS", value_parser = path, value_delimiter = ',')]
    #[arg(num_args = 0..=1, require_equals = true)]
    id_hash: Option<Vec<String>>,

    /// Move a field; may be repeated
    #[arg(long, value_name = "FROM=TO", value_parser = parse::<Rename>, value_delimiter = ',')]
    rename: Vec<Rename>,

    /// Remove these fields, separated by commas; * matches any text
    #[arg(long, value_name = "PATHS", value_parser = path, value_delimiter = ',')]
    drop: Vec<String>,

    /// Remove all fields but these, separated by commas; * matches any text
    #[arg(long, value_name = "PATHS", value_parser = path, value_delimiter = ',')]
    keep: Vec<String>,

    /// Set a field to a JSON value, or to text if it is not JSON; may be repeated
    #[arg(long, value_name = "PATH=VALUE", value_parser = parse::<SetField>)]
    set: Vec<SetField>,
}

impl TransformArgs {
    pub(super) fn has_program(&self) -> bool {
        !self.jq.is_empty()
    }

    /// The transforms, in the order in which to add them.
    pub(crate) fn build(&self) -> Vec<Box<dyn Transform>> {
        let mut all: Vec<_> = self.tests.iter().chain(&self.jq).map(|program| program()).collect();
        all.extend(self.id_field.iter().map(IdField::new).map(boxed));
        all.extend(self.id_hash.iter().map(IdHash::of_fields).map(boxed));
        all.extend(self.rename.iter().cloned().map(boxed));
        all.extend((!self.drop.is_empty()).then(|| boxed(DropFields::new(&self.drop))));
        all.extend((!self.keep.is_empty()).then(|| boxed(KeepFields::new(&self.keep))));
        all.extend(self.set.iter().cloned().map(boxed));
        all
    }

    /// The paths of `--keep`, which can serve as a table's columns.
    pub(crate) fn kept(&self) -> &[String] {
        &self.keep
    }
}

fn boxed(transform: impl Transform + 'static) -> Box<dyn Transform> {
    Box::new(transform)
}

fn path(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("write a field's name or dotted path, such as user.name"),
        path => Ok(path.to_owned()),
    }
}

fn parse<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, Error> {
    text.parse()
}
