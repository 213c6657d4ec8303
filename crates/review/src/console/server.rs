//! The pages over HTTP.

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
use super::form::Form;
use super::view::Frame;
use super::{Console, Workbench, api, case_page, editing, gate};
use crate::Error;

/// What a request needs.
pub(super) struct Served {
    pub console: Arc<Console>,
    completeness: Cache,
    is_editable: bool,
}

pub(super) type Answer<T> = Result<T, HttpError>;

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = if matches!(error, Error::Unfit(_)) {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Self(status, error.to_string())
    }
}

impl Served {
    fn new(console: Console, is_editable: bool) -> Arc<Self> {
        Arc::new(Self { console: Arc::new(console), completeness: Cache::default(), is_editable })
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame {
            title: &self.console.title,
            root: "/",
            is_static: false,
            is_editable: self.is_editable,
        }
    }

    pub async fn entry(&self, id: &str) -> Answer<Entry> {
        let missing =
            || HttpError(StatusCode::NOT_FOUND, format!("There is no receipt {id} here."));
        self.console.source.receipt(id.parse().map_err(|_| missing())?).await?.ok_or_else(missing)
    }
}

impl Console {
    /// The read-only pages, which ask for no login. `on_loopback` they answer only to a local name,
    /// so that no web site can reach them by pointing a name of its own at this machine.
    pub fn router(self, on_loopback: bool) -> Router {
        let pages = pages(Served::new(self, false));
        finish(if on_loopback { pages.layer(from_fn(gate::local_names_only)) } else { pages })
    }

    /// The same pages with policy editing, revocation and their API, all behind the workbench's token.
    pub fn editing_router(self, workbench: Workbench) -> Router {
        let (served, workbench) = (Served::new(self, true), Arc::new(workbench));
        let editing = editing::routes()
            .layer(map_response_with_state("/", error_pages))
            .nest("/api", api::routes())
            .with_state((served.clone(), workbench.clone()));
        finish(gate::guard(pages(served).merge(editing), workbench.token.clone()))
    }
}

fn pages(served: Arc<Served>) -> Router {
    Router::new()
        .route("/", get(index))
        .route("/r/{name}", get(receipt))
        .layer(map_response_with_state("/", error_pages))
        .with_state(served)
}

fn finish(router: Router) -> Router {
    let routes = limit_bodies(router, ORDINARY_BODY_BYTES)
        .route("/style.css", get(stylesheet))
        .route("/healthz", get(async || "ok\n"));
    security_headers(routes, ConnectSrc::SameOrigin)
}

async fn index(
    State(served): State<Arc<Served>>,
    RawQuery(raw): RawQuery,
    Query(form): Query<Form>,
) -> Answer<Response> {
    let console = &served.console;
    if let Ok(id) = form.q.trim().parse::<Uuid>()
        && console.source.receipt(id).await?.is_some()
    {
        return Ok(Redirect::to(&served.frame().receipt(id)).into_response());
    }
    let form = if raw.is_some() { form } else { Form::of(&console.search) };
    let completeness = served.completeness.get(console);
    Ok(Html(console.index(served.frame(), &form, completeness).await?).into_response())
}

async fn receipt(State(served): State<Arc<Served>>, Path(name): Path<String>) -> Answer<Response> {
    let (id, form) = name.split_once('.').unwrap_or((name.as_str(), "html"));
    let (console, entry) = (&served.console, served.entry(id).await?);
    let file = |media_type: &'static str, text: String| {
        ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, "attachment")], text)
            .into_response()
    };
    Ok(match form {
        "html" => Html(console.receipt_page(served.frame(), &entry).await?).into_response(),
        "json" => file("application/json", console.case(&entry).await?.pack.receipt.to_pretty()),
        "case.json" => file("application/json", console.case(&entry).await?.to_json()),
        "case.html" => file("text/html; charset=utf-8", case_page(&console.case(&entry).await?)),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
}
