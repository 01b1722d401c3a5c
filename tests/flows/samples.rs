use serde_json::{Value, json};

use crate::support::{Api, KEY, Project, Terminal, repo};

fn sample(pack: &str) -> Vec<String> {
    let folder = repo(&format!("packs/{pack}"));
    vec!["run".into(), folder.clone(), "--replay".into(), format!("{folder}/samples.yaml")]
}

const OSLO: &str = "Oslo, Norway: Light snow, -2.5°C now
- 2027-01-04: Light snow, -6.5 to -1.5°C
- 2027-01-05: Sunny, -9.5 to -4.5°C
- 2027-01-06: Overcast, -3.5 to 1.5°C
";

#[test]
fn the_weather_bot_takes_its_answer_up_front_or_at_a_terminal() {
    let project = Project::new();
    let answered = [sample("weather-bot"), vec!["--input".into(), r#"{"q_location": "Oslo"}"#.into()]].concat();
    assert_eq!(project.greentic(&answered).ok().stdout, OSLO);

    let mut command = project.command("greentic");
    command.args(sample("weather-bot"));
    let (code, screen) =
        Terminal::start(command).answer("Where?", "").answer("Where?", "a b c d e f").answer("Where?", "Oslo").finish();
    assert_eq!(code, 0, "{screen}");
    assert!(screen.starts_with("Let's look at the weather.") && screen.ends_with(OSLO), "{screen}");
    assert!(screen.contains("an answer is needed") && screen.contains("may have is 5"), "{screen}");
}

#[test]
fn the_trip_planner_takes_its_branch_and_its_error_route() {
    let expected = "- Oslo: up to -1.5°C\n- Lisbon: up to 15.5°C\n- Atlantis: no such place\n- Reykjavik: no forecast (500)\nGo to Lisbon.\n";
    assert_eq!(Project::new().greentic(&sample("trip-planner")).ok().stdout, expected);
}

/// In the manner of Greentic's own: a question in a node named `in`, and a section that expects a list.
const LONE_FLOW: &str = r#"
id: lone
type: messaging
parameters: {days: 2}
nodes:
  in:
    qa.process: {questions: [{id: place, prompt: "Where?"}]}
    routing: [{to: lookup}]
  lookup:
    mcp.exec: {component: weather_api, action: forecast_weather, args: {q: in.payload.place, days: parameters.days}}
    routing: [{to: text}]
  text:
    templating.handlebars:
      text: |
        {{in.place}}:
        {{#lookup.payload.forecast}}
        - {{date}}
        {{/lookup.payload.forecast}}
    routing: [{out: true}]
"#;

fn run_lone_flow(forecast: Value) -> (Api, crate::support::Run) {
    let api = Api::replying(json!({"forecast": forecast}));
    let project = Project::new().env("KEY", KEY).env("MCP_BASE_URL", api.origin.clone());
    let component = format!("weather_api={}", repo("packs/weather-bot/forecast.yaml"));
    let run = project.write("lone.ygtc", LONE_FLOW).greentic(&[
        "run",
        "lone.ygtc",
        "--component",
        &component,
        "--input",
        r#"{"place": "São Paulo & <b>"}"#,
        "--allow-net",
        &api.origin,
        "--allow-env",
        "MCP_BASE_URL",
        "--secret",
        "ApiKeyAuth=env:KEY",
    ]);
    (api, run)
}

#[test]
fn a_lone_flow_runs_over_a_generated_component() {
    let (api, run) = run_lone_flow(json!([{"date": "Monday"}, {"date": "Tuesday"}]));
    assert_eq!(run.ok().stdout, "São Paulo & <b>:\n- Monday\n- Tuesday\n");
    let sent = ["q", "days", "key"].map(|name| api.only_request().query(name).unwrap());
    assert_eq!(sent, ["São Paulo & <b>", "2", KEY]);
}

#[test]
fn a_reply_of_another_shape_names_the_missing_field_and_those_that_are_there() {
    let (_, run) = run_lone_flow(json!({"forecastday": [{"date": "Monday"}]}));
    run.exits(1)
        .says("lone.ygtc:12:3: node `text` failed: `date` is missing")
        .says("`lookup.payload.forecast` has `forecastday`")
        .says("meant for `lookup.payload.forecast.forecastday`?");
}
