//! The sink: a task publishes the slices, and their confirms are awaited in order.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lapin::uri::AMQPUri;
use lapin::{Confirmation, Connection, PublisherConfirm};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::settings::Broker;
use super::{channel, failure};
use crate::base::error::{Error, Remedy, Result};
use crate::change::ChangeId;
use crate::messages::sink::rabbitmq::nodes::Nodes;
use crate::messages::sink::rabbitmq::remedy::CREATE_QUEUE;
use crate::messages::sink::task::{Task, wait_for};
use crate::messages::sink::{Limits, Reply, Sink, SinkContext, SinkSettings};
use crate::pipeline::destination::CHECK_DESTINATION;
use crate::pipeline::message::BatchSlice;

const BIND_QUEUE: Remedy = Remedy::new("Bind one, or set RABBITMQ_UNROUTABLE=drop");

pub struct Publisher {
    nodes: Nodes<AMQPUri>,
    broker: Broker,
    settings: SinkSettings,
    runtime: Handle,
    session: Option<OpenChannel>,
    /// Learnt from the broker's refusal.
    message_limit: usize,
}

/// One connection, with the task that publishes on it.
struct OpenChannel {
    connection: Arc<Connection>,
    slices: mpsc::UnboundedSender<BatchSlice>,
    confirms: mpsc::UnboundedReceiver<lapin::Result<PublisherConfirm>>,
    /// The oldest confirm, if an earlier wait for it timed out.
    awaited: Option<PublisherConfirm>,
    task: Task,
}

impl OpenChannel {
    async fn start(uri: &AMQPUri, broker: Broker, settings: SinkSettings) -> lapin::Result<Self> {
        let connection = Arc::new(channel::connect(uri, &broker).await?);
        let for_declaring = connection.clone();
        let channel = channel::open_channel(&connection, &broker, &settings.queue).await?;
        let (slices, mut unpublished) = mpsc::unbounded_channel::<BatchSlice>();
        let (published, confirms) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let mut declared = HashSet::new();
            while let Some(slice) = unpublished.recv().await {
                let queue = slice.batch.address(slice.range.start);
                if broker.exchange.is_none() && !queue.is_empty() && !declared.contains(queue) {
                    let name = channel::short_text(&String::from_utf8_lossy(queue));
                    if let Err(error) = channel::ensure_declared(&for_declaring, &broker, &name).await {
                        // Nothing may pass a slice that was not published.
                        return drop(published.send(Err(error)));
                    }
                    declared.insert(queue.to_vec());
                }
                let confirm = channel::publish(&channel, &slice, &broker, &settings).await;
                if published.send(confirm).is_err() {
                    break;
                }
            }
        });
        Ok(Self { connection, slices, confirms, awaited: None, task: Task(task) })
    }

    /// Nothing is lost if the future is dropped.
    async fn next_confirmation(&mut self) -> lapin::Result<Confirmation> {
        let confirm = match self.awaited.take() {
            Some(confirm) => confirm,
            None => self.confirms.recv().await.ok_or_else(|| std::io::Error::other("the publisher has ended"))??,
        };
        let confirmation = self.awaited.insert(confirm).await;
        self.awaited = None;
        confirmation
    }

    fn is_blocked(&self) -> bool {
        self.connection.status().blocked() && self.connection.status().connected()
    }
}

impl Publisher {
    pub fn new(nodes: Nodes<AMQPUri>, broker: Broker, context: &SinkContext) -> Self {
        Self {
            nodes,
            broker,
            settings: context.settings.clone(),
            runtime: context.runtime.clone(),
            session: None,
            message_limit: usize::MAX,
        }
    }

    fn failure(&mut self, error: &lapin::Error) -> Error {
        if let Some(limit) = failure::size_limit_in(error) {
            self.message_limit = limit;
        }
        failure::classify(error, &self.describe())
    }

    fn unavailable(&self, problem: &str) -> Error {
        Error::unavailable(format!("{} {problem}", self.describe()))
    }

