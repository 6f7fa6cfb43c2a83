//! The import rules of `docs/architecture.md`: the layers of `src/`, and no cycle among the compiler's modules.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The sibling modules that each child of one module imports.
type ImportGraph = BTreeMap<String, BTreeSet<String>>;

fn get_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn list_source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| list_source_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

/// Appends each path of the use tree at the start of `text` to `paths`, and returns the text after the tree.
fn expand_use_tree<'text>(mut text: &'text str, mut prefix: Vec<String>, paths: &mut Vec<Vec<String>>) -> &'text str {
    while !text.starts_with('{') {
        let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        if name == "super" {
            prefix.pop();
        } else {
            prefix.push(name.into());
        }
        let Some(rest) = rest.strip_prefix("::") else {
            paths.push(prefix);
            return rest;
        };
        text = rest;
    }
    while !text.starts_with('}') {
        text = text[1..].trim_start();
        if !text.starts_with('}') {
            text = expand_use_tree(text, prefix.clone(), paths).trim_start_matches(|c| c != ',' && c != '}');
        }
    }
    &text[1..]
}

/// The absolute paths that `source`, the text of `module`, names with `crate::` or `super::` outside its tests.
fn find_imported_paths(source: &str, module: &[String]) -> Vec<Vec<String>> {
    let lines = source.lines().take_while(|line| !line.starts_with("mod tests {"));
    let code: String = lines.flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect();
    let mut paths = Vec::new();
    for (index, _) in code.match_indices("crate::").filter(|&(index, _)| !code[..index].ends_with('$')) {
        expand_use_tree(&code[index + "crate::".len()..], Vec::new(), &mut paths);
    }
    for (index, _) in code.match_indices("super::").filter(|&(index, _)| !code[..index].ends_with("::")) {
        expand_use_tree(&code[index..], module.into(), &mut paths);
    }
    paths
}

fn build_import_graph(parent: &[&str]) -> ImportGraph {
    let (root, mut graph) = (get_path("src"), ImportGraph::new());
    for file in list_source_files(&root.join(parent.join("/"))) {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<String> =
            relative.iter().map(|name| name.to_str().unwrap().into()).filter(|it| it != "mod").collect();
        let Some(child) = module.get(parent.len()).filter(|_| !module.iter().any(|name| name.ends_with("tests")))
        else {
            continue;
        };
        let paths = find_imported_paths(&fs::read_to_string(&file).unwrap(), &module).into_iter();
        let siblings = paths.filter(|path| path.len() > parent.len() && path[..parent.len()] == *parent);
        let imports = siblings.map(|path| path[parent.len()].clone()).filter(|sibling| sibling != child);
        graph.entry(child.clone()).or_default().extend(imports);
    }
    graph
}

fn find_transitive_imports(graph: &ImportGraph, module: &str) -> BTreeSet<String> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![module]);
    while let Some(next) = pending.pop() {
        let imports = graph.get(next).into_iter().flatten();
        pending.extend(imports.filter(|&import| found.insert(import.clone())).map(String::as_str));
    }
    found
}

/// The first and the last column of the manual's code map.
fn read_documented_layers() -> ImportGraph {
    let page = fs::read_to_string(get_path("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| `src/` |")).skip(2);
    let parse_row = |row: &str| {
        let cells: Vec<&str> = row.split('|').collect();
        (
            cells[1].trim_matches([' ', '`', '/']).into(),
            cells[3].split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect(),
        )
    };
    rows.take_while(|line| line.starts_with('|')).map(parse_row).collect()
}

#[test]
fn use_trees_are_expanded_to_absolute_paths() {
    let source = "use super::super::{a::{b, c as d,}, e};\nfn f() { crate::g::h(); } // crate::comment";
    let paths = find_imported_paths(source, &["x", "y", "z"].map(String::from));
    assert_eq!(paths.iter().map(|path| path.join("::")).collect::<Vec<_>>(), ["g::h", "x::a::b", "x::a::c", "x::e"]);
}

#[test]
fn each_directory_imports_only_its_documented_layers() {
    let (layers, graph) = (read_documented_layers(), build_import_graph(&[]));
    for (module, imports) in graph.iter().filter(|(module, _)| !["bin", "lib"].contains(&module.as_str())) {
        let is_shared = module == "arithmetic" || !get_path("src").join(module).is_dir();
        assert!(layers.contains_key(module) || is_shared, "`{module}` is undocumented");
        let allowed = find_transitive_imports(&layers, module);
        let forbidden: Vec<_> =
            imports.iter().filter(|it| layers.contains_key(*it) && !allowed.contains(*it)).collect();
        assert!(forbidden.is_empty(), "`{module}` imports {forbidden:?}");
    }
}

#[test]
fn compiler_modules_have_no_import_cycle() {
    for parent in [&["compiler"][..], &["compiler", "graph"]] {
        let graph = build_import_graph(parent);
        assert!(graph.values().any(|imports| !imports.is_empty()));
        for (module, imports) in &graph {
            // An import through the parent's re-exports would hide an edge.
            let reexports: Vec<_> = imports.iter().filter(|import| !graph.contains_key(*import)).collect();
            assert!(reexports.is_empty(), "`{module}` imports {reexports:?} through {parent:?}");
            assert!(!find_transitive_imports(&graph, module).contains(module), "`{module}` is in an import cycle");
        }
    }
}
