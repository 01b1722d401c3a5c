//! Follows each page of `docs/guides` as a reader would, from an empty home and against a real Gitea.
//!
//! A `yaml` block that starts with `# NAME` is saved as that file. In a `console` block each `$` command is run, and must
//! print the lines below it in that order, where `...` stands for any text. It must fail only if those start with `error`.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::gitea::Gitea;

use super::confined::GIT_VERSION;
use super::{Bench, peers};
use crate::shell;

const GITEA_IN_GUIDES: &str = "https://git.example.com";

pub fn run(bench: &Bench) -> Result<()> {
    let Some(gitea) = Gitea::create(bench.path("gitea"))? else { return Ok(()) };
    let (authorization, _server) = (gitea.add_user("acme")?, gitea.start()?);
    let git_server = peers::programs_from_pip("mcp-server-git", GIT_VERSION)?;
    let path = std::env::join_paths([&bench.commands, &git_server, Path::new("/usr/bin"), Path::new("/bin")])?;
    let reader_in = |home: &Path| {
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", &path).env("HOME", home).current_dir(home).stdin(Stdio::null());
        shell.env("GITEA_TOKEN", authorization.trim_start_matches("token ")).arg("-c");
        shell
    };
    shell::output(reader_in(&bench.path("")).arg(seeding(&gitea.origin())))?;

    let mut guides = fs_err::read_dir(shell::root().join("docs/guides"))?.collect::<Result<Vec<_>, _>>()?;
    guides.sort_by_key(fs_err::DirEntry::file_name);
    for guide in guides {
        let home = bench.path("").join(guide.file_name());
        fs_err::create_dir(&home)?;
        let text = fs_err::read_to_string(guide.path())?.replace(GITEA_IN_GUIDES, &gitea.origin());
        follow(&text, &home, || reader_in(&home)).with_context(|| guide.path().display().to_string())?;
    }
    Ok(())
}

/// The commands that make the repository and the issues which the guides speak of.
fn seeding(origin: &str) -> String {
    let code = format!(
        "await tools.gitea.create_current_user_repo({{name: \"web\"}});
        for (const title of {}) await tools.gitea.issue_create_issue({{owner: \"acme\", repo: \"web\", title}});",
        json!(["Login fails on Safari", "Add a dark theme"])
    );
    format!(
        "greentic add {origin} --yes --key env:GITEA_TOKEN --access everything 2>&1 && greentic script gitea -e '{code}' 2>&1"
    )
}

fn follow(guide: &str, home: &Path, reader: impl Fn() -> Command) -> Result<()> {
    let mut count = 0;
    for block in guide.split("```").skip(1).step_by(2) {
        if let Some(file) = block.strip_prefix("yaml\n").filter(|file| file.starts_with("# ")) {
            fs_err::write(home.join(&file.lines().next().unwrap_or_default()["# ".len()..]), file)?;
        }
        for step in block.strip_prefix("console").into_iter().flat_map(|steps| steps.split("\n$ ").skip(1)) {
            check(step, reader())?;
            count += 1;
        }
    }
    ensure!(count > 0, "it has no command to run");
    Ok(())
}

/// `step` is a command, whose further lines are indented, and then what it prints.
fn check(step: &str, mut reader: Command) -> Result<()> {
    let lines: Vec<_> = step.lines().collect();
    let (command, shown) = lines.split_at(1 + lines[1..].iter().take_while(|line| line.starts_with("    ")).count());
    let command = command.join("\n");
    let output = reader.arg(format!("exec 2>&1\n{command}")).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let should_fail = shown.first().is_some_and(|line| line.starts_with("error"));
    ensure!(output.status.success() != should_fail, "`{command}` ended with {}:\n{printed}", output.status);
    shown.iter().flat_map(|line| line.split("...")).try_fold(&*printed, |rest, piece| {
        let found = rest.split_once(piece).with_context(|| format!("`{command}` did not print {piece:?}:\n{printed}"));
        found.map(|(_, after)| after)
    })?;
    Ok(())
}
