//! What becomes of each of Maxwell's options that needs no code of its own.

/// Options that are settings of the same name.
pub const SAME: &str = "bootstrapper client_id log_level replay include_dbs exclude_dbs include_tables exclude_tables blacklist_dbs \
    blacklist_tables output_ddl output_binlog_position output_gtid_position output_commit_info output_xoffset output_nulls \
    output_null_zerodates output_server_id output_thread_id output_row_query row_query_max_length output_push_timestamp \
    output_primary_keys output_primary_key_columns kafka_key_format kafka_partition_hash producer_partition_by \
    producer_partition_columns producer_partition_by_fallback rabbitmq_exchange rabbitmq_exchange_type \
    rabbitmq_declare_exchange rabbitmq_exchange_durable rabbitmq_exchange_autodelete rabbitmq_routing_key_template \
    rabbitmq_message_persistent schema_host schema_port schema_user schema_password";

/// Later entries win, as the replication server does over the one that holds Maxwell's own tables.
pub const RENAMED: &[(&str, &str)] = &[
    ("host", "DATABASE_HOST"),
    ("port", "DATABASE_PORT"),
    ("user", "DATABASE_USER"),
    ("password", "DATABASE_PASSWORD"),
    ("ssl", "DATABASE_SSL_MODE"),
    ("replication_host", "DATABASE_HOST"),
    ("replication_port", "DATABASE_PORT"),
    ("replication_user", "DATABASE_USER"),
    ("replication_password", "DATABASE_PASSWORD"),
    ("replication_ssl", "DATABASE_SSL_MODE"),
    ("schema_ssl", "SCHEMA_SSL_MODE"),
    ("replica_server_id", "DATABASE_REPLICA_ID"),
    ("kafka_topic", "PRODUCER_QUEUE_NAME"),
    ("ddl_kafka_topic", "KAFKA_DDL_TOPIC"),
];

pub const DEFAULTS: &[(&str, &str)] = &[
    ("OUTPUT_FORMAT", "maxwell"),
    ("STATEMENT_EVENTS", "stop"),
    ("START_FROM", "maxwell"),
    ("BOOTSTRAPPER", "async"),
    ("CLIENT_ID", "maxwell"),
    ("PRODUCER_QUEUE_NAME", "maxwell"),
    ("RABBITMQ_EXCHANGE", "maxwell"),
    ("RABBITMQ_EXCHANGE_DURABLE", "false"),
];

/// Each old name, and the one that wins over it.
pub const FORMER_NAMES: &[(&str, &str)] = &[
    ("metrics_http_port", "http_port"),
    ("kafka_partition_by", "producer_partition_by"),
    ("kafka_partition_columns", "producer_partition_columns"),
    ("kafka_partition_by_fallback", "producer_partition_by_fallback"),
];

/// Options for what binferry lacks, at the values that turn them off.
pub const OFF: &[(&str, &str)] = &[
    ("encrypt", "none"),
    ("ha", "false"),
    ("http_config", "false"),
    ("ignore_producer_error", "false"),
    ("master_recovery", "false"),
    ("metrics_jvm", "false"),
    ("output_naming_strategy", "none"),
    ("output_schema_id", "false"),
    ("recapture_schema", "false"),
];

/// Options that change nothing in what is delivered, and why they have no effect.
pub const NOTED: &[(&str, &str)] = &[
    ("metrics_jvm daemon config kafka_version binlog_connector", "there is no JVM, and no launcher"),
    ("jdbc_options replication_jdbc_options schema_jdbc_options", "there is no JDBC, and the ssl options set TLS"),
    ("buffer_memory_usage binlog_event_queue_size", "binferry bounds its memory by itself"),
    ("max_schemas recapture_schema ignore_missing_schema", "binferry keeps its own schema history, in STATE_DIR"),
    ("binlog_heartbeat replication_reconnection_retries", "binferry notices a silent server, and reconnects for ever"),
    ("rabbitmq_handshake_timeout", "PRODUCER_TIMEOUT covers the handshake"),
    ("http_diagnostic_timeout", "the diagnostic answers at once"),
    ("ignore_producer_error", "binferry drops no change; it retries, or stops unless DEAD_LETTER_FILE is set"),
    ("master_recovery", "binferry stops at a failover, unless gtid_mode is on"),
    ("secret_key", "encrypt is off"),
    ("jgroups_config raft_member_id", "ha is off"),
];

/// How the options of each producer start. Maxwell passes over those of the producers that are not chosen.
pub const PRODUCER_PREFIXES: &[(&str, &[&str])] = &[
    ("bigquery", &["bigquery_"]),
    ("kafka", &["dead_letter_topic"]),
    ("kinesis", &["kinesis_"]),
    ("nats", &["nats_"]),
    ("pubsub", &["pubsub_", "ddl_pubsub_"]),
    ("redis", &["redis_"]),
    ("sns", &["sns_"]),
    ("sqs", &["sqs_"]),
];
