//! URLs in settings. No error shows any part of one, as it may have a password.

use percent_encoding::percent_decode_str;
use url::Url;

const ESCAPES: &str = "in a user or a password, write %40 for @, %2F for /, %3F for ? and %23 for #";

pub fn parse_url(text: &str) -> Result<Url, String> {
    let hint = if text.contains('@') { format!("; {ESCAPES}") } else { String::new() };
    let url = Url::parse(text).map_err(|error| format!("it is no valid URL ({error}){hint}"))?;
    // The start of a password would pass for a host and a port, and be shown as those. Only HTTP has a use for a later @.
    if !url.scheme().starts_with("http") && url.has_host() && url[url::Position::BeforePath..].contains('@') {
        return Err(format!("it has an @ after its host{hint}"));
    }
    Ok(url)
}

/// One URL for each host of `scheme://user:password@a:1,b:2/path`. There is at least one.
pub fn parse_url_with_hosts(text: &str) -> Result<Vec<Url>, String> {
    let after_scheme = text.find("://").map_or(0, |colon| colon + "://".len());
    let end = text[after_scheme..].find(['/', '?', '#']).map_or(text.len(), |length| after_scheme + length);
    let start = text[..end].rfind('@').map_or(after_scheme, |at| at + 1);
    let with_host = |host: &str| parse_url(&[&text[..start], host.trim(), &text[end..]].concat());
    text[start..end].split(',').map(with_host).collect()
}

pub fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
