//! OpenSearch's own security plugin: real logins and roles, over plain `http`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use super::Cache;
use super::daemon::Scratch;

const PLUGIN: &str = "org.opensearch.plugin:opensearch-security:2.19.1.0:zip";
const SHA256: &str = "94a04f12ac6033902209fac1e4e512618d45beee604bbf0e42c3ed79c55220cf";

/// The user who may do everything, as it stands in a URL.
pub(super) const ADMIN: &str = "admin:only-for-tests";
/// That password under bcrypt, at its lowest cost.
pub(super) const ADMIN_HASH: &str = "$2y$04$EsPipeTestServerAdminOHu.9EzvgIK6XkftPhNXT9T7yQLu7b2K";

/// Under `plugins.security.`. The plugin insists on TLS between nodes, even for one node.
pub(super) const SETTINGS: [(&str, &str); 9] = [
    ("ssl.transport.pemcert_filepath", "node.pem"),
    ("ssl.transport.pemkey_filepath", "node.key"),
    ("ssl.transport.pemtrustedcas_filepath", "node.pem"),
    ("ssl.http.enabled", "false"),
    ("nodes_dn", "[CN=node]"),
    ("authcz.admin_dn", "[CN=nobody]"),
    ("allow_default_init_securityindex", "true"),
    ("restapi.roles_enabled", "[all_access]"),
    ("password.hashing.bcrypt.rounds", "4"),
];

pub(super) fn install(cache: &Cache, home: &Path, jdk: &Path) -> Result<()> {
    let folder = home.join("plugins/opensearch-security");
    fs::create_dir_all(&folder)?;
    cache.unpack_maven(PLUGIN, SHA256, &folder, jdk)
}

/// Adds the node's certificate and the first user to the config folder.
pub(super) fn configure(scratch: &Scratch) -> Result<()> {
    let key = KeyPair::generate()?;
    let mut node = CertificateParams::new(["127.0.0.1".into()])?;
    node.distinguished_name.push(DnType::CommonName, "node");
    scratch.write("config/node.pem", node.self_signed(&key)?.pem())?;
    scratch.write("config/node.key", key.serialize_pem())?;

    let basic_login = json!({
        "http_enabled": true,
        "order": 0,
        "http_authenticator": { "type": "basic", "challenge": true },
        "authentication_backend": { "type": "intern" },
    });
    let admin = json!({ "hash": ADMIN_HASH, "opendistro_security_roles": ["all_access"] });
    let files: [(&str, Value); 9] = [
        ("config", json!({ "config": { "dynamic": { "authc": { "basic": basic_login } } } })),
        ("internal_users", json!({ "admin": admin })),
        ("action_groups", json!({})),
        ("allowlist", json!({ "config": { "enabled": false } })),
        ("nodes_dn", json!({})),
        ("roles", json!({})),
        ("roles_mapping", json!({})),
        ("tenants", json!({})),
        ("whitelist", json!({ "config": { "enabled": false } })),
    ];
    scratch.create_folder("config/opensearch-security")?;
    for (name, mut content) in files {
        content["_meta"] = json!({ "type": name.replace('_', ""), "config_version": 2 });
        scratch.write(&format!("config/opensearch-security/{name}.yml"), content.to_string())?;
    }
    Ok(())
}
