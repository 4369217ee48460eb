//! Tables as people and programs write them, and the mapping that a new index gets for them.

use es_pipe_testkit::{Server, TestIndex, User};
use serde_json::{Value, json};

use crate::load::load;
use crate::support::Sandbox;

const PRICES: &str = "sku,price\n00123,10\n7,0.75\n8,2.5\n";

/// The result of one aggregation over a field.
pub(crate) async fn metric(index: &TestIndex, kind: &str, field: &str) -> Value {
    index.refresh().await;
    let body = json!({ "size": 0, "aggs": { "it": { kind: { "field": field } } } });
    let mut found =
        index.server().ok("POST", &format!("{}/_search", index.name()), Some(body)).await;
    let result = &mut found["aggregations"]["it"];
    result.get("value_as_string").unwrap_or(&result["value"]).clone()
}

/// Each mapped field at the top, as `name:type`.
pub(crate) async fn types(index: &TestIndex) -> String {
    let found = index.server().ok("GET", &format!("{}/_mapping", index.name()), None).await;
    let fields = &found.as_object().unwrap().values().next().unwrap()["mappings"]["properties"];
    let pair = |(name, field): (&String, &Value)| {
        format!("{name}:{}", field["type"].as_str().unwrap_or("object"))
    };
    Vec::from_iter(fields.as_object().unwrap().iter().map(pair)).join(" ")
}

async fn rows(table: &str, flags: &str, code: i32) -> Vec<Value> {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", table);
    sandbox
        .command(["a.csv", "-"])
        .args(flags.split_whitespace())
        .run()
        .await
        .exits(code)
        .documents()
}

#[tokio::test]
async fn every_row_fits_on_every_server() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        ",at,code,day,id,iso,ok,price,qty,us,x,x.1\n\
         0,2025-03-01 09:00:00,2025-01-01,05/01/2025,9007199254740993,,true,10,1,05/01/2025,a,b\n\
         1,2025-03-01 09:00:00.25+01:00,00123,31/01/2025,2,2025-03-01T09:00:00Z,false,0.75,NA,1/31/2025 9:30,a,b\n\
         2,0000-00-00 00:00:00,7,,3,2025-03-02,true,2.5,,,a,b\n\
         3,2025-03-01 10:00:00+00,7,2/2/2025,4,infinity,true,,4,-,a,b\n",
    );
    for server in Server::all() {
        let index = server.index("table");
        sandbox
            .run(["a.csv", &index.url(), "--verify"])
            .await
            .exits(0)
            .says("\"x\" is stored but not");
        assert_eq!(
            types(&index).await,
            "at:date code:text day:date id:long index:long iso:date ok:boolean price:double qty:long \
             us:date x:object"
        );
        for (kind, field, expected) in [
            ("sum", "price", json!(13.25)),
            ("avg", "qty", json!(2.5)),
            ("value_count", "at", json!(3)),
            ("min", "at", json!("2025-03-01T08:00:00.250Z")),
            ("value_count", "day", json!(3)),
            ("min", "day", json!("2025-01-05T00:00:00.000Z")),
            ("min", "us", json!("2025-01-31T09:30:00.000Z")),
            ("max", "us", json!("2025-05-01T00:00:00.000Z")),
            ("value_count", "iso", json!(2)),
        ] {
            assert_eq!(metric(&index, kind, field).await, expected, "{field} on {}", server.url());
        }
    }
}

