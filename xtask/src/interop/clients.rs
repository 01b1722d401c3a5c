//! The official clients against our server, on both transports.

use anyhow::Result;

use super::Bench;
use super::peers::Peers;
use crate::shell;
use xtask::daemon::Daemon;

pub fn run(bench: &Bench) -> Result<()> {
    let (peers, guest) = (Peers::install()?, bench.guest("conformance")?);
    let serve = ["serve".as_ref(), guest.as_os_str(), "--no-prefix".as_ref()];
    let mut over_http = bench.greentic();
    over_http.args(serve).args(["--http", "0"]);
    let (_server, url) = Daemon::listening(over_http)?;
    for script in ["client.js", "client.py"] {
        let client = || {
            let mut client = bench.inside(if script.ends_with(".js") { peers.command("node") } else { peers.python() });
            client.arg(peers.folder.join(script));
            client
        };
        println!(" {script} on stdio");
        shell::run(client().arg(bench.program()).args(serve))?;
        println!(" {script} on HTTP");
        shell::run(client().arg(&url))?;
    }
    Ok(())
}
