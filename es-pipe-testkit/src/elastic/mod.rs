//! A cluster with enrich policies and transforms: a real one if a variable names it, or else a
//! double of those APIs in front of the main server.

mod enrich;
mod transforms;
mod upstream;

use self::enrich::Enrich;
use self::transforms::Transforms;
use self::upstream::Upstream;
use crate::{Fault, Proxy, Server, variables};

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
