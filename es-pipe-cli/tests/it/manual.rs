//! Runs the manual: each page's `sh` blocks in order, and what the `text` block after one shows.

use std::os::unix::fs::symlink;
use std::path::Path;

use es_pipe_testkit::{FullCluster, TestLoki};

use crate::support::{BINARY, Sandbox, repository};

/// `cargo test --workspace` has built the examples, beside the binary.
const PRELUDE: &str = r#"set -euo pipefail; exec 2>&1
es-pipe() { "$ES_PIPE" "$@"; }
cargo() { local name=$3; shift 3; [ "${1:-}" = -- ] && shift; "$(dirname "$ES_PIPE")/examples/$name" "$@"; }
"#;

fn pages() -> Vec<std::path::PathBuf> {
    let docs =
        std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain([repository().join("README.md")])
        .collect()
}

/// Each script, and the output that is shown right after it.
fn scripts(page: &str) -> Vec<(&str, &str)> {
    let parts: Vec<_> = page.split("```").collect();
    let shown = |at: usize| {
        parts.get(at + 2).filter(|_| parts[at + 1].trim().is_empty())?.strip_prefix("text\n")
    };
    let script = |at: usize| Some((parts[at].strip_prefix("sh\n")?, shown(at).unwrap_or_default()));
    (1..parts.len()).step_by(2).filter_map(script).collect()
}

#[tokio::test]
async fn every_command_in_the_manual_works_and_prints_what_is_shown() {
    let (mut blocks, mut wrong) = (0, String::new());
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let (sandbox, cluster, loki) =
            (Sandbox::new(), FullCluster::start(), TestLoki::for_backfills());
        symlink(repository().join("examples"), sandbox.path("examples")).unwrap();
        let on_test_servers = |text: &str| {
            text.replace("http://localhost:9200", cluster.server().url())
                .replace("http://localhost:3100", loki.url())
        };
        for (script, shown) in scripts(&text) {
            let script = PRELUDE.to_owned() + &on_test_servers(script);
            let ran = sandbox.program("bash", ["-c", &script]).env("ES_PIPE", BINARY).run().await;
            // An ellipsis stands for what differs from run to run.
            let missing =
                on_test_servers(shown).split(['\n', '…']).any(|part| !ran.stdout.contains(part));
            if ran.code != 0 || missing {
                wrong += &format!(
                    "{} shows:\n{shown}but exit {} came after:\n{}\n",
                    page.display(),
                    ran.code,
                    ran.stdout
                );
            }
            blocks += 1;
        }
        if text.contains("localhost:9200") {
            let indices = cluster.server().ok("GET", "demo-*/_alias", None).await;
            let indices = indices.as_object().unwrap().keys().cloned();
            for path in indices.chain([
                "_index_template/open-knowledge-format".into(),
                "_ingest/pipeline/demo-*".into(),
            ]) {
                cluster.server().request("DELETE", &path, None).await;
            }
        }
    }
    assert!(wrong.is_empty() && blocks > 20, "{wrong}");
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split_once(')')).map(|(link, _)| link)
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading(&target, anchor)),
                "{}: {link}",
                page.display()
            );
        }
    }
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let slug = |line: &str| {
        line.trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    std::fs::read_to_string(page)
        .unwrap()
        .lines()
        .any(|line| line.starts_with('#') && slug(line) == anchor)
}
