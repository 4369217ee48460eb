//! End-to-end tests: the real binary or the library, against real servers where they need any.

mod bulk;
mod bulk_faults;
mod bulk_replays;
mod bulk_rights;
mod command_line;
mod connections;
mod contracts;
mod copy;
mod export;
mod inputs;
mod listings;
mod load;
mod load_alias;
mod load_managed;
mod loki;
mod loki_double;
mod loki_faults;
mod manual;
mod outputs;
mod released_api;
mod released_identities;
mod released_jobs;
mod resume;
mod shards;
mod support;
mod templates;
