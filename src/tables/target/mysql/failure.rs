//! What the errors of MariaDB and MySQL mean for a copy.

use crate::base::error::{Error, ErrorKind};
use crate::input::source::server::Refusal;
use crate::pipeline::destination::CHECK_DESTINATION;
use crate::tables::target::contract::{CHECK_TARGET_LOGIN, Failure, MAKE_ROOM_ON_TARGET};

pub(super) const PRIVILEGES: &str = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP";

/// The errors whose text names only tables, columns and limits. Others can quote a value.
const WITHOUT_VALUES: &[u16] = &[
    1048, 1049, 1050, 1054, 1059, 1060, 1061, 1071, 1074, 1091, 1113, 1115, 1117, 1118, 1138, 1146, 1167, 1170, 1264,
    1072, 1425, 1435, 1265, 1273, 1286, 1364, 1406, 1416, 3750, 1005, 1067, 1075, 1101, 1215, 1452, 1822, 1901, 3780,
    3819, 3822, 4025, 6125, 1304, 1305, 1356, 1359, 1418, 1419, 1449, 1451, 1537, 1824, 1826, 1298,
];

const UNFIT_VALUE: &[u16] = &[1292, 1300, 1366, 1416];

/// `account` is as GRANT spells it.
pub(super) fn classify(refusal: Refusal, address: &str, account: &str) -> Failure {
    let Refusal { code, message } = &refusal;
    let error = match code {
        1062 | 1586 => return Failure::Duplicate,
        _ if refusal.lacks_privilege() => Error::usage(format!(
            "the target {address} refused a statement: {message}; run there, for `binferry` and for each copied \
             database: GRANT {PRIVILEGES} ON database.* TO {account}"
        )),
        1205 => return Failure::Blocked(message.clone()),
        1021 | 1114 => {
            Error::unavailable(format!("the target {address} is full: {message}")).with_remedy(MAKE_ROOM_ON_TARGET)
        }
        1290 | 1792 | 1836 => Error::unavailable(format!("the target {address} takes no writes: {message}")),
        // A failed write to a file, to the engine or to the binlog.
        3 | 1004 | 1026 | 1030 | 1180 | 1197 => {
            Error::unavailable(format!("the target {address} cannot write: {message}"))
        }
        1153 | 1301 => packet_too_large(address),
        _ => {
            let reason = if WITHOUT_VALUES.contains(code) {
                format!("{message} (error {code})")
            } else if *code == 1064 {
                "the statement is not understood (error 1064)".into()
            } else {
                format!("error {code}, which `perror {code}` explains")
            };
            let reason = if UNFIT_VALUE.contains(code) {
                format!("{reason}; UNFIT_VALUES=substitute lets the server store what it can")
            } else {
                reason
            };
            match refusal.into_error(address) {
                error if error.kind() == ErrorKind::Unavailable => error,
                _ => return Failure::Rejected(reason),
            }
        }
    };
    Failure::Failed(error)
}

pub(super) fn packet_too_large(address: &str) -> Error {
    Error::usage(format!("a row is too large for the target {address}; raise max_allowed_packet there"))
}

/// The connection's own advice is about the source's settings.
pub(super) fn of_target(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Unavailable => error.with_remedy(CHECK_DESTINATION),
        ErrorKind::Usage => error.with_remedy(CHECK_TARGET_LOGIN),
        _ => error,
    }
}
