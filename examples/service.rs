//! A service that streams its own structs into an index, with back-pressure and a clean shutdown:
//! `service http://localhost:9200/readings`.

use es_pipe::{
    BulkSink, ConnectionOptions, Pipeline, RejectsFile, Result, Sender, Target, channel,
};

#[derive(serde::Serialize)]
struct Reading {
    /// A member named `_id` becomes the document's id.
    #[serde(rename = "_id")]
    number: u32,
    celsius: f32,
}

async fn serve(readings: &Sender) -> Result<()> {
    for number in 0..1000 {
        // This waits while the cluster is behind, so memory stays bounded.
        let receipt = readings.send(&Reading { number, celsius: 21.5 }).await?;
        if number % 500 == 0 {
            // Await a receipt where something must wait until its value is stored.
            receipt.await?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let target = Target::parse(&std::env::args().nth(1).unwrap_or_default())?;
    let sink = BulkSink::for_target(&target, &ConnectionOptions::default())?;
    let (readings, source) = channel(1024);
    let run = tokio::spawn(Pipeline::new(source, sink).rejects(RejectsFile::in_folder(".")).run());

    let served = tokio::select! {
        served = serve(&readings) => served,
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    // With the last sender gone, the run delivers what it holds and ends. If it failed, its error
    // is the cause of any that `serve` had.
    drop(readings);
    println!("{}", run.await??);
    served
}
