//! Finds out how much memory this process may use.

use std::fs;
use std::path::Path;

/// The memory that this process may use: the machine's, or less if a cgroup says so.
pub fn detect_memory_limit() -> u64 {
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

    const MIB: u64 = 1 << 20;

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
