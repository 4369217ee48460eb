//! A login with only the rights that a test gives it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{Server, TestIndex, unique_name};

const API: &str = "_plugins/_security/api";

/// A user of a server with security, with a role of its own. It lasts as long as the server.
///
/// ```no_run
/// # use es_pipe_testkit::{Server, User};
/// # async fn example() {
/// let index = Server::secured().index("read");
/// let reader = User::with_rights(&["cluster_composite_ops_ro"], &[(index.name(), &["read"])]).await;
/// assert_eq!(reader.server().request("PUT", index.name(), None).await.0, 403);
/// # }
/// ```
#[derive(Debug)]
pub struct User {
    server: Server,
}

impl User {
    /// A user of [`Server::secured`] with these rights on the cluster, and these on each index pattern.
    pub async fn with_rights(cluster: &[&str], indices: &[(&str, &[&str])]) -> Self {
        let grant = |(pattern, rights): &(&str, &[&str])| json!({ "index_patterns": [pattern], "allowed_actions": rights });
        let grants: Vec<_> = indices.iter().map(grant).collect();
        Self::with_role(json!({ "cluster_permissions": cluster, "index_permissions": grants }))
            .await
    }

    /// A user with this role, in the security plugin's form, which may hold `dls` and `fls`.
    pub async fn with_role(role: Value) -> Self {
        let (admin, name) = (Server::secured(), unique_name("user"));
        let password = format!("Pw-{:032x}", fastrand::u128(..));
        put(&admin, &format!("{API}/roles/{name}"), role).await;
        let user = json!({ "password": password, "opendistro_security_roles": [name] });
        put(&admin, &format!("{API}/internalusers/{name}"), user).await;
        let host = admin.url_without_login().replacen("http://", "", 1);
        Self { server: Server::at(&format!("http://{name}:{password}@{host}")) }
    }

    /// A user of [`Server::secured_elasticsearch`], with a role in the form of its `roles.yml`.
    pub async fn of_elasticsearch(role: Value) -> Self {
        let admin = Server::secured_elasticsearch();
        let name = unique_name("user");
        let nodes = admin.ok("GET", "_nodes?filter_path=nodes.*.attributes", None).await;
        let node = nodes["nodes"].as_object().and_then(|nodes| nodes.values().next());
        let folder = node.and_then(|node| node["attributes"]["config_folder"].as_str());
        let folder = Path::new(folder.expect("the node's attribute config_folder"));

        // Every user shares the administrator's password, which is the first in the file.
        let users = fs::read_to_string(folder.join("users")).expect("the file of users");
        let (_, hash) = users.lines().next().and_then(|line| line.split_once(':')).expect("a user");
        append(&folder.join("roles.yml"), format!("{name}: {role}\n"));
        append(&folder.join("users_roles"), format!("{name}:{name}\n"));
        append(&folder.join("users"), format!("{name}:{hash}\n"));
        let server = Server::at(&admin.url().replacen("//admin:", &format!("//{name}:"), 1));

        let began = Instant::now();
        loop {
            let (_, rights) = server.request("GET", "_security/user/_privileges", None).await;
            if rights["indices"].get(0).is_some() {
                return Self { server };
            }
            assert!(began.elapsed().as_secs() < 120, "the server did not take {role}: {rights}");
            tokio::time::sleep(Duration::from_millis(100)).await;
            // A look that comes while the files are being read can be remembered as "no rights".
            admin.ok("POST", &format!("_security/role/{name}/_clear_cache"), None).await;
            admin
                .ok("POST", &format!("_security/realm/*/_clear_cache?usernames={name}"), None)
                .await;
        }
    }

    /// The server as this user sees it. Its URL holds the login.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The URL of an index, with this user's login in it.
    pub fn url_of(&self, index: &TestIndex) -> String {
        format!("{}/{}", self.server.url(), index.name())
    }

    /// The URL of a [`Proxy`](crate::Proxy) in front of the server, with this user's login in it.
    pub fn url_through(&self, proxy: &crate::Proxy) -> String {
        let (login, _) = self.server.url().split_once('@').expect("a login");
        format!("{login}@{}", proxy.address())
    }
}

/// One write, so that the lines of two tests do not mix.
fn append(path: &Path, line: String) {
    let file = File::options().append(true).open(path);
    let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
    written.unwrap_or_else(|error| panic!("cannot add to {}: {error}", path.display()));
}

/// All users are one document in the server, as are all roles, so two changes at once conflict.
async fn put(admin: &Server, path: &str, body: Value) {
    loop {
        match admin.request("PUT", path, Some(body.clone())).await {
            (200 | 201, _) => return,
            (409, _) => tokio::time::sleep(Duration::from_millis(fastrand::u64(..100))).await,
            (status, reply) => panic!("PUT {path} gave {status}: {reply}"),
        }
    }
}
