//! Lets the rest of the program hold any format without knowing its type.

use std::any::Any;

use super::contract::{Format, TransactionPosition};
use super::framing::Framing;
use super::keyed::KeyedFormat;
use super::writer::MessageWriter;
use crate::base::error::Result;
use crate::base::settings::{Pairs, Setting, settings_of};
use crate::change::{DdlChange, EmitResult, FormatNeeds, LoadMarker, Origin, RowChange, StatementChange, TablePlan};
use crate::pipeline::message::Encoding;

#[derive(Clone, Copy)]
pub struct FormatKind {
    pub name: &'static str,
    pub settings: fn() -> Vec<Setting>,
    pub setting_prefix: Option<&'static str>,
    pub configure: fn(&Pairs) -> Result<Box<dyn AnyFormat>>,
}

impl FormatKind {
    pub const fn of<F: Format>(name: &'static str) -> Self {
        Self {
            name,
            settings: settings_of::<F::Settings>,
            setting_prefix: F::SETTING_PREFIX,
            configure: |pairs| Ok(Box::new(F::new(pairs.parse()?))),
        }
    }
}

/// [`Format`], as a trait object.
pub trait AnyFormat: Send {
    fn boxed_clone(&self) -> Box<dyn AnyFormat>;
    fn encoding(&self) -> Encoding;
    fn writes_every_row(&self) -> bool;
    fn needs(&self) -> FormatNeeds;
    fn as_keyed(&self) -> Option<&dyn KeyedFormat>;
    fn framing(&self) -> Option<Box<dyn Framing>>;
    fn prepare(&self, table: &TablePlan) -> Box<dyn Any + Send + Sync>;
    /// `table` must come from this format's `prepare`.
    fn row(&mut self, origin: &Origin, change: &RowChange, table: &dyn Any, message: &mut MessageWriter) -> EmitResult;
    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter);
    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter);
    fn load_marker(&mut self, origin: &Origin, table: &TablePlan, marker: LoadMarker, message: &mut MessageWriter);
    fn write_position(&self, position: TransactionPosition, out: &mut Vec<u8>);
}

impl<F: Format> AnyFormat for F {
    fn boxed_clone(&self) -> Box<dyn AnyFormat> {
        Box::new(self.clone())
    }

    fn encoding(&self) -> Encoding {
        F::ENCODING
    }

    fn writes_every_row(&self) -> bool {
        F::WRITES_EVERY_ROW
    }

    fn needs(&self) -> FormatNeeds {
        Format::needs(self)
    }

    fn as_keyed(&self) -> Option<&dyn KeyedFormat> {
        Format::as_keyed(self)
    }

    fn framing(&self) -> Option<Box<dyn Framing>> {
        Format::framing(self)
    }

    fn prepare(&self, table: &TablePlan) -> Box<dyn Any + Send + Sync> {
        Box::new(Format::prepare(self, table))
    }

    fn row(&mut self, origin: &Origin, change: &RowChange, table: &dyn Any, message: &mut MessageWriter) -> EmitResult {
        let table = table.downcast_ref().expect("this format prepared the table");
        Format::row(self, origin, change, table, message)
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter) {
        Format::statement(self, origin, change, message);
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter) {
        Format::ddl(self, origin, change, message);
    }

    fn load_marker(&mut self, origin: &Origin, table: &TablePlan, marker: LoadMarker, message: &mut MessageWriter) {
        Format::load_marker(self, origin, table, marker, message);
    }

    fn write_position(&self, position: TransactionPosition, out: &mut Vec<u8>) {
        Format::write_position(self, position, out);
    }
}
