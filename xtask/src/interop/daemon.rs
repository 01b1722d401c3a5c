use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};

use crate::shell;

/// A server that ends when this is dropped.
pub struct Daemon(Child);

impl Daemon {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        command
            .stdin(Stdio::null())
            .spawn()
            .map(Self)
            .with_context(|| format!("cannot start {:?}", command.get_program()))
    }

    /// Starts a server that prints `listening on URL`, and gives that URL.
    pub fn listening(mut command: Command) -> Result<(Self, String)> {
        let (reader, writer) = std::io::pipe()?;
        let daemon = Self::spawn(command.stdout(writer.try_clone()?).stderr(writer))?;
        // It holds the pipe's other end, which would keep us waiting for a server that has exited.
        drop(command);
        let (mut lines, mut said) = (BufReader::new(reader).lines().map_while(Result::ok), String::new());
        while let Some(line) = lines.next() {
            if let Some(url) = line.strip_prefix("listening on ") {
                std::thread::spawn(move || lines.count());
                return Ok((daemon, url.to_owned()));
            }
            said += &format!("\n{line}");
        }
        bail!("a server ended before it listened{said}")
    }

    pub fn terminate(&mut self) -> Result<ExitStatus> {
        shell::run(Command::new("sh").args(["-c", "kill -TERM $0", &self.0.id().to_string()]))?;
        Ok(self.0.wait()?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
