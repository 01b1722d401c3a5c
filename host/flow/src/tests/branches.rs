//! Parallel branches in graphs of any shape, and the checks on them.

use super::*;

const NODES: usize = 8;

/// Each node adds up the results of the nodes that lead to it, so the sums show that every branch was merged.
#[tokio::test]
async fn each_node_of_an_acyclic_graph_runs_once_and_after_all_that_lead_to_it() {
    for (seed, mut random) in seeds(300) {
        let mut before = vec![Vec::new(); NODES];
        for (node, before) in before.iter_mut().enumerate().skip(1) {
            before.extend((0..random.random_range(1..4)).map(|_| random.random_range(0..node)));
            before.sort_unstable();
            before.dedup();
        }
        let (mut nodes, mut paths) = (json!({}), Vec::<u64>::new());
        let names = |nodes: &[usize]| nodes.iter().map(|node| format!("n{node}")).collect::<Vec<_>>();
        for node in 0..NODES {
            let next: Vec<_> = (0..NODES).filter(|next| before[*next].contains(&node)).collect();
            let sum = names(&before[node]).iter().map(|name| format!("{name}.payload + ")).collect::<String>() + "1";
            paths.push(before[node].iter().map(|before| paths[*before]).sum::<u64>() + 1);
            let written = &mut nodes[format!("n{node}")];
            written["data.transform"] = sum.into();
            if before[node].len() > 1 {
                written["after"] = names(&before[node]).into();
            }
            if !next.is_empty() {
                written["routing"] = json!([{"to": names(&next)}]);
            }
        }
        let (mut visited, result) = finish(&runner([json!({"nodes": nodes})]), json!({}), &Trace::default()).await;
        let ends = (0..NODES).filter(|node| !before.iter().any(|before| before.contains(node)));
        let ends: Value = ends.map(|node| (format!("n{node}"), paths[node])).collect();
        let only = ends.as_object().filter(|ends| ends.len() == 1).and_then(|ends| ends.values().next());
        assert_eq!(result.as_ref(), Ok(only.unwrap_or(&ends)), "seed {seed}: {nodes:#}");
        visited.sort();
        assert_eq!(visited, names(&Vec::from_iter(0..NODES)), "seed {seed}");
    }
}

/// Whatever passes the check must neither stall with a branch at a join, nor run a node twice outside a loop.
#[tokio::test]
async fn a_graph_of_any_shape_is_refused_or_runs_each_node_at_most_once() {
    let mut passed = 0;
    for (seed, mut random) in seeds(4000) {
        let mut nodes = json!({});
        for node in 0..6 {
            let mut name = |from: usize, to: usize| format!("n{}", random.random_range(from.min(5)..to.max(1)));
            let (one, other, first, second) = (name(node + 1, 6), name(node + 1, 6), name(0, node), name(0, node));
            let mut written = json!({"data.transform": "1"});
            written["routing"] = match random.random_range(usize::from(node == 0) * 4..5) {
                _ if node == 5 => Value::Null,
                0 => Value::Null,
                1 | 2 => json!(one),
                3 => json!([{"condition": random.random::<bool>(), "to": one}, {"to": other}]),
                _ => json!([{"to": [one, other]}]),
            };
            if node > 2 && random.random_bool(0.4) {
                written["after"] = json!([first, second]);
            }
            nodes[format!("n{node}")] = written;
        }
        let (visited, result) = finish(&runner([json!({"nodes": nodes})]), json!({}), &Trace::default()).await;
        let distinct: std::collections::BTreeSet<_> = visited.iter().collect();
        assert!(distinct.len() == visited.len() && result.is_ok() != visited.is_empty(), "seed {seed}: {nodes:#}");
        passed += usize::from(result.is_ok());
    }
    assert!(passed > 200, "only {passed} flows passed the check");
}

#[tokio::test]
async fn cycles_and_joins_that_cannot_fire_are_refused() {
    let fork = json!([{"to": ["a", "b"]}]);
    let either = json!([{"condition": "in.x == 1", "to": "a"}, {"to": "b"}]);
    let again = |to: &str| json!([{"condition": "in.x == 1", "to": to}, {"out": true}]);
    let none = Value::Null;
    for (start, a, after, join, fault) in [
        (&fork, &none, json!(["a", "b"]), &none, ""),
        (&fork, &none, json!(["a", "b"]), &again("start"), ""),
        (&fork, &none, json!(["a", "b"]), &again("a"), "leads back into one of its branches"),
        (&fork, &again("start"), json!(["b"]), &none, "leads back to it while the others go on"),
        (&fork, &none, json!(["a", "join"]), &none, "waits for `join`, which can only run after it"),
        (&fork, &none, json!(["a", "last"]), &json!("last"), "waits for `last`, which can only run after it"),
        (&fork, &none, json!(["a", "last"]), &none, "no route leads to `last`"),
        (&fork, &json!("out"), json!(["a", "b"]), &none, "the branch of `a` does not lead to it"),
        (&either, &none, json!(["a", "b"]), &none, "a run takes only one of `a` and `b`"),
        (&fork, &json!("b"), json!(["b"]), &none, "two branches of `start` lead to `b`"),
        (&json!([{"to": ["a", "a"]}]), &none, json!(["a"]), &none, "named twice"),
        (&json!([{"to": []}]), &none, json!(["a"]), &none, "names 0 nodes"),
        (&fork, &none, json!(["a", "c"]), &none, "there is no node `c`"),
    ] {
        let node = |routing: &Value| json!({"data.transform": "1", "routing": routing});
        let mut nodes =
            json!({"start": node(start), "a": node(a), "b": node(&none), "join": node(join), "last": node(&none)});
        nodes["join"]["after"] = after;
        let result = result_of(json!({"nodes": nodes}), json!({})).await;
        assert_eq!(result.is_ok(), fault.is_empty(), "{nodes}: {result:?}");
        assert!(result.clone().err().unwrap_or_default().contains(fault), "{nodes}: {result:?}");
    }
}

#[tokio::test]
async fn a_loop_around_branches_merges_each_round_afresh() {
    let flow = json!({"nodes": {
        "zero": {"var.set": {"name": "n", "value": 0}, "routing": "round"},
        "round": {"data.transform": "vars.n + 1", "routing": [{"to": ["double", "count"]}]},
        "double": {"data.transform": "round.payload * 2"},
        "count": {"var.set": {"name": "n", "value": "round.payload"}},
        "join": {
            "after": ["double", "count"],
            "emit.log": "{{prev.double}}/{{count.payload}}",
            "routing": [{"condition": "vars.n < 3", "to": "round"}, {"out": true}],
        },
    }});
    assert_eq!(result_of(flow, json!({})).await, Ok(json!(["2/1", "4/2", "6/3"])));
}

#[test]
fn the_graph_marks_forks_and_joins() {
    let flow = json!({"nodes": {
        "start": {"emit.log": 1, "routing": [{"to": ["a", "b"]}]},
        "a": {"emit.log": 1},
        "b": {"emit.log": 1},
        "join": {"emit.log": 1, "after": ["a", "b"]},
    }});
    let graph = runner([flow]).flows().graph("main").unwrap();
    let edges: Vec<_> = graph.edges.iter().map(|edge| (&*edge.from, edge.to.as_deref(), edge.parallel)).collect();
    let [a, b, join] = ["a", "b", "join"].map(Some);
    assert_eq!(
        edges,
        [("start", a, true), ("start", b, true), ("a", join, false), ("b", join, false), ("join", None, false)]
    );
    assert_eq!(graph.nodes[3].after, ["a", "b"]);
}
