//! The advice that AMQP and the stream protocol share.

use crate::base::error::Remedy;

pub const CHECK_BROKER_ACCOUNT: Remedy =
    Remedy::new("Check the user, the password and the vhost in PRODUCER_HOST, and the user's permissions");
/// The account may not declare, or even look for, the queue.
pub const GRANT_OR_DO_NOT_DECLARE: Remedy =
    Remedy::new("Give the user the configure permission on it, or create it yourself and set RABBITMQ_DECLARE=false");
pub const CREATE_QUEUE: Remedy = Remedy::new("Create it, check PRODUCER_QUEUE_NAME, or set RABBITMQ_DECLARE=true");
