//! OpenSearch from conda-forge, and Elastic's own builds of Elasticsearch from Maven.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::signal::Signal;

use super::cache::JDK;
use super::daemon::Scratch;
use super::{Cache, Running, file_realm, free_port, security};

/// For short runs, the JVM's optimising compiler costs more than it gains.
const MAIN_JVM: &str = "-Xms2g -Xmx2g -XX:-AlwaysPreTouch -XX:TieredStopAtLevel=1";
const SMALL_JVM: &str = "-Xms512m -Xmx512m -XX:-AlwaysPreTouch -XX:TieredStopAtLevel=1";
const FULL_SPEED_JVM: &str = "-Xms2g -Xmx2g";

/// A search server that can be installed and started as a cluster of one node.
#[derive(Debug, Clone)]
pub struct SearchServer {
    product: Product,
    version: &'static str,
    jvm_options: &'static str,
    is_secured: bool,
    settings: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy)]
enum Product {
    OpenSearch,
    Elasticsearch { artifact: &'static str, sha256: &'static str, jdk: &'static str },
}

impl SearchServer {
    /// The server that most tests use.
    pub fn main() -> Self {
        Self::new(Product::OpenSearch, "3.5.0", MAIN_JVM)
    }

    /// The other products and versions that are tested.
    pub fn others() -> Vec<Self> {
        vec![
            Self::new(Product::OpenSearch, "2.19.1", SMALL_JVM),
            Self::elasticsearch(
                "7.17.28",
                "37004c9bd95165eb41b229204bbb9f311d8099d6db22ec22b2f019664f0a75ab",
            ),
            Self::elasticsearch_8(),
            Self::elasticsearch(
                "9.1.4",
                "21fef423ddbb6340027033af0a332b7edc02535fc3638e065835de3eafd4dbed",
            ),
        ]
    }

    /// The one of the [`others`](Self::others) that Elastic's 8.x clients accept.
    pub fn elasticsearch_8() -> Self {
        let sha256 = "553088b4c0f60f04d7c63da609aaeae372c483159f4fb8013599e91233aab0de";
        Self::elasticsearch("8.19.4", sha256)
    }

    /// Elasticsearch 6.8, the oldest source.
    pub fn legacy() -> Self {
        let product = Product::Elasticsearch {
            artifact: "org.elasticsearch.distribution.zip:elasticsearch-oss",
            sha256: "891975e5f0d084868b05e170eefa4fb1af0b8d73a12cae437a4889d23db408f9",
            jdk: "openjdk=11",
        };
        Self::new(product, "6.8.23", SMALL_JVM)
    }

    /// OpenSearch with its security plugin. Its URL holds the administrator's login.
    pub fn secured() -> Self {
        let mut server = Self::new(Product::OpenSearch, "2.19.1", SMALL_JVM);
        for (key, value) in security::SETTINGS {
            server = server.setting(&format!("plugins.security.{key}"), value);
        }
        Self { is_secured: true, ..server }
    }

    /// Elasticsearch 8 with its security on. Its URL holds the administrator's login.
    pub fn secured_elasticsearch() -> Self {
        let mut server = Self::elasticsearch_8();
        for (key, value) in file_realm::SETTINGS {
            server = server.setting(key, value);
        }
        Self { is_secured: true, ..server }
    }

    fn elasticsearch(version: &'static str, sha256: &'static str) -> Self {
        let artifact = "org.elasticsearch.distribution.integ-test-zip:elasticsearch";
        Self::new(Product::Elasticsearch { artifact, sha256, jdk: JDK }, version, SMALL_JVM)
            .setting("xpack.security.enabled", "false")
    }

    fn new(product: Product, version: &'static str, jvm_options: &'static str) -> Self {
        Self { product, version, jvm_options, is_secured: false, settings: BTreeMap::new() }
            .setting("discovery.type", "single-node")
            .setting("network.host", "127.0.0.1")
            .setting("cluster.routing.allocation.disk.threshold_enabled", "false")
    }

