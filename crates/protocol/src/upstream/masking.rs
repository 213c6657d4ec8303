//! Masking credentials in the outcome of a call.

use custody_evidence::{Object, upstream};

use super::{CallError, Request};
use crate::RpcError;
use crate::secrets::{CallerSecrets, Filter, Matcher};

impl Request<'_> {
    /// What to mask in this call's outcome. From here on it is masked in all else that reaches the client too.
    pub(super) fn secrets_to_mask(&self) -> CallerSecrets {
        let mut secrets = CallerSecrets::new(self.caller_secrets, self.subject_token);
        secrets.filter.clone_from(&self.filter);
        if let Some(progress) = &self.relay.progress {
            progress.secrets.get_or_init(|| secrets.clone());
        }
        self.relay.client.iter().for_each(|client| client.mask(&secrets));
        secrets
    }
}

pub fn mask_outcome(
    outcome: Result<Object, CallError>,
    secrets: &CallerSecrets,
) -> Result<Object, CallError> {
    let mask_error =
        |error: CallError| error.masked(&secrets.matcher()).filtered(secrets.filter.as_deref());
    outcome.map(|result| mask_result(result, secrets)).map_err(mask_error)
}

fn mask_result(mut result: Object, secrets: &CallerSecrets) -> Object {
    // The upstream's signature is over what it said, so it would make the receipt fail to verify.
    if secrets.mask(&mut result)
        && let Some(meta) = result.get_mut("_meta").and_then(|meta| meta.as_object_mut())
    {
        meta.remove(upstream::META_KEY);
    }
    result
}

impl CallError {
    pub(super) fn filtered(mut self, filter: Option<&dyn Filter>) -> Self {
        match (&mut self, filter) {
            (Self::NotSent(cause) | Self::Unknown(cause), Some(filter)) => {
                filter.filter_text(cause)
            }
            (Self::Rpc(RpcError { message, data, .. }), Some(filter)) => {
                filter.filter_text(message);
                let mut holder = Object::new().with_some("", data.take());
                filter.filter_object(&mut holder);
                *data = holder.remove("");
            }
            _ => {}
        }
        self
    }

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
