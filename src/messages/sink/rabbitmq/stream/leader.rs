//! Finds the node that writes the stream, and makes the stream if it is missing.

use std::time::Duration;

use super::connection::Connection;
use super::failure::{Failure, Purpose};
use super::protocol::{Code, Frame, Request};
use super::settings::{Address, Stream};

/// How often each address is tried. A load balancer that chooses among five nodes at random misses the leader so
/// often in one case of a thousand.
const TRIES: usize = 32;
/// Some node has answered already, so one that is slower than this is taken to be out of reach.
const LONGEST_TRY: Duration = Duration::from_secs(3);

pub async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(timeout, work).await.unwrap_or(Err(Failure::Silent))
}

/// The leader's address, as the cluster knows it.
pub async fn find(connection: &mut Connection, stream: &Stream) -> Result<Address, Failure> {
    match connection.ask(Request::Metadata { stream: &stream.name }, Purpose::Lookup).await? {
        Frame::Leader(leader) => leader.ok_or(Failure::NoLeader),
        other => Err(Failure::Unexpected(other)),
    }
}

pub async fn find_or_create(connection: &mut Connection, stream: &Stream) -> Result<Address, Failure> {
    match find(connection, stream).await {
        Err(Failure::Refused(_, Code::NO_STREAM)) => {}
        found => return found,
    }
    let arguments = stream.arguments.as_ref().ok_or(Failure::NoStream)?;
    match connection.ask(Request::Create { stream: &stream.name, arguments }, Purpose::Create).await {
        Ok(_) => log::info!("created the stream {}", stream.label),
        Err(Failure::Refused(_, Code::STREAM_EXISTS)) => {}
        Err(failure) => return Err(failure),
    }
    find(connection, stream).await
}

/// The streams of a super stream in their order. It is made if it is missing.
pub async fn partitions(connection: &mut Connection, stream: &Stream, count: usize) -> Result<Vec<String>, Failure> {
    let question = || Request::Partitions { super_stream: &stream.name };
    let mut answer = connection.ask(question(), Purpose::Lookup).await;
    if let Err(Failure::Refused(_, Code::NO_STREAM)) = answer {
        let arguments = stream
            .arguments
            .as_ref()
            .filter(|_| connection.abilities.creates_super_streams)
            .ok_or(Failure::NoSuperStream)?;
        match connection
            .ask(Request::CreateSuperStream { name: &stream.name, partitions: count, arguments }, Purpose::Create)
            .await
        {
            Ok(_) => log::info!("created the super stream {}", stream.label),
            Err(Failure::Refused(_, Code::STREAM_EXISTS)) => {}
            Err(failure) => return Err(failure),
        }
        answer = connection.ask(question(), Purpose::Lookup).await;
    }
    match answer {
        Ok(Frame::Partitions(names)) if names.len() == count => Ok(names),
        Ok(Frame::Partitions(names)) => Err(Failure::OtherPartitions(names.len())),
        Ok(other) => Err(Failure::Unexpected(other)),
        Err(Failure::Refused(_, Code::NO_STREAM)) => Err(Failure::Refused(Purpose::Create, Code::PRECONDITION_FAILED)),
        Err(failure) => Err(failure),
    }
}

/// Tries the user's addresses first, again and again, since each may be a load balancer. The leader's own address
/// comes last, as it is often valid only inside the cluster.
pub async fn reach(leader: &Address, given: &[Address], stream: &Stream) -> Option<Connection> {
    let mut addresses: Vec<_> = given.iter().collect();
    for _ in 0..TRIES {
        let mut answering = Vec::new();
        for address in addresses {
            match connect_if_leader(address, leader, stream).await {
                Ok(Some(connection)) => return Some(connection),
                Err(Failure::Silent) => {}
                Ok(None) | Err(_) => answering.push(address),
            }
        }
        addresses = answering;
    }
    connect_if_leader(leader, leader, stream).await.ok().flatten()
}

async fn connect_if_leader(
    address: &Address,
    leader: &Address,
    stream: &Stream,
) -> Result<Option<Connection>, Failure> {
    let connection = within(stream.timeout.min(LONGEST_TRY), Connection::open(address, stream))
        .await
        .inspect_err(|failure| log::debug!("{}", failure.to_error(&stream.describe_at(address))))?;
    if connection.advertised.as_ref() == Some(leader) {
        return Ok(Some(connection));
    }
    connection.close().await;
    Ok(None)
}
