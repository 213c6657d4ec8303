//! An in-memory cache of the objects of one kind.

use std::sync::Arc;

use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

use crate::object_key::ObjectKey;

/// The objects of one kind, as last seen. Unlike a reflector, it can be fed by one watch per namespace.
pub struct Cache<K: Resource<DynamicType = ()> + Clone + 'static> {
    writer: Mutex<Writer<K>>,
    store: Store<K>,
}

impl<K: Resource<DynamicType = ()> + Clone> Default for Cache<K> {
    fn default() -> Self {
        let mut writer = Writer::default();
        // The controllers start only after every watch has listed, so the store can be ready at
        // once.
        writer.apply_watcher_event(&Event::InitDone);
        Self { store: writer.as_reader(), writer: Mutex::new(writer) }
    }
}

impl<K: Resource<DynamicType = ()> + Clone> Cache<K> {
    /// Stores or removes the object at `key`, and returns the previous one.
    pub fn set(&self, key: &ObjectKey, object: Option<K>) -> Option<Arc<K>> {
        let before = self.get(key);
        let event =
            object.map(Event::Apply).or_else(|| before.as_deref().cloned().map(Event::Delete));
        if let Some(event) = event {
            self.writer.lock().apply_watcher_event(&event);
        }
        before
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(&key.name).within(&key.namespace))
    }

    /// The objects that pass `filter`, in no order.
    pub fn filter(&self, filter: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.store.state_filter(filter)
    }

    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }
}

impl<K: Resource<DynamicType = ()> + Clone> Cache<DeserializeGuard<K>> {
    /// Maps each well-formed resource, in no order.
    pub fn filter_map<T>(&self, filter_map: impl Fn(&K) -> Option<T>) -> Vec<T> {
        self.store
            .state()
            .iter()
            .filter_map(|guarded| filter_map(guarded.0.as_ref().ok()?))
            .collect()
    }
}
