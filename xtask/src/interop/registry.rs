//! `pack push` and `pull` against the reference registry (Debian's `docker-registry`), behind a login.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::Bench;
use crate::shell;
use xtask::daemon::Daemon;

const USER: &str = "tester";
const PASSWORD: &str = "letmein";
const PASSWORD_BCRYPT: &str = "$2b$04$.greentic.interop.salemxGRYvMRgMXsI4.TlPdVr/.Apb8B90C";

const FLOW: &str = "id: main
nodes:
  say:
    mcp.exec: {component: lab, action: text, args: {text: from the registry}}
";

pub fn run(bench: &Bench) -> Result<()> {
    let (registry, host) = start(bench)?;
    fs_err::create_dir_all(bench.path("pack/flows"))?;
    fs_err::write(bench.path("pack/pack.yaml"), "components: [{id: lab, wasm: lab.wasm}]")?;
    fs_err::write(bench.path("pack/flows/main.ygtc"), FLOW)?;
    fs_err::copy(bench.guest("lab")?, bench.path("pack/lab.wasm"))?;
    let greentic = |args: &[&str]| {
        let mut command = bench.greentic();
        command.env("DOCKER_CONFIG", bench.path("")).args(args);
        command
    };
    let printed = |args: &[&str]| shell::output(&mut greentic(args)).map(|text| text.trim().to_owned());
    let refused = |args: &[&str], cause: &str| {
        let output = greentic(args).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(!output.status.success() && said.contains(cause), "{args:?} should fail with {cause:?}: {said}");
        Ok(())
    };
    printed(&["pack", "build", "pack", "-o", "pack.gtpack"])?;
    let signer = printed(&["pack", "sign", "pack.gtpack"])?;
    let [pack, component, absent] = ["pack:1", "lab:1", "lab:2"].map(|name| format!("oci://{host}/team/{name}"));

    refused(&["pack", "push", "pack.gtpack", &pack], "docker login")?;
    let login = json!({"auths": {&host: {"username": USER, "password": PASSWORD}}});
    fs_err::write(bench.path("config.json"), login.to_string())?;
    for (file, reference, copy) in [("pack.gtpack", &pack, "got.gtpack"), ("pack/lab.wasm", &component, "got.wasm")] {
        let pinned = printed(&["pack", "push", file, reference])?;
        ensure!(printed(&["pack", "push", file, reference])? == pinned, "a second push of {file} has another digest");
        for name in [&pinned, reference] {
            ensure!(printed(&["pack", "pull", name, "-o", copy])? == pinned, "{name} is not {pinned}");
            ensure!(fs_err::read(bench.path(copy))? == fs_err::read(bench.path(file))?, "{file} came back changed");
        }
    }
    printed(&["pack", "verify", "got.gtpack", "--signer", &signer])?;
    refused(&["pack", "pull", &absent], "no such name or tag")?;
    put_index(bench, &host, &printed(&["pack", "pull", &component])?)?;
    printed(&["pack", "pull", &format!("oci://{host}/team/lab:index"), "-o", "listed.wasm"])?;
    ensure!(
        fs_err::read(bench.path("listed.wasm"))? == fs_err::read(bench.path("got.wasm"))?,
        "the index gave another file"
    );

    let use_both = || {
        ensure!(printed(&["run", &pack])? == "from the registry", "the pack gave another result");
        ensure!(printed(&["call", &component, "text", "--args", r#"{"text": "hi"}"#])? == "hi", "so did the component");
        Ok(())
    };
    fs_err::remove_dir_all(bench.path("home/cache/oci"))?;
    use_both().context("as sources that have to be downloaded")?;
    drop(registry);
    use_both().context("with the registry gone")
}

/// Tags an image index `team/lab:index`, whose one entry is the manifest that `pinned` names.
fn put_index(bench: &Bench, host: &str, pinned: &str) -> Result<()> {
    let (_, digest) = pinned.split_once('@').context("the reference has no digest")?;
    let size = fs_err::metadata(bench.path("home/cache/oci").join(digest.trim_start_matches("sha256:")))?.len();
    let [manifest_type, index_type] =
        ["manifest", "index"].map(|kind| format!("application/vnd.oci.image.{kind}.v1+json"));
    let platform = json!({"os": "wasip2", "architecture": "wasm"});
    let entry = json!({"mediaType": manifest_type, "digest": digest, "size": size, "platform": platform});
    let request = json!({
        "method": "PUT",
        "url": format!("http://{host}/v2/team/lab/manifests/index"),
        "basic": format!("{USER}:{PASSWORD}"),
        "headers": {"content-type": index_type},
        "body": json!({"schemaVersion": 2, "mediaType": index_type, "manifests": [entry]}).to_string(),
    });
    let bindings = json!({"network": {"allow": [format!("http://{host}")]}});
    let said = bench.call(&bench.guest("lab")?, "http", &request, &bindings, &[])?;
    ensure!(said.contains("\"status\":201"), "the registry did not take the index: {said}");
    Ok(())
}

/// The stock configuration listens on every interface, so this writes its own. Returns the host and port.
fn start(bench: &Bench) -> Result<(Daemon, String)> {
    fs_err::write(bench.path("logins"), format!("{USER}:{PASSWORD_BCRYPT}\n"))?;
    let config = json!({
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": bench.path("registry")}},
        "http": {"addr": "127.0.0.1:0", "secret": "for one run"},
        "auth": {"htpasswd": {"realm": "interop", "path": bench.path("logins")}},
    });
    fs_err::write(bench.path("registry.yaml"), config.to_string())?;
    let log = std::fs::File::create(bench.path("registry.log"))?;
    let mut serve = bench.inside(Command::new("docker-registry"));
    serve.args(["serve", "registry.yaml"]).stdout(log.try_clone()?).stderr(log);
    let registry = Daemon::spawn(&mut serve).context("install it with `apt-get install docker-registry`")?;
    for _ in 0..600 {
        let log = fs_err::read_to_string(bench.path("registry.log"))?;
        if let Some((host, _)) = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"')) {
            return Ok((registry, host.to_owned()));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("the registry did not start:\n{}", fs_err::read_to_string(bench.path("registry.log"))?)
}
