//! Programs in jq's language, which mean what they mean in jq 1.8.
//!
//! `parse` turns a program into the terms of `syntax`, and `eval` runs them on the values of `value`.

mod builtins;
mod comparison;
mod convert;
mod eval;
mod json;
mod limits;
mod number;
mod operators;
mod parse;
mod paths;
mod reads;
mod regex;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;
mod transforms;
mod value;

pub use transforms::{Jq, Where};
