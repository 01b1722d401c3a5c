//! Calls that exercise every tool, each with what the description says that its request must be.
//!
//! What is expected is read from the description afresh, and shares no encoding with the plan.
//! Only the names of the arguments, the base URL and the choice of credentials come from there.

mod body;
mod expect;
mod sample;
mod strings;
mod verify;

use greentic_document::Diagnostic;
use serde_json::Value;

use crate::{Api, Description, Options, lower};
use expect::Expected;
use sample::{Extent, Sampler};

pub struct Case {
    pub tool: String,
    /// Why not, if no arguments were found that fit the schema.
    pub arguments: Result<Value, String>,
    expected: Expected,
}

impl Case {
    /// Each way in which the request differs from the description.
    pub fn faults(&self, request: &http::Request<impl AsRef<[u8]>>) -> Vec<String> {
        verify::faults(&self.expected, request)
    }
}

impl Description {
    /// For each tool, a call with only its required arguments and, if it has more, one with all of them.
    pub fn cases(&self, options: &Options) -> Result<(Api, Vec<Case>), Diagnostic> {
        let mut cases = Vec::<Case>::new();
        let api = lower::api(self, options, |context, lowered| {
            for extent in [Extent::Required, Extent::Everything] {
                let arguments = Sampler::new(context.schemas, extent).arguments(lowered);
                let tool = lowered.operation.name.clone();
                if cases.last().is_none_or(|last| last.tool != tool || last.arguments != arguments) {
                    let expected = Expected::new(context, lowered, arguments.as_ref().unwrap_or(&Value::Null));
                    cases.push(Case { tool, arguments, expected });
                }
            }
        })?;
        Ok((api, cases))
    }
}