    /// All of a message's properties travel in one frame, and the ids of a batch are among them.
    fn ids_per_frame(&self) -> usize {
        const OTHER_PROPERTIES_BYTES: usize = 512;
        let frame_bytes = self.session.as_ref().map_or(0, |session| session.connection.configuration().frame_max());
        let room = (frame_bytes as usize).checked_sub(OTHER_PROPERTIES_BYTES);
        room.map_or(usize::MAX, |room| room / (ChangeId::TEXT_LEN + 1))
    }
}

fn describe(uri: &AMQPUri, broker: &Broker, settings: &SinkSettings) -> String {
    let destination = match &broker.exchange {
        Some(exchange) => format!("exchange {}", exchange.name),
        None => format!("queue {}", settings.queue),
    };
    format!("RabbitMQ at {}:{} ({destination})", uri.authority.host, uri.authority.port)
}

impl Sink for Publisher {
    fn describe(&self) -> String {
        describe(self.nodes.current(), &self.broker, &self.settings)
    }

    fn open(&mut self) -> Result<()> {
        self.close();
        let Self { nodes, broker, settings, runtime, .. } = self;
        let session = nodes.connect(|uri| {
            let node = describe(uri, broker, settings);
            let start = OpenChannel::start(uri, broker.clone(), settings.clone());
            match runtime.block_on(async { tokio::time::timeout(settings.timeout, start).await }) {
                Ok(started) => started.map_err(|error| failure::classify(&error, &node)),
                Err(_) => Err(Error::unavailable(format!("{node} does not answer")).with_remedy(CHECK_DESTINATION)),
            }
        })?;
        self.session = Some(session);
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        match &self.session {
            // If the task has ended, its last confirm says why.
            Some(session) => {
                let _ = session.slices.send(slice);
                Ok(())
            }
            None => Err(self.unavailable("is not connected")),
        }
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        let Some(session) = &mut self.session else { return Ok(Reply::Pending) };
        let Some(confirmation) = wait_for(&self.runtime, timeout, session.next_confirmation()) else {
            if !session.is_blocked() {
                return Ok(Reply::Pending);
            }
            let reason = format!("{} blocks publishers because of a memory or disk alarm", self.describe());
            return Ok(Reply::Blocked(reason));
        };
        match confirmation.map_err(|error| self.failure(&error))? {
            Confirmation::Ack(None) => Ok(Reply::Confirmed),
            Confirmation::Ack(Some(_)) if self.broker.exchange.is_some() => {
                Err(self.unavailable("has no queue bound for a message").with_remedy(BIND_QUEUE))
            }
            Confirmation::Ack(Some(_)) if !self.broker.declaration.is_allowed => {
                Err(self.unavailable("returned a message because there is no such queue").with_remedy(CREATE_QUEUE))
            }
            Confirmation::Ack(Some(_)) => Err(self.unavailable("returned a message because the queue is gone")),
            _ => Err(self.unavailable("did not take a message (nack); the queue may be full")),
        }
    }

    fn limits(&self) -> Limits {
        let newline_bytes = usize::from(self.settings.batch_rows > 1);
        Limits {
            window: self.settings.window,
            window_messages: self.settings.window.max(64 * self.settings.batch_rows) as u64,
            slice_messages: self.settings.batch_rows.min(self.ids_per_frame()),
            slice_bytes: self.settings.batch_bytes.min(self.message_limit),
            one_address_per_slice: !self.broker.has_one_queue,
            message_bytes: self.message_limit.saturating_sub(newline_bytes),
            reply_timeout: Some(self.settings.timeout),
        }
    }

    fn is_connected(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.connection.status().connected())
    }

    fn close(&mut self) {
        if let Some(OpenChannel { connection, task, .. }) = self.session.take() {
            drop(task);
            wait_for(
                &self.runtime,
                Duration::from_millis(500),
                connection.close(channel::REPLY_SUCCESS, "done".into()),
            );
        }
    }
}
