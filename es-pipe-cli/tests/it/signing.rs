//! `--aws-sigv4`, against a proxy that works each signature out for itself.

use std::sync::{Arc, Mutex};

use es_pipe_testkit::{Fault, Proxy, Reply, Request, Server};
use serde_json::json;

use crate::support::{Command, Sandbox, numbered};

const KEY: (&str, &str) = ("AKIDTEST", "secret/of+the=test");
const REGION: &str = "eu-north-1";
const TOKEN: &str = "token/of+the=session";

fn logged_in(command: Command) -> Command {
    command.envs([
        ("AWS_ACCESS_KEY_ID", KEY.0),
        ("AWS_SECRET_ACCESS_KEY", KEY.1),
        ("AWS_SESSION_TOKEN", TOKEN),
        ("AWS_REGION", REGION),
    ])
}

/// Amazon's refusal repeats the request, token and all.
fn refusal(request: &Request) -> Fault {
    let token = request.header("x-amz-security-token").unwrap_or_default();
    Fault::json(403, json!({ "message": format!("The signature does not match: {token}") }))
}

fn amazon(server: &Server, service: &'static str) -> Proxy {
    Proxy::start(server.url(), move |request| {
        let has_token = request.header("x-amz-security-token") == Some(TOKEN);
        match has_token && request.is_signed_with(KEY, REGION, service) {
            true => Fault::Pass,
            false => refusal(request),
        }
    })
}

fn are_all_signed(proxy: &Proxy, service: &str) -> bool {
    proxy.requests().iter().all(|request| request.is_signed_with(KEY, REGION, service))
}

#[tokio::test]
async fn every_request_of_either_side_is_signed_as_it_is_sent() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (first, second, copy) =
        (server.index("é+%20"), server.index("signed"), server.index("copy"));
    let (domain, plain) = (amazon(&server, "es"), Proxy::passing(server.url()));
    sandbox.write("a.ndjson", numbered(20));
    let run = async |arguments: &[&str]| logged_in(sandbox.command(arguments)).run().await.exits(0);
    let encoded = first.name().replace('%', "%25");
    for name in [&encoded, second.name()] {
        run(&["a.ndjson", &format!("{}/{name}", domain.url()), "--aws-sigv4", "es", "--verify"])
            .await;
    }
    assert!(domain.bulk_requests().iter().all(|it| it.header("content-encoding") == Some("gzip")));

    let both = format!("{}/{encoded},{}*", domain.url(), second.name());
    assert_eq!(run(&[&both, "-", "--aws-sigv4", "es"]).await.documents().len(), 40);
    run(&[&both, &plain.url_of(&copy), "--input-aws-sigv4", "es", "--verify"])
        .await
        .says("40 of 40");
    run(&[&plain.url_of(&copy), &domain.url_of(&second), "--aws-sigv4", "es"]).await;
    assert_eq!(second.count().await, 40);
    assert!(are_all_signed(&domain, "es"));
    assert!(plain.requests().iter().all(|request| request.header("authorization").is_none()));
    server.ok("DELETE", &encoded.replace('+', "%2B"), None).await;
}

#[tokio::test]
async fn a_refused_signature_or_a_lacking_region_is_named_without_a_secret() {
    let (sandbox, domain) = (Sandbox::new(), amazon(&Server::shared(), "es"));
    sandbox.write("a.ndjson", numbered(1));
    let load = || {
        logged_in(sandbox.command([
            "a.ndjson",
            &format!("{}/refused", domain.url()),
            "--aws-sigv4",
        ]))
    };
    let ran = load().args(["es"]).env("AWS_SECRET_ACCESS_KEY", "hunter2").run().await;
    ran.exits(1).says("does not match").never_says(TOKEN).never_says("hunter2");
    load().args(["es"]).env("AWS_REGION", "").run().await.exits(2).says("set AWS_REGION");
    load().args(["s3"]).run().await.exits(2).says("aoss for a serverless collection");
    load().args(["es", "--apikey", "a"]).run().await.exits(2);
}

#[tokio::test]
async fn credentials_that_expire_are_renewed_during_a_run() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    // Each key has a minute left, so it is always due for renewal.
    let script = r#"echo >> calls; printf '{"Version":1,"AccessKeyId":"key-%s","SecretAccessKey":"s","Expiration":"%s"}' $(wc -l < calls) $(date -u -d +1min +%FT%TZ)"#;
    sandbox.write("keys.sh", script);
    let config = format!("[default]\nregion = {REGION}\ncredential_process = sh keys.sh\n");
    sandbox.write(sandbox.home().join(".aws/config"), config);
    let used = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&used);
    let domain = Proxy::start(server.url(), move |request| {
        let key =
            (1..100).find(|nth| request.is_signed_with((&format!("key-{nth}"), "s"), REGION, "es"));
        log.lock().unwrap().extend(key);
        key.map_or_else(|| refusal(request), |_| Fault::Pass)
    });
    let index = server.index("renewed");
    sandbox.write("a.ndjson", numbered(30));
    let flags = ["--aws-sigv4", "es", "--batch-size", "10", "--max-requests", "1"];
    sandbox.command(["a.ndjson", &domain.url_of(&index)]).args(flags).run().await.exits(0);
    assert_eq!(index.count().await, 30);
    let used = used.lock().unwrap();
    assert!(used.first() < used.last(), "{used:?}");
}

