//! Puts each remedy into the words of the command line and its settings.

use crate::base::error::Remedy;

pub fn wording(remedy: &Remedy) -> String {
    match remedy {
        Remedy::AcceptGap { token } => {
            format!("Bring the missing changes back if you can. To go on without them, set ACCEPT_GAP={token}")
        }
        Remedy::RestoreFile { token } => format!(
            "Restore the file from a good copy; or, to give up the rest of it and go on with the next file, set \
             ACCEPT_GAP={token}"
        ),
        Remedy::Upgrade => "The file is as the server wrote it, so keep it and upgrade binferry".into(),
        Remedy::ResumeByGtid { token } => format!(
            "After a failover, set RESUME_BY=gtid. To start over at the oldest file, without any changes that are \
             missing, set ACCEPT_GAP={token}"
        ),
        Remedy::GiveDefinitions => "Set SCHEMA_FILE to the output of `mariadb-dump --no-data`, set DATABASE_HOST, or \
            set binlog_row_metadata=FULL on the server"
            .into(),
        Remedy::CompleteDefinition => {
            "Set DATABASE_HOST, correct the definition in SCHEMA_FILE, or set binlog_row_metadata=FULL on the server"
                .into()
        }
        Remedy::RefreshDefinition => "Set DATABASE_HOST, or set SCHEMA_FILE to a new dump".into(),
        Remedy::GiveEarlierDefinitions => "Set SCHEMA_FILE to a dump from before that change; for later rows, \
            binlog_row_metadata=FULL on the server avoids this"
            .into(),
        Remedy::StateNameCase => "Set LOWER_CASE_TABLE_NAMES as the server has it, or set DATABASE_HOST".into(),
        Remedy::MendColumnRule => {
            "Check its spelling in MASK_COLUMNS, HASH_COLUMNS, EXCLUDE_COLUMNS, CHANGED_COLUMNS or \
             FILTER. If the column may be absent, end its name with ?"
                .into()
        }
        Remedy::MendOrDefineColumnRule => format!(
            "{}. For a table that is older than the log, set DATABASE_HOST or SCHEMA_FILE",
            wording(&Remedy::MendColumnRule)
        ),
        Remedy::ReadOneAtATime => "Give only one of them, or read them one at a time".into(),
        Remedy::GiveCharset => "Set DATABASE_HOST or SCHEMA_FILE if the table has not been altered since, or name the charset of all such \
             columns, as in ASSUME_CHARSET=utf8mb4"
            .into(),
        Remedy::GiveEngine => "Set DATABASE_HOST, or SCHEMA_FILE to a dump with no ALTER of the table in between. STATEMENT_EVENTS=skip passes over \
             all changes that are logged as text"
            .into(),
        Remedy::MakeFilterTestable => "Set binlog_row_image=FULL on the server, and test a column that is not \
             generated. To get past this row, change FILTER"
            .into(),
        Remedy::LogRowsForFilter => {
            "Set binlog_format=ROW on the server. To get past this change, set STATEMENT_EVENTS=skip or change FILTER"
                .into()
        }
        Remedy::Substitute { substitute, keeper } => {
            let kept = keeper.as_deref().map(|keeper| format!("{}. ", wording(keeper))).unwrap_or_default();
            format!("{kept}With UNFIT_VALUES=substitute, it goes out {substitute}")
        }
        Remedy::CheckFilterSpelling => {
            "Check its spelling in DATABASE_NAME, INCLUDE_DBS, INCLUDE_TABLES or FILTER, and the right to SELECT it"
                .into()
        }
        Remedy::CheckStart => "Check START_FROM or --from".into(),
        Remedy::CheckSourceFolder => "Is BINLOG_SOURCE mounted, and is it the folder of log_bin_basename?".into(),
        Remedy::UseOwnReplicaId => "Give each reader its own DATABASE_REPLICA_ID, or leave it at 0".into(),
        Remedy::MakeRoomForTemporaryFiles => "Make room there, or set TMPDIR to another folder".into(),
        Remedy::RaiseOpenFileLimit => "Raise the limit on open files (ulimit -n, or LimitNOFILE in systemd)".into(),
        Remedy::GiveKeyFile => {
            "Set BINLOG_KEY_FILE to the file_key_management key file of the server that wrote the logs".into()
        }
        Remedy::GiveKeyPassword => "Set BINLOG_KEY_PASSWORD to the server's file_key_management_filekey".into(),
        Remedy::CheckKeyPassword => {
            "Check BINLOG_KEY_PASSWORD, and set BINLOG_KEY_PBKDF2 if the server has file_key_management_use_pbkdf2"
                .into()
        }
        Remedy::ReadFromServer => "Set BINLOG_SOURCE=server to have the server decrypt it".into(),
        Remedy::CheckSchemaFile => "Set SCHEMA_FILE to the output of `mariadb-dump --no-data --databases NAME`".into(),
        Remedy::DateSchemaFile => {
            "Set SCHEMA_FILE_AT to start, end or the position at which SCHEMA_FILE was taken".into()
        }
        Remedy::BridgeSchemaFile => "Add the logs in between, or make a new dump. If no table has changed, set \
             SCHEMA_FILE_AT to start or end"
            .into(),
        Remedy::LoadMergedTables => {
            "Write to those tables themselves from now on. To go on, put it in EXCLUDE_TABLES, \
             and load them again with `binferry snapshot`"
                .into()
        }
        Remedy::NameDumpDatabase => "Set DATABASE_NAME, or make SCHEMA_FILE with --databases".into(),
        Remedy::LogRowsOrAllowStatements => {
            "Set binlog_format=ROW on the server, and STATEMENT_EVENTS to publish or skip to get past this one".into()
        }
        Remedy::LogRowsOrSkipStatements => {
            "Set binlog_format=ROW on the server. To get past those that are logged, set \
            STATEMENT_EVENTS=skip and load the table with `binferry snapshot`, or choose another OUTPUT_FORMAT"
                .into()
        }
        Remedy::LogFullRows => "Set binlog_row_image=FULL on the server. To get past the rows that are logged, choose \
            another OUTPUT_FORMAT, or exclude the table and load it afterwards"
            .into(),
        Remedy::ExcludeColumn => {
            "The server does not always log or dump a generated column; put it in EXCLUDE_COLUMNS".into()
        }
        Remedy::Set { name, value } => format!("To keep it, set {name}={value}"),
        Remedy::PublishStatements => "To publish them, set STATEMENT_EVENTS=publish".into(),
        Remedy::PublishTruncates => "To publish it, set OUTPUT_TRUNCATE=true".into(),
        Remedy::ChooseSeries => "Set BINLOG_BASENAME to the one to read".into(),
        Remedy::JoinGroup { group } => format!(
            "Give binferry that group (`group_add: [\"{group}\"]` in compose, `--group-add {group}` for docker run, \
             `usermod -aG {group} USER` on a host) and let the group read, or set BINLOG_SOURCE=server"
        ),
        Remedy::CheckDatabaseAddress => "Check that it runs, and DATABASE_HOST and DATABASE_PORT".into(),
        Remedy::CheckDatabaseLogin => "Check DATABASE_USER, DATABASE_PASSWORD and DATABASE_SSL_MODE".into(),
        Remedy::TrustDatabase => "Check DATABASE_SSL_MODE, DATABASE_SSL_CA and DATABASE_HOST".into(),
        Remedy::CheckSchemaHost => {
            "Check SCHEMA_HOST, SCHEMA_PORT, SCHEMA_USER, SCHEMA_PASSWORD and SCHEMA_SSL_MODE. It \
            must be a primary or a replica of DATABASE_HOST, with GTIDs on both"
                .into()
        }
        Remedy::WaitLongerForSource => "SOURCE_TIMEOUT sets how long binferry waits for it".into(),
        Remedy::CheckSftpAddress => "Check that it runs, and the address and folder in BINLOG_SOURCE".into(),
        Remedy::CheckSshLogin => "Check SSH_KEY_FILE, SSH_KEY_PASSPHRASE or SSH_PASSWORD".into(),
        Remedy::CheckKnownHosts => "Check SSH_KNOWN_HOSTS".into(),
        Remedy::TrustHostKey { host, port, fingerprint } => format!(
            "If `ssh-keygen -lf` on that machine's key shows the same, set SSH_HOST_FINGERPRINT={fingerprint} or record \
             the key with `ssh-keyscan -p {port} {host}`"
        ),
        Remedy::MakeRoomForFetching => "Make room there, or lower SPOOL_MAX_BYTES".into(),
        Remedy::GiveDatabase => "Set DATABASE_HOST, DATABASE_USER and DATABASE_PASSWORD".into(),
        Remedy::LoadFromWriterOfLog => "For a load, DATABASE_HOST must be the server that writes BINLOG_SOURCE".into(),
        Remedy::MakeSnapshotFile => "Set SNAPSHOT_FILE to the whole output of `mariadb-dump --single-transaction \
            --master-data=2 --default-character-set=utf8mb4 --databases NAME`, or of mysqldump with --source-data=2"
            .into(),
        Remedy::KeepSnapshotFile => {
            "Set SNAPSHOT_FILE to that dump until its load has ended, or remove the state to start over".into()
        }
        Remedy::CheckDestination => "Check that it runs, and the scheme, host and port in PRODUCER_HOST".into(),
        Remedy::TrustDestination => "Check the host in PRODUCER_HOST, or set PRODUCER_CA_FILE".into(),
        Remedy::UseWritableDestination => "PRODUCER_HOST must name a file in a folder that binferry can write".into(),
        Remedy::CheckBrokerAccount => {
            "Check the user, the password and the vhost in PRODUCER_HOST, and the user's permissions".into()
        }
        Remedy::UseTlsPort => {
            "Set PRODUCER_HOST to its TLS port, on RabbitMQ usually 5671 or for streams 5551, or to a \
            scheme without TLS"
                .into()
        }
        Remedy::GiveClientCertificate => "Check PRODUCER_CERT_FILE and PRODUCER_KEY_FILE".into(),
        Remedy::GiveBrokerUser => "Upgrade RabbitMQ, or put a user and a password in PRODUCER_HOST".into(),
        Remedy::GrantOrDoNotDeclare => "Give the user the configure permission on it, or create it yourself and set \
            RABBITMQ_DECLARE=false"
            .into(),
        Remedy::CreateQueue => "Create it, check PRODUCER_QUEUE_NAME, or set RABBITMQ_DECLARE=true".into(),
        Remedy::EnableStreamPlugin => {
            "Check that it runs, that `rabbitmq-plugins enable rabbitmq_stream` was run, and \
            that PRODUCER_HOST has the plugin's port: usually 5552, or 5551 with rabbitmq-stream+tls://"
                .into()
        }
        Remedy::ChooseStreamName => {
            "Check PRODUCER_QUEUE_NAME, which must not be the name of a queue of another type, \
            and RABBITMQ_QUEUE_ARGUMENTS"
                .into()
        }
        Remedy::ReachStreamLeader => {
            "List every node in PRODUCER_HOST, or have the load balancer take them in turn".into()
        }
        Remedy::BindQueue => "Bind one, or set RABBITMQ_UNROUTABLE=drop".into(),
        #[cfg(feature = "kafka")]
        Remedy::CheckKafkaAccess => "Check PRODUCER_QUEUE_NAME, the KAFKA_PROPERTY_* settings and the ACLs".into(),
        #[cfg(feature = "kafka")]
        Remedy::TrustKafka => "Check KAFKA_PROPERTY_SSL_CA_LOCATION and PRODUCER_HOST".into(),
        Remedy::CheckRedisAccount => "Check the user, the password and the database in PRODUCER_HOST. The user needs \
            scripts and the keys binferry:ledger:* too, unless REDIS_EXACTLY_ONCE=false"
            .into(),
        Remedy::ChooseRedisKey => "Set another PRODUCER_QUEUE_NAME, or the REDIS_TYPE that fits the key".into(),
        Remedy::AvoidRedisCluster => "PRODUCER_HOST must be a single Redis; Redis Cluster is not supported".into(),
        Remedy::CheckSentinels => {
            "Check REDIS_SENTINELS, REDIS_SENTINEL_MASTER_NAME and REDIS_SENTINEL_PASSWORD".into()
        }
        Remedy::MendRedisReplicas => "Bring the replicas back, or lower REDIS_WAIT_REPLICAS".into(),
        Remedy::StopRedisEviction => "Set maxmemory-policy to noeviction there, or to one of the volatile ones".into(),
        Remedy::SendAgain { token } => format!(
            "To send them again, run `binferry rewind` with a time before them or with earliest, and `binferry snapshot` \
     for loaded tables. To go on without them, set ACCEPT_GAP={token}"
        ),
        Remedy::GiveAwsRegion => "Set AWS_REGION".into(),
        Remedy::CheckAwsCredentials => "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or the \
            machine's role, and that it may do kinesis:PutRecords on the stream in PRODUCER_HOST"
            .into(),
        Remedy::CheckAwsEndpoint => "Check the network, AWS_REGION and AWS_ENDPOINT_URL".into(),
        Remedy::CreateKinesisStream => "Create it, or check PRODUCER_HOST and AWS_REGION".into(),
        Remedy::SpreadKinesisKeys => {
            "To go faster, set PRODUCER_PARTITION_BY=primary_key, or KINESIS_AGGREGATION to lines or kpl".into()
        }
        Remedy::PutMessagesAside => {
            "Raise MAX_MESSAGE_BYTES or the receiver's own limit, or set DEAD_LETTER_FILE to put such messages aside"
                .into()
        }
        Remedy::CheckDeadLetterFile => "DEAD_LETTER_FILE must be a file that binferry can write".into(),
        Remedy::WaitLonger => "RETRY_TIMEOUT sets how long one pass waits".into(),
        Remedy::CheckTargetLogin => "Check the user, the password, the database and the sslmode in PRODUCER_HOST, and \
            PRODUCER_CA_FILE"
            .into(),
        Remedy::MakeRoomOnTarget => "Make room there; nothing is lost while the source keeps its binlogs".into(),
        Remedy::TakeOverTable => "Drop or empty it, or leave it out with EXCLUDE_TABLES. To replace every such table, \
            run once with COPY_TAKE_OVER=true"
            .into(),
        Remedy::TakeOverCopy => "Check the working folder, STATE_DIR and PRODUCER_HOST. To load \
            all of the copy's tables again, run once with COPY_TAKE_OVER=true"
            .into(),
        Remedy::RepairCopy => "`binferry verify --repair` finds and mends the differences".into(),
        Remedy::ExcludeFromCopy => "Leave a table out with EXCLUDE_TABLES, or a column with EXCLUDE_COLUMNS".into(),
        Remedy::ChooseOtherTarget => "Set PRODUCER_HOST to another server".into(),
        Remedy::ReleaseTable => {
            "Leave it out of one copy with EXCLUDE_TABLES, or delete that client's rows from binferry_tables there"
                .into()
        }
        Remedy::CopyOneDatabase => {
            "Set DATABASE_NAME to the one to copy, or leave the database out of PRODUCER_HOST".into()
        }
        Remedy::RunOneWriter => "Nothing is lost. Run only one, or give each its own CLIENT_ID and tables".into(),
        Remedy::RemakeLedger => {
            "Drop binferry_positions and binferry_tables there, and run once with COPY_TAKE_OVER=true \
            to load the copy again"
                .into()
        }
        Remedy::StartCopy => "Use the working folder, STATE_DIR, CLIENT_ID and PRODUCER_HOST that the copy runs with. \
            Run binferry first if there is no copy yet"
            .into(),
        Remedy::ReplayOrUseOwnState => "Add --replay, which saves nothing, or give this run its own CLIENT_ID".into(),
        Remedy::RunAsOwner { uid } => {
            format!("Run binferry as the state's owner, as with sudo -u '#{uid}', or change that with chown -R")
        }
        Remedy::GiveStart => "Set START_FROM, or Maxwell's init_position, to where the last run stopped. \
    START_FROM=latest passes over all changes so far"
            .into(),
        Remedy::LogAllChanges { token } => format!(
            "Change that on the server, or leave the tables out with a filter. What it has not logged needs `binferry \
     snapshot`. If no wanted change is affected, set ACCEPT_GAP={token}"
        ),
        Remedy::UseOwnState => "Give each destination its own CLIENT_ID".into(),
        Remedy::StartOtherCopy => "Give each target its own CLIENT_ID. If the copy has moved here or was removed, run \
            once with COPY_TAKE_OVER=true to load it again"
            .into(),
        Remedy::CreateTargetDatabase => "Check its name in PRODUCER_HOST, or make it there with CREATE DATABASE".into(),
        Remedy::MoveStateForSocket => "Set STATE_DIR to a local folder whose path is shorter than 80 bytes".into(),
        Remedy::UseWritableState { uid } => format!("STATE_DIR must be writable by uid {uid}"),
        Remedy::MendStateDisk => {
            "The saved state is unchanged; mend the disk or set another STATE_DIR, and run binferry again".into()
        }
        Remedy::UseOwnClientId => "Wait for it to end, or give this one its own CLIENT_ID".into(),
        Remedy::ChangeMonitorAddress => "Set MONITOR_ADDR to a free address, or to off".into(),
        Remedy::ChangeMaxwellPort => {
            "Set http_port and http_bind_address to a free address, apart from MONITOR_ADDR".into()
        }
        Remedy::UseFewerWorkers => "Lower MAX_CONSUMERS".into(),
        Remedy::RestoreState { folder } => format!(
            "Restore {} from a backup, or remove that folder and set START_FROM to where reading should go on",
            folder.display()
        ),
    }
}
