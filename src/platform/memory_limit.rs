//! How much memory the process may use.

#![expect(unsafe_code)]

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

/// Returns the least of: physical memory, the control group's limit, `RLIMIT_AS` and `RLIMIT_DATA`.
pub fn get_process_memory_limit() -> u64 {
    /// Zero until it has been read, which takes several files.
    static SYSTEM_BYTES: AtomicU64 = AtomicU64::new(0);
    if SYSTEM_BYTES.load(Ordering::Relaxed) == 0 {
        let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = [read_cgroup_limit(&membership, Path::new("/sys/fs/cgroup")), get_physical_bytes()];
        SYSTEM_BYTES.store(limits.into_iter().flatten().min().unwrap_or(u64::MAX), Ordering::Relaxed);
    }
    let soft_limits = [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().filter_map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        (unsafe { libc::getrlimit(resource, &mut limit) } == 0).then_some(limit.rlim_cur)
    });
    soft_limits.fold(SYSTEM_BYTES.load(Ordering::Relaxed), u64::min)
}

fn get_physical_bytes() -> Option<u64> {
    // SAFETY: `sysconf` has no preconditions.
    let get_value = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok().filter(|&value| value > 0);
    get_value(libc::_SC_PHYS_PAGES)?.checked_mul(get_value(libc::_SC_PAGESIZE)?)
}

/// The least limit of the groups in `membership`, which is the text of `/proc/self/cgroup`, and of their ancestors.
fn read_cgroup_limit(membership: &str, mount_point: &Path) -> Option<u64> {
    let read_limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (hierarchy, file_name) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        let files = groups.map(|group| mount_point.join(hierarchy).join(group).join(file_name));
        // A group without a limit holds "max".
        files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok()).min()
    };
    membership.lines().filter_map(read_limit).min()
}

#[test]
fn the_least_limit_of_a_cgroup_and_its_ancestors_applies() {
    let mount_point = std::env::temp_dir().join(format!("trufa-cgroup-{}", std::process::id()));
    for (file, text) in
        [("a/memory.max", "3000\n"), ("a/b/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "2000\n")]
    {
        let path = mount_point.join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let memberships = ["0::/a/b\n", "0::/\n", "3:cpu:/a\n", "4:cpu,memory:/unmounted\n0::/a\n"];
    let limits = memberships.map(|membership| read_cgroup_limit(membership, &mount_point));
    std::fs::remove_dir_all(&mount_point).unwrap();
    assert_eq!(limits, [Some(3000), None, None, Some(2000)]);
}
