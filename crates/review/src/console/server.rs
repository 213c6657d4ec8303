//! The routes of the console, and the handlers of its read-only pages.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::{StatusCode, header};
use axum::middleware::{from_fn, map_response_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use custody_plumbing::http::{ORDINARY_BODY_BYTES, limit_bodies};
use custody_store::Entry;
use custody_web::{ConnectSrc, HttpError, error_pages, security_headers, stylesheet};
use uuid::Uuid;

use super::completeness::Cache;
use super::filter_form::Form;
use super::view::PageContext;
use super::{Console, Editor, api, auth, case_page, edit_pages};
use crate::Error;

/// The state that all handlers share.
pub(super) struct AppState {
    pub console: Arc<Console>,
    completeness: Cache,
    is_editable: bool,
}

pub(super) type HttpResult<T> = Result<T, HttpError>;

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = if matches!(error, Error::Invalid(_)) {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Self(status, error.to_string())
    }
}

impl AppState {
    fn new(console: Console, is_editable: bool) -> Arc<Self> {
        Arc::new(Self { console: Arc::new(console), completeness: Cache::default(), is_editable })
    }

    pub fn context(&self) -> PageContext<'_> {
        PageContext {
            title: &self.console.title,
            root: "/",
            is_static: false,
            is_editable: self.is_editable,
        }
    }

    pub async fn entry(&self, id: &str) -> HttpResult<Entry> {
        let missing =
            || HttpError(StatusCode::NOT_FOUND, format!("There is no receipt {id} here."));
        self.console.source.receipt(id.parse().map_err(|_| missing())?).await?.ok_or_else(missing)
    }
}

impl Console {
    /// The read-only pages, which ask for no login. `on_loopback` they answer only to a local name,
    /// so that no web site can reach them by pointing a name of its own at this machine.
    pub fn router(self, on_loopback: bool) -> Router {
        let pages = pages(AppState::new(self, false));
        finish(if on_loopback { pages.layer(from_fn(auth::local_names_only)) } else { pages })
    }

    /// The same pages with policy editing, revocation and their API. All of them require the editor's
    /// token.
    pub fn editing_router(self, editor: Editor) -> Router {
        let (state, editor) = (AppState::new(self, true), Arc::new(editor));
        let editing = edit_pages::routes()
            .layer(map_response_with_state("/", error_pages))
            .nest("/api", api::routes())
            .with_state((state.clone(), editor.clone()));
        finish(auth::require_token(pages(state).merge(editing), editor.token.clone()))
    }
}

fn pages(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/", get(index))
        .route("/r/{name}", get(receipt))
        .layer(map_response_with_state("/", error_pages))
        .with_state(state)
}

fn finish(router: Router) -> Router {
    let routes = limit_bodies(router, ORDINARY_BODY_BYTES)
        .route("/style.css", get(stylesheet))
        .route("/healthz", get(async || "ok\n"));
    security_headers(routes, ConnectSrc::SameOrigin)
}

async fn index(
    State(state): State<Arc<AppState>>,
    RawQuery(raw): RawQuery,
    Query(form): Query<Form>,
) -> HttpResult<Response> {
    let console = &state.console;
    if let Ok(id) = form.q.trim().parse::<Uuid>()
        && console.source.receipt(id).await?.is_some()
    {
        return Ok(Redirect::to(&state.context().receipt(id)).into_response());
    }
    let form = if raw.is_some() { form } else { Form::of(&console.search) };
    let completeness = state.completeness.get(console);
    Ok(Html(console.index(state.context(), &form, completeness).await?).into_response())
}

async fn receipt(state: State<Arc<AppState>>, Path(name): Path<String>) -> HttpResult<Response> {
    let (id, form) = name.split_once('.').unwrap_or((name.as_str(), "html"));
    let (console, entry) = (&state.console, state.entry(id).await?);
    let file = |media_type: &'static str, text: String| {
        ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, "attachment")], text)
            .into_response()
    };
    Ok(match form {
        "html" => Html(console.receipt_page(state.context(), &entry).await?).into_response(),
        "json" => file("application/json", console.case(&entry).await?.pack.receipt.to_pretty()),
        "case.json" => file("application/json", console.case(&entry).await?.to_json()),
        "case.html" => file("text/html; charset=utf-8", case_page(&console.case(&entry).await?)),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
}
