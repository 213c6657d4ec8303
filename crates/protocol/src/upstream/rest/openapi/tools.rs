//! The tools that the chosen operations become, and what keeps the others from being served.

use std::collections::BTreeMap;
use std::sync::Arc;

use custody_evidence::{Json, Object, pattern};
use custody_settings::{Endpoint, FixedArgs, Selection, nearest};

use super::document::Document;
use super::error::SkipReason;
use super::listing::Lister;
use super::operation::Operation;
use super::route::{Builder, Draft, Need};
use crate::upstream::rest::route::Route;

/// The bounds on the warnings of one upstream, which have to fit in a resource's status.
const MAX_WARNINGS: usize = 30;
const MAX_NAMES_IN_WARNING: usize = 10;
const MAX_WARNING_BYTES: usize = 1500;

/// The tools of a document. They hold nothing of it but what their requests need.
#[derive(Default)]
pub struct Tools {
    routes: BTreeMap<String, Arc<Route>>,
    /// The chosen operations that cannot be served, and the paths that cannot be read, by name.
    pub skipped: BTreeMap<String, SkipReason>,
    /// For each entry of the selection that matches nothing, a sentence that says so.
    pub unmatched: Vec<String>,
    /// The operations that have each need.
    needs: BTreeMap<Need, Vec<String>>,
}

impl Tools {
    /// Makes a tool of each operation in `selection` that can be served.
    pub fn new(document: &Document, selection: &Selection) -> Self {
        Self::build(document, selection, &BTreeMap::new())
    }

    /// As [`Self::new`], with fixed arguments. One that no tool has is an error, because the argument
    /// that was meant would be left to the agent.
    pub(super) fn with_fixed_args(
        document: &Document,
        selection: &Selection,
        fixed_args: &BTreeMap<String, FixedArgs>,
    ) -> Result<Self, String> {
        let fixed = fixed_args.iter().map(|(entry, it)| (entry.as_str(), it.templates())).collect();
        let (tools, operations) = (Self::build(document, selection, &fixed), document.operations());
        for (entry, arguments) in &fixed {
            let matching = operations.iter().filter(|operation| operation.matches(entry));
            let routes: Vec<_> = matching.filter_map(|it| tools.route(&it.name)).collect();
            let is_unused = |name: &&str| routes.iter().all(|it| it.fixed.0.get(name).is_none());
            if let Some(name) = arguments.keys().find(is_unused) {
                return Err(format!(
                    "fixedArgs sets {name:?} for {entry:?}, but no such tool has that argument; use the names in the document"
                ));
            }
        }
        Ok(tools)
    }

    fn build(document: &Document, selection: &Selection, fixed: &BTreeMap<&str, Object>) -> Self {
        let operations = document.operations();
        let mut tools = Self { unmatched: unmatched(&operations, selection), ..Self::default() };
        tools
            .skipped
            .extend(document.paths().filter_map(|(path, item)| Some((path.into(), item.err()?))));

        let mut builder = Builder::new(document);
        let chosen = operations.iter().filter(|operation| operation.is_in(selection));
        let mut draft = |operation: &Operation| {
            let mut draft = builder.draft(operation)?;
            let mut entries = Vec::from_iter(fixed.iter().filter(|(it, _)| operation.matches(it)));
            // The most specific entry comes last, and so wins.
            entries.sort_by_key(|(entry, _)| (!pattern::has_wildcard(entry), entry.len()));
            entries.into_iter().for_each(|(_, arguments)| draft.fix(arguments));
            Ok(draft)
        };
        let drafts: Vec<_> = chosen.map(|it| (it.name.clone(), draft(it))).collect();
        let definitions = builder.translator.into_definitions();
        let usable =
            definitions.iter().filter_map(|(name, it)| Some((name.clone(), it.as_ref().ok()?)));
        let (shared, mut lister) =
            (Object::from_iter(usable).shared().into(), Lister::new(&definitions));
        for (name, draft) in drafts {
            if let Err(reason) =
                draft.and_then(|draft| tools.add(&name, draft, &mut lister, &shared))
            {
                tools.skipped.insert(name, reason);
            }
        }
        tools
    }

    fn add(
        &mut self,
        name: &str,
        draft: Draft,
        lister: &mut Lister,
        definitions: &Json,
    ) -> Result<(), SkipReason> {
        let Draft { mut route, input, needs } = draft;
        route.definition.insert("inputSchema", lister.schema(&input, &route.names)?.shared());
        route.schema = input.into_schema(definitions);
        self.routes.insert(name.into(), Arc::new(route));
        needs.into_iter().for_each(|need| self.needs.entry(need).or_default().push(name.into()));
        Ok(())
    }

    /// The MCP definition of each tool.
    pub fn definitions(&self) -> impl ExactSizeIterator<Item = &Object> {
        self.routes.values().map(|route| &route.definition)
    }

    pub(crate) fn route(&self, name: &str) -> Option<&Arc<Route>> {
        self.routes.get(name)
    }

    /// What is not served, or will not work at `endpoint`. Each is a sentence with its remedy.
    pub(crate) fn warnings(&self, endpoint: &Endpoint) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (name, reason) in &self.skipped {
            by_reason.entry(reason.to_string()).or_default().push(name.clone());
        }
        let skipped = by_reason
            .iter()
            .map(|(reason, names)| format!("skipped {}: {reason}", enumerate(names)));
        let unmet =
            self.needs.iter().filter_map(|(need, names)| unmet(need, &enumerate(names), endpoint));
        let mut warnings: Vec<_> =
            self.unmatched.iter().cloned().chain(skipped).chain(unmet).collect();
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.split_off(MAX_WARNINGS).len();
            warnings.push(format!(
                "there are {more} more warnings; `custody openapi list` shows every operation"
            ));
        }
        warnings.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(MAX_WARNING_BYTES)));
        warnings
    }
}

fn unmatched(operations: &[Operation], selection: &Selection) -> Vec<String> {
    let names =
        selection.operations.iter().filter(|entry| !operations.iter().any(|it| it.matches(entry)));
    let tags = selection.tags.iter().filter(|entry| !operations.iter().any(|it| it.has_tag(entry)));
    let advice = |nearest: Option<&str>| match nearest {
        Some(name) => format!("the nearest is {name:?}"),
        None => "`custody openapi list` shows those of the document".into(),
    };
    let routes: Vec<_> = operations.iter().map(Operation::route).collect();
    let all_names = || operations.iter().map(|it| &it.name).chain(&routes).map(String::as_str);
    let all_tags = || operations.iter().flat_map(Operation::tags);
    let names = names
        .map(|it| format!("no operation matches {it:?}; {}", advice(nearest(it, all_names()))));
    let tags = tags
        .map(|it| format!("no operation has the tag {it:?}; {}", advice(nearest(it, all_tags()))));
    names.chain(tags).collect()
}

fn unmet(need: &Need, operations: &str, endpoint: &Endpoint) -> Option<String> {
    match need {
        Need::Header(name) if !endpoint.headers.contains_key(name) => Some(format!(
            "the document requires the header {name:?} for {operations}, and agents cannot set it; add it to the upstream's headers"
        )),
        Need::Server(url) if endpoint.url.as_str().trim_end_matches('/') != url => Some(format!(
            "the document names the server {url:?} for {operations}, but calls go to baseUrl; move these to an upstream for that server"
        )),
        _ => None,
    }
}

fn enumerate(names: &[String]) -> String {
    let shown: Vec<_> =
        names.iter().take(MAX_NAMES_IN_WARNING).map(|name| format!("{name:?}")).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
