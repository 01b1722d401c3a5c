//! Journalled runs over HTTP: how many are stored and finished in a second, and what those that wait cost.

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::Full;
use serde_json::json;

use crate::http_clients::{address_of, listen, send_repeatedly};
use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::{Setup, memory};
use crate::upstream::LAST_WORD;

const CONNECTIONS: usize = 64;

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let origin = &setup.upstream.origin;
    let three =
        |node: &str| format!("nodes:\n  a: {{{node}, routing: b}}\n  b: {{{node}, routing: c}}\n  c: {{{node}}}\n");
    setup.write("runs/pack.yaml", "pack_id: runs\nversion: 1.0.0\n")?;
    setup.write("runs/components/probe.wasm", fs_err::read(setup.path("probe.wasm"))?)?;
    setup.write("runs/flows/calls.ygtc", three("probe.echo: {text: in.text}"))?;
    setup.write(
        "runs/flows/writes.ygtc",
        three(&format!("http.request: {{url: '{origin}/items', method: POST, json: {{}}}}")),
    )?;
    setup.write("runs/flows/asks.ygtc", "nodes: {ask: {qa.process: {questions: [{id: go, prompt: 'Go on?'}]}}}")?;
    let serve = || {
        listen(|address| {
            let mut command = setup.greentic(&["serve", "runs", "--allow-net", origin, "--http", address])?;
            // With a key, every run is encrypted.
            command.env("GREENTIC_STORE_KEY", "07".repeat(32));
            Ok(command)
        })
    };
    let post = |url: &str, flow: &str, count: usize, connections: usize, status: &str| {
        let request = http::Request::post(format!("/flows/{flow}")).header("host", address_of(url));
        let input = Bytes::from(json!({"text": "x".repeat(1000) + LAST_WORD}).to_string());
        let request = request.header("content-type", "application/json").body(Full::new(input))?;
        let expected = format!("\"status\":\"{status}\"");
        let is_right = |reply: &[u8]| String::from_utf8_lossy(reply).contains(&expected);
        let sent = send_repeatedly(url, connections, &request, |sent| sent < count, is_right)?;
        ensure!(sent == count, "{sent} runs were started, and not {count}");
        Ok(())
    };

    let (_server, url) = serve()?;
    for (flow, what) in [("calls", "three component calls"), ("writes", "three POSTs")] {
        post(&url, flow, CONNECTIONS, CONNECTIONS, "Success")?;
        let [[many], [one]] = alternate(3, |side| {
            let (count, connections) = [(1_000, CONNECTIONS), (50, 1)][side];
            Ok([seconds(|| post(&url, flow, count, connections, "Success"))? / count as f64])
        })?;
        report.alone(
            &format!("1,000 journalled runs of {what}, {CONNECTIONS} connections"),
            Unit::Seconds,
            many * 1_000.0,
        );
        report.alone("One such run alone", Unit::Seconds, one);
    }

    // The first thousand fill the allocator's pools and SQLite's cache.
    let (server, url) = serve()?;
    let [few, many] = [1_000, 10_000].map(|count| {
        post(&url, "asks", count, CONNECTIONS, "Waiting")?;
        memory(server.0.id(), "VmRSS")
    });
    report.beside_baseline(
        "A server's memory with 10,000 more runs waiting",
        Unit::Mebibytes,
        many?,
        "1,000 waiting",
        few?,
    );
    Ok(())
}
