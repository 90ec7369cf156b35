//! What the operating system knows of this process and its disks. What cannot be read is `None`.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::version;

const DESCRIPTORS: &str = "/proc/self/fd";
/// Listing takes about a microsecond for each descriptor, so no more than these are listed while a caller waits.
const LISTED_AT_ONCE: u64 = 500;
const RELIST_AFTER: Duration = Duration::from_secs(5);

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn resident_bytes() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The two clocks by which ZooKeeper shows times, read together. Both count milliseconds.
#[derive(Clone, Copy)]
pub struct Clocks {
    now: Instant,
    monotonic_ms: i64,
    wall_ms: i64,
}

impl Clocks {
    pub fn read() -> Self {
        let ms = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_millis() as i64;
        Self { now: Instant::now(), monotonic_ms: ms(ClockId::Monotonic), wall_ms: ms(ClockId::Realtime) }
    }

    pub fn monotonic(self, instant: Instant) -> i64 {
        match self.now.checked_duration_since(instant) {
            Some(ago) => self.monotonic_ms - ago.as_millis() as i64,
            None => self.monotonic_ms + (instant - self.now).as_millis() as i64,
        }
    }

    /// The time since 1970 at which the monotonic clock shows `monotonic_ms`.
    pub fn wall(self, monotonic_ms: i64) -> i64 {
        self.wall_ms + monotonic_ms - self.monotonic_ms
    }
}

pub fn max_descriptors() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// The bytes that this user may still write to the disk of `directory`.
pub fn free_bytes(directory: &Path) -> Option<u64> {
    rustix::fs::statvfs(directory).ok().map(|disk| disk.f_bavail * disk.f_frsize)
}

/// ZooKeeper's keys, less those that describe a JVM.
pub fn environment() -> Vec<(&'static str, String)> {
    let system = rustix::system::uname();
    let [name, machine, release] = [system.sysname(), system.machine(), system.release()]
        .map(|text| text.to_string_lossy().into_owned());
    let known = [
        ("zookeeper.version", Some(version::FULL.to_owned())),
        ("host.name", Some(host_name())),
        ("zkd.version", Some(version::ZKD.to_owned())),
        ("os.name", Some(name)),
        ("os.arch", Some(if machine == "x86_64" { "amd64".to_owned() } else { machine })),
        ("os.version", Some(release)),
        ("user.name", env::var("USER").or_else(|_| env::var("LOGNAME")).ok()),
        ("user.home", env::home_dir().map(|path| path.display().to_string())),
        ("user.dir", env::current_dir().ok().map(|path| path.display().to_string())),
        ("os.memory.total", resident_bytes().map(|bytes| format!("{}MB", bytes >> 20))),
    ];
    known.into_iter().map(|(key, value)| (key, value.unwrap_or_else(|| "<NA>".to_owned()))).collect()
}

/// Counts open descriptors in a time that does not grow with the connections.
#[derive(Default)]
pub struct Descriptors(Arc<Mutex<Listing>>);

#[derive(Default)]
struct Listing {
    begun: Option<Instant>,
    not_connections: Option<u64>,
}

impl Descriptors {
    pub fn count(&self, connections: u64) -> Option<u64> {
        // Linux gives the count as the directory's size since 6.2.
        let size = fs::metadata(DESCRIPTORS).ok()?.len();
        if size > 0 { Some(size) } else { self.count_by_listing(connections) }
    }

    /// With many connections, the other descriptors are those of a recent listing in the background.
    fn count_by_listing(&self, connections: u64) -> Option<u64> {
        let list = move || Some((fs::read_dir(DESCRIPTORS).ok()?.count() as u64).saturating_sub(connections));
        let mut last = self.0.lock();
        if connections <= LISTED_AT_ONCE || last.begun.is_none() {
            *last = Listing { begun: Some(Instant::now()), not_connections: list() };
        } else if last.begun.is_some_and(|begun| begun.elapsed() > RELIST_AFTER) {
            last.begun = Some(Instant::now());
            let shared = Arc::clone(&self.0);
            let _ = thread::Builder::new().spawn(move || {
                let listed = list();
                shared.lock().not_connections = listed;
            });
        }
        Some(last.not_connections? + connections)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_does_not_count_descriptors_has_them_listed_only_while_they_are_few() {
        let descriptors = Descriptors::default();
        let listed = descriptors.count_by_listing(0).unwrap();
        assert!(listed >= 3);
        assert_eq!(descriptors.count_by_listing(1_000_000), Some(listed + 1_000_000));
    }
}
