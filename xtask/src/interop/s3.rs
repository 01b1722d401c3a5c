//! Generated tools against SeaweedFS's S3 gateway, which checks each request's AWS signature.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use xtask::conda::programs_from_conda_forge;
use xtask::daemon::{Daemon, TIME_TO_START, free_ports};

const VERSION: &str = "4.18";
const KEY_ID: &str = "AKIAINTEROP";
const KEY: &str = "interop/7c1e+04b9d2a65f38";
/// It has each kind of character that signers are known to encode differently.
const OBJECT: &str = "reports/q1 (final)+é~*.txt";

pub fn run(bench: &Bench) -> Result<()> {
    let Some(programs) = programs_from_conda_forge("seaweedfs", VERSION, "weed")? else {
        println!("  skipped: SeaweedFS is installed with micromamba, which is not on the PATH");
        return Ok(());
    };
    let (_server, origin, files) = start(bench, Command::new(programs.join("weed")))?;
    fs_err::write(bench.path("s3.json"), description(&origin).to_string())?;
    let bindings = json!({"network": {"allow": [origin]}, "secrets": {"hmac": "aws:us-east-1/s3"}});
    let call_with = |key: &str, tool: &str, arguments: Value| {
        let variables = [("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", key), ("AWS_SESSION_TOKEN", "")];
        bench.call("s3.json".as_ref(), tool, &arguments, &bindings, &variables)
    };
    let expect = |tool: &str, arguments: Value, wanted: &str| {
        let said = call_with(KEY, tool, arguments)?;
        ensure!(said.contains(wanted), "{tool} should give {wanted:?}, and gave: {said}");
        Ok(())
    };
    // The gateway listens before the rest of the server can store anything.
    let started = Instant::now();
    while let Err(error) = expect("list_objects", json!({"bucket": "tools"}), "<ListBucketResult") {
        ensure!(started.elapsed() < TIME_TO_START, "no bucket could be made: {error}");
        call_with(KEY, "create_bucket", json!({"bucket": "tools"}))?;
    }
    let object = json!({"bucket": "tools", "key": OBJECT});
    let with = |name: &str, value: &str| {
        let mut arguments = object.clone();
        arguments[name] = value.into();
        arguments
    };
    let said = call_with(KEY, "put_object", with("body", "the first quarter"))?;
    expect("get_object", object.clone(), "the first quarter").map_err(|error| error.context(said))?;
    expect("get_object", with("Range", "bytes=4-8"), "first")?;
    expect("list_objects", json!({"bucket": "tools", "prefix": "reports/q1 (final)+"}), OBJECT)?;
    let refused = call_with("another-key-0123456789", "delete_object", object.clone())?;
    ensure!(refused.contains("SignatureDoesNotMatch"), "a wrong key was not refused: {refused}");

    // The file server shows what is stored without any signature.
    let (guest, url) = (bench.guest("lab")?, format!("{files}/buckets/tools/reports/q1%20(final)%2B%C3%A9~*.txt"));
    let stored = || bench.call(&guest, "http", &json!({"url": url}), &json!({"network": {"allow": [files]}}), &[]);
    ensure!(stored()?.contains("the first quarter"), "the object is not stored under its key: {}", stored()?);
    call_with(KEY, "delete_object", object)?;
    ensure!(stored()?.contains("\"status\":404"), "the object is still there: {}", stored()?);
    println!(" signed calls put, read, listed and deleted an object, and a wrong key was refused");
    Ok(())
}

/// Every part listens only on loopback. Returns the origins of the S3 gateway and of the file server.
fn start(bench: &Bench, weed: Command) -> Result<(Daemon, String, String)> {
    let identity =
        json!({"name": "interop", "credentials": [{"accessKey": KEY_ID, "secretKey": KEY}], "actions": ["Admin"]});
    fs_err::write(bench.path("identities.json"), json!({"identities": [identity]}).to_string())?;
    let mut weed = bench.inside(weed);
    weed.env_clear().env("HOME", bench.path("")).env("TMPDIR", bench.path(""));
    weed.args(
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=8".split(' '),
    );
    weed.args(
        "-s3 -s3.config=identities.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
            .split(' '),
    );
    let ports: [u16; 8] = free_ports()?;
    for (part, ports) in ["s3", "filer", "master", "volume"].iter().zip(ports.chunks(2)) {
        weed.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
    }
    let server = Daemon::on_port(weed.stdout(Stdio::null()).stderr(Stdio::null()), ports[0])?;
    let [s3, files] = [ports[0], ports[2]].map(|port| format!("http://127.0.0.1:{port}"));
    Ok((server, s3, files))
}

/// Descriptions of AWS's services declare the signature as an API key in `Authorization`.
fn description(origin: &str) -> Value {
    let text = json!({"type": "string"});
    let parameter =
        |name: &str, place: &str| json!({"name": name, "in": place, "required": place == "path", "schema": text});
    json!({
        "openapi": "3.0.3",
        "info": {"title": "s3", "version": "1"},
        "servers": [{"url": origin}],
        "security": [{"hmac": []}],
        "components": {"securitySchemes": {"hmac": {"type": "apiKey", "in": "header", "name": "Authorization"}}},
        "paths": {
            "/{bucket}": {
                "parameters": [parameter("bucket", "path")],
                "put": {"operationId": "create_bucket"},
                "get": {"operationId": "list_objects", "parameters": [parameter("prefix", "query")]},
            },
            "/{bucket}/{key}": {
                "parameters": [parameter("bucket", "path"), parameter("key", "path")],
                "put": {"operationId": "put_object", "requestBody": {"required": true, "content": {"text/plain": {"schema": text}}}},
                "get": {"operationId": "get_object", "parameters": [parameter("Range", "header")]},
                "delete": {"operationId": "delete_object"},
            },
        },
    })
}
