//! Reading a client's message so that no later reader can understand it differently.

use std::collections::HashMap;

use custody_evidence::{Json, Object};

use super::rpc::RpcError;
use crate::Limits;

/// Up to this many keys, comparing each with each is faster than hashing.
const MAX_KEYS_FOR_SCAN: usize = 16;

/// Parses a message within `limits`, refusing keys that repeat, even in another case.
pub fn parse(bytes: &[u8], limits: Limits) -> Result<Json, RpcError> {
    let json = Json::parse_to_depth(bytes, limits.max_depth.into())
        .map_err(|error| RpcError::unparsable(error.to_string()))?;
    match lookalike_keys(&json) {
        None => Ok(json),
        Some((one, other)) => Err(RpcError::invalid_request(format!(
            "the keys {one:?} and {other:?} differ only in case, and some servers would take one for the other; send only one"
        ))),
    }
}

pub fn too_large(limits: Limits) -> RpcError {
    RpcError::invalid_request(format!(
        "the request is larger than the limit of {} bytes (limits.maxRequestBytes)",
        limits.max_request_bytes
    ))
}

/// Refuses an integer that canonical JSON would round, since two calls would then share a digest.
pub fn exact_integers(arguments: Object) -> Result<Object, RpcError> {
    let arguments = Json::Object(arguments);
    match arguments.first_unsafe_integer() {
        None => Ok(arguments.into_object().unwrap_or_default()),
        Some(path) => Err(RpcError::invalid_params(format!(
            "arguments{path} is an integer beyond 2^53 - 1, which JSON cannot carry exactly; send it as a string"
        ))),
    }
}

fn lookalike_keys(json: &Json) -> Option<(&str, &str)> {
    match json {
        Json::Array(items) => items.iter().find_map(lookalike_keys),
        Json::Object(object) => own_lookalikes(object)
            .or_else(|| object.iter().find_map(|(_, value)| lookalike_keys(value))),
        _ => None,
    }
}

fn own_lookalikes(object: &Object) -> Option<(&str, &str)> {
    if object.len() <= MAX_KEYS_FOR_SCAN && object.keys().all(str::is_ascii) {
        return object.keys().enumerate().find_map(|(i, key)| {
            Some((object.keys().take(i).find(|seen| seen.eq_ignore_ascii_case(key))?, key))
        });
    }
    // Both ways, because Go's decoder also takes the Kelvin sign for `k` and the long s for `s`.
    let mut seen = HashMap::with_capacity(object.len());
    object.keys().find_map(|key| Some((seen.insert(key.to_uppercase().to_lowercase(), key)?, key)))
}
