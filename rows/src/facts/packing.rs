//! Whole rows in a narrow form, for as long as all of them fit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::{Facts, Narrowing, Role};
use crate::Result;
use crate::convert::Stage;
use crate::memory::Ratio;
use crate::row::{Layout, MAX_INLINE, Rows};

/// Of a wide row, what must be saved to repay the coding.
const MIN_SAVING: Ratio = Ratio::new(1, 5);

/// A narrow layout for the rows of a wide one. Both have the same key, which is left untouched.
///
/// The first misfit ends it. The operator then goes on with wide rows, and [widens](Self::widen) those that it has.
///
/// ```
/// use pagestore_rows::arrow::array::record_batch;
/// use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
/// use pagestore_rows::convert::Stage;
/// use pagestore_rows::row::Layout;
/// use pagestore_rows::{Facts, Packing, Role};
///
/// let batch = record_batch!(("year", Int64, [2024, 2030]), ("size", Utf8, ["large", "small"]))?;
/// let wide = Layout::new(batch.schema().fields().to_vec(), 0)?;
/// let facts = [Facts::of(batch.column(0)), Facts::default().with_strings(["small", "large"])];
/// let packing = Packing::new(&wide, &[Role::Carried; 2], &facts, batch.columns()).unwrap();
/// assert_eq!((wide.row_bytes(), packing.layout().row_bytes()), (32, 8));
/// Stage::new(packing.layout()).for_each_chunk(&packing.pack(batch.columns())?.unwrap(), 2, |rows, _| {
///     assert_eq!(&packing.column(rows, 1)?, batch.column(1));
///     Ok(())
/// })?;
/// # Ok::<(), pagestore_rows::Error>(())
/// ```
#[derive(Debug)]
pub struct Packing {
    wide: Arc<Layout>,
    narrow: Arc<Layout>,
    narrowing: Narrowing,
    has_misfit: AtomicBool,
}

impl Packing {
    /// For rows of `wide`, if they become much smaller. The other arguments are those of [`Narrowing::new`].
    pub fn new(wide: &Arc<Layout>, roles: &[Role], facts: &[Facts], sample: &[ArrayRef]) -> Option<Self> {
        let columns = 0..wide.fields().len();
        // Each layout ranks the categories that it meets by itself.
        columns.clone().all(|column| wide.stand_in(column).is_none()).then_some(())?;
        let mut roles = roles.to_vec();
        roles[..wide.key_count()].fill(Role::Untouched);
        let narrowing = Narrowing::new(wide.fields(), &roles, facts, sample);
        let narrow = wide.with_payload(narrowing.fields()[wide.key_count()..].iter().cloned()).ok()?;
        let heap_saving: usize =
            columns.filter(|&column| narrowing.is_narrow(column)).map(|column| heap_bytes_each(&sample[column])).sum();
        (narrow.row_bytes() + MIN_SAVING.of(wide.row_bytes()) < wide.row_bytes() + heap_saving).then(|| Self {
            wide: wide.clone(),
            narrow,
            narrowing,
            has_misfit: false.into(),
        })
    }

    /// That of the narrow rows.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.narrow
    }

    /// How each column is coded.
    pub fn narrowing(&self) -> &Narrowing {
        &self.narrowing
    }

    /// The fields of narrow rows for those of wide ones, unless these or any earlier rows have a misfit.
    ///
    /// # Errors
    /// As for [`Narrowing::encode`].
    pub fn pack(&self, fields: &[ArrayRef]) -> Result<Option<Vec<ArrayRef>>> {
        if self.has_misfit.load(Relaxed) {
            return Ok(None);
        }
        let narrowed = self.narrowing.encode(fields)?;
        if narrowed.misfits.is_some() {
            self.has_misfit.store(true, Relaxed);
            return Ok(None);
        }
        Ok(Some(narrowed.columns))
    }

    /// The values of a `field` of narrow or of wide `rows`. Call it only when all packing is over.
    ///
    /// # Errors
    /// As for [`Rows::to_array`].
    pub fn column(&self, rows: Rows<'_>, field: usize) -> Result<ArrayRef> {
        let stored = rows.to_array(field)?;
        if std::ptr::eq(rows.layout(), &*self.narrow) { self.narrowing.decode(field, &stored) } else { Ok(stored) }
    }

    /// Calls `each` with narrow `rows` as wide ones, which `stage` makes. Call it only when all packing is over.
    ///
    /// # Errors
    /// Those of `each`.
    pub fn widen(&self, rows: Rows<'_>, stage: &mut Stage, mut each: impl FnMut(Rows<'_>) -> Result<()>) -> Result<()> {
        self.for_each_batch(rows, |rows| {
            let fields = (0..self.wide.fields().len()).map(|field| self.column(rows, field));
            stage.for_each_chunk(&fields.collect::<Result<Vec<_>>>()?, rows.len(), |rows, _| each(rows))
        })
    }

    /// Like [`Rows::for_each_batch`], for narrow `rows` that will become wide.
    ///
    /// # Errors
    /// Those of `each`.
    pub fn for_each_batch(&self, rows: Rows<'_>, mut each: impl FnMut(Rows<'_>) -> Result<()>) -> Result<()> {
        rows.chunks(self.wide.batch_rows()).try_for_each(|rows| rows.for_each_batch(&mut each))
    }
}

fn heap_bytes_each(sample: &ArrayRef) -> usize {
    let views = crate::types::value_type(sample.data_type()).is_string().then(|| cast(sample, &DataType::Utf8View));
    let Some(Ok(views)) = views else { return 0 };
    let lengths = views.as_string_view().lengths().map(|len| len as usize);
    lengths.filter(|&len| len > MAX_INLINE).sum::<usize>() / sample.len().max(1)
}
