//! Generated tools against a real Jupyter Server, whose description has the uploads and downloads that Kinto's lacks.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::Bench;
use super::peers::{Peers, programs_from_pip};
use crate::shell;
use xtask::daemon::{Daemon, free_ports};

const VERSION: &str = "2.21.3";

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    let programs = programs_from_pip("jupyter-server", VERSION)?;
    // Whoever has the token can run programs there, so other users of the machine must not be able to know it.
    let token = shell::output(peers.python().args(["-c", "import secrets; print(secrets.token_hex(), end='')"]))?;
    let [port] = free_ports()?;
    fs_err::create_dir(bench.path("files"))?;
    let mut server = bench.inside(Command::new(programs.join("jupyter-server")));
    server.args(["--ip=127.0.0.1", &format!("--port={port}"), "--ServerApp.port_retries=0", "--allow-root"]);
    server.args(["--ServerApp.root_dir=files", "--log-level=ERROR", "--FileContentsManager.delete_to_trash=False"]);
    server.env("HOME", bench.path("")).env("JUPYTER_TOKEN", &token).stdout(Stdio::null());
    let _jupyter = Daemon::on_port(&mut server, port)?;
    let mut script = bench.inside(peers.python());
    script.arg(peers.folder.join("resources.py")).arg(bench.program()).env("JUPYTER_TOKEN", &token);
    shell::run(script.args(["jupyter", &format!("http://127.0.0.1:{port}")]))
}
