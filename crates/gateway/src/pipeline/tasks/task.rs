//! The requests about one task.

use custody_evidence::receipt::Execution;
use custody_evidence::{Json, Object, object, upstream};
use custody_protocol::upstream::{CallError, Request};
use custody_protocol::{Method, RpcError, rename_task};

use crate::Gateway;
use crate::pipeline::ToolCall;
use crate::pipeline::complete::{name_receipt, with_meta_of};

/// A task, and a request of its owner about it.
pub struct Task {
    /// Its id is that of the receipt of the call that made the task.
    pub call: ToolCall,
    /// The id that the client knows.
    pub id: Json,
    /// The id that the upstream gave it.
    pub own_id: Json,
    /// Whether its result has to be fetched apart from its state, as in MCP 2025-11-25.
    pub is_legacy: bool,
}

impl Task {
    /// Answers `tasks/get`. A modern task that has ended carries its outcome.
    pub async fn state(&self, gateway: &Gateway) -> Result<Object, RpcError> {
        let mut state = self
            .send(gateway, Method::GetTask, Object::new())
            .await
            .map_err(|it| self.failure(it))?;
        if let Some(Json::Object(result)) = state.remove("result") {
            state.insert("result", self.release(gateway, result).await?);
        } else if let Some(error) = self.failure_in(&state) {
            let execution =
                Execution::Unanswered { error, may_have_run: state["status"] == "cancelled" };
            let (receipt, recorded) = self.record_outcome(gateway, &execution).await?;
            name_receipt(&mut state, receipt, recorded);
        }
        Ok(state)
    }

    /// Why the task has ended without a result, if it has. A legacy task that failed may have one.
    fn failure_in(&self, state: &Object) -> Option<String> {
        match state["status"].as_str()? {
            "cancelled" => Some("the task was cancelled".into()),
            "failed" if !self.is_legacy => Some(RpcError::from_json(&state["error"]).to_string()),
            _ => None,
        }
    }

    /// Answers `tasks/result`, which waits for a legacy task to end.
    pub async fn result(&self, gateway: &Gateway) -> Result<Object, RpcError> {
        let outcome = self.send(gateway, Method::GetTaskResult, Object::new()).await;
        if let Some(responses) = self.call.take_responses(&gateway.upstreams) {
            self.record_responses(gateway, &responses).await?;
        }
        match outcome {
            Ok(result) => self.release(gateway, result).await,
            Err(CallError::Rpc(error)) if !error.is_not_found() => {
                let execution =
                    Execution::Unanswered { error: error.to_string(), may_have_run: false };
                let (receipt, recorded) = self.record_outcome(gateway, &execution).await?;
                let mut named = Object::new();
                name_receipt(&mut named, receipt, recorded);
                Err(with_meta_of(error, named))
            }
            Err(error) => Err(self.failure(error)),
        }
    }

    /// Answers `tasks/update`. The client's answers have a receipt before they are sent.
    pub async fn update(&self, gateway: &Gateway) -> Result<Object, RpcError> {
        let responses = &self.call.args["inputResponses"];
        self.record_responses(gateway, responses).await?;
        let sent =
            self.send(gateway, Method::UpdateTask, object! {"inputResponses": responses}).await;
        sent.map_err(|error| self.failure(error))
    }

    /// Answers `tasks/cancel`. The task may go on all the same, so its state tells how it has ended.
    pub async fn cancel(&self, gateway: &Gateway) -> Result<Object, RpcError> {
        let sent = self.send(gateway, Method::CancelTask, Object::new()).await;
        let mut state = sent.map_err(|error| self.failure(error))?;
        state.remove("result");
        Ok(state)
    }

    /// Gives the task's `result` its receipt.
    async fn release(&self, gateway: &Gateway, mut result: Object) -> Result<Object, RpcError> {
        // The upstream's signature names the first receipt, so it would make this one fail to verify.
        result
            .get_mut("_meta")
            .and_then(Json::as_object_mut)
            .map(|it| it.remove(upstream::META_KEY));
        let execution = Execution::Answered(result.clone().into());
        let (receipt, recorded) = self.record_outcome(gateway, &execution).await?;
        name_receipt(&mut result, receipt, recorded);
        Ok(result)
    }

    async fn send(
        &self,
        gateway: &Gateway,
        method: Method,
        params: Object,
    ) -> Result<Object, CallError> {
        let gone = || CallError::NotSent("the task's tool is no longer on offer".into());
        let (call, relay) = (&self.call, &self.call.request.relay);
        let tool = call.tool.as_deref().ok_or_else(gone)?;
        let permit =
            gateway.isolation.upstream_permits.acquire(&tool.upstream, call.caller.account());
        let _permit = permit.map_err(|overload| CallError::NotSent(overload.to_string()))?;
        // A task's state and questions are the upstream's words too, and may be read much later.
        gateway
            .histories()
            .remember(call, None)
            .await
            .map_err(|error| CallError::NotSent(error.to_string()))?;
        relay.client.iter().for_each(|client| client.set_task_id(self.id.clone()));
        let params = params.with("taskId", &self.own_id);
        let mut result =
            tool.call(Request { method, ..call.upstream_request(&params, relay) }).await?;
        result.get_mut("taskId").into_iter().for_each(|id| *id = self.id.clone());
        rename_task(&mut result, &self.id);
        Ok(result)
    }

    fn failure(&self, error: CallError) -> RpcError {
        error.into_rpc(self.call.tool.as_ref().map_or("", |tool| &tool.upstream))
    }
}
