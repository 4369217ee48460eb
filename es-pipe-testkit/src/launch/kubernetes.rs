//! A Kubernetes control plane from conda-forge: etcd, the API server and the Job controllers.
//! It has no node, so its pods stay pending.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::daemon::Scratch;
use super::{Cache, Running, free_port};

/// A running control plane, which stops on drop.
#[derive(Debug)]
pub struct ControlPlane {
    api: Api,
    kubeconfig: PathBuf,
    _servers: [Running; 3],
}

#[derive(Debug)]
struct Api {
    url: String,
    token: String,
    client: reqwest::blocking::Client,
}

impl ControlPlane {
    /// Installs it if need be, starts it on free ports, and waits until it is ready.
    pub fn start(cache: &Cache) -> Result<Self> {
        let programs = cache.conda("kubernetes", &["kubernetes-server", "etcd"])?.join("bin");
        let start = |scratch: Scratch, program: &str, flags: &[String], url: &str| {
            let mut command = scratch.command(programs.join(program));
            command.args(flags);
            scratch.spawn(command, Signal::SIGKILL, url.into())
        };
        let [store, peer] =
            [free_port()?, free_port()?].map(|port| format!("http://127.0.0.1:{port}"));
        let flags = [
            format!("--listen-client-urls={store}"),
            format!("--advertise-client-urls={store}"),
            format!("--listen-peer-urls={peer}"),
        ];
        let etcd = start(Scratch::new()?, "etcd", &flags, &store)?;

        let (scratch, port) = (Scratch::new()?, free_port()?);
        let client =
            reqwest::blocking::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let token = format!("{:032x}", fastrand::u128(..));
        let api = Api { url: format!("https://127.0.0.1:{port}"), token, client: client.build()? };
        let pair = rcgen::KeyPair::generate()?;
        let key = scratch.write("accounts.key", pair.serialize_pem() + &pair.public_key_pem())?;
        let tokens =
            scratch.write("tokens.csv", format!("{},test,test,system:masters\n", api.token))?;
        let flags = [
            format!("--etcd-servers={store}"),
            format!("--secure-port={port}"),
            format!("--cert-dir={}", scratch.create_folder("certificates")?.display()),
            format!("--token-auth-file={}", tokens.display()),
            format!("--service-account-key-file={}", key.display()),
            format!("--service-account-signing-key-file={}", key.display()),
            format!("--service-account-issuer={}", api.url),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            "--service-cluster-ip-range=10.0.0.0/24".into(),
        ];
        let server = start(scratch, "kube-apiserver", &flags, &api.url)?;
        let server = server.wait_until("kube-apiserver", |_| {
            api.call("GET", "api/v1/namespaces/default", None).is_ok()
        })?;

        let scratch = Scratch::new()?;
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": api.url, "insecure-skip-tls-verify": true } }],
            "users": [{ "name": "test", "user": { "token": api.token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        let kubeconfig = scratch.write("kubeconfig", config.to_string())?;
        let flags = [
            format!("--kubeconfig={}", kubeconfig.display()),
            "--controllers=job,cronjob".into(),
            "--leader-elect=false".into(),
            "--secure-port=0".into(),
        ];
        let controllers = start(scratch, "kube-controller-manager", &flags, &api.url)?;
        Ok(Self { api, kubeconfig, _servers: [controllers, server, etcd] })
    }

    /// The file that tells `helm` how to reach it.
    pub fn kubeconfig(&self) -> &std::path::Path {
        &self.kubeconfig
    }

    /// Makes a request that must succeed. A `PATCH` is a merge patch.
    pub fn call(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        self.api.call(method, path, body)
    }
}

impl Api {
    fn call(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = self
            .client
            .request(method.parse()?, format!("{}/{path}", self.url))
            .bearer_auth(&self.token);
        let reply = request
            .header("content-type", content_type)
            .body(body.map(|body| body.to_string()).unwrap_or_default())
            .send()?;
        ensure!(reply.status().is_success(), "{method} {path}: {}", reply.text()?);
        Ok(reply.json()?)
    }
}
