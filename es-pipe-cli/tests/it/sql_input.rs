//! Queries as the input, on each real database.

use es_pipe::{SqlSource, contract};
use es_pipe_testkit::{Server, mysql_url, postgres_url, unique_name};
use sqlx::{AssertSqlSafe, Connection, Executor};

use crate::load::load;
use crate::support::{Command, Sandbox, documents, sorted, with_kills};
use crate::tables::{metric, types};

/// A table of its own, which statements call `TBL`.
pub(crate) struct Table {
    pub(crate) sandbox: Sandbox,
    url: String,
    name: String,
}

impl Table {
    /// In PostgreSQL, MySQL and SQLite.
    pub(crate) fn in_each() -> [Self; 3] {
        [Some(postgres_url()), Some(mysql_url()), None].map(|url| {
            let sandbox = Sandbox::new();
            let file = format!("sqlite://{}?mode=rwc", sandbox.path("a.db").display());
            Self { sandbox, url: url.unwrap_or(file), name: unique_name("t").replace('-', "_") }
        })
    }

    pub(crate) async fn run(&self, sql: &str) {
        let (url, sql) = (&self.url, AssertSqlSafe(sql.replace("TBL", &self.name)));
        let done = match &url[..2] {
            "po" => sqlx::PgConnection::connect(url).await.unwrap().execute(sql).await.map(drop),
            "my" => sqlx::MySqlConnection::connect(url).await.unwrap().execute(sql).await.map(drop),
            _ => sqlx::SqliteConnection::connect(url).await.unwrap().execute(sql).await.map(drop),
        };
        done.unwrap();
    }

    /// Rows of a number, and a time that `ties` of them share.
    async fn fill(&self, count: usize, ties: usize) {
        let kind = if self.url.starts_with("my") { "datetime(6)" } else { "timestamp" };
        self.run(&format!("create table TBL (n bigint, at {kind})")).await;
        let row = |n| format!("({n}, '2025-03-01 09:00:00.{:06}')", n / ties);
        let rows = Vec::from_iter((0..count).rev().map(row)).join(",");
        self.run(&format!("insert into TBL values {rows}")).await;
    }

    pub(crate) fn read(&self, query: &str, output: &str) -> Command {
        self.sandbox.command([&self.url, output, "--query", &query.replace("TBL", &self.name)])
    }
}

#[tokio::test]
async fn values_keep_their_types_and_every_digit() {
    let own = [
        ("jsonb", "bytea", "'\\xff00'", "timestamp(6)"),
        ("json", "blob", "x'ff00'", "datetime(6)"),
        ("json", "blob", "x'ff00'", "datetime"),
    ];
    for (table, (json, binary, bytes, time)) in Table::in_each().into_iter().zip(own) {
        table.run(&format!(
            "create table TBL (_id text, n bigint, x double precision, ok boolean, s text, j {json}, b {binary}, at {time});
             insert into TBL values ('a', -9223372036854775807, 0.30000000000000004, true, '007 \"é😀',
               '[1.5]', {bytes}, '2025-03-01 09:00:00.123456'), ('b', null, null, null, null, null, null, null)"
        )).await;
        let expected = concat!(
            r#"{"_id":"a","n":-9223372036854775807,"x":0.30000000000000004,"ok":true,"s":"007 \"é😀","#,
            r#""j":[1.5],"b":"/wA=","at":"2025-03-01T09:00:00.123456"}"#,
            "\n",
            r#"{"_id":"b","n":null,"x":null,"ok":null,"s":null,"j":null,"b":null,"at":null}"#,
            "\n",
        );
        for sort in [&[][..], &["--sort", "_id"]] {
            let command = table.read("select * from TBL order by _id -- all\n;", "-").args(sort);
            assert_eq!(command.run().await.exits(0).stdout, expected, "{}", table.url);
        }
        table.run("drop table TBL").await;
    }
}

