//! Records what each resource's last pass read, and queues the resource when any of that changes.

use std::collections::{HashMap, HashSet};

use futures_util::{Stream, StreamExt, stream};
use kube::Resource;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::object_key::{Kind, ObjectKey};

/// Something that a pass can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    /// One object, whether or not it exists.
    Object(ObjectKey),
    /// The part of a policy that its grants depend on. It changes far less often than the policy.
    Issuer(ObjectKey),
    /// The policies and witnesses that name a log.
    ClientsOf(ObjectKey),
}

/// The work queues, and the dependencies of each resource.
#[derive(Default)]
pub struct Triggers {
    queues: Mutex<Vec<(Kind, UnboundedSender<ObjectKey>)>>,
    subscriptions: Mutex<Subscriptions>,
}

#[derive(Default)]
struct Subscriptions {
    by_dependency: HashMap<Dependency, HashSet<ObjectKey>>,
    by_resource: HashMap<ObjectKey, Vec<Dependency>>,
}

impl Triggers {
    /// A new work queue for the resources of `kind`. It starts with those that `store` has.
    pub fn queue<K: Resource<DynamicType = ()> + Clone>(
        &self,
        kind: Kind,
        store: &Store<K>,
    ) -> impl Stream<Item = ObjectKey> + use<K> {
        let (sender, mut receiver) = unbounded_channel();
        self.queues.lock().push((kind, sender));
        let existing: Vec<_> = store.state().iter().map(|it| kind.key_of(it.meta())).collect();
        stream::iter(existing).chain(stream::poll_fn(move |task| receiver.poll_recv(task)))
    }

    pub fn enqueue(&self, resource: &ObjectKey) {
        for (_, queue) in self.queues.lock().iter().filter(|(kind, _)| *kind == resource.kind) {
            // The receiver is gone only when the process is ending.
            queue.send(resource.clone()).ok();
        }
    }

    /// Call this before the read, so that no change can fall between the two.
    pub fn subscribe(&self, resource: &ObjectKey, dependency: Dependency) {
        let mut subscriptions = self.subscriptions.lock();
        let resources = subscriptions.by_dependency.entry(dependency.clone()).or_default();
        if resources.insert(resource.clone()) {
            subscriptions.by_resource.entry(resource.clone()).or_default().push(dependency);
        }
    }

    /// Drops the dependencies of `resource`.
    pub fn unsubscribe(&self, resource: &ObjectKey) {
        let mut subscriptions = self.subscriptions.lock();
        for dependency in subscriptions.by_resource.remove(resource).unwrap_or_default() {
            let resources = subscriptions.by_dependency.entry(dependency.clone()).or_default();
            resources.remove(resource);
            if resources.is_empty() {
                subscriptions.by_dependency.remove(&dependency);
            }
        }
    }

    /// Queues every resource that depends on `dependency`.
    pub fn notify(&self, dependency: &Dependency) {
        if let Some(resources) = self.subscriptions.lock().by_dependency.get(dependency) {
            resources.iter().for_each(|resource| self.enqueue(resource));
        }
    }
}

#[cfg(test)]
mod tests {
    use custody_api::CustodyPolicy;
    use futures_util::FutureExt;

    use super::*;
    use crate::runtime::Cache;

    #[test]
    fn a_change_queues_only_the_resources_whose_last_pass_read_it() {
        let triggers = Triggers::default();
        let mut queue =
            triggers.queue(Kind::CustodyPolicy, &Cache::<CustodyPolicy>::default().store());
        let secret = |name| Dependency::Object(Kind::Secret.key("shop", name));
        let policy = Kind::CustodyPolicy.key("shop", "refunds");
        triggers.subscribe(&policy, secret("old"));
        triggers.unsubscribe(&policy);
        triggers.subscribe(&policy, secret("new"));

        triggers.notify(&secret("old"));
        assert_eq!(queue.next().now_or_never(), None);
        triggers.notify(&secret("new"));
        assert_eq!(queue.next().now_or_never(), Some(Some(policy)));
    }
}
