//! What Gitea is seeded with. The checks take the truth from here.

pub const TEAM: [&str; 3] = ["maintainer", "contributor", "reviewer"];
pub const REPORTER: &str = "reporter";
pub const LABELS: [&str; 6] = ["bug", "enhancement", "question", "accessibility", "duplicate", "needs-reply"];
pub const MILESTONES: [&str; 3] = ["v1.0", "v1.1", "v1.2"];

/// Each repository of the organisation, and the version in its `.nvmrc` if it has one.
pub const REPOSITORIES: [(&str, Option<&str>); 6] = [
    ("web", Some("22.11.0")),
    ("api", Some("18.20.4")),
    ("docs", Some("20.18.0")),
    ("cli", Some("16.20.2")),
    ("infra", None),
    ("mobile", Some("22.9.0")),
];

const ISSUES: usize = 120;
const PULL_REQUESTS: usize = 10;

const AREAS: [&str; 12] = [
    "checkout",
    "search",
    "sign-in",
    "profile",
    "invoice",
    "dashboard",
    "settings",
    "upload",
    "calendar",
    "inbox",
    "export",
    "pricing",
];

/// A label, the end of a title, and what the reporter says.
const TOPICS: [(&str, &str, &str); 10] = [
    (
        "bug",
        "goes blank after a reload",
        "It loads once. After a reload it stays white, and the console shows a TypeError.",
    ),
    (
        "enhancement",
        "should remember its filters",
        "I set the same three filters every morning. Please keep them between visits.",
    ),
    (
        "bug",
        "shows times in the wrong zone",
        "My account is set to Lisbon, but every time is an hour ahead since the clocks changed.",
    ),
    (
        "question",
        "has no documented rate limit",
        "We plan to poll it from a nightly job. How many requests a minute are allowed?",
    ),
    (
        "bug",
        "submits twice on a slow connection",
        "The button stays enabled while the request is pending, so a second click makes a copy.",
    ),
    (
        "accessibility",
        "traps the keyboard in its dialog",
        "Once the dialog is open, Tab cycles behind it and Escape does nothing.",
    ),
    (
        "enhancement",
        "needs a dark theme",
        "The rest of the site follows the system's theme, so this page is glaring at night.",
    ),
    (
        "bug",
        "cuts off long names",
        "Names of more than forty characters overflow their column and hide the menu beside it.",
    ),
    (
        "enhancement",
        "could load its lists lazily",
        "With two thousand rows it takes eight seconds to appear. Only the first screen is needed.",
    ),
    (
        "bug",
        "loses unsaved text when signed out",
        "If my sign-in expires while I type, I am redirected and the form comes back empty.",
    ),
];

/// A discussion alternates between the team and the reporter.
const REPLIES: [&str; 5] = [
    "Thanks for writing this up. Which browser are you on, and does it also happen in a private window?",
    "Firefox 131 on Linux, and a colleague sees the same in Safari. A private window makes no difference.",
    "I see it on staging too. It seems to date from the change to the shared layout, so I will start there.",
    "Is there any news? We have a workaround, but it has to be explained to everybody who joins.",
    "A first version is on staging. Please try it, and tell us if anything is still missing.",
];

pub struct Issue {
    pub number: usize,
    pub title: String,
    pub body: String,
    pub label: &'static str,
    pub is_open: bool,
    pub milestone: Option<&'static str>,
    pub assignee: Option<&'static str>,
    /// Each with its author.
    pub replies: Vec<(&'static str, &'static str)>,
}

/// The issues of acme/web. The periods of their properties differ, so that the properties mix.
pub fn issues() -> impl Iterator<Item = Issue> {
    (1..=ISSUES).map(|number| {
        let (area, (label, title, story)) = (AREAS[(number - 1) / TOPICS.len()], TOPICS[number % TOPICS.len()]);
        let steps = format!(
            "\n\n### Steps\n\n1. Sign in with an ordinary account\n2. Open `/{area}`\n3. Use it as described above\n\n\
             ### Environment\n\nVersion 0.9.{}, hosted, with no browser extensions.",
            number % 14
        );
        let is_open = number % 3 != 0;
        let milestone = match (is_open, number % 7) {
            (false, 0..4) => Some("v1.0"),
            (false, 4) | (true, 0) => Some("v1.1"),
            (true, 1) => Some("v1.2"),
            _ => None,
        };
        let author = |at: usize| if at % 2 == 1 { REPORTER } else { TEAM[number % 2] };
        let replies = [0, 1, 2, 0, 3, 1, 5, 2, 0, 4, 1][number % 11];
        Issue {
            number,
            title: format!("The {area} page {title}"),
            body: format!("This is about the {area} page. {story}{}", if label == "bug" { &steps } else { "" }),
            label,
            is_open,
            milestone,
            assignee: [Some(0), None, Some(1), Some(2), None, Some(1), None, None][number % 8].map(|at| TEAM[at]),
            replies: (0..replies).map(|at| (author(at), REPLIES[at])).collect(),
        }
    })
}

/// The numbers of the issues that `is_wanted` accepts, in rising order.
pub fn numbers(is_wanted: impl Fn(&Issue) -> bool) -> serde_json::Value {
    issues().filter(is_wanted).map(|issue| issue.number).collect()
}

pub struct PullRequest {
    pub number: usize,
    pub title: String,
    pub files: Vec<String>,
}

/// The pull requests of acme/web, which are all open.
pub fn pull_requests() -> impl Iterator<Item = PullRequest> {
    AREAS.into_iter().take(PULL_REQUESTS).enumerate().map(|(at, area)| {
        let mut files = vec![format!("src/{area}/page.ts"), format!("tests/{area}.test.ts")];
        files.extend((at % 2 == 0).then(|| format!("docs/{area}.md")));
        files.extend((at % 3 == 1).then(|| format!("db/migrations/{at:04}_{area}_filters.sql")));
        PullRequest { number: ISSUES + 1 + at, title: format!("Keep the filters of the {area} page"), files }
    })
}
