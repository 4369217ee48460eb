//! SeaweedFS from conda-forge, as an S3 server that checks signatures.

use anyhow::Result;
use nix::sys::signal::Signal;
use serde_json::json;

use super::daemon::Scratch;
use super::{Cache, Running, free_port};
use crate::bucket::{self, KEY_ID, SECRET_KEY};

/// Installs SeaweedFS if need be, starts it on free ports, and waits until it stores an object.
pub fn s3(cache: &Cache) -> Result<Running> {
    let program = cache.conda("seaweedfs-4.18", &["seaweedfs=4.18"])?.join("bin/weed");
    let scratch = Scratch::new()?;
    let user = json!({
        "name": "test",
        "credentials": [{ "accessKey": KEY_ID, "secretKey": SECRET_KEY }],
        "actions": ["Admin", "Read", "Write", "List"],
    });
    let users = scratch.write("s3.json", json!({ "identities": [user] }).to_string())?;
    let mut command = scratch.command(program);
    // By default it listens on the machine's outer address.
    command.args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0"]);
    command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=200"]);
    command.arg(format!("-dir={}", scratch.create_folder("data")?.display()));
    command.arg(format!("-s3.config={}", users.display()));
    let port = free_port()?;
    command.arg(format!("-s3.port={port}"));
    for service in ["master.port", "volume.port", "filer.port"] {
        command.arg(format!("-{service}={}", free_port()?));
    }
    for service in ["master", "volume", "filer", "s3"] {
        command.arg(format!("-{service}.port.grpc={}", free_port()?));
    }
    let running = scratch.spawn(command, Signal::SIGKILL, format!("http://127.0.0.1:{port}"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    running.wait_until("seaweedfs", |running| runtime.block_on(bucket::prepare(running.url())))
}
