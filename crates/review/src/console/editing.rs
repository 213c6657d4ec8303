//! The pages that change the policy and revoke grants. They are plain forms.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::get;
use axum::{Form, Router};
use custody_evidence::{Digest, Json};
use custody_web::{HttpError, render};
use serde::Deserialize;

use super::Workbench;
use super::grants::Selection;
use super::server::{Answer, Served};
use super::view::{Frame, Sign, clock};
use super::workbench::hazard;
use crate::explain::plain;
use crate::simulate::Simulation;
use crate::source::PAGE;
use crate::standalone::{Confirmation, GrantState, Revoked};

pub(super) type Shared = (Arc<Served>, Arc<Workbench>);

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyPage<'a> {
    frame: Frame<'a>,
    text: String,
    /// Of the file as it was when the editing began.
    digest: Digest,
    outcome: Option<Sign>,
    warnings: Vec<String>,
    simulation: Option<Simulation>,
    asks_confirmation: bool,
}

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage<'a> {
    frame: Frame<'a>,
    outcome: Option<Sign>,
    /// A digest that matched no grant, and may be listed anyway.
    unknown: Option<String>,
    /// An agent that has lost one grant, and holds others.
    still_served: Option<String>,
    grants: Vec<GrantState>,
    changes: Vec<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    text: String,
    expect_digest: Digest,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Validate,
    Simulate,
    Save,
    Confirm,
}

/// Names one grant, or else an agent.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Revocation {
    grant: String,
    agent: Option<String>,
    confirm: bool,
}

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/policy", get(policy).post(edit))
        .route("/grants", get(grants).post(revoke))
}

impl<'a> PolicyPage<'a> {
    fn new(frame: Frame<'a>, text: String, digest: Digest) -> Self {
        Self {
            frame,
            text,
            digest,
            outcome: None,
            warnings: Vec::new(),
            simulation: None,
            asks_confirmation: false,
        }
    }

    async fn apply(
        &mut self,
        action: Action,
        served: &Served,
        workbench: &Workbench,
    ) -> Answer<Sign> {
        let policy = workbench.validate(&self.text)?.enforced;
        self.warnings = workbench.warnings(&policy).await?;
        let tone = if self.warnings.is_empty() { "ok" } else { "warn" };
        match action {
            Action::Validate => {}
            Action::Simulate => {
                self.simulation = Some(workbench.simulate(&served.console, &self.text).await?)
            }
            Action::Save if hazard(&policy).is_some() => self.asks_confirmation = true,
            Action::Save | Action::Confirm => {
                let answer;
                (self.digest, answer) =
                    workbench.save(&self.text, self.digest, action == Action::Confirm).await?;
                let (tone, text) = match answer {
                    Confirmation::Confirmed => (tone, "Saved"),
                    Confirmation::NotRunning => ("warn", "Written, and not in force yet"),
                    _ => ("bad", "Written, but NOT confirmed"),
                };
                return Ok(Sign::new(tone, text, sentence(&answer)));
            }
        }
        Ok(match self.warnings.len() {
            0 => Sign::new(tone, "Valid, and not saved", ""),
            count => Sign::new(tone, format!("{count} warning(s), and not saved"), ""),
        })
    }
}

impl<'a> GrantsPage<'a> {
    async fn read(frame: Frame<'a>, workbench: &Workbench) -> Answer<Self> {
        let (mut grants, changes) = (workbench.grants().await?, workbench.journal()?);
        grants.truncate(PAGE);
        Ok(Self { frame, outcome: None, unknown: None, still_served: None, grants, changes })
    }

    fn report(&mut self, selection: Selection, revoked: &Revoked) {
        let (count, others) = (selection.digests.len(), revoked.remaining.len());
        let (tone, text) = match &selection.agent {
            _ if !revoked.confirmation.is_in_effect() => {
                ("bad", "Listed, but NOT confirmed".into())
            }
            None => ("warn", "The digest is listed, and no grant under it will be served".into()),
            Some(agent) if others > 0 => {
                ("warn", format!("{agent} lost this grant, and can still call under {others} more"))
            }
            Some(agent) => ("ok", format!("Revoked {count} grant(s) of {agent}")),
        };
        self.outcome = Some(Sign::new(tone, text, sentence(&revoked.confirmation)));
        self.still_served = selection.agent.filter(|_| others > 0);
    }
}

fn sentence(answer: &Confirmation) -> String {
    let mut text = format!("{answer}.");
    text[..1].make_ascii_uppercase();
    text
}

async fn policy(State((served, workbench)): State<Shared>) -> Answer<Html<String>> {
    let text = workbench.policy_text()?;
    let digest = Digest::of(&text);
    Ok(Html(render(&PolicyPage::new(served.frame(), text, digest))))
}

/// A refusal comes back in the form, so that the edit is not lost.
async fn edit(
    State((served, workbench)): State<Shared>,
    Form(edit): Form<Edit>,
) -> (StatusCode, Html<String>) {
    // Browsers send each line break of a text area as CRLF.
    let mut page =
        PolicyPage::new(served.frame(), edit.text.replace("\r\n", "\n"), edit.expect_digest);
    let (status, outcome) = match page.apply(edit.action, &served, &workbench).await {
        Ok(sign) => (StatusCode::OK, sign),
        Err(HttpError(status, why)) => (status, Sign::new("bad", "Not saved", why)),
    };
    page.outcome = Some(outcome);
    (status, Html(render(&page)))
}

async fn grants(State((served, workbench)): State<Shared>) -> Answer<Html<String>> {
    Ok(Html(render(&GrantsPage::read(served.frame(), &workbench).await?)))
}

async fn revoke(
    State((served, workbench)): State<Shared>,
    Form(form): Form<Revocation>,
) -> Answer<(StatusCode, Html<String>)> {
    let revoking = async {
        let selection = match &form.agent {
            Some(agent) => workbench.select_agent(agent).await?,
            None => workbench.select_grant(&form.grant, form.confirm).await?,
        };
        workbench.revoke(&selection).await.map(|revoked| (selection, revoked))
    };
    let outcome = revoking.await;
    let (mut page, mut status) =
        (GrantsPage::read(served.frame(), &workbench).await?, StatusCode::OK);
    match outcome {
        Ok((selection, revoked)) => page.report(selection, &revoked),
        Err(HttpError(refusal, why)) => {
            let is_unknown_digest = refusal == StatusCode::NOT_FOUND && form.agent.is_none();
            page.unknown = is_unknown_digest.then_some(form.grant);
            (page.outcome, status) = (Some(Sign::new("bad", "Nothing was changed", why)), refusal);
        }
    }
    Ok((status, Html(render(&page))))
}
