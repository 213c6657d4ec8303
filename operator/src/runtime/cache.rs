use std::sync::Arc;

use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

use crate::kinds::Key;

/// The objects of one kind, as last seen. Unlike a reflector, it can be fed by one watch per namespace.
pub struct Cache<K: Resource<DynamicType = ()> + Clone + 'static> {
    writer: Mutex<Writer<K>>,
    store: Store<K>,
}

impl<K: Resource<DynamicType = ()> + Clone> Default for Cache<K> {
    fn default() -> Self {
        let mut writer = Writer::default();
        // Nobody reads before every watch has listed, so the store need not hold its readers back.
        writer.apply_watcher_event(&Event::InitDone);
        Self { store: writer.as_reader(), writer: Mutex::new(writer) }
    }
}

impl<K: Resource<DynamicType = ()> + Clone> Cache<K> {
    /// Notes what `key` is now, and returns what it was.
    pub fn set(&self, key: &Key, object: Option<K>) -> Option<Arc<K>> {
        let before = self.get(key);
        let event =
            object.map(Event::Apply).or_else(|| before.as_deref().cloned().map(Event::Delete));
        if let Some(event) = event {
            self.writer.lock().apply_watcher_event(&event);
        }
        before
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(&key.name).within(&key.namespace))
    }

    /// The objects that pass `filter`, in no order.
    pub fn select(&self, filter: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.store.state_filter(filter)
    }

    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }
}

impl<K: Resource<DynamicType = ()> + Clone> Cache<DeserializeGuard<K>> {
    /// What `pick` makes of each well-formed resource, in no order.
    pub fn pick<T>(&self, pick: impl Fn(&K) -> Option<T>) -> Vec<T> {
        self.store.state().iter().filter_map(|guarded| pick(guarded.0.as_ref().ok()?)).collect()
    }
}
