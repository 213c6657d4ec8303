//! The resources and prompts of several upstreams, served as those of one server.
//!
//! A URI is passed on as it is, because it also stands in tools' results and definitions, where no
//! gateway could find every mention. So the gateway has to find out whose it is, from what the
//! upstreams list for the caller. Only an entry that an earlier upstream lists too is renamed, to
//! `custody:<upstream>:<uri or name>`.

mod claims;

use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Digest, Json, Object};
use futures_util::future::join_all;
use tokio::time::timeout;

pub(super) use self::claims::Claims;
use super::{CallError, Kind, Party, Request, Tool, Upstreams};
use crate::{Method, Relay, RpcError};

const QUALIFIER: &str = "custody:";
/// How long one upstream may hold up a list that others are part of.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);
/// How many pages of each list are read to find out whose a URI is.
const MAX_PAGES: usize = 20;

/// An upstream whose resources, or whose prompts, a caller may use.
pub struct Source {
    /// Its built-in tool.
    pub tool: Arc<Tool>,
    /// The party that the caller is there.
    pub party: Party,
}

/// The sources of one kind that one caller may use, in the order of the settings.
pub struct Sources<'a> {
    /// All upstreams.
    pub upstreams: &'a Upstreams,
    /// The sources.
    pub sources: Vec<Source>,
    /// Tells the caller from others.
    pub caller: Digest,
    /// The caller's request. Each source gets it with its own party.
    pub request: Request<'a>,
}

/// The member of a list's result, and the member that names each of its entries.
fn shape(list: Method) -> (&'static str, &'static str) {
    match list {
        Method::ListPrompts => ("prompts", "name"),
        Method::ListTemplates => ("resourceTemplates", "uriTemplate"),
        _ => ("resources", "uri"),
    }
}

impl Kind {
    /// The kind of source that a request with `method` and `params` is for, if it is for one.
    pub fn of_request(method: Method, params: &Object) -> Option<Self> {
        match method {
            Method::Complete if params["ref"]["type"] == "ref/prompt" => Some(Self::Prompts),
            Method::GetPrompt | Method::ListPrompts => Some(Self::Prompts),
            Method::ReadResource | Method::Subscribe | Method::Complete => Some(Self::Resources),
            Method::ListResources | Method::ListTemplates => Some(Self::Resources),
            _ => None,
        }
    }
}

