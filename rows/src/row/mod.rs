//! Rows of a fixed width: where each field lies, and borrowed views of them.
//!
//! A [`Layout`] is made from Arrow fields, of which the first are the key. [`Rows`] and [`Row`] borrow rows of that
//! layout, wherever they are, and their [strings](RowString) are valid for as long as the borrow.
//!
//! ```
//! use pagestore_rows::arrow::array::record_batch;
//! use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
//! use pagestore_rows::convert::Stage;
//! use pagestore_rows::row::Layout;
//!
//! let batch = record_batch!(("city", Utf8, ["Oslo", "Lima", "Oslo"]), ("rain", Int32, [9, 0, 7]))?;
//! let layout = Layout::new(batch.schema().fields().to_vec(), 1)?;
//! let [city, rain] = [layout.columns()[0], layout.columns()[1]];
//! Stage::new(&layout).for_each_chunk(batch.columns(), batch.num_rows(), |rows, _| {
//!     assert_eq!(rows.get(1).string(&city).bytes(), b"Lima");
//!     assert_eq!(rows.get(2).value::<i32>(rain.offset), 7);
//!     assert!(rows.get(0).key() == rows.get(2).key());
//!     Ok(())
//! })?;
//! # Ok::<(), pagestore_rows::Error>(())
//! ```

mod directory;
mod layout;
mod string;
mod swizzle;
mod trailer;
mod view;

/// Scratch memory for [`Rows::select`] and [`RowDirectory::gather`]. Reset it after each batch.
pub use bumpalo::Bump;
pub use directory::{RowDirectory, RowFinder, RowId};
pub use layout::{Column, ColumnKind, Layout};
pub use string::RowString;
pub(crate) use string::{MAX_INLINE, RawString, copy_long, describe};
pub(crate) use swizzle::{claim_offsets, swizzle, unswizzle};
pub(crate) use trailer::BLOCK_BYTES;
pub(crate) use trailer::{MAX_HEAP_PAGES, ROW_AREA_BYTES, Trailer, rows_per_page};
pub(crate) use view::copy_row;
pub use view::{Key, Row, Rows};
