//! A message as a tool call, and the call's result as a task.

use axum::response::Response;
use custody_evidence::{Json, Object, object};
use futures_util::{StreamExt, stream};
use smol_str::SmolStr;
use uuid::Uuid;

use super::{AgentServer, RequestContext};
use crate::front::exchange::Exchange;
use crate::wire::a2a::{self, SendMethod, Version};
use crate::wire::{rpc, strict};
use crate::{Call, RpcError};

const GATEWAY_KEY_PREFIX: &str = "agent-custody/";
const RECEIPT: &str = "agent-custody/receipt";

type Outcome = Result<Json, RpcError>;

impl<S: AgentServer> RequestContext<S> {
    pub(super) async fn delegate(
        self,
        tool: SmolStr,
        send_method: SendMethod,
        params: Object,
    ) -> Result<Response, RpcError> {
        let call = call(tool, send_method, params)?;
        let (binding, reservation) = (self.binding.clone(), self.reservation.clone());
        let running = self.front.0.calls.token();
        let work = async move {
            let context = call.arguments.get("contextId").cloned();
            let result = self.front.0.server.call(&self.caller, call).await;
            drop(running);
            let outcomes = result
                .map_or_else(|error| vec![Err(error)], |it| outcomes(it, send_method, context));
            self.reservation.shrink_to_answer(outcomes.iter().flatten().map(Json::size).sum());
            Some(outcomes)
        };
        let work = reservation.scope(work);
        let mut outcomes = Exchange::new(work, None, None).into_stream().flat_map(stream::iter);
        if send_method.streams {
            return Ok(binding.stream(outcomes));
        }
        let no_result = || Err(RpcError::internal("the agent sent no result"));
        Ok(binding.answer(outcomes.next().await.unwrap_or_else(no_result)))
    }
}

fn call(name: SmolStr, send_method: SendMethod, mut params: Object) -> Result<Call, RpcError> {
    let message = params.remove("message").filter(|message| message.as_object().is_some());
    let message =
        message.ok_or_else(|| RpcError::invalid_params("`message` must be an A2A message"))?;
    // What MCP carries in `_meta`, such as an approval, is for the gateway and not part of the task.
    let (meta, metadata): (Vec<_>, Vec<_>) = rpc::take_object(&mut params, "metadata")?
        .into_iter()
        .partition(|(key, _)| key.starts_with(GATEWAY_KEY_PREFIX));
    let arguments = object! {"method": send_method.method()}
        .with_some("configuration", params.remove("configuration"))
        .with_some("metadata", (!metadata.is_empty()).then(|| Object::from_distinct(metadata)))
        .with("message", message);
    Ok(Call {
        name,
        arguments: strict::exact_integers(a2a::copy_message_fields(arguments))?,
        meta: Object::from_distinct(meta),
        ..Call::default()
    })
}

/// What to tell the client: one result, or the events of a stream. Each names the receipt.
fn outcomes(mut result: Object, send_method: SendMethod, context: Option<Json>) -> Vec<Outcome> {
    let mut meta = result.remove("_meta").and_then(Json::into_object).unwrap_or_default();
    let first_item = result["content"].items().first();
    let text = first_item.and_then(|item| item["text"].as_str()).unwrap_or_default();
    let failed = result["isError"].is_true();
    // The upstream's results are always JSON, and the gateway's own refusals never are.
    let events = match (Json::parse(text), meta.remove(a2a::STREAM)) {
        (Ok(error), _) if failed => {
            return vec![Err(with_receipt(RpcError::from_json(&error), &meta[RECEIPT]))];
        }
        (Ok(_), Some(Json::Array(events))) if send_method.streams => events,
        (Ok(last), _) => vec![last],
        (Err(_), _) => vec![stopped_task(text, send_method.version, context)],
    };
    let mark = |mut event| {
        if let Some((_, payload)) = a2a::payload(&mut event) {
            let metadata = payload.child("metadata");
            metadata.retain(|key, _| !key.starts_with(GATEWAY_KEY_PREFIX));
            meta.iter().for_each(|(key, value)| metadata.insert(key.clone(), value));
        }
        Ok(event)
    };
    events.into_iter().map(mark).collect()
}

fn with_receipt(mut error: RpcError, receipt: &Json) -> RpcError {
    let data = match error.data.take() {
        Some(Json::Object(data)) => data,
        other => Object::new().with_some("detail", other),
    };
    error.with_data(data.with("receipt", receipt))
}

/// A task that the gateway refused, or could not hand over.
fn stopped_task(text: &str, version: Version, context: Option<Json>) -> Json {
    let refusal = ["Denied by policy: ", "Not executed: "]
        .into_iter()
        .find_map(|prefix| text.strip_prefix(prefix));
    let state = match refusal {
        Some(_) => version.choose("TASK_STATE_REJECTED", "rejected"),
        None => version.choose("TASK_STATE_FAILED", "failed"),
    };
    let message = version.message("agent", format!("agent-custody: {}", refusal.unwrap_or(text)));
    version.task_result(object! {
        "id": Uuid::new_v4(),
        "contextId": context.unwrap_or_else(|| Uuid::new_v4().into()),
        "status": object! {"state": state, "message": message},
    })
}