impl Sources<'_> {
    /// Answers a request for a list, a completion or a subscription.
    pub async fn answer(&self) -> Result<Object, RpcError> {
        let (method, params) = (self.request.method, self.request.arguments);
        let path: &[_] = match method {
            Method::Subscribe => &["uri"],
            Method::Complete if params["ref"]["type"] == "ref/prompt" => &["ref", "name"],
            Method::Complete => &["ref", "uri"],
            _ => return self.list().await,
        };
        let mut params = Json::from(params);
        let key = params.at(path).and_then(Json::as_str).map(String::from).ok_or_else(|| {
            RpcError::invalid_params(format!("`{}` must be a string", path.join(".")))
        })?;
        if self.sources.is_empty() {
            let kind = Kind::of_request(method, self.request.arguments).unwrap_or(Kind::Resources);
            let scope = kind.name_at("<upstream>");
            return Err(RpcError::denied(format!(
                "this needs a grant in force with the scope {scope}"
            )));
        }
        let (sources, key) = self.find(&key).await;
        let mut first_error = None;
        for source in sources {
            let own_key = source.tool.own_key(key).unwrap_or(key);
            params.at_mut(path).into_iter().for_each(|known| *known = own_key.into());
            let arguments = &params.as_object().cloned().unwrap_or_default();
            match self.send(source, Request { arguments, ..self.request.clone() }).await {
                Ok(result) => return Ok(result),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| not_found(key)))
    }

    /// The sources that may have the URI or the prompt `key`, likeliest first, and `key` without
    /// its qualifier.
    pub async fn find<'k>(&self, key: &'k str) -> (Vec<&Source>, &'k str) {
        let qualified = self.sources.iter().find_map(|source| {
            let rest = key.strip_prefix(QUALIFIER)?.strip_prefix(source.tool.upstream.as_str())?;
            // A prompt without its upstream's prefix would be one that the rules know by another name.
            let key = rest.strip_prefix(':').filter(|key| source.tool.own_key(key).is_some())?;
            Some((vec![source], key))
        });
        if let Some(found) = qualified {
            return found;
        }
        let candidates: Vec<_> =
            self.sources.iter().filter(|source| source.tool.own_key(key).is_some()).collect();
        if candidates.len() < 2 {
            return (candidates, key);
        }
        if self.claims().are_stale(self.caller, &candidates, key) {
            join_all(candidates.iter().map(|source| self.learn(source))).await;
        }
        (self.claims().rank(self.caller, candidates, key), key)
    }

    /// Whether the upstream of `tool` lists `key`, or a template that may match it.
    pub fn is_claimed_by(&self, tool: &Tool, key: &str) -> bool {
        self.claims().is_claimed(self.caller, tool, key)
    }

    fn claims(&self) -> &Claims {
        &self.upstreams.0.claims
    }

    async fn learn(&self, source: &Source) {
        let lists: &[_] = match source.tool.kind {
            Kind::Prompts => &[Method::ListPrompts],
            _ => &[Method::ListResources, Method::ListTemplates],
        };
        let mut keys = Vec::new();
        for &list in lists {
            let mut cursor = None;
            for _ in 0..MAX_PAGES {
                let (entries, next) = match self.page(source, list, cursor).await {
                    Ok(page) => page,
                    // What it has listed stays its own, or another upstream would answer in its place.
                    Err(error) if error.is_internal() => {
                        return self.claims().keep(self.caller, &source.tool);
                    }
                    Err(_) => break,
                };
                keys.extend(entries.iter().map(|entry| entry[shape(list).1].to_plain_text()));
                cursor = next;
                if cursor.is_none() {
                    break;
                }
            }
        }
        self.claims().replace(self.caller, &source.tool, &keys);
    }

    /// One page of every source. The cursor holds the cursors of those that have more.
    async fn list(&self) -> Result<Object, RpcError> {
        let (method, (member, key_member)) = (self.request.method, shape(self.request.method));
        let wanted = self.read_cursor()?;
        let pages = wanted.iter().map(|(source, cursor)| self.page(source, method, cursor.clone()));
        let (mut all, mut cursors, mut errors) = (Vec::new(), Object::new(), Vec::new());
        for ((source, _), page) in wanted.iter().zip(join_all(pages).await) {
            let Ok((mut entries, next)) = page.map_err(|error| errors.push(error)) else {
                continue;
            };
            if self.sources.len() > 1 {
                entries.iter_mut().for_each(|entry| self.qualify(source, entry, key_member));
            }
            all.append(&mut entries);
            cursors = cursors.with_some(source.tool.upstream.clone(), next);
        }
        // One upstream that is down does not take the others' entries with it.
        if let Some(error) = errors.pop().filter(|_| errors.len() + 1 == wanted.len()) {
            return Err(error);
        }
        let next = match self.sources.as_slice() {
            [only] => cursors.remove(&only.tool.upstream),
            _ => (!cursors.is_empty()).then(|| cursors.to_compact().into()),
        };
        Ok(Object::new().with(member, all).with_some("nextCursor", next))
    }

    fn read_cursor(&self) -> Result<Vec<(&Source, Option<Json>)>, RpcError> {
        let cursor = self.request.arguments["cursor"].as_str().filter(|it| !it.is_empty());
        let Some(cursor) = cursor.filter(|_| self.sources.len() != 1) else {
            return Ok(self
                .sources
                .iter()
                .map(|source| (source, cursor.map(Json::from)))
                .collect());
        };
        let cursors = Json::parse(cursor).ok().and_then(Json::into_object);
        let mut cursors = cursors.ok_or_else(|| RpcError::invalid_params("unknown cursor"))?;
        let with_cursor = |source| Some((source, Some(cursors.remove(Source::upstream(source))?)));
        Ok(self.sources.iter().filter_map(with_cursor).collect())
    }

    /// Notes that `source` lists `entry`, and renames the entry if an earlier source does too.
    fn qualify(&self, source: &Source, entry: &mut Json, key_member: &str) {
        let Some(Json::String(key)) = entry.at_mut([key_member]) else { return };
        self.claims().add(self.caller, &source.tool, key);
        let mut earlier =
            self.sources.iter().take_while(|other| other.upstream() != source.upstream());
        if earlier.any(|other| self.claims().is_listed(self.caller, &other.tool, key)) {
            *key = format!("{QUALIFIER}{}:{key}", source.upstream()).into();
        }
    }

    /// The entries of one page, under the names that agents use, and the next cursor.
    async fn page(
        &self,
        source: &Source,
        method: Method,
        cursor: Option<Json>,
    ) -> Result<(Vec<Json>, Option<Json>), RpcError> {
        let arguments = &Object::new().with_some("cursor", cursor);
        // The request that this list serves may be in a later round, or have a progress token.
        let (client, capabilities) =
            (self.request.relay.client.clone(), self.request.relay.capabilities);
        let relay = &Relay { client, capabilities, ..Relay::default() };
        let request = Request { method, arguments, relay, ..self.request.clone() };
        let timed_out = |_| failure(source, CallError::timed_out(LIST_TIMEOUT));
        let limit = if self.sources.len() > 1 { LIST_TIMEOUT } else { Duration::MAX };
        let mut page = timeout(limit, self.send(source, request)).await.map_err(timed_out)??;
        let Some(Json::Array(mut entries)) = page.remove(shape(method).0) else {
            return Err(failure(source, CallError::unreadable("the result has no list")));
        };
        if let (Method::ListPrompts, Some(prefix)) = (method, &source.tool.backend.settings.prefix)
        {
            for name in entries.iter_mut().filter_map(|entry| entry.at_mut(["name"])) {
                *name = format!("{prefix}{}", name.to_plain_text()).into();
            }
        }
        let next =
            page.remove("nextCursor").filter(|it| it.as_str().is_some_and(|it| !it.is_empty()));
        Ok((entries, next))
    }

    async fn send(&self, source: &Source, request: Request<'_>) -> Result<Object, RpcError> {
        let request = Request { party: Some(source.party), ..request };
        self.upstreams.send(&source.tool, request).await.map_err(|error| failure(source, error))
    }
}

