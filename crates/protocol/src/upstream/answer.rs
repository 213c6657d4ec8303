//! Reading and parsing an upstream's answer, within the limits and the memory budget.
//!
//! Each step first waits until the reservation of the running call has room for it.

use axum::body::Body;
use bytes::Bytes;
use custody_evidence::Json;
use custody_evidence::json::Size;
use custody_plumbing::http::read_metered;

use super::CallError;
use crate::Limits;
use crate::budget::{self, Reservation};
use crate::wire::rpc::Message;

pub async fn read(body: Body, limits: Limits) -> Result<Bytes, CallError> {
    let reservation = &Reservation::current();
    let allow = |bytes| async move { Ok(reservation.cover(budget::cost_of_text(bytes)).await?) };
    read_metered(body, limits.max_result_bytes as usize, allow).await
}

pub async fn parse_json(bytes: &[u8], limits: Limits) -> Result<Json, CallError> {
    Reservation::current().cover(budget::cost(Size::of_json_text(bytes))).await?;
    Json::parse_to_depth(bytes, limits.max_depth.into()).map_err(CallError::unreadable)
}

pub async fn parse_message(bytes: &[u8], limits: Limits) -> Result<Message, CallError> {
    Message::try_from(parse_json(bytes, limits).await?)
        .map_err(|error| CallError::unreadable(error.message))
}

/// Charges the running call for a value that it holds until it ends.
pub async fn keep(size: Size) -> Result<(), CallError> {
    Ok(Reservation::current().keep(budget::cost(size)).await?)
}
