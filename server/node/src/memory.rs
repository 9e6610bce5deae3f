//! How much memory a member has, and how it shares that out.

use std::fs;
use std::path::Path;

use consort_config::Config;

const MIB: u64 = 1 << 20;
/// The program itself, and the buffers of the log and the peer links.
const BASE_BYTES: u64 = 16 * MIB;

/// What each use of memory may take.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// The largest [footprint](consort_tree::Tree::footprint) that the member has room for.
    pub tree: u64,
    /// All clients' input, output and watches.
    pub clients: usize,
    /// One reply to a multiRead or a getEphemerals.
    pub reply: usize,
    /// What the kernel holds for one client and has yet to send.
    pub socket: u32,
    /// The member's own clients' writes that are yet to be applied.
    pub writes: usize,
    /// What is unacknowledged on one peer link, or logged and not yet applied.
    pub window: usize,
    /// One proposal. Several buffers on its way to the disk and the peers grow to this size.
    pub batch: usize,
}

impl Shares {
    /// The shares of `config.memory.limit`, or the largest ones if that is not known.
    pub fn of(config: &Config) -> Self {
        let limit = config.memory.limit.unwrap_or(u64::MAX);
        // A request and its reply must fit, in buffers that grow by doubling.
        let one_exchange = 6 * config.clients.max_frame as u64;
        let default_clients = (limit / 5).min(256 * MIB).max(one_exchange);
        let clients = config.memory.clients.unwrap_or(default_clients);
        Self {
            // A member holds two trees while it catches up by snapshot, and can come close to that
            // while it writes one. The last fifth is shared by clients and by what the allocator
            // wastes, as the two seldom peak together with that.
            tree: limit.saturating_sub(BASE_BYTES) / 5 * 2,
            clients: clients as usize,
            reply: (clients / 4).min(32 * MIB) as usize,
            socket: (clients / 128).min(4 * MIB) as u32,
            writes: (limit / 64).min(16 * MIB) as usize,
            window: (limit / 64).clamp(MIB, 8 * MIB) as usize,
            batch: (limit / 256).clamp(MIB / 4, MIB) as usize,
        }
    }
}

/// The memory that this process may use: the machine's, or less if a cgroup says so.
pub fn detect_limit() -> u64 {
    let machine = rustix::system::sysinfo();
    let installed = machine.totalram as u64 * u64::from(machine.mem_unit);
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(&cgroups, Path::new("/sys/fs/cgroup")).map_or(installed, |it| it.min(installed))
}

/// The least limit on any cgroup that `cgroups`, the text of `/proc/self/cgroup`, names or lies in.
///
/// In a container the mount may start at the container's own cgroup, while the text names it from
/// the host's root. Only the last ancestor, the mount itself, exists then.
fn cgroup_limit(cgroups: &str, mount: &Path) -> Option<u64> {
    let limit_for = |line: &str| {
        let (controllers, cgroup) = line.split_once(':')?.1.split_once(":/")?;
        let (hierarchy, file) = if controllers.is_empty() {
            (mount.to_owned(), "memory.max")
        } else if controllers.split(',').any(|controller| controller == "memory") {
            (mount.join(controllers), "memory.limit_in_bytes")
        } else {
            return None;
        };
        let read = |cgroup| fs::read_to_string(hierarchy.join(cgroup).join(file)).ok();
        // Version 2 writes "max" for no limit, and version 1 a number larger than any machine.
        Path::new(cgroup).ancestors().filter_map(|it| read(it)?.trim().parse::<u64>().ok()).min()
    };
    cgroups.lines().filter_map(limit_for).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(cgroups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_limit(cgroups, mount.path())
    }

    #[test]
    fn a_container_finds_its_limit_under_either_version() {
        assert_eq!(limit("0::/\n", &[("memory.max", "67108864\n")]), Some(64 * MIB));
        assert_eq!(limit("0::/\n", &[("memory.max", "max\n")]), None);
        let version_1 = "5:cpu,cpuacct:/kubepods/pod1/c\n4:memory:/kubepods/pod1/c\n0::/\n";
        let files = [("memory/memory.limit_in_bytes", "67108864\n")];
        assert_eq!(limit(version_1, &files), Some(64 * MIB));
    }

    #[test]
    fn a_limit_on_an_ancestor_counts() {
        let files = [
            ("system.slice/memory.max", "1000\n"),
            ("system.slice/consort.service/memory.max", "2000\n"),
            ("user.slice/memory.max", "10\n"),
        ];
        assert_eq!(limit("0::/system.slice/consort.service\n", &files), Some(1000));
    }
}
