//! Catches `es-pipe *.ndjson`, where the shell makes the last input the output.

use std::io::{self, IsTerminal};
use std::path::Path;

use es_pipe::{Error, ErrorKind, JobPlan, Result};

use crate::run::{Session, printable};

/// Refuses a file that no output would be named like, and on a terminal asks about any other.
pub(super) async fn check_output_is_meant(plan: &JobPlan, session: &Session) -> Result<()> {
    let Some(output) = plan.output().path().filter(|path| path.is_file()) else { return Ok(()) };
    let inputs = plan.input().paths();
    let name = printable(&output.to_string_lossy());
    let end = extension(output);
    // Parquet is made of other files, but among its own kind it is more likely one more input.
    let is_converted = end == "parquet" && inputs.iter().any(|input| extension(input) != end);
    if inputs.len() > 1 && !is_converted && !["ndjson", "jsonl", "csv", "tsv"].contains(&&*end) {
        return Err(Error::usage(format!(
            "{name} exists and looks like one more input; name the output last, \
             or pass --output-format {} to replace it",
            if end == "parquet" { "parquet" } else { "ndjson" }
        )));
    }
    let is_like_the_inputs = !inputs.is_empty()
        && inputs.iter().all(|input| input.extension() == output.extension() && input != output);
    let is_deliberate = session.is_dry_run() || session.args().checkpoint.is_some();
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    if !is_like_the_inputs || is_deliberate || !can_ask {
        return Ok(());
    }
    eprint!("{name} exists, and is named like the inputs. Replace it with their records? [y/N] ");
    let answer = async { Ok(tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?) };
    match session.unless_stopped(answer).await?.transpose()?.map(|line| line.trim().to_lowercase())
    {
        Some(yes) if yes == "y" || yes == "yes" => Ok(()),
        _ => {
            Err(Error::new(ErrorKind::Usage, format!("{name} is left alone; name the output last")))
        }
    }
}

/// In lower case, and before any `.gz` or `.zst`.
fn extension(path: &Path) -> String {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    name.rsplit_once('.').map_or("", |(_, end)| end).into()
}
