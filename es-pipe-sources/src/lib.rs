//! es-pipe-sources
