//! Reconciles an AgentGrant: its signature, its token, and the records that outlive it.
//!
//! Nothing is taken on trust from its status, which every revoker may write, but the two stops.

mod issuer;
mod ledger;
pub mod records;
mod token;
pub mod tombstone;

use std::time::Duration;

use custody_api::conditions::{self, READY, reason};
use custody_api::contract::{IssueError, Refusal, Terms};
use custody_api::{AgentGrant, AgentGrantStatus, FieldError, names};
use custody_evidence::grant::{Claims, Holder};
use custody_evidence::{Digest, Envelope, Time};
use kube::core::DeserializeGuard;

pub use issuer::{Issuer, admit_no_issuer, offer_issuer, withdraw_issuer};
pub use token::KnownToken;

use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::status::Outcome;

impl Reconciler for AgentGrant {
    const KIND: Kind = Kind::AgentGrant;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.grants
    }

    async fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut AgentGrantStatus,
    ) -> Result<Outcome, Fault> {
        if let Some(why) = tombstone::revocation(pass, self) {
            (status.revoked, status.reason) = (Some(true), status.reason.take().or(why));
            tombstone::write(pass.context, self).await?;
            status.revocation_recorded = Some(true);
            return Ok(stopped(
                reason::REVOKED,
                "the grant is revoked for good, and so is its name",
                status,
            ));
        }
        // Only now, so that a revoker's waiver outlasts a tombstone that cannot be written.
        status.revocation_recorded = None;
        let issuer = Issuer::of(pass, self)?;
        let signed = match &self.spec.envelope {
            Some(_) => {
                token::reconcile(pass, self, &issuer).await?;
                (status.envelope, status.secret_name) = (None, None);
                check_offline(self, &issuer)?
            }
            None => match sign(pass, self, &issuer, status).await? {
                Ok(signed) => signed,
                Err(stopped) => return Ok(stopped),
            },
        };
        describe(&signed, &issuer, status);
        let mut outcome = judge(self, &signed.claims, &issuer, status, pass.now);
        let moments =
            [signed.claims.issued_at, signed.claims.expires_at].into_iter().chain(signed.renew_at);
        for moment in moments.filter(|moment| *moment > pass.now) {
            // The work queue cannot hold a delay of years.
            outcome.again_within(moment.since(pass.now).min(Duration::from_secs(24 * 3600)));
        }
        Ok(outcome)
    }
}

struct Signed {
    digest: Digest,
    claims: Claims,
    renew_at: Option<Time>,
}

fn check_offline(grant: &AgentGrant, issuer: &Issuer) -> Result<Signed, Fault> {
    let chain =
        issuer.published.admit(grant).map_err(|refusal| refused("spec.envelope", refusal))?;
    Ok(Signed { digest: chain.digest(), claims: chain.claims().clone(), renew_at: None })
}

/// Signs the spec into `status`, or says why its time is over or its parent is stopped.
async fn sign(
    pass: &Pass<'_>,
    grant: &AgentGrant,
    issuer: &Issuer,
    status: &mut AgentGrantStatus,
) -> Result<Result<Signed, Outcome>, Fault> {
    let start = ledger::start(pass, grant);
    issuer.check(grant, start)?;
    let parent = match parent(pass, grant, issuer)? {
        Some(Err(stopped)) => return Ok(Err(stopped)),
        parent => parent.and_then(Result::ok),
    };
    let token = token::reconcile(pass, grant, issuer).await?;
    let issued = match grant.issue(Terms {
        key: &issuer.key,
        start,
        now: pass.now,
        token,
        parent: parent.as_ref(),
    }) {
        Ok(issued) => issued,
        Err(IssueError::Invalid(error)) => return Err(error.into()),
        Err(IssueError::Over(end)) => return Ok(Err(expired(end))),
    };
    ledger::began(pass.context, grant, start);
    status.envelope = Some(issued.envelope.to_json().to_compact());
    status.secret_name = token.map(|_| names::grant_secret(&pass.owner.key.name));
    Ok(Ok(Signed {
        digest: Digest::of(issued.envelope.payload()),
        claims: issued.claims,
        renew_at: issued.renew_at,
    }))
}

