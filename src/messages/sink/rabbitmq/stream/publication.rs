//! A connection with its publishers declared, and the task that sends on it and reads its confirms.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;

use super::connection::{Connection, FrameReader, FrameWriter};
use super::failure::{Failure, Purpose};
use super::leader::{self, within};
use super::message::{MOST_OVERHEAD_BYTES, MessageEncoder};
use super::outbox::Run;
use super::protocol::{Code, Frame, PublishFrame, Request, Tuning};
use super::settings::{Address, Stream};
use crate::messages::sink::rabbitmq::header;
use crate::messages::sink::task::Task;
use crate::pipeline::message::Batch;
use crate::state::ProducerName;

/// Larger frames are no faster.
const USUAL_FRAME_BYTES: usize = 64 << 10;

/// Which filter value messages get, where the broker takes one.
#[derive(Clone, Copy)]
pub enum FilterValue {
    Table,
    Header,
}

enum Order {
    Publish(Run),
    /// A whole frame that has no answer.
    Send(Vec<u8>),
}

pub enum Event {
    Confirms(Vec<u64>),
    /// The broker has turned down this message, and may yet have taken later ones.
    Rejected {
        number: u64,
        code: Code,
    },
    Failed(Failure),
}

pub struct Publication {
    pub address: Address,
    /// Otherwise the node passes the messages on to the leader.
    pub is_on_leader: bool,
    orders: mpsc::UnboundedSender<Order>,
    task: Task,
}

impl Publication {
    /// All names are declared now, so that they are bound to the same leader and end together with it. Messages of
    /// one name can then never overtake those of another.
    pub async fn start(
        mut connection: Connection,
        stream: &Stream,
        names: Vec<ProducerName>,
        filter: FilterValue,
        event_sender: mpsc::UnboundedSender<Event>,
    ) -> Result<Self, Failure> {
        for (id, name) in (0..=u8::MAX).zip(&names) {
            let request = Request::DeclarePublisher { id, name: &name.to_string(), stream: &stream.name };
            connection.ask(request, Purpose::DeclarePublisher).await?;
        }
        let leader = leader::find(&mut connection, stream).await?;
        let Connection { reader, writer, tuning, address, advertised, abilities } = connection;
        let frame_bytes = frame_limit(tuning);
        let heartbeat = Duration::from_secs(tuning.heartbeat_seconds.into());

        let (orders, unsent) = mpsc::unbounded_channel();
        let sender = Sender {
            writer,
            names,
            frame_bytes,
            heartbeat,
            filter: abilities.filters.then_some(filter),
            encoder: MessageEncoder::default(),
        };
        let task = tokio::spawn(async move {
            let Err(last) = tokio::select! {
                biased;
                ended = receive(reader, heartbeat, &event_sender) => ended,
                ended = sender.send_until_closed(unsent) => ended,
            };
            // Nobody listens any more if the session is being closed.
            let _ = event_sender.send(last);
        });
        Ok(Self { address, is_on_leader: advertised == Some(leader), orders, task: Task(task) })
    }

    /// If the task has ended, the last event says why.
    pub fn send(&self, run: Run) {
        let _ = self.orders.send(Order::Publish(run));
    }

    pub fn tell(&self, request: &Request) {
        let _ = self.orders.send(Order::Send(request.to_frame()));
    }

    pub fn is_alive(&self) -> bool {
        !self.task.0.is_finished()
    }

    /// Ends when the broker has answered the goodbye.
    pub async fn close(self) {
        let Self { orders, mut task, .. } = self;
        drop(orders);
        let _ = (&mut task.0).await;
    }
}

/// The largest body that fits a frame.
pub fn message_limit(tuning: Tuning) -> usize {
    frame_limit(tuning) - MOST_OVERHEAD_BYTES.min(frame_limit(tuning) / 4)
}

fn frame_limit(tuning: Tuning) -> usize {
    (if tuning.frame_bytes == 0 { u32::MAX } else { tuning.frame_bytes }) as usize
}

/// Passes confirms on. Anything else ends the session, and is its last event.
async fn receive(
    mut reader: FrameReader,
    heartbeat: Duration,
    events: &mpsc::UnboundedSender<Event>,
) -> Result<Infallible, Event> {
    loop {
        match within(heartbeat * 3, reader.next()).await.map_err(Event::Failed)? {
            Frame::Confirms(numbers) => _ = events.send(Event::Confirms(numbers)),
            Frame::Heartbeat => {}
            Frame::PublishError { number, code } => return Err(Event::Rejected { number, code }),
            other => return Err(Event::Failed(Failure::Unexpected(other))),
        }
    }
}

impl FilterValue {
    fn of<'a>(self, batch: &'a Batch, index: usize, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        if let Self::Header = self {
            return batch
                .header(index, header::STREAM_FILTER)
                .map(|value| &value[..value.len().min(i16::MAX as usize)]);
        }
        let name = batch.table(index);
        buffer.clear();
        [&name.database, ".", &name.table].iter().for_each(|part| buffer.extend_from_slice(part.as_bytes()));
        Some(buffer)
    }
}

struct Sender {
    writer: FrameWriter,
    /// A name's index is its publisher's id.
    names: Vec<ProducerName>,
    frame_bytes: usize,
    heartbeat: Duration,
    filter: Option<FilterValue>,
    encoder: MessageEncoder,
}

impl Sender {
    async fn send_until_closed(mut self, mut orders: mpsc::UnboundedReceiver<Order>) -> Result<Infallible, Event> {
        loop {
            match timeout(self.heartbeat / 2, orders.recv()).await {
                Ok(Some(Order::Publish(run))) => self.publish(run).await?,
                Ok(Some(Order::Send(frame))) => self.write(&frame).await?,
                Ok(None) => break,
                Err(_) => self.write(&Request::Heartbeat.to_frame()).await?,
            }
        }
        self.write(&Request::Close.to_frame()).await?;
        std::future::pending().await
    }

    async fn publish(&mut self, run: Run) -> Result<(), Event> {
        let publisher = self.names.iter().position(|name| *name == run.producer).expect("every name is declared") as u8;
        let most_bytes = self.frame_bytes.min(USUAL_FRAME_BYTES);
        let (mut messages, mut table) = (run.messages.into_iter().peekable(), Vec::new());
        while messages.peek().is_some() {
            let mut frame = PublishFrame::new(publisher, self.filter.is_some(), most_bytes + MOST_OVERHEAD_BYTES);
            while let Some(&(index, number)) = messages.peek()
                && frame.push(
                    number,
                    self.filter.and_then(|filter| filter.of(&run.batch, index, &mut table)),
                    most_bytes,
                    |out| self.encoder.write(&run.batch, index, out),
                )
            {
                messages.next();
            }
            self.write(&frame.finish()).await?;
        }
        Ok(())
    }

    async fn write(&mut self, frame: &[u8]) -> Result<(), Event> {
        self.writer.write(frame).await.map_err(|error| Event::Failed(error.into()))
    }
}
