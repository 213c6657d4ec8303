//! The `/published/` routes, which serve the checkpoints and tiles that a mirror would hold.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use custody_evidence::note::parse_decimal;

use super::Log;
use crate::publisher::Tile;
use crate::service::ActiveTenant;
use crate::storage::tier_len;
use crate::{LogError, Result, Service};

pub async fn file(
    State(log): Log,
    Path((tenant, name)): Path<(String, String)>,
) -> Result<Response> {
    let active = log.tenant(&tenant).await?;
    let _reading = active.readers.acquire().await;
    let found = match Tile::parse(&name) {
        Some(tile) => hashes(&active, tile).await?,
        None => checkpoint(&log, &tenant, &name).await?,
    };
    found.ok_or_else(|| LogError::NotFound(format!("tenant {tenant} has published no {name}")))
}

async fn hashes(active: &ActiveTenant, tile: Tile) -> Result<Option<Response>> {
    let tree = active.tree.snapshot().await?;
    if tile.range().end > tier_len(tree.size(), tile.tier) {
        return Ok(None);
    }
    let headers = [(CACHE_CONTROL, "public, max-age=31536000, immutable")];
    Ok(Some((headers, tile.read(&tree).await?).into_response()))
}

async fn checkpoint(log: &Service, tenant: &str, name: &str) -> Result<Option<Response>> {
    let (stem, form) = name.split_once('.').unwrap_or(("latest", name));
    let published = match (stem, parse_decimal(stem)) {
        ("latest", _) => log.registry.latest(tenant).await?,
        (_, Some(size)) => log.registry.checkpoint_at(tenant, size).await?,
        _ => None,
    };
    let fresh = [(CACHE_CONTROL, "no-cache")];
    Ok(published.and_then(|published| match form {
        "json" => Some((fresh, Json(published.checkpoint())).into_response()),
        "checkpoint" => {
            let text = [(CONTENT_TYPE, "text/plain; charset=utf-8")];
            Some((fresh, text, published.note.to_string()).into_response())
        }
        _ => None,
    }))
}
