//! Elastic CLI contexts, and the places that their secrets come from.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use es_pipe_testkit::{Proxy, Server};
use serde_json::{Value, json};

use crate::support::{Command, Sandbox};

const FILE: &str = "../home/.elasticrc.json";

fn write_with_mode(sandbox: &Sandbox, name: &str, content: &str, mode: u32) {
    fs::set_permissions(sandbox.write(name, content), Permissions::from_mode(mode)).unwrap();
}

/// Loads a document through a context with this `auth`. Programs are looked for in `bin` first.
fn load(sandbox: &Sandbox, url: &str, index: &str, auth: &Value) -> Command {
    let contexts = json!({ "dev": { "elasticsearch": { "url": "$(env:URL)", "auth": auth } } });
    let config = json!({ "current_context": "dev", "contexts": contexts });
    write_with_mode(sandbox, FILE, &format!("\u{feff}{config}"), 0o600);
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    sandbox.command(["-", &format!(".es:/{index}")]).env("URL", url).env("PATH", path).stdin("{}")
}

#[tokio::test]
async fn every_resolver_gives_its_secret() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("resolvers"));
    let proxy = Proxy::passing(index.server().url());
    sandbox.write("key", "\u{feff}from-file\r\n");
    let program = |name: &str, script: &str| {
        write_with_mode(&sandbox, &format!("bin/{name}"), &format!("#!/bin/sh\n{script}\n"), 0o700);
    };
    program("vault", r#"echo " $#-$1-${ELASTIC_ES_API_KEY:-unseen} ""#);
    program("pass", r#"[ "$1" = show ] && printf 'pass-%s\nnotes\n' "$2""#);
    program("secret-tool", r#"[ "$5" = "$4" ] && printf 'ring-%s-%s' "$4" "$6""#);

    let key = |key: &str| json!({ "api_key": key });
    let mut cases = vec![
        (key("a-$(env:KEY)-$(file:key)"), "ApiKey a-$(kept)-from-file"),
        (key("$(cmd:vault '$HOME; *' b)"), "ApiKey 2-$HOME; *-unseen"),
        (key("$(pass:es/dev)"), "ApiKey pass-es/dev"),
        (json!({ "username": "ada", "password": "$(cmd:echo p@ss)" }), "Basic YWRhOnBAc3M="),
    ];
    if cfg!(target_os = "linux") {
        cases.push((key("$(secret_service:username/a/b)"), "ApiKey ring-username-a/b"));
        cases.push((key("$(secret_service:account/a)"), "ApiKey ring-account-a"));
    }
    for (auth, login) in cases {
        let command = load(&sandbox, proxy.url(), index.name(), &auth);
        command.env("KEY", "$(kept)").env("ELASTIC_ES_API_KEY", "other").run().await.exits(0);
        assert_eq!(proxy.requests().last().unwrap().header("authorization"), Some(login));
    }
}

#[tokio::test]
async fn a_context_that_cannot_be_used_is_refused_without_its_secret() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::passing(Server::shared().url());
    sandbox.write("large", "hunter22".repeat(200_000));
    let key = |key: &str| json!({ "api_key": key });
    for (auth, cause) in [
        (key("$(hunter22"), "expression is broken"),
        (key("$(hunter22:a)"), "no known resolver"),
        (key("$(env:hunter22)"), "is not set"),
        (key("$(file:.)"), "not a regular file"),
        (key("$(file:large)"), "more than 1 MiB"),
        (key("$(cmd:cat large)"), "more than 1 MiB"),
        (key("$(cmd:cat hunter22)"), "ended with"),
        (key("$(cmd:hunter22)"), "cannot be started"),
        (key("$(cmd:echo hunter22 | cat)"), "needs a shell"),
        (key("$(cmd:echo 'hunter22)"), "not closed"),
        (key("$(credential_manager:a/hunter22)"), "this system's keyring"),
        (json!({ "password": "hunter22" }), "both `username` and `password`"),
        (json!("hunter22"), "not a valid Elastic CLI configuration at line 1"),
    ] {
        let ran = load(&sandbox, proxy.url(), "logs", &auth).run().await;
        ran.exits(2).says(cause).never_says("hunter22");
    }
    assert_eq!(proxy.requests().len(), 0);
}

#[tokio::test]
async fn a_secret_in_a_file_that_others_can_read_gets_a_warning() {
    let sandbox = Sandbox::new();
    for (key, mode, warns) in
        [("plain", 0o644, true), ("plain", 0o600, false), ("$(env:A)", 0o644, false)]
    {
        let kibana = format!("kibana: {{ url: x, auth: {{ api_key: '{key}' }} }}");
        let config = format!("current_context: dev\ncontexts:\n  dev:\n    {kibana}\n");
        write_with_mode(&sandbox, "config.yml", &config, mode);
        let command = sandbox.command(["-", ".prod.es:/logs"]);
        let ran = command.env("ELASTIC_CLI_CONFIG_FILE", "config.yml").run().await;
        let ran = ran.exits(2).says("(it has dev)");
        if warns {
            ran.says("mode to 600")
        } else {
            ran.never_says("mode to 600")
        };
    }
}
