use greentic_catalog::{MAX_NAME_LENGTH, Operation, safe_name};
use serde_json::json;

use super::*;
use crate::testing::{replying, source, tool};

fn found(tools: &[Listed], query: &str) -> Vec<String> {
    Finder::default().search(tools, query, 10).hits.iter().map(|hit| hit.listed.tool.name.clone()).collect()
}

#[test]
fn names_outrank_descriptions_and_short_names_long_ones() {
    let described = tool("getCustomer", "Includes the list of invoices.", &[]);
    let others = ["listInvoiceItems", "list_invoices", "ping"].map(|name| tool(name, "", &[]));
    let tools = source("api", [described].into_iter().chain(others));
    assert_eq!(found(&tools, "Listing an invoice"), ["list_invoices", "listInvoiceItems", "getCustomer"]);
    assert_eq!(found(&tools, "api__listInvoiceItems")[0], "listInvoiceItems");
    assert_eq!(found(&tools, " ").len(), 4);
    assert!(found(&tools, "the refund").is_empty());
}

#[test]
fn a_word_finds_its_abbreviation_and_a_verb_its_like() {
    let tools = source("api", ["get_repo", "delete_repo", "get_user"].map(|name| tool(name, "", &[])));
    assert_eq!(found(&tools, "remove repository"), ["delete_repo", "get_repo"]);
}

#[test]
fn the_end_of_a_name_that_was_cut_is_found() {
    let id = "very_long_".repeat(8) + "archive";
    let operation = Some(Operation { id: Some(id.clone()), ..Operation::default() }.into());
    let tools = source("api", [Tool { operation, ..tool(&safe_name(&id, MAX_NAME_LENGTH), "", &[]) }]);
    assert_eq!(found(&tools, "archive").len(), 1);
}

#[test]
fn a_hit_brings_a_read_of_its_own_source_and_never_a_write() {
    let close = || tool("close_case", "Closes it.", &["ticket_id"]);
    let others = [tool("create_ticket", "", &[]), tool("get_ticket", "", &["id"]), tool("list_tickets", "", &[])];
    let mut tools = source("desk", [close()].into_iter().chain(others));
    assert_eq!(found(&tools, "close"), ["close_case", "list_tickets"]);
    tools.pop();
    tools.extend(source("other", [tool("list_tickets", "", &[])]));
    assert_eq!(found(&tools, "close"), ["close_case"]);
}

#[test]
fn a_search_by_text_is_preferred_and_a_reply_schema_tells_what_a_read_gives() {
    let page = |fields| json!({"properties": {"tickets": {"type": "array", "items": {"properties": fields}}}});
    let close = || tool("close_case", "", &["ticket_id"]);
    let inbox = || replying("get_inbox", page(json!({"id": {}})));
    let tools = source("desk", [close(), replying("list_tickets", page(json!({"count": {}}))), inbox()]);
    assert_eq!(found(&tools, "close"), ["close_case", "get_inbox"]);
    let by_board = tool("list_tickets", "", &["board", "query"]);
    let tools = source("desk", [close(), inbox(), by_board, tool("search_tickets", "", &["query"])]);
    assert_eq!(found(&tools, "close"), ["close_case", "search_tickets"]);
}

#[test]
fn an_index_serves_the_same_tools_only_and_goes_with_them() {
    let (finder, tools) = (Finder::default(), source("api", ["get_a", "get_b"].map(|name| tool(name, "", &[]))));
    let matches = [&tools[..], &tools[..1], &tools.clone()].map(|tools| finder.search(tools, "get", 1).matches);
    assert_eq!((matches, finder.kept.lock().unwrap().len()), ([2, 1, 2], 2));
    drop(tools);
    assert_eq!(finder.search(&source("api", [tool("get_c", "", &[])]), "get", 1).matches, 1);
    assert_eq!(finder.kept.lock().unwrap().len(), 1);
}
