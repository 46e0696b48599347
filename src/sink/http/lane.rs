//! One lane: a request at a time, repeated until the receiver takes or refuses it.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::request::Request;
use super::{Settings, Style};
use crate::sink::{Ack, BatchSlice, Common};
use crate::wait::Backoff;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Job {
    pub parcel: BatchSlice,
    pub verdict: oneshot::Sender<Ack>,
    pub _permit: OwnedSemaphorePermit,
}

/// What the lanes that are retrying are up against.
#[derive(Default)]
pub struct Trouble {
    reasons: Mutex<BTreeMap<usize, String>>,
    retries: AtomicU64,
}

impl Trouble {
    fn set(&self, lane: usize, reason: Option<String>) {
        let mut reasons = self.reasons.lock().unwrap_or_else(PoisonError::into_inner);
        self.retries.fetch_add(reason.is_some().into(), Ordering::Relaxed);
        match reason {
            Some(reason) => reasons.insert(lane, reason),
            None => reasons.remove(&lane),
        };
    }

    pub fn current(&self) -> Option<String> {
        self.reasons.lock().unwrap_or_else(PoisonError::into_inner).values().next().cloned()
    }

    pub fn take_retries(&self) -> u64 {
        self.retries.swap(0, Ordering::Relaxed)
    }
}

pub struct Lane {
    pub number: usize,
    pub client: Client,
    pub settings: Arc<Settings>,
    pub common: Common,
    pub trouble: Arc<Trouble>,
}

impl Lane {
    pub async fn run(self, mut inbox: mpsc::UnboundedReceiver<Job>) {
        let mut held = None;
        loop {
            let Some(first) = (if held.is_some() { held.take() } else { inbox.recv().await }) else { return };
            // A batch is whatever has queued up, so none ever waits to be filled.
            let (mut bytes, mut jobs) = (first.parcel.payload(true).len(), vec![first]);
            while jobs.len() < self.common.batch_rows
                && let Ok(next) = inbox.try_recv()
            {
                bytes += next.parcel.payload(true).len();
                if bytes > self.common.batch_bytes || !self.may_join(&jobs, &next.parcel) {
                    held = Some(next);
                    break;
                }
                jobs.push(next);
            }
            if self.settle(jobs).await.is_none() {
                return;
            }
        }
    }

    /// go-dmux's receivers may work on a batch in parallel, since it never holds a key twice.
    fn may_join(&self, jobs: &[Job], next: &BatchSlice) -> bool {
        let hash = |parcel: &BatchSlice| parcel.batch.messages()[parcel.range.start].route.hash;
        let table = |parcel: &BatchSlice| parcel.batch.table(parcel.range.start).clone();
        match self.settings.style {
            Style::Json => true,
            Style::Foxtrot if table(&jobs[0].parcel) != table(next) => false,
            _ => self.settings.round_robin || jobs.iter().all(|job| hash(&job.parcel) != hash(next)),
        }
    }

    /// A refused batch is tried again message by message, so that only the ones at fault become dead letters.
    async fn settle(&self, jobs: Vec<Job>) -> Option<()> {
        let refusal = self.deliver(&jobs).await?;
        let was_batch = jobs.len() > 1;
        for job in jobs {
            let refusal = if refusal.is_some() && was_batch {
                self.deliver(std::slice::from_ref(&job)).await?
            } else {
                refusal.clone()
            };
            let _ = job.verdict.send(refusal.map_or(Ack::Confirmed, Ack::Refused));
        }
        Some(())
    }

    /// The reason if the receiver refused for good; `None` if the lane cannot go on.
    async fn deliver(&self, jobs: &[Job]) -> Option<Option<String>> {
        let parcels: Vec<_> = jobs.iter().map(|job| &job.parcel).collect();
        let request = Request::new(&self.settings, &self.common, self.number, &parcels);
        let mut backoff = Backoff::default();
        let refusal = loop {
            let (problem, asked_pause) = match request.build(&self.client, &self.settings).send().await {
                Ok(mut response) => {
                    let (status, asked_pause) = (response.status(), retry_after(&response));
                    // A connection serves again only if its response was read to the end.
                    while let Ok(Some(_)) = response.chunk().await {}
                    if status.is_success() {
                        break None;
                    } else if self.settings.dead_letter_statuses.contains(&status.as_u16()) {
                        break Some(format!("the receiver answered {status}"));
                    }
                    (format!("answers {status}"), asked_pause)
                }
                Err(error) => (format!("cannot be reached: {}", reason(error)), None),
            };
            let is_hopeless = problem.contains("certificate verify failed");
            self.trouble.set(self.number, Some(problem));
            if is_hopeless {
                return None;
            }
            let own_pause = self.settings.retry_interval.unwrap_or_else(|| backoff.next_pause());
            tokio::time::sleep(asked_pause.unwrap_or_default().max(own_pause)).await;
        };
        self.trouble.set(self.number, None);
        Some(refusal)
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date).map(|pause| pause.min(LONGEST_RETRY_AFTER))
}

/// The whole chain of causes, without the URL, which can hold credentials and row keys.
pub fn reason(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(
        error.to_string(),
        |text, cause| if text.contains(&cause.to_string()) { text } else { format!("{text}: {cause}") },
    )
}
