//! What a gateway knows of its cluster, and the snapshot that follows from it.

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

use super::{Change, Event, Roster, Watched};

/// The state that the changes so far add up to.
#[derive(Default)]
pub struct View {
    accepted: Option<Accepted>,
    /// The newest generation that has been in force here. No fallback may lead behind it.
    enforced_generation: i64,
    /// Why the latest publication is not the accepted one.
    refusal: Option<String>,
    suspension: Option<Pause>,
    policy_reason: Option<String>,
    roster: Roster,
    /// The names of the grants that have a tombstone in the cluster.
    entombed: Arc<BTreeSet<String>>,
    reports: Arc<BTreeMap<String, Report>>,
    current: BTreeMap<Watched, Instant>,
    /// Other namespaces whose grants cannot be read.
    forbidden: BTreeSet<String>,
}

struct Accepted {
    publication: Publication,
    revision: String,
    settings: Arc<Settings>,
    rules: Arc<Rules>,
    /// What was in force before this edit, after the generation that it is of.
    fallback: Option<(i64, Fallback)>,
    key: Arc<PrivateKey>,
    retired_keys: Vec<Arc<PrivateKey>>,
}

/// What a replica has to record and to report. It is cheap to clone and to compare.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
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
    /// Those of them that have a tombstone in the cluster.
    pub entombed: Arc<BTreeSet<String>>,
    /// What each replica has reported.
    pub reports: Arc<BTreeMap<String, Report>>,
}

impl View {
    /// Takes in one change.
    pub fn update(&mut self, change: Change) {
        match change {
            Change::Publication(event) => {
                // The last good publication outlives its Secret.
                self.present(Watched::Publication, event).iter().flatten().for_each(|secret| {
                    self.refusal = self.accept(secret).err();
                });
            }
            Change::Policy(event) => {
                // A policy that is deleted does not thereby resume.
                if let Some(policy) = self.present(Watched::Policy, event).iter().flatten().next() {
                    self.read_policy(policy);
                }
            }
            Change::Reports(event) => {
                if let Some(objects) = self.present(Watched::Reports, event) {
                    self.read_reports(objects.first().map(Report::all).unwrap_or_default());
                }
            }
            Change::Tombstones(event) => self.tombstones(event),
            Change::Grants(namespace, event) => self.grants(namespace, *event),
        }
    }

    /// Revokes a grant that the store remembers.
    pub fn revoke(&mut self, tombstone: Tombstone) {
        self.roster.revoke(tombstone);
    }

    /// Notes that the gateway runs under `settings`.
    pub fn note_in_force(&mut self, settings: &Arc<Settings>) {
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

    /// Until when every watch is known to have missed nothing. `None` before each has listed.
    ///
    /// Another namespace counts only while its grants are served: its owners must not be able to
    /// stop everybody's agents by taking away our access to it.
    pub fn current_at(&self) -> Option<Instant> {
        let own = Watched::Grants(self.publication()?.policy.namespace.clone());
        let needed =
            [Watched::Publication, Watched::Policy, Watched::Tombstones, Watched::Reports, own];
        let has_all = needed.iter().all(|watched| self.current.contains_key(watched));
        self.current.values().copied().min().filter(|_| has_all)
    }

    /// How long after [`Self::current_at`] calls are denied.
    pub fn max_staleness(&self) -> Duration {
        self.publication().map(|it| it.policy.spec.max_staleness()).unwrap_or_default()
    }

    /// What the gateway should enforce, once that is known.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let Accepted { settings, rules, fallback, key, retired_keys, .. } =
            self.accepted.as_ref()?;
        let fallback = fallback.as_ref().filter(|it| it.0 >= self.enforced_generation);
        let halt = "is suspended, with every other grant of this policy";
        Some(Snapshot {
            settings: settings.clone(),
            rules: rules.clone(),
            fallback: fallback.map(|(_, fallback)| fallback.clone()),
            grants: self.roster.table().clone(),
            signing_key: Some(key.clone()),
            retired_keys: retired_keys.clone(),
            authenticators: Vec::new(),
            halt: self.suspension.as_ref().map(|_| halt.to_owned()),
            fresh_until: self.current_at()?.checked_add(self.max_staleness()),
        })
    }

