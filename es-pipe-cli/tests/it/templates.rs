//! Index templates and ingest pipelines around a load.

use es_pipe_testkit::{Fault, Proxy, Server, unique_name};
use serde_json::{Value, json};

use crate::support::Sandbox;

async fn stored(server: &Server, name: &str) -> Value {
    server.request("GET", &format!("_index_template/{name}"), None).await.1["index_templates"][0]["index_template"].clone()
}

#[tokio::test]
async fn the_bundled_template_is_created_and_then_gains_each_index_on_every_server() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.md",
        "---\ntitle: A\ntags: [x]\nstale_after: 2030-01-01\nsources:\n  - id: s\n---\nText",
    );
    for server in Server::all() {
        let (first, second, name) = (server.index("okf"), server.index("okf"), unique_name("okf"));
        let load = |url: String| {
            sandbox.command(["a.md", &url, "--template", "_okf", "--template-name", &name])
        };
        load(first.url()).run().await.exits(0);
        let mapping = server.ok("GET", &format!("{}/_mapping", first.name()), None).await;
        let content = &mapping[first.name()]["mappings"]["properties"]["content"]["properties"];
        assert_eq!(
            ["title", "tags", "stale_after", "sources"].map(|field| &content[field]["type"]),
            ["text", "keyword", "date", "nested"]
        );

        let mut edited = json!({ "index_patterns": [first.name(), format!("{}*", second.name())], "priority": 7, "_meta": { "mine": true } });
        server.ok("PUT", &format!("_index_template/{name}"), Some(edited.clone())).await;
        load(second.url())
            .args(["--template-overwrite=false"])
            .run()
            .await
            .exits(1)
            .says("does not list");
        load(first.url()).args(["--template-overwrite=false"]).run().await.exits(0);
        load(second.url()).run().await.exits(0);
        edited["index_patterns"].as_array_mut().unwrap().push(second.name().into());
        let now = stored(&server, &name).await;
        assert_eq!(
            ["index_patterns", "priority", "_meta"].map(|key| &now[key]),
            ["index_patterns", "priority", "_meta"].map(|key| &edited[key])
        );
        server.ok("DELETE", &format!("_index_template/{name}"), None).await;
    }
}

#[tokio::test]
async fn an_append_that_another_process_wrote_over_is_made_again() {
    let (sandbox, server, name) = (Sandbox::new(), Server::shared(), unique_name("race"));
    let index = server.index("race");
    server
        .ok("PUT", &format!("_index_template/{name}"), Some(json!({ "index_patterns": [name] })))
        .await;
    let mut is_first = true;
    let proxy = Proxy::start(server.url(), move |request| {
        match request.method == "PUT" && std::mem::take(&mut is_first) {
            true => Fault::json(200, json!({ "acknowledged": true })),
            false => Fault::Pass,
        }
    });
    sandbox
        .command(["-", &proxy.url_of(&index), "--template", "_okf", "--template-name", &name])
        .stdin("{}")
        .run()
        .await
        .exits(0);
    assert_eq!(stored(&server, &name).await["index_patterns"], json!([name, index.name()]));
    server.ok("DELETE", &format!("_index_template/{name}"), None).await;
}

#[tokio::test]
async fn a_template_and_its_pipeline_are_installed_once_the_input_has_opened() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (index, other) = (server.index("setup"), server.index("other"));
    let name = index.name();
    let (template, pipeline) = (format!("{name}.JSONC"), format!("{name}.yml"));
    sandbox.write(&template, format!("\u{feff}// ours\r\n{{index_patterns: ['{name}'], template: {{settings: {{'index.default_pipeline': '{name}'}}}},}}"));
    sandbox.write(&pipeline, "processors:\n  - set: {field: seen, value: true}\n");
    sandbox.write("twice.csv", "a,a\n1,2\n");
    sandbox.write("a.csv", "a\n1\n");
    let load = |input: &str, url: String| sandbox.command([input, &url, "--template", &template]);

    load("twice.csv", index.url()).args(["--pipeline", &pipeline]).run().await.exits(1);
    load("a.csv", index.url()).run().await.exits(1).says("does not exist");
    load("a.csv", index.url())
        .args(["--pipeline", &pipeline, "--pipeline-name", "another"])
        .run()
        .await
        .exits(2);
    assert_eq!(stored(&server, name).await, Value::Null);

    load("a.csv", index.url()).args(["--pipeline", &pipeline]).run().await.exits(0);
    sandbox.run(["a.csv", &index.url(), "--pipeline-name", "_none"]).await.exits(0);
    assert_eq!(
        index.documents().await.iter().filter(|document| document.json()["seen"] == true).count(),
        1
    );
    load("a.csv", other.url()).run().await.exits(0).says("do not match");
    load("a.csv", index.url())
        .args(["--template-overwrite", "false"])
        .run()
        .await
        .exits(1)
        .says("exists");
    server.ok("DELETE", &format!("_index_template/{name}"), None).await;
}
