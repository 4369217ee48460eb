use std::io::Write;
use std::time::Duration;

use es_pipe_testkit::{Fault, Proxy, Reply, Server};
use reqwest::{Certificate, Client, ClientBuilder, Identity};
use serde_json::{Value, json};

fn client() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([])
}

fn origin() -> Proxy {
    Proxy::answering(|_| Reply::new(200, "0123456789"))
}

fn faulty(origin: &Proxy, fault: Fault) -> Proxy {
    let mut fault = Some(fault);
    Proxy::start(origin.url(), move |_| fault.take().unwrap())
}

async fn get(client: ClientBuilder, url: &str) -> reqwest::Result<String> {
    client.build()?.get(url).send().await?.text().await
}

#[tokio::test]
async fn broken_connections_differ_in_whether_the_server_was_reached() {
    for (fault, reached) in [(Fault::DropBefore, 0), (Fault::DropAfter, 1), (Fault::CutMidway, 1)] {
        let origin = origin();
        let proxy = faulty(&origin, fault);
        assert!(get(client(), proxy.url()).await.is_err());
        assert_eq!(origin.requests().len(), reached);
    }
}

#[tokio::test]
async fn a_reply_that_stalls_midway_brings_half_of_its_body() {
    let origin = origin();
    let proxy = faulty(&origin, Fault::StallMidway);
    let mut reply = client().build().unwrap().get(proxy.url()).send().await.unwrap();

    assert_eq!(reply.chunk().await.unwrap().unwrap(), "01234");
    assert!(tokio::time::timeout(Duration::from_millis(100), reply.chunk()).await.is_err());
}

#[tokio::test]
async fn stalled_requests_count_toward_peak_concurrency() {
    let origin = origin();
    let proxy = Proxy::start(origin.url(), |request| match request.number {
        0 | 1 => Fault::Stall,
        _ => Fault::rewrite(|reply| reply.body = reply.body.slice(..2)),
    });
    for _ in 0..2 {
        tokio::spawn(client().build().unwrap().get(proxy.url()).send());
    }
    proxy.wait_for(|request| request.number == 1).await;

    assert_eq!(get(client(), proxy.url()).await.unwrap(), "01");
    assert_eq!((proxy.peak_concurrency(), origin.requests().len()), (3, 1));
}

#[tokio::test]
async fn failed_items_keep_their_places_and_are_not_stored() {
    let server = Server::shared();
    let index = server.index("kit-items");
    index.create(json!({})).await;
    let proxy = Proxy::start(server.url(), |_| Fault::fail_items([1], 429));
    let mut body = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for id in ["a", "b", "c"] {
        writeln!(body, "{}\n{{}}", json!({"index": {"_id": id}})).unwrap();
    }

    let request = (client().build().unwrap().post(proxy.url_of(&index) + "/_bulk"))
        .header("content-type", "application/x-ndjson")
        .header("content-encoding", "gzip")
        .body(body.finish().unwrap());
    let reply: Value = request.send().await.unwrap().json().await.unwrap();

    let statuses: Vec<_> = (0..3).map(|n| &reply["items"][n]["index"]["status"]).collect();
    assert_eq!(statuses, [201, 429, 201]);
    let stored: Vec<_> = index.documents().await.into_iter().map(|document| document.id).collect();
    assert_eq!(stored, ["a", "c"]);
    assert_eq!(proxy.bulk_requests()[0].bulk_items()[1].id(), Some("b"));
}

#[tokio::test]
async fn tls_needs_the_private_ca_and_the_client_certificate() {
    let origin = origin();
    let proxy = Proxy::builder(origin.url()).client_certificate().start(|_| Fault::Pass);
    let read = |path| std::fs::read(path).unwrap();
    let trusting =
        || client().tls_certs_only(Certificate::from_pem_bundle(&read(proxy.ca_file())).unwrap());
    let pem = [read(proxy.client_cert_file()), read(proxy.client_key_file())].concat();
    let identity = Identity::from_pem(&pem).unwrap();

    assert!(get(client().identity(identity.clone()), proxy.url()).await.is_err());
    assert!(get(trusting(), proxy.url()).await.is_err());
    assert_eq!(get(trusting().identity(identity), proxy.url()).await.unwrap(), "0123456789");
}

#[tokio::test]
async fn a_prefix_is_required_and_not_forwarded() {
    let origin = origin();
    let proxy = Proxy::builder(origin.url()).prefix("/search").start(|_| Fault::Pass);

    get(client(), &format!("http://{}/logs", proxy.address())).await.unwrap();
    get(client(), &format!("{}/logs?q=a%20b", proxy.url())).await.unwrap();

    let targets: Vec<_> = origin.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/logs?q=a%20b"]);
}

#[tokio::test]
async fn files_are_served_through_a_forward_proxy() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a b.csv"), "x,y").unwrap();
    let files = Proxy::files(folder.path());
    let proxy = Proxy::passing(files.url());
    let url = format!("{}/a%20b.csv", files.url());

    let through_proxy = client().proxy(reqwest::Proxy::http(proxy.url()).unwrap());
    assert_eq!(get(through_proxy, &url).await.unwrap(), "x,y");
    assert_eq!(proxy.requests()[0].target, url);
}
