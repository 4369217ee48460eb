//! Joins neighbouring stock transforms.

use std::sync::Arc;

use super::edit::{Edit, Edits};
use super::{DropFields, KeepFields, Rename, SetField, Transform};

/// The same work, with each run of stock edits as one transform.
pub(crate) fn in_one_pass(transforms: Vec<Box<dyn Transform>>) -> Vec<Box<dyn Transform>> {
    let mut joined: Vec<Box<dyn Transform>> = Vec::new();
    let mut run: Option<Edits> = None;
    for transform in transforms {
        match joinable(&transform) {
            Some(edit) => run.get_or_insert_default().edits.push(edit),
            None => {
                joined.extend(run.take().map(|edits| Box::new(edits) as _));
                joined.push(transform);
            }
        }
    }
    joined.extend(run.map(|edits| Box::new(edits) as _));
    joined
}

/// Metadata moves in and out of the text between passes, so an edit that names it runs alone.
fn joinable(transform: &dyn Transform) -> Option<Arc<dyn Edit>> {
    let stock = transform.as_stock()?;
    if let Some(rename) = stock.downcast_ref::<Rename>() {
        (!rename.names_metadata()).then(|| Arc::new(rename.clone()) as _)
    } else if let Some(set) = stock.downcast_ref::<SetField>() {
        (!set.names_metadata()).then(|| Arc::new(set.clone()) as _)
    } else if let Some(drop) = stock.downcast_ref::<DropFields>() {
        drop.cleared_metadata().is_empty().then(|| Arc::new(drop.clone()) as _)
    } else {
        stock.downcast_ref::<KeepFields>().map(|keep| Arc::new(keep.clone()) as _)
    }
}
