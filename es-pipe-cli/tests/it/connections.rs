//! Targets, credentials, TLS and proxies.

use es_pipe_client::{ConnectionOptions, Http};
use es_pipe_core::ErrorKind;
use es_pipe_testkit::{Fault, Proxy, Server};

use crate::support::{Command, Sandbox};

fn one_document(sandbox: &Sandbox, output: &str) -> Command {
    sandbox.command(["-", output, "--report", "report.json"]).stdin("{}")
}

#[tokio::test]
async fn every_form_of_target_reaches_its_cluster_with_its_login() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("targets"));
    let proxy = Proxy::builder(index.server().url()).prefix("/search").start(|_| Fault::Pass);
    let (url, name) = (proxy.url(), index.name());
    sandbox.write(
        "../home/.espipe/hosts.yml",
        format!("prod:\n  url: {url}\n  auth: ApiKey\n  apikey: from-hosts\n"),
    );
    sandbox.write(".env", format!("ELASTIC_ES_URL={url}\nELASTIC_ES_API_KEY=from-dotenv\n"));
    let context = |name: &str, key: &str| {
        format!(
            "  {name}:\n    elasticsearch:\n      url: {url}\n      auth:\n        api_key: {key}\n"
        )
    };
    let contexts = format!(
        "current_context: dev\ncontexts:\n{}{}",
        context("dev", "from-dev"),
        context("eu.prod", "$(env:KEY)")
    );
    sandbox.write("../home/.elasticrc.yml", contexts);

    let with_login = url.replace("://", "://ada:p%40ss@");
    let cases: [(String, &[&str], &str); 8] = [
        (format!("{url}/{name}"), &["-a", "from-flag"], "ApiKey from-flag"),
        (format!("{url}/{name}"), &["-u", "ada", "-p", "p@ss"], "Basic YWRhOnBAc3M="),
        (format!("{with_login}/{name}"), &[], "Basic YWRhOnBAc3M="),
        (format!("prod:{name}"), &[], "ApiKey from-hosts"),
        (format!("env:/{name}"), &[], "ApiKey from-dotenv"),
        (format!("env:/{name}"), &["-a", "from-flag"], "ApiKey from-flag"),
        (format!(".es:/{name}"), &[], "ApiKey from-dev"),
        (format!(".eu.prod.elasticsearch:/{name}"), &[], "ApiKey from-variable"),
    ];
    for (count, (target, flags, login)) in (1..).zip(cases) {
        one_document(&sandbox, &target)
            .args(flags)
            .env("KEY", "from-variable")
            .run()
            .await
            .exits(0);
        assert_eq!(
            proxy.requests().last().unwrap().header("authorization"),
            Some(login),
            "{target}"
        );
        assert_eq!(index.count().await, count);
        let read = sandbox
            .command([&target, "-"])
            .args(flags)
            .env("KEY", "from-variable")
            .run()
            .await
            .exits(0);
        assert_eq!(read.documents().len() as u64, count, "{target}");
    }
}

#[tokio::test]
async fn tls_needs_trust_and_a_client_certificate_where_one_is_asked_for() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("tls"));
    let proxy = Proxy::builder(index.server().url()).tls().start(|_| Fault::Pass);
    let command = |proxy: &Proxy| one_document(&sandbox, &proxy.url_of(&index));
    command(&proxy).run().await.exits(1).says("certificate").never_says("gave up");
    command(&proxy).args(["--ca-cert".into(), proxy.ca_file()]).run().await.exits(0);
    command(&proxy).args(["-k"]).run().await.exits(0);

    let strict = Proxy::builder(index.server().url()).client_certificate().start(|_| Fault::Pass);
    command(&strict).args(["-k"]).run().await.exits(1);
    let identity = [
        "--client-cert".into(),
        strict.client_cert_file(),
        "--client-key".into(),
        strict.client_key_file(),
    ];
    command(&strict).args(["-k"]).args(identity).run().await.exits(0);
    assert_eq!(index.count().await, 3);
}

#[tokio::test]
async fn the_proxy_variables_are_followed() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("proxied"));
    let proxy = Proxy::passing(index.server().url());
    one_document(&sandbox, &index.url())
        .env("HTTP_PROXY", proxy.url())
        .env("NO_PROXY", "127.0.0.1")
        .run()
        .await
        .exits(0);
    assert_eq!(proxy.requests().len(), 0);
    one_document(&sandbox, &index.url()).env("HTTP_PROXY", proxy.url()).run().await.exits(0);
    assert!(proxy.bulk_requests()[0].target.starts_with(&index.url()));
}

#[tokio::test]
async fn a_server_that_cannot_be_used_is_named_without_its_secret() {
    let sandbox = Sandbox::new();
    let echoing = Proxy::start(Server::shared().url(), |_| Fault::reply(401, "hunter22 is wrong"));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (address, cause) in [(echoing.address(), "check the credentials"), (closed, "refused")] {
        let command = one_document(&sandbox, &format!("http://ada:hunter22@{address}/logs"));
        command
            .args(["--log-level", "trace"])
            .run()
            .await
            .exits(1)
            .says(&address.to_string())
            .says(cause)
            .never_says("hunter22");
        assert!(!sandbox.read("report.json").contains("hunter22"));
    }
}

