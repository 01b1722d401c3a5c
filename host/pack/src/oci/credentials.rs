//! What `docker login` stored for a registry.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use greentic_document::Document;
use greentic_storage::read_if_present;
use oci_client::secrets::RegistryAuth;
use serde_json::Value;

/// Docker files its own registry under this name.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// `registry` is a host, with its port if it has one.
pub(super) fn for_registry(registry: &str) -> anyhow::Result<RegistryAuth> {
    let folder = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(dirs::home_dir()?.join(".docker"))) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let path = folder.join("config.json");
    let Some(bytes) = read_if_present(&path)? else { return Ok(RegistryAuth::Anonymous) };
    let config = Document::from_bytes(path.display(), bytes)?.value;
    let server = if registry == "index.docker.io" { DOCKER_HUB } else { registry };
    let helper =
        config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).filter(|name| !name.is_empty());
    let login = match helper {
        Some(helper) => ask_helper(helper, server)?,
        None => None,
    };
    let login = login.or_else(|| stored(&config, registry));
    Ok(login.map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password)))
}

fn stored(config: &Value, registry: &str) -> Option<(String, String)> {
    let is_ours = |key: &str| key.rsplit("://").next().and_then(|rest| rest.split('/').next()) == Some(registry);
    let (_, entry) = config["auths"].as_object()?.iter().find(|(key, _)| is_ours(key))?;
    let joined = || {
        let text = String::from_utf8(BASE64_STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
        text.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
    };
    joined().or_else(|| pair(entry, "username", "password"))
}

/// A helper that has nothing for the server exits with an error, and the registry may well be public.
fn ask_helper(helper: &str, server: &str) -> anyhow::Result<Option<(String, String)>> {
    if helper.contains(['/', '\\']) {
        bail!("Docker's configuration names the credential helper `{helper}`, which is a path and not a name");
    }
    let program = format!("docker-credential-{helper}");
    let ask = || {
        let mut child = Command::new(&program)
            .arg("get")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        // One that exits without reading is judged by its answer.
        child.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
        child.wait_with_output()
    };
    let output = ask().with_context(|| format!("cannot run {program}, which Docker's config.json names"))?;
    let answer = serde_json::from_slice::<Value>(&output.stdout).ok().filter(|_| output.status.success());
    Ok(answer.and_then(|answer| pair(&answer, "Username", "Secret")))
}

fn pair(entry: &Value, user: &str, password: &str) -> Option<(String, String)> {
    Some((entry[user].as_str()?.to_owned(), entry[password].as_str()?.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_used_for_its_own_host_and_port_only() {
        let auth = BASE64_STANDARD.encode("me:pass:word");
        let config = serde_json::json!({"auths": {"https://r.example:5000/v1/": {"auth": auth}}});
        assert_eq!(stored(&config, "r.example:5000"), Some(("me".to_owned(), "pass:word".to_owned())));
        assert_eq!(stored(&config, "r.example"), None);
    }
}
