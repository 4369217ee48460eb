//! What a program or a script written against a release may rely on still holds.
//!
//! `api/released` has that release's listings. Nothing regenerates them, and today's listings must
//! keep each promise in them.

use std::collections::BTreeSet;

use quote::ToTokens;
use sha2::{Digest, Sha256};
use syn::{Attribute, FnArg, Ident, ImplItem, Item, Signature, TraitItem, UseTree};

use crate::support::{repository, sorted};

/// Of the files in `api/released`. It changes only when a new release takes their place.
const RELEASED_SHA256: &str = "93e13acd06db322c3c50ce273003d7b01f5bf44c63513c351e5e588f7b74dbe3";

/// Each released file's name, its text then, and its text now.
fn listings() -> Vec<(String, String, String)> {
    let api = repository().join("api");
    let files = std::fs::read_dir(api.join("released")).unwrap();
    let names = sorted(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    let read = |path| std::fs::read_to_string(api.join(path)).unwrap();
    let both = |name: String| (name.clone(), read(format!("released/{name}")), read(name));
    names.into_iter().map(both).collect()
}

#[test]
fn the_released_listings_are_untouched() {
    let all: String = listings().into_iter().map(|(_, released, _)| released).collect();
    let hash: String = Sha256::digest(all).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hash, RELEASED_SHA256);
}

#[test]
fn no_released_item_or_flag_is_broken() {
    let mut lost = Vec::new();
    for (name, released, now) in listings() {
        let promises = if name.starts_with("help-") { flag_promises } else { item_promises };
        lost.extend(broken(promises, &released, &now).iter().map(|it| format!("api/{name}: {it}")));
    }
    assert!(lost.is_empty(), "the release is broken: {lost:#?}");
}

fn broken(promises: fn(&str) -> BTreeSet<String>, released: &str, now: &str) -> Vec<String> {
    promises(released).difference(&promises(now)).cloned().collect()
}

fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

/// One line for each thing that a caller, an implementer or a `match` may depend on.
fn item_promises(listing: &str) -> BTreeSet<String> {
    let mut promises = BTreeSet::new();
    for item in syn::parse_file(listing).unwrap().items {
        match item {
            Item::Struct(it) => {
                let name = format!("struct {}{}", it.ident, text(&it.generics));
                promises.extend(derived(&it.attrs, &it.ident));
                promises.insert(format!("{} {name} {}", gate(&it.attrs), text(&it.fields)));
            }
            Item::Enum(it) => {
                let name = format!("{} enum {}", gate(&it.attrs), it.ident);
                promises.extend(derived(&it.attrs, &it.ident));
                for variant in &it.variants {
                    if is_open(&variant.attrs) {
                        let field = |field| format!("{name}::{}.{}", variant.ident, text(field));
                        promises.extend(variant.fields.iter().map(field));
                    } else {
                        promises.insert(format!("{name}::{}", text(variant)));
                    }
                }
                if !is_open(&it.attrs) {
                    promises.insert(format!("{name} has {} variants", it.variants.len()));
                }
            }
            Item::Trait(it) => {
                let (name, mut required) = (format!("trait {}", it.ident), Vec::new());
                for member in &it.items {
                    match member {
                        TraitItem::Fn(method) if method.default.is_some() => {
                            promises.insert(format!("{name} provides {}", signature(&method.sig)));
                        }
                        TraitItem::Fn(method) => required.push(signature(&method.sig)),
                        other => required.push(text(other)),
                    }
                }
                promises.insert(format!("{name}: {} requires {required:?}", text(&it.supertraits)));
            }
            Item::Impl(it) => {
                let implemented = it.trait_.as_ref().and_then(|(_, path, _)| path.segments.last());
                let (generics, target) = (text(&it.generics), text(&it.self_ty));
                let name = format!("impl{generics} {} {target}", text(&implemented));
                promises.extend(it.items.iter().map(|member| match member {
                    ImplItem::Fn(it) => {
                        format!("{} {name} {}", gate(&it.attrs), signature(&it.sig))
                    }
                    other => format!("{name} {}", text(other)),
                }));
                promises.insert(name);
            }
            Item::Use(it) => {
                let export = |name| format!("{} use {name}", gate(&it.attrs));
                promises.extend(exported(&it.tree).into_iter().map(export));
            }
            Item::Fn(it) => drop(promises.insert(gate(&it.attrs) + &signature(&it.sig))),
            other => drop(promises.insert(text(&other))),
        }
    }
    promises
}

/// Without the parameters' names, which no caller sees.
fn signature(signature: &Signature) -> String {
    let mut signature = signature.clone();
    for input in &mut signature.inputs {
        match input {
            FnArg::Typed(typed) => *typed.pat = syn::parse_quote!(_),
            FnArg::Receiver(owned) if owned.reference.is_none() => owned.mutability = None,
            FnArg::Receiver(_) => {}
        }
    }
    signature.inputs.pop_punct();
    text(&signature)
}

fn exported(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => exported(&path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(exported).collect(),
        UseTree::Rename(renamed) => vec![renamed.rename.to_string()],
        other => vec![text(other)],
    }
}

fn named<'a>(attributes: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(move |attribute| attribute.path().is_ident(name))
}

