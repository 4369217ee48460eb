//! Shell completions and the man page, made from the same definitions as `--help`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::invocation::Invocation;
use crate::run::{self, RunArgs};

#[derive(clap::Args)]
pub(crate) struct ManualArgs {
    /// Print a completion script for this shell
    #[arg(long, value_name = "SHELL", ignore_case = true, exclusive = true)]
    completions: Option<Shell>,

    /// Print the man page, for `man -l -`
    #[arg(long, exclusive = true)]
    man: bool,
}

impl ManualArgs {
    pub(crate) fn print_if_asked(
        &self,
        invocation: &Invocation,
        whole: impl FnOnce() -> Command,
    ) -> Option<ExitCode> {
        if self.completions.is_none() && !self.man {
            return None;
        }
        Some(run::main(invocation, RunArgs::default(), async |_| {
            let mut command = whole();
            let mut text = Vec::new();
            command = command.version(env!("CARGO_PKG_VERSION")).disable_help_subcommand(true);
            match self.completions {
                Some(shell) => {
                    clap_complete::generate(shell, &mut command, invocation.name(), &mut text);
                }
                None => write_man_page(command, &mut text)?,
            }
            run::print(String::from_utf8_lossy(&text))
        }))
    }
}

/// One page, with a section for each subcommand.
fn write_man_page(command: Command, out: &mut Vec<u8>) -> io::Result<()> {
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    for subcommand in command.get_subcommands() {
        let page = Man::new(subcommand.clone());
        let mut text = Vec::new();
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        writeln!(out, ".SH \"THE {} COMMAND\"", subcommand.get_name().to_uppercase())?;
        out.extend(String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS ").bytes());
    }
    writeln!(out, ".SH \"EXIT STATUS\"\n.nf\n{}\n.fi", run::EXIT_CODES)
}
