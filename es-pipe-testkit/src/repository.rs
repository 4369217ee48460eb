//! A snapshot repository of a real server, in a folder that the test can read.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::server::{Server, blocking_client, unique_name};

/// A repository with a unique name under the server's `path.repo`, which is removed on drop.
#[derive(Debug)]
pub struct TestRepository {
    server: Server,
    name: String,
    folder: PathBuf,
}

impl Server {
    /// A new, empty repository with these settings, such as `compress`. With a `delegate_type` of
    /// `fs`, it is a source-only one.
    pub async fn repository(&self, settings: Value) -> TestRepository {
        let repository = TestRepository::unregistered(self).await;
        repository.register(settings).await;
        repository
    }
}

impl TestRepository {
    async fn unregistered(server: &Server) -> Self {
        let nodes = server.ok("GET", "_nodes/settings?flat_settings=true", None).await;
        let node = nodes["nodes"].as_object().and_then(|nodes| nodes.values().next());
        let setting = &node.expect("a node")["settings"]["path.repo"];
        let top = setting.as_str().or(setting[0].as_str()).expect("the server needs a path.repo");
        let name = unique_name("repository");
        Self { server: server.clone(), folder: Path::new(top).join(&name), name }
    }

    async fn register(&self, mut settings: Value) {
        settings["location"] = self.name.as_str().into();
        let kind = if settings["delegate_type"].is_null() { "fs" } else { "source" };
        let body = json!({ "type": kind, "settings": settings });
        self.server.ok("PUT", &format!("_snapshot/{}?verify=false", self.name), Some(body)).await;
    }

    /// Its name on the server.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Its folder, and then `indices`, as es-pipe takes them.
    pub fn address(&self, indices: &str) -> String {
        format!("{}/{indices}", self.folder.display())
    }

    /// Takes a snapshot of `indices`, without the cluster's global state.
    pub async fn take(&self, snapshot: &str, indices: &str) {
        self.take_with(snapshot, json!({ "indices": indices, "include_global_state": false }))
            .await;
    }

    /// Takes a snapshot with this request's body.
    pub async fn take_with(&self, snapshot: &str, body: Value) {
        let path = format!("_snapshot/{}/{snapshot}?wait_for_completion=true", self.name);
        loop {
            let (status, reply) = self.server.request("PUT", &path, Some(body.clone())).await;
            // Elasticsearch 6 takes one snapshot at a time.
            if reply["error"]["type"] != "concurrent_snapshot_execution_exception" {
                assert_eq!(status, 200, "{path} failed: {reply}");
                // A server's clock moves in steps of 200 ms, and the next snapshot must end later.
                return tokio::time::sleep(Duration::from_millis(400)).await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Every file, by its path in the folder.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.folder.join(&folder)).expect("a folder") {
                let entry = entry.expect("a folder's entry");
                let name = format!("{folder}{}", entry.file_name().display());
                if entry.path().is_dir() {
                    folders.push(name + "/");
                } else {
                    files.insert(name, fs::read(entry.path()).expect("a file"));
                }
            }
        }
        files
    }

    /// Restores a snapshot on another server, from a copy of the repository.
    pub async fn restore_on(&self, server: &Server, snapshot: &str) {
        let copy = Self::unregistered(server).await;
        for (name, bytes) in self.files() {
            let path = copy.folder.join(name);
            fs::create_dir_all(path.parent().expect("a folder")).expect("a new folder");
            fs::write(path, bytes).expect("a copy");
        }
        copy.register(json!({ "readonly": true })).await;
        let path = format!("_snapshot/{}/{snapshot}/_restore?wait_for_completion=true", copy.name);
        let restored = server.ok("POST", &path, None).await;
        assert_eq!(restored["snapshot"]["shards"]["failed"], 0, "{restored}");
    }
}

impl Drop for TestRepository {
    fn drop(&mut self) {
        let url = format!("{}/_snapshot/{}", self.server.url(), self.name);
        // A blocking client must not run on the test's runtime.
        let _ = std::thread::spawn(move || blocking_client()?.delete(url).send().map(drop)).join();
        let _ = fs::remove_dir_all(&self.folder);
    }
}
