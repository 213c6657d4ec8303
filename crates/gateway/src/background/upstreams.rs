//! Connects to the upstreams that the settings name, checks the guards against their tools, and
//! publishes the gateway's status.

use std::collections::HashMap;
use std::sync::Arc;

use custody_evidence::Json;
use custody_policy::Rules;
use custody_protocol::Profile;
use custody_settings::{Settings, Upstream};
use custody_store::Result;
use tokio::time::sleep;

use super::POLL_INTERVAL;
use super::catalogs::StoredCatalogs;
use super::seen_tools::SeenTools;
use crate::guards::KnownTools;
use crate::{Gateway, Status, UnknownTools, metrics};

pub struct UpstreamReconciler {
    /// The settings that the upstreams are in line with.
    settings: Arc<Settings>,
    /// The settings that were last checked. They are not in force while there is a `refusal`.
    requested: Arc<Settings>,
    refusal: Option<UnknownTools>,
    /// The rules of the status; `None` when the tools may have changed since.
    rules: Option<Arc<Rules>>,
    /// The upstreams that only the requested settings have.
    candidates: Vec<Upstream>,
    seen: SeenTools,
    catalogs: StoredCatalogs,
    /// The last definition of each pinned tool that matched its pin, to tell what changed since.
    reviewed: HashMap<String, Json>,
}

impl UpstreamReconciler {
    pub async fn new(gateway: &Gateway) -> Result<Self> {
        let seen = SeenTools::load(gateway.store()).await?;
        gateway.upstreams.set_known_tools(seen.by_upstream());
        Ok(Self {
            settings: Arc::default(),
            requested: Arc::default(),
            refusal: None,
            rules: None,
            candidates: Vec::new(),
            seen,
            catalogs: StoredCatalogs::load(gateway).await?,
            reviewed: HashMap::new(),
        })
    }

    pub async fn run(&mut self, gateway: &Gateway) {
        let (mut snapshots, mut tools) = (gateway.changed.subscribe(), gateway.upstreams.changed());
        let mut candidate_upstreams = gateway.candidate_upstreams.changed();
        tools.mark_changed();
        loop {
            // Another replica may see the tool that this one is missing.
            let looks_again = self.refusal.is_some() || self.seen.is_behind;
            tokio::select! {
                _ = snapshots.changed() => {}
                _ = tools.changed() => {
                    self.rules = None;
                    gateway.changed.send_replace(());
                }
                _ = candidate_upstreams.changed() => self.rules = None,
                () = sleep(POLL_INTERVAL), if looks_again => {
                    self.seen.reload(gateway.store()).await;
                    self.rules = None;
                }
            }
            self.reconcile(gateway).await;
        }
    }

    pub async fn reconcile(&mut self, gateway: &Gateway) {
        let rules = loop {
            let (requested, in_force) = (gateway.requested().settings, gateway.snapshot());
            self.connect(gateway, &requested, &in_force.settings).await;
            if self.rules.is_none() || !Arc::ptr_eq(&self.requested, &requested) {
                (self.requested, self.rules) = (requested, None);
                self.check_guards(gateway).await;
            }
            if Arc::ptr_eq(&self.settings, &gateway.snapshot().settings) {
                break in_force.rules;
            }
        };
        if !self.rules.as_ref().is_some_and(|known| Arc::ptr_eq(known, &rules)) {
            self.publish(gateway, &rules);
            self.rules = Some(rules);
            self.catalogs.update(gateway).await;
        }
    }

    /// An edit may add an upstream together with its guards, so that upstream is asked for its
    /// tools before any call can reach it.
    async fn connect(&mut self, gateway: &Gateway, requested: &Settings, in_force: &Arc<Settings>) {
        let new = requested.upstreams.iter().filter(|it| !in_force.upstreams.contains(it));
        if !new.clone().eq(&self.candidates) {
            self.candidates = new.cloned().collect();
            // A program may not be able to run twice at once.
            gateway.candidate_upstreams.close().await;
            gateway.candidate_upstreams.configure(&self.candidates, requested.limits).await;
        }
        if !Arc::ptr_eq(&self.settings, in_force) {
            gateway.upstreams.configure(&in_force.upstreams, in_force.limits).await;
            (self.settings, self.rules) = (in_force.clone(), None);
        }
    }

    async fn check_guards(&mut self, gateway: &Gateway) {
        let (mut known, mut unknown) = self.find_guarded_tools(gateway).await;
        if unknown.is_some() {
            // A guard may name a tool that only a client with some capability is offered.
            for upstreams in [&gateway.candidate_upstreams, &gateway.upstreams] {
                upstreams.list_variants(Profile::MOST_CAPABLE, |_| true).await;
            }
            (known, unknown) = self.find_guarded_tools(gateway).await;
        }
        if let Err(error) = gateway.set_known_tools(known) {
            tracing::error!("a change was not applied: {error}");
        }
        let config = gateway.config();
        let is_in_force =
            config.is_confirmed && Arc::ptr_eq(&config.snapshot.settings, &self.requested);
        let refusal = unknown.filter(|_| !is_in_force);
        match &refusal {
            same if *same == self.refusal => {}
            None => tracing::info!("every guard matches a tool now, so the settings are in force"),
            Some(why) if config.is_confirmed => {
                tracing::error!("NOT RELOADED, so the last good settings stay in force: {why}");
            }
            Some(why) => tracing::error!("no call is served: {why}"),
        }
        self.refusal = refusal;
    }

    async fn find_guarded_tools(
        &mut self,
        gateway: &Gateway,
    ) -> (KnownTools, Option<UnknownTools>) {
        // The health is read first, so that no upstream counts as having answered without its tools.
        let listings =
            [gateway.candidate_upstreams.status().upstreams, gateway.upstreams.status().upstreams];
        let offered =
            KnownTools::default().with(&gateway.upstreams).with(&gateway.candidate_upstreams);
        let known = self.seen.record(gateway.store(), offered).await;
        let unknown = known.check(&self.requested, &listings.concat()).err();
        (known, unknown)
    }

    fn publish(&mut self, gateway: &Gateway, rules: &Rules) {
        let tools = gateway.upstreams.every_tool();
        let as_pinned = tools
            .iter()
            .filter(|tool| self.settings.pins.get(tool.name.as_str()) == Some(&tool.digest));
        self.reviewed
            .extend(as_pinned.map(|tool| (tool.name.to_string(), tool.definition.clone())));
        let status = Status {
            requested: self.requested.clone(),
            refusal: self.refusal.clone(),
            stuck_operations: gateway.status.borrow().stuck_operations.clone(),
            ..Status::of(&gateway.upstreams, &self.settings, rules, &self.reviewed)
        };
        metrics::upstreams(&status.upstreams);
        let problems = |it: Status| [it.faults(), it.upstream_warnings(), it.warnings].concat();
        let earlier = problems(gateway.status.send_replace(status.clone()));
        for problem in problems(status).into_iter().filter(|problem| !earlier.contains(problem)) {
            tracing::warn!("{problem}");
        }
    }
}