#[tokio::test]
async fn the_mapping_follows_types_transforms_shards_and_names_from_the_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", PRICES);
    sandbox.run(["a.csv", "a.parquet", "--types", "price=float"]).await.exits(0);
    for (input, flags, field) in [
        ("a.csv", "--types PRICE=float", "price"),
        ("a.csv", "--rename price=cost", "cost"),
        ("a.csv", "--jq .cost=(.price|tonumber)", "cost"),
        ("a.parquet", "", "price"),
    ] {
        let index = Server::shared().index("table");
        sandbox.command([input, &index.url()]).args(flags.split_whitespace()).run().await.exits(0);
        assert_eq!(metric(&index, "sum", field).await, 13.25, "{flags}");
    }

    let index = Server::shared().index("table");
    for shard in ["0/3", "1/3", "2/3"] {
        sandbox.run(["a.csv", &index.url(), "--shard", shard]).await.exits(0);
    }
    assert_eq!(metric(&index, "sum", "price").await, 13.25);

    let named = Server::shared().adopt(&format!("{}-a", index.name()));
    sandbox.run(["a.csv", &format!("{}-{{k}}", index.url()), "--set", "k=a"]).await.exits(0);
    assert_eq!(metric(&named, "sum", "price").await, 13.25);

    let loaded = Server::shared().index("table");
    load(&sandbox, loaded.server().url(), loaded.name(), "-delete -data a.csv")
        .run()
        .await
        .exits(0);
    assert_eq!(metric(&loaded, "sum", "price").await, 13.25);
}

#[tokio::test]
async fn templates_stdin_espipe_and_the_flag_leave_it_to_the_server() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", PRICES);
    let server = Server::shared();
    let [piped, espipe, flagged, templated] = [(); 4].map(|()| server.index("table"));
    sandbox.command(["-", &piped.url(), "--format", "csv"]).stdin(PRICES).run().await.exits(0);
    sandbox.command(["a.csv", &espipe.url()]).named("espipe").run().await.exits(0);
    sandbox.run(["a.csv", &flagged.url(), "--no-definitions"]).await.exits(0);
    for index in [piped, espipe, flagged] {
        assert!(types(&index).await.contains("price:text"));
    }

    let path = format!("_index_template/{}", templated.name());
    let mappings = json!({ "properties": { "price": { "type": "keyword" } } });
    let template =
        json!({ "index_patterns": [templated.name()], "template": { "mappings": mappings } });
    server.ok("PUT", &path, Some(template)).await;
    let ran = sandbox.run(["a.csv", &templated.url()]).await;
    server.ok("DELETE", &path, None).await;
    ran.exits(0);
    assert_eq!(types(&templated).await, "price:keyword sku:text");
}

#[tokio::test]
async fn a_login_that_may_not_see_templates_gets_the_mapping_too() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", PRICES);
    let index = Server::secured().index("table");
    let grant = json!({ "index_patterns": [index.name()], "allowed_actions": ["indices_all"] });
    let cluster = ["cluster:monitor/main", "indices:data/write/bulk"];
    let user =
        User::with_role(json!({ "cluster_permissions": cluster, "index_permissions": [grant] }))
            .await;
    sandbox.run(["a.csv", &user.url_of(&index)]).await.exits(0);
    assert_eq!(metric(&index, "sum", "price").await, 13.25);
}

#[tokio::test]
async fn a_dry_run_shows_the_mapping_and_guesses_at_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "n;big;local;day;tel;ok\n1;1.250;0,75;05/01/2025;+4420;true\n2;17;3;06/01/2025;1;\n",
    );
    let index = Server::shared().index("table");
    let ran = sandbox.run(["a.csv", &index.url(), "--dry-run"]).await.exits(0);
    let ran = ran.says("--types big=float").says("--types local=float").says("day=date:%d/%m/%Y");
    let shown: Value = serde_json::from_str(&ran.stdout).unwrap();
    let types = ["n", "big", "local", "day", "tel", "ok"]
        .map(|it| &shown["mappings"]["properties"][it]["type"]);
    assert_eq!(types, ["long", "text", "text", "text", "text", "text"]);
    assert!(!index.exists().await);
}

#[tokio::test]
async fn a_time_in_a_given_zone_is_not_mapped_as_one_in_utc() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "iso,local\n2025-03-31 09:00:00,31/03/2025 09:00\n");
    let index = Server::shared().index("table");
    let ran = sandbox.run(["a.csv", &index.url(), "--time-zone", "Asia/Tokyo"]).await;
    ran.exits(0).says("--types local=date");
    assert_eq!(types(&index).await, "iso:date local:text");
    assert_eq!(metric(&index, "min", "iso").await, "2025-03-31T00:00:00.000Z");
}

