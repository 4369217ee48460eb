//! es-pipe-lifecycle
