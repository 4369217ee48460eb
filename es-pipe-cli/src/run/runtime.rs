//! The process's threads and heaps.

use tokio::runtime::{Builder, Runtime};

pub(super) fn start() -> std::io::Result<Runtime> {
    // CPU work goes to blocking threads, so a few workers serve any number of cores.
    Builder::new_multi_thread().worker_threads(cores().min(4)).enable_all().build()
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Each of glibc's heaps keeps what was freed in it, so its eight for each core waste memory. With
/// too few, threads that allocate much wait for each other: one heap doubles the CPU time of `--jq`.
///
/// A request's buffers are freed and made again all the time. Unless they stay in a heap, the kernel
/// must clear their pages each time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub(super) fn tune_heaps() {
    let settings = [
        (libc::M_ARENA_MAX, cores().max(2).try_into().unwrap_or(libc::c_int::MAX)),
        (libc::M_MMAP_THRESHOLD, 4 << 20),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
    ];
    for (name, value) in settings {
        // SAFETY: it takes two integers, and is called before this program starts any thread.
        unsafe { libc::mallopt(name, value) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn tune_heaps() {}
