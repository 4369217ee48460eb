//! How an awkward index is described, built, and looked at without es-pipe's help.

use std::collections::BTreeMap;

use es_pipe_testkit::{Server, unique_name};
use serde_json::{Value, json};

/// The requests that build an index, and the searches that tell a good copy of it from a bad one.
#[derive(Default)]
pub(super) struct Awkward {
    pub(super) kind: &'static str,
    requests: Vec<(String, Value)>,
    /// Each document's id and routing.
    keys: Vec<(&'static str, Option<&'static str>)>,
    searches: Vec<Value>,
    aliases: Vec<&'static str>,
    later_write: Option<(Value, Option<Value>)>,
    pub(super) is_unrefreshed: bool,
    pub(super) is_partly_unreadable: bool,
    pub(super) refuses_reindex: bool,
}

/// Answers of the server, each under the question that it answers.
pub(super) type Answers = BTreeMap<String, Value>;

impl Awkward {
    pub(super) fn new(kind: &'static str) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Adds a request, given as `METHOD path`.
    pub(super) fn request(mut self, line: &str, body: Value) -> Self {
        self.requests.push((line.into(), body));
        self
    }

    pub(super) fn create(self, mut body: Value) -> Self {
        body["settings"]["number_of_replicas"] = 0.into();
        self.request("PUT $NAME", body)
    }

    pub(super) fn put(mut self, id: &'static str, document: Value) -> Self {
        self.keys.push((id, None));
        self.request(&format!("PUT $NAME/_create/{id}"), document)
    }

    pub(super) fn put_routed(
        mut self,
        id: &'static str,
        routing: &'static str,
        document: Value,
    ) -> Self {
        self.keys.push((id, Some(routing)));
        self.request(&format!("PUT $NAME/_create/{id}?routing={routing}"), document)
    }

    /// A search that the target must answer as the source does.
    pub(super) fn search(mut self, body: Value) -> Self {
        self.searches.push(body);
        self
    }

    /// An alias whose readers must see no change, whatever job runs.
    pub(super) fn read_through(mut self, alias: &'static str) -> Self {
        self.aliases.push(alias);
        self
    }

    /// What the target must store if `document` is written after the job. `None` is a refusal.
    pub(super) fn later_write(self, document: Value, stored: Option<Value>) -> Self {
        Self { later_write: Some((document, stored)), ..self }
    }

    /// No search shows the documents when the job starts.
    pub(super) fn left_unrefreshed(self) -> Self {
        Self { is_unrefreshed: true, ..self }
    }

    /// A job that claims a whole copy must stop, unless it has `--allow-missing`.
    pub(super) fn cannot_be_read_whole(self) -> Self {
        Self { is_partly_unreadable: true, ..self }
    }

    /// No alias can take its place, so a reindex must fail and leave it alone.
    pub(super) fn cannot_be_reindexed(self) -> Self {
        Self { refuses_reindex: true, ..self }
    }

    /// Builds it on the main server, and returns its name. [`remove`] deletes it.
    pub(super) async fn build(&self) -> String {
        let server = Server::shared();
        let name = unique_name(self.kind);
        for (line, body) in &self.requests {
            let line = line.replace("$NAME", &name);
            let (method, path) = line.split_once(' ').unwrap();
            let body = (!body.is_null()).then(|| body.to_string().replace("$NAME", &name));
            let (status, reply) = server.request_text(method, path, body).await;
            assert!(status < 300, "{line} gave {status}: {reply}");
        }
        if !self.is_unrefreshed {
            server.ok("POST", &format!("{name}/_refresh"), None).await;
        }
        name
    }

    /// Each document by realtime GET, which no refresh or search pipeline affects, and their count.
    pub(super) async fn documents(&self, server: &Server, name: &str) -> Answers {
        // A GET takes no data stream, so each backing index is asked.
        let (status, indices) = server.request("GET", &format!("{name}/_settings"), None).await;
        if status != 200 {
            return Answers::from([("the index".into(), indices)]);
        }
        let mut answers = Answers::new();
        for (id, routing) in &self.keys {
            let query = routing.map(|routing| format!("?routing={routing}")).unwrap_or_default();
            let mut copies = Vec::new();
            for index in indices.as_object().unwrap().keys() {
                let (_, got) =
                    server.request("GET", &format!("{index}/_doc/{id}{query}"), None).await;
                if got["found"] == true {
                    copies.push(json!({ "routing": got["_routing"], "source": got["_source"] }));
                }
            }
            answers.insert(format!("GET {id}"), copies.into());
        }
        server.ok("POST", &format!("{name}/_refresh"), None).await;
        answers.insert("every id".into(), search(server, name, &json!({})).await);
        answers
    }

    /// The answers to its searches. Call [`documents`](Self::documents) first, which refreshes.
    pub(super) async fn search_results(&self, server: &Server, name: &str) -> Answers {
        let mut answers = Answers::new();
        for body in &self.searches {
            answers.insert(body.to_string(), search(server, name, body).await);
        }
        // This fails if the index names a search pipeline that its cluster lacks.
        let (status, _) = server.request("GET", &format!("{name}/_search"), None).await;
        answers.insert("the status of a plain search".into(), status.into());
        answers
    }

    /// What the readers of its aliases see on the main server.
    pub(super) async fn alias_results(&self, name: &str) -> Answers {
        let mut answers = Answers::new();
        for alias in &self.aliases {
            let found = search(&Server::shared(), &alias.replace("$NAME", name), &json!({})).await;
            answers.insert(format!("the alias {alias}"), found);
        }
        answers
    }

    /// Makes the [later write](Self::later_write), and says what is wrong with its result.
    pub(super) async fn check_later_write(
        &self,
        server: &Server,
        name: &str,
    ) -> Result<(), String> {
        let Some((document, expected)) = &self.later_write else { return Ok(()) };
        let path = format!("{name}/_doc/later");
        let (_, reply) = server.request("PUT", &path, Some(document.clone())).await;
        let (_, got) = server.request("GET", &path, None).await;
        if got.get("_source") == expected.as_ref() {
            return Ok(());
        }
        Err(format!("a later write stored {}, not {}: {reply}", got["_source"], json!(expected)))
    }
}

/// The ids that a search finds, with their sort values, and its aggregations. Or else its error.
async fn search(server: &Server, name: &str, body: &Value) -> Value {
    let path = format!("{name}/_search?search_pipeline=_none");
    let (status, reply) = server.request("POST", &path, Some(body.clone())).await;
    if status != 200 {
        return json!({ "error": reply["error"]["root_cause"][0]["reason"] });
    }
    let hits = reply["hits"]["hits"].as_array().unwrap();
    let mut hits: Vec<_> = hits.iter().map(|hit| json!([hit["_id"], hit["sort"]])).collect();
    if body.get("sort").is_none() {
        hits.sort_by_key(Value::to_string);
    }
    json!({ "hits": hits, "aggregations": reply["aggregations"] })
}

/// Names each answer that is not the expected one.
pub(super) fn compare(side: &str, expected: &Answers, found: &Answers) -> Result<(), String> {
    let mut faults = String::new();
    for (question, answer) in found {
        let wanted = expected.get(question).unwrap_or(&Value::Null);
        if answer != wanted {
            faults += &format!("{side}: {question} gives {answer}, not {wanted}\n");
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}

/// Deletes everything whose name starts with `name`.
pub(super) async fn remove(server: &Server, name: &str) {
    for path in [
        format!("_data_stream/{name}*"),
        format!("{name}*?expand_wildcards=all"),
        format!("_index_template/{name}*"),
        format!("_ingest/pipeline/{name}*"),
        format!("_search/pipeline/{name}*"),
    ] {
        server.request("DELETE", &path, None).await;
    }
}