    /// What there is to record and to report.
    pub fn standing(&self) -> Standing {
        let is_known = |namespace: &String| {
            self.forbidden.contains(namespace)
                || self.current.contains_key(&Watched::Grants(namespace.clone()))
        };
        let complete = self
            .accepted
            .as_ref()
            .filter(|accepted| accepted.publication.policy.grant_namespaces.iter().all(is_known));
        Standing {
            revision: complete.map(|accepted| accepted.revision.clone()),
            problem: self.refusal.clone(),
            forbidden: self.forbidden.clone(),
            suspension: self.suspension.clone(),
            policy_reason: self.policy_reason.clone(),
            resumed: self.roster.resumed().clone(),
            suspended: self.roster.suspended().clone(),
            revoked: self.roster.revoked().clone(),
            entombed: self.entombed.clone(),
            reports: self.reports.clone(),
        }
    }

    /// For a watch of one object: that object or none, if the event says which.
    fn present<K>(&mut self, watched: Watched, event: Event<K>) -> Option<Vec<K>> {
        match event {
            Event::Listed(objects) => return Some(objects),
            Event::Applied(object) => return Some(vec![object]),
            Event::Deleted(_) => return Some(Vec::new()),
            Event::Current(at) => _ = self.current.insert(watched, at),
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
        self.roster.retain(|id| id.split_once('/').is_some_and(|(ns, _)| namespaces.contains(ns)));
        self.roster.set_policy(policy.clone());
        self.forbidden.retain(|namespace| namespaces.contains(namespace));
        self.current.retain(|it, _| !matches!(it, Watched::Grants(ns) if !namespaces.contains(ns)));
        let revision = publication.revision();
        self.accepted =
            Some(Accepted { publication, revision, settings, rules, fallback, key, retired_keys });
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
        let rules = Rules::compile(&sources).map_err(|error| error.to_string())?;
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
            if !self.roster.revoked().contains_key(&tombstone.grant) {
                self.roster.revoke(tombstone.clone());
            }
        }
        self.reports = Arc::new(reports);
    }

    fn tombstones(&mut self, event: Event<ConfigMap>) {
        match &event {
            Event::Listed(_) => self.entombed = Arc::default(),
            // The revocation stands, and is reported until the operator has written it again.
            Event::Deleted(object) => {
                if let Ok(tombstone) = Tombstone::from_config_map(object) {
                    Arc::make_mut(&mut self.entombed).remove(&tombstone.grant);
                }
            }
            _ => {}
        }
        for object in self.present(Watched::Tombstones, event).unwrap_or_default() {
            match Tombstone::from_config_map(&object) {
                Ok(tombstone) => {
                    Arc::make_mut(&mut self.entombed).insert(tombstone.grant.clone());
                    self.roster.revoke(tombstone);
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
                self.roster.retain(|id| !id.starts_with(&prefix) || listed.contains(id));
                self.forbidden.remove(&namespace);
                objects
            }
            Event::Applied(object) => vec![object],
            Event::Deleted(object) => return self.roster.delete(&id(&object)),
            Event::Current(at) => {
                self.current.insert(Watched::Grants(namespace), at);
                return;
            }
            Event::Forbidden if is_own => return,
            Event::Forbidden => {
                self.roster.retain(|id| !id.starts_with(&prefix));
                self.current.remove(&Watched::Grants(namespace.clone()));
                self.forbidden.insert(namespace);
                return;
            }
        };
        for object in changed {
            let id = id(&object);
            match object.0 {
                Ok(grant) => self.roster.apply(grant),
                Err(unreadable) => {
                    tracing::warn!("AgentGrant {id} is not served: {}", unreadable.error);
                    self.roster.delete(&id);
                }
            }
        }
    }
}
