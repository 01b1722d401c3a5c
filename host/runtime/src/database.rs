//! Which store a host uses.

use greentic_catalog::async_trait;
use greentic_document::Problem;
use greentic_policy::{SecretSource, SecretString};
use greentic_secrets::{Sealer, read_value};
use greentic_storage::Home;
use greentic_store::{DatabaseUrl, Store};

/// The PostgreSQL database whose URL `database` gives, or else the user's own file. Both are sealed with the secret
/// store's key.
pub fn open_store(home: &Home, database: Option<SecretSource>) -> Store {
    match database {
        Some(source) => Store::shared(UrlSource { home: home.clone(), source }, Sealer::new(home)),
        None => Store::local(home, Sealer::new(home)),
    }
}

struct UrlSource {
    home: Home,
    source: SecretSource,
}

#[async_trait]
impl DatabaseUrl for UrlSource {
    async fn read(&self) -> Result<SecretString, Problem> {
        read_value(&self.home, &self.source).await
    }
}
