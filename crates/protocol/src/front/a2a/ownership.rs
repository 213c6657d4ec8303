//! Restricts each A2A task and context to the caller who created it.
//!
//! The remote agent sees one client, the gateway, and would show any task to anybody, and let them
//! continue any conversation. So a caller gets each id with a tag appended that only they can
//! present. A context id that a caller makes up reaches the agent as a UUID that no other caller's
//! id turns into. Neither needs shared state.

use std::mem;

use custody_evidence::{Digest, Json, Object, Secret};
use custody_settings::{SessionMode, Upstream};

use crate::RpcError;
use crate::wire::a2a::{self, TASK_NOT_FOUND, is_spelling};

const SEPARATOR: char = '.';
const TAG_LENGTH: usize = 32;

/// Translates between the ids of one caller and those of one agent.
pub struct Ownership<'a> {
    hash: Box<dyn Fn(&str) -> Digest + Send + Sync + 'a>,
    upstream: String,
    shares_contexts: bool,
    /// The context of the message that was admitted: as the agent knows it, and as the caller named it.
    context: Option<(Json, Json)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum IdKind {
    Task,
    Context,
}

impl IdKind {
    fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Context => "context",
        }
    }

    fn not_found(self) -> RpcError {
        let name = self.name();
        let message = format!("{name} not found: give its id as this gateway returned it to you");
        RpcError::new(TASK_NOT_FOUND, message)
    }
}

impl<'a> Ownership<'a> {
    /// `hash` is keyed, and differs for each caller.
    pub fn new(upstream: &Upstream, hash: impl Fn(&str) -> Digest + Send + Sync + 'a) -> Self {
        Self {
            hash: Box::new(hash),
            upstream: upstream.name.clone(),
            shares_contexts: upstream.sessions.mode == SessionMode::Shared,
            context: None,
        }
    }

    /// Makes a caller's arguments for the send tool into those to check, send and record: with the
    /// agent's own ids, and with the text and the ids of their `message` copied out. A `contextId`
    /// that the caller made up stays, for the rules that name it, beside what is sent in its place.
    pub fn prepare_arguments(&mut self, mut arguments: Object) -> Result<Object, RpcError> {
        arguments.remove(a2a::AGENT_CONTEXT);
        let given = a2a::context_of(&arguments).cloned();
        let mut arguments = a2a::copy_message_fields(self.untag_request(arguments, None)?);
        let Some(given) = given.filter(|_| !self.shares_contexts) else { return Ok(arguments) };
        let own = arguments["contextId"].clone();
        if given.as_str().and_then(without_tag).is_none() {
            arguments.insert("contextId", &given);
            arguments.insert(a2a::AGENT_CONTEXT, &own);
        }
        self.context = Some((own, given));
        Ok(arguments)
    }

    /// Tags every id in a result of the send tool.
    pub fn tag_result(&self, result: &mut Object) {
        if result["isError"].is_true() {
            return;
        }
        if let Some(Json::Array(content)) = result.get_mut("content")
            && let Some(text) = content.first_mut().and_then(|item| item.at_mut(["text"]))
            && let Ok(outcome) = Json::parse(text.as_str().unwrap_or_default())
        {
            *text = self.tag(outcome).to_compact().into();
        }
        if let Some(events) = result.get_mut("_meta").and_then(|meta| meta.at_mut([a2a::STREAM])) {
            *events = self.tag(mem::take(events));
        }
    }

    /// Tags every id in a result of the agent. A message's context keeps the name that it was sent under.
    pub(super) fn tag(&self, mut result: Json) -> Json {
        each_id(&mut result, &mut |kind, id| match (kind, &self.context) {
            (IdKind::Context, _) if self.shares_contexts => {}
            (IdKind::Context, Some((own, given))) if own == id => *id = given.clone(),
            _ => *id = self.tagged(kind, id.as_str().unwrap_or_default()).into(),
        });
        result
    }

    /// Turns the ids of a request into the agent's own. `required` is a param that holds a task's.
    pub(super) fn untag_request(
        &self,
        mut params: Object,
        required: Option<&str>,
    ) -> Result<Object, RpcError> {
        let named = required.map(|key| {
            let id =
                self.own_id(IdKind::Task, &params[key]).ok_or_else(|| IdKind::Task.not_found());
            params.retain(|other, _| !is_spelling(other, key));
            id.map(|id| (key, id))
        });
        let named = named.transpose()?;
        let (mut params, mut foreign) = (Json::from(params), None);
        drop_empty_contexts(&mut params);
        each_id(&mut params, &mut |kind, id| match self.own_id(kind, id) {
            Some(own) => *id = own,
            None => foreign = Some(kind),
        });
        if let Some(kind) = foreign {
            return Err(kind.not_found());
        }
        let mut params = params.into_object().unwrap_or_default();
        named.into_iter().for_each(|(key, id)| params.insert(key, id));
        Ok(params)
    }

    /// The agent's id for one that the caller gave, unless that is somebody else's.
    fn own_id(&self, kind: IdKind, given: &Json) -> Option<Json> {
        if kind == IdKind::Context && self.shares_contexts {
            return Some(given.clone());
        }
        let given = given.as_str()?;
        match without_tag(given) {
            Some(id) => {
                (Secret::new(self.tagged(kind, id)) == Secret::new(given)).then(|| id.into())
            }
            None => (kind == IdKind::Context).then(|| self.private_context(given)),
        }
    }

    fn tagged(&self, kind: IdKind, id: &str) -> String {
        format!("{id}{SEPARATOR}{}", &self.hash(kind.name(), id).to_string()[..TAG_LENGTH])
    }

    /// A UUID, since some agents take nothing else, or nothing longer.
    fn private_context(&self, name: &str) -> Json {
        let hash = self.hash("name", name).0;
        uuid::Builder::from_random_bytes(std::array::from_fn(|at| hash[at])).into_uuid().into()
    }

    /// Two agents may hand out the same id, so the upstream counts too.
    fn hash(&self, purpose: &str, id: &str) -> Digest {
        (self.hash)(&format!("{purpose} {:?} {id}", self.upstream))
    }
}

/// The id before what has the form of a tag, be that valid or not.
fn without_tag(given: &str) -> Option<&str> {
    let (id, tag) = given.rsplit_once(SEPARATOR)?;
    (tag.len() == TAG_LENGTH && tag.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// To most agents an empty context id means none. To the others it would be everybody's context.
fn drop_empty_contexts(params: &mut Json) {
    let Some(members) = params.as_object_mut() else { return };
    members.retain(|key, id| !(is_spelling(key, "contextId") && *id == ""));
    members.get_mut("message").into_iter().for_each(drop_empty_contexts);
}

fn each_id(value: &mut Json, visit: &mut impl FnMut(IdKind, &mut Json)) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| each_id(item, visit)),
        Json::Object(members) => {
            let is_task = members["status"].as_object().is_some();
            for (key, member) in members.iter_mut() {
                let is = |name| is_spelling(key, name);
                match member {
                    Json::Null => {}
                    Json::String(text) if text.is_empty() => {}
                    _ if is("metadata") || is("parts") => {}
                    Json::Array(ids) if is("referenceTaskIds") => {
                        ids.iter_mut().for_each(|id| visit(IdKind::Task, id));
                    }
                    id if is("taskId") || is("referenceTaskIds") || is_task && is("id") => {
                        visit(IdKind::Task, id)
                    }
                    id if is("contextId") => visit(IdKind::Context, id),
                    other => each_id(other, visit),
                }
            }
        }
        _ => {}
    }
}
