//! What mends a failure. The code that fails knows which remedy fits, but not how its user spells it.

use std::path::PathBuf;
use std::sync::OnceLock;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remedy {
    // The log.
    /// Go on without the changes that this token names.
    AcceptGap {
        token: String,
    },
    /// Replace a damaged file, or give up its rest with this token.
    RestoreFile {
        token: String,
    },
    /// The bytes are what the server wrote, and this version cannot read them.
    Upgrade,
    /// The saved position belongs to another server or history. The token starts over at the oldest file.
    ResumeByGtid {
        token: String,
    },
    CheckStart,
    /// A first start has no place to begin at.
    GiveStart,
    /// The server keeps wanted changes out of its log. The token goes on without them.
    LogAllChanges {
        token: String,
    },
    GiveKeyFile,
    GiveKeyPassword,
    CheckKeyPassword,
    ReadFromServer,

    // Definitions and filters.
    GiveDefinitions,
    /// The known definition leaves a charset or a label open.
    CompleteDefinition,
    /// The known definition is out of date, or the log's metadata is not enough.
    RefreshDefinition,
    /// Only the log's own metadata, or a dump from before the change, can name the rows.
    GiveEarlierDefinitions,
    CheckSchemaFile,
    DateSchemaFile,
    /// The logs do not reach the place of the schema file.
    BridgeSchemaFile,
    LoadMergedTables,
    NameDumpDatabase,
    /// Say whether the server folds the case of table names.
    StateNameCase,
    /// A mask or a filter names a column that is not there.
    MendColumnRule,
    /// The same, or its table's definition is not known.
    MendOrDefineColumnRule,
    ReadOneAtATime,
    GiveCharset,
    GiveEngine,
    MakeFilterTestable,
    LogRowsForFilter,
    /// Have the value go out as `substitute` says, or keep it by another mode.
    Substitute {
        substitute: &'static str,
        keeper: Option<Box<Self>>,
    },
    CheckFilterSpelling,
    LogRowsOrAllowStatements,
    LogRowsOrSkipStatements,
    LogFullRows,
    ExcludeColumn,
    /// For a format's own setting.
    Set {
        name: &'static str,
        value: &'static str,
    },
    PublishStatements,
    PublishTruncates,

    // Sources.
    CheckSourceFolder,
    ChooseSeries,
    /// Run binferry in the group that owns the binlogs.
    JoinGroup {
        group: u32,
    },
    CheckDatabaseAddress,
    CheckDatabaseLogin,
    TrustDatabase,
    CheckSchemaHost,
    WaitLongerForSource,
    UseOwnReplicaId,
    CheckSftpAddress,
    CheckSshLogin,
    CheckKnownHosts,
    TrustHostKey {
        host: String,
        port: u16,
        fingerprint: String,
    },
    MakeRoomForFetching,

    // Loads.
    GiveDatabase,
    LoadFromWriterOfLog,
    MakeSnapshotFile,
    /// A dump's load can go on only with the same file.
    KeepSnapshotFile,

    // Sinks.
    CheckDestination,
    TrustDestination,
    UseWritableDestination,
    CheckBrokerAccount,
    UseTlsPort,
    GiveClientCertificate,
    GiveBrokerUser,
    /// The account may not declare, or even look for, the queue.
    GrantOrDoNotDeclare,
    CreateQueue,
    BindQueue,
    /// Nothing speaks the stream protocol at that address.
    EnableStreamPlugin,
    ChooseStreamName,
    ReachStreamLeader,
    #[cfg(feature = "kafka")]
    CheckKafkaAccess,
    #[cfg(feature = "kafka")]
    TrustKafka,
    CheckRedisAccount,
    /// The key holds another type of value.
    ChooseRedisKey,
    AvoidRedisCluster,
    CheckSentinels,
    MendRedisReplicas,
    StopRedisEviction,
    /// The receiver has lost messages. The token goes on without them.
    SendAgain {
        token: String,
    },
    GiveAwsRegion,
    CheckAwsCredentials,
    CheckAwsEndpoint,
    CreateKinesisStream,
    /// One partition key holds most of the backlog.
    SpreadKinesisKeys,
    PutMessagesAside,
    CheckDeadLetterFile,
    WaitLonger,

    // Copies.
    CheckTargetLogin,
    MakeRoomOnTarget,
    TakeOverTable,
    /// The target's position does not belong to this state.
    TakeOverCopy,
    RepairCopy,
    ExcludeFromCopy,
    ChooseOtherTarget,
    /// Another client's copy has the table.
    ReleaseTable,
    CopyOneDatabase,
    RunOneWriter,
    RemakeLedger,
    StartCopy,
    /// The state belongs to another destination.
    UseOwnState,
    ReplayOrUseOwnState,
    RunAsOwner {
        uid: u32,
    },
    /// The state has been used for a copy that the target does not have.
    StartOtherCopy,
    CreateTargetDatabase,
    MoveStateForSocket,

    // The state and the machine.
    /// Restore this state folder, or remove it.
    RestoreState {
        folder: PathBuf,
    },
    UseWritableState {
        uid: u32,
    },
    MendStateDisk,
    UseOwnClientId,
    ChangeMonitorAddress,
    ChangeMaxwellPort,
    UseFewerWorkers,
    MakeRoomForTemporaryFiles,
    RaiseOpenFileLimit,
}

static WORDING: OnceLock<fn(&Remedy) -> String> = OnceLock::new();

/// Sets how this process words remedies. Until then, as in a program that uses the library, only causes are shown.
pub fn set_wording(wording: fn(&Remedy) -> String) {
    WORDING.get_or_init(|| wording);
}

impl Remedy {
    /// The cause, followed by this remedy's advice.
    pub fn after(&self, cause: &str) -> String {
        match WORDING.get() {
            Some(wording) => format!("{cause}. {}", wording(self)),
            None => cause.to_owned(),
        }
    }
}
