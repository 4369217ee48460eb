//! Every version and codec gives exactly what a scroll does.

use std::collections::BTreeSet;
use std::fmt::Write;

use es_pipe_testkit::{Server, TestIndex, log_lines};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{every_server, read, server_of};

/// One of each way in which a server stores an id: digits, base64 and text.
const ODD_IDS: [&str; 9] =
    ["0", "007", "12345678901234567890123", "AAAA", "_w", "_-8A", "AB", "é \"🙂\"/", "-"];

/// An index whose segments have every kind of stored field and doc value, and its random writes.
pub(super) struct Churn {
    pub(super) index: TestIndex,
    has_types: bool,
    random: Rng,
}

impl Churn {
    pub(super) async fn new(server: &Server, mut settings: Value) -> Self {
        let stored = |kind: &str| json!({ "type": kind, "store": true });
        let mut mappings = json!({
            "dynamic": false,
            "properties": {
                "int": stored("integer"),
                "long": stored("long"),
                "float": stored("float"),
                "double": stored("double"),
                "word": stored("keyword"),
                "words": { "type": "keyword" },
                "numbers": { "type": "long" },
                "blob": { "type": "binary", "doc_values": true },
                "parts": { "type": "nested", "properties": { "n": { "type": "long" } } },
            },
        });
        let has_types = server.version().await.starts_with("elasticsearch 6");
        if has_types {
            mappings = json!({ "_doc": mappings });
        }
        settings["number_of_shards"] = 2.into();
        settings["number_of_replicas"] = 0.into();
        // Merges then keep the deleted documents, inside the merged segment.
        settings["soft_deletes.retention.operations"] = 100_000.into();
        let index = server.index("churn");
        index.create(json!({ "settings": settings, "mappings": mappings })).await;
        Self { index, has_types, random: Rng::with_seed(7) }
    }

