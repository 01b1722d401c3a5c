//! The whole of `greentic-dev` and `greentic-mcp-gen`: each starts the `greentic` beside it, under its own name.
//!
//! Cargo, wheels and npm packages cannot install a link. These programs do not use our library, so they stay small.

use std::env;
use std::io::{self, Write};
use std::process::{Command, ExitCode};

pub(crate) fn run_greentic_as(name: &str) -> ExitCode {
    let ran = env::current_exe().and_then(|ours| ours.canonicalize()).and_then(|ours| {
        let mut greentic = Command::new(ours.with_file_name("greentic").with_extension(env::consts::EXE_EXTENSION));
        hand_over(greentic.args(["--as-program", name]).args(env::args_os().skip(1)))
    });
    ran.unwrap_or_else(|error| {
        let hint = "keep the two programs in one folder, or make this name a link to `greentic`";
        writeln!(io::stderr(), "error: `{name}` cannot start `greentic`: {error}\nhint: {hint}").ok();
        ExitCode::from(2)
    })
}

/// The command replaces this process, so signals reach it directly.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    Ok(command.status()?.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
