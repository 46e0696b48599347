//! Maxwell's options: each works, is accepted with a note, or is refused by name.

use crate::support::binferry::{Binferry, Run, fixture};

/// `options` are joined by spaces.
fn once_with(binferry: &Binferry, options: &str) -> Run {
    binferry.write("config.properties", options.replace(' ', "\n"));
    let people = binferry.with("BINLOG_SOURCE", fixture("values-people")).with("START_FROM", "earliest");
    people.run(["--once", "--replay", "--config", "config.properties"])
}

#[test]
fn an_option_with_no_meaning_here_gets_a_note_and_changes_nothing() {
    let binferry = Binferry::new();
    let plain = once_with(&binferry, "").never_says(&["WARN"]).messages();
    let options = "metrics_jvm=true daemon=true kafka_version=1.0.0 jdbc_options=a=b replication_jdbc_options=a=b \
        schema_jdbc_options=a=b buffer_memory_usage=0.5 binlog_event_queue_size=9 max_schemas=9 recapture_schema=true \
        ignore_missing_schema=true binlog_heartbeat=true replication_reconnection_retries=0 rabbitmq_handshake_timeout=9 \
        http_diagnostic_timeout=9 ignore_producer_error=true master_recovery=true secret_key=hunter2 jgroups_config=r.xml \
        raft_member_id=a bigquery_table=t dead_letter_topic=t kinesis_stream=s nats_url=n pubsub_topic=t ddl_pubsub_topic=t \
        redis_auth=hunter2 sns_topic=t sqs_queue_uri=u";
    let run = once_with(&binferry, options).never_says(&["hunter2"]);
    for (option, _) in options.split(' ').filter_map(|option| option.split_once('=')) {
        assert!(run.stderr.contains(&format!(" {option} has no effect: ")), "{option}");
    }
    assert_eq!(run.messages(), plain);
}

#[test]
fn an_option_that_would_change_what_is_delivered_is_refused() {
    for option in [
        "javascript=f.js",
        "encrypt=data",
        "output_schema_id=true",
        "output_naming_strategy=underscore_to_camelcase",
        "ha=true",
        "http_config=true",
        "custom_producer.factory=a.B",
        "dead_letter_topic=t producer=kafka",
        "exclude_colums=secret",
        "producer=sqs",
    ] {
        let name = option.split('=').next().unwrap();
        once_with(&Binferry::new(), option).fails(2, &[&format!("cannot honour {name}")]);
    }
}

#[test]
fn options_come_from_the_environment_too_and_old_ones_work() {
    let binferry = Binferry::new().with_all(r#"MX_Output_Server_Id=true; MX_PRODUCER=; ALL={"output_xoffset": false}"#);
    let options = "env_config_prefix=mx_ env_config=ALL output_server_id=false producer_ack_timeout=5000";
    let messages = once_with(&binferry, options).messages();
    assert!(
        messages.len() == 7 && messages.iter().all(|message| message["server_id"] == 1 && message["xoffset"].is_null())
    );
    let filtered = once_with(&binferry, "include_column_values=id=1").messages();
    assert!(
        !filtered.is_empty() && filtered.len() == messages.iter().filter(|message| message["data"]["id"] == 1).count()
    );
}

#[test]
fn the_profiler_prints_a_rate_and_no_message() {
    let printed = once_with(&Binferry::new(), "producer=profiler").ok().never_says(&["WARN"]).stdout;
    assert!(printed.strip_prefix("rows per second: ").unwrap().trim().parse::<u64>().unwrap() > 0);
    let saving = Binferry::on(fixture("values-people")).with("PRODUCER_HOST", "profiler");
    saving.once().ok().says(&["discards"]);
    assert_eq!(saving.delivered(), 7);
}
