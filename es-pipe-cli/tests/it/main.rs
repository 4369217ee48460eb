//! End-to-end tests: each runs the real binary, against real servers where it needs any.

mod support;
