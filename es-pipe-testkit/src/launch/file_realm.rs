//! Elasticsearch's own security, with users and roles in files, over plain `http`.
//!
//! The minimal build cannot make the index that the security API needs, but it watches these files.

use anyhow::Result;

use super::daemon::Scratch;
use super::security::ADMIN_HASH;

/// Document-level security needs the trial licence.
pub(super) const SETTINGS: [(&str, &str); 3] = [
    ("xpack.security.enabled", "true"),
    ("xpack.license.self_generated.type", "trial"),
    ("resource.reload.interval.high", "200ms"),
];

/// Adds the first user to the config folder.
pub(super) fn configure(scratch: &Scratch) -> Result<()> {
    scratch.write("config/users", format!("admin:{ADMIN_HASH}\n"))?;
    scratch.write("config/users_roles", "superuser:admin\n")?;
    scratch.write("config/roles.yml", "")?;
    Ok(())
}
