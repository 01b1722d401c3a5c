//! The tasks that change something. Each is checked at Gitea.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Task, items, plan, same};

pub const LABEL_UNANSWERED: Task = Task {
    name: "Label every open issue with no reply",
    direct: |agent| {
        for issue in agent.issues(json!({"state": "open"}))?.iter().filter(|issue| issue["comments"] == 0) {
            agent.on_web("issue_add_label", json!({"index": issue["number"], "labels": ["needs-reply"]}))?;
        }
        Ok(Value::Null)
    },
    searches: &["add a label to open issues"],
    reads: &[("issue_list_issues", "Issue.number Issue.comments")],
    script: "const web = {owner: 'acme', repo: 'web'}, open = [];
        for (let page = 1; open.length === (page - 1) * 50; page++)
            open.push(...await tools.gitea.issue_list_issues({...web, state: 'open', type: 'issues', limit: 50, page}));
        const numbers = open.filter(issue => issue.comments === 0).map(issue => issue.number);
        await Promise.all(numbers.map(index => tools.gitea.issue_add_label({...web, index, labels: ['needs-reply']})));
        return numbers;",
    check: |gitea, _| {
        let unanswered = plan::numbers(|issue| issue.is_open && issue.replies.is_empty());
        same(&gitea.issue_numbers("state=all&labels=needs-reply")?, &unanswered)
    },
};

pub const ROLL_OVER_MILESTONE: Task = Task {
    name: "Move a milestone's open issues to the next, and close it",
    direct: |agent| {
        let next = id_of(&agent.on_web("issue_get_milestones_list", json!({"name": "v1.2"}))?, "title", "v1.2")?;
        for issue in agent.issues(json!({"state": "open", "milestones": "v1.1"}))? {
            agent.on_web("issue_edit_issue", json!({"index": issue["number"], "milestone": next}))?;
        }
        agent.on_web("issue_edit_milestone", json!({"id": "v1.1", "state": "closed"}))
    },
    searches: &["edit an issue", "close a milestone"],
    reads: &[("issue_get_milestones_list", "Milestone.id"), ("issue_list_issues", "Issue.number")],
    script: "const web = {owner: 'acme', repo: 'web'};
        const [next] = await tools.gitea.issue_get_milestones_list({...web, name: 'v1.2'});
        const open = await tools.gitea.issue_list_issues({...web, state: 'open', type: 'issues', milestones: 'v1.1', limit: 50});
        for (const issue of open) await tools.gitea.issue_edit_issue({...web, index: issue.number, milestone: next.id});
        await tools.gitea.issue_edit_milestone({...web, id: 'v1.1', state: 'closed'});
        return open.map(issue => issue.number);",
    check: |gitea, _| {
        let moved = plan::numbers(|issue| issue.is_open && matches!(issue.milestone, Some("v1.1" | "v1.2")));
        same(&gitea.issue_numbers("state=all&milestones=v1.2")?, &moved)?;
        same(&gitea.get("/repos/acme/web/milestones/v1.1")?["state"], &json!("closed"))
    },
};

pub const DRAFT_RELEASE: Task = Task {
    name: "Draft a release that lists a milestone's closed issues",
    direct: |agent| {
        let closed = agent.issues(json!({"state": "closed", "milestones": "v1.0"}))?;
        let line = |issue: &Value| format!("- {} (#{})", issue["title"].as_str().unwrap_or_default(), issue["number"]);
        let body = closed.iter().map(line).collect::<Vec<_>>().join("\n");
        agent.on_web("repo_create_release", json!({"tag_name": "v1.0", "name": "v1.0", "draft": true, "body": body}))
    },
    searches: &["list the closed issues of a milestone", "create a release"],
    reads: &[("issue_list_issues", "Issue.number Issue.title"), ("repo_create_release", "Release.html_url")],
    script: r"const web = {owner: 'acme', repo: 'web'};
        const closed = await tools.gitea.issue_list_issues({...web, state: 'closed', type: 'issues', milestones: 'v1.0', limit: 50});
        const body = closed.map(issue => `- ${issue.title} (#${issue.number})`).join('\n');
        const release = await tools.gitea.repo_create_release({...web, tag_name: 'v1.0', name: 'v1.0', draft: true, body});
        return {url: release.html_url, issues: closed.length};",
    check: |gitea, _| {
        let release = &gitea.get("/repos/acme/web/releases")?[0];
        let mut lines: Vec<_> = release["body"].as_str().unwrap_or_default().lines().collect();
        let shipped = plan::issues().filter(|issue| !issue.is_open && issue.milestone == Some("v1.0"));
        let mut expected: Vec<_> = shipped.map(|issue| format!("- {} (#{})", issue.title, issue.number)).collect();
        lines.sort_unstable();
        expected.sort_unstable();
        same(&json!([release["tag_name"], release["draft"], lines]), &json!(["v1.0", true, expected]))
    },
};