#[tokio::test]
async fn a_later_decimal_is_rejected_and_not_cut_off() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "n,unit.price\n1,10\n");
    sandbox.write("b.csv", "n,unit.price\n2,-1\n3,0.75\n4,2.0\n");
    let index = Server::shared().index("table");
    sandbox.run(["a.csv", &index.url()]).await.exits(0);
    sandbox
        .run(["b.csv", &index.url()])
        .await
        .exits(3)
        .says(r#""0.75" in column "unit.price" would lose its decimals"#);
    assert_eq!(metric(&index, "sum", "n").await, 7.0);
}

#[tokio::test]
async fn a_later_tables_new_column_is_mapped_from_its_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "sku,n\na,1\n");
    sandbox.write("b.csv", PRICES);
    let index = Server::shared().index("table");
    sandbox.run(["a.csv", &index.url()]).await.exits(0);
    sandbox.run(["b.csv", &index.url(), "--types", "price=float"]).await.exits(0);
    assert_eq!(metric(&index, "sum", "price").await, 13.25);
    sandbox.write("c.csv", "sku,n\na,0.5\n");
    sandbox.run(["c.csv", &index.url()]).await.exits(3);
}

#[tokio::test]
async fn next_months_gaps_and_times_just_load() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "at,day,n\n2025-01-01 10:00:00,2025-01-01,1\n");
    sandbox.write(
        "b.csv",
        "at,day,n\n2025-02-01 10:00:00.123,,NA\n2025-02-01 10:00,NA,\n\
         2025-02-01 10:00:00.5+01:00,2025-02-01 10:00:00.123456,2\n",
    );
    for server in Server::all() {
        let index = server.index("table");
        sandbox.run(["a.csv", &index.url()]).await.exits(0);
        sandbox.run(["b.csv", &index.url()]).await.exits(0);
        assert_eq!(metric(&index, "value_count", "at").await, 4);
        assert_eq!(metric(&index, "max", "at").await, "2025-02-01T10:00:00.123Z");
        assert_eq!(metric(&index, "max", "day").await, "2025-02-01T10:00:00.123Z");
        assert_eq!(metric(&index, "sum", "n").await, 3.0);
    }
}

#[tokio::test]
async fn a_later_cell_that_would_be_misread_or_left_unindexed_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", "amt,day,eu,zip,ok\n1.5,2025-01-01,31/01/2025,12345,true\nNA,,,1,false\n");
    let index = Server::shared().index("table");
    sandbox.run(["a.csv", &index.url()]).await.exits(0);
    for (table, flags, cause) in [
        ("amt,x\n\"1,200.50\",a\n", "", r#""1,200.50" in column "amt" is not a plain number"#),
        ("amt;x\n1.250;a\n", "", "may have decimals or thousands"),
        ("zip,x\n01234,a\n", "", r#""01234" in column "zip" is not a plain number"#),
        (
            "day,x\n20250201,a\n45689,a\n31/01/2025,a\n",
            "",
            r#""45689" in column "day" is not a date"#,
        ),
        ("eu,x\n02/03/2025,a\n02/28/2025,a\n", "", r#""02/03/2025" in column "eu" is among dates"#),
        ("eu,x\n03/02/2025 09:00,a\n", "--time-zone Asia/Tokyo", "taken for a time in UTC"),
        ("ok,x\n,a\n", "", "is neither true nor false"),
    ] {
        sandbox.write("b.csv", table);
        let command = sandbox.command(["b.csv", &index.url()]).args(flags.split_whitespace());
        command.run().await.exits(3).says(cause);
    }
    sandbox.write("b.csv", "amt,eu\n\"1,200.50\",02/03/2025\n1,02/03/2025\n1,02/28/2025\n");
    load(&sandbox, index.server().url(), index.name(), "-add -data b.csv").run().await.exits(3);
    assert_eq!(index.count().await, 2);

    // The remedy works, and so do dates in the first order that nothing settles.
    sandbox.run(["b.csv", &index.url(), "--types", "amt=float,eu=date:%m/%d/%Y"]).await.exits(0);
    assert_eq!(metric(&index, "sum", "amt").await, 1204.0);
    sandbox.write("c.csv", "eu,x\n01/03/2025,a\n");
    sandbox.run(["c.csv", &index.url()]).await.exits(0);
    assert_eq!(metric(&index, "max", "eu").await, "2025-03-01T00:00:00.000Z");
}

#[tokio::test]
async fn capital_booleans_and_ambiguous_zones_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "ok,at\nTrue,2025-07-01 09:00:00 BST\n");
    let index = Server::shared().index("table");
    sandbox.run(["a.csv", &index.url(), "--dry-run"]).await.exits(0).says("--types ok=bool");
    sandbox.run(["a.csv", "-", "--types", "at=date"]).await.exits(3).says("zone BST, which");
    sandbox.write("a.log", "INFO 2025-07-01 09:00:00 BST up\n");
    sandbox.run(["a.log", "-", "--time-pattern", "iso8601"]).await.exits(3).says("zone BST, which");
}

