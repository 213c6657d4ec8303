//! Calls that take several requests, because the upstream asks the client for input.
//!
//! Each round is checked and receipted as a call of its own. The state that the client carries
//! between them is sealed, so it fits only the same call by the same agent, on any replica.

use std::time::Duration;

use custody_evidence::{Digest, Json, Object, Time, object};
use custody_protocol::Round;
use uuid::Uuid;

use crate::seal::{Purpose, Sealer, SealingSecret};

/// How long a person may take to answer.
const LIFETIME: Duration = Duration::from_secs(3600);

pub struct Rounds(Sealer);

/// State that this gateway did not issue for this call, or issued too long ago.
#[derive(Debug, thiserror::Error)]
#[error(
    "requestState is not from an earlier round of this call, or is over an hour old; start the call again"
)]
pub struct InvalidState;

impl Rounds {
    pub fn new(secret: &SealingSecret) -> Self {
        Self(Sealer::new(secret, Purpose::Rounds))
    }

    /// Puts our state around the upstream's in a `result` that asks for input.
    pub fn suspend(&self, result: &mut Object, call: Digest, receipt: Uuid) {
        let state = object! {
            "call": call,
            "receipt": receipt,
            "until": Time::now().plus(LIFETIME),
            "upstream": &result["requestState"],
        };
        result.insert("requestState", self.0.seal(&state.to_compact()));
    }

    /// Gives `round` the upstream's state back, and returns the receipt of the round before.
    pub fn resume(
        &self,
        round: &mut Round,
        call: impl FnOnce() -> Digest,
    ) -> Result<Option<Uuid>, InvalidState> {
        let Some(sealed) = round.state.take() else {
            // Answers to questions that nobody asked must not reach the upstream.
            round.responses = None;
            return Ok(None);
        };
        let state =
            self.0.open(&sealed).and_then(|text| Json::parse(text).ok()).ok_or(InvalidState)?;
        let is_fresh = state["until"].parse_str().is_some_and(|until: Time| Time::now() < until);
        if !is_fresh || state["call"].parse_str() != Some(call()) {
            return Err(InvalidState);
        }
        round.state = state["upstream"].as_str().map(Into::into);
        Ok(state["receipt"].parse_str())
    }
}
