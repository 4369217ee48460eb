//! es-pipe-sinks
