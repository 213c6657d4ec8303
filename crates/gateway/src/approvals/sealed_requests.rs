//! Seals and opens approval requests, so that neither the store nor a backup shows their arguments.

use std::time::Duration;

use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Envelope, Json, Time};
use custody_settings::Approvals;
use custody_store::{Request, RequestState};
use serde::{Deserialize, Serialize};

use crate::seal::{Purpose, Sealer, SealingSecret};

/// The least time that a human has to decide, and for which a denial stands.
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Contents {
    /// The call's arguments, and the first of two signatures.
    Waiting {
        args: Json,
        approval: Option<Envelope>,
    },
    Approved(Envelope),
    Denied {
        approver: Digest,
        reason: Option<String>,
    },
}

pub struct ApprovalRequests(Sealer);

impl ApprovalRequests {
    pub fn new(secret: &SealingSecret) -> Self {
        Self(Sealer::new(secret, Purpose::ApprovalRequests))
    }

    /// A new request for the call with this `fingerprint`.
    pub fn create(
        &self,
        approvals: &Approvals,
        summary: Summary,
        (party, fingerprint): (Digest, Digest),
        args: &Json,
    ) -> Request {
        Request {
            call: self.0.blind(fingerprint),
            former_call: self.0.blind_v1(fingerprint),
            party,
            state: RequestState::Pending,
            expires: summary.time.plus(approvals.max_lifetime.max(LIFETIME)),
            sealed: self.0.seal_value(&Contents::Waiting { args: args.clone(), approval: None }),
            summary,
        }
    }

    /// `None` if the request was sealed under another secret.
    pub fn open(&self, request: &Request) -> Option<Contents> {
        self.0.open_value(&request.sealed)
    }

    /// `request` with other `contents`. An approved one lasts `until` its approval ends.
    pub fn amended(&self, request: &Request, contents: &Contents, until: Option<Time>) -> Request {
        let (state, expires) = match contents {
            Contents::Waiting { .. } => (RequestState::Pending, request.expires),
            _ => (RequestState::Decided, until.unwrap_or_else(|| Time::now().plus(LIFETIME))),
        };
        Request { state, expires, sealed: self.0.seal_value(contents), ..request.clone() }
    }
}
