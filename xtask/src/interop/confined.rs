//! Real stdio servers in a sandbox. Each does its job in its listed folder, and is refused in the one beside it.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::peers::{self, Peers};
use crate::shell;
use xtask::daemon::{Daemon, free_ports};

pub(super) const GIT_VERSION: &str = "2026.10.19";
const FILESYSTEM_VERSION: &str = "2026.8.31";
const UV_VERSION: &str = "0.14.0";
/// A sandbox always shows this one.
const SYSTEM_PYTHON: &str = "/usr/bin/python3";

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    for repository in ["listed", "unlisted"] {
        shell::run(bench.inside(Command::new("git")).args(["init", "--quiet", repository]))?;
        fs_err::write(bench.path(repository).join("note.txt"), format!("the {repository} note"))?;
    }
    git(bench, &peers)?;
    git_by_uvx(bench, &peers)?;
    filesystem(bench, &peers)?;
    from_the_marketplace(bench, &peers)
}

/// `greentic add` installs both servers with the real npm and pip, from entries of a registry on loopback.
fn from_the_marketplace(bench: &Bench, peers: &Peers) -> Result<()> {
    let ([port], listed) = (free_ports()?, bench.path("listed"));
    let mut serve = bench.inside(Command::new(SYSTEM_PYTHON));
    serve.args(["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()]);
    let _index = Daemon::on_port(serve.stdout(Stdio::null()).stderr(Stdio::null()), port)?;
    let folder = json!([{"type": "positional", "valueHint": "folder", "isRequired": true}]);
    for (name, kind, package, version, arguments) in [
        ("history", "pypi", "mcp-server-git", GIT_VERSION, json!([])),
        ("notes", "npm", "@modelcontextprotocol/server-filesystem", FILESYSTEM_VERSION, folder),
    ] {
        let package = json!({
            "registryType": kind, "identifier": package, "version": version, "transport": {"type": "stdio"},
            "packageArguments": arguments,
        });
        let entry =
            json!({"server": {"name": format!("com.example/{name}"), "version": version, "packages": [package]}});
        let versions = bench.path(&format!("v0.1/servers/com.example/{name}/versions"));
        fs_err::create_dir_all(&versions)?;
        fs_err::write(versions.join("latest"), entry.to_string())?;
        let mut add = greentic(bench, peers);
        add.args(["add", &format!("com.example/{name}"), "--yes", "--index", &format!("http://127.0.0.1:{port}")]);
        shell::run(add.args(["--allow-read", "listed", "--set", &format!("folder={}", listed.display())]))?;
    }
    let log = call(bench, peers, "history", "git_log", &json!({"repo_path": listed}))?;
    ensure!(log["payload"].to_string().contains("From the sandbox"), "git_log from the marketplace: {log}");
    let read = call(bench, peers, "notes", "read_text_file", &json!({"path": listed.join("note.txt")}))?;
    ensure!(read["content"][0]["text"] == "the listed note", "read_text_file from the marketplace: {read}");
    Ok(())
}

fn git(bench: &Bench, peers: &Peers) -> Result<()> {
    let program = peers::programs_from_pip("mcp-server-git", GIT_VERSION)?.join("mcp-server-git");
    shell::run(
        greentic(bench, peers)
            .args(["server", "add", "git", "--sandbox", "--allow-write", "listed", "--"])
            .arg(program),
    )?;
    let listed = bench.path("listed");
    for (tool, arguments, expected) in [
        ("git_add", json!({"repo_path": listed, "files": ["note.txt"]}), "staged"),
        ("git_commit", json!({"repo_path": listed, "message": "From the sandbox"}), "committed"),
        ("git_log", json!({"repo_path": listed}), "From the sandbox"),
    ] {
        let result = call(bench, peers, "git", tool, &arguments)?;
        ensure!(result["ok"] == true && result["payload"].to_string().contains(expected), "{tool}: {result}");
    }
    let log = shell::output(Command::new("git").current_dir(listed).args(["log", "--format=%s"]))?;
    ensure!(log == "From the sandbox\n", "the repository's log is {log:?}");
    let refused = call(bench, peers, "git", "git_status", &json!({"repo_path": bench.path("unlisted")}))?;
    ensure!(refused["error"]["kind"] == "tool_error", "the unlisted repository was read: {refused}");
    Ok(())
}

/// uvx downloads the server through our proxy, from a folder of wheels on loopback.
fn git_by_uvx(bench: &Bench, peers: &Peers) -> Result<()> {
    let programs = peers::programs_from_pip("uv", UV_VERSION)?;
    let wheels = shell::target_dir().join(format!("mcp-server-git-{GIT_VERSION}-wheels"));
    if !wheels.exists() {
        let mut pip = Command::new(programs.join("pip"));
        pip.args(["--python", SYSTEM_PYTHON, "download", "--quiet", "--disable-pip-version-check", "--dest"]);
        shell::run(pip.arg(&wheels).arg(format!("mcp-server-git=={GIT_VERSION}")))?;
    }
    let [port] = free_ports()?;
    let mut serve = Command::new(SYSTEM_PYTHON);
    serve.args(["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()]).current_dir(wheels);
    let _index = Daemon::on_port(serve.stdout(Stdio::null()).stderr(Stdio::null()), port)?;

    let index = format!("http://127.0.0.1:{port}");
    let add = |grant: &[&str]| {
        let mut add = greentic(bench, peers);
        add.args(["server", "add", "uvx", "--sandbox", "--allow-read", "listed"]).args(grant).arg("--");
        add.arg(programs.join("uvx"));
        add.args(["--quiet", "--python", SYSTEM_PYTHON, "--no-index", "--find-links", &index, "mcp-server-git"]);
        add
    };
    let said = String::from_utf8(add(&[]).output()?.stderr)?;
    ensure!(said.contains(&format!("--allow-net {index}")), "the download's denial does not name its grant: {said}");
    shell::run(&mut add(&["--allow-net", &index]))?;
    let log = call(bench, peers, "uvx", "git_log", &json!({"repo_path": bench.path("listed")}))?;
    ensure!(log["payload"].to_string().contains("From the sandbox"), "git_log by uvx: {log}");
    Ok(())
}

/// The server is told to serve all of the suite's folder, so only the sandbox keeps it from the unlisted part.
fn filesystem(bench: &Bench, peers: &Peers) -> Result<()> {
    let programs = peers.programs_from_npm("@modelcontextprotocol/server-filesystem", FILESYSTEM_VERSION)?;
    let mut add = greentic(bench, peers);
    add.args(["server", "add", "files", "--sandbox", "--allow-write", "listed", "--"]);
    shell::run(add.arg(programs.join("mcp-server-filesystem")).arg(bench.path("")))?;
    let on_file = |tool, path| call(bench, peers, "files", tool, &json!({"path": bench.path(path)}));
    let read = on_file("read_text_file", "listed/note.txt")?;
    ensure!(read["content"][0]["text"] == "the listed note", "read_text_file: {read}");
    let refused = on_file("read_text_file", "unlisted/note.txt")?;
    ensure!(refused["error"]["kind"] == "tool_error", "the unlisted note was read: {refused}");
    let written =
        call(bench, peers, "files", "write_file", &json!({"path": bench.path("listed/new.txt"), "content": "new"}))?;
    ensure!(fs_err::read_to_string(bench.path("listed/new.txt"))? == "new", "write_file: {written}");

    // npx finds the installed package from its working folder.
    let (installation, listed) = (programs.ancestors().nth(2), bench.path("listed"));
    let server = json!({
        "name": "npx", "command": "npx", "args": ["--offline", "mcp-server-filesystem", listed], "cwd": installation,
        "sandbox": {"dirs": [{"host": installation}, {"host": listed}]},
    });
    let bindings = json!({"mcp": {"servers": [server]}});
    fs_err::write(bench.path("npx.json"), bindings.to_string())?;
    shell::run(greentic(bench, peers).args(["server", "add", "--from", "npx.json"]))?;
    let read = call(bench, peers, "npx", "read_text_file", &json!({"path": listed.join("new.txt")}))?;
    ensure!(read["content"][0]["text"] == "new", "read_text_file by npx: {read}");
    Ok(())
}

fn greentic(bench: &Bench, peers: &Peers) -> Command {
    bench.inside(peers.command(bench.program()))
}

fn call(bench: &Bench, peers: &Peers, server: &str, tool: &str, arguments: &Value) -> Result<Value> {
    let mut call = greentic(bench, peers);
    let output =
        call.args(["call", &format!("mcp:{server}#{tool}"), "--json", "--args", &arguments.to_string()]).output()?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| String::from_utf8_lossy(&output.stderr).into()))
}
