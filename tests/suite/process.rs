//! Measuring the test's own process, on Linux.

use std::process::Command;

use crate::command::{Ran, run};

const VARIABLE: &str = "TRUFA_ALONE";

/// Runs the test of this name in a process of its own, where [`alone_with`] gives `argument`.
pub fn run_alone(test: &str, argument: &str) -> Ran {
    let options = ["--include-ignored", "--exact", "--nocapture", test];
    run(Command::new(std::env::current_exe().unwrap()).args(options).env(VARIABLE, argument), "")
}

pub fn alone_with() -> Option<String> {
    std::env::var(VARIABLE).ok()
}

#[track_caller]
pub fn assert_passes_alone(test: &str, argument: &str) {
    let ran = run_alone(test, argument);
    println!("{}", ran.stdout);
    assert!(ran.code == Some(0) && ran.stdout.contains("1 passed"), "{argument}: exit {:?}\n{}", ran.code, ran.stderr);
}

/// Whether no other test can disturb the counts. If one can, this runs the test where none can, and checks it.
#[track_caller]
pub fn is_alone(test: &str) -> bool {
    alone_with().ok_or_else(|| assert_passes_alone(test, "yes")).is_ok()
}

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub resident: usize,
    pub peak_resident: usize,
    pub mappings: usize,
    pub threads: usize,
}

impl Footprint {
    pub fn now() -> Footprint {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let field = |name: &str| -> usize {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.split_whitespace().next().unwrap().parse().unwrap()
        };
        let (resident, peak_resident) = (field("VmRSS:") << 10, field("VmHWM:") << 10);
        Footprint { resident, peak_resident, mappings: mappings().lines().count(), threads: field("Threads:") }
    }
}

/// Sets the process's `RLIMIT_AS`, as `ulimit -v` does.
pub fn limit_address_space(bytes: u64) {
    // SAFETY: the argument is a valid `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) }, 0);
}

pub fn mappings() -> String {
    std::fs::read_to_string("/proc/self/maps").unwrap()
}

/// From now on, this thread and those that it starts get the seccomp `answer` if they ask for all these
/// permissions on one page.
#[expect(unsafe_code)]
pub fn refuse_pages(permissions: i32, answer: u32) {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip_if = |value: u32, equal: u8, otherwise: u8| step(BPF_JMP | BPF_JEQ | BPF_K, value, equal, otherwise);
    let mut filter = [
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        skip_if(libc::SYS_mmap as u32, 2, 0),
        skip_if(libc::SYS_mprotect as u32, 1, 0),
        skip_if(libc::SYS_pkey_mprotect as u32, 0, 4),
        // The third argument of each.
        load(std::mem::offset_of!(libc::seccomp_data, args) + 16),
        step(BPF_ALU | BPF_AND | BPF_K, permissions as u32, 0, 0),
        skip_if(permissions as u32, 0, 1),
        step(BPF_RET | BPF_K, answer, 0, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which only restricts this process.
    let is_installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const program) == 0
    };
    assert!(is_installed, "no seccomp filter: {}", std::io::Error::last_os_error());
}
