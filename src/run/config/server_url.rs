//! A server's URL in `BINLOG_SOURCE`, which is short for the settings of that server.

use super::names::Values;
use crate::base::error::{Error, Result};
use crate::base::settings::url::{parse_url_with_hosts, unescaped};

const SOURCE: &str = "BINLOG_SOURCE";
/// Before a name, it makes that of a pair which says that the URL has given that setting. No variable can be called so.
const FROM_URL: &str = "from the URL: ";

/// The settings that the URL stands for. There are none if the source is no server's URL.
fn settings_in_url(values: &Values) -> Result<Values> {
    let is_server = |text: &&str| {
        text.split_once("://").is_some_and(|(scheme, _)| ["mariadb", "mysql"].contains(&&*scheme.to_lowercase()))
    };
    let Some(text) = values.get(SOURCE).map(|text| text.trim()).filter(is_server) else { return Ok(Values::new()) };
    let invalid = |problem: &str| Error::usage(format!("{SOURCE}: {problem}"));
    let urls = parse_url_with_hosts(text).map_err(|problem| invalid(&problem))?;
    let address = |url: &url::Url| {
        let host = url.host_str().filter(|host| !host.is_empty())?;
        Some(url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")))
    };
    let hosts: Vec<_> =
        urls.iter().map(address).collect::<Option<_>>().ok_or_else(|| invalid("its URL has no host"))?;
    let url = &urls[0];
    if url.query().is_some() || url.fragment().is_some() {
        return Err(invalid("its URL takes no options; for TLS, set DATABASE_SSL_MODE and DATABASE_SSL_CA"));
    }
    let settings = [
        (SOURCE, "server".to_owned()),
        ("DATABASE_HOST", hosts.join(",")),
        ("DATABASE_USER", unescaped(url.username())),
        ("DATABASE_PASSWORD", unescaped(url.password().unwrap_or_default())),
        ("DATABASE_NAME", unescaped(url.path().trim_matches('/'))),
    ];
    Ok(settings
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.to_owned(), value))
        .collect())
}

/// Puts the settings of the layer's URL in its place, and takes from `below` those of a URL that the layer overrules.
pub fn expand_server_url(layer: &mut Values, below: &mut Values) -> Result<()> {
    let settings = settings_in_url(layer)?;
    if let Some(name) = settings.keys().find(|name| *name != SOURCE && layer.contains_key(*name)) {
        return Err(Error::usage(format!("both {name} and the URL in {SOURCE} give that setting; keep one")));
    }
    let given_below: Vec<_> = below.keys().filter_map(|mark| mark.strip_prefix(FROM_URL)).map(String::from).collect();
    for name in given_below.iter().filter(|name| layer.contains_key(SOURCE) || layer.contains_key(*name)) {
        below.remove(name);
        below.remove(&format!("{FROM_URL}{name}"));
    }
    layer.extend(settings.keys().map(|name| (format!("{FROM_URL}{name}"), "true".to_owned())));
    layer.extend(settings);
    Ok(())
}

/// The same for a URL that was read from its file again. What has overruled a part of it still does.
pub fn renew_server_url(values: &mut Values) -> Result<()> {
    let mut settings = settings_in_url(values)?;
    settings.retain(|name, _| values.contains_key(&format!("{FROM_URL}{name}")));
    values.extend(settings);
    Ok(())
}
