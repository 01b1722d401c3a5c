//! Puts the plan into an empty Gitea.

use std::collections::HashMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};
use xtask::gitea::Gitea;

use super::account::Account;
use super::plan::{self, LABELS, MILESTONES, REPORTER, REPOSITORIES, TEAM};

const WEB: &str = "/repos/acme/web";

/// Gives the maintainer's account. Gitea is stopped again, so its folder can be copied.
pub fn fill(gitea: &Gitea) -> Result<Account> {
    let maintainer = Account::add(gitea, TEAM[0])?;
    let others = [Account::add(gitea, TEAM[1])?, Account::add(gitea, TEAM[2])?, Account::add(gitea, REPORTER)?];
    let accounts: HashMap<_, _> = others.iter().chain([&maintainer]).map(|account| (account.name, account)).collect();
    let mut running = gitea.start()?;
    add_repositories(&maintainer)?;
    add_issues(&maintainer, &accounts)?;
    add_pull_requests(accounts[TEAM[1]])?;
    running.terminate()?;
    Ok(maintainer)
}

fn add_repositories(maintainer: &Account) -> Result<()> {
    maintainer.post("/orgs", json!({"username": "acme"}))?;
    for (name, node) in REPOSITORIES {
        let about = format!("The {name} part of the shop");
        maintainer.post("/orgs/acme/repos", json!({"name": name, "description": about, "auto_init": true}))?;
        if let Some(version) = node {
            let files = [new_file(".nvmrc", version)];
            maintainer.post(&format!("/repos/acme/{name}/contents"), json!({"message": "Pin Node", "files": files}))?;
        }
    }
    for member in &TEAM[1..] {
        maintainer.send(Method::PUT, &format!("{WEB}/collaborators/{member}"), &json!({"permission": "write"}))?;
    }
    Ok(())
}

fn add_issues(maintainer: &Account, accounts: &HashMap<&str, &Account>) -> Result<()> {
    for name in LABELS {
        maintainer.post(&format!("{WEB}/labels"), json!({"name": name, "color": "#5319e7"}))?;
    }
    let mut milestones = HashMap::new();
    for title in MILESTONES {
        milestones.insert(title, maintainer.post(&format!("{WEB}/milestones"), json!({"title": title}))?["id"].take());
    }
    for issue in plan::issues() {
        let path = format!("{WEB}/issues/{}", issue.number);
        accounts[REPORTER].post(&format!("{WEB}/issues"), json!({"title": issue.title, "body": issue.body}))?;
        maintainer.post(&format!("{path}/labels"), json!({"labels": [issue.label]}))?;
        for (author, body) in issue.replies {
            accounts[author].post(&format!("{path}/comments"), json!({"body": body}))?;
        }
        let triage = json!({
            "state": if issue.is_open { "open" } else { "closed" },
            "milestone": issue.milestone.map(|title| &milestones[title]),
            "assignees": issue.assignee.as_slice(),
        });
        maintainer.send(Method::PATCH, &path, &triage)?;
    }
    Ok(())
}

fn add_pull_requests(author: &Account) -> Result<()> {
    for pull in plan::pull_requests() {
        let (branch, title) = (format!("filters-{}", pull.number), pull.title);
        let files: Vec<_> = pull.files.iter().map(|path| new_file(path, &title)).collect();
        author.post(&format!("{WEB}/contents"), json!({"new_branch": branch, "message": title, "files": files}))?;
        let body = "Filters are now saved with the account and restored at the next visit. A test covers both.";
        author.post(&format!("{WEB}/pulls"), json!({"head": branch, "base": "main", "title": title, "body": body}))?;
    }
    Ok(())
}

fn new_file(path: &str, line: &str) -> Value {
    json!({"operation": "create", "path": path, "content": BASE64_STANDARD.encode(format!("{line}\n"))})
}
