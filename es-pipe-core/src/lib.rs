//! es-pipe-core