    fn document(&mut self) -> String {
        let random = &mut self.random;
        let number = [0.0, 1.0, -0.5, 0.1, -0.1, 86_400_000.0, 1234.5][random.usize(..7)];
        let document = json!({
            "int": random.i32(..),
            "long": number as i64 * random.i64(-3..3000),
            "float": number,
            "double": number,
            "word": format!("w{}", random.u16(..)),
            "words": vec!["a", "b", "c"][..random.usize(..4)],
            "numbers": vec![random.u8(..); random.usize(..3)],
            "blob": "AAAA".repeat(random.usize(1..4)),
            "parts": vec![json!({ "n": 1 }); random.usize(..8).saturating_sub(5)],
            "log": log_lines(random.u64(..)).next().filter(|_| random.bool()),
        });
        // Its spacing and the spelling of its numbers must come through.
        format!(r#"{{ "price" : 1.10,"name":"\u00e9",{}"#, &document.to_string()[1..])
    }

    /// Indexes, updates and deletes documents, most of which have been written before.
    pub(super) async fn write(&mut self, count: usize) {
        let mut body = String::new();
        for _ in 0..count {
            let n = self.random.usize(..600);
            let id = ODD_IDS.get(n % 150).map_or(format!("doc-{n}"), |id| id.to_string());
            let mut key = json!({ "_id": id });
            if id.ends_with('7') {
                key["routing"] = format!("clé-{id}").into();
            }
            let _ = match self.random.u8(..10) {
                0 | 1 => writeln!(body, "{}", json!({ "delete": key })),
                2 => {
                    let update = json!({ "doc": { "int": n }, "doc_as_upsert": true });
                    writeln!(body, "{}\n{update}", json!({ "update": key }))
                }
                3 => writeln!(body, "{}\n{}", json!({ "index": {} }), self.document()),
                _ => writeln!(body, "{}\n{}", json!({ "index": key }), self.document()),
            };
        }
        self.bulk(body).await;
    }

    /// Documents that are compressed in slices, and whose nested objects fill whole chunks.
    async fn write_large(&mut self) {
        // Where it is Lucene that refuses so long a word, the document stays as a hard delete.
        let refused = json!({ "word": "x".repeat(40_000) });
        let path = format!("{}/_doc/long", self.index.name());
        assert_eq!(self.index.server().request("PUT", &path, Some(refused)).await.0, 400);
        let text = String::from_iter(log_lines(self.random.u64(..)).take(2500));
        let parts = vec![json!({ "n": 1 }); 9000];
        let large = [("long", json!({ "log": text })), ("many", json!({ "parts": parts }))];
        let line = |(id, document)| format!("{}\n{document}\n", json!({ "index": { "_id": id } }));
        self.bulk(large.map(line).concat()).await;
    }

    async fn bulk(&self, body: String) {
        let kind = if self.has_types { "/_doc" } else { "" };
        let path = format!("{}{kind}/_bulk?filter_path=errors&refresh=true", self.index.name());
        let (_, reply) = self.index.server().request_text("POST", &path, Some(body)).await;
        assert_eq!(reply, r#"{"errors":false}"#);
    }

    pub(super) async fn merge(&self) {
        let path = format!("{}/_forcemerge?max_num_segments=1", self.index.name());
        self.index.server().ok("POST", &path, None).await;
    }

    /// Takes a snapshot into a new repository with these settings, and compares.
    async fn check(&self, settings: Value, stage: &str) {
        let server = self.index.server();
        let stage = format!("{stage}, on {}", server.version().await);
        let repository = server.repository(settings).await;
        repository.take("only", self.index.name()).await;
        let ours = read(&repository.address("")).await;
        let ours = ours.unwrap_or_else(|error| panic!("{stage}: {error:#}"));
        let theirs = self.index.documents().await;
        let difference = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
        assert!(difference.is_none(), "{stage}: {:.2000}", format!("{difference:?}"));
        assert!(ours.len() == theirs.len() && ours.len() > 100, "{stage}: {}", ours.len());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_server_and_codec_gives_what_a_scroll_does() {
    let on = async |server: Server| {
        let version = server.version().await;
        for (codec, compress) in [("default", false), ("best_compression", true)] {
            let mut settings = json!({ "codec": codec });
            // Only these can do without soft deletes, and so make hard ones.
            if ["elasticsearch 6", "elasticsearch 7"].iter().any(|old| version.starts_with(old)) {
                settings["soft_deletes.enabled"] = compress.into();
            }
            let mut churn = Churn::new(&server, settings).await;
            churn.write_large().await;
            for count in [900, 200, 20] {
                churn.write(count).await;
            }
            churn.check(json!({ "compress": compress }), &format!("{codec}, as written")).await;

            churn.write_large().await;
            churn.merge().await;
            let mut in_parts = json!({ "chunk_size": "40kb", "compress": true });
            if version.starts_with("opensearch") {
                in_parts["compression_type"] = "zstd".into();
                in_parts["shard_path_type"] =
                    if compress { "HASHED_INFIX" } else { "FIXED" }.into();
            }
            churn.check(in_parts, &format!("{codec}, merged")).await;

            churn.write(100).await;
            churn.check(json!({}), &format!("{codec}, merged and changed")).await;
        }
    };
    join_all(every_server().into_iter().map(on)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn so_do_segments_that_an_older_version_wrote() {
    let upgrade = async |(old, new, codec): (&str, &str, &str)| {
        let old = server_of(old).await;
        let new = server_of(new).await;
        let settings = json!({ "codec": codec, "soft_deletes.enabled": true });
        let mut churn = Churn::new(&old, settings).await;
        churn.write(900).await;
        churn.write(100).await;
        let repository = old.repository(json!({})).await;
        repository.take("old", churn.index.name()).await;
        repository.restore_on(&new, "old").await;

        churn.index = new.adopt(churn.index.name());
        churn.has_types = false;
        churn.write(30).await;
        churn.check(json!({}), "restored and changed").await;
        let path = format!("_cat/segments/{}?h=version", churn.index.name());
        let (_, writers) = new.request_text("GET", &path, None).await;
        assert_eq!(BTreeSet::from_iter(writers.split_whitespace()).len(), 2, "{writers}");
    };
    let upgrades = [
        ("elasticsearch 6", "elasticsearch 7", "default"),
        ("elasticsearch 7", "elasticsearch 8", "best_compression"),
        ("elasticsearch 8", "elasticsearch 9", "best_compression"),
        ("opensearch 2", "opensearch 3", "default"),
    ];
    join_all(upgrades.map(upgrade)).await;
}
