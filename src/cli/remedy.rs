//! Puts each remedy into the words of the command line and its settings.

use crate::error::Remedy;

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
        Remedy::SettleDoubt => {
            "Set DATABASE_HOST, correct the definition in SCHEMA_FILE, or set binlog_row_metadata=FULL on the server"
                .into()
        }
        Remedy::RefreshDefinition => "Set DATABASE_HOST, or set SCHEMA_FILE to a new dump".into(),
        Remedy::GiveEarlierDefinitions => "Set SCHEMA_FILE to a dump from before that change; for later rows, \
            binlog_row_metadata=FULL on the server avoids this"
            .into(),
        Remedy::StateNameCase => "Set LOWER_CASE_TABLE_NAMES as the server has it, or set DATABASE_HOST".into(),
        Remedy::CheckMaskSpelling => "Check its spelling in MASK_COLUMNS, HASH_COLUMNS or EXCLUDE_COLUMNS".into(),
        Remedy::CheckStart => "Check START_FROM or --from".into(),
        Remedy::CheckSourceFolder => "Is BINLOG_SOURCE mounted, and is it the folder of log_bin_basename?".into(),
        Remedy::UseOwnReplicaId => "Give each reader its own DATABASE_REPLICA_ID, or leave it at 0".into(),
        Remedy::MakeRoomForTemporaryFiles => "Make room there, or set TMPDIR to another folder".into(),
        Remedy::RaiseOpenFileLimit => "Raise the limit on open files (ulimit -n, or LimitNOFILE in systemd)".into(),
        Remedy::RestoreState { folder } => format!(
            "Restore {} from a backup, or remove that folder and set START_FROM to where reading should go on",
            folder.display()
        ),
    }
}
