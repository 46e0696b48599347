use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Process, free_port, make_certificates, output_of, shell, wait_for, wait_until};

pub struct Rabbit {
    server: Option<Process>,
    _name_server: Arc<NameServer>,
    pub port: u16,
    pub tls_port: u16,
    /// Nothing listens on these unless the node has the stream plugin.
    pub stream_port: u16,
    pub stream_tls_port: u16,
    environment: Vec<(&'static str, String)>,
    pub runtime: tokio::runtime::Runtime,
    home: TempDir,
}

/// Erlang's epmd, through which the nodes of a cluster find each other.
struct NameServer {
    port: String,
    _process: Process,
}

impl NameServer {
    fn start() -> Arc<Self> {
        let port = free_port().to_string();
        let mut command = Command::new(Rabbit::path_of("epmd", "/usr/bin"));
        let _process = Process::start(command.args(["-address", "127.0.0.1", "-port", &port]));
        Arc::new(Self { port, _process })
    }
}

pub struct Received {
    pub body: String,
    pub routing_key: String,
    pub properties: BasicProperties,
}

impl From<lapin::message::Delivery> for Received {
    fn from(delivery: lapin::message::Delivery) -> Self {
        Self {
            routing_key: delivery.routing_key.to_string(),
            body: String::from_utf8(delivery.data).unwrap(),
            properties: delivery.properties,
        }
    }
}

impl Received {
    pub fn id(&self) -> String {
        self.properties.message_id().as_ref().unwrap().to_string()
    }

    pub fn header(&self, name: &str) -> String {
        self.properties.headers().as_ref().unwrap().inner()[name].as_long_string().unwrap().to_string()
    }

