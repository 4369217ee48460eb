//! `es-pipe migrate`, with labels for Filebeat's documents.

use es_pipe_cli::{LabelExtractor, Labels, Migration, Record};

struct Filebeat;

impl LabelExtractor for Filebeat {
    fn labels(&self, log: &Record) -> Option<Labels> {
        let labels = Labels::new()
            .with("job", "logs")
            .with("level", log.text("log.level").unwrap_or_default().to_lowercase())
            .with_field("app", log.get("fields.service_name"))
            .with_field("node_name", log.get("host.name"))
            .with_field("logger_name", log.get("log.logger"));
        Some(labels)
    }

    fn metadata(&self, log: &Record) -> Labels {
        Labels::new().with_field("trace_id", log.get("trace.id"))
    }
}

fn main() -> std::process::ExitCode {
    Migration::new(Filebeat).main()
}
