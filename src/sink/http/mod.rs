//! HTTP: requests in parallel lanes, each of which keeps its own order and retries by itself.

mod lane;
mod request;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, Method, StatusCode, Url, redirect};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::{Ack, BatchSlice, Common, Limits, Sink, Task, within};
use crate::error::{Error, Result};
use lane::{Job, Lane, Trouble};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Json,
    DmuxV1,
    DmuxV2,
    Foxtrot,
}

#[derive(Clone)]
pub struct Settings {
    pub url: Url,
    pub style: Style,
    pub method: Method,
    pub headers: HeaderMap,
    /// Certificates in PEM to trust beside the system's.
    pub ca: Option<String>,
    pub lanes: usize,
    pub round_robin: bool,
    /// `None` backs off.
    pub retry_interval: Option<Duration>,
    pub dead_letter_statuses: Vec<u16>,
}

/// A parcel, and where its verdict goes.
type Submission = (BatchSlice, oneshot::Sender<Ack>);

pub struct Http {
    settings: Arc<Settings>,
    common: Common,
    runtime: Handle,
    jobs: Option<(mpsc::UnboundedSender<Submission>, Vec<Task>)>,
    pending: VecDeque<oneshot::Receiver<Ack>>,
    trouble: Arc<Trouble>,
}

impl Http {
    pub fn new(settings: Settings, common: Common, runtime: Handle) -> Self {
        Self {
            settings: Arc::new(settings),
            common,
            runtime,
            jobs: None,
            pending: VecDeque::new(),
            trouble: Arc::default(),
        }
    }

    fn client(&self) -> reqwest::Result<Client> {
        // Any other redirect would turn the POST into a GET, or take the changes and the headers to another host.
        let origin = self.settings.url.origin();
        let policy = redirect::Policy::custom(move |attempt| {
            let keeps_method =
                matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            if keeps_method && attempt.url().origin() == origin && attempt.previous().len() < 5 {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let certificates =
            self.settings.ca.as_ref().map(|pem| Certificate::from_pem_bundle(pem.as_bytes())).transpose()?;
        let builder =
            Client::builder().user_agent(concat!("binferry/", env!("CARGO_PKG_VERSION"))).timeout(self.common.timeout);
        builder.redirect(policy).referer(false).tls_certs_merge(certificates.unwrap_or_default()).build()
    }
}

/// Hands each parcel to its lane. One that may concern the rows of several lanes goes alone.
async fn dispatch(
    mut inbox: mpsc::UnboundedReceiver<Submission>,
    lanes: Vec<mpsc::UnboundedSender<Job>>,
    round_robin: bool,
) {
    const ALL: u32 = 1 << 24;
    // A job holds one permit until it is done, or all of them if it must be alone.
    let in_flight = Arc::new(Semaphore::new(ALL as usize));
    while let Some((parcel, verdict)) = inbox.recv().await {
        let envelope = parcel.batch.messages()[parcel.range.start];
        let lane_of = |hash: u32| if round_robin { parcel.sequence as usize } else { hash as usize } % lanes.len();
        let lane = lane_of(envelope.route.hash);
        let alone = envelope.from_statement || parcel.follows_ddl || lane != lane_of(envelope.route.former_hash);
        let Ok(permit) = in_flight.clone().acquire_many_owned(if alone { ALL } else { 1 }).await else { return };
        let _ = lanes[lane].send(Job { parcel, verdict, _permit: permit });
    }
}

impl Sink for Http {
    fn open(&mut self) -> Result<()> {
        self.close();
        let client = self.client().map_err(|error| {
            Error::usage(format!("HTTP cannot be set up; check PRODUCER_CA_FILE: {}", lane::reason(error)))
        })?;
        let (mut senders, mut tasks) = (Vec::new(), Vec::new());
        for number in 0..self.settings.lanes {
            let (sender, inbox) = mpsc::unbounded_channel();
            let lane = Lane {
                number,
                client: client.clone(),
                settings: self.settings.clone(),
                common: self.common.clone(),
                trouble: self.trouble.clone(),
            };
            tasks.push(Task(self.runtime.spawn(lane.run(inbox))));
            senders.push(sender);
        }
        let (jobs, inbox) = mpsc::unbounded_channel();
        tasks.push(Task(self.runtime.spawn(dispatch(inbox, senders, self.settings.round_robin))));
        self.jobs = Some((jobs, tasks));
        Ok(())
    }

    fn limits(&self) -> Limits {
        // Lanes make their own batches, and a small window is quick to drain at a stop.
        let window = self.common.window.min(self.settings.lanes * self.common.batch_rows.max(16) * 4);
        Limits { window, parcel_rows: 1, ..Limits::NONE }
    }

    fn send(&mut self, parcel: BatchSlice) -> Result<()> {
        let (verdict, pending) = oneshot::channel();
        self.pending.push_back(pending);
        let sent = self.jobs.as_ref().and_then(|(jobs, _)| jobs.send((parcel, verdict)).ok());
        sent.ok_or_else(|| Error::unavailable(format!("{} is not connected", self.describe())))
    }

    fn next_verdict(&mut self, patience: Duration) -> Result<Option<Ack>> {
        let Some(verdict) = self.pending.front_mut().and_then(|pending| within(&self.runtime, patience, pending))
        else {
            return Ok(None);
        };
        self.pending.pop_front();
        // A lane gives up only for a reason that no retry mends.
        verdict.map(Some).map_err(|_| {
            Error::usage(format!(
                "{}; check the host in PRODUCER_HOST, or set PRODUCER_CA_FILE",
                self.obstacle().unwrap_or_default()
            ))
        })
    }

    /// A path or a query can hold a token, so only the origin is shown.
    fn describe(&self) -> String {
        self.settings.url.origin().ascii_serialization()
    }

    fn obstacle(&self) -> Option<String> {
        self.trouble.current().map(|reason| format!("{} {reason}", self.describe()))
    }

    fn take_retries(&mut self) -> u64 {
        self.trouble.take_retries()
    }

    fn close(&mut self) {
        self.jobs = None;
        self.pending.clear();
    }
}
