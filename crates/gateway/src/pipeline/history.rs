//! Reads and writes the history of a call's caller.
//!
//! A call is counted in the step that reads the history, so no two calls see the same room in a
//! counter. It gets the count back if it is not forwarded. Its labels are stored before its intent,
//! so they are on disk before the upstream says anything, and are renewed before its receipt.

use std::collections::{BTreeMap, HashSet};

use custody_evidence::history::{Entry, Kind, Owner, Source};
use custody_evidence::receipt::{Execution, Status};
use custody_evidence::{Digest, Object, Time, object};
use custody_policy::circumstances::Needs;
use custody_policy::history::{self, View};
use custody_settings::{History, HistoryScope};
use custody_store::{HistoryAccess, Result, Store};
use futures_util::future::try_join_all;

use super::ToolCall;
use crate::grants::VerifiedGrant;
use crate::seal::Sealer;

#[derive(Clone, Copy)]
pub struct Histories<'a> {
    pub store: &'a dyn Store,
    /// The store gets only the HMAC of a value, since values are often personal data.
    pub sealer: &'a Sealer,
}

impl Histories<'_> {
    /// Adds the call's `counts`, and returns what the rules need of `context.history`.
    pub async fn read_and_count(
        &self,
        call: &ToolCall,
        needs: &Needs,
        counts: &[Entry],
    ) -> Result<Object> {
        let mut access = access(call, &call.grant);
        let (id, mut lookups) = (access.id, BTreeMap::<_, Vec<_>>::new());
        for (name, text) in needs.lookups() {
            lookups.entry(name.to_owned()).or_default().push(self.item(id, &text));
        }
        (access.reads, access.lookups, access.added) = (needs.history(), lookups, counts.to_vec());
        let earlier = self.store.access_history(access).await?;
        let values = earlier.iter().filter(|it| it.kind == Kind::Value);
        let values: HashSet<_> = values.map(|it| (&*it.name, &*it.item)).collect();
        let holds = |name: &str, text: &str| values.contains(&(name, &*self.item(id, text)));
        let none = History::default();
        let history = call.settings().history.as_ref().unwrap_or(&none);
        Ok(View { history, earlier: &earlier, own: counts }.context(needs, holds))
    }

    /// Takes back the `counts` of a call that was not forwarded.
    pub async fn refund(&self, call: &ToolCall, counts: Vec<Entry>) {
        if counts.is_empty() {
            return;
        }
        if let Err(error) = self
            .store
            .access_history(HistoryAccess { refunded: counts, ..access(call, &call.grant) })
            .await
        {
            tracing::warn!(receipt = %call.id, "a call that was not made still counts: {error}");
        }
    }

    /// Stores the call's labels, and what is remembered of its `outcome` if it has one yet.
    pub async fn remember(&self, call: &ToolCall, outcome: Option<&Execution>) -> Result<()> {
        let added = entries(call, outcome);
        if added.is_empty() {
            return Ok(());
        }
        let labels: Vec<_> = added.iter().filter(|it| it.kind == Kind::Label).cloned().collect();
        let mut own = HistoryAccess { added, ..access(call, &call.grant) };
        for value in own.added.iter_mut().filter(|it| it.kind == Kind::Value) {
            value.item = self.item(own.id, &value.item);
        }
        // One model reads all that a caller gets, whichever of its grants the next call comes under.
        let others = call.caller.grants.iter().filter(|_| !labels.is_empty());
        let others =
            others.map(|grant| HistoryAccess { added: labels.clone(), ..access(call, grant) });
        let accesses: BTreeMap<_, _> = others.chain([own]).map(|it| (it.id, it)).collect();
        try_join_all(accesses.into_values().map(|it| self.store.access_history(it))).await.map(drop)
    }

    fn item(&self, history: Digest, text: &str) -> String {
        self.sealer.blind(Digest::of_parts(&[&history.0, text.as_bytes()])).to_string()
    }
}

fn entries(call: &ToolCall, outcome: Option<&Execution>) -> Vec<Entry> {
    let (history, keeps_called) = (call.settings().history.as_ref(), call.config.reads_called());
    if history.is_none() && !keeps_called {
        return Vec::new();
    }
    let (tool, now) = (call.name(), Time::now());
    let source = || Source { receipt_id: call.id, time: call.arrived, tool: tool.to_owned() };
    let mut entries = history.map(|it| history::labels(it, tool, source, now)).unwrap_or_default();
    if let Some(Execution::Answered(result)) = outcome.filter(|it| it.status() == Status::Executed)
    {
        entries.extend(history.into_iter().flat_map(|it| history::values(it, tool, result, now)));
        entries.extend(keeps_called.then(|| history::called(tool, now)));
    }
    entries
}

/// A history belongs to the first grant of a chain, under a name that outlasts its renewal, so an
/// agent cannot shed it by delegating. Only a person who has signed in has one apart.
fn access(call: &ToolCall, grant: &VerifiedGrant) -> HistoryAccess {
    let (first, user) = (&grant.links()[0].claims, call.caller.user());
    let by_session =
        call.settings().history.as_ref().is_some_and(|it| it.scope == HistoryScope::Session);
    let session = call.request.session.as_ref().filter(|_| by_session);
    HistoryAccess {
        id: object! {"grant": call.caller.party(grant).grant, "user": user}.digest(),
        owner: Owner {
            principal: first.principal.clone(),
            agent: first.agent.clone(),
            resource: first.resource.clone(),
            user: user.map(str::to_owned),
        },
        session: session.map(|id| Digest::of(id.as_bytes()).to_string()).unwrap_or_default(),
        reads: false,
        lookups: BTreeMap::new(),
        added: Vec::new(),
        refunded: Vec::new(),
    }
}