pub const CLOSE_DUPLICATE: Task = Task {
    name: "Close one issue as a duplicate, with a comment and a label",
    direct: |agent| {
        agent.on_web("issue_create_comment", json!({"index": 14, "body": "Duplicate of #4"}))?;
        agent.on_web("issue_add_label", json!({"index": 14, "labels": ["duplicate"]}))?;
        agent.on_web("issue_edit_issue", json!({"index": 14, "state": "closed"}))
    },
    searches: &["add a comment and a label to an issue", "edit an issue"],
    reads: &[("issue_edit_issue", "Issue.state")],
    script: "const issue = {owner: 'acme', repo: 'web', index: 14};
        await tools.gitea.issue_create_comment({...issue, body: 'Duplicate of #4'});
        await tools.gitea.issue_add_label({...issue, labels: ['duplicate']});
        const {state} = await tools.gitea.issue_edit_issue({...issue, state: 'closed'});
        return {state};",
    check: |gitea, _| {
        same(&gitea.issue_numbers("state=closed&labels=duplicate")?, &json!([14]))?;
        let comments = gitea.get("/repos/acme/web/issues/14/comments")?;
        same(&items(&comments).last().context("there is no comment")?["body"], &json!("Duplicate of #4"))
    },
};

pub const FILE_BUG: Task = Task {
    name: "File one bug with a label, a milestone and an assignee",
    direct: |agent| {
        let label = id_of(&agent.on_web("issue_list_labels", json!({}))?, "name", "bug")?;
        let milestone = id_of(&agent.on_web("issue_get_milestones_list", json!({"name": "v1.2"}))?, "title", "v1.2")?;
        let issue = json!({"title": "The cart forgets its coupon", "body": "It is gone after a change of quantity.",
            "labels": [label], "milestone": milestone, "assignees": ["contributor"]});
        agent.on_web("issue_create_issue", issue)
    },
    searches: &["create an issue", "list labels and milestones"],
    reads: &[
        ("issue_list_labels", "Label.id Label.name"),
        ("issue_get_milestones_list", "Milestone.id"),
        ("issue_create_issue", "Issue.number"),
    ],
    script: "const web = {owner: 'acme', repo: 'web'};
        const bug = (await tools.gitea.issue_list_labels(web)).find(label => label.name === 'bug');
        const [milestone] = await tools.gitea.issue_get_milestones_list({...web, name: 'v1.2'});
        const issue = await tools.gitea.issue_create_issue({...web, title: 'The cart forgets its coupon',
            body: 'It is gone after a change of quantity.', labels: [bug.id], milestone: milestone.id, assignees: ['contributor']});
        return issue.number;",
    check: |gitea, _| {
        let number = plan::issues().count() + plan::pull_requests().count() + 1;
        let new = gitea.get(&format!("/repos/acme/web/issues/{number}"))?;
        let found = json!([new["title"], new["labels"][0]["name"], new["milestone"]["title"], new["assignee"]["login"]]);
        same(&found, &json!(["The cart forgets its coupon", "bug", "v1.2", "contributor"]))
    },
};

fn id_of(list: &Value, key: &str, value: &str) -> Result<Value> {
    Ok(items(list).find(|item| item[key] == value).with_context(|| format!("there is no {value}"))?["id"].clone())
}
