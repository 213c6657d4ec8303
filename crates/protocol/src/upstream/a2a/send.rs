//! Delegating a task, and following it to its end.

use custody_evidence::{Json, Object, object};

use super::Agent;
use crate::upstream::endpoint::Actor;
use crate::upstream::{CallError, Request, answer};
use crate::wire::a2a::{self, Kind, SendMethod, Version};
use crate::{error_result, json_result};

pub fn schema() -> Object {
    let field = |kind: &str, description: &str| object! {"type": kind, "description": description};
    let methods: Json = SendMethod::all().map(SendMethod::method).collect();
    let properties = object! {
        "text": field("string", "The task, as text."),
        "message": field("object", "A whole A2A message, in place of text."),
        "taskId": field("string", "The task to continue."),
        "contextId": field("string", "The conversation to continue."),
        "configuration": field("object", "A2A's send configuration."),
        "metadata": field("object", "Metadata for the request."),
        "method": field("string", "The A2A method. Defaults to a plain send in the agent's version.").with("enum", methods),
    };
    object! {"type": "object", "properties": properties}
}

impl Agent {
    pub(super) async fn send(&self, request: Request<'_>) -> Result<Object, CallError> {
        let arguments = request.arguments;
        let send_method = match arguments.get("method") {
            Some(method) => method.as_str().and_then(SendMethod::of),
            None => {
                Some(SendMethod { version: self.interface(Version::V1).await?.0, streams: false })
            }
        };
        let send_method = send_method
            .ok_or_else(|| CallError::not_sent("`method` is not one that sends a message"))?;
        let params = object! {"message": message(arguments, send_method.version)?}
            .with_some("configuration", arguments.get("configuration"))
            .with_some("metadata", arguments.get("metadata"));
        let actor = Actor::Caller(request.subject_token);
        let mut results = self
            .post(send_method.version, send_method.method(), params, send_method.streams, actor)
            .await?;

        let mut events = Vec::new();
        loop {
            match results.next().await {
                Ok(Some(event)) => {
                    answer::keep(event.size()).await?;
                    events.push(event);
                }
                Ok(None) => break,
                Err(CallError::Rpc(error)) => {
                    return Ok(error_result(error.into_object().to_compact()));
                }
                Err(error) => return Err(error),
            }
        }
        let last = outcome(&events, send_method.version)
            .ok_or_else(|| CallError::unreadable("it holds no task or message"))?;
        Ok(json_result(&last).with_some(
            "_meta",
            send_method.streams.then(|| Object::new().with(a2a::STREAM, events)),
        ))
    }
}

/// The message to send. A policy reads the arguments beside it, so they must say what it does.
fn message(arguments: &Object, version: Version) -> Result<Object, CallError> {
    let mut message = match (arguments.get("message"), arguments.get("text")) {
        (Some(given), Some(text)) if *text != *a2a::text_of(given) => {
            return Err(CallError::not_sent(
                "`text` differs from the text parts of `message`; give only one of them",
            ));
        }
        (Some(Json::Object(given)), _) => given.clone(),
        (None, Some(text @ Json::String(_))) => version.message("user", text),
        _ => {
            return Err(CallError::not_sent(
                "give the task as the string `text`, or as the object `message`",
            ));
        }
    };
    for key in a2a::IDS {
        if let Some(id) = arguments.get(key) {
            message.retain(|other, _| !a2a::is_spelling(other, key));
            message.insert(key, id);
        }
    }
    Ok(message.with_some("contextId", arguments.get(a2a::AGENT_CONTEXT)))
}

/// What a plain send would have answered: the task with every update applied, or else the message.
fn outcome(events: &[Json], version: Version) -> Option<Json> {
    let (mut task, mut message) = (None, None);
    for event in events {
        let mut copy = event.clone();
        let Some((kind, payload)) = a2a::payload(&mut copy) else { continue };
        let unseen = || object! {"id": &payload["taskId"], "contextId": &payload["contextId"]};
        match kind {
            Kind::Task => task = Some(payload.clone()),
            Kind::Message => message = Some(event.clone()),
            Kind::Status => task.get_or_insert_with(unseen).insert("status", &payload["status"]),
            Kind::Artifact => add_artifact(task.get_or_insert_with(unseen), payload),
        }
    }
    task.map(|task| version.task_result(task)).or(message)
}

fn add_artifact(task: &mut Object, update: &Object) {
    let artifact = &update["artifact"];
    let mut artifacts = match task.remove("artifacts") {
        Some(Json::Array(artifacts)) => artifacts,
        _ => Vec::new(),
    };
    match artifacts.iter_mut().rfind(|known| known["artifactId"] == artifact["artifactId"]) {
        None => artifacts.push(artifact.clone()),
        Some(known) => match known.at_mut(["parts"]) {
            Some(Json::Array(parts)) if update["append"].is_true() => {
                parts.extend_from_slice(artifact["parts"].items())
            }
            _ => *known = artifact.clone(),
        },
    }
    task.insert("artifacts", artifacts);
}
