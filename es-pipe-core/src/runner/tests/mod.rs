//! The runner's guarantees, against scripted adapters and a paused clock.

mod adapters;
mod behaviour;
mod properties;
