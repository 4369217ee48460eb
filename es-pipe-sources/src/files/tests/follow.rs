//! Logs that grow and are rotated.

use std::fs;
use std::time::{Duration, Instant};

use es_pipe_core::{Batch, Source, SourceContext, SourceInfo, async_trait};

use super::*;

/// A folder, and a job that follows logs in it.
struct Followed {
    folder: tempfile::TempDir,
    sink: MemorySink,
    rejects: MemorySink,
    saves: MemoryCheckpoint,
    complaints: Arc<Mutex<Vec<String>>>,
}

impl Followed {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let complaints = Arc::default();
        Self {
            folder,
            sink: MemorySink::new(),
            rejects: MemorySink::new(),
            saves: MemoryCheckpoint::new(),
            complaints,
        }
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, text: impl AsRef<[u8]>) {
        let file = fs::File::options().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(text.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn copy_and_truncate(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path(to)).unwrap();
        fs::write(self.path(from), "").unwrap();
    }

    fn builder(&self, name: &str) -> FileSourceBuilder {
        FileSource::builder([self.path(name)]).follow(true)
    }

    /// Runs the job while `meanwhile` does.
    async fn run(&self, builder: FileSourceBuilder, meanwhile: impl Future<Output = ()>) {
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let pipeline = Pipeline::new(builder.build().unwrap(), self.sink.clone())
            .rejects(self.rejects.clone());
        let pipeline = pipeline.checkpoint(self.saves.clone()).observe(noting(&self.complaints));
        let running = tokio::spawn(pipeline.stop_when(async { drop(stopped.await) }).run());
        meanwhile.await;
        drop(stop);
        assert_eq!(running.await.unwrap().unwrap_err().kind(), ErrorKind::Stopped);
    }

    /// Waits for as many messages as are expected, which must be those, in any order.
    async fn has(&self, expected: &str) {
        until(|| self.sink.lines().len() >= expected.split(' ').count()).await;
        let mut messages: Vec<_> =
            self.sink.records().iter().map(|it| it.text("message").unwrap().into_owned()).collect();
        messages.sort();
        assert_eq!(messages.join(" "), expected);
    }
}

