//! Log lines shaped like Filebeat's, which compress about as well as real ones.

use fastrand::Rng;
use jiff::Timestamp;

/// 2025-01-01T00:00:00Z.
const START_MILLISECONDS: i64 = 1_735_689_600_000;

const SERVICES: [&str; 6] = ["checkout", "search", "accounts", "billing", "gateway", "catalog"];
const LEVELS: [&str; 8] = ["info", "info", "info", "info", "info", "debug", "warn", "error"];
const METHODS: [&str; 6] = ["GET", "GET", "GET", "POST", "PUT", "DELETE"];
const RESOURCES: [&str; 6] = ["orders", "users", "products", "carts", "invoices", "sessions"];
const STATUSES: [u16; 10] = [200, 200, 200, 200, 200, 201, 204, 304, 404, 500];
const OUTCOMES: [&str; 6] = [
    "served from the cache",
    "read from the primary database",
    "read from a replica",
    "queued for a background worker",
    "retried once after a timeout",
    "passed to the upstream service",
];

/// `count` distinct lines of about 520 bytes, with no line break. A seed always gives the same ones.
///
/// `@timestamp` starts at 2025-01-01T00:00:00Z and rises by 1 to 20 ms a line, `event.sequence`
/// counts from 0, and `log.offset` rises too. `host.name`, `service.name`, `log.level` and
/// `log.file.path` take few values.
pub fn logs(count: usize, seed: u64) -> Vec<String> {
    log_lines(seed).take(count).collect()
}

/// The lines of [`logs`] as the text of an NDJSON file.
pub fn logs_ndjson(count: usize, seed: u64) -> String {
    log_lines(seed).take(count).map(|line| line + "\n").collect()
}

/// The lines of [`logs`], without end.
pub fn log_lines(seed: u64) -> impl Iterator<Item = String> {
    let mut rng = Rng::with_seed(seed);
    let mut milliseconds = START_MILLISECONDS;
    (0..).map(move |sequence| {
        let time = Timestamp::from_millisecond(milliseconds).expect("a time in range");
        milliseconds += rng.i64(1..=20);
        line(&mut rng, sequence, time)
    })
}

fn line(rng: &mut Rng, sequence: u64, time: Timestamp) -> String {
    fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
        choices[rng.usize(..choices.len())]
    }
    let (service, level) = (pick(rng, &SERVICES), pick(rng, &LEVELS));
    let (method, resource) = (pick(rng, &METHODS), pick(rng, &RESOURCES));
    let (status, outcome) = (pick(rng, &STATUSES), pick(rng, &OUTCOMES));
    let (host, item, bytes) = (rng.u8(1..=8), rng.u32(..1_000_000), rng.u32(100..60_000));
    let (nanoseconds, trace) = (rng.u32(200_000..900_000_000), rng.u128(..));
    let ip = format!("10.{}.{}.{}", rng.u8(..16), rng.u8(..), rng.u8(1..255));
    format!(
        concat!(
            r#"{{"@timestamp":"{:.3}","message":"{} /v2/{}/{} {} in {} ms, {}","#,
            r#""log":{{"level":"{}","offset":{},"file":{{"path":"/var/log/{}.log"}}}},"#,
            r#""host":{{"name":"web-{:02}"}},"service":{{"name":"{}"}},"#,
            r#""http":{{"request":{{"method":"{}"}},"response":{{"status_code":{},"bytes":{}}}}},"#,
            r#""source":{{"ip":"{}"}},"trace":{{"id":"{:032x}"}},"span":{{"id":"{:016x}"}},"#,
            r#""event":{{"sequence":{},"duration":{}}},"#,
            r#""agent":{{"type":"filebeat"}}}}"#,
        ),
        time,
        method,
        resource,
        item,
        status,
        nanoseconds / 1_000_000,
        outcome,
        level,
        sequence * 137,
        service,
        host,
        service,
        method,
        status,
        bytes,
        ip,
        trace,
        rng.u64(..),
        sequence,
        nanoseconds,
    )
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn lines_have_the_size_and_entropy_of_real_logs() {
        let text = logs_ndjson(2000, 1);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(6));
        gzip.write_all(text.as_bytes()).unwrap();
        let percent = gzip.finish().unwrap().len() * 100 / text.len();

        assert!((505..=535).contains(&(text.len() / 2000)), "{} bytes", text.len() / 2000);
        assert!((14..=16).contains(&percent), "{percent}%");
    }

    #[test]
    fn a_seed_always_gives_the_same_numbered_json_lines() {
        assert_eq!(logs(50, 7), logs(50, 7));
        assert_ne!(logs(50, 7), logs(50, 8));
        let last: serde_json::Value = serde_json::from_str(&logs(50, 7)[49]).unwrap();
        assert_eq!(last["event"]["sequence"], 49);
    }
}
