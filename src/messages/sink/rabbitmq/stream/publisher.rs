//! The sink: it connects to the stream's leader, and moves messages from the outbox to the session.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::connection::Connection;
use super::failure::{Failure, Purpose};
use super::leader::{self, within};
use super::outbox::{Outbox, StreamPosition};
use super::protocol::{Code, Frame, Request};
use super::publication::{Event, Publication};
use super::settings::{Address, Stream};
use crate::base::error::{Error, Remedy, Result};
use crate::messages::sink::rabbitmq::nodes::Nodes;
use crate::messages::sink::task::wait_for;
use crate::messages::sink::{Limits, PositionedSink, Reply, Sink, SinkContext};
use crate::pipeline::message::BatchSlice;
use crate::state::{Lease, SentFile, SinkPosition};

const REACH_STREAM_LEADER: Remedy =
    Remedy::new("List every node in PRODUCER_HOST, or have the load balancer take them in turn");

/// Putting messages on record syncs the disk. Under load, a sync is followed by this many times as long without one.
const PAUSE_FACTOR: u32 = 3;

pub struct StreamPublisher {
    nodes: Nodes<Address>,
    stream: Stream,
    window: usize,
    runtime: Handle,
    session: Option<Publication>,
    outbox: Outbox,
    next_record_at: Instant,
    /// What the stream lacked of the confirmed messages when the session began.
    loss: Option<String>,
}

impl StreamPublisher {
    pub fn new(nodes: Nodes<Address>, stream: Stream, context: &SinkContext) -> Self {
        Self {
            nodes,
            stream,
            window: context.settings.window,
            runtime: context.runtime.clone(),
            session: None,
            outbox: Outbox::new(),
            next_record_at: Instant::now(),
            loss: None,
        }
    }

    /// To the stream's leader if it can be reached, and else to any node.
    fn connect(&mut self) -> Result<Connection> {
        let Self { nodes, stream, runtime, .. } = self;
        let has_connected = nodes.has_answered();
        let (connection, leader) = nodes.connect(|address| {
            let look_up = async {
                let mut connection = Connection::open(address, stream).await?;
                let leader = leader::find_or_create(&mut connection, stream).await?;
                Ok((connection, leader))
            };
            let found = runtime.block_on(within(stream.timeout, look_up));
            found.map_err(|failure| match failure {
                // The code also stands for a vhost that is starting or has too many connections.
                Failure::Refused(_, Code::VHOST_ACCESS_FAILURE) if has_connected => Error::unavailable(format!(
                    "{} does not let binferry into the vhost now",
                    stream.describe_at(address)
                )),
                _ => failure.to_error(&stream.describe_at(address)),
            })
        })?;
        if connection.advertised.as_ref() == Some(&leader) {
            return Ok(connection);
        }
        let Some(direct) = runtime.block_on(leader::reach(&leader, nodes.all(), stream)) else { return Ok(connection) };
        runtime.block_on(connection.close());
        Ok(direct)
    }

    fn record_and_send(&mut self) -> Result<()> {
        let started = Instant::now();
        let runs = self.outbox.record()?;
        self.next_record_at = Instant::now() + started.elapsed() * PAUSE_FACTOR;
        if let Some(session) = &self.session {
            runs.into_iter().for_each(|run| session.send(run));
        }
        Ok(())
    }

    fn take_event(&mut self, event: Event) -> Result<()> {
        let failure = match event {
            Event::Confirms(numbers) => {
                self.outbox.count_confirms(&numbers);
                return Ok(());
            }
            // A publisher that is gone stays gone, so nothing later was taken either.
            Event::Rejected { code: Code::NO_PUBLISHER, .. } => Failure::NoLeader,
            Event::Rejected { number, code } => {
                self.outbox.burn_numbers_from(number)?;
                Failure::Refused(Purpose::Publish, code)
            }
            Event::Failed(failure) => failure,
        };
        Err(failure.to_error(&self.describe()))
    }
}

/// What the checkpoint keeps.
#[derive(Serialize, Deserialize)]
struct SavedPosition {
    #[serde(flatten)]
    position: StreamPosition,
    /// A state of format 2 does not say.
    stream: Option<String>,
}

