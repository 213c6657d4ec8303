use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::kinds::{Key, Kind};

/// Something that a reconciler can read, and be woken by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// One object, whether or not it exists.
    Object(Key),
    /// What a policy's grants need to know of it, which changes far less often than the policy.
    Issuer(Key),
    /// The policies and witnesses that name a log.
    ClientsOf(Key),
}

/// Knows who read what, and queues a resource when something that it read changes.
pub struct Wakers {
    queues: HashMap<Kind, UnboundedSender<Key>>,
    unclaimed: Mutex<HashMap<Kind, UnboundedReceiver<Key>>>,
    reads: Mutex<Reads>,
}

#[derive(Default)]
struct Reads {
    by_topic: HashMap<Topic, HashSet<Key>>,
    by_reader: HashMap<Key, Vec<Topic>>,
}

impl Default for Wakers {
    fn default() -> Self {
        let channels = Kind::OURS.map(|kind| {
            let (sender, receiver) = unbounded_channel();
            ((kind, sender), (kind, receiver))
        });
        let (queues, receivers) = channels.into_iter().unzip();
        Self { queues, unclaimed: Mutex::new(receivers), reads: Mutex::default() }
    }
}

impl Wakers {
    /// The resources of `kind` that need a pass. Each kind has one controller to take this.
    pub fn queue(&self, kind: Kind) -> UnboundedReceiver<Key> {
        self.unclaimed.lock().remove(&kind).expect("each kind has one controller")
    }

    pub fn wake(&self, resource: &Key) {
        if let Some(queue) = self.queues.get(&resource.kind) {
            // The controller is gone only when the process is ending.
            queue.send(resource.clone()).ok();
        }
    }

    /// Call this before the read, so that no change can fall between the two.
    pub fn subscribe(&self, reader: &Key, topic: Topic) {
        let mut reads = self.reads.lock();
        if reads.by_topic.entry(topic.clone()).or_default().insert(reader.clone()) {
            reads.by_reader.entry(reader.clone()).or_default().push(topic);
        }
    }

    /// Forgets what `reader` has read so far.
    pub fn unsubscribe(&self, reader: &Key) {
        let mut reads = self.reads.lock();
        for topic in reads.by_reader.remove(reader).unwrap_or_default() {
            let readers = reads.by_topic.entry(topic.clone()).or_default();
            readers.remove(reader);
            if readers.is_empty() {
                reads.by_topic.remove(&topic);
            }
        }
    }

    /// Wakes all who read `topic`.
    pub fn changed(&self, topic: &Topic) {
        self.reads
            .lock()
            .by_topic
            .get(topic)
            .into_iter()
            .flatten()
            .for_each(|reader| self.wake(reader));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_wakes_only_those_whose_last_pass_read_it() {
        let wakers = Wakers::default();
        let mut queue = wakers.queue(Kind::CustodyPolicy);
        let secret = |name| Topic::Object(Kind::Secret.key("shop", name));
        let policy = Kind::CustodyPolicy.key("shop", "refunds");
        wakers.subscribe(&policy, secret("old"));
        wakers.unsubscribe(&policy);
        wakers.subscribe(&policy, secret("new"));

        wakers.changed(&secret("old"));
        assert!(queue.try_recv().is_err());
        wakers.changed(&secret("new"));
        assert_eq!(queue.try_recv().unwrap(), policy);
    }
}
