//! A connection to the leader of each stream that is written to. They begin as they are needed, and end together.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use twox_hash::XxHash3_64;

use super::connection::Connection;
use super::failure::{Failure, Purpose};
use super::leader::{self, within};
use super::outbox::{Outbox, Run, StreamId};
use super::protocol::{Code, Frame, Request};
use super::publication::{Event, FilterValue, Publication, message_limit};
use super::settings::{Address, Stream};
use crate::base::error::{Error, Remedy, Result};
use crate::messages::sink::SinkContext;
use crate::messages::sink::rabbitmq::nodes::Nodes;
use crate::messages::sink::task::{Task, wait_for};
use crate::pipeline::message::Batch;
use crate::state::ProducerName;

const REACH_STREAM_LEADER: Remedy =
    Remedy::new("List every node in PRODUCER_HOST, or have the load balancer take them in turn");

/// That of RabbitMQ's own clients.
const HASH_SEED: u32 = 104_729;
/// A mark is stored as an offset. One this large never expires with the stream's messages.
const MARK_BASE: u64 = 1 << 62;

pub struct Sessions {
    nodes: Nodes<Address>,
    /// With the name for messages that have no address.
    stream: Stream,
    filter: FilterValue,
    mark_name: String,
    runtime: Handle,
    /// The producers that each session may use.
    names: Vec<ProducerName>,
    open: Vec<(Arc<str>, Publication)>,
    /// The stream of an address, or its partitions.
    by_address: FxHashMap<Vec<u8>, Vec<StreamId>>,
    events: (mpsc::UnboundedSender<Event>, mpsc::UnboundedReceiver<Event>),
    pub message_bytes: usize,
    /// These two were found when the sessions began.
    pub loss: Option<String>,
    pub mark: Option<u32>,
}

