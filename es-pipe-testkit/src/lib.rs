//! es-pipe-testkit
