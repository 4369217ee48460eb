//! Stands in for a node: runs each pod's command as a local process, and reports how it ended.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result};
use base64::Engine;
use es_pipe_testkit::launch::ControlPlane;
use serde_json::{Value, json};

const NAMESPACE: &str = "api/v1/namespaces/default";

pub(super) struct Kubelet<'a> {
    plane: &'a ControlPlane,
    release: &'a str,
    binary: PathBuf,
    folder: &'a Path,
    running: BTreeMap<String, Child>,
    ended: BTreeMap<String, i32>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is not text"))
}

impl<'a> Kubelet<'a> {
    pub(super) fn new(
        plane: &'a ControlPlane,
        release: &'a str,
        binary: PathBuf,
        folder: &'a Path,
    ) -> Self {
        Self { plane, release, binary, folder, running: BTreeMap::new(), ended: BTreeMap::new() }
    }

    pub(super) fn selector(&self) -> String {
        format!("labelSelector=app.kubernetes.io/instance={}", self.release)
    }

    /// Starts new pods, and reports those that have ended.
    pub(super) fn sync(&mut self) -> Result<()> {
        let pods =
            self.plane.call("GET", &format!("{NAMESPACE}/pods?{}", self.selector()), None)?;
        for pod in items(&pods["items"]) {
            let name = text(&pod["metadata"]["name"])?;
            let status = match self.running.get_mut(name).map(Child::try_wait).transpose()? {
                None if !self.ended.contains_key(name) => {
                    self.running.insert(name.into(), self.command(pod)?.spawn()?);
                    json!({ "phase": "Running" })
                }
                Some(Some(exit)) => {
                    let code = exit.code().unwrap_or(128 + exit.signal().unwrap_or_default());
                    self.running.remove(name);
                    self.ended.insert(name.into(), code);
                    let container = &pod["spec"]["containers"][0];
                    let state = json!({ "name": container["name"], "image": container["image"], "state": { "terminated": { "exitCode": code } } });
                    json!({ "phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [state] })
                }
                _ => continue,
            };
            self.plane.call(
                "PATCH",
                &format!("{NAMESPACE}/pods/{name}/status"),
                Some(json!({ "status": status })),
            )?;
        }
        Ok(())
    }

    fn command(&self, pod: &Value) -> Result<Command> {
        let (container, mut variables) = (&pod["spec"]["containers"][0], BTreeMap::new());
        for source in items(&container["envFrom"]) {
            variables.extend(self.secret(&source["secretRef"]["name"])?);
        }
        for variable in items(&container["env"]) {
            let (from, reference) =
                (&variable["valueFrom"], &variable["valueFrom"]["secretKeyRef"]);
            let value = match from["fieldRef"]["fieldPath"]
                .as_str()
                .and_then(|path| path.split('\'').nth(1))
            {
                Some(key) => text(&pod["metadata"]["annotations"][key])?.to_owned(),
                None => self
                    .secret(&reference["name"])?
                    .remove(text(&reference["key"])?)
                    .context("no such key")?,
            };
            variables.insert(text(&variable["name"])?.to_owned(), value);
        }
        let mut command = Command::new(&self.binary);
        for argument in items(&container["args"]) {
            let expand = |argument: String, (name, value): (&String, &String)| {
                argument.replace(&format!("$({name})"), value)
            };
            command.arg(variables.iter().fold(text(argument)?.to_owned(), expand));
        }
        command.env_clear().envs(variables).current_dir(self.folder);
        Ok(command)
    }

    fn secret(&self, name: &Value) -> Result<BTreeMap<String, String>> {
        let secret =
            self.plane.call("GET", &format!("{NAMESPACE}/secrets/{}", text(name)?), None)?;
        let decode = |value| {
            Ok(String::from_utf8(base64::engine::general_purpose::STANDARD.decode(text(value)?)?)?)
        };
        let entries = secret["data"].as_object().into_iter().flatten();
        entries.map(|(key, value)| decode(value).map(|value| (key.clone(), value))).collect()
    }

    /// `kill -9`. Gives whether there was a pod to kill.
    pub(super) fn kill_one(&mut self) -> Result<bool> {
        Ok(self.running.values_mut().next().map(Child::kill).transpose()?.is_some())
    }

    pub(super) fn exit_codes(&self) -> Vec<i32> {
        let mut codes: Vec<_> = self.ended.values().copied().collect();
        codes.sort_unstable();
        codes
    }
}

impl Drop for Kubelet<'_> {
    fn drop(&mut self) {
        self.running.values_mut().for_each(|child| drop(child.kill()));
    }
}
