//! A transform that turns an order into one record for each of its items.

use es_pipe::{Error, Pipeline, Record, Result, StdoutSink, StreamSource, Transform};
use serde_json::json;

struct OnePerItem;

impl Transform for OnePerItem {
    fn apply(&mut self, order: Record, out: &mut Vec<Record>) -> Result<()> {
        // An error rejects this order alone.
        let id = order.id().ok_or_else(|| Error::other("the order has no id"))?;
        let items = order.get("items").into_iter().flat_map(|items| items.elements());
        for (number, item) in items.enumerate() {
            out.push(Record::parse(item.json().to_vec())?.with_id(format!("{id}-{number}")));
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let orders = StreamSource::from_values([
        json!({ "_id": "a", "items": [{ "sku": "00123" }, { "sku": "00124" }] }),
        json!({ "_id": "b", "items": [] }),
    ]);
    let report = Pipeline::new(orders, StdoutSink::new()).transform(OnePerItem).run().await?;
    eprintln!("{report}");
    Ok(())
}
