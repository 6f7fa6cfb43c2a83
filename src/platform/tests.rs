use std::path::Path;

/// The paths through which code reaches the operating system directly.
const SYSTEM_PATHS: [&str; 5] = ["libc::", "use libc", "memmap2", "std::os::", "os::unix"];

/// Appends each line under `path` that names one of [`SYSTEM_PATHS`]. Tests and the command are exempt.
fn find_system_uses(path: &Path, uses: &mut Vec<String>) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") || path.ends_with("src/platform") || path.ends_with("src/bin") {
        return;
    }
    if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| find_system_uses(&entry.unwrap().path(), uses));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let source = std::fs::read_to_string(path).unwrap();
        let lines = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines().zip(1..);
        let matches = lines.filter(|(line, _)| SYSTEM_PATHS.iter().any(|system_path| line.contains(system_path)));
        uses.extend(matches.map(|(line, number)| format!("{}:{number}: {line}", path.display())));
    }
}

#[test]
fn only_this_module_calls_the_operating_system() {
    let mut uses = Vec::new();
    find_system_uses(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut uses);
    assert!(uses.is_empty(), "these lines must go through src/platform:\n{}", uses.join("\n"));
}
