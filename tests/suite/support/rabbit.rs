use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Process, free_port, make_certificates, output_of, wait_until};

pub struct Rabbit {
    server: Option<Process>,
    _name_server: Process,
    pub port: u16,
    pub tls_port: u16,
    environment: Vec<(&'static str, String)>,
    pub runtime: tokio::runtime::Runtime,
    home: TempDir,
}

pub struct Received {
    pub body: String,
    pub routing_key: String,
    pub properties: BasicProperties,
}

impl Received {
    pub fn id(&self) -> String {
        self.properties.message_id().as_ref().unwrap().to_string()
    }

    pub fn header(&self, name: &str) -> String {
        self.properties.headers().as_ref().unwrap().inner()[name].as_long_string().unwrap().to_string()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Rabbit {
    pub fn start(extra_configuration: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = free_port();
        let tls_port = free_port();
        let name_port = free_port().to_string();
        let folder = home.path().display();
        make_certificates(home.path());
        let configuration = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\nlisteners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.certfile = {folder}/server.pem\n\
             ssl_options.keyfile = {folder}/server.key\ndefault_user = admin\ndefault_pass = s3cret\n\
             distribution.listener.interface = 127.0.0.1\n{extra_configuration}\n"
        );
        std::fs::write(home.path().join("rabbitmq.conf"), configuration).unwrap();
        let environment = vec![
            ("HOME", folder.to_string()),
            ("ERL_EPMD_PORT", name_port.clone()),
            ("RABBITMQ_NODENAME", format!("test{port}@localhost")),
            ("RABBITMQ_DIST_PORT", free_port().to_string()),
            ("RABBITMQ_CONFIG_FILE", format!("{folder}/rabbitmq.conf")),
            ("RABBITMQ_MNESIA_BASE", format!("{folder}/data")),
            ("RABBITMQ_LOG_BASE", format!("{folder}/log")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", format!("{folder}/plugins")),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+sbwt none +sbwtdcpu none +sbwtdio none".into()),
        ];
        let _name_server = Process::start(Command::new(Self::path_of("epmd", "/usr/bin")).args([
            "-address",
            "127.0.0.1",
            "-port",
            &name_port,
        ]));
        let mut rabbit = Self {
            server: None,
            _name_server,
            port,
            tls_port,
            environment,
            runtime: tokio::runtime::Runtime::new().unwrap(),
            home,
        };
        rabbit.resume();
        rabbit
    }

    /// A program of the broker in TEST_RABBITMQ, or else of Debian's.
    fn path_of(name: &str, debians_folder: &str) -> PathBuf {
        let given = std::env::var_os("TEST_RABBITMQ").map(|home| PathBuf::from(home).join("bin"));
        given.unwrap_or(debians_folder.into()).join(name)
    }

    fn program(&self, name: &str) -> Command {
        let program = Self::path_of(name, "/usr/lib/rabbitmq/bin");
        let mut command = Command::new(&program);
        // Its scripts look for Erlang, and for each other, on the path.
        command.env("PATH", format!("{}:/usr/bin:/bin", program.parent().unwrap().display()));
        command.envs(self.environment.clone()).current_dir(self.home.path());
        command
    }

    pub fn kill(&mut self) {
        self.server.take().unwrap().end(Signal::KILL);
        wait_until("the broker to go", || TcpStream::connect(("127.0.0.1", self.port)).is_err());
    }

    pub fn resume(&mut self) {
        self.server = Some(Process::start(self.program("rabbitmq-server").stdout(Stdio::null())));
        // A connection that is made while the broker starts can go unanswered.
        let answers =
            || self.runtime.block_on(async { tokio::time::timeout(Duration::from_secs(3), self.connect()).await });
        wait_until("the broker", || {
            TcpStream::connect(("127.0.0.1", self.port)).is_ok() && matches!(answers(), Ok(Ok(_)))
        });
    }

    pub fn control(&self, arguments: &str) {
        output_of(self.program("rabbitmqctl").args(arguments.split(' ')));
    }

    pub fn ca(&self) -> PathBuf {
        self.home.path().join("ca.pem")
    }

    pub fn url_at(port: u16) -> String {
        format!("amqp://admin:s3cret@127.0.0.1:{port}/")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    async fn connect(&self) -> lapin::Result<Connection> {
        Connection::connect(&format!("{}%2f", self.url()), ConnectionProperties::default()).await
    }

    pub fn try_on_channel<T>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> lapin::Result<T> {
        self.runtime.block_on(async {
            let connection = self.connect().await?;
            let outcome = work(&connection.create_channel().await?).await;
            connection.close(200, "done".into()).await?;
            outcome
        })
    }

    pub fn declare(&self, queue: &str, durable: bool, arguments: FieldTable) {
        self.try_on_channel(async |channel| {
            channel.queue_declare(queue.into(), QueueDeclareOptions { durable, ..Default::default() }, arguments).await
        })
        .unwrap();
    }

    /// Takes all that the queue holds now; nothing if there is no such queue.
    pub fn take(&self, queue: &str) -> Vec<Received> {
        let taken = self.try_on_channel(async |channel| {
            let count = channel
                .queue_declare(
                    queue.into(),
                    QueueDeclareOptions { passive: true, ..Default::default() },
                    FieldTable::default(),
                )
                .await?
                .message_count();
            let mut consumer = channel
                .basic_consume(queue.into(), "".into(), BasicConsumeOptions::default(), FieldTable::default())
                .await?;
            let mut taken = Vec::new();
            for left in (0..count).rev() {
                let delivery = consumer.next().await.unwrap()?;
                if left == 0 {
                    delivery.ack(lapin::options::BasicAckOptions { multiple: true }).await?;
                }
                taken.push(Received {
                    routing_key: delivery.routing_key.to_string(),
                    body: String::from_utf8(delivery.data).unwrap(),
                    properties: delivery.properties,
                });
            }
            // The answer to this shows that the broker has taken in the acknowledgement.
            channel.basic_cancel(consumer.tag(), Default::default()).await?;
            Ok(taken)
        });
        let is_missing = |error: &lapin::Error| matches!(error.kind(), lapin::ErrorKind::ProtocolError(error) if error.get_id() == 404);
        taken.or_else(|error| if is_missing(&error) { Ok(Vec::new()) } else { Err(error) }).unwrap()
    }
}