#[tokio::test]
async fn partition_values_may_be_decimals_and_booleans() {
    let sandbox = Sandbox::new();
    sandbox.write("t/rate=0.5/ok=True/v=1.10/part-0.csv", "n\n1\n");
    sandbox.write("t/rate=2.0/ok=false/v=1.1/part-0.csv", "n\n2\n");
    let expected = [
        json!({ "n": "1", "rate": 0.5, "ok": true, "v": "1.10" }),
        json!({ "n": "2", "rate": 2.0, "ok": false, "v": "1.1" }),
    ];
    let found = sandbox.run(["t", "-"]).await.exits(0).stdout;
    for (line, expected) in found.lines().zip(&expected) {
        let row: Value = serde_json::from_str(line).unwrap();
        assert!(expected.as_object().unwrap().iter().all(|(key, it)| row[key] == *it), "{row}");
    }
    assert_eq!(found.lines().count(), 2);
}

#[tokio::test]
async fn a_wide_table_gets_room_for_its_fields() {
    let sandbox = Sandbox::new();
    let names = Vec::from_iter((0..600).map(|n| format!("c{n}"))).join(",");
    sandbox.write("a.csv", format!("{names}\n{}\n", ["word"; 600].join(",")));
    let index = Server::shared().index("table");
    sandbox.run(["a.csv", &index.url()]).await.exits(0);
    assert_eq!(index.count().await, 1);
}

#[tokio::test]
async fn a_columns_other_cells_settle_what_a_cell_means() {
    let types = "--types n=float,d=date";
    let values =
        |rows: Vec<Value>| Vec::from_iter(rows.iter().map(|it| format!("{} {}", it["n"], it["d"])));
    let found =
        rows("n;d\n1,250;05/01/2025 09:30\nNA;0000-00-00\n0,5;31/01/2025\n", types, 0).await;
    assert_eq!(found[0]["n"].as_f64(), Some(1.25));
    assert_eq!(found[0]["d"], "2025-01-05T09:30:00");
    assert_eq!(values(found)[1], "null null");
    let found = rows("n;d\n1,250;05/01/2025\n1,250.5;1/31/2025\n-Inf;\n", types, 0).await;
    assert_eq!(
        values(found),
        ["1250 \"2025-05-01\"", "1250.5 \"2025-01-31\"", "\"-Infinity\" null"]
    );

    // Nothing settles the first, and the last goes against what settled another.
    assert_eq!(rows("n;d\n1,250;2025-01-01\n7;2025-01-01\n", types, 3).await.len(), 1);
    assert_eq!(rows("n;d\n1;05/01/2025\n2;31/01/2025\n3;01/31/2025\n", types, 3).await.len(), 2);
}