    pub fn header_value(&self, name: &str) -> Option<&AMQPValue> {
        self.properties.headers().as_ref().unwrap().inner().get(name)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Rabbit {
    /// `$HOME` in the configuration stands for the node's folder, which has the certificates.
    pub fn start(extra_configuration: &str) -> Self {
        let mut rabbit = Self::configure(NameServer::start(), false, extra_configuration);
        rabbit.resume();
        rabbit
    }

    /// With the plugins for streams and for logins by certificate.
    pub fn with_plugins(extra_configuration: &str) -> Self {
        let mut rabbit = Self::configure(NameServer::start(), true, extra_configuration);
        rabbit.resume();
        rabbit
    }

    /// Each node has the plugins, and its own extra configuration.
    pub fn cluster<const N: usize>(extra_configurations: [&str; N]) -> [Self; N] {
        let name_server = NameServer::start();
        let mut nodes = extra_configurations.map(|extra| Self::configure(name_server.clone(), true, extra));
        let seed = nodes[0].name();
        for node in &mut nodes {
            node.resume();
            if node.name() != seed {
                node.control("stop_app");
                node.control(&format!("join_cluster {seed}"));
                node.control("start_app");
            }
        }
        nodes
    }

    fn configure(name_server: Arc<NameServer>, has_plugins: bool, extra_configuration: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let [port, tls_port, stream_port, stream_tls_port] = std::array::from_fn(|_| free_port());
        let folder = home.path().display().to_string();
        make_certificates(home.path());
        let mut configuration = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\nlisteners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.certfile = $HOME/server.pem\n\
             ssl_options.keyfile = $HOME/server.key\ndefault_user = admin\ndefault_pass = s3cret\n\
             distribution.listener.interface = 127.0.0.1\n"
        );
        if has_plugins {
            std::fs::write(home.path().join("plugins"), "[rabbitmq_stream,rabbitmq_auth_mechanism_ssl].").unwrap();
            configuration += &format!(
                "stream.listeners.tcp.1 = 127.0.0.1:{stream_port}\nstream.listeners.ssl.1 = 127.0.0.1:{stream_tls_port}\n\
                 stream.advertised_host = localhost\n"
            );
        }
        let configuration = format!("{configuration}{extra_configuration}\n").replace("$HOME", &folder);
        std::fs::write(home.path().join("rabbitmq.conf"), configuration).unwrap();
        shell(home.path(), "echo TESTS > .erlang.cookie; chmod 400 .erlang.cookie");
        let environment = vec![
            ("HOME", folder.clone()),
            ("ERL_EPMD_PORT", name_server.port.clone()),
            ("RABBITMQ_NODENAME", format!("test{port}@localhost")),
            ("RABBITMQ_DIST_PORT", free_port().to_string()),
            ("RABBITMQ_CONFIG_FILE", format!("{folder}/rabbitmq.conf")),
            ("RABBITMQ_MNESIA_BASE", format!("{folder}/data")),
            ("RABBITMQ_LOG_BASE", format!("{folder}/log")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", format!("{folder}/plugins")),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+sbwt none +sbwtdcpu none +sbwtdio none".into()),
        ];
        Self {
            server: None,
            _name_server: name_server,
            port,
            tls_port,
            stream_port,
            stream_tls_port,
            environment,
            runtime: tokio::runtime::Runtime::new().unwrap(),
            home,
        }
    }

    pub fn name(&self) -> String {
        format!("test{}@localhost", self.port)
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

    pub fn control(&self, arguments: &str) -> String {
        output_of(self.program("rabbitmqctl").args(arguments.split(' ')))
    }

    /// One column of `list_queues`, for one queue.
    pub fn queue_property(&self, queue: &str, property: &str) -> String {
        let table = self.control(&format!("list_queues --silent name {property}"));
        table.lines().find_map(|line| line.strip_prefix(queue)?.strip_prefix('\t')).expect(&table).to_owned()
    }

    pub fn folder(&self) -> &Path {
        self.home.path()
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

    pub fn stream_url_at(port: u16) -> String {
        format!("rabbitmq-stream://admin:s3cret@127.0.0.1:{port}/")
    }

    pub fn stream_url(&self) -> String {
        Self::stream_url_at(self.stream_port)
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

    /// All that a stream holds, read over AMQP 0-9-1. A stream does not say where it ends, so this adds a mark to it,
    /// and reads up to that.
    pub fn read_stream(&self, stream: &str) -> Vec<Received> {
        const MARK: &str = "mark ";
        const PREFETCH: u16 = 2000;
        let read = async |channel: &Channel| {
            let mark = format!("{MARK}{}", fastrand::u64(..));
            let options = BasicPublishOptions::default();
            channel.basic_publish("".into(), stream.into(), options, mark.as_bytes(), Default::default()).await?;
            channel.basic_qos(PREFETCH, Default::default()).await?;
            let mut arguments = FieldTable::default();
            arguments.insert("x-stream-offset".into(), AMQPValue::LongString("first".into()));
            let mut consumer = channel.basic_consume(stream.into(), "".into(), Default::default(), arguments).await?;
            let mut all = Vec::new();
            while let Ok(Some(delivery)) = tokio::time::timeout(Duration::from_secs(10), consumer.next()).await {
                let delivery = delivery?;
                if delivery.delivery_tag % u64::from(PREFETCH / 4) == 0 {
                    delivery.ack(lapin::options::BasicAckOptions { multiple: true }).await?;
                }
                if delivery.data == mark.as_bytes() {
                    return Ok(Some(all));
                } else if !delivery.data.starts_with(MARK.as_bytes()) {
                    all.push(Received::from(delivery));
                }
            }
            Ok(None)
        };
        // A stream takes a moment to come back after its node has.
        wait_for("the stream", || self.try_on_channel(read).inspect_err(|error| println!("{error}")).ok().flatten())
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
                // A quorum queue gives out no more than 2,000 messages that are not acknowledged.
                if left % 1000 == 0 {
                    delivery.ack(lapin::options::BasicAckOptions { multiple: true }).await?;
                }
                taken.push(Received::from(delivery));
            }
            // The answer to this shows that the broker has taken in the acknowledgement.
            channel.basic_cancel(consumer.tag(), Default::default()).await?;
            Ok(taken)
        });
        let is_missing = |error: &lapin::Error| matches!(error.kind(), lapin::ErrorKind::ProtocolError(error) if error.get_id() == 404);
        taken.or_else(|error| if is_missing(&error) { Ok(Vec::new()) } else { Err(error) }).unwrap()
    }
}
