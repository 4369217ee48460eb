//! One source into two sinks.

mod branch;
mod sink;

pub use sink::Tee;
