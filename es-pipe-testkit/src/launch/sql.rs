//! PostgreSQL and MySQL from conda-forge, with no password and no care for durability.

use std::path::PathBuf;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::daemon::Scratch;
use super::{Cache, Running, free_port, run_quietly};

/// Installs PostgreSQL if need be, and gives the folder of its programs.
pub fn postgres_programs(cache: &Cache) -> Result<PathBuf> {
    Ok(cache.conda("postgresql-18", &["postgresql=18"])?.join("bin"))
}

/// Installs PostgreSQL if need be, starts it on a free port, and waits until it is ready.
pub fn postgres(cache: &Cache) -> Result<Running> {
    let programs = postgres_programs(cache)?;
    let scratch = Scratch::new()?;
    let data = scratch.join("data");
    run_quietly((scratch.command(programs.join("initdb")).arg(&data)).args([
        "--username=postgres",
        "--auth=trust",
        "--encoding=UTF8",
        "--no-sync",
    ]))?;

    let port = free_port()?;
    let mut command = scratch.command(programs.join("postgres"));
    command.arg("-D").arg(data).args([
        "--listen_addresses=127.0.0.1",
        &format!("--port={port}"),
        "--unix_socket_directories=",
        "--fsync=off",
    ]);
    let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
    // SIGQUIT is its immediate shutdown, which unlike SIGKILL frees its shared memory.
    let running = scratch.spawn(command, Signal::SIGQUIT, url)?;
    running.wait_until("postgresql", logged("ready to accept connections"))
}

/// Installs MySQL if need be, starts it on a free port, and waits until it is ready.
pub fn mysql(cache: &Cache) -> Result<Running> {
    let program = cache.conda("mysql-9", &["mysql-server=9"])?.join("bin/mysqld");
    let scratch = Scratch::new()?;
    let mysqld = || {
        let mut command = scratch.command(program.clone());
        command.arg("--no-defaults").arg(format!("--datadir={}", scratch.join("data").display()));
        command.args(["--skip-log-bin", "--performance-schema=OFF", "--mysqlx=OFF"]);
        command
    };
    run_quietly(mysqld().arg("--initialize-insecure"))?;

    let port = free_port()?;
    let first_statement = scratch.write("init.sql", "CREATE DATABASE espipe;\n")?;
    let mut command = mysqld();
    command.args([
        "--bind-address=127.0.0.1",
        &format!("--port={port}"),
        &format!("--socket={}", scratch.join("socket").display()),
        &format!("--init-file={}", first_statement.display()),
        "--innodb-flush-log-at-trx-commit=0",
    ]);
    let url = format!("mysql://root@127.0.0.1:{port}/espipe");
    let running = scratch.spawn(command, Signal::SIGKILL, url)?;
    running.wait_until("mysql", logged("ready for connections"))
}

fn logged(phrase: &str) -> impl Fn(&Running) -> bool {
    move |running| String::from_utf8_lossy(&running.log()).contains(phrase)
}
