//! Secrets in the system's keyring. Each system has a resolver of its own name.

use std::io;

const RESOLVER: &str = if cfg!(target_os = "macos") {
    "keychain"
} else if cfg!(windows) {
    "credential_manager"
} else {
    "secret_service"
};

pub(super) fn secret(resolver: &str, entry: &str) -> io::Result<String> {
    if resolver != RESOLVER {
        return Err(io::Error::other(format!("this system's keyring is `{RESOLVER}`")));
    }
    let (service, account) = entry
        .split_once('/')
        .filter(|(service, account)| !service.is_empty() && !account.is_empty())
        .ok_or_else(|| io::Error::other("write the entry as SERVICE/ACCOUNT"))?;
    look_up(service, account)
}

#[cfg(any(target_os = "macos", windows))]
fn look_up(service: &str, account: &str) -> io::Result<String> {
    #[cfg(target_os = "macos")]
    use apple_native_keyring_store::keychain::Store;
    use keyring_core::api::CredentialStoreApi;
    #[cfg(windows)]
    use windows_native_keyring_store::Store;

    Store::new()
        .and_then(|store| store.build(service, account, None)?.get_password())
        .map_err(|cause| io::Error::other(cause.to_string()))
}

/// Asks libsecret's command, which spares the build a D-Bus client and its runtime.
#[cfg(not(any(target_os = "macos", windows)))]
fn look_up(service: &str, account: &str) -> io::Result<String> {
    // Long enough for a person to unlock the keyring.
    let patience = std::time::Duration::from_secs(120);
    let ask = |attribute| {
        let arguments = ["lookup", "--", "service", service, attribute, account];
        super::command::output("secret-tool", &arguments, patience)
    };
    // Programs that store secrets call the account by either name.
    let found = match ask("username") {
        Err(cause) if cause.kind() == io::ErrorKind::Other => ask("account"),
        found => found,
    };
    found.map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => {
            io::Error::other("it needs `secret-tool`; install libsecret-tools or libsecret")
        }
        io::ErrorKind::Other => io::Error::other(format!(
            "the keyring is locked, is not running or has no such entry ({cause})"
        )),
        _ => cause,
    })
}
