//! The top-level modules of a crate do not import each other in a cycle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use crate::support::repository;

const TEST_CRATES: [&str; 3] = ["fuzz", "scripted", "testbed"];
/// Stands for what `lib.rs` or `main.rs` defines itself.
const ROOT: &str = "crate";

type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_modules_import_each_other_in_a_cycle() {
    let mut cycles = Vec::new();
    for entry in fs::read_dir(repository().join("crates")).unwrap() {
        let folder = entry.unwrap().path();
        let name = stem(&folder);
        if !TEST_CRATES.contains(&name) {
            let imports = imports(&folder.join("src"));
            assert!(imports.values().any(|it| !it.is_empty()), "{name}");
            cycles.extend(
                (imports.keys())
                    .filter_map(|module| way_back(&imports, module))
                    .map(|way| format!("{name}: {}", way.join(" -> "))),
            );
        }
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
}

fn imports(sources: &Path) -> Imports {
    let (mut modules, mut root) = (BTreeMap::<String, String>::new(), String::new());
    for entry in fs::read_dir(sources).unwrap() {
        let path = entry.unwrap().path();
        match stem(&path) {
            "lib" | "main" => root += &code(&path, 0),
            name => *modules.entry(name.into()).or_default() += &code(&path, 1),
        }
    }
    // `crate::Name` belongs to the module from which the root takes it.
    let (uses, own): (Vec<&str>, Vec<&str>) = root
        .split(';')
        .partition(|statement| words(statement).take(3).any(|word| word == "use"));
    let home = |name: &str| {
        let taken = uses.iter().find_map(|statement| {
            let module = words(statement).find(|word| modules.contains_key(*word))?;
            let is_in_glob =
                statement.ends_with('*') && words(&modules[module]).any(|word| word == name);
            (is_in_glob || words(statement).any(|word| word == name)).then_some(module)
        });
        let module = modules.contains_key(name).then_some(name);
        module.or(taken).unwrap_or(ROOT).to_owned()
    };
    let mut imports = Imports::new();
    for (module, code) in &modules {
        let names = code.split("crate::").skip(1).flat_map(first_segments);
        let others = names.map(home).filter(|other| other != module);
        imports.insert(module.clone(), others.collect());
    }
    let own = own.concat();
    let called = modules.keys().filter(|it| own.contains(&format!("{it}::")));
    imports.insert(ROOT.into(), called.cloned().collect());
    imports
}

/// Without comments and tests. `depth` is how many `super::` lead to the crate's root.
fn code(path: &Path, depth: usize) -> String {
    if stem(path) == "tests" {
        return String::new();
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
        return entries
            .map(|it| code(&it, depth + usize::from(stem(&it) != "mod")))
            .collect();
    }
    if path.extension().is_none_or(|it| it != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = (text.lines())
        .take_while(|line| *line != "mod tests {")
        .filter(|line| !line.trim_start().starts_with("//"));
    Vec::from_iter(lines)
        .join("\n")
        .replace(&"super::".repeat(depth.max(1)), "crate::")
}

/// `a` of `a::b`, and `a` and `c` of `{a::{b}, c}`.
fn first_segments(path: &str) -> Vec<&str> {
    if !path.starts_with('{') {
        return words(path).take(1).collect();
    }
    let (mut depth, mut segments) = (0, Vec::new());
    for (at, character) in path.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        let rest = || path[at + 1..].trim_start();
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') if !rest().starts_with('}') => segments.extend(words(rest()).next()),
            _ => {}
        }
    }
    segments
}

/// The shortest chain of imports from a module to itself.
fn way_back<'a>(imports: &'a Imports, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut ways, mut seen) = (vec![vec![start]], BTreeSet::new());
    while !ways.is_empty() {
        let way = ways.remove(0);
        for next in &imports[way[way.len() - 1]] {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            ways.extend(seen.insert(next).then_some(longer));
        }
    }
    None
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|word| !word.is_empty())
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}
