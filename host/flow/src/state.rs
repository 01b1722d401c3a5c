//! What a running flow knows, and what it keeps while it waits.

use std::collections::BTreeSet;

use greentic_catalog::{Answer, Failure, FailureKind, Reader};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Waiting;
use crate::data::Data;
use crate::flow::Flow;

/// One flow's state. Every root of a reference is a view of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Frame {
    pub(crate) flow: String,
    /// The node that runs next, or that waits.
    pub(crate) at: Option<usize>,
    pub(crate) input: Data,
    /// The latest input alone, where `input` has all of them merged.
    pub(crate) response: Data,
    /// Questions whose answers in the input have been used, so that asking again really asks.
    pub(crate) answered: BTreeSet<String>,
    /// Menus that have acted on the latest input, so that coming back to one waits for another choice.
    pub(crate) chosen: BTreeSet<usize>,
    /// By the position of the node.
    pub(crate) records: Vec<Record>,
    pub(crate) prev: Record,
    /// The latest failure that a route took.
    pub(crate) error: Option<Data>,
    pub(crate) vars: IndexMap<String, Data>,
    pub(crate) emitted: Vec<Data>,
    pub(crate) emitted_bytes: usize,
    /// How many of `emitted` a sub-flow has shown while it waited. They stay, since they are part of its result.
    pub(crate) shown: usize,
}

/// What a node left behind. It is empty until the node has run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) payload: Option<Data>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Data>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meta: Option<Data>,
}

/// Why a node gave no record.
pub(crate) enum Halt {
    Failed(Failure),
    Paused(Box<Pause>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pause {
    pub(crate) waiting: Waiting,
    pub(crate) progress: Progress,
}

/// How far a waiting node has come.
#[derive(Serialize, Deserialize)]
pub(crate) enum Progress {
    /// It waits for answers or new input, and has done nothing else.
    Input,
    /// It has finished, and none of its routes matches the input so far.
    Routing,
    Call {
        arguments: Data,
        state: Option<String>,
        answers: Map<String, Value>,
    },
    Flow {
        frame: Box<Frame>,
        inner: Box<Pause>,
    },
    Items(Vec<Item>),
    /// The flow as a whole waits for an approval.
    Admission,
    /// The call waits for an approval, and is then repeated exactly.
    Approval {
        arguments: Data,
        answer: Option<Answer>,
    },
    Confirm {
        text: String,
        token: String,
    },
    Agent(Box<crate::nodes::Conversation>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Item {
    Pending,
    Done(Data),
    Paused(Box<Pause>),
}

/// A pause with the input that came for it.
pub(crate) struct Resume {
    pub(crate) pause: Pause,
    pub(crate) reply: Map<String, Value>,
}

/// What references see.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) flow: &'a Flow,
    pub(crate) frame: &'a Frame,
    /// In `for_each`, the item and its position.
    pub(crate) item: Option<(&'a Data, usize)>,
    /// In the routes of a node that failed, the event to match.
    pub(crate) event: Option<&'a str>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(flow: &'a Flow, frame: &'a Frame) -> Self {
        Self { flow, frame, item: None, event: None }
    }
}

impl Frame {
    pub(crate) fn new(flow: &Flow, at: Option<usize>, input: Data) -> Self {
        Self {
            flow: flow.id.clone(),
            at,
            response: input.clone(),
            input,
            answered: BTreeSet::new(),
            chosen: BTreeSet::new(),
            records: vec![Record::default(); flow.nodes.len()],
            prev: Record::default(),
            error: None,
            vars: IndexMap::new(),
            emitted: Vec::new(),
            emitted_bytes: 0,
            shown: 0,
        }
    }

    /// Whether a frame that was read from disk can be indexed by the positions of this flow's nodes.
    pub(crate) fn fits(&self, flow: &Flow) -> bool {
        self.flow == flow.id
            && self.records.len() == flow.nodes.len()
            && self.at.is_some_and(|at| at < flow.nodes.len())
    }

    pub(crate) fn add_input(&mut self, more: impl IntoIterator<Item = (String, Data)>) {
        let earlier: Vec<_> = match self.input.is_map() {
            true => self.input.entries().collect(),
            false => vec![("input".to_owned(), self.input.clone())],
        };
        self.input = Data::map(earlier.into_iter().chain(more));
    }

    /// Takes new input, whose fields replace earlier ones and may answer questions again.
    pub(crate) fn receive(&mut self, reply: Map<String, Value>) {
        self.answered.retain(|id| !reply.contains_key(id));
        self.chosen.clear();
        self.response = Data::of(reply);
        self.add_input(self.response.clone().entries());
    }
}

impl Record {
    pub(crate) fn of(payload: Data) -> Self {
        Self { payload: Some(payload), ..Self::default() }
    }

    pub(crate) fn failed(failure: &Failure, reader: Reader) -> Self {
        let failure = failure.clone().for_reader(reader);
        let reply = failure.outcome.map(|outcome| outcome.into_payload());
        let error = json!({
            "kind": failure.kind,
            "code": failure.kind,
            "message": failure.message,
            "hint": failure.hint,
            "status": failure.status,
            "payload": reply,
        });
        Self { error: Some(Data::of(error)), ..Self::default() }
    }

    pub(crate) fn has_run(&self) -> bool {
        self.payload.is_some() || self.error.is_some()
    }

    /// The payload, or what stands for it after a failure and before the first node.
    pub(crate) fn output(&self) -> Data {
        match (&self.payload, &self.error) {
            (Some(payload), _) => payload.clone(),
            (None, Some(error)) => Data::map([("ok", Data::of(false)), ("error", error.clone())]),
            (None, None) => Data::default(),
        }
    }
}

impl Pause {
    /// What it waits for, to tell whoever is above. What was emitted, after `earlier`, is told only once.
    pub(crate) fn hand_up(&mut self, earlier: &[Data]) -> Result<Waiting, Failure> {
        let mut emitted = earlier.iter().cloned().map(Data::into_value).collect::<Result<Vec<_>, _>>()?;
        emitted.append(&mut self.waiting.emitted);
        Ok(Waiting { emitted, ..self.waiting.clone() })
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Halt {
    /// A pause if the failure says that a person must approve first, and otherwise the failure.
    pub(crate) fn of(mut failure: Failure, progress: impl FnOnce() -> Progress) -> Self {
        match failure.approval.take() {
            Some(request) => Self::pause(Waiting { approval: Some(request), ..Waiting::default() }, progress()),
            None => Self::Failed(failure),
        }
    }

    pub(crate) fn pause(waiting: Waiting, progress: Progress) -> Self {
        Self::Paused(Box::new(Pause { waiting, progress }))
    }
}

/// The flow's own data or wording is at fault.
pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::InvalidArguments, message)
}
