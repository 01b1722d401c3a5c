//! A component under a name, as a source of tools.

use std::sync::{Arc, OnceLock};

use greentic_catalog::{Failure, FailureKind, Outcome, Query, Schema, Tool, ToolList};
use greentic_document::{Problem, did_you_mean};
use greentic_egress::Session;
use greentic_policy::{Grant, Hints};
use serde_json::Value;

use crate::abi::{Request, TOOL_INVOKE};
use crate::lazy::Lazy;
use crate::listing::Listing;
use crate::program::{Code, Program};
use crate::{Fault, Sandbox, World};

type Reader = Arc<dyn Fn() -> anyhow::Result<Code> + Send + Sync>;

/// What a manifest, tool map or other file says about a component that it names.
#[derive(Clone, Default)]
pub struct Usage {
    pub name: String,
    /// Where the component comes from, as error messages show it.
    pub location: String,
    /// A tool map's `entry`.
    pub entry: Option<String>,
    /// The operations that a manifest declares, for a node component that cannot list its own.
    pub operations: Vec<Tool>,
    /// The stored state of the component's source. The component can use it only if its grant allows that.
    pub state: Option<greentic_store::State>,
}

/// A named use of some wasm. The wasm is not read until a method needs it.
pub struct Component {
    usage: Usage,
    sandbox: Arc<Sandbox>,
    read: Reader,
    program: Lazy<Result<Arc<Program>, Fault>>,
    view: OnceLock<Result<View, Fault>>,
}

/// How the program's own tools appear under this name.
enum View {
    AsListed,
    /// The manifest's operations. Any other name is passed on too.
    Declared(Arc<ToolList>),
    /// A tool map's item: one tool under the item's name.
    Item {
        tools: Arc<ToolList>,
        target: String,
        as_json: bool,
    },
}

impl Component {
    /// Creates a component whose wasm comes from `read`, which may block.
    pub fn new(
        sandbox: Arc<Sandbox>,
        usage: Usage,
        read: impl Fn() -> anyhow::Result<Code> + Send + Sync + 'static,
    ) -> Self {
        Self { usage, sandbox, read: Arc::new(read), program: Lazy::default(), view: OnceLock::new() }
    }

    /// Returns the component's world. It succeeds only if the component compiles, links, lists its tools and has its
    /// entry.
    pub async fn world(&self) -> Result<World, Fault> {
        Ok(self.open().await?.0.world())
    }

    /// Returns the digest of exactly the bytes that the component runs, which are read only once. A planned
    /// component has none, since it brings no code.
    pub async fn digest(&self) -> Result<Option<String>, Fault> {
        Ok(self.program().await?.digest().map(|digest| format!("blake3:{digest}")))
    }

    /// Returns the access that the component itself asks for.
    pub async fn hints(&self) -> Result<Hints, Fault> {
        self.listing().await?.hints().map_err(|fault| self.blame(fault))
    }

    pub async fn tools(&self) -> Result<Arc<ToolList>, Fault> {
        Ok(match self.open().await? {
            (listing, View::AsListed) => listing.tools().clone(),
            (_, View::Declared(tools) | View::Item { tools, .. }) => tools.clone(),
        })
    }

    pub async fn tool(&self, name: &str) -> Result<Option<Arc<Tool>>, Fault> {
        let (listing, view) = self.open().await?;
        let unlisted = || listing.world().takes_any_name().then(|| Arc::new(Tool::new(name, "", Schema::open())));
        Ok(match view {
            View::AsListed => listing.tool(name).or_else(unlisted),
            View::Declared(tools) => tools.get(name).cloned().or_else(unlisted),
            View::Item { tools, target, .. } => {
                tools.first().filter(|tool| tool.name == name || same_export(target, name)).cloned()
            }
        })
    }

    /// Whether [`Self::resolve`] can have an answer for this tool.
    pub fn may_name_another(tool: &Tool) -> bool {
        tool.name == "exec"
    }

    /// If `tool` is the `exec` of an exec component, returns the tool that its `action` names and that tool's
    /// arguments. Rules must be checked against that tool.
    pub async fn resolve(
        &self,
        tool: &Tool,
        arguments: &Value,
        grant: &Grant,
    ) -> Result<Option<(Arc<Tool>, Value)>, Failure> {
        if !Self::may_name_another(tool) {
            return Ok(None);
        }
        let (listing, View::AsListed | View::Declared(_)) = self.open().await? else { return Ok(None) };
        let Some(action) = arguments["action"].as_str().filter(|_| listing.world() == World::Exec) else {
            return Ok(None);
        };
        let inner = arguments.get("args").cloned().unwrap_or_else(|| serde_json::json!({}));
        if inner.is_object() && listing.tool(action).is_none() {
            return Ok(self.tool(action).await?.map(|tool| (tool, inner)));
        }
        if !grant.args.is_empty() {
            let message =
                "the operator has fixed arguments, so `args` must be an object and `action` cannot name an export";
            return Err(Failure::new(FailureKind::InvalidArguments, message));
        }
        Ok(Some((Arc::new(Tool { alias_of: Some(action.to_owned()), ..tool.clone() }), arguments.clone())))
    }

