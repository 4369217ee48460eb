//! es-pipe-client
