//! es-pipe-cli
