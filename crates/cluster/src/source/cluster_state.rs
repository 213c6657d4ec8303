//! Caches what a gateway knows about its cluster, and derives its snapshot from that.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_api::AgentGrant;
use custody_api::contract::{Publication, Report, Tombstone};
use custody_evidence::PrivateKey;
use custody_evidence::statement::Pause;
use custody_gateway::{Fallback, Snapshot};
use custody_policy::{Rules, Sources};
use custody_settings::Settings;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::DeserializeGuard;

use super::{Change, Event, GrantIndex, WatchId};

/// The state that results from all changes so far.
#[derive(Default)]
pub struct ClusterState {
    accepted: Option<AcceptedPublication>,
    /// The newest generation that has been in force on this replica. A fallback must not be older.
    enforced_generation: i64,
    /// Why the latest publication is not the accepted one.
    publication_error: Option<String>,
    suspension: Option<Pause>,
    policy_reason: Option<String>,
    grant_index: GrantIndex,
    /// The names of the grants that have a tombstone in the cluster.
    tombstoned: Arc<BTreeSet<String>>,
    reports: Arc<BTreeMap<String, Report>>,
    current: BTreeMap<WatchId, Instant>,
    /// Other namespaces whose grants cannot be read.
    forbidden: BTreeSet<String>,
}

struct AcceptedPublication {
    publication: Publication,
    revision: String,
    settings: Arc<Settings>,
    rules: Arc<Rules>,
    /// The generation that was in force before this edit, and its settings and rules.
    fallback: Option<(i64, Fallback)>,
    key: Arc<PrivateKey>,
    retired_keys: Vec<Arc<PrivateKey>>,
}

/// What a replica has to record and to report. It is cheap to clone and to compare.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplicaState {
    /// The revision in force, once the grants of all its namespaces have been asked for.
    pub revision: Option<String>,
    /// Why the latest publication is refused.
    pub problem: Option<String>,
    /// Other namespaces whose grants cannot be read.
    pub forbidden: BTreeSet<String>,
    /// The suspension of the whole policy.
    pub suspension: Option<Pause>,
    /// The reason in the policy's status, whether it is suspended or not.
    pub policy_reason: Option<String>,
    /// The reasons in the statuses of the grants that are not stopped.
    pub resumed: Arc<BTreeMap<String, String>>,
    /// The suspended grants.
    pub suspended: Arc<BTreeMap<String, Pause>>,
    /// The revoked grants.
    pub revoked: Arc<BTreeMap<String, Tombstone>>,
    /// The revoked grants that have a tombstone in the cluster.
    pub tombstoned: Arc<BTreeSet<String>>,
    /// What each replica has reported.
    pub reports: Arc<BTreeMap<String, Report>>,
}

impl ClusterState {
    /// Applies one change.
    pub fn update(&mut self, change: Change) {
        match change {
            Change::Publication(event) => {
                // The last good publication outlives its Secret.
                for secret in self.objects_after(WatchId::Publication, event).unwrap_or_default() {
                    self.publication_error = self.accept(&secret).err();
                }
            }
            Change::Policy(event) => {
                // Deleting a policy does not end its suspension.
                if let Some(policy) =
                    self.objects_after(WatchId::Policy, event).iter().flatten().next()
                {
                    self.read_policy(policy);
                }
            }
            Change::Reports(event) => {
                if let Some(objects) = self.objects_after(WatchId::Reports, event) {
                    self.read_reports(objects.first().map(Report::all).unwrap_or_default());
                }
            }
            Change::Tombstones(event) => self.apply_tombstones(event),
            Change::Grants(namespace, event) => self.grants(namespace, *event),
        }
    }

    /// Revokes a grant that the store remembers.
    pub fn revoke(&mut self, tombstone: Tombstone) {
        self.grant_index.revoke(tombstone);
    }

    /// Records that the gateway now runs with `settings`.
    pub fn record_in_force(&mut self, settings: &Arc<Settings>) {
        if let Some(accepted) = &self.accepted
            && Arc::ptr_eq(&accepted.settings, settings)
        {
            self.enforced_generation = accepted.publication.policy.generation;
        }
    }

    /// The last good publication.
    pub fn publication(&self) -> Option<&Publication> {
        self.accepted.as_ref().map(|accepted| &accepted.publication)
    }

