//! Programs in jq's language, run by jaq.

mod comparison;
mod convert;
mod limits;
mod operators;
mod program;
mod reads;
#[cfg(test)]
mod tests;
mod transforms;
mod value;

pub use transforms::{Jq, Where};