#[tokio::test]
async fn a_flag_for_a_path_refuses_a_url_without_showing_it() {
    let sandbox = Sandbox::new();
    for command in [&[][..], &["load"], &["migrate"]] {
        let help = sandbox.run([command, &["--help"]].concat()).await.exits(0).stdout;
        let words = Vec::from_iter(help.split_whitespace());
        let flags = words.windows(2).filter(|pair| matches!(pair[1], "<FILE>" | "<FOLDER>"));
        let is_an_input = |flag: &&str| ["--seed", "--held"].contains(flag);
        let flags = Vec::from_iter(flags.map(|pair| pair[0]).filter(|flag| !is_an_input(flag)));
        assert!(flags.contains(&"--report"), "{flags:?}");
        for flag in flags {
            let start =
                if command.is_empty() { &["-", "http://127.0.0.1:1/logs"] } else { command };
            let required: &[&str] = match flag {
                "--ledger" => &["--mirror"],
                "--client-key" => &["--client-cert", "cert.pem"],
                "--input-client-key" => &["--input-client-cert", "cert.pem"],
                _ => &[],
            };
            let given = [flag, "http://ada:hunter22@127.0.0.1:1/a"];
            let ran = sandbox.run([start, required, &given].concat()).await;
            ran.exits(2).says("a path on this machine").never_says("hunter22");
        }
    }
    assert!(sandbox.files().is_empty());
}

#[tokio::test]
async fn a_url_in_the_wrong_place_is_quoted_without_its_secrets() {
    let sandbox = Sandbox::new();
    let out = "http://127.0.0.1:1/logs";
    for url in [
        "http://ada:hunter22@127.0.0.1:1/a",
        "http://ada:my \"hunter22@127.0.0.1:1/a",
        "http://127.0.0.1:1/a?token=hunter22",
    ] {
        let [program, switch, line] = ["@", "--verify=", "keep-last="].map(|it| [it, url].concat());
        sandbox.write("load.conf", line);
        for args in [
            &["migrate", url][..],
            &["status", "job.json", url],
            &["load", "-keep-last", url],
            &["load", "-config", "load.conf"],
            &["-", out, "--slices", url],
            &["-", out, "--format", url],
            &["-", out, "--jq", &program],
            &["-", out, &switch],
        ] {
            let ran = sandbox.run(args.to_vec()).await;
            ran.exits(2).says("127.0.0.1:1/a").never_says("hunter22");
        }
    }
}

#[tokio::test]
async fn a_mirror_says_that_its_rejects_cannot_go_to_a_bucket() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let [source, target] = ["source", "target"].map(|name| server.index(name));
    source.load_with_ids([("a", "{}")]).await;
    let mirror = sandbox.command([source.url(), target.url()]);
    let ran = mirror.args(["--mirror", "--rejects", "s3://bucket/rejects.ndjson"]).run().await;
    ran.exits(2).says("keeps its rejects in a local file");
}

#[tokio::test]
async fn a_socks_proxy_in_the_variables_is_used() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("socks"));
    let behind = Proxy::passing(index.server().url());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (socks, upstream) = (listener.local_addr().unwrap(), behind.address());
    // SOCKS 5 with no login, which joins every client to `behind`, whatever IPv4 address it asks for.
    let serve = async move |mut client: tokio::net::TcpStream| {
        for (length, answer) in [(3, &[5, 0][..]), (10, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])] {
            client.read_exact(&mut vec![0; length]).await?;
            client.write_all(answer).await?;
        }
        let mut server = tokio::net::TcpStream::connect(upstream).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(async move { serve(client).await });
        }
    });
    one_document(&sandbox, &index.url())
        .env("ALL_PROXY", format!("socks5://{socks}"))
        .run()
        .await
        .exits(0);
    assert_eq!((behind.bulk_requests().len(), index.count().await), (1, 1));
}

#[tokio::test]
async fn no_probe_takes_a_path_that_amazon_does_not_offer_for_a_bad_login() {
    let (sandbox, server) = (crate::load::files(), Server::shared());
    let [index, copy] = ["amazon", "amazon-copy"].map(|hint| server.index(hint));
    let amazon = Proxy::start(server.url(), |request| {
        let lacking =
            ["_enrich", "_nodes", "_data_stream", "_pit", "point_in_time", "_resolve", "_cluster"];
        if request.path != "/" && !lacking.iter().any(|api| request.path.contains(api)) {
            return Fault::Pass;
        }
        let refusal = format!("Your request: '{}' is not allowed.", request.path);
        Fault::json(401, serde_json::json!({ "Message": refusal }))
    });
    let load =
        crate::load::load(&sandbox, amazon.url(), index.name(), "-delete -data new.json -enrich");
    load.run().await.exits(0).says("no enrich APIs");
    let [from, to] = [&index, &copy].map(|index| amazon.url_of(index));
    sandbox.run([&from, &to, "--with-definitions", "--verify"]).await.exits(0);
    assert_eq!(copy.count().await, 5);
}

#[tokio::test]
async fn gzipped_replies_come_only_on_request_and_are_limited_by_their_unzipped_size() {
    for gzip in [false, true] {
        let options = ConnectionOptions::default().with_gzip_replies(gzip);
        let http = Http::new(Server::shared().url(), &options).unwrap();
        let root = || http.get([""; 0]);
        let reply = root().send().await.unwrap();
        assert_eq!(reply.header("content-encoding"), gzip.then_some("gzip"));
        assert!(reply.json::<serde_json::Value>().unwrap()["version"].is_object());
        let error = root().max_reply_bytes(reply.body().len() - 1).send().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
    }
}
