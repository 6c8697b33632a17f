//! The budget, the spill store and the threads of a process.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use pagestore_datafusion::{BufferManager, PagestorePool};
use pagestore_query::{budget_or_default, s3_url, stats_json};
use pagestore_rows::Driver;
use pagestore_s3::S3Store;
use serde_json::Value;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::Result;
use crate::args::Limits;

pub struct Resources {
    pub pages: BufferManager,
    pub threads: usize,
    /// Where DataFusion's own operators spill, if not to the temporary folder.
    pub local_dir: Option<std::path::PathBuf>,
    s3: Option<Arc<S3Store>>,
    runtime: Option<Runtime>,
}

impl Resources {
    pub fn new(limits: &Limits) -> Result<Self> {
        let budget = budget_or_default(limits.memory);
        let threads = limits.threads.map_or_else(Driver::default, |threads| Driver::new(threads.get())).threads();
        let url = limits.spill_dir.as_deref().and_then(s3_url);
        let open = |url: &str| {
            let store = S3Store::builder(url).options_from_env().for_budget(budget).open();
            store.map(Arc::new).map_err(|error| format!("cannot spill to {url}: {error}. Check the AWS_ variables"))
        };
        let (s3, local_dir) = (url.map(open).transpose()?, limits.spill_dir.clone().filter(|_| url.is_none()));
        let builder =
            local_dir.iter().fold(BufferManager::builder().memory(budget), |builder, dir| builder.spill_dir(dir));
        let pages = s3.iter().fold(builder, |builder, store| builder.spill_store(store.clone())).build()?;
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        Ok(Self { pages, threads, local_dir, s3, runtime: Some(runtime) })
    }

    /// Each job needs its own, because a job that fails cancels it.
    pub fn driver(&self) -> Driver {
        Driver::new(self.threads)
    }

    pub fn runtime(&self) -> &Handle {
        self.runtime.as_ref().expect("it is taken only by drop").handle()
    }

    pub fn environment(&self, is_stock: bool) -> Result<Arc<RuntimeEnv>> {
        if is_stock && self.s3.is_some() {
            return Err("DataFusion's own operators cannot spill to S3: give --stock a local --spill-dir".into());
        }
        let builder = self.local_dir.iter().fold(RuntimeEnvBuilder::new(), RuntimeEnvBuilder::with_temp_file_path);
        let builder = builder.with_memory_pool(match is_stock {
            true => Arc::new(FairSpillPool::new(self.pages.budget())),
            false => Arc::new(PagestorePool::new(&self.pages)),
        });
        Ok(builder.build_arc()?)
    }

    pub fn stats(&self) -> Value {
        stats_json(&self.pages.stats(), &self.driver())
    }
}

impl Drop for Resources {
    /// A job that was cancelled may still hold the manager, so the store would not be dropped before the process ends.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(|runtime| runtime.shutdown_timeout(std::time::Duration::from_secs(1)));
        self.s3.iter().for_each(|store| store.close());
    }
}
