//! Builds the tables as a copy does, under hidden names, and stops where a copy would read the source again.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::request::Request;
use super::selection::Selection;
use super::survey::{Survey, with_tables};
use crate::base::error::{Error, Result};
use crate::binlog::format::Flavour;
use crate::change::{FormatNeeds, Statements};
use crate::input::source::server::Catalog;
use crate::pipeline::destination::DestinationConfig;
use crate::pipeline::load::{Interleaver, Pace, send_dump};
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::routing::Routing;
use crate::pipeline::scan::{ChunkSizer, EmitScanItem, ScanItem};
use crate::pipeline::workers::WorkerPool;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::state::loads::DumpLoad;
use crate::tables::context::{CopyConfig, CopyContext, Restoring};
use crate::tables::copier::Copier;
use crate::tables::model::{Details, Renames};
use crate::tables::source::{Source, SourceTraits};
use crate::tables::target::Target;

/// Returns how many rows each of the selected tables has.
pub fn build(
    request: &Request,
    survey: &Survey,
    selection: &Selection,
    runtime: &Handle,
    require_free: impl FnOnce(&mut dyn Target) -> Result<()>,
) -> Result<Vec<u64>> {
    let context = context(request, survey, selection, runtime);
    let mut target = context.connect()?;
    target.seize_lock(&context.config.client)?;
    require_free(&mut *target)?;
    // A restore that was killed has left them.
    let drop_hidden = |target: &mut dyn Target| {
        selection.logged_names().into_iter().try_for_each(|name| {
            let place = context.place(name);
            target.drop_table(&Restoring::load_of(&place))?;
            target.drop_table(&place)?;
            target.commit()
        })
    };
    drop_hidden(&mut *target)?;
    drop(target);
    let built = fill(request, survey, selection, &context);
    let dropped = context.connect().and_then(|mut target| Ok(drop_hidden(&mut *target)?));
    built.and_then(|rows| dropped.map(|()| rows))
}

fn context(request: &Request, survey: &Survey, selection: &Selection, runtime: &Handle) -> CopyContext {
    let mut options = with_tables(&request.options, &selection.logged_names()).meeting(FormatNeeds::OF_COPY);
    // The survey has ruled out the tables that statements change.
    Arc::make_mut(&mut options.policy).statements = Statements::Skip;
    let places: Vec<_> = selection.tables.iter().map(|name| request.place(name)).collect();
    let has_one_database = places.iter().all(|place| place.database == places[0].database);
    let id = format!("binferry_restore_{:08x}", crc32fast::hash(format!("{places:?}").as_bytes()));
    let flavour = survey.span.start.flavour();
    let restoring =
        Restoring { diverged: survey.inventory.diverged.clone(), has_skipped: !request.options.skipped.is_empty() };
    let config = CopyConfig {
        target: request.target.for_one_database().filter(|_| has_one_database).unwrap_or(request.target.clone()),
        open_source: Arc::new(move || Box::new(NoSource(flavour))),
        renames: Renames::hiding(TableName::new(&places[0].database, &id)),
        client: id,
        takes_over: false,
        rules: String::new(),
        layouts: Default::default(),
        casts: Vec::new(),
        keeps_definitions: false,
        address: String::new(),
        restoring: Some(Arc::new(restoring)),
    };
    CopyContext { config: config.into(), options, metrics: SharedMetrics::default(), runtime: runtime.clone() }
}

fn fill(request: &Request, survey: &Survey, selection: &Selection, context: &CopyContext) -> Result<Vec<u64>> {
    let options = &context.options;
    let mut copier = Copier::restoring(context.clone(), survey.span.start.clone())?;
    let workers = std::thread::available_parallelism().map_or(1, |count| count.get().min(4));
    let pool = WorkerPool::new(options, context.config.format(), &Routing::None, ChunkSizer::new(workers, None))?;
    let mut progress = survey.progress();
    let scan = |sizer: &ChunkSizer, emit: EmitScanItem| {
        let emit = &mut |item: ScanItem| {
            progress.follow(&item);
            emit(item)
        };
        let mut driver = survey.span.driver(request, options);
        if let Some(dump) = &survey.dump {
            let mut start = survey.span.start.clone();
            start.progress.loads.dump = Some(DumpLoad { checksum: dump.checksum, ..DumpLoad::default() });
            let mut stream = Interleaver::new(&mut driver, start, options, sizer, emit);
            send_dump(dump, &mut stream, &mut Pace::new(None, options.clock.clone()), &context.metrics)?;
        }
        survey.span.read(request, &mut driver, sizer, emit).map(drop)
    };
    let outcome = pool.run(scan, &mut copier);
    drop(progress);
    let mut session = copier.end_restore(outcome.map_err(Error::from))?;
    let pairs: Vec<_> = selection.tables.iter().map(|name| (name.clone(), request.place(name))).collect();
    session.show_restored(&pairs)
}

/// All that a restore knows is in the dump and the log.
struct NoSource(Flavour);

impl Source for NoSource {
    fn catalog(&mut self) -> Result<&mut Catalog> {
        Err(Error::lasting("a restore has no source to ask"))
    }

    fn names(&mut self) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    fn close(&mut self) {}

    fn inspect(&mut self, _mark: &str) -> Result<SourceTraits> {
        Ok(SourceTraits { flavour: self.0, logs_cascades: false })
    }

    fn cascades(&mut self, _name: &TableName) -> Result<Option<Vec<Cascade>>> {
        Ok(None)
    }

    fn may_have_table(&mut self, _name: &TableName) -> Result<bool> {
        Ok(true)
    }

    /// Plain indexes are made last, which is faster.
    fn details(&mut self, _name: &TableName) -> Result<Details> {
        Ok(Details { plain_indexes: Some(Vec::new()), ..Details::default() })
    }
}
