use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

/// Work that a later message may refer to by a key.
pub(crate) struct Waiting<K, V>(Arc<Mutex<HashMap<K, V>>>);

/// Removes its entry when the work ends, however it ends.
pub(crate) struct Registered<K: Hash + Eq, V> {
    all: Waiting<K, V>,
    key: K,
}

impl<K, V> Default for Waiting<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq, V> Waiting<K, V> {
    pub(crate) fn register(&self, key: K, value: V) -> Registered<K, V>
    where
        K: Clone,
    {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone(), value);
        Registered { all: Self(self.0.clone()), key }
    }

    pub(crate) fn take(&self, key: &K) -> Option<V> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(key)
    }
}

impl<K: Hash + Eq, V> Drop for Registered<K, V> {
    fn drop(&mut self) {
        self.all.take(&self.key);
    }
}
