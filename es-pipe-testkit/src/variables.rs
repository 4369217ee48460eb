//! The environment variables that say where the test servers are.

/// The main search server, which has every feature that the tests use.
pub const SEARCH: &str = "ES_PIPE_TEST_URL";
/// Further search servers, separated by commas. It may be empty.
pub const OTHER_SEARCH: &str = "ES_PIPE_TEST_OTHER_URLS";
/// Elasticsearch 6.8, which is only ever a source.
pub const LEGACY: &str = "ES_PIPE_TEST_LEGACY_URL";
/// OpenSearch with its security plugin. The URL holds the login of a user who may do everything.
pub const SECURED: &str = "ES_PIPE_TEST_SECURED_URL";
/// Elasticsearch with security, on this machine. The URL holds the login of a superuser.
pub const SECURED_ELASTICSEARCH: &str = "ES_PIPE_TEST_SECURED_ES_URL";
/// A PostgreSQL database.
pub const POSTGRES: &str = "ES_PIPE_TEST_POSTGRES_URL";
/// A MySQL database.
pub const MYSQL: &str = "ES_PIPE_TEST_MYSQL_URL";
/// An S3 server, with the bucket `es-pipe-test` for the key `test-key` and the secret `test-secret`.
pub const S3: &str = "ES_PIPE_TEST_S3_URL";
/// A full Elasticsearch, with enrich policies and transforms. Nothing starts one unasked.
pub const FULL: &str = "ES_PIPE_TEST_FULL_URL";
/// A Loki server. Nothing starts one unasked.
pub const LOKI: &str = "ES_PIPE_TEST_LOKI_URL";

/// The URL of a real PostgreSQL database, shared by all tests.
pub fn postgres_url() -> String {
    required(POSTGRES)
}

/// The URL of a real MySQL database, shared by all tests.
pub fn mysql_url() -> String {
    required(MYSQL)
}

pub(crate) fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!(
            "this test needs a real server, and {variable} is not set: run `cargo xtask test`, \
             or run `cargo xtask serve` and export the variables that it prints"
        )
    })
}
