//! One server for a team, whole: an OpenID provider, PostgreSQL, Temporal, Gitea, and nginx in front of three replicas.
//! This starts everything but the replicas, which `interop/team.py` starts, uses and kills.

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::Result;
use serde_json::json;
use xtask::daemon::{Daemon, free_ports};
use xtask::gitea::Gitea;
use xtask::{postgres, temporal};

use super::peers::Peers;
use super::{Bench, nginx};
use crate::shell;

const PAGES_SECRET: &str = "the-secret-of-the-pages-client";
const STORE_KEY: &str = "dGhlIGtleSBvZiB0aGUgdGVhbSBzdWl0ZSdzIHN0b3I=";

pub fn run(bench: &Bench) -> Result<()> {
    let Some((gitea, temporal)) = Gitea::create(bench.path("gitea"))?.zip(temporal::Server::start()?) else {
        println!("  skipped: its servers are installed with micromamba, which is not on the PATH");
        return Ok(());
    };
    let (program, peers, database) = (temporal::build_command()?, Peers::install()?, postgres::Server::start()?);
    let accounts = ["acme", "ann", "bob", "cleo"].into_iter().map(|name| Ok((name, gitea.add_user(name)?)));
    let keys = accounts.collect::<Result<BTreeMap<_, _>>>()?;
    let _gitea = gitea.start()?;

    let [site_port, issuer_port, ports @ ..] = free_ports::<5>()?;
    let site = format!("http://127.0.0.1:{site_port}");
    let _nginx = nginx::start(bench, site_port, &balancer(site_port, &ports))?;
    let mut provider = peers.command("node");
    provider.args(["provider.js", &issuer_port.to_string(), &site]).env("PAGES_SECRET", PAGES_SECRET);
    // It warns at length that its development pages and its memory store are not for production.
    let log = std::fs::File::create(bench.path("provider.log"))?;
    let _provider = Daemon::on_port(provider.stdout(Stdio::null()).stderr(log), issuer_port)?;

    let settings = json!({
        "program": program,
        "gitea": gitea.origin(),
        "issuer": format!("http://127.0.0.1:{issuer_port}"),
        "temporal": temporal.address(),
        "site": site,
        "ports": ports,
        "keys": keys,
    });
    let mut python = bench.inside(peers.python());
    python.arg(peers.folder.join("team.py")).arg(settings.to_string());
    python.env("GREENTIC_DATABASE", "env:DATABASE_URL").env("DATABASE_URL", database.new_database("team")?);
    python.env("GREENTIC_STORE_KEY", STORE_KEY).env("PAGES_SECRET", PAGES_SECRET);
    shell::run(python.env("GITEA_AUTHORIZATION", &keys["acme"]))
}

/// Takes the replicas in turn, unless a request names one's port in `X-Replica`.
fn balancer(port: u16, replicas: &[u16]) -> String {
    let servers: String = replicas.iter().map(|port| format!("server 127.0.0.1:{port}; ")).collect();
    let named: String = replicas.iter().map(|port| format!("{port} 127.0.0.1:{port}; ")).collect();
    format!(
        "upstream replicas {{ {servers} }}
         map $http_x_replica $replica {{ default replicas; {named} }}
         server {{
           listen 127.0.0.1:{port};
           location / {{
             proxy_pass http://$replica; proxy_http_version 1.1; proxy_set_header Host $http_host;
             add_header X-Upstream $upstream_addr always;
           }}
         }}"
    )
}
