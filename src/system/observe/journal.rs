//! A file that all processes of a run add to, without any message between them.
//!
//! Two advisory locks order them. Each process shares the `PRESENT` lock until it exits, so the one that
//! finds it free is the first of its run, and empties the file. `WRITING` is held for each addition.
//! An addition overwrites the file's trailer and ends with it again, so the file is always whole.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::data::error::{Bytes, Error, Result};
use crate::system::say;

/// The bytes that are locked.
const PRESENT: libc::off_t = 0;
const WRITING: libc::off_t = 1;
/// Text is written once this much has gathered, or with the first addition after this time.
const BUFFER: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_secs(2);

/// A lock of the first kind belongs to the open file, so it survives when the program opens and closes the same path.
#[cfg(target_os = "linux")]
const LOCK: [libc::c_int; 2] = [libc::F_OFD_SETLK, libc::F_OFD_SETLKW];
#[cfg(not(target_os = "linux"))]
const LOCK: [libc::c_int; 2] = [libc::F_SETLK, libc::F_SETLKW];

pub(super) struct Format {
    pub setting: &'static str,
    pub header: &'static str,
    /// How every version of the header begins.
    pub magic: &'static str,
    /// The end of a new file. Its length is always the same.
    pub trailer: fn() -> String,
    /// The most bytes that one process adds.
    pub limit: usize,
}

pub(super) struct Journal {
    file: File,
    path: PathBuf,
    format: &'static Format,
    trailer: String,
    pending: String,
    added: usize,
    flushed: Instant,
    /// After a failure nothing more is written. The error is kept until it has been reported.
    broken: bool,
    unreported: Option<Error>,
}

fn lock(file: &File, byte: libc::off_t, kind: libc::c_int, wait: bool) -> io::Result<()> {
    // SAFETY: `flock` is plain numbers, for which zero is valid.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    (range.l_type, range.l_whence, range.l_start, range.l_len) = (kind as _, libc::SEEK_SET as _, byte, 1);
    // SAFETY: the file is open, and the command only reads `range`.
    while unsafe { libc::fcntl(file.as_raw_fd(), LOCK[usize::from(wait)], &range) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

fn exclusively<R>(file: &File, work: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    lock(file, WRITING, libc::F_WRLCK as _, true)
        .map_err(|error| io::Error::other(format!("{error}; choose a file system that has locks")))?;
    let outcome = work();
    lock(file, WRITING, libc::F_UNLCK as _, false).and(outcome)
}

/// Joins the run that has the file, or begins one. Returns the file's trailer.
fn join(file: &File, format: &Format) -> io::Result<String> {
    let read = |len: usize, offset: u64| {
        let mut bytes = vec![0; len];
        file.read_exact_at(&mut bytes, offset).map(|()| String::from_utf8_lossy(&bytes).into_owned())
    };
    let (len, trailer) = (file.metadata()?.len(), (format.trailer)());
    if len > 0 && !read(format.magic.len(), 0).is_ok_and(|start| start == format.magic) {
        return Err(io::Error::other("it holds something else; remove it, or choose another name"));
    }
    let first = lock(file, PRESENT, libc::F_WRLCK as _, false).is_ok();
    lock(file, PRESENT, libc::F_RDLCK as _, false)?;
    if first || len == 0 {
        file.set_len(0)?;
        file.write_all_at([format.header, &trailer].concat().as_bytes(), 0)?;
        return Ok(trailer);
    }
    read(trailer.len(), len.saturating_sub(trailer.len() as u64))
}

fn fault(format: &Format, path: &Path, error: &io::Error) -> Error {
    Error::setting(format.setting, format!("cannot write {}: {error}", path.display()))
}

impl Journal {
    pub fn open(path: &Path, format: &'static Format) -> Result<Journal> {
        let open = || {
            if path.metadata().is_ok_and(|existing| !existing.is_file()) {
                return Err(io::Error::other("it is not a regular file"));
            }
            let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            exclusively(&file, || join(&file, format)).map(|trailer| (file, trailer))
        };
        let (file, trailer) = open().map_err(|error| fault(format, path, &error))?;
        let (path, pending, flushed) = (path.to_owned(), String::new(), Instant::now());
        Ok(Journal { file, path, format, trailer, pending, added: 0, flushed, broken: false, unreported: None })
    }

    /// Whether this is the file that `path` names now.
    pub fn is(&self, path: &Path, format: &Format) -> bool {
        let [ours, named] = [self.file.metadata(), path.metadata()].map(|file| file.ok().map(|f| (f.dev(), f.ino())));
        self.has(format) && ours.is_some() && ours == named
    }

    pub fn has(&self, format: &Format) -> bool {
        self.format.setting == format.setting
    }

    /// As the first process of the run wrote it.
    pub fn trailer(&self) -> &str {
        &self.trailer
    }

    /// Whether this process has added nothing yet.
    pub fn is_unused(&self) -> bool {
        self.added == 0
    }

    /// `text` stays in one piece.
    pub fn append(&mut self, text: &str) {
        if self.broken || self.added > self.format.limit {
            return;
        }
        self.added += text.len();
        if self.added > self.format.limit {
            let (setting, limit) = (self.format.setting, Bytes(self.format.limit as u64));
            return say(format_args!("warning: {setting} stops here, at its limit of {limit} from one process"));
        }
        self.pending.push_str(text);
        if self.pending.len() >= BUFFER || self.flushed.elapsed() >= PATIENCE {
            self.flush();
        }
    }

    /// A failure does not stop the program's products; [`Journal::finish`] reports it.
    pub fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        let (file, text) = (&self.file, std::mem::take(&mut self.pending) + &self.trailer);
        let written = exclusively(file, || {
            let end = file.metadata()?.len().saturating_sub(self.trailer.len() as u64);
            file.write_all_at(text.as_bytes(), end).inspect_err(|_| {
                // Keep what the file held whole.
                let _ = file.set_len(end).and_then(|()| file.write_all_at(self.trailer.as_bytes(), end));
            })
        });
        self.unreported = written.err().map(|error| fault(self.format, &self.path, &error));
        (self.broken, self.flushed) = (self.unreported.is_some(), Instant::now());
    }

    /// Writes what has gathered, and returns a failure once.
    pub fn finish(&mut self) -> Result<()> {
        self.flush();
        self.unreported.take().map_or(Ok(()), Err)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    static LIST: Format = Format { setting: "LIST", header: "[1", magic: "[", trailer: || "]".into(), limit: 6 };

    #[test]
    fn writers_of_one_run_add_up_and_the_next_run_starts_anew() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("list");
        let (open, read) = (|| Journal::open(&path, &LIST).unwrap(), || std::fs::read_to_string(&path).unwrap());
        let mut early = open();
        early.append(",2");
        early.flush();
        let mut late = open();
        [",3", ",4", ",5", ",beyond the limit", ",6"].into_iter().for_each(|text| late.append(text));
        early.append(",7");
        late.finish().and(early.finish()).unwrap();
        assert_eq!(read(), "[1,2,3,4,5,7]");
        drop((early, late));
        open();
        assert_eq!(read(), "[1]");
    }
}
