//! The engine that scripts run in: an ordinary instance, with no grant of any kind.

use std::sync::{Arc, OnceLock};

use greentic_catalog::{Attempt, Failure, FailureKind, async_trait};
use greentic_egress::{Egress, Gate};
use greentic_policy::{Grant, LocalSecrets};
use greentic_script::{Engine, GUEST, Port};

use crate::abi::Request;
use crate::program::Program;
use crate::{Code, Sandbox};

pub struct ScriptEngine {
    sandbox: Arc<Sandbox>,
    memory_mb: u32,
    loaded: OnceLock<(Arc<Program>, Arc<Gate>)>,
}

impl ScriptEngine {
    /// Creates the engine without loading it. It is loaded at its first use.
    pub fn new(sandbox: Arc<Sandbox>, memory_mb: u32) -> Self {
        Self { sandbox, memory_mb, loaded: OnceLock::new() }
    }

    fn loaded(&self) -> &(Arc<Program>, Arc<Gate>) {
        self.loaded.get_or_init(|| {
            let mut nothing = Grant::default();
            nothing.limits.memory_mb = Some(self.memory_mb);
            let gate = Gate::new(Egress::new(Arc::new(LocalSecrets)), "script", nothing, Vec::new());
            (self.sandbox.program(Code::Wasm(GUEST.to_vec())), gate)
        })
    }
}

#[async_trait]
impl Engine for ScriptEngine {
    async fn prepare(&self) -> Result<(), Failure> {
        Ok(self.loaded().0.linked().await.map(drop)?)
    }

    async fn run(&self, port: Port, attempt: &Attempt) -> Result<(), Failure> {
        let (program, gate) = self.loaded();
        let ran = program.run(gate.open(attempt), None, Request::Script(Box::new(port))).await;
        // The usual advice is about a component's bindings, which a script does not have.
        ran.map(drop).map_err(|failure| match failure.kind {
            FailureKind::Limit => failure.fix(
                "hold and return less in one script; for more memory, put `scripts: {memory_mb: N}` in a bindings file",
            ),
            FailureKind::Trap => failure.hint("look for recursion that never ends, or data that nests very deeply"),
            _ => failure,
        })
    }
}

#[cfg(test)]
mod tests {
    use wasmparser::{Parser, Payload};

    #[test]
    fn the_engine_imports_only_its_line_to_the_host() {
        let mut imports = Vec::new();
        for section in Parser::new(0).parse_all(super::GUEST) {
            if let Payload::ComponentImportSection(section) = section.unwrap() {
                imports.extend(section.into_iter().map(|import| import.unwrap().name.name));
            }
        }
        assert_eq!(imports, ["greentic:script/host"]);
    }
}
