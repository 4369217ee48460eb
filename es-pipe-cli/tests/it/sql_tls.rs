//! A database's URL gets the TLS that it asks for, as an input and as a checkpoint.

use es_pipe_testkit::{PostgresTls, mysql_url, postgres_url};

use crate::support::{Command, Sandbox};

const UNTRUSTED: &str = "invalid peer certificate";

/// A query of the database, and a reading of it as a checkpoint.
fn both_uses(sandbox: &Sandbox, url: &str) -> [Command; 2] {
    [query(sandbox, url), sandbox.command(["status", url])]
}

fn query(sandbox: &Sandbox, url: &str) -> Command {
    sandbox.command([url, "-", "--query", "select 1 as n"])
}

async fn assert_reads(command: Command) {
    assert_eq!(command.run().await.exits(0).stdout, "{\"n\":1}\n");
}

#[tokio::test]
async fn postgres_checks_the_certificate_wherever_libpq_would() {
    let sandbox = Sandbox::new();
    let server = PostgresTls::start(false).await;
    let stranger = PostgresTls::start(false).await;
    let [right, wrong] = [&server, &stranger].map(|each| each.ca_file().display().to_string());
    let url = |parameters: &str| format!("{}?{parameters}", server.url());

    assert_reads(query(&sandbox, &url("sslmode=require&channel_binding=prefer"))).await;
    assert_reads(query(&sandbox, &url(&format!("sslmode=require&sslrootcert={right}")))).await;
    assert_reads(query(&sandbox, server.url()).args(["--input-ca-cert", &right])).await;
    assert_reads(query(&sandbox, &url("sslrootcert=system")).env("SSL_CERT_FILE", &right)).await;
    for parameters in [
        &format!("sslmode=require&sslrootcert={wrong}"),
        &format!("ssl=true&sslrootcert={wrong}"),
        "ssl=verify-full",
        "sslrootcert=system",
    ] {
        for command in both_uses(&sandbox, &url(parameters)) {
            command.run().await.exits(1).says(UNTRUSTED);
        }
    }
    let required = || query(&sandbox, &url("sslmode=require"));
    required().env("PGSSLROOTCERT", &wrong).run().await.exits(1).says(UNTRUSTED);
    let flag = ["--input-ca-cert", &wrong];
    query(&sandbox, server.url()).args(flag).run().await.exits(1).says(UNTRUSTED);
    query(&sandbox, &postgres_url()).args(flag).run().await.exits(1).says("does not support TLS");
    sandbox.write(sandbox.home().join(".postgresql/root.crt"), sandbox.read(&wrong));
    required().run().await.exits(1).says(UNTRUSTED);

    // A certificate that the system trusts, but for another host, does not pass for the CA's.
    let renamed = |ca: &str| {
        let url =
            url(&format!("host=db.invalid&hostaddr=127.0.0.1&sslmode=verify-ca&sslrootcert={ca}"));
        query(&sandbox, &url).env("SSL_CERT_FILE", &right)
    };
    renamed(&wrong).run().await.exits(1).says("not valid for name");
    assert_reads(renamed(&right)).await;
}

#[tokio::test]
async fn a_client_certificate_reaches_the_database() {
    let sandbox = Sandbox::new();
    let server = PostgresTls::start(true).await;
    let [certificate, key] = server.client_files();
    let command = query(&sandbox, server.url()).args(["--input-client-cert"]).args([certificate]);
    assert_reads(command.args(["--input-client-key"]).args([key])).await;
}

#[tokio::test]
async fn mysql_checks_the_certificate_however_that_is_spelled() {
    let sandbox = Sandbox::new();
    let stranger = PostgresTls::start(false).await;
    let wrong = format!("ssl-ca={}", stranger.ca_file().display());
    // The server has made its own certificate, which nobody trusts.
    for parameter in ["sslMode=VERIFY_IDENTITY", "tls=true", "ssl=true", &wrong] {
        for command in both_uses(&sandbox, &format!("{}?{parameter}", mysql_url())) {
            command.run().await.exits(1).says(UNTRUSTED);
        }
    }
    assert_reads(query(&sandbox, &format!("{}?sslMode=REQUIRED", mysql_url()))).await;
}

#[tokio::test]
async fn what_cannot_be_done_is_refused_by_its_name() {
    let sandbox = Sandbox::new();
    for (url, parameter, says) in [
        (postgres_url(), "channel_binding=require", "channel_binding is not supported"),
        (postgres_url(), "sslcrl=revoked.pem", "sslcrl is not supported"),
        (postgres_url(), "sslpassword=hunter2", "sslpassword is not supported"),
        (postgres_url(), "sslmode=verify-ca", "names none"),
        (mysql_url(), "tls-version=TLSv1.3", "tls-version is not supported"),
        (mysql_url(), "tls=custom", "is no TLS mode"),
    ] {
        for command in both_uses(&sandbox, &format!("{url}?{parameter}")) {
            command.run().await.exits(2).says(says).never_says("hunter2");
        }
    }
    for (name, value) in [("PGCHANNELBINDING", "require"), ("PGSSLMODE", "verify")] {
        query(&sandbox, &postgres_url()).env(name, value).run().await.exits(2).says(name);
    }
}

#[tokio::test]
async fn the_value_of_an_unknown_parameter_is_not_printed() {
    let url = format!("{}?pasword=hunter22", postgres_url());
    let ran = query(&Sandbox::new(), &url).run().await;
    ran.exits(0).says("pasword").never_says("hunter22");
}
