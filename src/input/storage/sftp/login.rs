//! Opens an SFTP session: the host's key is checked first, and only then is a key, an agent or a password tried.

use ssh2::{ErrorCode, Session};

use super::host_key::Trust;
use super::settings::{Settings, in_ssh_folder};
use crate::base::error::{Error, Remedy, Result};
use crate::base::net;
use crate::base::settings::Secret;

const CHECK_SSH_LOGIN: Remedy = Remedy::new("Check SSH_KEY_FILE, SSH_KEY_PASSPHRASE or SSH_PASSWORD");

pub fn connect(settings: &Settings) -> Result<ssh2::Sftp> {
    let broken = |error: ssh2::Error| settings.unreachable(error);
    let trust = Trust::load(settings)?;
    let mut algorithms = trust.key_algorithms().into_iter().peekable();
    let session = loop {
        let mut session = Session::new().map_err(broken)?;
        session.set_tcp_stream(
            net::connect(&settings.host, settings.port, settings.timeout)
                .map_err(|error| settings.unreachable(error))?,
        );
        session.set_timeout(settings.timeout.as_millis().try_into().unwrap_or(u32::MAX));
        session.method_pref(ssh2::MethodType::HostKey, &algorithms.next().unwrap_or_default()).map_err(broken)?;
        session.handshake().map_err(broken)?;
        match trust.verify(&session, settings) {
            Ok(()) => break session,
            Err(refusal) if algorithms.peek().is_none() => return Err(refusal),
            Err(_) => {}
        }
    };
    authenticate(&session, settings)?;
    session.sftp().map_err(broken)
}

fn authenticate(session: &Session, settings: &Settings) -> Result<()> {
    /// libssh2's codes for a failed send, a timeout, a disconnect, a socket's timeout and a failed receive.
    const SOCKET_FAILURES: [i32; 5] = [-7, -9, -13, -30, -43];
    let user = &settings.user;
    let mut tried = Vec::new();
    let mut attempt = |what: String, result: Result<(), ssh2::Error>| match result {
        Ok(()) => Ok(true),
        Err(error) if matches!(error.code(), ErrorCode::Session(code) if SOCKET_FAILURES.contains(&code)) => {
            Err(settings.unreachable(error))
        }
        Err(error) if error.message().contains("private key") => {
            tried.push(format!("{what}: it needs another passphrase, or is no private key"));
            Ok(false)
        }
        Err(error) => {
            tried.push(format!("{what}: {}", error.message()));
            Ok(false)
        }
    };

    let by_default = settings.key_file.is_none() && settings.password.is_none();
    if by_default
        && std::env::var_os("SSH_AUTH_SOCK").is_some()
        && attempt("the agent".into(), by_agent(session, user))?
    {
        return Ok(());
    }
    let defaults = ["id_ed25519", "id_ecdsa", "id_rsa"]
        .into_iter()
        .filter_map(in_ssh_folder)
        .filter(|path| by_default && path.exists());
    for key in settings.key_file.clone().into_iter().chain(defaults) {
        let passphrase = settings.passphrase.as_ref().map_or("", Secret::expose);
        if attempt(key.display().to_string(), session.userauth_pubkey_file(user, None, &key, Some(passphrase)))? {
            return Ok(());
        }
    }
    if let Some(password) = &settings.password
        && attempt("the password".into(), session.userauth_password(user, password.expose()))?
    {
        return Ok(());
    }
    let tried = if tried.is_empty() { "there is no key, agent or password to try".into() } else { tried.join("; ") };
    let message = format!("{}:{} refused the login of {user} ({tried})", settings.host, settings.port);
    Err(Error::usage(message).with_remedy(CHECK_SSH_LOGIN))
}

/// Tries every identity, where the library's shortcut tries only the first.
fn by_agent(session: &Session, user: &str) -> Result<(), ssh2::Error> {
    let mut agent = session.agent()?;
    agent.connect()?;
    agent.list_identities()?;
    const INVALID: ErrorCode = ErrorCode::Session(-34);
    let mut last_error = ssh2::Error::new(INVALID, "it holds no key");
    for identity in agent.identities()? {
        match agent.userauth(user, &identity) {
            Ok(()) => return Ok(()),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}
