//! The `es-pipe` binary.

fn main() -> std::process::ExitCode {
    es_pipe_cli::main()
}
