//! The hosts of a URL, and the order in which they are tried.

use url::Url;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::destination_url::EXPECTED_DESTINATION;
use crate::base::settings::url::parse_url_with_hosts;
use crate::base::tls::Tls;
use crate::messages::sink::SinkUrl;

/// One URL for each host. There is at least one.
pub fn node_urls(destination: &SinkUrl) -> Result<Vec<Url>> {
    let urls = parse_url_with_hosts(destination.text)
        .map_err(|problem| destination.invalid(format!("{problem}; {}", EXPECTED_DESTINATION)))?;
    if urls.iter().any(|url| url.host_str().is_none_or(str::is_empty)) {
        return Err(destination.invalid(EXPECTED_DESTINATION));
    }
    Ok(urls)
}

/// With a certificate and no user, the certificate is the login.
pub fn logs_in_by_certificate(url: &Url, tls: &Tls) -> bool {
    tls.identity.is_some() && url.username().is_empty()
}

#[derive(Clone)]
pub struct Nodes<N> {
    all: Vec<N>,
    /// The one that answered last.
    current: Option<usize>,
}

impl<N> Nodes<N> {
    /// `all` is not empty.
    pub fn new(all: Vec<N>) -> Self {
        Self { all, current: None }
    }

    pub fn all(&self) -> &[N] {
        &self.all
    }

    pub fn has_answered(&self) -> bool {
        self.current.is_some()
    }

    /// The node that answered last, or else the first.
    pub fn current(&self) -> &N {
        &self.all[self.current.unwrap_or(0)]
    }

    /// Tries each node until one answers. The last one that did comes last, as a node that is cut off from the others
    /// can answer and yet take no message.
    pub fn connect<T>(&mut self, mut attempt: impl FnMut(&N) -> Result<T>) -> Result<T> {
        let first = self.current.map_or(0, |current| current + 1);
        let mut failures: Vec<Error> = Vec::new();
        for index in (first..first + self.all.len()).map(|index| index % self.all.len()) {
            match attempt(&self.all[index]) {
                Ok(connected) => {
                    self.current = Some(index);
                    return Ok(connected);
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => failures.push(error),
                Err(error) => return Err(error),
            }
        }
        let last = failures.pop().expect("there is a node");
        if failures.is_empty() {
            return Err(last);
        }
        let earlier: Vec<_> = failures.iter().map(Error::message).collect();
        Err(Error::unavailable(format!("{}; {last}", earlier.join("; "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_connection_starts_with_the_next_node() {
        let mut nodes = Nodes::new(vec!["a", "b", "c"]);
        let mut connect_without = |down: &str| {
            let attempt =
                |&node: &&'static str| if down.contains(node) { Err(Error::unavailable(node)) } else { Ok(node) };
            nodes.connect(attempt).map_err(|error| error.to_string())
        };
        assert_eq!(connect_without(""), Ok("a"));
        assert_eq!(connect_without("b"), Ok("c"));
        assert_eq!(connect_without("ab"), Ok("c"));
        assert_eq!(connect_without("abc"), Err("a; b; c".into()));
    }
}
