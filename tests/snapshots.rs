//! What users see, kept as text: the help, errors and reports. `INSTA_UPDATE=always cargo test` rewrites it after a change.

use std::fmt::Write;

use crate::commands::{definitions, paths};
use crate::support::{Project, Run, guest, repo};

/// Runs each command line, and gives what a terminal would show, with the paths, times and ids of this run masked.
fn transcript(project: &Project, lines: &[&str]) -> String {
    let mut shown = String::new();
    for line in lines {
        let words = shlex::split(line).unwrap();
        let Run { code, stdout, stderr } = Run::of(project.command(&words[0]).args(&words[1..]));
        writeln!(shown, "$ {line}\n{stdout}{stderr}[exit {code}]\n").unwrap();
    }
    let places = [(project.path(""), "[WORK]/"), (project.home(), "[HOME]")];
    places.iter().fold(shown, |shown, (path, mask)| shown.replace(path.to_str().unwrap(), mask))
}

fn assert_snapshot(name: &str, text: &str) {
    let filters = vec![
        (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S*", "[TIME]"),
        (r"\b\d+(\.\d+)? ?(µs|ms)\b", "[DURATION]"),
        (r"\b[0-9a-f]{12,}\b", "[ID]"),
    ];
    insta::with_settings!({filters => filters, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

fn project_with_samples() -> Project {
    let project = Project::new();
    for file in walkdir::WalkDir::new(repo("packs/weather")).into_iter().flatten().filter(|it| it.file_type().is_file())
    {
        project.copy(file.path(), file.path().strip_prefix(repo("packs")).unwrap().to_str().unwrap());
    }
    project.copy(guest("typed"), "typed.wasm");
    project
}

#[test]
fn help() {
    let lines = ["greentic --help", "greentic-dev --help", "greentic-mcp-gen --help"];
    assert_snapshot("help", &transcript(&Project::new(), &lines));
}

#[test]
fn errors() {
    let project = project_with_samples();
    project.write("misspelt.yaml", "netwrok:\n  allow: [api.example.com]\n");
    project.write("rules.yaml", "rules:\n  - {tools: typed__divide, then: deny, reason: Nobody divides here.}\n");
    project.write("unclosed.ygtc", "id: unclosed\nnodes:\n  first: {template: \"Hello\n");
    let lines = [
        "greentic cal typed.wasm",
        "greentic tools absent.wasm",
        "greentic call typed.wasm gret",
        "greentic call typed.wasm greet --args '{name: Ada}'",
        r#"greentic call typed.wasm divide --args '{"a": "six"}'"#,
        r#"greentic call typed.wasm divide --args '{"a": 6, "b": 0}'"#,
        r#"greentic call typed.wasm divide --args '{"a": 6, "b": 2}' --bindings rules.yaml"#,
        "greentic tools typed.wasm --bindings misspelt.yaml",
        "greentic run unclosed.ygtc",
        r#"greentic run weather --input '{"q_location": "Oslo"}'"#,
        "greentic script typed.wasm -e 'return tools.typed.gret({})'",
    ];
    assert_snapshot("errors", &transcript(&project, &lines));
}

#[test]
fn reports() {
    let project = project_with_samples();
    project.write(
        "broken.ygtc",
        "id: broken\nnodes:\n  first:\n    template: Hello\n    routing: [{to: secnd}]\n  second:\n    template: Bye\n",
    );
    let lines = [
        "greentic tools typed.wasm",
        "greentic doctor weather",
        "greentic doctor broken.ygtc",
        r#"greentic run weather --input '{"q_location": "Oslo"}' --replay weather/samples.yaml"#,
        r#"greentic call typed.wasm divide --args '{"a": 6, "b": 2}' --explain"#,
        r#"greentic call typed.wasm divide --args '{"a": 6, "b": 2}' --exclude typed__divide"#,
        "greentic audit",
    ];
    assert_snapshot("reports", &transcript(&project, &lines));
}

/// docs/commands.md is every command's help, so it is the snapshot of all that `help` leaves out.
#[test]
fn the_command_reference_is_current() {
    let (project, file) = (Project::new(), repo("docs/commands.md"));
    let mut page = "# Commands\n\nThis page is generated from each command's `--help`.\n".to_owned();
    // The other two programs have the same subcommands under other names.
    for path in definitions()
        .flat_map(|it| if it.get_name() == "greentic" { paths(&it) } else { vec![vec![it.get_name().into()]] })
    {
        let help = Run::of(project.command(&path[0]).args(&path[1..]).arg("--help")).ok().stdout;
        let lines: Vec<_> = help.lines().map(str::trim_end).collect();
        write!(page, "\n{} {}\n\n```text\n{}\n```\n", "#".repeat(path.len().max(2)), path.join(" "), lines.join("\n"))
            .unwrap();
    }
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&file, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(&file).unwrap() == page;
    assert!(is_current, "docs/commands.md is stale: run `INSTA_UPDATE=always cargo test --workspace snapshots`");
}
