//! Generated tools against a real Kinto, a JSON store that has merge patches, ETags and paging by token.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::Bench;
use super::peers::{Peers, programs_from_pip};
use crate::shell;
use xtask::daemon::{Daemon, free_ports};

const VERSION: &str = "26.5.0";

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    let programs = programs_from_pip("kinto", VERSION)?;
    let [port] = free_ports()?;
    fs_err::write(bench.path("kinto.ini"), configuration(port))?;
    let mut server = bench.inside(Command::new(programs.join("pserve")));
    let _kinto = Daemon::on_port(server.arg("kinto.ini").stdout(Stdio::null()).stderr(Stdio::null()), port)?;
    let mut script = bench.inside(peers.python());
    script.arg(peers.folder.join("resources.py")).arg(bench.program());
    shell::run(script.args(["kinto", &format!("http://127.0.0.1:{port}")]))
}

/// Kinto keeps everything in memory, and takes any user name and password as a user.
fn configuration(port: u16) -> String {
    format!(
        "[app:main]
use = egg:kinto
kinto.storage_backend = kinto.core.storage.memory
kinto.cache_backend = kinto.core.cache.memory
kinto.permission_backend = kinto.core.permission.memory
kinto.userid_hmac_secret = only-for-this-test
multiauth.policies = basicauth
[server:main]
use = egg:waitress#main
listen = 127.0.0.1:{port}
"
    )
}
