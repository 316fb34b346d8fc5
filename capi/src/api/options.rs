//! Options. They are set by name, so that a new setting changes nothing in the binary interface.

use std::ffi::{c_char, c_int};

use cogemm::{Options, Result};

use super::args;
use super::handles::{CHandle, Table};
use super::status::status_of;

static OPTIONS: Table<Options> = Table::new("options");

/// The options behind `handle`; the environment's if it is null.
pub fn options_or_environment(handle: CHandle) -> Result<Options> {
    if handle.is_null() { Options::from_env() } else { OPTIONS.get("options", handle) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_options_create(options: *mut CHandle) -> c_int {
    // SAFETY: `options` is null or writable.
    status_of("cogemm_options_create", || unsafe {
        args::write("options", options, CHandle::NULL)?;
        args::write("options", options, OPTIONS.add(Options::from_env()?))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_options_set(options: CHandle, name: *const c_char, value: *const c_char) -> c_int {
    status_of("cogemm_options_set", || {
        // SAFETY: both are null or C strings.
        let (name, value) = unsafe { (args::text("name", name)?, args::text("value", value)?) };
        OPTIONS.with("options", options, |options| options.set(&name, &value))?
    })
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_options_destroy(options: CHandle) -> c_int {
    status_of("cogemm_options_destroy", || {
        OPTIONS.remove(options);
        Ok(())
    })
}
