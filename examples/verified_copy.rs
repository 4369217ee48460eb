//! Copies an index with its definitions, and proves that both sides agree.

use es_pipe::{Error, Job, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [from, to] = &arguments[..] else { return Err(Error::usage("name two indices")) };
    println!("{}", Job::new(from, to).with_definitions().verify().run().await?);
    Ok(())
}
