//! What every job asks of a cluster, each thing written once. It is plumbing for the other es-pipe
//! crates, and no part of the API.

mod calls;
pub mod expression;
pub mod gather;
mod indices;
pub mod search;
mod settings;
pub mod shards;
mod stop;
pub mod write_block;

pub use calls::{ALREADY_EXISTS, Cluster, ShardCounts, is_withheld, send_once, unavailable};
pub use indices::FieldCaps;
pub use settings::IndexSettings;
pub use stop::Stop;
