//! The programs under test, and the files that they are given.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Map, Value, json};

use crate::upstream::Upstream;

const KEY: &str = "bench-key-0123456789";

pub struct Setup {
    folder: tempfile::TempDir,
    peers: PathBuf,
    pub specs: Vec<PathBuf>,
    pub upstream: Upstream,
}

pub fn repo(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

impl Setup {
    pub fn new(peers: &Path, specs: Vec<PathBuf>) -> Result<Self> {
        // Wassette does not raise its own limit, and each waiting call holds a connection.
        let most_files = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files })?;
        let specs = specs.iter().map(fs_err::canonicalize).collect::<Result<_, _>>()?;
        let setup = Self {
            folder: tempfile::tempdir()?,
            peers: std::path::absolute(peers)?,
            specs,
            upstream: Upstream::start()?,
        };
        setup.write("probe.wasm", fs_err::read(repo("tests/guests/probe.wasm"))?)?;
        setup.write("ca.pem", &setup.upstream.certificate)?;
        setup.write("tls.yaml", "network: {ca_file: ca.pem}")?;
        for (name, origin, operations) in [
            ("small", &setup.upstream.origin, 5),
            ("slow", &setup.upstream.slow_origin, 5),
            ("secure", &setup.upstream.tls_origin, 5),
            ("large", &setup.upstream.origin, 1_000),
            ("huge", &setup.upstream.origin, 10_000),
        ] {
            setup.write(&format!("{name}.json"), description(origin, operations).to_string())?;
        }
        setup.write("writable.json", writable_description(&setup.upstream.origin).to_string())?;
        Ok(setup)
    }

    pub fn prepare_wassette(&self) -> Result<()> {
        // Only the groups that run Wassette fail without it.
        if !self.peers.join("wassette").exists() {
            return Ok(());
        }
        // Linux counts more of a program as resident if it was just written than if it was read from disk.
        let (ours, theirs) = (self.greentic(&[])?, self.wassette("", &[])?);
        let files = [ours.get_program()].into_iter().chain(theirs.get_args()).map(Path::new);
        files.filter(|file| file.is_absolute() && file.is_file()).try_for_each(evict)?;
        self.load_into_wassette("components")?;
        checked(&mut self.wassette("components", &["permission", "grant", "network", "probe", "127.0.0.1"])?, "")
            .map(drop)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        fs_err::create_dir_all(self.path(name).with_file_name(""))?;
        Ok(fs_err::write(self.path(name), contents)?)
    }

    pub fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args).current_dir(self.path("")).env("API_KEY", KEY).stdin(Stdio::null());
        command.env("GREENTIC_HOME", self.path("home")).env("RUST_LOG", "off").env_remove("RUST_BACKTRACE");
        // During the training, this says where the benchmark's own profile goes.
        command.env_remove("LLVM_PROFILE_FILE");
        command
    }

    pub fn greentic(&self, args: &[&str]) -> Result<Command> {
        Ok(self.command(std::env::current_exe()?.with_file_name("greentic"), args))
    }

    /// `greentic serve` with no bound on a result, so that it sends all that a peer sends.
    pub fn serve_whole(&self, args: &[&str]) -> Result<Command> {
        self.greentic(&[&["serve", "--max-result", "off"], args].concat())
    }

    /// Started as its launcher script would start it, but without a shell that would add to its times.
    pub fn wassette(&self, components: &str, args: &[&str]) -> Result<Command> {
        let script = fs_err::read_to_string(self.peers.join("wassette"))?;
        let words: Vec<_> = script.split_whitespace().skip_while(|word| *word != "exec").skip(1).collect();
        let [program, own @ .., _all_arguments] = &words[..] else { anyhow::bail!("Wassette's launcher has changed") };
        Ok(self.command(program, &[own, args, &["--component-dir", components]].concat()))
    }

    pub fn load_into_wassette(&self, components: &str) -> Result<()> {
        let url = format!("file://{}", self.path("probe.wasm").display());
        checked(&mut self.wassette(components, &["component", "load", &url])?, "").map(drop)
    }

    /// Serves a description over HTTP, and sends the same key as we do.
    pub fn rmcp_openapi(&self, file: &str, origin: &str, address: &str) -> Command {
        let (port, key) = (address.rsplit(':').next().unwrap_or_default(), format!("authorization: Bearer {KEY}"));
        let program = self.peers.join("rmcp/bin/rmcp-openapi-server");
        let mut command = self.command(program, &[file, "--base-url", origin, "--port", port, "--header", &key]);
        // By default it logs each call, which takes most of its time.
        command.env("RMCP_OPENAPI_LOG", "off");
        command
    }

    pub fn mcp_compressor(&self, args: &[&str]) -> Command {
        self.command(self.peers.join("venv/bin/mcp-compressor"), args)
    }

    /// Started without its Node launcher. It keeps its data in our folder, and fetches no list of integrations.
    pub fn executor(&self) -> Result<Command> {
        let home = self.path("executor");
        fs_err::create_dir_all(&home)?;
        let mut command = self.command(self.peers.join("npm/node_modules/executor-linux-x64/bin/executor"), &["mcp"]);
        command.env_clear().envs(["HOME", "EXECUTOR_DATA_DIR", "EXECUTOR_SCOPE_DIR"].map(|name| (name, &home)));
        command.env("DO_NOT_TRACK", "1").env("EXECUTOR_DISABLE_INTEGRATIONS_FETCH", "1");
        Ok(command)
    }

    /// Runs JavaScript that can `require` the npm packages among the peers.
    pub fn node(&self, code: &str) -> Command {
        let mut command = self.command("node", &["--eval", code]);
        command.current_dir(self.peers.join("npm"));
        command
    }

    pub fn fastmcp(&self, args: &[&str]) -> Command {
        let mut command = self
            .command(self.peers.join("venv/bin/python"), &[&[&*repo("xtask/bench/fastmcp_peer.py")], args].concat());
        command.env("SSL_CERT_FILE", self.path("ca.pem")).env("FASTMCP_CHECK_FOR_UPDATES", "off");
        command
    }
}

