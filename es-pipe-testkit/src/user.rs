//! A login with only the rights that a test gives it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Server, TestIndex, unique_name};

const API: &str = "_plugins/_security/api";

/// A user of [`Server::secured`], with a role of its own. It lasts as long as the server.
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
    /// A user with these rights on the cluster, and these on each index pattern.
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