    /// Compiles the component, or maps its cached code.
    pub async fn prepare(&self) -> Result<(), Fault> {
        self.program().await?.linked().await.map(drop).map_err(|fault| self.blame(fault))
    }

    pub async fn call(&self, tool: &Tool, arguments: &Value, session: Session) -> Result<Outcome, Failure> {
        let (listing, view) = self.open().await?;
        let (name, as_json) = match view {
            View::Item { target, as_json, .. } => (target.as_str(), *as_json),
            View::AsListed | View::Declared(_) => (tool.name.as_str(), false),
        };
        let (mut answered, mut answers) = (None, serde_json::Map::new());
        if let Some(answer) = session.attempt().answer() {
            // A guest keeps nothing between calls, so earlier answers are carried in the `state` of its next question.
            answers.extend(
                answer
                    .state
                    .iter()
                    .filter_map(|state| serde_json::from_str(state).ok())
                    .flat_map(serde_json::Map::into_iter),
            );
            answers.extend(answer.values.clone());
            let with_answers = answered.insert(arguments.clone());
            answers.iter().for_each(|(name, value)| with_answers[name] = value.clone());
        }
        let program = self.program().await?;
        let abi = &program.linked().await?.abi;
        let instructions = program.instructions_for(name)?;
        let name = instructions.as_deref().unwrap_or(name);
        let request = abi.request(listing.world(), name, answered.as_ref().unwrap_or(arguments), as_json)?;
        // A generated tool leaves redirects and decoding to the host. Other components have HTTP clients of their own.
        let session = if tool.operation.is_some() { session.fetching() } else { session };
        let mut outcome = session.settle(program.run(session.clone(), self.usage.state.clone(), request).await)?;
        if let Some(question) = outcome.elicitation.as_mut().filter(|_| !answers.is_empty()) {
            question.state = Some(Value::Object(answers).to_string());
        }
        Ok(outcome)
    }

    /// See [`greentic_catalog::ToolSource::query`].
    pub async fn query(&self, query: &Query, session: Session) -> Result<Option<Value>, Failure> {
        if !matches!(self.open().await?, (listing, View::AsListed) if listing.world() == World::Router) {
            return Ok(None);
        }
        Ok(self
            .program()
            .await?
            .run(session, self.usage.state.clone(), Request::Query(query.clone()))
            .await?
            .structured)
    }

    async fn program(&self) -> Result<&Arc<Program>, Fault> {
        let program = match self.program.get() {
            Some(program) => program,
            None => {
                let (sandbox, read) = (self.sandbox.clone(), self.read.clone());
                let make = move || Ok(sandbox.program(read().map_err(unreadable)?));
                Box::pin(self.program.get_or_make_in_turn(self.sandbox.turn_to_read(), make)).await
            }
        };
        program.as_ref().map_err(Fault::clone)
    }

    async fn listing(&self) -> Result<&Listing, Fault> {
        self.program().await?.listing().await.map_err(|fault| self.blame(fault))
    }

    async fn open(&self) -> Result<(&Listing, &View), Fault> {
        let listing = self.listing().await?;
        let view = self.view.get_or_init(|| self.view_of(listing).map_err(|fault| self.blame(fault)));
        Ok((listing, view.as_ref().map_err(Fault::clone)?))
    }

    fn view_of(&self, listing: &Listing) -> Result<View, Fault> {
        let Usage { name, entry, operations, .. } = &self.usage;
        let world = listing.world();
        let entry = match entry {
            None if world == World::Node => return Ok(View::Declared(Arc::new(operations.iter().cloned().collect()))),
            Some(entry) if !(world.lists_tools() && same_export(entry, TOOL_INVOKE)) => entry,
            _ => return Ok(View::AsListed),
        };
        let plain = listing.plain_functions().iter().find(|function| same_export(function, entry));
        let listed = || {
            listing.tool(entry).or_else(|| listing.tools().iter().find(|tool| same_export(&tool.name, entry)).cloned())
        };
        let tool = match (plain, listed()) {
            (Some(function), _) => Tool::new(function, format!("Calls `{function}` with JSON."), Schema::open()),
            (None, Some(tool)) => Tool::clone(&tool),
            (None, None) if world.takes_any_name() => Tool::new(entry, format!("Runs `{entry}`."), Schema::open()),
            (None, None) => {
                let fix = did_you_mean(entry, listing.tools().iter().map(|tool| tool.name.as_str()));
                return Err(Fault::new("missing-entry", format!("it has no export or tool `{entry}`"), fix));
            }
        };
        let tools = Arc::new(
            [Tool { name: name.clone(), alias_of: Some(tool.name.clone()), ..tool.clone() }].into_iter().collect(),
        );
        Ok(View::Item { tools, target: tool.name, as_json: plain.is_some() })
    }

    fn blame(&self, fault: Fault) -> Fault {
        fault.about(&self.usage.name, &self.usage.location)
    }
}

fn unreadable(error: anyhow::Error) -> Fault {
    let Problem { message, fix } = Problem::of(&error);
    Fault { code: "unreadable", message, fix }
}

/// Compares names with `_` and `-` as equal, since WIT has hyphens where guests' languages have underscores.
fn same_export(a: &str, b: &str) -> bool {
    a.replace('_', "-") == b.replace('_', "-")
}
