//! The testkit's own tests: other tests are only as good as the faults they are given.

mod proxy;
mod servers;
