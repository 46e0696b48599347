//! URLs as people type them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

/// The password need not be escaped: it is whatever lies between the first colon and the last `@`.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let escaped = with_escaped_account(text);
    Url::parse(escaped.as_deref().unwrap_or(text)).map_err(|error| format!("it is no valid URL ({error})"))
}

/// `None` if the URL has no user with a password.
fn with_escaped_account(text: &str) -> Option<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%');
    let (scheme, rest) = text.split_once("://")?;
    let (account, address) = rest.rsplit_once('@')?;
    let (user, password) = account.split_once(':')?;
    // In `http://host:8080/a@b`, what follows the colon is a port and a path.
    let starts_with_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    if user.contains('/') || scheme.starts_with("http") && starts_with_port {
        return None;
    }
    let user = utf8_percent_encode(user, ESCAPED);
    let password = utf8_percent_encode(password, ESCAPED);
    Some(format!("{scheme}://{user}:{password}@{address}"))
}

pub fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