    /// Adds or replaces a node setting.
    pub fn setting(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    /// Runs the JVM as in production, for measuring.
    pub fn at_full_speed(self) -> Self {
        Self { jvm_options: FULL_SPEED_JVM, ..self }
    }

    /// Installs the server if need be, starts it on a free port, and waits until it is ready.
    pub fn start(self, cache: &Cache) -> Result<Running> {
        let (program, prefix) = match self.product {
            Product::OpenSearch => ("opensearch", "OPENSEARCH"),
            Product::Elasticsearch { .. } => ("elasticsearch", "ES"),
        };
        let Self { product, is_secured, .. } = self;
        let name =
            format!("{program}-{}{}", self.version, if is_secured { "-secured" } else { "" });
        let (home, jdk) = self.install(cache, &name)?;
        let (scratch, port, jvm_options) = (Scratch::new()?, free_port()?, self.jvm_options);
        let config = self.configure(&scratch, &home, program, port)?;
        let mut login = String::new();
        if is_secured {
            match product {
                Product::OpenSearch => security::configure(&scratch)?,
                Product::Elasticsearch { .. } => file_realm::configure(&scratch)?,
            }
            login = format!("{}@", security::ADMIN);
        }

        let mut command = scratch.command(home.join("bin").join(program));
        command
            // Elasticsearch 6 knows only the first.
            .env("JAVA_HOME", &jdk)
            .env(format!("{prefix}_JAVA_HOME"), jdk)
            .env(format!("{prefix}_JAVA_OPTS"), jvm_options)
            .env(format!("{prefix}_PATH_CONF"), config)
            .env(format!("{prefix}_TMPDIR"), scratch.create_folder("tmp")?);
        let url = format!("http://{login}127.0.0.1:{port}");
        let health = format!("{url}/_cluster/health?wait_for_status=yellow&timeout=5s");
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let healthy = |_: &Running| http.get(&health).send().is_ok_and(|r| r.status().is_success());
        scratch.spawn(command, Signal::SIGKILL, url)?.wait_until(&name, healthy)
    }

    /// Returns the server's home and its JDK's.
    fn install(&self, cache: &Cache, name: &str) -> Result<(PathBuf, PathBuf)> {
        let version = self.version;
        let Product::Elasticsearch { artifact, sha256, jdk } = self.product else {
            let environment = cache.install(name, |folder| {
                cache.create_environment(folder, &[&format!("opensearch={version}"), JDK])?;
                let home = folder.join("libexec/opensearch");
                if self.is_secured {
                    security::install(cache, &home, &folder.join("lib/jvm"))?;
                }
                create_empty_folders(&home)
            })?;
            return Ok((environment.join("libexec/opensearch"), environment.join("lib/jvm")));
        };
        let jdk = cache.conda(&jdk.replace('=', "-"), &[jdk])?.join("lib/jvm");
        // Security is only a setting here, so one install serves with it and without.
        let name = &format!("elasticsearch-{version}");
        let folder = cache.install(name, |folder| {
            fs::create_dir(folder)?;
            cache.unpack_maven(&format!("{artifact}:{version}:zip"), sha256, folder, &jdk)?;
            for script in fs::read_dir(folder.join(name).join("bin"))? {
                fs::set_permissions(script?.path(), Permissions::from_mode(0o755))?;
            }
            create_empty_folders(&folder.join(name))
        })?;
        Ok((folder.join(name), jdk))
    }

    /// Writes a config folder that keeps everything the server writes out of its home.
    fn configure(
        self,
        scratch: &Scratch,
        home: &Path,
        program: &str,
        port: u16,
    ) -> Result<PathBuf> {
        let config = scratch.create_folder("config")?;
        let shipped = |file: &str| fs::read_to_string(home.join("config").join(file));
        scratch.write("config/log4j2.properties", shipped("log4j2.properties")?)?;
        let jvm_options = shipped("jvm.options")?;
        let without_gc_log = jvm_options.lines().filter(|line| !line.contains("gc.log"));
        scratch.write("config/jvm.options", without_gc_log.collect::<Vec<_>>().join("\n"))?;
        let server = self
            .setting("http.port", port)
            .setting("transport.port", free_port()?)
            .setting("path.data", scratch.create_folder("data")?.display())
            .setting("path.repo", scratch.create_folder("snapshots")?.display())
            // This tells a test where to add a user.
            .setting("node.attr.config_folder", config.display())
            .setting("path.logs", scratch.create_folder("logs")?.display());
        let lines = server.settings.iter().map(|(key, value)| format!("{key}: {value}\n"));
        scratch.write(&format!("config/{program}.yml"), String::from_iter(lines))?;
        Ok(config)
    }
}

/// Packages leave these out, and the server will not start without them.
fn create_empty_folders(home: &Path) -> Result<()> {
    ["plugins", "logs"].into_iter().try_for_each(|name| Ok(fs::create_dir_all(home.join(name))?))
}
