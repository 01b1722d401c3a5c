use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::shell;

pub const TIME_TO_START: Duration = Duration::from_secs(120);

/// Distinct ports of 127.0.0.1 that were free just now, for servers that cannot choose their own.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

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

    /// Starts a server, and waits until it listens on `port` of 127.0.0.1.
    pub fn on_port(command: &mut Command, port: u16) -> Result<Self> {
        let (mut daemon, started) = (Self::spawn(command)?, Instant::now());
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            let is_starting = daemon.0.try_wait()?.is_none() && started.elapsed() < TIME_TO_START;
            ensure!(is_starting, "{:?} did not start to listen", command.get_program());
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(daemon)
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

    /// `name` is such as `STOP` or `CONT`.
    pub fn signal(&self, name: &str) -> Result<()> {
        shell::run(Command::new("sh").args(["-c", "kill -$0 $1", name, &self.0.id().to_string()]))
    }

    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal("TERM")?;
        Ok(self.0.wait()?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