#[tokio::test]
async fn a_collection_is_read_and_written_with_only_the_calls_that_it_offers() {
    // OpenSearch 2 has no `_shard_doc` either.
    let server = Server::others().into_iter().next().unwrap_or_else(Server::shared);
    let (sandbox, collection) = (Sandbox::new(), amazon(&server, "aoss"));
    let (index, restored) = (server.index("aoss"), server.index("aoss"));
    index.create(json!({ "settings": { "number_of_shards": 3, "number_of_replicas": 0 } })).await;
    sandbox.write("a.ndjson", numbered(100));
    let run = async |arguments: &[&str]| {
        logged_in(sandbox.command(arguments)).args(["--aws-sigv4", "aoss"]).run().await
    };
    let (url, resumable) = (collection.url_of(&index), ["--checkpoint", "jobs.json", "--job"]);
    run(&[&["a.ndjson", &url][..], &resumable, &["load"]].concat()).await.exits(0);
    index.refresh().await;
    run(&[&[&url, "nightly/", "--page-size", "7", "--verify"][..], &resumable, &["backup"]]
        .concat())
    .await
    .exits(0)
    .says("100 of 100");
    run(&["nightly/", &collection.url_of(&restored), "--with-definitions"]).await.exits(0);
    assert_eq!(restored.count().await, 100);
    run(&["a.ndjson", &url, "--verify-only"])
        .await
        .exits(1)
        .says("a serverless collection does not offer");

    let offered = "_alias _bulk _component_template _field_caps _index_template _ingest _mapping _mget _resolve _search _settings";
    for request in collection.requests() {
        let mut apis = request.path.split('/').filter(|step| step.starts_with('_'));
        let is_offered = apis.all(|api| offered.split(' ').any(|known| known == api));
        assert!(
            is_offered && request.path != "/" && !request.target.contains("scroll"),
            "{}",
            request.target
        );
    }
    assert!(are_all_signed(&collection, "aoss"));
}

#[tokio::test]
async fn a_login_that_fails_does_not_fall_through_to_the_instances_role() {
    let server = Server::shared();
    let sandbox = Sandbox::new();
    let domain = amazon(&server, "es");
    let index = server.index("role");
    let instance = Proxy::answering(|request| match request.path.ends_with("/the-role") {
        true => Reply::json(
            200,
            json!({
                "Code": "Success",
                "AccessKeyId": KEY.0,
                "SecretAccessKey": KEY.1,
                "Token": TOKEN,
                "Expiration": "2999-01-01T00:00:00Z",
            }),
        ),
        false => Reply::new(200, "the-role"),
    });
    let refusing = Proxy::answering(|_| Reply::new(403, "no"));
    sandbox.write("a.ndjson", numbered(1));
    sandbox.write("token", "hunter2");
    let profiles = "[profile tool]\ncredential_process = false\n\
                    [profile half]\naws_access_key_id = A\n[profile plain]\noutput = json\n";
    sandbox.write(sandbox.home().join(".aws/config"), profiles);
    let load = || {
        sandbox.command(["a.ndjson", &domain.url_of(&index), "--aws-sigv4", "es"]).envs([
            ("AWS_REGION", REGION),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", instance.url()),
            ("AWS_EC2_METADATA_DISABLED", "false"),
            ("AWS_ENDPOINT_URL_STS", refusing.url()),
        ])
    };
    let role = ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/loader");
    for variables in [
        &[("AWS_PROFILE", "tool")][..],
        &[("AWS_PROFILE", "half")],
        &[("AWS_PROFILE", "mistyped")],
        &[("AWS_ACCESS_KEY_ID", "A")],
        &[("AWS_SHARED_CREDENTIALS_FILE", "not-mounted")],
        &[("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), role],
        &[("AWS_WEB_IDENTITY_TOKEN_FILE", "token")],
        &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", refusing.url())],
    ] {
        let ran = load().envs(variables.iter().copied()).run().await;
        ran.exits(1).says("the AWS login failed").never_says("hunter2");
        assert!(instance.requests().is_empty(), "{variables:?}");
    }
    load().run().await.exits(0);
    load().env("AWS_PROFILE", "plain").run().await.exits(0);
    assert_eq!(index.count().await, 2);
}
