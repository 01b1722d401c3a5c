//! A property: whatever chain of flows, fan-outs and agents makes a call, it is sent if and only if the rules allow it.

use serde_json::{Value, json};

use crate::serve::client::Served;
use crate::support::{Api, Received, Tracker, json_reply};

const SEEDS: u64 = 40;

/// Each tool, with the method that it sends.
const TOOLS: [(&str, &str); 3] = [("list_issues", "GET"), ("open_issue", "POST"), ("drop_issues", "DELETE")];

const AGENT: &str = "agent__chat";

struct Dice(blake3::OutputReader);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        let mut byte = [0];
        self.0.fill(&mut byte);
        usize::from(byte[0]) % sides
    }

    fn flip(&mut self) -> bool {
        self.below(2) == 1
    }
}

/// One flow of a chain. It tries every tool on each of its repositories, and then calls the next flow.
struct Link {
    uses_agent: bool,
    fans_out: bool,
    calls_next_twice: bool,
}

struct Rule {
    tool: Option<&'static str>,
    /// The last letter of the repository.
    letter: Option<char>,
    via: Option<String>,
    allows: bool,
}

struct Case {
    links: Vec<Link>,
    rules: Vec<Rule>,
    /// A flow, or every agent, that is denied as a whole.
    denied_whole: Option<String>,
}

fn flow_name(level: usize) -> String {
    format!("pack__f{level}")
}

impl Link {
    fn repositories(&self, level: usize) -> Vec<String> {
        ['a', 'b'][..1 + usize::from(self.fans_out)].iter().map(|letter| format!("r{level}{letter}")).collect()
    }

    /// Every node goes on after a failure, so that one denial hides no later call.
    fn nodes(&self, level: usize, is_last: bool, origin: &str) -> Value {
        let repo = if self.fans_out { "{{item}}".to_owned() } else { self.repositories(level).remove(0) };
        let mut nodes = match self.uses_agent {
            true => vec![json!({"agent": {"endpoint": origin, "model": "m", "prompt": repo, "tools": ["api__*"]}})],
            false => TOOLS.iter().map(|(tool, _)| json!({format!("api.{tool}"): {"repo": repo}})).collect(),
        };
        for node in nodes.iter_mut().filter(|_| self.fans_out) {
            node["for_each"] = json!({"items": self.repositories(level), "on_error": "continue"});
        }
        if !is_last {
            let items = self.calls_next_twice.then(|| json!({"items": [1, 2], "on_error": "continue"}));
            nodes.push(json!({"flow.call": {"flow": format!("f{}", level + 1)}, "for_each": items}));
        }
        let count = nodes.len();
        let routed = nodes.into_iter().enumerate().map(|(position, mut node)| {
            let next = if position + 1 < count { format!("n{}", position + 1) } else { "out".to_owned() };
            node["routing"] = json!([{"status": "error", "to": next}, {"to": next}]);
            (format!("n{position}"), node)
        });
        routed.collect()
    }
}

impl Case {
    fn random(dice: &mut Dice) -> Self {
        let links: Vec<_> = (0..1 + dice.below(4))
            .map(|_| Link { uses_agent: dice.flip(), fans_out: dice.flip(), calls_next_twice: dice.below(3) == 0 })
            .collect();
        let agent = links.iter().any(|link| link.uses_agent).then(|| AGENT.to_owned());
        let names: Vec<_> = (0..links.len()).map(flow_name).chain(agent).collect();
        let mut rules: Vec<_> = (0..1 + dice.below(4))
            .map(|_| Rule {
                tool: dice.flip().then(|| TOOLS[dice.below(3)].0),
                letter: dice.flip().then(|| ['a', 'b'][dice.below(2)]),
                via: dice.flip().then(|| names[dice.below(names.len())].clone()),
                allows: dice.flip(),
            })
            .filter(|rule| rule.tool.is_some() || rule.letter.is_some() || rule.via.is_some())
            .collect();
        rules.push(Rule { tool: None, letter: None, via: None, allows: dice.below(3) > 0 });
        Self { links, rules, denied_whole: (dice.below(4) == 0).then(|| names[dice.below(names.len())].clone()) }
    }

