//! A call, as a policy sees it.

use cedar_policy::{Context, EntityId, EntityTypeName, EntityUid, Request};
use custody_evidence::grant::Link;
use custody_evidence::{Json, object};
use smol_str::SmolStr;

use super::{ACTION, AGENT, TOOL};
use crate::parsed::Kind;

const DELEGATORS: &str = "delegators";

/// A call, as a policy sees it.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// `principal` is `Agent::"<agent>"`.
    pub agent: &'a str,
    /// `action` is `Action::"<tool>"` and `resource` is `Tool::"<tool>"`.
    pub tool: &'a str,
    /// `context.args`
    pub args: &'a Json,
    /// `context.facts`: each fact's value by its name.
    pub facts: &'a Json,
    /// `context.grant`: `{principal, scopes}`.
    pub grant: &'a Json,
    /// `context.caller`: `{kind, id?, groups?}`. Groups that are unknown are null.
    pub caller: &'a Json,
    /// `context.tool`, `context.time` and `context.history`, as far as the rules need them.
    pub circumstances: &'a Json,
}

impl Query<'_> {
    /// `context.grant` for a grant of `scopes` by `principal`.
    pub fn grant_context(principal: &str, scopes: &[String]) -> Json {
        object! { "principal": principal, "scopes": Json::from_iter(scopes) }.into()
    }

    /// `context.grant` for a chain of grants. It also names the agents that have delegated.
    pub fn chain_context(links: &[Link]) -> Json {
        let Some((Link { claims, .. }, above)) = links.split_last() else { return Json::Null };
        let mut context = Self::grant_context(&claims.principal, &claims.scopes);
        if let Some(context) = context.as_object_mut().filter(|_| !above.is_empty()) {
            context.insert(DELEGATORS, Json::from_iter(above.iter().map(|it| &it.claims.agent)));
        }
        context
    }

    /// The same call, as each agent higher in the chain would make it.
    pub(super) fn for_delegators(&self) -> impl Iterator<Item = Self> {
        let agents = self.grant[DELEGATORS].items().iter().filter_map(Json::as_str);
        agents.filter(|agent| *agent != self.agent).map(|agent| Self { agent, ..*self })
    }

    pub(super) fn parts(&self) -> [(&'static str, &Json); 4] {
        [("args", self.args), ("facts", self.facts), ("grant", self.grant), ("caller", self.caller)]
    }

    /// The value of `context.<path>`, if there is one.
    pub(super) fn value_at(&self, path: &[SmolStr]) -> Option<Json> {
        let Some((first, rest)) = path.split_first() else {
            return Some(Json::Object(self.parts().into_iter().collect()));
        };
        if let Some((kind, (argument, members))) = Kind::named(first).zip(rest.split_first()) {
            return kind.parse(&self.args[argument.as_str()]).ok()?.at(members).cloned();
        }
        let part = self.parts().into_iter().find(|(name, _)| name == first);
        part.map_or_else(|| self.circumstances.at(path), |(_, part)| part.at(rest)).cloned()
    }

    pub(super) fn request(&self, context: Context) -> Request {
        let uid = |kind: &EntityTypeName, id| {
            EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(id))
        };
        Request::new(
            uid(&AGENT, self.agent),
            uid(&ACTION, self.tool),
            uid(&TOOL, self.tool),
            context,
            None,
        )
        .expect("only a schema can refuse a request")
    }
}