/// The signed grant of the `parentRef`, or how the parent's stop stops this one.
fn parent(
    pass: &Pass<'_>,
    grant: &AgentGrant,
    issuer: &Issuer,
) -> Result<Option<Result<Envelope, Outcome>>, Fault> {
    let Some(reference) = &grant.spec.parent_ref else { return Ok(None) };
    let parent: AgentGrant =
        pass.resource("spec.parentRef", &pass.owner.key.namespace, &reference.name)?;
    let ready = parent
        .status
        .as_ref()
        .and_then(|status| conditions::find(&status.observed.conditions, READY));
    let stop = [reason::REVOKED, reason::SUSPENDED]
        .into_iter()
        .find(|stop| ready.is_some_and(|ready| ready.reason == *stop));
    if let Some(stop) = stop {
        return Ok(Some(Err(Outcome::new(
            stop,
            format!("its parent {} is {}", reference.name, stop.to_lowercase()),
        ))));
    }
    let envelope = match issuer.published.admit(&parent) {
        Ok(chain) => Envelope::from_json(chain.envelope().clone()).ok(),
        Err(Refusal::OtherPolicy) => {
            return Err(
                FieldError::new("spec.parentRef", "the parent is for another policy").into()
            );
        }
        Err(_) => None,
    };
    let unsigned =
        || Fault::Waiting(format!("its parent {} is not signed; see its status", reference.name));
    Ok(Some(Ok(envelope.ok_or_else(unsigned)?)))
}

fn refused(field: &str, refusal: Refusal) -> Fault {
    match refusal {
        Refusal::OutOfBounds(_) => Fault::NotAllowed(refusal.to_string()),
        _ => FieldError::new(field, refusal).into(),
    }
}

fn describe(
    Signed { digest, claims, .. }: &Signed,
    issuer: &Issuer,
    status: &mut AgentGrantStatus,
) {
    status.digest = Some(digest.to_string());
    status.principal = Some(claims.principal.clone());
    status.agent = Some(claims.agent.clone());
    status.expires_at = Some(claims.expires_at.to_string());
    let public = issuer
        .published
        .spec
        .public_url
        .as_ref()
        .filter(|_| matches!(claims.holder, Some(Holder::Subjects(_))));
    status.url = Some(
        public
            .map_or_else(|| issuer.url.clone(), |url| format!("{}/mcp", url.trim_end_matches('/'))),
    );
    let by_account = matches!(claims.holder, Some(Holder::ServiceAccount { .. }));
    status.audience = by_account.then(|| issuer.published.audience());
}

fn judge(
    grant: &AgentGrant,
    claims: &Claims,
    issuer: &Issuer,
    status: &AgentGrantStatus,
    now: Time,
) -> Outcome {
    if grant.is_suspended() {
        stopped(reason::SUSPENDED, "calls are refused until `custody resume`", status)
    } else if claims.expires_at <= now {
        expired(claims.expires_at)
    } else if grant.spec.envelope.is_some() && now < claims.issued_at {
        Outcome::new(reason::PROGRESSING, format!("the grant begins at {}", claims.issued_at))
    } else if !issuer
        .served
        .iter()
        .any(|namespace| Some(namespace) == grant.metadata.namespace.as_ref())
    {
        Outcome::new(
            reason::PROGRESSING,
            "the grant is signed, and waits for the policy's gateway; see the policy's status",
        )
    } else {
        Outcome::new(reason::ACTIVE, "the grant is in force")
    }
}

fn stopped(reason: &'static str, what: &str, status: &AgentGrantStatus) -> Outcome {
    Outcome::new(
        reason,
        status.reason.as_ref().map_or_else(|| what.to_owned(), |why| format!("{what}: {why}")),
    )
}

fn expired(end: Time) -> Outcome {
    Outcome::new(
        reason::EXPIRED,
        format!("the grant ended at {end}; raise its ttl, set renew, or make one with a new name"),
    )
}

fn policy_of(grant: &AgentGrant) -> Key {
    let (namespace, name) = grant.policy();
    Kind::CustodyPolicy.key(namespace, name)
}
