//! The public API and each command's help, as committed in `api/`, so that a break shows in a diff.
//!
//! After a deliberate change, run these with `UPDATE_LISTINGS=1`.

use std::collections::BTreeSet;
use std::path::Path;

use syn::visit_mut::VisitMut;
use syn::{Attribute, Fields, ImplItem, Item, Type, Visibility};

use crate::support::{Sandbox, repository, sorted};

fn check(name: &str, now: &str) {
    let path = repository().join("api").join(name);
    if std::env::var_os("UPDATE_LISTINGS").is_some() {
        std::fs::write(&path, now).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap();
    let difference = committed.lines().zip(now.lines()).find(|(committed, now)| committed != now);
    assert!(
        committed == now,
        "api/{name} is out of date, first at {difference:#?}; see UPDATE_LISTINGS"
    );
}

#[tokio::test]
async fn each_commands_help_is_as_committed() {
    for (name, arguments) in [
        ("pipe", "--help"),
        ("load", "load --help"),
        ("migrate", "migrate --help"),
        ("status", "status --help"),
    ] {
        check(
            &format!("help-{name}.txt"),
            &Sandbox::new().run(arguments.split(' ')).await.exits(0).stdout,
        );
    }
}

/// The `unreachable_pub` lint makes sure that whatever is written `pub` is public.
#[test]
fn each_crates_api_is_as_committed() {
    for name in ["", "-core", "-client", "-sources", "-sinks", "-lifecycle", "-cli"]
        .map(|name| format!("es-pipe{name}"))
    {
        let files = walkdir::WalkDir::new(repository().join(&name).join("src"))
            .into_iter()
            .map(Result::unwrap);
        let files = files.filter(|file| file.path().extension().is_some_and(|end| end == "rs"));
        let items: Vec<_> = files.flat_map(|file| items_in(file.path())).collect();
        let public: BTreeSet<_> = items.iter().filter_map(public_name).collect();
        let listed = sorted(items.into_iter().filter_map(|item| listing(item, &public)));
        check(
            &format!("{name}.txt"),
            &listed.into_iter().map(|(_, text)| text).collect::<String>(),
        );
    }
}

/// What a private module exports again is no part of the API.
fn items_in(file: &Path) -> Vec<Item> {
    let is_public_module =
        ["lib.rs", "transform/mod.rs", "contract/mod.rs"].iter().any(|end| file.ends_with(end));
    let mut items = syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items;
    items.retain(|item| is_public_module || !matches!(item, Item::Use(_)));
    items
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn public_name(item: &Item) -> Option<String> {
    let (visibility, name) = match item {
        Item::Const(it) => (&it.vis, it.ident.to_string()),
        Item::Enum(it) => (&it.vis, it.ident.to_string()),
        Item::Fn(it) => (&it.vis, it.sig.ident.to_string()),
        Item::Mod(it) => (&it.vis, String::new()),
        Item::Struct(it) => (&it.vis, it.ident.to_string()),
        Item::Trait(it) => (&it.vis, it.ident.to_string()),
        Item::Type(it) => (&it.vis, it.ident.to_string()),
        Item::Use(it) => (&it.vis, String::new()),
        _ => return None,
    };
    is_public(visibility).then_some(name)
}

/// The name that the item is listed under, and its text without docs, bodies or private parts.
fn listing(mut item: Item, public: &BTreeSet<String>) -> Option<(String, String)> {
    let name = match &mut item {
        Item::Impl(block) => {
            let last = |path: &syn::Path| path.segments.last().map(|last| last.ident.to_string());
            let target =
                if let Type::Path(target) = &*block.self_ty { last(&target.path) } else { None };
            let name =
                target.into_iter().chain(block.trait_.as_ref().and_then(|(_, path, _)| last(path)));
            let is_foreign_target =
                |name: &String| name.len() == 1 || ["Box", "Arc"].contains(&name.as_str());
            let name = name
                .into_iter()
                .find(|name| !is_foreign_target(name))
                .filter(|name| public.contains(name))?;
            block.items.retain(|item| match item {
                ImplItem::Fn(it) => is_public(&it.vis),
                ImplItem::Const(it) => is_public(&it.vis),
                _ => true,
            });
            (block.trait_.is_some() || !block.items.is_empty()).then_some(name + " impl")?
        }
        other => public_name(other)?,
    };
    Pruner.visit_item_mut(&mut item);
    Some((
        name,
        prettyplease::unparse(&syn::File { shebang: None, attrs: Vec::new(), items: vec![item] }),
    ))
}

struct Pruner;

impl VisitMut for Pruner {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|it| {
            ["cfg", "derive", "non_exhaustive"].iter().any(|kept| it.path().is_ident(kept))
        });
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.clear();
    }

    fn visit_item_struct_mut(&mut self, item: &mut syn::ItemStruct) {
        if !item.fields.iter().any(|field| is_public(&field.vis)) {
            item.fields = Fields::Unit;
        }
        syn::visit_mut::visit_item_struct_mut(self, item);
    }
}
