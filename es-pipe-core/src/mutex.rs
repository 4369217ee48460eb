//! Locking without a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No lock here is held while its data is half changed, so poison is harmless.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