/// The stdout of a command that succeeded and printed `expected`.
pub fn checked(command: &mut Command, expected: &str) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let stdout = String::from_utf8(output.stdout)?;
    ensure!(
        output.status.success() && stdout.contains(expected),
        "{command:?}: {stdout:.300} {:.600}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(stdout)
}

fn evict(file: &Path) -> std::io::Result<()> {
    let file = std::fs::File::open(file)?;
    file.sync_all()?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}

/// Seconds and MiB, of a command that succeeds.
pub fn time_and_peak(mut command: Command) -> Result<[f64; 2]> {
    let (start, mut peak) = (Instant::now(), 0.0);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while let Ok(now) = memory(child.id(), "VmHWM") {
        peak = now;
        std::thread::sleep(Duration::from_micros(500));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok([start.elapsed().as_secs_f64(), peak])
}

/// A figure in kB from `/proc/PROCESS/status`, in MiB.
pub fn memory(process: impl std::fmt::Display, field: &str) -> Result<f64> {
    let status = fs_err::read_to_string(format!("/proc/{process}/status"))?;
    let figure =
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    Ok(figure.context("no such field")? / 1024.0)
}

/// `get_data` fetches a document of a given size. The other operations only make the API large.
pub fn description(origin: &str, operations: usize) -> Value {
    let text = |name: &str| json!({"type": "string", "description": format!("The {name} of the record, as its owner gave it.")});
    let replies = json!({"200": {"description": "A document"}});
    let size = json!({"name": "size", "in": "query", "required": true, "schema": {"type": "integer"}});
    let mut paths = Map::from_iter([(
        "/data".to_owned(),
        json!({"get": {"operationId": "get_data", "parameters": [size], "responses": replies}}),
    )]);
    let mut schemas = Map::new();
    for n in 1..operations {
        let fields: Map<_, _> = ["name", "title", "colour", "owner", "note"]
            .into_iter()
            .map(|name| (format!("{name}_{n}"), text(name)))
            .collect();
        schemas.insert(format!("Record{n}"), json!({"type": "object", "properties": fields}));
        let body =
            json!({"content": {"application/json": {"schema": {"$ref": format!("#/components/schemas/Record{n}")}}}});
        let id = json!({"name": "id", "in": "path", "required": true, "schema": text("id")});
        let operation = json!({"operationId": format!("update_record_{n}"), "summary": "Changes a record", "parameters": [id], "requestBody": body, "responses": replies});
        paths.insert(format!("/records{n}/{{id}}"), json!({"put": operation}));
    }
    json!({
        "openapi": "3.0.3", "info": {"title": "Bench", "version": "1"}, "servers": [{"url": origin}], "security": [{"key": []}],
        "paths": paths, "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    })
}

/// An API whose one operation, `add_record`, is a POST with a JSON body.
fn writable_description(origin: &str) -> Value {
    let fields: Map<_, _> =
        ["name", "owner", "note"].into_iter().map(|name| (name.to_owned(), json!({"type": "string"}))).collect();
    let body = json!({"required": true, "content": {"application/json": {"schema": {"type": "object", "properties": fields}}}});
    let mut api = description(origin, 1);
    api["paths"] = json!({"/records": {"post": {"operationId": "add_record", "requestBody": body, "responses": {"200": {"description": "The record"}}}}});
    api
}