async fn until(is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() && start.elapsed() < Duration::from_secs(60) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn each_line_comes_once_through_either_kind_of_rotation() {
    let job = Followed::new();
    job.append("a.log.9", "history\n");
    let writing = async {
        job.append("a.log", "a\nb");
        job.has("a").await;
        job.append("a.log", "b\n");
        job.rename("a.log", "a.log.1");
        job.append("a.log", "d\n");
        job.append("a.log.1", "c\n");
        job.has("a bb c d").await;
        job.append("a.log", "e\n");
        job.rename("a.log.1", "a.log.2");
        job.copy_and_truncate("a.log", "a.log.1");
        job.append("a.log", "f\ng\nh\n");
        job.has("a bb c d e f g h").await;
    };
    job.run(job.builder("a.log"), writing).await;
    assert_eq!(*job.complaints.lock().unwrap(), [""; 0]);
}

#[tokio::test]
async fn rotations_while_the_job_is_not_running_lose_and_repeat_nothing() {
    for name in ["a.log", "a.log*"] {
        let job = Followed::new();
        job.append("a.log", "a\n");
        job.run(job.builder(name), job.has("a")).await;

        job.append("a.log.2.gz", gzip("a\nb\n"));
        fs::write(job.path("a.log"), "c\n").unwrap();
        job.copy_and_truncate("a.log", "a.log.1");
        job.append("a.log", "d\n");
        job.run(job.builder(name), job.has("a b c d")).await;

        job.append("a.log", "e\n");
        job.rename("a.log", "a.log-20250301");
        job.append("a.log", "d\nf\n");
        job.run(job.builder(name), job.has("a b c d d e f")).await;
    }
}

#[tokio::test]
async fn a_log_that_was_compressed_with_xz_or_bzip2_meanwhile_is_read_on() {
    for (name, packed) in [("a.log.1.xz", XZ), ("a.log.1.bz2", BZIP2)] {
        let job = Followed::new();
        job.append("a.log", "a\n");
        job.run(job.builder("a.log"), job.has("a")).await;
        job.append(name, packed);
        fs::write(job.path("a.log"), "c\n").unwrap();
        job.run(job.builder("a.log"), job.has("a b c")).await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn rotated_files_are_found_at_the_other_end_of_a_link() {
    let job = Followed::new();
    fs::create_dir(job.path("pod")).unwrap();
    let link = |target: &str| {
        let _ = fs::remove_file(job.path("app.log"));
        std::os::unix::fs::symlink(target, job.path("app.log")).unwrap();
    };
    job.append("pod/0.log.20250101-000000", "history\n");
    job.append("pod/0.log", "a\n");
    link("pod/0.log");
    job.run(job.builder("app.log"), job.has("a")).await;

    job.append("pod/0.log.20250301-120000.gz", gzip("a\nb\n"));
    fs::remove_file(job.path("pod/0.log")).unwrap();
    job.append("pod/0.log.20250301-130000", "c\n");
    job.append("pod/0.log", "d\n");
    job.run(job.builder("app.log"), job.has("a b c d")).await;

    job.append("pod/0.log", "e\n");
    job.append("pod/1.log", "f\n");
    job.append("pod/2.log", "g\n");
    link("pod/2.log");
    job.run(job.builder("app.log"), job.has("a b c d e f g")).await;
}

#[tokio::test]
async fn rotated_files_with_the_same_text_are_each_read() {
    for rotate in [Followed::rename, Followed::copy_and_truncate] {
        let job = Followed::new();
        job.append("a.log", "tick\n");
        job.run(job.builder("a.log"), job.has("tick")).await;
        for rotated in ["a.log.3", "a.log.2", "a.log.1"] {
            rotate(&job, "a.log", rotated);
            job.append("a.log", "tick\n");
        }
        job.run(job.builder("a.log"), job.has("tick tick tick tick")).await;
        job.append("a.log", "z\n");
        job.run(job.builder("a.log"), job.has("tick tick tick tick z")).await;
    }
}

#[tokio::test]
async fn a_copy_of_a_log_is_not_read_again() {
    let job = Followed::new();
    let long = "a".repeat(2000);
    job.append("a.log", format!("{long}\n"));
    job.run(job.builder("a.log"), job.has(&long)).await;
    fs::copy(job.path("a.log"), job.path("a.log.1")).unwrap();
    job.append("a.log", "b\n");
    let writing = async {
        job.has(&format!("{long} b")).await;
        // A rotated file that appears is judged no sooner than the copy is.
        job.append("a.log.2", "c\n");
        job.append("a.log.2.gz", gzip("c\n"));
        job.has(&format!("{long} b c")).await;
        job.append("a.log", "d\n");
        job.has(&format!("{long} b c d")).await;
    };
    job.run(job.builder("a.log"), writing).await;
}

#[tokio::test]
async fn a_writer_that_keeps_its_offset_after_a_truncation_loses_no_line() {
    let job = Followed::new();
    let mut writer = fs::File::create(job.path("a.log")).unwrap();
    let long = "a".repeat(2000);
    writeln!(writer, "{long}").unwrap();
    job.run(job.builder("a.log"), job.has(&long)).await;
    for (rotated, line) in [("a.log.3", "b"), ("a.log.2", "c"), ("a.log.1", "d")] {
        job.copy_and_truncate("a.log", rotated);
        writeln!(writer, "{line}").unwrap();
    }
    job.run(job.builder("a.log"), job.has(&format!("{long} b c d"))).await;
    assert_eq!(*job.complaints.lock().unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_glob_takes_new_files_that_start_alike_and_waits_for_a_stack_trace() {
    let job = Followed::new();
    let writing = async {
        job.append("a.log", "start\n\tat\n");
        job.has("start\n\tat").await;
        job.append("b.log", "start\n\tat\n");
        job.has("start\n\tat start\n\tat").await;
    };
    job.run(job.builder("*.log").record_start(r"^\S"), writing).await;
}

#[tokio::test]
async fn text_that_is_truncated_away_unread_is_reported() {
    let job = Followed::new();
    let writing = async {
        job.append("a.log", "a\nhalf");
        job.has("a").await;
        fs::write(job.path("a.log"), "b\n").unwrap();
        job.has("a b").await;
        until(|| !job.complaints.lock().unwrap().is_empty()).await;
    };
    job.run(job.builder("a.log"), writing).await;
    assert!(job.complaints.lock().unwrap()[0].contains("from line 2 on is lost"));
}

/// Version 2 of the format. A job that holds this must resume in every release.
#[tokio::test]
async fn a_stored_position_of_a_log_resumes() {
    let job = Followed::new();
    // The first release did not see such a file, so its history does not cover it.
    job.append("a.log.1.xz", XZ);
    let unseen = fs::File::options().write(true).open(job.path("a.log.1.xz")).unwrap();
    unseen.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    job.append("a.log", "one\ntwo\n");
    let one = json!({ "offset": 0, "length": 3, "hash": "911faba7321fe1a0" });
    let log = json!({ "version": 2, "path": job.path("a.log"), "file": [0, 0], "offset": 4, "line": 2, "head": one, "last_record": one });
    let saved =
        [(String::new(), json!({ "version": 2, "history_until": [0, 0] })), ("1 a".into(), log)];
    let mut source = job.builder("a.log").build().unwrap();
    source.open(&SourceContext::default().with_positions(saved)).await.unwrap();
    let beginning = source.read().await.unwrap().unwrap();
    assert_eq!(beginning.position().unwrap()["history_until"], json!([1, 0]));
    let batch = source.read().await.unwrap().unwrap();
    let record = batch.records().next().unwrap();
    assert_eq!(
        (batch.partition(), record.json(), record.location().line()),
        ("1 a", &br#"{"message":"two"}"#[..], Some(2))
    );
}

/// Ends a followed log at its last line, as the contract needs, and takes each batch as saved.
struct UntilLine(FileSource, u64, bool);

#[async_trait]
impl Source for UntilLine {
    fn info(&self) -> SourceInfo {
        self.0.info()
    }

    async fn open(&mut self, context: &SourceContext) -> es_pipe_core::Result<()> {
        let line = |name| context.position::<Value>(name).unwrap().unwrap()["line"].as_u64();
        self.2 = context.partitions().any(|name| line(name) > Some(self.1));
        self.0.open(context).await
    }

    async fn read(&mut self) -> es_pipe_core::Result<Option<Batch>> {
        if self.2 {
            return Ok(None);
        }
        let batch = self.0.read().await?.unwrap();
        self.2 = batch.records().any(|record| record.location().line() == Some(self.1));
        // A new log's partition is named by the time, which differs from one reading to the next.
        let name = if batch.partition().is_empty() { "" } else { "log" };
        let position = batch.position().unwrap().clone();
        Ok(Some(Batch::from_iter(batch).in_partition(name).at(position)))
    }
}

#[tokio::test]
async fn a_followed_log_keeps_the_source_contract() {
    let job = Followed::new();
    job.append("a.log", es_pipe_testkit::logs_ndjson(100, 1));
    let source = || UntilLine(job.builder("a.log").build().unwrap(), 100, false);
    assert_eq!(contract::check_source(source).await.unwrap(), 100);
}
