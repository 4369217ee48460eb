//! Buckets, on a real S3 server.

mod backups;
mod checkpoints;
mod objects;

use std::ffi::OsStr;

use es_pipe_testkit::{Fault, Proxy, Request, TestBucket};

use crate::support::{Command, Ran, Sandbox, numbered, until};

type Fits = fn(&Request) -> bool;

/// A sandbox whose commands reach a folder of their own on the S3 server.
struct Cloud {
    sandbox: Sandbox,
    bucket: TestBucket,
}

impl Cloud {
    fn new() -> Self {
        Self { sandbox: Sandbox::new(), bucket: TestBucket::shared() }
    }

    /// An argument that starts with `@` is a name in the folder.
    fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let whole = |text: &str| {
            text.strip_prefix('@').map_or(text.into(), |name| self.bucket.address(name))
        };
        self.program(arguments.into_iter().map(whole)).envs(self.bucket.variables())
    }

    fn program(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        self.sandbox.command(arguments)
    }

    async fn run(&self, arguments: &str) -> Ran {
        self.command(arguments.split(' ')).run().await
    }

    /// Runs by way of a proxy in front of the S3 server.
    async fn run_with(
        &self,
        arguments: &str,
        faults: impl FnMut(&Request) -> Fault + Send + 'static,
    ) -> Ran {
        let proxy = Proxy::start(self.bucket.endpoint(), faults);
        self.command(arguments.split(' ')).env("AWS_ENDPOINT_URL", proxy.url()).run().await
    }

    /// Kills a run at the `nth` of its requests that fit, once the server has carried that out.
    async fn kill_at(&self, arguments: &str, nth: usize, fits: Fits) {
        let (stored, mut seen) = (tokio::sync::watch::Sender::new(false), 0);
        let tell = stored.clone();
        let proxy = Proxy::start(self.bucket.endpoint(), move |request| {
            seen += usize::from(fits(request));
            let tell = tell.clone();
            match seen.cmp(&nth) {
                std::cmp::Ordering::Less => Fault::Pass,
                std::cmp::Ordering::Equal if fits(request) => Fault::rewrite(move |reply| {
                    tell.send_replace(true);
                    reply.status = 503;
                }),
                _ => Fault::Stall,
            }
        });
        let mut running =
            self.command(arguments.split(' ')).env("AWS_ENDPOINT_URL", proxy.url()).spawn();
        until("the request", async || *stored.borrow() || running.has_exited()).await;
        running.kill().await.exits(-9);
    }

    async fn text(&self, name: &str) -> String {
        String::from_utf8(self.bucket.get(name).await.expect("an object").into()).unwrap()
    }
}

#[tokio::test]
async fn a_profile_gives_the_keys_the_region_and_the_server() {
    let cloud = Cloud::new();
    cloud.bucket.put("a.ndjson", numbered(2)).await;
    let [(_, endpoint), (_, region), (_, id), (_, secret), _] = cloud.bucket.variables();
    let config = format!("[profile work]\nregion = {region}\nendpoint_url = {endpoint}\n");
    let keys = format!("[work]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
    cloud.sandbox.write(cloud.sandbox.home().join(".aws/config"), config);
    cloud.sandbox.write(cloud.sandbox.home().join(".aws/credentials"), keys);
    let read = cloud.program([&cloud.bucket.address("a.ndjson"), "-"]).env("AWS_PROFILE", "work");
    assert_eq!(read.run().await.exits(0).stdout, numbered(2));
}

#[tokio::test]
async fn what_is_wrong_with_an_address_or_a_login_is_named_without_a_secret() {
    let cloud = Cloud::new();
    cloud.sandbox.write("a.ndjson", numbered(1));
    cloud.bucket.put("a.ndjson", numbered(1)).await;
    for (arguments, code, says) in [
        ("@none.ndjson -", 1, "matches no object"),
        ("@*.csv -", 1, "matches no object"),
        ("a.ndjson s3://es-pipe-no-such-bucket/nightly/", 1, "NoSuchBucket"),
        ("a.ndjson s3://key:hunter2@bucket/a.ndjson", 2, "credentials in the environment"),
        ("a.ndjson @../b.ndjson", 2, "cannot be a path in a bucket"),
        ("a.ndjson @b.csv --checkpoint jobs.json", 2, "leave out --checkpoint"),
        ("a.ndjson @{n}.ndjson --verify", 2, "leave out --verify"),
        ("a.ndjson @{n}/../../b.ndjson", 2, "cannot be a path in a bucket"),
        ("a.ndjson @b.ndjson --shard 0/2", 2, "put {shard} in its name"),
        ("a.ndjson @b.ndjson --rejects @b.ndjson", 2, "names the output"),
        ("@a.ndjson - --rejects @a.ndjson", 2, "also an input"),
        ("@*.ndjson @a.ndjson", 2, "also an input"),
        ("@a.ndjson - --follow", 2, "cannot be followed"),
        ("a.ndjson @", 2, "holds other files, such as a.ndjson"),
    ] {
        cloud.run(arguments).await.exits(code).says(says).never_says("hunter2");
    }
    let write = || cloud.command(["a.ndjson", "@b.ndjson"]);
    write()
        .env("AWS_SECRET_ACCESS_KEY", "hunter2")
        .run()
        .await
        .exits(1)
        .says("SignatureDoesNotMatch")
        .never_says("hunter2");
    for (name, value, says) in [
        ("AWS_ENDPOINT_URL", "localhost:9000", "write AWS_ENDPOINT_URL as in"),
        ("AWS_REGION", "eu west\r", "write AWS_REGION as in"),
        ("AWS_SESSION_TOKEN", "hunter2\r", "a line break"),
    ] {
        write().env(name, value).run().await.exits(2).says(says).never_says("hunter2");
    }
    let closed = format!("http://127.0.0.1:{}", es_pipe_testkit::launch::free_port().unwrap());
    write().env("AWS_ENDPOINT_URL", closed).run().await.exits(1).says("cannot reach s3://");
    let echo = "<Error><Code>Bad</Code><Message>No.</Message><CanonicalRequest>hunter2</CanonicalRequest></Error>";
    let ran = cloud.run_with("a.ndjson @b.ndjson", move |_| Fault::reply(403, echo)).await;
    ran.exits(1).says("Bad: No.").never_says("hunter2");
    assert_eq!(cloud.bucket.names().await, ["a.ndjson"]);
}