/// A stream confirms what is written and not yet synced, so a power cut can take that back. It can be deleted too.
async fn ask_for_loss(
    connection: &mut Connection,
    stream: &Stream,
    outbox: &Outbox,
) -> Result<Option<String>, Failure> {
    let StreamPosition { number, producer: Some(producer) } = outbox.position() else { return Ok(None) };
    let request = Request::QueryPublisherSequence { name: &producer.to_string(), stream: &stream.name };
    match connection.ask(request, Purpose::Lookup).await {
        Ok(Frame::Sequence(held)) if held >= number => Ok(None),
        Ok(Frame::Sequence(0)) => {
            Ok(Some("has no record of the last change that it confirmed, as if it had been deleted".into()))
        }
        Ok(Frame::Sequence(held)) => {
            Ok(Some(format!("has lost the last {} changes that it had confirmed", number - held)))
        }
        // An account that may only write cannot ask.
        Err(Failure::Refused(_, Code::ACCESS_REFUSED)) => Ok(None),
        Ok(other) => Err(Failure::Unexpected(other)),
        Err(failure) => Err(failure),
    }
}

impl Sink for StreamPublisher {
    fn describe(&self) -> String {
        self.stream.describe_at(self.session.as_ref().map_or(self.nodes.current(), |session| &session.address))
    }

    fn open(&mut self) -> Result<()> {
        self.close();
        let names = self.outbox.begin_connection()?;
        let mut connection = self.connect()?;
        let broker = self.stream.describe_at(&connection.address);
        let start = async {
            self.loss = ask_for_loss(&mut connection, &self.stream, &self.outbox).await?;
            Publication::start(connection, &self.stream, names).await
        };
        let started = self.runtime.block_on(within(self.stream.timeout, start));
        let session = started.map_err(|failure| failure.to_error(&broker))?;
        // Between two nodes a message can be lost while later ones arrive. Its repeat would then be dropped.
        if !session.is_on_leader {
            self.outbox.distrust_connection();
            let problem =
                format!("{broker} is not the stream's leader, which is out of reach; so a failure can repeat changes");
            log::warn!("{}", REACH_STREAM_LEADER.after(&problem));
        }
        self.session = Some(session);
        Ok(())
    }

    /// The slice leaves with a later call of `reply`, together with its neighbours.
    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        self.outbox.push(&slice);
        Ok(())
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        if self.outbox.has_unrecorded() && (!timeout.is_zero() || Instant::now() >= self.next_record_at) {
            self.record_and_send()?;
        }
        let deadline = Instant::now() + timeout;
        while !self.outbox.pop_confirmed() {
            let Some(session) = &mut self.session else { return Ok(Reply::Pending) };
            match wait_for(&self.runtime, deadline.saturating_duration_since(Instant::now()), session.events.recv()) {
                Some(Some(event)) => self.take_event(event)?,
                Some(None) => return Err(Error::unavailable(format!("{} is not connected", self.describe()))),
                None => return Ok(Reply::Pending),
            }
        }
        Ok(Reply::Confirmed)
    }

    fn limits(&self) -> Limits {
        Limits {
            window: self.window,
            message_bytes: self.session.as_ref().map_or(usize::MAX, |session| session.message_bytes),
            reply_timeout: Some(self.stream.timeout),
            ..Limits::default()
        }
    }

    fn is_connected(&self) -> bool {
        self.session.as_ref().is_some_and(Publication::is_alive)
    }

    fn close(&mut self) {
        if let Some(session) = self.session.take() {
            wait_for(&self.runtime, Duration::from_millis(500), session.close());
        }
    }

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        Some(self)
    }
}

impl PositionedSink for StreamPublisher {
    fn keep_records_in(&mut self, state: &Lease) {
        self.outbox.sent_file = Some(SentFile::of(state));
    }

    /// The position of another kind of sink says nothing about this one.
    fn restore(&mut self, position: &SinkPosition) {
        if let Ok(saved) = SavedPosition::deserialize(position) {
            self.outbox.restore(saved.position);
            if saved.stream.is_some_and(|stream| stream != self.stream.name) {
                self.outbox.forget_last_producer();
            }
        }
    }

    fn sync(&mut self) -> Result<Option<SinkPosition>> {
        let saved = SavedPosition { position: self.outbox.position(), stream: Some(self.stream.name.clone()) };
        Ok(Some(serde_json::json!(saved)))
    }

    fn find_loss(&mut self, position: &SinkPosition) -> Result<Option<String>> {
        // Only a check opens the sink with no position.
        if self.outbox.position().number == 0
            && SavedPosition::deserialize(position).is_ok_and(|saved| saved.position.number > 0)
        {
            self.restore(position);
            self.open()?;
        }
        Ok(self.loss.take())
    }

    fn accept_loss(&mut self) {
        self.outbox.forget_last_producer();
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        self.outbox.drop_confirmed();
        Ok(false)
    }
}
