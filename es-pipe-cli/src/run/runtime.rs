//! The process's threads and heaps.

use tokio::runtime::{Builder, Runtime};

pub(super) fn start() -> std::io::Result<Runtime> {
    // CPU work goes to blocking threads, so a few workers serve any number of cores.
    Builder::new_multi_thread().worker_threads(cores().min(4)).enable_all().build()
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// glibc would give each thread a heap, and each heap keeps what was freed in it: a seventh of the
/// whole on two cores.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub(super) fn limit_heaps() {
    let heaps = cores().div_ceil(2).try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: it takes two integers, and is called before this program starts any thread.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, heaps) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn limit_heaps() {}