impl Sessions {
    pub fn new(nodes: Nodes<Address>, stream: Stream, has_own_filter: bool, context: &SinkContext) -> Self {
        Self {
            nodes,
            stream,
            filter: if has_own_filter { FilterValue::Header } else { FilterValue::Table },
            mark_name: format!("binferry-{:.200}", context.settings.client_id),
            runtime: context.runtime.clone(),
            names: Vec::new(),
            open: Vec::new(),
            by_address: FxHashMap::default(),
            events: mpsc::unbounded_channel(),
            message_bytes: usize::MAX,
            loss: None,
            mark: None,
        }
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn describe(&self) -> String {
        self.stream.describe_at(self.open.first().map_or(self.nodes.current(), |(_, session)| &session.address))
    }

    pub fn are_alive(&self) -> bool {
        self.open.iter().all(|(_, session)| session.is_alive())
    }

    pub fn close(&mut self) {
        let goodbyes = self.open.drain(..).map(|(_, session)| self.runtime.spawn(session.close()));
        let goodbyes: Vec<_> = goodbyes.map(Task).collect();
        wait_for(&self.runtime, Duration::from_millis(500), async {
            for mut goodbye in goodbyes {
                let _ = (&mut goodbye.0).await;
            }
        });
        self.by_address.clear();
        self.loss = None;
        self.events = mpsc::unbounded_channel();
    }

    /// The first node that answers, and what `ask` has found there.
    fn ask_any_node<T>(&mut self, ask: impl AsyncFn(&mut Connection) -> Result<T, Failure>) -> Result<(Connection, T)> {
        let Self { nodes, stream, runtime, .. } = self;
        let has_connected = nodes.has_answered();
        let (connection, found) = nodes.connect(|address| {
            let look_up = async {
                let mut connection = Connection::open(address, stream).await?;
                let found = ask(&mut connection).await?;
                Ok((connection, found))
            };
            runtime.block_on(within(stream.timeout, look_up)).map_err(|failure| match failure {
                // The code also stands for a vhost that is starting or has too many connections.
                Failure::Refused(_, Code::VHOST_ACCESS_FAILURE) if has_connected => Error::unavailable(format!(
                    "{} does not let binferry into the vhost now",
                    stream.describe_at(address)
                )),
                _ => failure.to_error(&stream.describe_at(address)),
            })
        })?;
        self.message_bytes = message_limit(connection.tuning);
        Ok((connection, found))
    }

    /// Call this after `close`. With no address yet, it only tries the login.
    pub fn begin(&mut self, address: Option<&[u8]>, outbox: &mut Outbox) -> Result<()> {
        self.names = outbox.begin_connection()?;
        let Some(address) = address else {
            let (connection, ()) = self.ask_any_node(async |_| Ok(()))?;
            self.runtime.block_on(connection.close());
            return Ok(());
        };
        self.enter(address, outbox)
    }

    #[inline]
    pub fn has(&self, address: &[u8]) -> bool {
        self.by_address.contains_key(address)
    }

    pub fn enter(&mut self, address: &[u8], outbox: &mut Outbox) -> Result<()> {
        let mut stream = self.stream.clone();
        if !address.is_empty() {
            stream.name = String::from_utf8_lossy(address).into();
        }
        let mut names = vec![stream.name.clone()];
        if let Some(count) = stream.partitions {
            let connection;
            (connection, names) =
                self.ask_any_node(async |connection| leader::partitions(connection, &stream, count).await)?;
            self.runtime.block_on(connection.close());
            // A partition that is made by itself would not be bound.
            stream.arguments = None;
        }
        let is_only = address.is_empty() && stream.partitions.is_none();
        let mut ids = Vec::new();
        for name in names {
            let seed = if is_only { 0 } else { XxHash3_64::oneshot(name.as_bytes()) };
            let id = StreamId { index: self.open.len(), name: name.as_str().into(), seed };
            let session = self.start(&Stream { name, ..stream.clone() }, outbox)?;
            self.open.push((id.name.clone(), session));
            ids.push(id);
        }
        self.by_address.insert(address.into(), ids);
        Ok(())
    }

    /// On the stream's leader if it can be reached, and else on any node.
    fn start(&mut self, stream: &Stream, outbox: &mut Outbox) -> Result<Publication> {
        let (mut connection, leader) =
            self.ask_any_node(async |connection| leader::find_or_create(connection, stream).await)?;
        if connection.advertised.as_ref() != Some(&leader)
            && let Some(direct) = self.runtime.block_on(leader::reach(&leader, self.nodes.all(), stream))
        {
            self.runtime.block_on(std::mem::replace(&mut connection, direct).close());
        }
        let broker = stream.describe_at(&connection.address);
        let start = async {
            if let Some(&last) = outbox.last_in_streams.get(stream.name.as_str()) {
                self.loss = ask_for_loss(&mut connection, stream, last).await?.or(self.loss.take());
            }
            if self.open.is_empty() {
                self.mark = ask_for_mark(&mut connection, stream, &self.mark_name).await?;
            }
            Publication::start(connection, stream, self.names.clone(), self.filter, self.events.0.clone()).await
        };
        let session =
            self.runtime.block_on(within(stream.timeout, start)).map_err(|failure| failure.to_error(&broker))?;
        // Between two nodes a message can be lost while later ones arrive. Its repeat would then be dropped.
        if !session.is_on_leader {
            outbox.distrust_connection();
            let problem =
                format!("{broker} is not the stream's leader, which is out of reach; so a failure can repeat changes");
            log::warn!("{}", REACH_STREAM_LEADER.after(&problem));
        }
        Ok(session)
    }

    /// The message's address must have been entered.
    #[inline]
    pub fn stream_of(&self, batch: &Batch, index: usize) -> &StreamId {
        match &self.by_address[batch.address(index)][..] {
            [only] => only,
            partitions => {
                let hash = murmur3::murmur3_32(&mut batch.key(index), HASH_SEED).expect("a slice can be read");
                &partitions[hash as usize % partitions.len()]
            }
        }
    }

    pub fn send(&self, run: Run) {
        if let Some((_, session)) = self.open.get(run.stream.index) {
            session.send(run);
        }
    }

    pub fn next_event(&mut self, timeout: Duration) -> Option<Event> {
        wait_for(&self.runtime, timeout, self.events.1.recv()).flatten()
    }

    pub fn leave_mark(&self, mark: u32) {
        if let Some((stream, session)) = self.open.first() {
            session.tell(&Request::StoreOffset { name: &self.mark_name, stream, offset: MARK_BASE + u64::from(mark) });
        }
    }
}

/// A stream confirms what is written and not yet synced, so a power cut can take that back. It can be deleted too.
async fn ask_for_loss(
    connection: &mut Connection,
    stream: &Stream,
    (number, producer): (u64, ProducerName),
) -> Result<Option<String>, Failure> {
    let request = Request::QueryPublisherSequence { name: &producer.to_string(), stream: &stream.name };
    match connection.ask(request, Purpose::Lookup).await {
        Ok(Frame::Sequence(held)) if held >= number => Ok(None),
        Ok(Frame::Sequence(0)) => {
            Ok(Some("has no record of the last change that it confirmed, as if it had been deleted".into()))
        }
        Ok(Frame::Sequence(held)) => {
            Ok(Some(format!("has lost the last {} changes that it had confirmed, or some of them", number - held)))
        }
        // An account that may only write cannot ask.
        Err(Failure::Refused(_, Code::ACCESS_REFUSED)) => Ok(None),
        Ok(other) => Err(Failure::Unexpected(other)),
        Err(failure) => Err(failure),
    }
}

async fn ask_for_mark(connection: &mut Connection, stream: &Stream, name: &str) -> Result<Option<u32>, Failure> {
    match connection.ask(Request::QueryOffset { name, stream: &stream.name }, Purpose::Lookup).await {
        Ok(Frame::Sequence(offset)) => Ok(offset.checked_sub(MARK_BASE).and_then(|mark| mark.try_into().ok())),
        Err(Failure::Refused(_, Code::ACCESS_REFUSED | Code::NO_OFFSET)) => Ok(None),
        Ok(other) => Err(Failure::Unexpected(other)),
        Err(failure) => Err(failure),
    }
}
