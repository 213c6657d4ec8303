//! The pages that change the policy and revoke grants. They are plain forms.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::get;
use axum::{Form, Router};
use custody_evidence::{Digest, Json};
use serde::Deserialize;

use super::Workbench;
use super::server::{Answer, Refusal, Served};
use super::view::{Frame, Sign, clock, render};
use super::workbench::{Inspected, hazard};
use crate::explain::plain;
use crate::simulate::Simulation;

pub(super) type Shared = (Arc<Served>, Arc<Workbench>);

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyPage<'a> {
    frame: Frame<'a>,
    text: String,
    /// Of the file as it was when the editing began.
    digest: Digest,
    outcome: Option<Sign>,
    simulation: Option<Simulation>,
    asks_confirmation: bool,
}

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage<'a> {
    frame: Frame<'a>,
    grants: Vec<Inspected>,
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

#[derive(Deserialize)]
struct Revocation {
    grant: String,
}

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/policy", get(policy).post(edit))
        .route("/grants", get(grants).post(revoke))
}

impl<'a> PolicyPage<'a> {
    fn new(frame: Frame<'a>, text: String, digest: Digest) -> Self {
        Self { frame, text, digest, outcome: None, simulation: None, asks_confirmation: false }
    }

    async fn apply(
        &mut self,
        action: Action,
        served: &Served,
        workbench: &Workbench,
    ) -> Answer<Sign> {
        let hazard = hazard(&workbench.validate(&self.text)?.enforced);
        match action {
            Action::Validate => {}
            Action::Simulate => {
                self.simulation = Some(workbench.simulate(&served.console, &self.text).await?)
            }
            Action::Save if hazard.is_some() => self.asks_confirmation = true,
            Action::Save | Action::Confirm => {
                self.digest = workbench.save(&self.text, self.digest, action == Action::Confirm)?;
                return Ok(Sign::new(
                    "ok",
                    "Saved",
                    "The gateway decides its next call under this policy.",
                ));
            }
        }
        Ok(match hazard {
            Some(hazard) => {
                Sign::new("warn", "Valid, and not saved", format!("Note that {hazard}."))
            }
            None => Sign::new("ok", "Valid, and not saved", ""),
        })
    }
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
        Err(Refusal(status, why)) => (status, Sign::new("bad", "Not saved", why)),
    };
    page.outcome = Some(outcome);
    (status, Html(render(&page)))
}

async fn grants(State((served, workbench)): State<Shared>) -> Answer<Html<String>> {
    let grants = workbench.grants(&served.console).await?;
    Ok(Html(render(&GrantsPage { frame: served.frame(), grants, changes: workbench.journal()? })))
}

async fn revoke(
    State((_, workbench)): State<Shared>,
    Form(form): Form<Revocation>,
) -> Answer<Redirect> {
    workbench.revoke(&form.grant).map(|_| Redirect::to("/grants"))
}