    fn bindings(&self) -> String {
        let written = self.rules.iter().map(|rule| {
            let letter = rule.letter.map(|letter| format!("args.repo.endsWith('{letter}')"));
            let conditions: Vec<_> =
                letter.into_iter().chain(rule.via.iter().map(|name| format!("'{name}' in via"))).collect();
            let mut written = json!({"then": if rule.allows { "allow" } else { "deny" }});
            rule.tool.iter().for_each(|tool| written["tools"] = json!(tool));
            if !conditions.is_empty() {
                written["when"] = conditions.join(" && ").into();
            }
            written
        });
        let whole = self.denied_whole.iter().map(|name| json!({"tools": name, "then": "deny"}));
        format!("rules: {}", Value::from_iter(whole.chain(written)))
    }

    /// Every request that the chain tries to send, with whether the rules allow it.
    fn attempts(&self) -> Vec<(String, bool)> {
        let (mut attempts, mut times) = (Vec::new(), 1);
        for (level, link) in self.links.iter().enumerate() {
            let via: Vec<_> = (0..=level).map(flow_name).chain(link.uses_agent.then(|| AGENT.to_owned())).collect();
            let is_reached = self.denied_whole.as_ref().is_none_or(|name| !via.contains(name));
            for (repo, (tool, method)) in
                link.repositories(level).iter().flat_map(|repo| TOOLS.map(|tool| (repo, tool)))
            {
                let deciding = self.rules.iter().find(|rule| {
                    rule.tool.is_none_or(|name| name == tool)
                        && rule.letter.is_none_or(|letter| repo.ends_with(letter))
                        && rule.via.as_ref().is_none_or(|name| via.contains(name))
                });
                attempts
                    .extend(vec![(format!("{method} /{repo}/issues"), is_reached && deciding.unwrap().allows); times]);
            }
            times *= 1 + usize::from(link.calls_next_twice);
        }
        attempts
    }
}

/// The model asks for every tool on the repository in its prompt, whatever it was offered, and then stops.
fn answer(request: &Received) -> Value {
    if request.target != "/chat/completions" {
        return json!({"ok": true});
    }
    let message = match &request.json()["messages"].as_array().unwrap()[..] {
        [prompt] => {
            let call = |(tool, _)| json!({"function": {"name": format!("api__{tool}"), "arguments": {"repo": prompt["content"]}}});
            json!({"tool_calls": TOOLS.map(call)})
        }
        _ => json!({"content": "done"}),
    };
    json!({"choices": [{"message": message}]})
}

#[test]
fn no_chain_reaches_a_tool_that_the_rules_deny_and_every_allowed_call_is_sent() {
    let tracker = Tracker::at(Api::start(|request| json_reply(answer(request))), "");
    let (mut allowed, mut denied) = (0, 0);
    for seed in 0..SEEDS {
        let mut dice = Dice(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof());
        let case = Case::random(&mut dice);
        let flows: Vec<_> = (case.links.iter().enumerate())
            .map(|(level, link)| {
                (format!("f{level}"), link.nodes(level, level + 1 == case.links.len(), &tracker.api.origin).to_string())
            })
            .collect();
        tracker
            .pack(&Vec::from_iter(flows.iter().map(|(id, nodes)| (id.as_str(), nodes.as_str()))))
            .bind(&case.bindings());
        let before = tracker.sent().len();
        let ended = match dice.below(3) {
            0 => tracker.greentic(&["run", "pack", "--flow", "f0"]).stderr,
            1 => tracker.greentic(&["call", "pack", "f0"]).stderr,
            _ => Served::stdio(&tracker.project, &["pack", "--bindings", "bindings.yaml"])
                .call("pack__f0", json!({}))
                .to_string(),
        };
        let mut sent = tracker.sent().split_off(before);
        sent.retain(|request| request.ends_with("/issues"));
        sent.sort();
        let (expected, refused): (Vec<_>, Vec<_>) =
            case.attempts().into_iter().partition(|(_, is_allowed)| *is_allowed);
        let mut expected: Vec<_> = expected.into_iter().map(|(request, _)| request).collect();
        expected.sort();
        assert_eq!(sent, expected, "seed {seed}\n{}\n{flows:#?}\n{ended}", case.bindings());
        (allowed, denied) = (allowed + expected.len(), denied + refused.len());
    }
    assert!(allowed > 100 && denied > 100, "the seeds gave only {allowed} allowed and {denied} denied calls");
}
