//! A load: observe the cluster, plan the steps, apply them.

mod apply;
mod builder;

mod data;
mod error;
mod generation;
mod inherited;
mod kept;
mod observe;
mod options;
mod plan;
mod polling;
mod report;
mod schedule;
mod size;
mod state;
mod step;
mod table;

pub use builder::Load;
pub use data::Pass;
pub use error::{LoadError, LoadErrorKind};
pub use options::{DataAction, Enrich};
pub use plan::Plan;
pub use report::LoadReport;
pub use step::Step;
