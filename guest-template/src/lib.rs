pub mod sdk;
mod interface {
    wit_bindgen::generate!({ path: "../wit", world: "tools", generate_all });
}

use schemars::JsonSchema;
use sdk::{Request, Result, Tool};
use serde::{Deserialize, Serialize};

/// Add your tools here.
fn tools() -> Vec<Tool> {
    vec![Tool::new("get_repository", "Looks up a GitHub repository.", get_repository).read_only()]
}

// A tool's input schema is derived from its argument type, doc comments included.
#[derive(Deserialize, JsonSchema)]
struct Query {
    /// The user or organisation, such as `rust-lang`.
    owner: String,
    /// The repository, such as `rust`.
    name: String,
}

#[derive(Deserialize, Serialize)]
struct Repository {
    full_name: String,
    description: Option<String>,
    #[serde(alias = "stargazers_count")]
    stars: u64,
}

fn get_repository(query: Query) -> Result<Repository> {
    let base = std::env::var("MCP_BASE_URL").unwrap_or_else(|_| "https://api.github.com".to_owned());
    let mut request =
        Request::get(format!("{base}/repos/{}/{}", sdk::segment(&query.owner)?, sdk::segment(&query.name)?));
    // This is a handle, not the token. The host swaps it as the request leaves.
    if let Some(token) = sdk::secret("GITHUB_TOKEN")? {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    request.send()?.json()
}
