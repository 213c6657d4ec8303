//! Masking credentials in the outcome of a call.

use custody_evidence::{Object, upstream};

use super::{CallError, Request};
use crate::RpcError;
use crate::secrets::{CallerSecrets, Matcher};

impl Request<'_> {
    /// What to mask in this call's outcome. From here on it is masked in all else that reaches the client too.
    pub(super) fn secrets_to_mask(&self) -> CallerSecrets {
        let secrets = CallerSecrets::new(self.caller_secrets, self.subject_token);
        if let Some(progress) = &self.relay.progress {
            progress.secrets.get_or_init(|| secrets.clone());
        }
        self.relay.client.iter().for_each(|client| client.mask(&secrets));
        secrets
    }
}

pub fn mask_outcome(
    outcome: Result<Object, CallError>,
    matcher: &Matcher,
) -> Result<Object, CallError> {
    outcome.map(|result| mask_result(result, matcher)).map_err(|error| error.masked(matcher))
}

fn mask_result(mut result: Object, matcher: &Matcher) -> Object {
    // The upstream's signature is over what it said, so it would make the receipt fail to verify.
    if matcher.mask_object(&mut result)
        && let Some(meta) = result.get_mut("_meta").and_then(|meta| meta.as_object_mut())
    {
        meta.remove(upstream::META_KEY);
    }
    result
}

impl CallError {
    pub(super) fn masked(mut self, matcher: &Matcher) -> Self {
        match &mut self {
            Self::NotSent(cause) | Self::Unknown(cause) => _ = matcher.mask_text(cause),
            Self::Rpc(RpcError { message, data, .. }) => {
                matcher.mask_text(message);
                data.iter_mut().for_each(|data| _ = matcher.mask_json(data));
            }
            Self::TooLarge(_) => {}
        }
        self
    }
}
