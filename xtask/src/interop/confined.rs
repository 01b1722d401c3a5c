//! Real stdio servers in a sandbox. Each does its job in its listed folder, and is refused in the one beside it.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::peers::{self, Peers};
use crate::shell;

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    for repository in ["listed", "unlisted"] {
        shell::run(bench.inside(Command::new("git")).args(["init", "--quiet", repository]))?;
        fs_err::write(bench.path(repository).join("note.txt"), format!("the {repository} note"))?;
    }
    git(bench, &peers)?;
    filesystem(bench, &peers)
}

fn git(bench: &Bench, peers: &Peers) -> Result<()> {
    let program = peers::programs_from_pip("mcp-server-git", "2026.10.19")?.join("mcp-server-git");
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

/// The server is told to serve all of the suite's folder, so only the sandbox keeps it from the unlisted part.
fn filesystem(bench: &Bench, peers: &Peers) -> Result<()> {
    let programs = peers.programs_from_npm("@modelcontextprotocol/server-filesystem", "2026.8.31")?;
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
