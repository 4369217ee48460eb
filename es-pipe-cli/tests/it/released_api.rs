//! The flags that a script written against the last release may rely on are all still there.
//!
//! `api/released` has that release's help, and its README says how programs are guarded.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::support::repository;

/// Of the help in `api/released`, so that nothing rewrites it by accident.
const RELEASED_SHA256: &str = "4511a8a503899dc376158d98f29e2d40eee4d10e54e3820ad11d6e7f8d1e0a81";

const LISTINGS: [&str; 4] =
    ["help-load.txt", "help-migrate.txt", "help-pipe.txt", "help-status.txt"];

fn read(folder: &str, name: &str) -> String {
    std::fs::read_to_string(repository().join(folder).join(name)).unwrap()
}

#[test]
fn the_released_listings_are_untouched() {
    let all = LISTINGS.map(|name| read("api/released", name)).concat();
    let hash: String = Sha256::digest(all).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hash, RELEASED_SHA256);
}

#[test]
fn no_released_flag_is_broken() {
    for name in LISTINGS {
        let lost = broken(&read("api/released", name), &read("api", name));
        assert!(lost.is_empty(), "api/{name} breaks the release: {lost:#?}");
    }
}

fn broken(released: &str, now: &str) -> Vec<String> {
    flag_promises(released).difference(&flag_promises(now)).cloned().collect()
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
fn each_kind_of_break_is_seen_and_new_wording_is_none() {
    let released = "  -a, --all <N>\n          All [env: ALL] [default: 1]\n      --on  On";
    for (old, new, breaks) in [
        ("-a, ", "    ", true),
        ("--on ", "--on <X> ", true),
        ("default: 1", "default: 2", true),
        ("[env: ALL]", "", true),
        ("<N>\n          All", "<COUNT>  Every one", false),
    ] {
        let lost = broken(released, &released.replace(old, new));
        assert_eq!(!lost.is_empty(), breaks, "{old} to {new}: {lost:?}");
    }
}
