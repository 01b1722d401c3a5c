//! An agent with a closure and a pack's tools. Run it from the repository's root, with a model of your own:
//! `cargo run -p greentic-runtime --example agent -- ENDPOINT MODEL [QUESTION]`. It takes a key from `MODEL_KEY` if that is
//! set. With no question it is an MCP server on stdio, whose one tool is the agent.
#![expect(clippy::print_stdout, reason = "an example")]

use anyhow::bail;
use greentic_runtime::catalog::{CallContext, Catalog, Outcome, Tool};
use greentic_runtime::egress::Tape;
use greentic_runtime::mcp::{Server, ServerOptions};
use greentic_runtime::policy::SecretSource;
use greentic_runtime::{AgentBuilder, Home, Host, HostOptions};
use serde_json::{Value, json};

const PACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packs/weather");

async fn forecaster(home: Home, endpoint: &str, model: &str) -> anyhow::Result<AgentBuilder> {
    // The weather comes from a recording, so that it needs no key. A real program would have one host for everything.
    let tape = Some(Tape::replay(format!("{PACK}/samples.yaml").as_ref())?);
    let weather = Host::new(HostOptions { tape, ..HostOptions::new(home.clone()) }).load_references(&[PACK]).await?;

    let schema = json!({"type": "object", "properties": {"celsius": {"type": "number"}}, "required": ["celsius"]});
    Ok(Host::new(HostOptions::new(home))
        .agent("forecaster", endpoint, model)
        .description("Answers questions about the weather in Oslo.")
        .instructions("Look the weather up, for 3 days, and answer in Fahrenheit.")
        .function(Tool::new("fahrenheit", "Converts a temperature.", schema), async |arguments: Value| {
            Ok(Outcome::json(json!(arguments["celsius"].as_f64().map(|celsius| celsius * 1.8 + 32.0))))
        })
        .entries(weather.catalog.entries().cloned())
        .include("fahrenheit")
        .include("weather__forecast_*"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [endpoint, model, question @ ..] = &arguments[..] else { bail!("give ENDPOINT MODEL [QUESTION]") };
    let mut builder = forecaster(Home::from_env()?, endpoint, model).await?;
    if std::env::var_os("MODEL_KEY").is_some() {
        builder = builder.key(SecretSource::Env("MODEL_KEY".to_owned()));
    }
    let agent = builder.build().await?;
    let Some(question) = question.first() else {
        return Ok(Server::new(Catalog::new([agent.entry()]), ServerOptions::default()).serve_stdio().await?);
    };
    let reply = agent.ask(question, &CallContext::default()).await?;
    println!("{}", reply.result.as_str().unwrap_or_default());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;

    use super::*;

    /// A model that looks the weather up, converts its temperature, and says the number.
    fn next_message(request: &Value) -> Value {
        let call =
            |name, arguments: Value| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]});
        let latest = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        match serde_json::from_str(latest) {
            Err(_) => call("weather__forecast_weather", json!({"q": "Oslo", "days": 3})),
            Ok(Value::Object(weather)) => {
                call("forecaster__fahrenheit", json!({"celsius": weather["current"]["temp_c"]}))
            }
            Ok(degrees) => json!({"content": format!("{degrees} °F")}),
        }
    }

    fn serve_model(listener: &TcpListener) {
        for socket in listener.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let head: Vec<_> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
            let message = next_message(&serde_json::from_reader(reader.take(length)).unwrap());
            write!(
                &socket,
                "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}",
                json!({"choices": [{"message": message}]})
            )
            .unwrap();
        }
    }

    #[tokio::test]
    async fn the_agent_uses_the_pack_and_the_closure() {
        let (home, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let endpoint = format!("http://{}/v1", listener.local_addr().unwrap());
        std::thread::spawn(move || serve_model(&listener));
        let agent = forecaster(Home::under(home.path()), &endpoint, "m").await.unwrap().build().await.unwrap();
        assert_eq!(agent.ask("How cold is it?", &CallContext::default()).await.unwrap().result, "27.5 °F");
    }
}