#[tokio::test]
async fn each_servers_own_types_do_too() {
    let [postgres, mysql, sqlite] = Table::in_each();
    let query = "select 12345678901234567890.123456789::numeric d, array[1, null] a, 'NaN'::float f, \
        '2025-03-01 10:00+01'::timestamptz t";
    let expected = r#"{"d":12345678901234567890.123456789,"a":[1,null],"f":"NaN","t":"2025-03-01T09:00:00+00:00"}"#;
    assert_eq!(
        postgres.read(query, "-").env("PGTZ", "UTC").run().await.exits(0).stdout.trim(),
        expected
    );

    mysql.run("create table TBL (d decimal(30,9), u bigint unsigned, z int(4) zerofill, b bit(9), \
        s varchar(9) collate utf8mb4_bin, t timestamp); insert into TBL values \
        (12345678901234567890.123456789, 18446744073709551615, 7, 257, 'é', '2025-03-01 10:00:00+01:00')").await;
    let expected = r#"{"d":12345678901234567890.123456789,"u":18446744073709551615,"z":7,"b":257,"s":"é","t":"2025-03-01T09:00:00Z"}"#;
    for sort in [&[][..], &["--sort", "t"]] {
        let command = mysql.read("select * from TBL", "-").args(sort);
        assert_eq!(command.run().await.exits(0).stdout.trim(), expected);
    }
    mysql.run("drop table TBL").await;

    sqlite.run("create table TBL (j json); insert into TBL values ('1,\"x\":2'), ('{}')").await;
    let ran = sqlite.read("select * from TBL", "-").run().await.exits(3).says("\"j\" is not valid");
    assert_eq!(ran.stdout, "{\"j\":{}}\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_keeps_its_contract() {
    for table in Table::in_each() {
        table.fill(1500, 400).await;
        table.run("insert into TBL values (1, null), (2, null)").await;
        let builder = SqlSource::builder(&table.url).query(format!("select * from {}", table.name));
        for builder in [builder.clone(), builder.clone().sort("at"), builder.sort("n")] {
            let read = contract::check_source(|| builder.clone().build().unwrap()).await;
            assert_eq!(read.map_err(|error| format!("{error:#}")), Ok(1502), "{}", table.url);
        }
        table.run("drop table TBL").await;
    }
}

#[tokio::test]
async fn a_job_survives_kills_takes_new_rows_and_fails_on_late_ones() {
    let each = async |table: Table| {
        table.fill(900, 7).await;
        let index = Server::shared().index("from-sql");
        let checkpoint = table.sandbox.path("jobs.json").display().to_string();
        let flags = ["--sort", "at", "--rate", "400", "--batch-size", "50"];
        let command = || table.read("select * from TBL", &index.url()).args(flags);
        let again = async || with_kills(command, &checkpoint, 0, 1).await;
        with_kills(command, &checkpoint, 2, 1).await.exits(0);
        table.run("insert into TBL values (900, '2025-03-02 00:00:00')").await;
        again().await.exits(0).says("Piped 1 of 1");
        let stored = documents(&index.sources().await.join("\n"));
        assert_eq!(
            sorted(stored.iter().map(|it| it["n"].as_i64().unwrap())),
            Vec::from_iter(0..901)
        );

        // Retention is no failure, and hides no row that ties with the position, or has no value.
        table.run("delete from TBL where n < 100").await;
        again().await.exits(0).says("Nothing new");
        table.run("delete from TBL where n < 200").await;
        table.run("insert into TBL values (901, '2025-03-02 00:00:00'), (902, null)").await;
        for _ in 0..2 {
            again()
                .await
                .exits(1)
                .says("gained 2 rows")
                .says("--start-over")
                .never_says("Nothing new");
        }
        with_kills(|| command().args(["--allow-missing"]), &checkpoint, 0, 1).await.exits(0);
        again().await.exits(0).says("Nothing new");
        table.run("drop table TBL").await;
    };
    futures::future::join_all(Table::in_each().map(each)).await;
}

/// Rows whose `_id` is their number, two to each second.
async fn fill_with_ids(table: &Table, count: usize) {
    table.run("create table TBL (id bigint, second bigint, v text)").await;
    let rows = Vec::from_iter((0..count).map(|n| format!("({n}, {}, 'old')", n / 2))).join(",");
    table.run(&format!("insert into TBL values {rows}")).await;
}

const WITH_IDS: &str = "select id as _id, second, v from TBL";
const SCHEDULED: [&str; 4] = ["--sort", "second", "--checkpoint", "jobs.json"];

#[tokio::test]
async fn a_job_with_ids_takes_each_row_that_came_or_changed_behind_it_and_no_other() {
    let each = async |table: Table| {
        fill_with_ids(&table, 600).await;
        let ids = async || {
            let ran = table.read(WITH_IDS, "-").args(SCHEDULED).run().await.exits(0);
            let id = |row: &serde_json::Value| row["_id"].to_string().replace('"', "");
            ran.documents().iter().map(id).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(ids().await.split(' ').count(), 600);
        for (change, expected) in [
            ("delete from TBL where id < 50", ""),
            // A busy row leaves the second in which a slow transaction's row lands.
            (
                "update TBL set second = 300 where id = 590; insert into TBL values (600, 295, 'late')",
                "600 590",
            ),
            ("insert into TBL values (601, 300, 'in the final second')", "601"),
            ("update TBL set v = 'again in that second' where id = 601", "601"),
            (
                "update TBL set v = 'new' where id = 70; insert into TBL values (602, null, '')",
                "602 70",
            ),
            // The later state of an id stays the last.
            ("insert into TBL values (100, 30, 'an earlier state')", "100 100"),
        ] {
            table.run(change).await;
            assert_eq!(ids().await, expected, "{change} in {}", table.url);
        }
        table.read(WITH_IDS, "-").args(SCHEDULED).run().await.exits(0).says("up to date");
        table.run("drop table TBL").await;
    };
    futures::future::join_all(Table::in_each().map(each)).await;
}

#[tokio::test]
async fn a_job_that_cannot_tell_which_rows_changed_sends_all_to_an_index_and_none_to_a_file() {
    let [.., table] = Table::in_each();
    fill_with_ids(&table, 1500).await;
    let index = Server::shared().index("changed");
    let to_index = || table.read(WITH_IDS, &index.url()).args(SCHEDULED).run();
    let to_file = || table.read(WITH_IDS, "out.ndjson").args(SCHEDULED).args(["--job", "file"]);
    to_index().await.exits(0);
    to_file().run().await.exits(0);

    table.run("update TBL set v = 'new'").await;
    to_index().await.exits(0).says("Piped 1,500 of 1,500");
    assert!(index.sources().await.iter().all(|source| source.contains("new")));
    to_index().await.exits(0).says("up to date");
    to_file().run().await.exits(1).says("--allow-missing").never_says("up to date");
    assert_eq!(table.sandbox.read("out.ndjson").lines().count(), 1500);

    // A position from before there were sketches may have a stale row behind it already.
    let saved = table.sandbox.read("jobs.json");
    table.sandbox.write("jobs.json", saved.replace(r#""sketch""#, r#""unknown""#));
    to_index().await.exits(0).says("Piped 1,500 of 1,500");
    to_index().await.exits(0).says("up to date");
}

#[tokio::test]
async fn a_saved_value_stays_text_in_the_next_query() {
    for table in Table::in_each() {
        let slash = if table.url.starts_with("my") { "\\\\" } else { "\\" };
        table
            .run(&format!("create table TBL (s text); insert into TBL values ('a''é{slash}')"))
            .await;
        let command = || {
            table.read("select s from TBL", "-").args(["--sort", "s", "--checkpoint", "jobs.json"])
        };
        command().run().await.exits(0).says("Piped 1 of 1");
        table.run("insert into TBL values ('b')").await;
        assert_eq!(command().run().await.exits(0).stdout, "{\"s\":\"b\"}\n");
        table.run("drop table TBL").await;
    }
}

#[tokio::test]
async fn a_query_that_cannot_work_changes_nothing_and_is_named() {
    for table in Table::in_each() {
        table.fill(3, 1).await;
        table.sandbox.write("out.ndjson", "old");
        for (query, flags, code, advice) in [
            ("delete from TBL", "", None, ""),
            ("select 1 a; delete from TBL", "", None, ""),
            ("select * from TBL_not", "", Some(1), "_not"),
            ("select n, n from TBL", "", Some(2), "two columns named \"n\""),
            ("select n from TBL", "--sort at", Some(2), "no column \"at\""),
            ("select n from TBL", "--sort n:desc", Some(2), "ORDER BY"),
            ("select n from TBL", "--checkpoint jobs.json", Some(2), "pass --sort"),
            ("select n from TBL", "--since now-1h", Some(2), "--since does not apply"),
        ] {
            let ran = table.read(query, "out.ndjson").args(flags.split_whitespace()).run().await;
            assert!(code.map_or(ran.code != 0, |code| ran.code == code), "{query}: {ran:?}");
            ran.says(advice);
        }
        assert_eq!(table.sandbox.read("out.ndjson"), "old");
        table.read("select * from TBL", "-").run().await.exits(0).says("Piped 3 of 3");
        table.run("drop table TBL").await;
    }
    for url in ["postgres://ada:SECRET@127.0.0.1:1/db", "mysql://ada:1/SECRET@127.0.0.1:1/db"] {
        let flags = ["-", "--query", "select 1", "--retry-for", "0"];
        assert_ne!(
            Sandbox::new().command([url]).args(flags).run().await.never_says("SECRET").code,
            0
        );
    }
}

#[tokio::test]
async fn a_failure_among_the_rows_fails_the_run() {
    let [postgres, ..] = Table::in_each();
    let query = "select 1 / (9000 - n) from generate_series(1, 9000) n";
    postgres.read(query, "out.ndjson").run().await.exits(1).says("division by zero");
    assert!(postgres.sandbox.files().is_empty());
}

#[tokio::test]
async fn a_load_takes_the_rows_of_a_query_and_a_bad_query_replaces_nothing() {
    for table in Table::in_each() {
        let index = Server::shared().index("rows");
        table.fill(5, 1).await;
        let replace_with = |query: &str| {
            let flags = format!("-delete -data {}", table.url);
            let load = load(&table.sandbox, index.server().url(), index.name(), &flags);
            load.args(["-query", &query.replace("TBL", &table.name)]).run()
        };
        replace_with("select n from TBL where n > 1").await.exits(0);
        assert_eq!(index.count().await, 3);
        assert_ne!(replace_with("select no_such_column from TBL").await.code, 0);
        assert_eq!(index.count().await, 3);
        table.run("drop table TBL").await;
    }
}

#[tokio::test]
async fn a_new_index_takes_every_row_with_its_declared_type() {
    let own = [
        ("boolean", "'infinity'", "true"),
        ("tinyint(1)", "'0000-00-00'", "2"),
        ("boolean", "''", "2"),
    ];
    for (table, (boolean, odd_date, odd_flag)) in Table::in_each().into_iter().zip(own) {
        let lenient = if table.url.starts_with("my") { "set sql_mode = '';" } else { "" };
        table.run(&format!(
            "{lenient} create table TBL (day date, flag {boolean}, price decimal(9,2), x double precision, zip text);
             insert into TBL values ({odd_date}, true, 10, 1, '7'), ('2025-03-01', {odd_flag}, 0.75, 2, '8'),
               (null, false, 2.5, 3, '9')"
        )).await;
        // Only the first query needs its rows looked at.
        for (columns, more) in [("*", "price:double "), ("day, flag, x, zip", "")] {
            let index = Server::shared().index("typed");
            table.read(&format!("select {columns} from TBL"), &index.url()).run().await.exits(0);
            let flag = if odd_flag == "2" { "long" } else { "boolean" };
            assert_eq!(
                types(&index).await,
                format!("day:date flag:{flag} {more}x:double zip:text")
            );
            assert_eq!(index.count().await, 3);
            assert_eq!(metric(&index, "value_count", "day").await, 1);
            if columns == "*" {
                assert_eq!(metric(&index, "sum", "price").await, 13.25);
            }
            if odd_flag == "2" {
                assert_eq!(metric(&index, "sum", "flag").await, 3.0);
            }
        }
        table.run("drop table TBL").await;
    }
}

#[tokio::test]
async fn a_query_runs_in_the_zone_of_the_databases_own_client() {
    let [postgres, mysql, _] = Table::in_each();
    postgres.run("create role TBL login; alter role TBL set timezone = 'Asia/Tokyo'; alter role TBL set datestyle = 'SQL, DMY'").await;
    let (_, place) = postgres.url.split_once('@').unwrap();
    let url = format!("postgres://{}@{place}", postgres.name);
    let query = "select '2025-03-01 20:00Z'::timestamptz::date as day, '05/01/2025'::date as typed";
    let read = || postgres.sandbox.command([&url, "-", "--query", query]);
    let usual = read().run().await;
    let told = read().env("PGTZ", "America/Lima").run().await;
    postgres.run("drop role TBL").await;
    assert_eq!(usual.exits(0).stdout.trim(), r#"{"day":"2025-03-02","typed":"2025-01-05"}"#);
    assert_eq!(told.exits(0).documents()[0]["day"], "2025-03-01");

    mysql.run("create table TBL (t timestamp(3) null); insert into TBL values ('2025-03-01 20:00:00.25')").await;
    let url = format!("{}?timezone=%2B09:00", mysql.url);
    let query = format!("select t, date(t) as day from {}", mysql.name);
    let read = || {
        mysql.sandbox.run([
            &url,
            "-",
            "--query",
            &query,
            "--sort",
            "t",
            "--checkpoint",
            "jobs.json",
        ])
    };
    assert_eq!(
        read().await.exits(0).stdout.trim(),
        r#"{"t":"2025-03-01T20:00:00.250Z","day":"2025-03-02"}"#
    );
    mysql.run("insert into TBL values ('2025-03-01 20:00:00.251')").await;
    read().await.exits(0).says("Piped 1 of 1");
    mysql.run("drop table TBL").await;
}

#[tokio::test]
async fn a_job_that_was_saved_in_utc_stays_in_it() {
    let [Table { sandbox, url, .. }, ..] = Table::in_each();
    let query =
        "select n, '2025-03-01 20:00Z'::timestamptz::date as day from generate_series(1, 2) n";
    let flags = ["--query", query, "--sort", "n", "--checkpoint", "jobs.json"];
    let read = || sandbox.command([&url, "-"]).args(flags).env("PGTZ", "Asia/Tokyo").run();
    assert_eq!(read().await.exits(0).documents()[0]["day"], "2025-03-02");
    let saved = sandbox.read("jobs.json").replace(r#""version":2"#, r#""version":1"#);
    sandbox.write("jobs.json", saved.replace(r#",{"last":{"text":"2"},"rows":1}"#, ""));
    assert_eq!(read().await.exits(0).stdout.trim(), r#"{"n":2,"day":"2025-03-01"}"#);
}
