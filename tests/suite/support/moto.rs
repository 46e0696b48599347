//! moto, which stands in for AWS on loopback. AWS's own libraries for Python read from it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::binferry::{Binferry, json_lines};
use super::{Process, free_port, output_of, wait_until};

const PRELUDE: &str = r#"
import boto3, json, sys, urllib.request
def client(service):
    return boto3.client(service, endpoint_url=sys.argv[1], region_name="eu-west-1",
                        aws_access_key_id="test", aws_secret_access_key="test")
kinesis = client("kinesis")
"#;

/// It unpacks what the Kinesis Producer Library would have packed.
const READ_STREAM: &str = r#"
from aws_kinesis_agg.deaggregator import iter_deaggregate_records
import base64
for shard in kinesis.list_shards(StreamName="changes")["Shards"]:
    start = kinesis.get_shard_iterator(StreamName="changes", ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON")
    answer = {"NextShardIterator": start["ShardIterator"]}
    while (answer := kinesis.get_records(ShardIterator=answer["NextShardIterator"]))["Records"]:
        for number, record in enumerate(answer["Records"]):
            packed = {"data": base64.b64encode(record["Data"]), "partitionKey": record["PartitionKey"],
                      "sequenceNumber": record["SequenceNumber"], "kinesisSchemaVersion": "1.0",
                      "approximateArrivalTimestamp": 0}
            for part in iter_deaggregate_records([{"kinesis": packed}]):
                print(json.dumps({"shard": shard["ShardId"], "record": record["SequenceNumber"],
                                  "key": part["kinesis"]["partitionKey"],
                                  "data": base64.b64decode(part["kinesis"]["data"]).decode()}))
"#;

pub struct Moto {
    pub port: u16,
    _process: Process,
}

fn program(name: &str) -> Command {
    let installed = || std::env::home_dir().unwrap().join(".cache/binferry/moto");
    let mut command =
        Command::new(std::env::var_os("TEST_MOTO").map_or_else(installed, PathBuf::from).join("bin").join(name));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// It has an endpoint on loopback and no credentials, and asks no service of the machine for any.
pub fn aimed_at_kinesis(binferry: &Binferry, port: u16) -> Binferry {
    binferry
        .with_all("PRODUCER_HOST=kinesis://changes; AWS_REGION=eu-west-1; AWS_EC2_METADATA_DISABLED=true")
        .with("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"))
}

impl Moto {
    /// It has the stream `changes`, of three shards.
    pub fn start() -> Self {
        let port = free_port();
        let mut server = program("moto_server");
        server.args(["-H", "127.0.0.1", "-p", &port.to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
        let moto = Self { port, _process: Process::start(&mut server) };
        wait_until("moto", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        moto.python("kinesis.create_stream(StreamName='changes', ShardCount=3)");
        moto
    }

    /// The code has `kinesis`, and `client` for other services.
    pub fn python(&self, code: &str) -> String {
        output_of(program("python").args(["-c", &[PRELUDE, code].concat(), &format!("http://127.0.0.1:{}", self.port)]))
    }

    /// Each has a `shard`, the number of its `record`, a `key` and its `data`.
    pub fn records(&self) -> Vec<Value> {
        json_lines(&self.python(READ_STREAM))
    }

    pub fn messages(&self) -> Vec<Value> {
        self.records().iter().flat_map(|record| json_lines(record["data"].as_str().unwrap())).collect()
    }
}
