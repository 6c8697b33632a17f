//! Cleaning up when the process is told to stop.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, Once};

use pagestore_files::OpenOutput;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A job that starts again has a new one.
static FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);
static HANDLER: Once = Once::new();

/// A file has no name until it is complete, but a folder must have one. This removes it if a signal ends the process.
pub fn remove_on_signal(output: &OpenOutput) {
    let (Some(folder), Ok(mut latest)) = (output.unfinished_folder(), FOLDER.lock()) else { return };
    *latest = Some(folder.to_owned());
    HANDLER.call_once(|| {
        if let Ok(mut signals) =
            Signals::new([SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal)))
        {
            std::thread::spawn(move || signals.forever().for_each(stop));
        }
    });
}

fn stop(signal: i32) {
    if let Ok(Some(folder)) = FOLDER.lock().as_deref() {
        // The job may add a file meanwhile.
        for _ in 0..100 {
            if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
                break;
            }
        }
    }
    let _ = emulate_default_handler(signal);
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
