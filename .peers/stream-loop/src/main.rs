//! The benchmark's peer: a bare loop of RabbitMQ's own stream client, with de-duplication on.
//!
//! usage: stream-loop PORT FILE COPIES BATCH. Each line of the file has a message's `id`, `body` and `headers`.
//! It prints the messages per second. They are built before the clock starts.

use std::sync::Arc;
use std::time::Instant;

use rabbitmq_stream_client::Environment;
use rabbitmq_stream_client::types::Message;
use serde_json::Value;
use tokio::sync::Semaphore;

/// As many as the broker takes in from one connection before it confirms.
const WINDOW: u32 = 50_000;

fn message(line: &Value, number: u64) -> Message {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let builder = Message::builder().body(text(&line["body"])).publishing_id(number);
    let builder = builder.properties().message_id(text(&line["id"])).content_type("application/json").message_builder();
    let mut headers = builder.application_properties();
    for (name, value) in line["headers"].as_object().unwrap() {
        headers = match value.as_bool() {
            Some(flag) => headers.insert(name.as_str(), flag),
            None => headers.insert(name.as_str(), text(value)),
        };
    }
    headers.message_builder().build()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [port, file, copies, batch] = arguments.as_slice() else { return Err("expected four arguments".into()) };
    let text = std::fs::read_to_string(file)?;
    let lines: Vec<Value> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let count = lines.len() * copies.parse::<usize>()?;
    let messages: Vec<_> =
        lines.iter().cycle().zip(1..).take(count).map(|(line, number)| message(line, number)).collect();
    let batches: Vec<_> = messages.chunks(batch.parse()?).map(<[Message]>::to_vec).collect();

    let address = Environment::builder().host("127.0.0.1").port(port.parse()?);
    let environment = address.username("admin").password("s3cret").build().await?;
    let mut producer = environment.producer().name("bare").batch_size(batch.parse()?).build("dumont").await?;
    let window = Arc::new(Semaphore::new(WINDOW as usize));
    let started = Instant::now();
    for batch in batches {
        window.acquire_many(batch.len() as u32).await?.forget();
        let window = window.clone();
        let on_confirm = move |status: Result<rabbitmq_stream_client::ConfirmationStatus, _>| {
            assert!(status.is_ok_and(|status| status.confirmed()));
            window.add_permits(1);
            async {}
        };
        producer.batch_send(batch, on_confirm).await?;
    }
    window.acquire_many(WINDOW).await?.forget();
    println!("{}", count as f64 / started.elapsed().as_secs_f64());
    Ok(())
}
