//! Indices with the same documents that answer differently, and the user's own searches.

use es_pipe::lifecycle::Searches;
use es_pipe::{Job, Mirror};
use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex, User};
use serde_json::{Value, json};

use super::{CHECKPOINT, Gate, LiveWriter, Sides, put, setting, write};
use crate::support::{Command, Sandbox};

fn mappings(fields: Value) -> Value {
    json!({ "mappings": { "properties": fields } })
}

/// A source with these fields and documents, and no target.
async fn sides_with(fields: Value, documents: impl IntoIterator<Item = Value>) -> Sides {
    let server = Server::shared();
    let sides =
        Sides { sandbox: Sandbox::new(), from: server.index("old"), to: server.index("new") };
    sides.from.create(mappings(fields)).await;
    sides.from.load_with_ids(documents.into_iter().enumerate()).await;
    sides
}

fn verified_copy(sides: &Sides) -> Command {
    sides.sandbox.command([&sides.from.url(), &sides.to.url(), "--verify"])
}

async fn put_mapping(index: &TestIndex, body: Value) {
    index.server().ok("PUT", &format!("{}/_mapping", index.name()), Some(body)).await;
}

#[tokio::test]
async fn another_date_format_or_a_guessed_type_stops_a_cut_over_before_the_block() {
    let fields = json!({
        "day": { "type": "date", "format": "yyyy-MM-dd" },
        "price": { "type": "double" },
        "code": { "type": "keyword" },
        "stock": { "type": "integer" },
        "name": { "type": "text" },
    });
    let document =
        json!({ "day": "2025-03-05", "price": 1.75, "code": "A 1", "stock": 3, "name": "Bolts" });
    let sides = sides_with(fields, [document]).await;
    let own = json!({
        "day": { "type": "date", "format": "YYYY-MM-dd" },
        "price": { "type": "long" },
        "name": { "type": "text", "analyzer": "english" },
    });
    sides.to.create(mappings(own)).await;
    let cut_over = || sides.mirror().args(["--take-over", "--cut-over"]);
    let ran = cut_over().run().await.exits(1).never_says("Blocking writes");
    ran.says(r#"day of document "0" is indexed as ["2025-03-05T00:00:00Z"] in the input, and ["2024-12-"#)
        .says(r#"price of document "0" is indexed as [1.75] in the input, and [1] in the output"#)
        .says(r#"code has the type "keyword" in the input, and "text" in the output"#)
        .says("pass --accept-difference code,day,price");
    assert_eq!(setting(&sides.from, "index.blocks.write").await, Value::Null);

    let accepted = format!("c*,day,{}/price", sides.to.name());
    let ran = cut_over().args(["--accept-difference", &accepted]).run().await;
    ran.exits(0).says("name has the analyzer").says("answer the same for 1 field");
}

#[tokio::test]
async fn one_document_in_thousands_that_is_indexed_differently_is_found() {
    let code = |limit: u32| json!({ "code": { "type": "keyword", "ignore_above": limit } });
    let documents = (0..3000).map(|n| json!({ "code": if n == 1234 { "too long" } else { "a" } }));
    let sides = sides_with(code(3), documents).await;
    put_mapping(&sides.from, json!({ "properties": code(100) })).await;
    verified_copy(&sides)
        .run()
        .await
        .exits(1)
        .says("3000 of 3000")
        .says("--accept-difference code");
    verified_copy(&sides).args(["--accept-difference", "code"]).run().await.exits(0);
}

#[tokio::test]
async fn a_definition_that_was_changed_on_a_mirrors_target_is_named() {
    let sides = sides_with(json!({ "n": { "type": "long" } }), [json!({ "n": 1 })]).await;
    let templates =
        |path| json!([{ "tags": { "path_match": path, "mapping": { "type": "keyword" } } }]);
    put_mapping(&sides.from, json!({ "dynamic_templates": templates("tags.*") })).await;
    sides.mirror().args(["--verify"]).run().await.exits(0);
    // The mirror would put it right, so the server seems to have stored something else.
    let proxy = Proxy::start(Server::shared().url(), |request| match request.method.as_str() {
        "GET" => Fault::rewrite(|reply| {
            reply.body = String::from_utf8_lossy(&reply.body).replace("tags.*", "[tags.*]").into();
        }),
        _ => Fault::Pass,
    });
    let sandbox = Sandbox::new();
    let ran =
        sandbox.run([&sides.from.url(), &proxy.url_of(&sides.to), "--mirror", "--verify"]).await;
    ran.exits(1).says("dynamic_templates.tags is");
}

#[tokio::test]
async fn an_analyser_that_splits_a_text_differently_is_named() {
    let name = json!({ "name": { "type": "text" } });
    let sides = sides_with(name.clone(), [json!({ "name": "Washers" })]).await;
    let mut own = mappings(name);
    own["settings"] = json!({ "analysis.analyzer.default.type": "whitespace" });
    sides.to.create(own).await;
    verified_copy(&sides).run().await.exits(1).says(r#"name is split into ["the","quick""#);
}

#[tokio::test]
async fn transforms_and_a_query_are_allowed_for() {
    let fields = json!({ "n": { "type": "long" }, "code": { "type": "keyword" }, "old": { "type": "double" } });
    let documents = (0..20).map(|n| json!({ "n": n, "code": "a", "old": 0.5 }));
    let sides = sides_with(fields, documents).await;
    for (flags, fields) in [
        (["--rename", "old=new"], 3),
        (["--set", "code=b"], 2),
        (["--fields", "n"], 1),
        (["--query", "n:<5"], 3),
    ] {
        let to = Server::shared().index("new");
        let ran = sides
            .sandbox
            .command([&sides.from.url(), &to.url(), "--verify"])
            .args(flags)
            .run()
            .await;
        ran.exits(0).says(&format!("answer the same for {fields} field"));
    }
}

#[tokio::test]
async fn a_live_writer_raises_no_alarm_and_hides_no_fault() {
    let job = async |own_type: &str| {
        let documents = (0..400).map(|n| json!({ "n": f64::from(n) + 0.5 }));
        let sides = sides_with(json!({ "n": { "type": "double" } }), documents).await;
        sides.to.create(mappings(json!({ "n": { "type": own_type } }))).await;
        sides.sandbox.write("app.ndjson", "{}\n{\"aggs\":{\"total\":{\"sum\":{\"field\":\"n\"}}}}");
        let writer = LiveWriter::start(&sides.from, 200, 1);
        let flags =
            ["--take-over", "--cut-over", "--searches", "app.ndjson", "--max-shrink", "100%"];
        let ran = sides.mirror().args(flags).run().await;
        writer.stop().await;
        ran
    };
    let (right, wrong) = tokio::join!(job("double"), job("long"));
    right.exits(0).says("answer the same for 1 field and 1 search");
    wrong.exits(1).never_says("Blocking writes").says("--accept-difference n");
}

/// Documents whose names rank by their length, and a target that ignores the length.
async fn shop() -> Sides {
    let documents =
        (0..20).map(|n| json!({ "name": format!("bolts{}", " x".repeat(20 - n)), "n": n }));
    let sides = sides_with(json!({ "name": { "type": "text" } }), documents).await;
    let name = json!({ "type": "text", "analyzer": "english", "norms": false });
    sides.to.create(mappings(json!({ "name": name }))).await;
    sides
}

#[tokio::test]
async fn the_applications_searches_must_give_the_same_answers() {
    let sides = shop().await;
    let either = json!([{ "term": { "name": "bolt" } }, { "term": { "n": 1 } }]);
    let swapped = json!([
        { "bool": { "filter": [{ "term": { "name": "bolts" } }, { "term": { "n": 1 } }] } },
        { "bool": { "filter": [{ "term": { "name": "bolt" } }, { "term": { "n": 2 } }] } },
    ]);
    let bodies = [
        json!({ "source": { "query": { "match": { "name": "{{word}}" } } }, "params": { "word": "bolts" } }),
        json!({ "query": { "bool": { "should": either } } }),
        json!({ "query": { "bool": { "should": swapped } }, "size": 0 }),
        json!({ "aggs": { "stems": { "filter": { "term": { "name": "bolt" } } } } }),
        json!({ "query": { "no_such_query": {} } }),
    ];
    let header = json!({ "index": sides.from.name() });
    sides.sandbox.write("app.ndjson", bodies.map(|body| format!("{header}\n{body}\n")).concat());
    let copy =
        || verified_copy(&sides).args(["--searches", "app.ndjson", "--report", "report.json"]);
    let ran = copy().run().await.exits(1).never_says("search-1");
    ran.says("search-2 has the total 1 in the input, and 20 in the output")
        .says(r#"search-3 finds document "1" only in the input"#)
        .says("search-4 has at aggregations.stems.doc_count 0 in the input, and 20")
        .says("search-5 fails in the input");

    let rest = || copy().args(["--accept-difference", "search-2,search-3,search-4,search-5"]);
    rest().run().await.exits(0).says("1 search; the top hits overlap by");
    let overlap = sides.sandbox.report()["answers"]["searches"][0]["overlap"].as_f64().unwrap();
    assert!(overlap < 0.9, "{overlap}");
    rest().args(["--min-overlap", "90%"]).run().await.exits(1).says("less than 90%");

    let unverified = sides.sandbox.command([sides.from.url(), sides.to.url()]);
    unverified.args(["--searches", "app.ndjson"]).run().await.exits(2).says("pass --verify");
}

#[tokio::test]
async fn a_program_gives_its_searches_and_an_alias_must_lead_to_the_output() {
    let sides = sides_with(json!({}), (0..3).map(|n| json!({ "n": n }))).await;
    let alias = format!("{}-alias", sides.from.name());
    Server::shared().ok("PUT", &format!("{}/_alias/{alias}", sides.from.name()), None).await;
    let cut_over = |index: &str| {
        let text = format!("{}\n{}", json!({ "index": index }), json!({ "sort": ["n"] }));
        let job = Job::new(sides.from.url(), sides.to.url())
            .checkpoint(sides.sandbox.path(CHECKPOINT).display().to_string())
            .searches(Searches::parse(&text).unwrap().min_overlap(1.0));
        Mirror::new(job).cut_over()
    };
    let error = cut_over(&alias).await.unwrap_err().to_string();
    assert!(error.contains("does not lead to the output"), "{error}");
    let report = cut_over(sides.from.name()).await.unwrap();
    assert_eq!(Vec::from_iter(report.answers().unwrap().overlaps()), [(1, Some(1.0))]);
}

#[tokio::test]
async fn many_indices_are_probed_in_a_few_requests() {
    let server = Server::shared();
    let (sandbox, prefix) = (Sandbox::new(), es_pipe_testkit::unique_name("many"));
    let names =
        |side: &str| Vec::from_iter((0..8).map(|n| server.adopt(&format!("{side}{prefix}-{n}"))));
    let (old, _new) = (names(""), names("new-"));
    for index in &old {
        write(index, [put(1, json!({ "n": 1, "name": "Bolt" }))]).await;
    }
    let proxy = Proxy::passing(server.url());
    let from = format!("{}/{prefix}-*", server.url());
    let to = format!("{}/new-{{_index}}", proxy.url());
    let ran = sandbox.run([&from, &to, "--mirror", "--verify"]).await;
    ran.exits(0).says("answer the same for 24 fields");
    let is_probe = |request: &&Request| {
        request.param("typed_keys").is_some() || request.path.ends_with("/_analyze")
    };
    assert_eq!(proxy.requests().iter().filter(is_probe).count(), 3);
}

#[tokio::test]
async fn what_a_login_may_not_compare_fails_the_proof_until_that_is_accepted() {
    let server = Server::secured();
    let sandbox = Sandbox::new();
    let [from, to] = ["old", "new"].map(|hint| server.index(hint));
    from.load([json!({ "name": "Bolts" })]).await;
    sandbox.run([&from.url(), &to.url()]).await.exits(0);
    let rights = ["read", "indices:admin/refresh*"];
    let grants = [(from.name(), &rights[..]), (to.name(), &rights[..])];
    let user = User::with_rights(&["indices:data/read/scroll*"], &grants).await;
    for (input, output, side, unproved) in [
        (user.url_of(&from), to.url(), "input's", "_definitions"),
        (from.url(), user.url_of(&to), "output's", "_analysers,_definitions"),
    ] {
        let verify = || sandbox.command([&input, &output, "--verify-only"]);
        let ran = verify().run().await.exits(1).says("cannot prove").says(side);
        ran.says(&format!("pass --accept-difference {unproved}"));
        verify().args(["--accept-difference", unproved]).run().await.exits(0);
    }
}

#[tokio::test]
async fn a_probe_that_fails_on_the_source_stops_a_cut_over_until_that_is_accepted() {
    let fields = json!({ "name": { "type": "text" } });
    let sides = sides_with(fields, [json!({ "name": "Bolts" })]).await;
    let failing = Proxy::start(sides.from.server().url(), |request| {
        let is_for_totals = request.text().contains("field0");
        match is_for_totals || request.path.ends_with("/_analyze") {
            true => Fault::status(400),
            false => Fault::Pass,
        }
    });
    let from = failing.url_of(&sides.from);
    let cut_over = || sides.through(&from, &sides.to.url()).args(["--cut-over"]);
    let ran = cut_over().run().await.exits(1).never_says("Blocking writes");
    ran.says("name cannot be analysed in the input").says("--accept-difference _totals,name");
    cut_over().args(["--accept-difference", "_totals,name"]).run().await.exits(0);
}

#[tokio::test]
async fn a_field_that_writes_keep_from_being_probed_is_not_verified() {
    let sides = sides_with(json!({ "n": { "type": "long" } }), [json!({ "n": 1 })]).await;
    let gate = Gate::default();
    let slow = gate.before(sides.from.server(), |request| request.param("typed_keys").is_some());
    let running =
        sides.through(&slow.url_of(&sides.from), &sides.to.url()).args(["--verify"]).spawn();
    gate.reached().await;
    write(&sides.from, [put(0, json!({ "n": 2 }))]).await;
    sides.from.refresh().await;
    gate.open();
    let ran = running.wait().await.exits(1);
    ran.says("n cannot be compared while the input takes writes").says("--accept-difference n");
}

#[tokio::test]
async fn an_alias_that_leads_to_another_index_on_the_new_cluster_stops_a_cut_over() {
    let sides = Sides::between(&Server::others().pop().unwrap(), &Server::shared(), 3).await;
    let [taken, free] = ["taken", "free"].map(|end| format!("{}-{end}", sides.from.name()));
    for alias in [&taken, &free] {
        let path = format!("{}/_alias/{alias}", sides.from.name());
        sides.from.server().ok("PUT", &path, None).await;
    }
    let other = Server::shared().index("other");
    other.create(json!({ "aliases": { &taken: {} } })).await;
    let cut_over = || sides.mirror().args(["--cut-over"]);
    let ran = cut_over().run().await.exits(1).never_says("Blocking writes").never_says(&free);
    ran.says(&format!("pass --accept-difference {taken}"));
    cut_over().args(["--accept-difference", &taken]).run().await.exits(0);
}
