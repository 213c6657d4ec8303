//! Resources and prompts. A read or a prompt is a call of its upstream's built-in tool. Lists,
//! completions and subscriptions need the scope of that tool, and leave no receipt.

use std::sync::Arc;

use custody_evidence::{Object, Time};
use custody_protocol::upstream::{CallError, Kind, Request, Source, Sources, Tool, not_found};
use custody_protocol::{Call, Method, RpcError};

use super::call::party_of;
use super::complete::with_meta_of;
use super::{Answer, run_call};
use crate::redaction::Redaction;
use crate::{Caller, Gateway};

/// Answers a `request` for the sources of `kind`.
pub async fn answer(
    gateway: &Gateway,
    caller: &Arc<Caller>,
    request: Call,
    kind: Kind,
) -> Result<Object, RpcError> {
    let sources = Sources {
        upstreams: &gateway.upstreams,
        sources: usable_sources(gateway, caller, &request, kind),
        caller: caller.identity(),
        request: Request {
            method: request.method,
            subject_token: caller.subject_token(),
            caller_secrets: Some(&caller.secrets),
            filter: Redaction::under(&gateway.config()).map(Redaction::into_filter),
            ..Request::new(&request.arguments, &request.relay)
        },
    };
    let permit = |it: &Source| {
        gateway.isolation.upstream_permits.acquire(&it.tool.upstream, caller.account())
    };
    if !matches!(request.method, Method::ReadResource | Method::GetPrompt) {
        gateway.refuse_credentials(caller, &request.arguments)?;
        let _permits: Vec<_> = sources.sources.iter().map(permit).collect::<Result<_, _>>()?;
        return sources.answer().await;
    }
    let member = request.method.subject().unwrap_or_default();
    let (candidates, key) =
        sources.find(request.arguments[member].as_str().unwrap_or_default()).await;
    let mut tools: Vec<_> = candidates.into_iter().map(|source| source.tool.clone()).collect();
    if tools.is_empty() {
        // The pipeline denies this call, and leaves a receipt that says why.
        let may_have = |tool: &Arc<Tool>| tool.kind == kind && tool.own_key(key).is_some();
        tools.extend(gateway.upstreams.built_in().into_iter().find(may_have));
    }
    let request =
        Call { arguments: request.arguments.clone().with(member, key), ..request.clone() };
    let is_claimed_by = |tool: &Tool| sources.is_claimed_by(tool, key);
    fetch(gateway, caller, &request, &tools, is_claimed_by)
        .await
        .unwrap_or_else(|| Err(not_found(key)))
}

/// The sources for which `caller` has a grant that is in force.
fn usable_sources(gateway: &Gateway, caller: &Caller, request: &Call, kind: Kind) -> Vec<Source> {
    let (config, now) = (gateway.config(), Time::now());
    let pins = gateway.pins(&config);
    let source = |tool: Arc<Tool>| {
        let grant = gateway.grant_for(caller, &tool.name, &config.snapshot, now);
        let is_usable = grant.allows(&tool.name)
            && gateway.revocations.check(grant, &config.snapshot, now).is_ok()
            && pins.accept(&tool);
        is_usable.then(|| Source { party: party_of(caller, grant, request), tool })
    };
    let tools = gateway.upstreams.built_in().into_iter();
    tools.filter(|tool| tool.kind == kind).filter_map(source).collect()
}

/// Calls each of `tools` in turn until one has what is asked for. An upstream that claims it is passed
/// over only on its own word, and not because it is down or a rule forbids it.
async fn fetch(
    gateway: &Gateway,
    caller: &Arc<Caller>,
    request: &Call,
    tools: &[Arc<Tool>],
    is_claimed_by: impl Fn(&Tool) -> bool,
) -> Option<Result<Object, RpcError>> {
    let mut errors = Vec::new();
    for tool in tools {
        let call = Call { name: tool.name.clone(), ..request.clone() };
        let answer = run_call(gateway, caller, call).await;
        let is_own_word = matches!(answer, Ok(Answer { failure: Some(CallError::Rpc(_)), .. }));
        match answer.and_then(|it| outcome(it, tool)) {
            Err(error) if !error.is_for_client() && (is_own_word || !is_claimed_by(tool)) => {
                errors.push(error);
            }
            outcome => return Some(outcome),
        }
    }
    // That one upstream lacks it says less than that another is down.
    errors.into_iter().min_by_key(RpcError::is_not_found).map(Err)
}

/// Only a tool's result can say that it has failed, so here a failure is an error.
fn outcome(Answer { result, failure }: Answer, tool: &Tool) -> Result<Object, RpcError> {
    if !result["isError"].is_true() {
        return Ok(result);
    }
    let refusal = || {
        let texts = result["content"].items().iter().filter_map(|item| item["text"].as_str());
        RpcError::denied(texts.collect::<String>())
    };
    let error = failure.map_or_else(refusal, |error| error.into_rpc(&tool.upstream));
    Err(with_meta_of(error, result))
}
