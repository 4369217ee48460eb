//! The real server behind the doubles, and the replies that they share.

use serde_json::{Value, json};

use crate::{Reply, Request};

pub(super) struct Upstream(pub(super) String);

impl Upstream {
    /// The proxy asks for a fault without awaiting, so this blocks, on a thread of its own.
    pub(super) fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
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

    pub(super) fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.call("GET", path, None).body).unwrap_or_default()
    }

    /// The mapping of the first index that `names` stands for.
    pub(super) fn mapping(&self, names: &Value) -> Option<Value> {
        let name = names.as_str().or(names[0].as_str())?;
        self.get(&format!("/{name}/_mapping"))
            .as_object()?
            .values()
            .find_map(|index| index.get("mappings"))
            .cloned()
    }
}

pub(super) fn acknowledged() -> Reply {
    Reply::json(200, json!({ "acknowledged": true }))
}

pub(super) fn not_found(request: &Request) -> Reply {
    Reply::error(404, "resource_not_found_exception", &request.path)
}
