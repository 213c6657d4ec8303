//! Asks an MCP server what it offers.
//!
//! Some servers offer a tool only to a client that has a capability, or describe it differently in
//! each era. So the tools are also listed once for each kind of client, on a connection that no call
//! has used. What differs from the plain list is that kind's *variant*.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use custody_evidence::{Json, Object};

use super::Sessions;
use super::connection::Connection;
use super::message::McpRequest;
use crate::upstream::{CallError, Offered};
use crate::wire::mcp;
use crate::{Features, Limits, Profile};

/// An upstream that invents a new cursor for every page is not followed for ever.
const MAX_PAGES: usize = 1000;
/// Callers choose their capabilities. Beyond this many kinds, the others get the plain list.
const MAX_VARIANTS: usize = 16;
const VARIANT_TIMEOUT: Duration = Duration::from_secs(10);

/// What a server has offered last, before any masking.
#[derive(Default)]
pub struct Listed(Offered);

impl Listed {
    pub fn features(&self) -> Features {
        self.0.features
    }

    /// Whether the tools have yet to be listed for a client with `profile`.
    pub fn lacks(&self, profile: Profile) -> bool {
        let variants = &self.0.variants;
        profile != Profile::default()
            && !variants.contains_key(&profile)
            && variants.len() < MAX_VARIANTS
    }

    /// Whether a client with `profile` is known to be offered the plain list.
    pub fn is_plain_for(&self, profile: Profile) -> bool {
        profile == Profile::default()
            || self.0.variants.get(&profile).is_some_and(|it| it.is_empty())
    }

    pub fn add_variant(&mut self, profile: Profile, mut tools: Vec<Json>) {
        let plain: HashSet<_> = self.0.tools.iter().map(Json::digest).collect();
        tools.retain(|tool| !plain.contains(&tool.digest()));
        self.0.variants.insert(profile, tools.into());
    }
}

impl Sessions {
    /// Connects if need be, and asks for the tools and for what else the server offers.
    pub async fn list(self: &Arc<Self>) -> Result<Offered, CallError> {
        let page = |params| async { self.request(&McpRequest::new(mcp::LIST, params)).await };
        let tools = all_tools(self.limits, page).await;
        let guard = match &tools {
            Err(error) if !matches!(error, CallError::Rpc(_)) => return Err(error.clone()),
            _ => self.for_listing().await?,
        };
        let (greeting, inbox) = (greeting(&guard.connection).await, guard.connection.inbox());
        let offered = &mut self.listed.lock().0;
        // A session that was joined has no greeting, so the last one stands.
        if let Some(greeting) = &greeting {
            offered.features = Features::declared(&greeting["capabilities"]);
            offered.instructions = greeting["instructions"].as_str().map(Into::into);
        }
        let is_without_tools =
            inbox.may_lack_tools() && (offered.features.resources || offered.features.prompts);
        let tools = tools.or_else(|error| is_without_tools.then(Vec::new).ok_or(error))?;
        if *offered.tools != tools {
            // The connection that this list came from stays fit for listing.
            let own =
                (inbox.profile != Profile::default()).then(|| (inbox.profile, Arc::default()));
            (offered.tools, offered.variants) = (tools.into(), BTreeMap::from_iter(own));
        }
        Ok(offered.clone())
    }

    /// What the server has offered last, with every variant that has been listed since.
    pub fn offered(&self) -> Offered {
        self.listed.lock().0.clone()
    }

    /// Whether the tools have yet to be listed for a kind of `client`.
    pub fn lacks_variant(&self, client: Profile) -> bool {
        let profile = self.terms(client);
        self.listed.lock().lacks(profile)
    }

    /// Lists the tools for a kind of `client`, unless that has been done.
    pub async fn list_variant(self: &Arc<Self>, client: Profile) {
        let wanted = self.terms(client);
        if self.needs_own_handshake(wanted) {
            self.prepare_spare(wanted).await;
        }
        // The server may have declined a legacy session just now.
        let profile = self.terms(client);
        if !self.needs_own_handshake(profile)
            && self.lacks_variant(client)
            && let Ok(guard) = self.for_listing().await
        {
            self.list_on(&guard.connection, profile).await;
        }
    }

    /// Lists the tools for `profile` on `connection`. If that fails, it gets the plain list.
    pub(super) async fn list_on(&self, connection: &Connection, profile: Profile) {
        let page = |params| async move {
            let list = McpRequest::new(mcp::LIST, params).with_capabilities(profile.capabilities);
            let page = connection.request(&list).await?.into_object();
            page.ok_or_else(|| CallError::unreadable("the result is not an object"))
        };
        let listing = tokio::time::timeout(VARIANT_TIMEOUT, all_tools(self.limits, page));
        let tools = listing.await.ok().and_then(Result::ok).unwrap_or_default();
        self.listed.lock().add_variant(profile, tools);
    }
}

/// What the server says of itself. A modern one has no session to end when that changes, so it is
/// asked again for each later listing.
async fn greeting(connection: &Connection) -> Option<Json> {
    let inbox = connection.inbox();
    if inbox.was_listed.swap(true, Ordering::Relaxed)
        && connection.negotiated().is_modern()
        && let Ok(result) = connection.request(&McpRequest::discover()).await
    {
        inbox.discovered(result);
    }
    inbox.greeting.lock().clone()
}

/// Follows every page of the list. Together they count as one answer.
async fn all_tools<F: Future<Output = Result<Object, CallError>>>(
    limits: Limits,
    fetch_page: impl Fn(Object) -> F,
) -> Result<Vec<Json>, CallError> {
    let (mut tools, mut seen) = (Vec::new(), HashSet::new());
    let (mut cursor, mut bytes, limit) = (None, 0, limits.max_result_bytes as usize);
    loop {
        if seen.len() == MAX_PAGES {
            let problem = format!("its list of tools goes on past the limit of {MAX_PAGES} pages");
            return Err(CallError::NotSent(problem));
        }
        let mut page = fetch_page(Object::new().with_some("cursor", cursor)).await?;
        bytes += page.to_compact().len();
        if bytes > limit {
            return Err(CallError::TooLarge(limit));
        }
        let Some(Json::Array(listed)) = page.remove("tools") else {
            return Err(CallError::unreadable("the result of tools/list has no `tools`"));
        };
        tools.extend(listed);
        cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
        if cursor.clone().is_none_or(|next| !seen.insert(next)) {
            break;
        }
    }
    // A page that came twice is no conflict.
    let mut names = HashSet::new();
    tools.retain(|tool| names.insert(tool["name"].to_compact()));
    Ok(tools)
}