#[tokio::test]
async fn files_of_pandas_r_and_spark_are_read_as_they_are_meant() {
    assert_eq!(rows(",index\n0,a\n", "", 0).await, [json!({ "index_": "0", "index": "a" })]);
    let found =
        rows("\"\",\"n\",\"ok\"\n\"1\",NA,TRUE\n\"2\",1e+05,NA\n", "--types n=float,ok=bool", 0)
            .await;
    assert_eq!(found[0], json!({ "index": "1", "n": null, "ok": true }));
    assert_eq!((found[1]["n"].as_f64(), &found[1]["ok"]), (Some(1e5), &Value::Null));
    let found = rows("n,s\n1,\"say \\\"hi\\\", a\\\\b\"\n2,\"5\\\"\"\n3,\"C:\\\"\n", "", 0).await;
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| &it["s"])),
        ["say \"hi\", a\\b", "5\"", "C:\\"]
    );
}

#[tokio::test]
async fn our_own_csv_loads_back_as_it_was() {
    let texts =
        ["+44 20", "=1+1", "'=1", "''@x", "'plain", "-5", "'-5", "-1e-05", " =x", "\tx", "'"];
    let documents = texts.map(|text| json!({ "@timestamp": "t", "'=odd": "t", "text": text }));
    let sandbox = Sandbox::new();
    sandbox.write("a.json", json!(documents).to_string());
    for name in ["a.csv", "a.tsv"] {
        sandbox.run(["a.json", name]).await.exits(0);
        assert_eq!(sandbox.run([name, "-"]).await.exits(0).documents(), documents);
    }
    assert!(sandbox.read("a.csv").contains(",'=1+1\n"));
}

#[tokio::test]
async fn a_job_that_was_saved_with_cells_as_they_stood_finishes_so() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "n,s\n1,a\n");
    let run = || sandbox.run(["a.csv", "-", "--checkpoint", "jobs.json"]);
    run().await.exits(0);
    let saved = sandbox.read("jobs.json");
    assert!(saved.contains(r#""position":[3,"#));
    sandbox.write("jobs.json", saved.replace(r#""position":[3,"#, r#""position":[2,"#));
    sandbox.write("a.csv", "n,s\n1,a\n2,'=x\n");
    assert_eq!(run().await.exits(0).documents(), [json!({ "n": "2", "s": "'=x" })]);
}

#[tokio::test]
async fn a_login_that_may_not_read_or_make_the_mapping_is_refused_every_time() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", PRICES);
    let writes = ["index", "create_index"];
    for rights in
        [&writes[..], &["indices:data/write/*", "indices:admin/create", "indices:admin/get"]]
    {
        let index = Server::secured().index("table");
        let user = User::with_rights(&["indices:data/write/bulk"], &[(index.name(), rights)]).await;
        let url = user.url_of(&index);
        for _ in 0..2 {
            sandbox.run(["a.csv", &url]).await.exits(1).says("pass --no-definitions");
        }
        if rights == writes {
            assert!(!index.exists().await);
            sandbox.run(["a.csv", &url, "--no-definitions"]).await.exits(0);
        }
    }
}

#[tokio::test]
async fn a_login_that_may_not_map_a_new_column_or_read_the_mapping_loads_no_later_row() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", PRICES);
    sandbox.write("b.csv", "sku,weight\n9,10\n10,0.75\n");
    let index = Server::secured().index("table");
    sandbox.run(["a.csv", &index.url()]).await.exits(0);
    for (rights, cause) in [
        (&["indices:data/write/*", "indices:admin/get"][..], "cannot map the new columns"),
        (&["index"], "may not read the mapping"),
    ] {
        let user = User::with_rights(&["indices:data/write/bulk"], &[(index.name(), rights)]).await;
        let ran = sandbox.run(["b.csv", &user.url_of(&index)]).await;
        ran.exits(1).says(cause).says("pass --no-definitions");
    }
    assert_eq!(index.count().await, 3);
}
