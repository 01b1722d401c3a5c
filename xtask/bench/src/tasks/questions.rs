//! The tasks that ask something. Each answer is checked against the plan.

use anyhow::Result;
use serde_json::{Value, json};

use super::account::PAGE;
use super::plan::{self, REPORTER, REPOSITORIES};
use super::{Task, items, same};

pub const WORKLOAD: Task = Task {
    name: "Count the open issues of each assignee",
    direct: |agent| {
        let open = agent.issues(json!({"state": "open"}))?;
        Ok(tally(open.iter().map(|issue| issue["assignee"]["login"].as_str())))
    },
    searches: &["list open issues and their assignees"],
    reads: &[("issue_list_issues", "Issue.assignee User.login")],
    script: "const open = [], counts = {};
        for (let page = 1; open.length === (page - 1) * 50; page++)
            open.push(...await tools.gitea.issue_list_issues({owner: 'acme', repo: 'web', state: 'open', type: 'issues', limit: 50, page}));
        for (const name of open.map(issue => issue.assignee?.login ?? 'nobody')) counts[name] = (counts[name] ?? 0) + 1;
        return counts;",
    check: |_, answer| same(answer, &tally(plan::issues().filter(|issue| issue.is_open).map(|issue| issue.assignee))),
};

pub const AWAITING_US: Task = Task {
    name: "Find the open bugs whose last comment is the reporter's",
    direct: |agent| {
        let mut waiting = Vec::new();
        for bug in agent.issues(json!({"state": "open", "labels": "bug"}))?.iter().filter(|bug| bug["comments"] != 0) {
            let comments = agent.on_web("issue_get_comments", json!({"index": bug["number"]}))?;
            if items(&comments).last().is_some_and(|last| last["user"]["login"] == bug["user"]["login"]) {
                waiting.push(bug["number"].clone());
            }
        }
        Ok(waiting.into())
    },
    searches: &["list the comments on an issue"],
    reads: &[
        ("issue_list_issues", "Issue.number Issue.comments Issue.user"),
        ("issue_get_comments", "Comment.user User.login"),
    ],
    script: "const web = {owner: 'acme', repo: 'web'}, waiting = [];
        const bugs = await tools.gitea.issue_list_issues({...web, state: 'open', type: 'issues', labels: 'bug', limit: 50});
        await Promise.all(bugs.filter(bug => bug.comments > 0).map(async bug => {
            const comments = await tools.gitea.issue_get_comments({...web, index: bug.number});
            if (comments.at(-1).user.login === bug.user.login) waiting.push(bug.number);
        }));
        return waiting;",
    check: |_, answer| {
        let is_waiting = |issue: &plan::Issue| issue.replies.last().is_some_and(|(author, _)| *author == REPORTER);
        same_set(answer, &plan::numbers(|issue| issue.is_open && issue.label == "bug" && is_waiting(issue)))
    },
};

pub const MIGRATIONS: Task = Task {
    name: "Find the open pull requests that change a migration",
    direct: |agent| {
        let mut found = Vec::new();
        for pull in items(&agent.on_web("repo_list_pull_requests", json!({"state": "open", "limit": PAGE}))?) {
            let files = agent.on_web("repo_get_pull_request_files", json!({"index": pull["number"], "limit": PAGE}))?;
            if items(&files).filter_map(|file| file["filename"].as_str()).any(is_migration) {
                found.push(pull["number"].clone());
            }
        }
        Ok(found.into())
    },
    searches: &["files changed by a pull request"],
    reads: &[
        ("repo_list_pull_requests", "PullRequest.number"),
        ("repo_get_pull_request_files", "ChangedFile.filename"),
    ],
    script: "const web = {owner: 'acme', repo: 'web', limit: 50}, found = [];
        for (const pull of await tools.gitea.repo_list_pull_requests({...web, state: 'open'})) {
            const files = await tools.gitea.repo_get_pull_request_files({...web, index: pull.number});
            if (files.some(file => file.filename.startsWith('db/migrations/'))) found.push(pull.number);
        }
        return found;",
    check: |_, answer| {
        let migrating = plan::pull_requests().filter(|pull| pull.files.iter().any(|path| is_migration(path)));
        same_set(answer, &migrating.map(|pull| pull.number).collect())
    },
};

pub const OLD_NODE: Task = Task {
    name: "Find the repositories that pin a Node older than 20",
    direct: |agent| {
        let mut old = Vec::new();
        for repo in items(&agent.call("org_list_repos", json!({"org": "acme", "limit": PAGE}))?) {
            if agent.file(&repo["name"], ".nvmrc")?.is_some_and(|version| is_old(&version)) {
                old.push(repo["name"].clone());
            }
        }
        Ok(old.into())
    },
    searches: &["list an organization's repositories", "read a file in a repository"],
    reads: &[("org_list_repos", "Repository.name")],
    script: "const old = [];
        for (const {name} of await tools.gitea.org_list_repos({org: 'acme', limit: 50})) {
            const version = await tools.gitea.repo_get_raw_file({owner: 'acme', repo: name, filepath: '.nvmrc'})
                .catch(error => { if (error.status !== 404) throw error; });
            if (parseInt(version) < 20) old.push(name);
        }
        return old;",
    check: |_, answer| {
        let old = REPOSITORIES.into_iter().filter(|(_, version)| version.is_some_and(is_old));
        same_set(answer, &old.map(|(name, _)| name).collect())
    },
};

pub const DISCUSSION: Task = Task {
    name: "Read one issue's discussion, to summarise it",
    direct: |agent| {
        let issue = agent.on_web("issue_get_issue", json!({"index": 17}))?;
        let comments = agent.on_web("issue_get_comments", json!({"index": 17}))?;
        let replies: Vec<_> = items(&comments).map(|comment| [&comment["user"]["login"], &comment["body"]]).collect();
        Ok(json!({"title": issue["title"], "body": issue["body"], "replies": replies}))
    },
    searches: &["get an issue", "list the comments on an issue"],
    reads: &[
        ("issue_get_issue", "Issue.title Issue.body"),
        ("issue_get_comments", "Comment.body Comment.user User.login"),
    ],
    script: "const issue = {owner: 'acme', repo: 'web', index: 17};
        const {title, body} = await tools.gitea.issue_get_issue(issue);
        const comments = await tools.gitea.issue_get_comments(issue);
        return {title, body, replies: comments.map(comment => [comment.user.login, comment.body])};",
    check: |_, answer| {
        let issue = plan::issues().find(|issue| issue.number == 17);
        same(answer, &json!(issue.map(|it| json!({"title": it.title, "body": it.body, "replies": it.replies}))))
    },
};

fn tally<'a>(assignees: impl Iterator<Item = Option<&'a str>>) -> Value {
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    assignees.for_each(|name| *counts.entry(name.unwrap_or("nobody")).or_default() += 1);
    json!(counts)
}

fn is_migration(path: &str) -> bool {
    path.starts_with("db/migrations/")
}

fn is_old(version: &str) -> bool {
    version.split('.').next().and_then(|major| major.parse().ok()).is_some_and(|major: u32| major < 20)
}

fn same_set(found: &Value, expected: &Value) -> Result<()> {
    let sorted = |list: &Value| {
        let mut list: Vec<_> = items(list).cloned().collect();
        list.sort_by_key(Value::to_string);
        Value::from(list)
    };
    same(&sorted(found), &sorted(expected))
}
