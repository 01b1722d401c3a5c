//! What all three commands owe to a shell.

use clap::ValueEnum;
use greentic::Program;

use crate::support::{Project, Run, Terminal, guest};

pub(crate) fn definitions() -> impl Iterator<Item = clap::Command> {
    Program::value_variants().iter().map(|program| {
        let mut definition = program.definition().disable_help_subcommand(true);
        definition.build();
        definition
    })
}

/// The words that name `command`, and those that name each subcommand below it.
pub(crate) fn paths(command: &clap::Command) -> Vec<Vec<String>> {
    let below = command.get_subcommands().flat_map(paths);
    std::iter::once(Vec::new()).chain(below).map(|rest| [vec![command.get_name().to_owned()], rest].concat()).collect()
}

/// The invocations of our commands in a shell script, without variables and redirections.
pub(crate) fn invocations(script: &str) -> Vec<Vec<String>> {
    let (script, mut found) = (script.replace("\\\n", " "), Vec::new());
    for line in script.lines().filter(|line| line.contains("greentic")) {
        let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is not closed: {line}"));
        for command in words.split(|word| ["|", "&&", "||", ";", "&"].contains(&word.as_str())) {
            let words = command.iter().skip_while(|word| word.contains('=') || *word == "$");
            let words: Vec<_> =
                words.take_while(|word| !["<", ">", ">>", "2>"].contains(&word.as_str())).cloned().collect();
            if words.first().is_some_and(|name| Program::from_str(name, false).is_ok()) {
                found.push(words);
            }
        }
    }
    found
}

/// Why the argument parser refuses an invocation, if it does. Nothing is run.
pub(crate) fn refusal(words: &[String]) -> Option<String> {
    let error = Program::from_str(&words[0], false).unwrap().definition().try_get_matches_from(words).err()?;
    error.use_stderr().then(|| format!("`{}` is refused: {error}", words.join(" ")))
}

#[test]
fn each_command_gives_its_name_and_version() {
    for definition in definitions() {
        let name = definition.get_name();
        let run = Run::of(Project::new().command(name).arg("--version")).ok();
        assert_eq!(run.stdout, format!("{name} {}\n", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_one_binary_goes_by_the_name_that_started_it() {
    let project = Project::new();
    let version = |name: &str| Run::of(project.command(project.path(name).to_str().unwrap()).arg("--version"));
    for name in ["greentic-mcp-gen", "renamed"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_greentic"), project.path(name)).unwrap();
    }
    version("greentic-mcp-gen").ok().prints("greentic-mcp-gen ");
    version("renamed").ok().prints("greentic ");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_greentic-dev"), project.path("linked")).unwrap();
    version("linked").ok().prints("greentic-dev ");
    Run::of(project.command("/bin/cp").args([env!("CARGO_BIN_EXE_greentic-dev"), "alone"])).ok();
    version("alone")
        .exits(2)
        .says("`greentic-dev` cannot start `greentic`")
        .says("keep the two programs in one folder");
}

#[test]
fn the_help_says_what_each_command_does() {
    for words in [&["--help"][..], &["-h"], &["help"]] {
        Project::new().greentic(words).ok().prints("Serve tools to MCP clients");
    }
    Project::new().greentic(&["completions", "bash"]).ok().prints("--allow-net");
}

#[test]
fn each_command_has_completions_for_each_shell() {
    let project = Project::new();
    for (program, flag) in [("greentic", "allow-net"), ("greentic-dev", "strict"), ("greentic-mcp-gen", "profile")] {
        for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
            project.greentic(&["completions", shell, program]).ok().prints(program).prints(flag);
        }
    }
    project.greentic(&["completions", "csh"]).exits(2).says("bash");
}

#[test]
fn every_help_has_an_example_that_the_parser_accepts() {
    let (project, mut faults) = (Project::new(), Vec::new());
    let paths: Vec<_> = definitions().flat_map(|definition| paths(&definition)).collect();
    assert!(paths.contains(&["greentic", "secret", "set"].map(String::from).to_vec()));
    for path in paths {
        let help = Run::of(project.command(&path[0]).args(&path[1..]).arg("--help")).ok().stdout;
        let examples = help.split_once("\nExample").map_or(Vec::new(), |(_, examples)| invocations(examples));
        faults.extend(examples.is_empty().then(|| format!("`{} --help` has no example", path.join(" "))));
        faults.extend(examples.iter().filter_map(|words| refusal(words)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let (project, lab) = (Project::new().env("TERM", "xterm"), guest("lab"));
    for args in [&["--help"][..], &["--no-such-flag"], &["tools", "absent"], &["call", &lab, "absent"]] {
        let has_colour = |no_color: &str| {
            let mut command = project.command("greentic");
            command.args(args).env("NO_COLOR", no_color);
            Terminal::start(command).finish().1.contains("\x1b[")
        };
        assert_eq!((has_colour(""), has_colour("1")), (true, false), "{args:?}");
        project.greentic(args).never_shows("\x1b");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (project, lab) = (Project::new(), guest("lab"));
    for words in [
        &["greentic", "--help"][..],
        &["greentic", "completions", "zsh"],
        &["greentic", "tools", &lab],
        &["greentic", "call", &lab, "count"],
        &["greentic-dev", "mcp", "doctor", &lab, "--json"],
        &["greentic-mcp-gen", "--version"],
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(Run::of(project.command(words[0]).args(&words[1..]).stdout(writer)).ok().stderr, "", "{words:?}");
    }
}