fn gate(attributes: &[Attribute]) -> String {
    named(attributes, "cfg").map(text).collect()
}

fn is_open(attributes: &[Attribute]) -> bool {
    named(attributes, "non_exhaustive").next().is_some()
}

/// Worded as a written `impl` is, since a caller can't tell them apart.
fn derived(attributes: &[Attribute], target: &Ident) -> Vec<String> {
    let lists = named(attributes, "derive").map(|it| text(&it.meta.require_list().unwrap().tokens));
    let promise = |name: &str| format!("impl {} {target}", name.trim());
    lists.flat_map(|list| list.split(", ").map(promise).collect::<Vec<_>>()).collect()
}

/// One line for each spelling of a flag, for whether it takes a value, and for each of its
/// aliases, variables, defaults and listed values.
fn flag_promises(help: &str) -> BTreeSet<String> {
    let mut flags: Vec<(&str, String)> = Vec::new();
    for line in help.lines() {
        let (entry, indent) = (line.trim_start(), line.len() - line.trim_start().len());
        if entry.starts_with('-') && indent <= 6 {
            let (spelling, about) = entry.split_once("  ").unwrap_or((entry, ""));
            flags.push((spelling, about.into()));
        } else if let Some((_, about)) = flags.last_mut() {
            *about += &format!(" {entry}");
        }
    }
    let mut promises = BTreeSet::new();
    for (spelling, about) in flags {
        let (names, value) = spelling.split_at(spelling.find(['<', '[']).unwrap_or(spelling.len()));
        let (names, takes) = (names.trim().split(", "), value.chars().next());
        let long = names.clone().last().unwrap();
        promises.extend(names.map(|name| format!("{name} is {long}, taking {takes:?}")));
        let notes = about.split('[').filter_map(|note| note.split_once(']')?.0.split_once(": "));
        for (kind, values) in notes {
            promises.extend(values.split(", ").map(|value| format!("{long} {kind}: {value}")));
        }
    }
    promises
}

#[test]
fn each_kind_of_break_is_seen_and_an_addition_is_none() {
    let items = "#[derive(Clone)] pub struct A; pub enum E { X } pub trait T { fn f(&self) {} }
        impl A { pub fn new(n: u8) -> Self {} } impl Send for A {} pub use a::{B, C};";
    let flags = "  -a, --all <N>\n          All [env: ALL] [default: 1]\n      --on  On";
    type Promises = fn(&str) -> BTreeSet<String>;
    let (of_items, of_flags): (Promises, Promises) = (item_promises, flag_promises);
    for (promises, released, old, new, breaks) in [
        (of_items, items, "n: u8", "n: u16", true),
        (of_items, items, "Clone", "Debug", true),
        (of_items, items, "{ X }", "{ X, Y }", true),
        (of_items, items, "(&self) {}", "(&self) {} fn g();", true),
        (of_items, items, "impl Send for A {}", "", true),
        (of_items, items, "B, C", "B", true),
        (of_items, items, "pub use", "#[cfg(feature = \"x\")] pub use", true),
        (of_items, items, "n: u8", "mut count: u8,", false),
        (of_items, items, "(&self) {}", "(&self) {} fn g() {}", false),
        (of_items, items, "Clone", "Debug, Clone", false),
        (of_items, items, "#[derive(Clone)]", "impl Clone for A {}", false),
        (of_flags, flags, "-a, ", "    ", true),
        (of_flags, flags, "--on ", "--on <X> ", true),
        (of_flags, flags, "default: 1", "default: 2", true),
        (of_flags, flags, "[env: ALL]", "", true),
        (of_flags, flags, "<N>\n          All", "<COUNT>  Every one", false),
    ] {
        let lost = broken(promises, released, &released.replace(old, new));
        assert_eq!(!lost.is_empty(), breaks, "{old} to {new}: {lost:?}");
    }
}

/// A listing does not show these, since they follow from private fields.
#[test]
fn released_types_still_cross_threads() {
    use es_pipe_client as client;
    use es_pipe_core as core;
    use es_pipe_lifecycle as lifecycle;
    use es_pipe_sinks as sinks;
    use es_pipe_sources as sources;

    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    fn gives_a_sendable_future<T, F: Send>(_: impl FnOnce(T) -> F) {}

    shared::<(core::Record, core::Rejection, core::Error, core::RunError, core::Report)>();
    shared::<(core::SourceContext, core::SinkContext, core::JobStatus, core::RetryPolicy)>();
    shared::<(client::Client, client::Target, client::ConnectionOptions, client::Reply)>();
    shared::<(sources::IndexSource, sources::IndexSourceBuilder, sources::FileSourceBuilder)>();
    shared::<(sinks::LokiSinkBuilder, sinks::LokiSurvey, sinks::OutputFormat, sinks::Labels)>();
    shared::<(lifecycle::IndexCopy, lifecycle::LoadError, lifecycle::LoadReport)>();
    sent::<(core::Batch, core::Pipeline, sources::FileSource, lifecycle::Load, lifecycle::Plan)>();
    gives_a_sendable_future(core::Pipeline::run);
    gives_a_sendable_future(lifecycle::Load::run);
    gives_a_sendable_future(lifecycle::Plan::apply);
}
