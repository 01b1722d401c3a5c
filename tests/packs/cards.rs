//! Packs in the shape of Greentic's demos, whose nodes render cards.

use serde_json::{Value, json};

use crate::support::{Project, Run, guest};

const FLOW: &str = "nodes:
  show:
    component.exec:
      component: cards
      operation: run
      config: {default_source: asset, default_card_asset: assets/cards/welcome.json, default_card_inline: null}";

fn with_cards() -> Project {
    let project = Project::new();
    project.write("pack/pack.yaml", "pack_id: demo\nversion: 1.0.0\nassets: [{path: assets}]");
    project.write("pack/flows/main.ygtc", FLOW).copy(guest("keeper"), "pack/components/cards.wasm");
    for (path, text) in
        [("cards/welcome", "{{in.name}}"), ("cards/done", "Done"), ("i18n/en", "Hi"), ("i18n/de", "Tag")]
    {
        project.write(&format!("pack/assets/{path}.json"), json!({"text": text}).to_string());
    }
    project.write("pack/private.json", r#"{"text": "private"}"#).write("pack/assets/.hidden.json", "{}");
    project
}

fn show(project: &Project, pack: &str, input: Value) -> Run {
    project.greentic(&["run", pack, "--allow-state", "--input", &input.to_string()])
}

#[test]
fn the_renderer_gets_the_default_card_or_the_one_that_a_button_names() {
    let project = with_cards();
    project.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).ok();
    for pack in ["pack", "a.gtpack"] {
        let first = show(&project, pack, json!({"name": "Ada"})).ok().json();
        assert_eq!(first, json!({"renderedCard": {"text": "{{in.name}}"}, "texts": {"en": {"text": "Hi"}}}));
        let last = show(&project, pack, json!({"locale": "de-AT", "metadata": {"routeToCardId": "done"}})).ok().json();
        let texts = json!({"en": {"text": "Hi"}, "de": {"text": "Tag"}});
        assert_eq!(last, json!({"renderedCard": {"text": "Done"}, "texts": texts}));
    }
}

#[test]
fn no_card_or_locale_leads_out_of_the_assets() {
    let project = with_cards();
    for card in ["absent", "../../private", "../.hidden"] {
        show(&project, "pack", json!({"routeToCardId": card})).exits(1).says("the pack has no card");
    }
    show(&project, "pack", json!({"locale": "../../private"})).ok().never_shows("private");
    for path in ["private.json", "../private.json", project.path("pack/private.json").to_str().unwrap()] {
        let card = json!({"card_source": "asset", "card_spec": {"asset_path": path}});
        let flow = json!({"nodes": {"show": {"cards.run": card}}});
        show(project.write("pack/flows/main.ygtc", flow.to_string()), "pack", json!({})).exits(1).says("has no card");
    }
}

#[test]
fn an_error_that_the_renderer_returns_as_its_result_fails_the_node() {
    with_cards().greentic(&["run", "pack"]).exits(1).says("node `show` failed").says("--allow-state");
}