    /// The time until which every watch is known to be current. It is `None` until each has listed
    /// its objects.
    ///
    /// Another namespace counts only while its grants are served. Otherwise its owners could stop
    /// all agents by taking away the gateway's access to it.
    pub fn current_at(&self) -> Option<Instant> {
        let own = WatchId::Grants(self.publication()?.policy.namespace.clone());
        let needed =
            [WatchId::Publication, WatchId::Policy, WatchId::Tombstones, WatchId::Reports, own];
        let has_all = needed.iter().all(|id| self.current.contains_key(id));
        self.current.values().copied().min().filter(|_| has_all)
    }

    /// How long after [`Self::current_at`] calls are denied.
    pub fn max_staleness(&self) -> Duration {
        self.publication().map(|it| it.policy.spec.max_staleness()).unwrap_or_default()
    }

    /// What the gateway should enforce, once that is known.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let AcceptedPublication { settings, rules, fallback, key, retired_keys, .. } =
            self.accepted.as_ref()?;
        let fallback = fallback.as_ref().filter(|it| it.0 >= self.enforced_generation);
        let halt = "is suspended, with every other grant of this policy";
        Some(Snapshot {
            settings: settings.clone(),
            rules: rules.clone(),
            fallback: fallback.map(|(_, fallback)| fallback.clone()),
            grants: self.grant_index.table().clone(),
            signing_key: Some(key.clone()),
            retired_keys: retired_keys.clone(),
            authenticators: Vec::new(),
            halt: self.suspension.as_ref().map(|_| halt.to_owned()),
            fresh_until: self.current_at()?.checked_add(self.max_staleness()),
        })
    }

    /// The state that the replica records and reports.
    pub fn replica_state(&self) -> ReplicaState {
        let is_known = |namespace: &String| {
            self.forbidden.contains(namespace)
                || self.current.contains_key(&WatchId::Grants(namespace.clone()))
        };
        let complete = self
            .accepted
            .as_ref()
            .filter(|accepted| accepted.publication.policy.grant_namespaces.iter().all(is_known));
        ReplicaState {
            revision: complete.map(|accepted| accepted.revision.clone()),
            problem: self.publication_error.clone(),
            forbidden: self.forbidden.clone(),
            suspension: self.suspension.clone(),
            policy_reason: self.policy_reason.clone(),
            resumed: self.grant_index.resumed().clone(),
            suspended: self.grant_index.suspended().clone(),
            revoked: self.grant_index.revoked().clone(),
            tombstoned: self.tombstoned.clone(),
            reports: self.reports.clone(),
        }
    }

    /// Returns the objects that an event leaves in place, or `None` if the event is not about objects.
    fn objects_after<K>(&mut self, id: WatchId, event: Event<K>) -> Option<Vec<K>> {
        match event {
            Event::Listed(objects) => return Some(objects),
            Event::Applied(object) => return Some(vec![object]),
            Event::Deleted(_) => return Some(Vec::new()),
            Event::Current(at) => _ = self.current.insert(id, at),
            Event::Forbidden => {}
        }
        None
    }

    fn accept(&mut self, secret: &Secret) -> Result<(), String> {
        let publication = Publication::from_secret(secret)
            .map_err(|error| format!("Secret {} cannot be used: {error}", secret.name_any()))?;
        let policy = &publication.policy;
        let (settings, rules) = self.compile(&publication)?;
        let fallback = Publication::fallback_in(secret).and_then(|earlier| {
            let (settings, rules) = self.compile(&earlier).ok()?;
            Some((earlier.policy.generation, Fallback { settings, rules }))
        });
        let key = Arc::new(publication.gateway_key().map_err(|error| error.to_string())?);
        let retired_keys = publication.retired_keys().map_err(|error| error.to_string())?;
        let retired_keys = retired_keys.into_iter().map(Arc::new).collect();

        let namespaces = &policy.grant_namespaces;
        self.grant_index
            .retain(|id| id.split_once('/').is_some_and(|(ns, _)| namespaces.contains(ns)));
        self.grant_index.set_policy(policy.clone());
        self.forbidden.retain(|namespace| namespaces.contains(namespace));
        self.current.retain(|it, _| !matches!(it, WatchId::Grants(ns) if !namespaces.contains(ns)));
        let revision = publication.revision();
        self.accepted = Some(AcceptedPublication {
            publication,
            revision,
            settings,
            rules,
            fallback,
            key,
            retired_keys,
        });
        Ok(())
    }

    fn compile(&self, publication: &Publication) -> Result<(Arc<Settings>, Arc<Rules>), String> {
        let settings = publication.settings().map_err(|error| error.to_string())?;
        custody_policy::check_settings(&settings).map_err(|error| error.to_string())?;
        let sources = Sources {
            policy: publication.policy.cedar.clone(),
            candidate: publication.policy.candidate.clone(),
            tests: None,
        };
        let rules = Rules::compile(&sources, &settings).map_err(|error| error.to_string())?;
        // The gateway leaves its upstreams alone while the settings keep their `Arc`.
        let mut known = self.accepted.iter().flat_map(|old| {
            [&old.settings].into_iter().chain(old.fallback.iter().map(|(_, it)| &it.settings))
        });
        let unchanged = known.find(|old| ***old == settings).cloned();
        Ok((unchanged.unwrap_or_else(|| Arc::new(settings)), Arc::new(rules)))
    }

    fn read_policy(&mut self, policy: &DynamicObject) {
        let (namespace, status) = (policy.namespace().unwrap_or_default(), &policy.data["status"]);
        self.policy_reason = status["reason"].as_str().map(str::to_owned);
        self.suspension = (status["suspended"] == true).then(|| Pause {
            grant_digest: None,
            resource: Some(format!("{namespace}/{}", policy.name_any())),
            reason: self.policy_reason.clone(),
        });
    }

    /// A revocation that another replica saw counts here too: the grant may be gone before the
    /// operator has written its tombstone.
    fn read_reports(&mut self, reports: BTreeMap<String, Report>) {
        for tombstone in reports.values().flat_map(|report| &report.revoked) {
            if !self.grant_index.revoked().contains_key(&tombstone.grant) {
                self.grant_index.revoke(tombstone.clone());
            }
        }
        self.reports = Arc::new(reports);
    }

    fn apply_tombstones(&mut self, event: Event<ConfigMap>) {
        match &event {
            Event::Listed(_) => self.tombstoned = Arc::default(),
            // The revocation stays in force, and is reported until the operator has written the
            // tombstone again.
            Event::Deleted(object) => {
                if let Ok(tombstone) = Tombstone::from_config_map(object) {
                    Arc::make_mut(&mut self.tombstoned).remove(&tombstone.grant);
                }
            }
            _ => {}
        }
        for object in self.objects_after(WatchId::Tombstones, event).unwrap_or_default() {
            match Tombstone::from_config_map(&object) {
                Ok(tombstone) => {
                    Arc::make_mut(&mut self.tombstoned).insert(tombstone.grant.clone());
                    self.grant_index.revoke(tombstone);
                }
                Err(error) => tracing::warn!("ConfigMap {}: {error}", object.name_any()),
            }
        }
    }

    fn grants(&mut self, namespace: String, event: Event<DeserializeGuard<AgentGrant>>) {
        let Some(policy) = self.publication().map(|it| &it.policy) else { return };
        if !policy.grant_namespaces.contains(&namespace) {
            return;
        }
        let (is_own, prefix) = (namespace == policy.namespace, format!("{namespace}/"));
        let id = |object: &DeserializeGuard<AgentGrant>| format!("{prefix}{}", object.name_any());
        let changed = match event {
            Event::Listed(objects) => {
                let listed: HashSet<_> = objects.iter().map(id).collect();
                self.grant_index.retain(|id| !id.starts_with(&prefix) || listed.contains(id));
                self.forbidden.remove(&namespace);
                objects
            }
            Event::Applied(object) => vec![object],
            Event::Deleted(object) => return self.grant_index.delete(&id(&object)),
            Event::Current(at) => {
                self.current.insert(WatchId::Grants(namespace), at);
                return;
            }
            Event::Forbidden if is_own => return,
            Event::Forbidden => {
                self.grant_index.retain(|id| !id.starts_with(&prefix));
                self.current.remove(&WatchId::Grants(namespace.clone()));
                self.forbidden.insert(namespace);
                return;
            }
        };
        for object in changed {
            let id = id(&object);
            match object.0 {
                Ok(grant) => self.grant_index.apply(grant),
                Err(unreadable) => {
                    tracing::warn!("AgentGrant {id} is not served: {}", unreadable.error);
                    self.grant_index.delete(&id);
                }
            }
        }
    }
}
