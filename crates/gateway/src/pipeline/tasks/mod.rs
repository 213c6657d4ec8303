//! Calls that go on at their upstream as tasks.
//!
//! The id that the client gets is sealed, and says whose task it is and where, so any replica can
//! serve it and no other caller can. The task's outcome gets a receipt before any client sees it.
//! The replica that made the task watches it too, in case the client never comes back.

mod outcome;
mod registry;
mod task;
mod watch;

use std::sync::Arc;

use custody_evidence::{Json, Object, object};
use custody_protocol::{Call, Capabilities, Method, Profile, Relay, RpcError};
use custody_settings::Settings;
use futures_util::future::join_all;

use self::registry::Registry;
use self::task::Task;
pub use self::watch::keep_watching_tasks;
use super::{ToolCall, credential_refusal};
use crate::seal::{Purpose, Sealer, SealingSecret};
use crate::{Caller, Gateway};

/// The tasks of one gateway.
pub struct Tasks {
    sealer: Sealer,
    registry: Registry,
}

/// Whether a call of `tool` may become a task. A payment's status, and in strict mode every result,
/// has to be in the receipt that was authorized.
pub fn allows_task(settings: &Settings, tool: &str) -> bool {
    !settings.strict && settings.operations.as_ref().is_none_or(|it| it.rule(tool).is_none())
}

impl Tasks {
    pub fn new(secret: &SealingSecret) -> Self {
        Self { sealer: Sealer::new(secret, Purpose::Tasks), registry: Registry::default() }
    }

    /// Gives the task that `call` has become an id of ours, in its description `state`, and watches it.
    pub(super) fn adopt(&self, call: ToolCall, state: &mut Object) {
        let party = call.upstream_party();
        let sealed = object! {
            "owner": party.id,
            "client": party.client.to_object(),
            "tool": call.name(),
            "upstream": call.tool.as_ref().map(|tool| &tool.upstream),
            "id": &state["taskId"],
            "receipt": call.id,
        };
        let id = Json::from(self.sealer.seal(&sealed.to_compact()));
        let own_id = state["taskId"].clone();
        state.insert("taskId", &id);
        call.request.relay.client.iter().for_each(|client| client.set_task_id(id.clone()));
        // Nothing else of the request is kept, since the task may outlast it by hours.
        let Call { name, session, profile, is_over_stdio, .. } = call.request;
        let relay = Relay { capabilities: Capabilities::TASKS, ..Relay::default() };
        let request = Call { name, session, profile, is_over_stdio, relay, ..Call::default() };
        let is_legacy = state.get("resultType").is_none();
        let call = ToolCall { request, args: Json::Null, ..call };
        self.registry.watch(party.id, Task { call, id, own_id, is_legacy });
    }

    /// The task that `request` is about, if it is the caller's own.
    async fn open(
        &self,
        gateway: &Gateway,
        caller: &Arc<Caller>,
        request: Call,
    ) -> Result<Task, RpcError> {
        let unknown = || RpcError::invalid_params("this caller has no task with that id");
        let id = request.arguments["taskId"].clone();
        let text = id.as_str().and_then(|id| self.sealer.open(id)).ok_or_else(unknown)?;
        let sealed = Json::parse(text).map_err(|_| unknown())?;
        let (name, profile) =
            (sealed["tool"].to_plain_text().into(), Profile::from_json(&sealed["client"]));
        let mut call = ToolCall::new(gateway, caller, Call { name, profile, ..request })?;
        if sealed["owner"].parse_str() != Some(call.upstream_party().id)
            || !call.grant.allows(call.name())
        {
            return Err(unknown());
        } else if call.held_credential {
            return Err(credential_refusal());
        }
        gateway
            .check_grant_now(&call.grant)
            .map_err(|it| RpcError::denied(it.refusal().to_string()))?;
        if call.tool.is_none() {
            call.find_tool_again(gateway).await;
        }
        call.tool.take_if(|tool| sealed["upstream"] != *tool.upstream);
        call.id = sealed["receipt"].parse_str().ok_or_else(unknown)?;
        let is_legacy = call.request.relay.is_legacy;
        Ok(Task { call, id, own_id: sealed["id"].clone(), is_legacy })
    }
}

/// Answers a request about tasks.
pub async fn answer(
    gateway: &Gateway,
    caller: &Arc<Caller>,
    request: Call,
) -> Result<Object, RpcError> {
    let method = request.method;
    if method == Method::ListTasks {
        return Ok(list(gateway, caller, &request).await);
    }
    request.relay.require_tasks()?;
    let task = gateway.tasks.open(gateway, caller, request).await?;
    match method {
        Method::GetTask => task.state(gateway).await,
        Method::GetTaskResult => task.result(gateway).await,
        Method::UpdateTask => task.update(gateway).await,
        _ => task.cancel(gateway).await,
    }
}

/// The caller's tasks that were made on this replica, and that their upstreams still know.
async fn list(gateway: &Gateway, caller: &Arc<Caller>, request: &Call) -> Object {
    let owners: Vec<_> = caller.grants.iter().map(|grant| caller.party(grant).id).collect();
    let state = async |id: Json| {
        let get =
            Call { method: Method::GetTask, arguments: object! {"taskId": id}, ..request.clone() };
        gateway.tasks.open(gateway, caller, get).await.ok()?.state(gateway).await.ok()
    };
    let states = join_all(gateway.tasks.registry.ids_of(&owners).into_iter().map(state)).await;
    object! {"tasks": states.into_iter().flatten().collect::<Vec<_>>()}
}
