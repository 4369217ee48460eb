//! What runs beside the work: signals, progress and metrics.

use es_pipe::Result;
use serde_json::json;

use super::console::LogLevel;
use super::report_file::ReportFile;
use super::session::Session;
use super::signals::Signals;
use super::{metrics_server, progress};

impl Session {
    pub(super) async fn start(&self) -> Result<()> {
        tokio::spawn(self.clone().handle_signals(Signals::listen()?));
        if let Some(path) = &self.args().report {
            self.state().report_file = Some(ReportFile::check(path, self.args().shard)?);
        }
        if let Some(address) = self.args().metrics {
            metrics_server::serve(address, self.clone()).await?;
        }
        tokio::spawn(progress::show(self.clone()));
        Ok(())
    }

    async fn handle_signals(self, mut signals: Signals) {
        let first = signals.next().await;
        self.set_signal(first);
        let session = self.clone();
        // A stderr that nobody reads must not keep us from the second signal.
        tokio::task::spawn_blocking(move || {
            let advice = "finishing what is in flight; a second signal exits at once";
            session.say(
                LogLevel::Warn,
                "signal",
                &format!("{}: {advice}", first.name()),
                json!({}),
            );
        });
        self.set_signal(signals.next().await);
        self.exit_at_once().await;
    }
}
