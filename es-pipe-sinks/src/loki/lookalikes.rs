//! Streams that a group's selector matches, but that are not the group's. No I/O.
//!
//! A selector matches any stream that has its labels, whatever others the stream has. So the streams
//! that Loki lists for it show what the selector must rule out.

use std::collections::{BTreeSet, HashMap};

use es_pipe_client::loki::Pairs;

use super::Labels;
use super::entry::{SERVICE, may_imply_service};
use super::group::Group;

#[derive(Default)]
pub(super) struct Lookalikes {
    /// Labels that none of the job's streams has.
    pub(super) extra_names: BTreeSet<String>,
    /// By the key of a stream that has no `service_name`, those that Loki has with its other labels.
    services: HashMap<u64, Vec<String>>,
}

impl Lookalikes {
    pub(super) fn among(listed: Vec<Pairs>, group: Group<'_>) -> Self {
        let mut found = Self::default();
        for mut stream in listed {
            // Loki's own labels divide a stream, and make no other one.
            stream.retain(|name, _| !name.starts_with("__"));
            let service = stream.remove(SERVICE);
            found.extra_names.extend(stream.keys().filter(|name| !group.knows(name)).cloned());
            let key = Labels::from_iter(stream).key(0);
            found.services.entry(key).or_default().extend(service);
        }
        found
    }

    /// The values of `service_name` that Loki may have given this stream, including none. `None`
    /// unless another stream differs from it only in that label.
    pub(super) fn own_services(&self, labels: &Labels) -> Option<BTreeSet<&str>> {
        let services = self.services.get(&labels.key(0))?.iter().map(String::as_str);
        let (own, others): (BTreeSet<_>, _) =
            services.partition(|service| may_imply_service(labels, service));
        (!others.is_empty()).then(|| own.into_iter().chain([""]).collect())
    }
}