impl Source {
    fn upstream(&self) -> &str {
        &self.tool.upstream
    }
}

impl Upstreams {
    /// Notes the resources that a `result` of `tool` links to, so that `caller` reads them from there.
    pub fn note_links(&self, caller: impl FnOnce() -> Digest, tool: &Tool, result: &Object) {
        let catalog = self.0.catalog.load();
        let mut sources = catalog.built_in.iter().filter(|it| it.kind == Kind::Resources);
        if sources.nth(1).is_none() {
            return;
        }
        let in_messages = result["messages"].items().iter().map(|message| &message["content"]);
        let blocks = result["content"].items().iter().chain(in_messages);
        let uris = blocks.filter_map(|it| it["uri"].as_str().or(it["resource"]["uri"].as_str()));
        let uris: Vec<_> = uris.collect();
        if !uris.is_empty() {
            self.0.claims.add_links(caller(), &tool.upstream, &uris);
        }
    }
}

/// The error for a URI or a prompt that no source can have.
pub fn not_found(key: &str) -> RpcError {
    let error = RpcError::invalid_params(format!("no upstream offers {key:?}"));
    if key.contains(':') { error.with_data(Object::new().with("uri", key)) } else { error }
}

fn failure(source: &Source, error: CallError) -> RpcError {
    error.into_rpc(source.upstream())
}
