//! Searching a long audit log, in files and in the database.

use greentic_audit::{AuditReader, Query};
use greentic_catalog::Pattern;
use greentic_policy::SecretSource;
use greentic_runtime::{Home, open_store};

use super::start_database;
use crate::support::Project;

/// The entry of call N is made N seconds after 1970. Every hundredth has failed.
const CALLS: usize = 10_000;

const ENTRY: &str =
    r#""caller":"ann","via":[],"tool":"api__open","arguments":{"title":"Call @"},"decision":"allowed"}"#;

async fn finds_the_calls(reader: &AuditReader) {
    let numbers = async |query: fn() -> Query| {
        let (mut numbers, mut before) = (Vec::new(), None);
        loop {
            let page = reader.page(Query { before, ..query() }).await.unwrap();
            assert!(page.damaged.is_empty() && page.entries.len() <= query().limit);
            numbers.extend(page.entries.iter().map(|entry| entry.id.parse::<usize>().unwrap()));
            let Some(next) = page.next else { return numbers };
            before = Some(next);
        }
    };
    assert!(numbers(|| Query { limit: 2500, ..Query::default() }).await.into_iter().eq((1..=CALLS).rev()));
    let failed = numbers(|| Query { outcome: Some("failed".to_owned()), limit: 40, ..Query::default() }).await;
    assert!(failed.into_iter().eq((1..=CALLS / 100).rev().map(|hundreds| hundreds * 100)));
    assert_eq!(numbers(|| Query { text: Some("CALL 17\"".to_owned()), ..Query::default() }).await, [17]);
    let recent = || Query { since: jiff::Timestamp::from_second(CALLS as i64 - 1).ok(), ..Query::default() };
    assert_eq!(numbers(recent).await, [CALLS, CALLS - 1]);
    assert!(numbers(|| Query { tool: Pattern::new("*drop*").ok(), ..Query::default() }).await.is_empty());
    assert!(reader.page(Query { before: Some("x".to_owned()), ..Query::default() }).await.is_err());
}

#[tokio::test]
async fn pages_of_the_files_hold_each_match_once_with_its_outcome() {
    let project = Project::new();
    let home = Home::under(project.home());
    let lines = (1..=CALLS).flat_map(|call| {
        let (start, time) =
            (format!(r#"{{"version":1,"id":"{call}","#), jiff::Timestamp::from_second(call as i64).unwrap());
        let outcome = if call % 100 == 0 { "timeout" } else { "ok" };
        [
            format!(r#"{start}"time":"{time:.6}",{}"#, ENTRY.replace('@', &call.to_string())),
            format!(r#"{start}"outcome":"{outcome}"}}"#),
        ]
    });
    std::fs::create_dir_all(home.data.join("audit")).unwrap();
    // An odd number of lines in a file puts some outcomes in the file after their entry's.
    for (number, lines) in lines.collect::<Vec<_>>().chunks(1999).enumerate() {
        let file = home.data.join(format!("audit/writes-1970-01-01-{number:04}-90d-256mb.jsonl"));
        std::fs::write(file, lines.join("\n") + "\n").unwrap();
    }
    finds_the_calls(&AuditReader::new(&home, open_store(&home, None))).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn pages_of_the_database_hold_each_match_once_with_its_outcome() {
    let ((server, url), project) = (start_database(), Project::new());
    let home = Home::under(project.write("url", url).home());
    let reader = AuditReader::new(&home, open_store(&home, Some(SecretSource::File(project.path("url")))));
    assert!(reader.page(Query::default()).await.unwrap().entries.is_empty());
    let insert = format!(
        r#"INSERT INTO greentic.audit
           SELECT n, n * 1000000::bigint, 'writes', 90, 0, 0, 0, start || replace('{ENTRY}', '@', n::text),
                  start || '"outcome":"' || CASE n % 100 WHEN 0 THEN 'timeout' ELSE 'ok' END || '"}}'
           FROM generate_series(1, {CALLS}) AS n, concat('{{"version":1,"id":"', n, '",') AS start"#
    );
    server.query("team", &insert).unwrap();
    finds_the_calls(&reader).await;
}
