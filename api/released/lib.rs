//! Code that was written against the last release. It is compiled, and never run.

#![allow(dead_code, deprecated, unused_imports, clippy::all)]

mod names;
mod programs;
