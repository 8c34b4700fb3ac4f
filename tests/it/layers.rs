//! The shape of `src/`: each top-level module uses only those below it, and no two files import
//! each other. The source is read as text, which is enough for code that `cargo fmt` has laid out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::project;

/// Top first.
const LAYERS: [&str; 9] = [
    "app", "render", "explore", "engine", "postgres", "check", "format", "model", "util",
];

/// Each file's text, by its module's path, such as `engine::sim`.
type Tree = BTreeMap<String, String>;

fn read_modules(folder: &Path, prefix: &str, tree: &mut Tree) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let module = format!("{prefix}{}", path.file_stem().unwrap().display());
        if path.is_dir() {
            read_modules(&path, &format!("{module}::"), tree);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let text = std::fs::read_to_string(path).unwrap();
            tree.insert(module.trim_end_matches("::mod").into(), text);
        }
    }
}

struct Import {
    path: String,
    /// The name that it has in the file that imports it.
    name: String,
    is_reexport: bool,
}

/// The `use` lines outside the file's own `mod tests`, with `a::{b, c}` given as `a::b` and `a::c`.
fn imports(text: &str) -> Vec<Import> {
    let code = text.split("\nmod tests {").next().unwrap();
    let mut lines = code.lines().map(str::trim);
    let mut found = Vec::new();

    while let Some(line) = lines.next() {
        let Some(("" | "pub " | "pub(crate) " | "pub(super) ", rest)) = line.split_once("use ")
        else {
            continue;
        };
        let mut statement = rest.to_owned();
        while !statement.contains(';') {
            statement += lines.next().unwrap();
        }

        let mut prefixes = vec![String::new()];
        for piece in statement.split_inclusive(['{', '}', ',', ';']) {
            let item = piece.trim_end_matches(['{', '}', ',', ';']).trim();
            let full = format!("{}{item}", prefixes.last().unwrap());
            if piece.ends_with('{') {
                prefixes.push(full);
                continue;
            }
            if !item.is_empty() {
                let full = full.trim_end_matches("::self");
                found.push(Import {
                    path: full.split(' ').next().unwrap().into(),
                    name: full.rsplit([':', ' ']).next().unwrap().into(),
                    is_reexport: line.starts_with("pub"),
                });
            }
            if piece.ends_with('}') {
                prefixes.pop();
            }
        }
    }
    found
}

/// The module that defines what `path` names in `from`. A path into another crate gives `from`.
fn resolve(tree: &Tree, from: &str, path: &str) -> String {
    let mut module = from.to_owned();
    for (position, name) in path.split("::").enumerate() {
        let child = format!("{module}::{name}");
        let child = child.trim_start_matches("::");
        match name {
            "self" => {}
            "crate" => module.clear(),
            "super" => module.truncate(module.rfind("::").unwrap_or(0)),
            _ if tree.contains_key(child) => module = child.into(),
            _ if position == 0 => break,
            _ => {
                let passed_on = imports(&tree[&module]).into_iter().find(|i| i.name == name);
                return passed_on.map_or(module.clone(), |i| resolve(tree, &module, &i.path));
            }
        }
    }
    module
}

fn violations(tree: &Tree) -> Vec<String> {
    let mut found = Vec::new();
    let mut edges = BTreeSet::new();

    for (module, text) in tree {
        let top = module.split("::").next().unwrap();
        let Some(layer) = LAYERS.iter().position(|layer| *layer == top) else {
            found.push(format!("{module} is in no layer"));
            continue;
        };

        let mut used = BTreeSet::new();
        for import in imports(text) {
            let target = resolve(tree, module, &import.path);
            used.insert(target.split("::").next().unwrap().to_owned());
            if !import.is_reexport {
                edges.insert((module.clone(), target));
            }
        }

        // A path may also be written out where it is used, with no `use` line.
        let code = text.lines().filter(|line| !line.trim().starts_with("//"));
        let code = code.collect::<String>();
        for above in &LAYERS[..layer] {
            if used.contains(*above) || code.contains(&format!("crate::{above}::")) {
                found.push(format!("{module} uses {above}, which is above it"));
            }
        }
    }

    for (a, b) in &edges {
        if a < b && edges.contains(&(b.clone(), a.clone())) {
            found.push(format!("{a} and {b} import each other"));
        }
    }
    found
}

#[test]
fn modules_use_only_those_below_and_no_two_files_import_each_other() {
    let mut tree = Tree::new();
    read_modules(Path::new(&project("src")), "", &mut tree);
    tree.retain(|module, _| module != "lib" && module != "main");
    assert!(LAYERS.iter().all(|layer| tree.contains_key(*layer)));

    let found = violations(&tree);
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn each_kind_of_violation_is_found_in_a_made_up_tree() {
    let tree = [
        ("app", "use crate::model::Id;"),
        ("extra", ""),
        ("model", "pub use a::Id;\npub use b::Time as Instant;"),
        (
            "model::a",
            "use super::{\n    Instant,\n    c::{self, X},\n};",
        ),
        ("model::b", "use crate::model::Id;\nuse std::fmt;"),
        ("model::c", "use crate::{app, util};"),
        ("util", "// crate::app::run\nfn f(_: crate::model::Id) {}"),
    ];

    assert_eq!(
        violations(&tree.map(|(name, text)| (name.into(), text.into())).into()),
        [
            "extra is in no layer",
            "model::c uses app, which is above it",
            "util uses model, which is above it",
            "model::a and model::b import each other",
        ]
    );
}
