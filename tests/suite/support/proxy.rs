//! A TCP proxy that can cut its connections, or swallow their bytes in silence.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Shared {
    /// Each connection's client side, and whether it is stalled.
    open: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    is_down: AtomicBool,
    downloaded: AtomicU64,
    /// A connection is cut once the server has sent it this much, unless this is 0.
    allowance: AtomicU64,
    /// The same for a pause, which lasts until this is 0 again.
    pause_after: AtomicU64,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::<Shared>::default();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().filter(|_| !shared.is_down.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let stalled = Arc::<AtomicBool>::default();
                shared.open.lock().unwrap().push((client.try_clone().unwrap(), stalled.clone()));
                for (from, to, is_download) in
                    [(client.try_clone().unwrap(), server.try_clone().unwrap(), false), (server, client, true)]
                {
                    let shared = shared.clone();
                    let stalled = stalled.clone();
                    std::thread::spawn(move || relay(from, to, is_download.then_some(&shared), &stalled));
                }
            }
        });
        proxy
    }

    pub fn cut(&self) {
        self.shared.open.lock().unwrap().drain(..).for_each(|(stream, _)| _ = stream.shutdown(Shutdown::Both));
    }

    pub fn stall(&self) {
        self.shared.open.lock().unwrap().iter().for_each(|(_, stalled)| stalled.store(true, SeqCst));
    }

    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, SeqCst);
        self.cut();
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
