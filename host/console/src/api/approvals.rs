//! Calls that wait for a person, whichever process made them.

use anyhow::Result;
use greentic_catalog::Ruling;
use greentic_store::{Store, WaitingApproval};
use serde::{Deserialize, Serialize};

use super::Api;

#[derive(Serialize)]
pub(super) struct Waiting {
    id: String,
    /// The same text that a terminal shows: the tool, the caller and the exact arguments.
    question: String,
    /// In seconds since 1970.
    asked_at: i64,
}

#[derive(Deserialize)]
pub(super) struct ApprovalId {
    id: String,
}

#[derive(Deserialize)]
pub(super) struct Decision {
    id: String,
    is_approved: bool,
}

impl From<WaitingApproval> for Waiting {
    fn from(WaitingApproval { request, asked_at, .. }: WaitingApproval) -> Self {
        Self { question: request.question(), id: request.id, asked_at }
    }
}

impl Api {
    pub(super) async fn approvals(&self) -> Result<Vec<Waiting>> {
        Ok(Store::new(self.host.home()).waiting_approvals().await?.into_iter().map(Waiting::from).collect())
    }

    pub(super) async fn approval(&self, ApprovalId { id }: ApprovalId) -> Result<Waiting> {
        Ok(Store::new(self.host.home()).waiting_approval(&id).await?.into())
    }

    pub(super) async fn decide(&self, Decision { id, is_approved }: Decision) -> Result<()> {
        if is_approved {
            self.host.store().waiting_approval(&id).await?.request.check_has_no_approvers()?;
        }
        Ok(self.host.dispatcher().rule(&id, &Ruling { is_approved, by: "console".to_owned() }).await?)
    }
}
