//! An error as the page shows it.

use greentic_catalog::Failure;
use greentic_document::Problem;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Explained {
    pub(crate) message: String,
    pub(crate) hint: Option<String>,
}

impl From<&anyhow::Error> for Explained {
    fn from(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<Failure>() {
            Some(failure) => Self { message: failure.message.clone(), hint: failure.hint.clone() },
            None => {
                let Problem { message, fix } = Problem::of(error);
                Self { message, hint: fix }
            }
        }
    }
}
