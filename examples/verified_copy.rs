//! Copies an index with its definitions, and proves that both sides agree. Run again, it takes what
//! is new.

use std::process::ExitCode;

use es_pipe::Job;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [from, to] = &arguments[..] else {
        eprintln!("name two indices");
        return ExitCode::FAILURE;
    };
    match Job::new(from, to).with_definitions().verify().checkpoint("copy.json").run().await {
        Ok(report) => {
            println!("{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{:?} after {} documents: {error:#}", error.kind(), error.report().written());
            error.remedies().iter().for_each(|remedy| eprintln!("You could {remedy}."));
            ExitCode::FAILURE
        }
    }
}
