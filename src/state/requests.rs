//! Requests for loads: a blob for each. They are written beside a running poller.

use std::time::SystemTime;

use super::contract::SharedStore;
use super::loads::{Request, RequestId};
use crate::base::error::Result;

const FOLDER: &str = "requests";

#[derive(Clone)]
pub struct Requests(SharedStore);

fn name_of(number: u64) -> String {
    format!("{FOLDER}/{number}.json")
}

impl Requests {
    pub fn of(store: &SharedStore) -> Self {
        Self(store.clone())
    }

    /// Gives the request its id. That is the time, so it is never used twice, even once its blob has gone.
    pub fn add(&self, request: Request) -> Result<RequestId> {
        self.add_from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64, request)
    }

    /// Its id is the first free one from this number on.
    pub fn add_from(&self, mut number: u64, mut request: Request) -> Result<RequestId> {
        loop {
            request.id = RequestId::File(number);
            let content = serde_json::to_vec_pretty(&request).expect("a request has only text for keys");
            if self.0.add_request(&name_of(number), &content)? {
                return Ok(request.id);
            }
            number += 1;
        }
    }

    /// If the store cannot tell, it counts as there.
    pub fn has(&self, number: u64) -> bool {
        !matches!(self.0.read_whole(&name_of(number)), Ok(None))
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Request>> {
        self.list_again(Vec::new())
    }

    /// A request never changes, so those of an earlier list are not read again.
    pub fn list_again(&self, earlier: Vec<Request>) -> Result<Vec<Request>> {
        let store = &self.0;
        let mut earlier = earlier.into_iter().peekable();
        let names = store.list(FOLDER).map_err(|error| store.unreadable(FOLDER, &error))?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect();
        numbers.sort_unstable();
        let mut requests = Vec::new();
        for number in numbers {
            while earlier.next_if(|request| matches!(request.id, RequestId::File(known) if known < number)).is_some() {}
            if let Some(known) = earlier.next_if(|request| request.id == RequestId::File(number)) {
                requests.push(known);
                continue;
            }
            let name = name_of(number);
            // One that is gone was cancelled just now.
            if let Some(text) = store.read_whole(&name).map_err(|error| store.unreadable(&name, &error))? {
                requests.push(serde_json::from_slice(&text).map_err(|error| store.damaged(&name, error))?);
            }
        }
        Ok(requests)
    }

    pub fn remove(&self, number: u64) -> Result<()> {
        let name = name_of(number);
        self.0.remove_request(&name).map_err(|error| self.0.unwritable(&name, &error))
    }
}
