use std::sync::{Arc, LazyLock};

use greentic_catalog::{Attempt, Failure, FailureKind, Outcome, Tool, ToolList, ToolSource, async_trait};
use greentic_egress::Gate;
use serde::Deserialize;
use serde_json::Value;

use crate::transform::Transform;
use crate::{file, request, transform};

/// The name under which flows call these tools, and bindings grant to them.
pub const LOCAL: &str = "local";

pub const HTTP_REQUEST: &str = "http.request";
pub const FILE_READ: &str = "file.read";
pub const FILE_WRITE: &str = "file.write";
pub const DATA_TRANSFORM: &str = "data.transform";

static TOOLS: LazyLock<Arc<ToolList>> = LazyLock::new(|| {
    Arc::new([request::tool(), file::read_tool(), file::write_tool(), transform::tool()].into_iter().collect())
});

pub struct Builtin {
    gate: Arc<Gate>,
    transform: Transform,
}

impl Builtin {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, transform: Transform::default() }
    }

    pub fn list() -> Arc<ToolList> {
        TOOLS.clone()
    }
}

#[async_trait]
impl ToolSource for Builtin {
    async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        Ok(Self::list())
    }

    async fn call(&self, tool: &Tool, arguments: &Value, attempt: &Attempt) -> Result<Outcome, Failure> {
        match tool.name.as_str() {
            HTTP_REQUEST => {
                let session = self.gate.open(attempt).fetching();
                let mut result = session.settle(request::send(&session, arguments).await);
                session.scrub(&mut result);
                result
            }
            FILE_READ => file::read(&self.gate, typed(arguments)?, attempt).await,
            FILE_WRITE => file::write(&self.gate, arguments, attempt).await,
            DATA_TRANSFORM => self.transform.apply(arguments).await,
            other => Err(Failure::new(FailureKind::NotFound, format!("`{LOCAL}` has no tool `{other}`"))),
        }
    }
}

pub(crate) fn typed<'a, T: Deserialize<'a>>(arguments: &'a Value) -> Result<T, Failure> {
    T::deserialize(arguments).map_err(invalid)
}

pub(crate) fn invalid(message: impl ToString) -> Failure {
    Failure::new(FailureKind::InvalidArguments, message.to_string())
}
