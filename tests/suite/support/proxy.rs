//! A TCP proxy, or load balancer, that can cut its connections, or swallow their bytes in silence.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Shared {
    open: Mutex<Vec<Link>>,
    is_down: AtomicBool,
    /// New connections go to this port, unless it is 0.
    diverted_to: AtomicU16,
    downloaded: AtomicU64,
    /// A connection is cut once the server has sent it this much, unless this is 0.
    allowance: AtomicU64,
    /// The same for a pause, which lasts until this is 0 again.
    pause_after: AtomicU64,
}

/// One connection. A direction that is stalled swallows its bytes.
struct Link {
    client: TcpStream,
    is_upload_stalled: Arc<AtomicBool>,
    is_download_stalled: Arc<AtomicBool>,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        Self::balancing(vec![target])
    }

    /// Gives each connection to the next of the ports.
    pub fn balancing(targets: Vec<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::<Shared>::default();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        std::thread::spawn(move || {
            let clients = listener.incoming().flatten().filter(|_| !shared.is_down.load(SeqCst));
            for (client, target) in clients.zip(targets.into_iter().cycle()) {
                let target = Some(shared.diverted_to.load(SeqCst)).filter(|&port| port != 0).unwrap_or(target);
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let link = Link {
                    client: client.try_clone().unwrap(),
                    is_upload_stalled: Arc::default(),
                    is_download_stalled: Arc::default(),
                };
                let upload =
                    (client.try_clone().unwrap(), server.try_clone().unwrap(), false, link.is_upload_stalled.clone());
                let download = (server, client, true, link.is_download_stalled.clone());
                shared.open.lock().unwrap().push(link);
                for (from, to, is_download, stalled) in [upload, download] {
                    let shared = shared.clone();
                    std::thread::spawn(move || relay(from, to, is_download.then_some(&shared), &stalled));
                }
            }
        });
        proxy
    }

    pub fn cut(&self) {
        self.shared.open.lock().unwrap().drain(..).for_each(|link| _ = link.client.shutdown(Shutdown::Both));
    }

    pub fn stall(&self) {
        self.swallow_answers();
        self.shared.open.lock().unwrap().iter().for_each(|link| link.is_upload_stalled.store(true, SeqCst));
    }

    /// The present connections go on to deliver what their clients send, and nothing comes back.
    pub fn swallow_answers(&self) {
        self.shared.open.lock().unwrap().iter().for_each(|link| link.is_download_stalled.store(true, SeqCst));
    }

    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, SeqCst);
        self.cut();
    }

    pub fn divert(&self, port: u16) {
        self.shared.diverted_to.store(port, SeqCst);
    }

    pub fn cut_after(&self, bytes: u64) {
        self.shared.allowance.store(bytes, SeqCst);
    }

    pub fn hold_after(&self, bytes: u64) {
        self.shared.pause_after.store(bytes, SeqCst);
    }

    /// What the server has sent since this was last asked.
    pub fn take_downloaded(&self) -> u64 {
        self.shared.downloaded.swap(0, SeqCst)
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, download: Option<&Shared>, stalled: &AtomicBool) {
    let mut buffer = [0; 16 << 10];
    let mut total = 0;
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        total += length as u64;
        download.inspect(|shared| _ = shared.downloaded.fetch_add(length as u64, SeqCst));
        while download.is_some_and(|shared| (1..total).contains(&shared.pause_after.load(SeqCst))) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let is_over = download.is_some_and(|shared| (1..total).contains(&shared.allowance.load(SeqCst)));
        if is_over || !stalled.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
