//! Many callers, each with a token and a key of their own, beside one.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use greentic_runtime::policy::OwnSecret;
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::json;

use crate::http_clients::{listen, send_in_turn, tool_call};
use crate::report::{Report, Unit, alternate};
use crate::setup::{Setup, memory};
use crate::stdio::is_success;
use crate::upstream::LAST_WORD;

/// A debug build measures nothing, and only shows that the group works.
const IS_TRIAL: bool = cfg!(debug_assertions);
const CALLERS: usize = if IS_TRIAL { 20 } else { 1_000 };
const CONNECTIONS: usize = 32;
/// As long as the server believes a key that it has read, so that each round reads every key once, as a busy server does.
const SPAN: Duration = Duration::from_secs(if IS_TRIAL { 1 } else { 5 });
const LEAST_SHARE: f64 = 0.8;
const NAME: &str = "small/{caller}";

fn token(caller: usize) -> String {
    format!("bench-token-of-caller-{caller:04}")
}

/// Writes the bindings and stores the keys. The home is apart, since its store key would have other groups' runs sealed.
fn prepare(setup: &Setup) -> Result<()> {
    let host = Host::new(HostOptions::new(Home::under(setup.path("team"))));
    host.secrets().store().make_key_file()?;
    let (own, mut callers) = (OwnSecret::named(NAME).map_err(|cause| anyhow!(cause))?, Vec::new());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for caller in 0..CALLERS {
        let (id, file) = (format!("caller-{caller}"), format!("tokens/{caller}"));
        setup.write(&file, token(caller))?;
        runtime.block_on(host.secrets().own().set(&id, &own, &format!("bench-key-{caller:04}-0123456789").into()))?;
        callers.push(json!({"id": id, "token": {"file": file}}));
    }
    let network = json!({"allow": [setup.upstream.origin]});
    setup.write(
        "team.json",
        json!({"callers": callers, "network": network, "secrets": {"key": {"store": NAME}}}).to_string(),
    )
}

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    prepare(setup)?;
    let serve = |address: &str| {
        let mut command = setup.serve_whole(&["small.json", "--bindings", "team.json", "--http", address])?;
        command.env("GREENTIC_HOME", setup.path("team"));
        Ok(command)
    };
    let servers = [listen(serve)?, listen(serve)?];
    let [[many], [one]] = alternate(3, |side| {
        let url = &servers[side].1;
        let request_of = |caller| {
            let mut request = tool_call(url, "small__get_data", &json!({"size": 1_000}))?;
            request.headers_mut().insert("authorization", format!("Bearer {}", token(caller)).try_into()?);
            Ok(request)
        };
        let requests = (0..[CALLERS, 1][side]).map(request_of).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let sent = send_in_turn(
            url,
            CONNECTIONS,
            &requests,
            |_| start.elapsed() < SPAN,
            |reply| is_success(reply, LAST_WORD),
        )?;
        ensure!(sent >= requests.len(), "only {sent} of the callers had a turn");
        Ok([sent as f64 / start.elapsed().as_secs_f64()])
    })?;
    let what = format!("HTTP: 1 KB GET by {CALLERS} callers with their own keys, {CONNECTIONS} connections");
    report.beside_baseline(&what, Unit::PerSecond, many, "one caller", one);
    let [for_many, for_one] = servers.each_ref().map(|(server, _)| memory(server.0.id(), "VmRSS"));
    report.beside_baseline("The server's memory then", Unit::Mebibytes, for_many?, "one caller", for_one?);
    ensure!(
        IS_TRIAL || many >= LEAST_SHARE * one,
        "{CALLERS} callers get under {LEAST_SHARE} of the calls a second that one gets"
    );
    Ok(())
}
