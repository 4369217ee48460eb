//! A cluster with enrich policies and transforms: a real one if a variable names it, or else a
//! double of those APIs in front of the main server.

mod enrich;
mod transforms;

use serde_json::{Value, json};

use self::enrich::Enrich;
use self::transforms::Transforms;
use crate::{Fault, Proxy, Reply, Request, Server, variables};

/// Elasticsearch with all its modules.
///
/// The double keeps policies and transforms and enforces their rules. It enriches no document and
/// runs no transform. Indices, documents and pipelines are the real server's.
#[derive(Debug)]
pub struct FullCluster {
    server: Server,
    _double: Option<Proxy>,
}

impl FullCluster {
    /// The real cluster, or a new double.
    pub fn start() -> Self {
        if let Some(url) = std::env::var(variables::FULL).ok().filter(|url| !url.is_empty()) {
            return Self { server: Server::at(&url), _double: None };
        }
        let upstream = Upstream(Server::shared().url().into());
        let (mut enrich, mut transforms) = (Enrich::default(), Transforms::default());
        let double = Proxy::start(upstream.0.clone(), move |request| {
            let path: Vec<_> = request.path.split('/').skip(1).collect();
            match path[..] {
                ["_transform", ref rest @ ..] => transforms.answer(request, rest, &upstream).into(),
                _ => enrich.answer(request, &path, &upstream).unwrap_or(Fault::Pass),
            }
        });
        Self { server: Server::at(double.url()), _double: Some(double) }
    }

    /// The cluster.
    pub fn server(&self) -> &Server {
        &self.server
    }
}

struct Upstream(String);

impl Upstream {
    /// The proxy asks for a fault without awaiting, so this blocks, on a thread of its own.
    fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let call = || {
            let client = reqwest::blocking::Client::builder().no_proxy().build()?;
            let request =
                client.request(method.parse().unwrap_or_default(), format!("{}{path}", self.0));
            let reply =
                body.into_iter().fold(request, |request, body| request.json(body)).send()?;
            reqwest::Result::Ok(Reply::json(reply.status().as_u16(), reply.json()?))
        };
        std::thread::scope(|scope| {
            scope.spawn(call).join().expect("no panic").expect("the server answers")
        })
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.call("GET", path, None).body).unwrap_or_default()
    }

    /// The mapping of the first index that `names` stands for.
    fn mapping(&self, names: &Value) -> Option<Value> {
        let name = names.as_str().or(names[0].as_str())?;
        self.get(&format!("/{name}/_mapping"))
            .as_object()?
            .values()
            .find_map(|index| index.get("mappings"))
            .cloned()
    }
}

fn acknowledged() -> Reply {
    Reply::json(200, json!({ "acknowledged": true }))
}

fn not_found(request: &Request) -> Reply {
    Reply::error(404, "resource_not_found_exception", &request.path)
}
