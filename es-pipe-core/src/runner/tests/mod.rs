//! The runner's guarantees, against scripted adapters and a paused clock.

mod adapters;
mod behaviour;
mod partitions;
mod properties;
mod service;
mod tee;
mod transforms;
