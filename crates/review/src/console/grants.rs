//! Revoking grants from the console.

use axum::http::StatusCode;
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::{Digest, Envelope, object};
use custody_web::HttpError;

use super::Editor;
use super::editor::bad_request;
use super::server::HttpResult;
use crate::standalone::{Gateway, GrantState, Revoked};

/// Some grants of one agent that are to be revoked.
pub(super) struct Selection {
    pub digests: Vec<Digest>,
    /// Unknown for a digest that the gateway has seen in no grant, or only as another's parent.
    pub agent: Option<String>,
}

impl Editor {
    /// The grant whose file or digest is `grant`. A digest that the gateway has never seen is more
    /// likely mistyped than not, so it must be `confirmed`.
    pub(super) async fn select_grant(&self, grant: &str, confirmed: bool) -> HttpResult<Selection> {
        let config = self.read_config()?;
        let Ok(digest) = grant.trim().parse::<Digest>() else {
            let envelope = envelope_in(grant)?;
            let agent = Some(Claims::read(&envelope).map_err(bad_request)?.agent);
            Gateway(&config).ensure_accepts(&envelope).await?;
            return Ok(Selection { digests: vec![Digest::of(envelope.payload())], agent });
        };
        let grants = Gateway(&config).grants().await?;
        if !confirmed && !grants.iter().any(|grant| grant.chain.contains(&digest)) {
            let problem = "this gateway has served no grant with that digest; check it, give the \
                           grant's file instead, or confirm to list the digest anyway";
            return Err(HttpError(StatusCode::NOT_FOUND, problem.into()));
        }
        let own = grants.into_iter().find(|grant| grant.digest == digest);
        Ok(Selection { digests: vec![digest], agent: own.map(|grant| grant.agent) })
    }

    /// Every grant that `agent` has used and can still use.
    pub(super) async fn select_agent(&self, agent: &str) -> HttpResult<Selection> {
        let grants = self.grants().await?.into_iter();
        let held = grants.filter(|grant| grant.agent == agent && grant.is_open());
        let digests: Vec<_> = held.map(|grant| grant.digest).collect();
        if digests.is_empty() {
            let problem = format!("this gateway knows of no grant that {agent:?} can still use");
            return Err(HttpError(StatusCode::NOT_FOUND, problem));
        }
        Ok(Selection { digests, agent: Some(agent.to_owned()) })
    }

    pub(super) async fn revoke(&self, selection: &Selection) -> HttpResult<Revoked> {
        let config = self.read_config()?;
        let revoked =
            Gateway(&config).revoke(&selection.digests, selection.agent.as_deref()).await?;
        for digest in &revoked.added {
            self.append_to_audit_log(object! { "action": "grant.revoke", "digest": *digest })?;
        }
        Ok(revoked)
    }

    pub(super) async fn grants(&self) -> HttpResult<Vec<GrantState>> {
        Ok(Gateway(&self.read_config()?).grants().await?)
    }
}

pub(super) fn envelope_in(grant_file: &str) -> HttpResult<Envelope> {
    Ok(Credential::parse(grant_file).map_err(bad_request)?.envelope)
}
