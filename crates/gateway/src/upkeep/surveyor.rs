//! Keeps the upstreams as the settings say, and the gateway's status as the upstreams are.

use std::collections::HashMap;
use std::sync::Arc;

use custody_evidence::Json;
use custody_policy::Rules;
use custody_policy::settings::Settings;

use crate::{Gateway, Status, metrics};

#[derive(Default)]
pub struct Surveyor {
    settings: Arc<Settings>,
    rules: Option<Arc<Rules>>,
    /// The last definition of each pinned tool that matched its pin, to tell what changed since.
    reviewed: HashMap<String, Json>,
}

impl Surveyor {
    pub async fn run(&mut self, gateway: &Gateway) {
        let (mut snapshots, mut tools) = (gateway.changed.subscribe(), gateway.upstreams.changed());
        tools.mark_changed();
        loop {
            tokio::select! {
                _ = snapshots.changed() => {}
                _ = tools.changed() => {
                    self.rules = None;
                    gateway.changed.send_replace(());
                }
            }
            self.catch_up(gateway).await;
        }
    }

    pub async fn catch_up(&mut self, gateway: &Gateway) {
        let snapshot = gateway.snapshot();
        if !Arc::ptr_eq(&self.settings, &snapshot.settings) {
            gateway
                .upstreams
                .configure(&snapshot.settings.upstreams, snapshot.settings.limits)
                .await;
            (self.settings, self.rules) = (snapshot.settings.clone(), None);
        }
        if !self.rules.as_ref().is_some_and(|rules| Arc::ptr_eq(rules, &snapshot.rules)) {
            self.publish(gateway, &snapshot.rules);
            self.rules = Some(snapshot.rules);
        }
    }

    fn publish(&mut self, gateway: &Gateway, rules: &Rules) {
        let tools = gateway.upstreams.tools();
        let as_pinned = tools
            .iter()
            .filter(|tool| self.settings.pins.get(tool.name.as_str()) == Some(&tool.digest));
        self.reviewed
            .extend(as_pinned.map(|tool| (tool.name.to_string(), tool.definition.clone())));
        let mut status = Status::survey(&gateway.upstreams, &self.settings, rules, &self.reviewed);
        status.stuck_operations.clone_from(&gateway.status.borrow().stuck_operations);
        metrics::upstreams(&status.upstreams);
        let problems = |status: Status| [status.faults(), status.warnings].concat();
        let earlier = problems(gateway.status.send_replace(status.clone()));
        for problem in problems(status).into_iter().filter(|problem| !earlier.contains(problem)) {
            tracing::warn!("{problem}");
        }
    }
}
