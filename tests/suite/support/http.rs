//! An HTTP receiver that records what it is sent, and a client for the status page.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

#[derive(Clone, Debug)]
pub struct Request {
    /// The path and the query.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub began: Instant,
    pub ended: Instant,
    /// The status, any header lines after it, and perhaps an empty line and a body.
    pub answer: String,
}

impl Request {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    /// With a folder of certificates it speaks TLS.
    pub fn start(certificates: Option<&Path>, answer: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let answer = Arc::new(answer);
        let receiver = Self { port: listener.local_addr().unwrap().port(), requests: requests.clone() };
        let tls = certificates.map(|folder| {
            let mut builder = SslAcceptor::mozilla_intermediate(SslMethod::tls()).unwrap();
            builder.set_private_key_file(folder.join("server.key"), SslFiletype::PEM).unwrap();
            builder.set_certificate_chain_file(folder.join("server.pem")).unwrap();
            builder.build()
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let requests = requests.clone();
                let answer = answer.clone();
                let tls = tls.clone();
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(stream).ok()?, &*answer, &requests),
                    None => serve(stream, &*answer, &requests),
                });
            }
        });
        receiver
    }

    /// In the order in which they were answered.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn accepted(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.answer.starts_with('2')).collect()
    }
}

fn serve(stream: impl Read + Write, answer: &dyn Fn(&Request) -> String, requests: &Mutex<Vec<Request>>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let headers: BTreeMap<_, _> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?];
        stream.read_exact(&mut body).ok()?;
        let mut request = Request {
            target: head.first()?.split(' ').nth(1)?.to_owned(),
            headers,
            body,
            began: Instant::now(),
            ended: Instant::now(),
            answer: String::new(),
        };
        request.answer = answer(&request);
        request.ended = Instant::now();
        let (head, body) = request.answer.split_once("\r\n\r\n").unwrap_or((&request.answer, ""));
        let response = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        requests.lock().unwrap().push(request);
        stream.get_mut().write_all(response.as_bytes()).ok()?;
    }
}

/// The status and the body.
pub fn get(port: u16, path: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    let mut response = String::new();
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
        .and_then(|()| stream.read_to_string(&mut response))
        .ok()?;
    Some((response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.to_owned()))
}

/// The page on this port, once a browser has run its script.
pub fn rendered_page(port: u16, fragment: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ];
    let mut browser = std::process::Command::new("chromium");
    browser.args(["--headless", "--no-sandbox", "--virtual-time-budget=1500", "--dump-dom"]).args(offline);
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    super::output_of(browser.arg(format!("http://127.0.0.1:{port}/{fragment}")))
}
