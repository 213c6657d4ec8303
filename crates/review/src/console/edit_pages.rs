//! The pages that change the policy and revoke grants. They are plain HTML forms.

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

use super::Editor;
use super::editor::reason_to_confirm;
use super::grants::Selection;
use super::server::{AppState, HttpResult};
use super::view::{Indicator, PageContext, format_time};
use crate::explain::display_text;
use crate::simulate::Simulation;
use crate::source::PAGE;
use crate::standalone::{Confirmation, GrantState, Revoked};

pub(super) type EditorState = (Arc<AppState>, Arc<Editor>);
pub(super) type Editing = State<EditorState>;

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyPage<'a> {
    context: PageContext<'a>,
    text: String,
    /// The digest of the file as it was when the editing began.
    digest: Digest,
    outcome: Option<Indicator>,
    warnings: Vec<String>,
    simulation: Option<Simulation>,
    asks_confirmation: bool,
}

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage<'a> {
    context: PageContext<'a>,
    outcome: Option<Indicator>,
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

pub(super) fn routes() -> Router<EditorState> {
    Router::new()
        .route("/policy", get(policy).post(edit))
        .route("/grants", get(grants).post(revoke))
}

impl<'a> PolicyPage<'a> {
    fn new(context: PageContext<'a>, text: String, digest: Digest) -> Self {
        let (outcome, warnings, simulation) = Default::default();
        Self { context, text, digest, outcome, warnings, simulation, asks_confirmation: false }
    }

    async fn apply(
        &mut self,
        action: Action,
        state: &AppState,
        editor: &Editor,
    ) -> HttpResult<Indicator> {
        let policy = editor.validate(&self.text)?.enforced;
        self.warnings = editor.warnings(&policy).await?;
        let color = if self.warnings.is_empty() { "ok" } else { "warn" };
        match action {
            Action::Validate => {}
            Action::Simulate => {
                self.simulation = Some(editor.simulate(&state.console, &self.text).await?)
            }
            Action::Save if reason_to_confirm(&policy).is_some() => self.asks_confirmation = true,
            Action::Save | Action::Confirm => {
                let answer;
                (self.digest, answer) =
                    editor.save(&self.text, self.digest, action == Action::Confirm).await?;
                let (color, text) = match answer {
                    Confirmation::Confirmed => (color, "Saved"),
                    Confirmation::NotRunning => ("warn", "Written, and not in force yet"),
                    _ => ("bad", "Written, but NOT confirmed"),
                };
                return Ok(Indicator::new(color, text, sentence(&answer)));
            }
        }
        Ok(match self.warnings.len() {
            0 => Indicator::new(color, "Valid, and not saved", ""),
            count => Indicator::new(color, format!("{count} warning(s), and not saved"), ""),
        })
    }
}

impl<'a> GrantsPage<'a> {
    async fn read(context: PageContext<'a>, editor: &Editor) -> HttpResult<Self> {
        let (mut grants, changes) = (editor.grants().await?, editor.audit_log()?);
        grants.truncate(PAGE);
        Ok(Self { context, outcome: None, unknown: None, still_served: None, grants, changes })
    }

    fn report(&mut self, selection: Selection, revoked: &Revoked) {
        let (count, others) = (selection.digests.len(), revoked.remaining.len());
        let (color, text) = match &selection.agent {
            _ if !revoked.confirmation.is_in_effect() => {
                ("bad", "Listed, but NOT confirmed".into())
            }
            None => ("warn", "The digest is listed, and no grant under it will be served".into()),
            Some(agent) if others > 0 => {
                ("warn", format!("{agent} lost this grant, and can still call under {others} more"))
            }
            Some(agent) => ("ok", format!("Revoked {count} grant(s) of {agent}")),
        };
        self.outcome = Some(Indicator::new(color, text, sentence(&revoked.confirmation)));
        self.still_served = selection.agent.filter(|_| others > 0);
    }
}

fn sentence(answer: &Confirmation) -> String {
    let mut text = format!("{answer}.");
    text[..1].make_ascii_uppercase();
    text
}

async fn policy(State((state, editor)): Editing) -> HttpResult<Html<String>> {
    let text = editor.policy_text()?;
    let digest = Digest::of(&text);
    Ok(Html(render(&PolicyPage::new(state.context(), text, digest))))
}

/// An error is shown in the form, so that the edit is not lost.
async fn edit(
    State((state, editor)): Editing,
    Form(edit): Form<Edit>,
) -> (StatusCode, Html<String>) {
    // Browsers send each line break of a text area as CRLF.
    let mut page =
        PolicyPage::new(state.context(), edit.text.replace("\r\n", "\n"), edit.expect_digest);
    let (status, outcome) = match page.apply(edit.action, &state, &editor).await {
        Ok(indicator) => (StatusCode::OK, indicator),
        Err(HttpError(status, why)) => (status, Indicator::new("bad", "Not saved", why)),
    };
    page.outcome = Some(outcome);
    (status, Html(render(&page)))
}

async fn grants(State((state, editor)): Editing) -> HttpResult<Html<String>> {
    Ok(Html(render(&GrantsPage::read(state.context(), &editor).await?)))
}

async fn revoke(
    State((state, editor)): Editing,
    Form(form): Form<Revocation>,
) -> HttpResult<(StatusCode, Html<String>)> {
    let revoking = async {
        let selection = match &form.agent {
            Some(agent) => editor.select_agent(agent).await?,
            None => editor.select_grant(&form.grant, form.confirm).await?,
        };
        editor.revoke(&selection).await.map(|revoked| (selection, revoked))
    };
    let outcome = revoking.await;
    let (mut page, mut status) =
        (GrantsPage::read(state.context(), &editor).await?, StatusCode::OK);
    match outcome {
        Ok((selection, revoked)) => page.report(selection, &revoked),
        Err(HttpError(error_status, why)) => {
            let is_unknown_digest = error_status == StatusCode::NOT_FOUND && form.agent.is_none();
            page.unknown = is_unknown_digest.then_some(form.grant);
            (page.outcome, status) =
                (Some(Indicator::new("bad", "Nothing was changed", why)), error_status);
        }
    }
    Ok((status, Html(render(&page))))
}
