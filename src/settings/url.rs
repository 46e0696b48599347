//! URLs as people type them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

/// The password need not be escaped: it is whatever lies between the first colon and the last `@`.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let escaped = with_escaped_account(text);
    Url::parse(escaped.as_deref().unwrap_or(text)).map_err(|error| format!("it is no valid URL ({error})"))
}

/// One URL for each host of `scheme://user:password@a:1,b:2/path`. There is at least one.
pub fn parse_url_with_hosts(text: &str) -> Result<Vec<Url>, String> {
    let after_scheme = text.find("://").map_or(0, |colon| colon + "://".len());
    let escaped = with_escaped_account(text);
    let text = escaped.as_deref().unwrap_or(text);
    let end = text[after_scheme..].find(['/', '?', '#']).map_or(text.len(), |length| after_scheme + length);
    let start = text[..end].rfind('@').map_or(after_scheme, |at| at + 1);
    let with_host = |host: &str| parse_url(&[&text[..start], host.trim(), &text[end..]].concat());
    text[start..end].split(',').map(with_host).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_account_and_the_path() {
        for (text, expected) in [
            ("amqp://h", "amqp://h"),
            ("amqp://a,b:2/v,w?x=1,2", "amqp://a/v,w?x=1,2 amqp://b:2/v,w?x=1,2"),
            ("amqp://u:p,/@q@a:1, [::1]:2/", "amqp://u:p%2C%2F%40q@a:1/ amqp://u:p%2C%2F%40q@[::1]:2/"),
            ("amqp://u@a,b", "amqp://u@a amqp://u@b"),
        ] {
            let urls: Vec<String> = parse_url_with_hosts(text).unwrap().into_iter().map(Url::into).collect();
            assert_eq!(urls.join(" "), expected);
        }
    }
}
