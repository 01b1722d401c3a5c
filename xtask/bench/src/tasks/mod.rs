//! How many tokens a model reads for ten tasks on a real Gitea, with direct calls and with a script.

mod account;
mod changes;
mod conversation;
mod plan;
mod questions;
mod seed;
mod signatures;
mod table;
mod tokens;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::gitea::Gitea;

use crate::report::Report;
use crate::setup::{Setup, checked};
use account::Account;
use conversation::Conversation;
use signatures::Reads;
use table::Row;
use tokens::Tokenizer;

struct Task {
    name: &'static str,
    /// Makes the direct calls, and gives the answer if the task is a question.
    direct: fn(&mut Conversation) -> Result<Value>,
    searches: &'static [&'static str],
    reads: Reads,
    script: &'static str,
    /// Checks the state at Gitea, or the answer.
    check: fn(&Account, &Value) -> Result<()>,
}

const TASKS: [Task; 10] = [
    changes::LABEL_UNANSWERED,
    questions::WORKLOAD,
    questions::AWAITING_US,
    changes::ROLL_OVER_MILESTONE,
    changes::DRAFT_RELEASE,
    questions::MIGRATIONS,
    questions::OLD_NODE,
    questions::DISCUSSION,
    changes::CLOSE_DUPLICATE,
    changes::FILE_BUG,
];

pub fn run(setup: &Setup, _: &mut Report) -> Result<()> {
    let gitea = Gitea::create(setup.path("gitea"))?.context("Gitea is installed with micromamba, which is absent")?;
    let maintainer = seed::fill(&gitea)?;
    checked(&mut setup.command("cp", &["-a", "gitea", "gitea-seeded"]), "")?;
    let origin = gitea.origin();
    let grant = json!({
        "env": {"set": {"MCP_BASE_URL": format!("{origin}/api/v1")}},
        "secrets": {"AuthorizationHeaderToken": {"env": "API_KEY"}},
        "network": {"allow": [origin]},
    });
    setup.write("gitea-bindings.json", json!({"components": {"gitea": grant}}).to_string())?;

    let mut tokenizer = Tokenizer::start(setup)?;
    let mut solve = |task: &Task, flag: &str, way: &dyn Fn(&mut Conversation) -> Result<Value>| {
        fs_err::remove_dir_all(setup.path("gitea"))?;
        checked(&mut setup.command("cp", &["-a", "gitea-seeded", "gitea"]), "")?;
        let _running = gitea.start()?;
        setup.write("gitea.json", maintainer.description()?)?;
        anyhow::ensure!((task.check)(&maintainer, &Value::Null).is_err(), "the check passes before anything is done");
        let mut serve = setup.greentic(&["serve", "gitea.json", "--bindings", "gitea-bindings.json", flag])?;
        serve.env("API_KEY", &maintainer.authorization);
        let mut conversation = Conversation::start(serve, &mut tokenizer)?;
        (task.check)(&maintainer, &way(&mut conversation)?)?;
        Ok(conversation.tokens)
    };
    let mut rows = Vec::new();
    for task in &TASKS {
        let direct =
            solve(task, "--max-result=off", &task.direct).with_context(|| format!("{}, directly", task.name))?;
        let scripted = solve(task, "--scripts", &|conversation| by_script(task, conversation))
            .with_context(|| format!("{}, by script", task.name))?;
        rows.push(Row { name: task.name, direct, scripted });
    }
    table::print(&rows);
    Ok(())
}

fn by_script(task: &Task, conversation: &mut Conversation) -> Result<Value> {
    let mut shown = String::new();
    for query in task.searches {
        shown += &(conversation.search(query)? + "\n");
    }
    signatures::check_calls(task.script, &shown)?;
    let lacking = signatures::lacking(task.reads, &shown);
    if !lacking.is_empty() {
        shown += &conversation.describe(&lacking)?;
    }
    let lacking = signatures::lacking(task.reads, &shown);
    anyhow::ensure!(lacking.is_empty(), "the script reads fields of {lacking:?} that were never shown");
    conversation.run_script(task.script)
}

/// The items of a JSON array, and none for anything else. Gitea gives `null` for some empty lists.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn same(found: &Value, expected: &Value) -> Result<()> {
    anyhow::ensure!(found == expected, "expected {expected}, found {found}");
    Ok(())
}
